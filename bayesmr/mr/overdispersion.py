"""Balanced pleiotropy in the MLE, for one exposure or several: a variance for the direct effects.

The effect maximises -Q/2 given that variance, and the variance makes Q equal its degrees of freedom. These are unbiased
estimating equations, of the kind in Zhao et al. 2020 (Ann Stat 48:1742). Merely widening the interval would leave the
estimate biased away from zero, since a larger effect can also account for the scatter.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from bayesmr.arrays import Floats
from bayesmr.errors import figure

_MOST_ROUNDS = 12
_TOLERANCE = 1e-6


class Residuals(NamedTuple):
    """Each variant's Y - beta X at some effect. Arrays with two axes have a row for each exposure."""

    value: Floats
    variance: Floats
    """From the estimates' errors alone."""
    sy: Floats
    x: Floats
    covariance: Floats
    """With the errors of X, negated."""

    def total_variance(self, tau_squared: float) -> Floats:
        return self.variance + tau_squared * self.sy**2


def direct_variance[E](
    maximum: Callable[[float], E], residuals: Callable[[E], Residuals], effect: E, df: int
) -> tuple[float, E]:
    """tau squared and the effect. ``effect`` is ``maximum(0)``, the one that is best with no direct effects."""
    tau_squared = 0.0
    for _ in range(_MOST_ROUNDS):
        previous, tau_squared = tau_squared, _matching_variance(residuals(effect), df)
        if abs(tau_squared - previous) < _TOLERANCE * (1 + previous):
            return previous, effect
        effect = maximum(tau_squared)
    return tau_squared, effect


def _matching_variance(residuals: Residuals, df: int) -> float:
    """Newton's method on 1 / Q, which is nearly linear in the variance."""
    tau_squared = 0.0
    for _ in range(_MOST_ROUNDS if df > 0 else 0):
        variance = residuals.total_variance(tau_squared)
        terms = residuals.value**2 / variance
        if (q := terms.sum()) <= df:
            break
        tau_squared += q * (q / df - 1) / np.sum(terms * residuals.sy**2 / variance)
    return float(tau_squared)


def widening(residuals: Residuals, tau_squared: float, inverse_curvature: Floats, df: int) -> tuple[Floats, float]:
    """For each exposure, the sandwich variance over the curvature's; and the multiple of an SE that gives 95% limits.

    The sandwich allows for weak instruments and for the error in tau. The multiple is Student's, with Satterthwaite's
    degrees of freedom for the part of the variance that was estimated.
    """
    variance = residuals.total_variance(tau_squared)
    xi = residuals.x + residuals.covariance * residuals.value / variance
    score_variance = (xi / variance) @ xi.T
    weights = residuals.sy**2 / variance
    if tau_squared:
        through_tau = (residuals.covariance / variance) @ weights / weights.sum()
        score_variance += 2 * df * np.outer(through_tau, through_tau)
    sandwich = inverse_curvature @ score_variance @ inverse_curvature
    estimated = tau_squared * weights.mean()
    freedom = df / estimated**2 if estimated else np.inf
    return np.maximum(np.diag(sandwich) / np.diag(inverse_curvature), 1), float(stdtrit(freedom, 0.975))


def direct_notes(tau_squared: float) -> list[str]:
    size = f"an SD of {figure(tau_squared**0.5)} outcome SEs"
    return [f"The estimate and its interval allow for direct effects with {size}."] if tau_squared else []
