"""Multivariable IVW and MR-Egger, conditional F statistics, and the MLE."""

import numpy as np
import pandas as pd

from bayesmr.arrays import Z_95, Floats
from bayesmr.inference.backends import LogDensity, density_of
from bayesmr.inference.optimise import curvature, maximise, profile_interval
from bayesmr.inference.specification.priors import Prior
from bayesmr.inference.specification.program import Parameter, Program
from bayesmr.mr.classical import Estimate, heterogeneity, regress
from bayesmr.mr.data.multivariable import MultivariableData
from bayesmr.mr.multivariable.likelihood import profile_log_likelihood, residuals
from bayesmr.mr.overdispersion import Residuals, direct_variance, widening


def multivariable_methods(data: MultivariableData) -> pd.DataFrame:
    """Random-effects IVW, and MR-Egger with variants oriented to raise the first exposure. Limits are normal."""
    beta, se = data.estimates
    design, response = (beta[:-1] / se[-1]).T, beta[-1] / se[-1]
    designs = {"Multivariable IVW": design}
    if len(data) > len(data.exposures) + 1:
        designs["Multivariable MR-Egger"] = np.column_stack([design, np.where(beta[0] < 0, -1, 1) / se[-1]])
    rows = {}
    for method, columns in designs.items():
        coefficients, errors, spread = regress(columns, response)
        for name, coefficient, error in zip((*data.exposures, "(intercept)"), coefficients, errors, strict=False):
            found = Estimate(method, coefficient, error * spread["dispersion"] ** 0.5)
            rows[method, name] = [*found.row, found.p]
    index = pd.MultiIndex.from_tuples(rows, names=["method", "exposure"])
    return pd.DataFrame(list(rows.values()), index, ["estimate", "se", "lower", "upper", "p"])


def conditional_f(data: MultivariableData) -> pd.Series:
    """How well the variants predict each exposure given the others (Sanderson, Spiller and Bowden 2021).

    It is Q / (K - P + 1) for that exposure's estimates about their weighted regression on the other exposures'.
    """
    (beta, se), count = data.estimates, len(data.exposures)
    strengths = []
    for target in range(count):
        others = np.delete(np.arange(count), target)
        slopes = regress((beta[others] / se[target]).T, beta[target] / se[target])[0]
        values = _arrays(beta, se, data.error_correlation, [*others, target]) | {"effect": slopes}
        strengths.append(-2 * profile_log_likelihood(np, values).sum() / (len(data) - count + 1))
    return pd.Series(strengths, pd.Index(data.exposures, name="exposure"), name="conditional_f")


def maximum_likelihood(
    data: MultivariableData, backend: str, *, overdispersion: bool
) -> tuple[Floats, dict[str, float], float]:
    """A row of (estimate, se, profile limits) for each exposure, the heterogeneity test, and tau squared."""
    (beta, se), count = data.estimates, len(data.exposures)
    arrays, df = _arrays(beta, se, data.error_correlation, list(range(count + 1))), len(data) - count
    effect = Parameter("effect", Prior("Flat"), dim="exposure")
    start, fixed_scale, _ = regress((beta[:-1] / se[-1]).T, beta[-1] / se[-1])

    def maximum(tau_squared: float) -> tuple[Floats, LogDensity]:
        values, scale = arrays | {"direct_variance": tau_squared}, fixed_scale * np.sqrt(1 + tau_squared)
        density = density_of(Program((effect,), profile_log_likelihood, values, {"exposure": data.exposures}), backend)
        # Weak instruments can leave several maxima, so start on every side of IVW too.
        starts = start + np.vstack([np.zeros(count), 5 * np.diag(scale), -5 * np.diag(scale)])
        maxima = [maximise(density, point, scale, backend=backend) for point in starts]
        return max(maxima, key=lambda found: found[1])[0], density

    def residuals_at(found: tuple[Floats, LogDensity]) -> Residuals:
        value, variance, covariance = residuals(arrays | {"effect": found[0]})
        return Residuals(value, variance, arrays["sy"], arrays["x"], covariance)

    tau_squared, (best, density) = 0.0, maximum(0.0)
    spread = heterogeneity(-2 * density(best)[0], df)
    if overdispersion:
        tau_squared, (best, density) = direct_variance(maximum, residuals_at, (best, density), df)
    scale = fixed_scale * np.sqrt(1 + tau_squared)
    covariance = np.linalg.pinv(curvature(density, best, scale) * np.outer(scale, scale), hermitian=True)
    factors, multiple = np.ones(count), Z_95
    if overdispersion:
        factors, multiple = widening(
            residuals_at((best, density)), tau_squared, covariance * np.outer(scale, scale), df
        )
    errors = scale * np.sqrt(factors * np.abs(np.diag(covariance)))

    def limits(index: int) -> tuple[float, float]:
        def profile(effect: float) -> float:
            bounds = [(effect, effect) if other == index else (-np.inf, np.inf) for other in range(count)]
            along = best + scale * covariance[index] / covariance[index, index] * (effect - best[index]) / scale[index]
            return maximise(density, along, errors, bounds)[1]

        return profile_interval(profile, best[index], errors[index], drop=factors[index] * multiple**2 / 2)

    return np.array([[best[i], errors[i], *limits(i)] for i in range(count)]), spread, tau_squared


def _arrays(beta: Floats, se: Floats, correlation: Floats, traits: list[int]) -> dict[str, Floats]:
    """The data for `profile_log_likelihood`, with the last of ``traits`` as the outcome."""
    *exposures, outcome = traits
    return {
        "x": beta[exposures],
        "sx": se[exposures],
        "y": beta[outcome],
        "sy": se[outcome],
        "exposure_correlation": correlation[np.ix_(exposures, exposures)],
        "rho": correlation[exposures, outcome],
        "direct_variance": np.array(0.0),
    }
