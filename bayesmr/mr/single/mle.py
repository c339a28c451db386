"""The MLE of Burgess 2013, eq. 3, through MAP in one dimension."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesmr.arrays import Z_95, Floats
from bayesmr.errors import InputError
from bayesmr.inference.backends import COMPILED, PYMC, density_of, with_fallback
from bayesmr.inference.optimise import curvature, find_root, maximise
from bayesmr.inference.specification.priors import Prior
from bayesmr.inference.specification.program import Parameter, Program, Values
from bayesmr.mr.classical import Estimate, heterogeneity
from bayesmr.mr.data.single import MRSource, as_mr_data
from bayesmr.mr.data.types import MRData
from bayesmr.mr.overdispersion import Residuals, direct_variance, widening
from bayesmr.mr.whitening import Independent, independent

# The effect is searched as a direction in the (X, Y) plane, which covers the whole line and has no ends.
_ANGLES = np.linspace(-np.pi / 2 + 1e-7, np.pi / 2 - 1e-7, 257)
RHO_VALUES: tuple[float, ...] = (-0.4, -0.2, -0.1, 0.0, 0.1, 0.2, 0.4)


@dataclass(frozen=True)
class ProfileMaximum:
    estimate: float
    se: float
    confidence_set: list[tuple[float, float]]
    """The effects that the 95% profile likelihood allows; more than one interval, or unbounded, if it must be."""
    heterogeneity: dict[str, float]
    """With no direct effects."""
    direct_variance: float

    @property
    def row(self) -> Floats:
        return np.array([self.estimate, self.se, self.confidence_set[0][0], self.confidence_set[-1][1]])


def log_likelihood(xp: Any, v: Values) -> Any:
    """-Q/2, with each xi at its best value: Q = sum (Y - beta X)^2 / (sy^2 + beta^2 sx^2 - 2 beta rho sx sy).

    Direct effects add tau^2 sy^2 to that variance.
    """
    effect = v["effect"][..., None]
    variance = _error_variance(effect, v["sx"], v["sy"], v["rho"]) + v["direct_variance"] * v["sy"] ** 2
    residual = v["y"] - effect * v["x"]
    if "remainder" in v:
        # The next two terms of the series for the inverse covariance matrix, whose off-diagonal part is small.
        passed_on = 2 * effect * (v["remainder"] * (residual / variance)[..., None, :]).sum(axis=-1)
        return -0.5 * (residual**2 + residual * passed_on + passed_on**2) / variance
    return -0.5 * residual**2 / variance


def _error_variance(effect: Any, sx: Any, sy: Any, rho: Any) -> Any:
    return sy**2 + (effect * sx) ** 2 - 2 * effect * rho * sx * sy


class _Profile:
    """The likelihood of the effect at one variance of the direct effects, and its global maximum."""

    def __init__(self, arrays: Independent, backend: str, direct_variance: float) -> None:
        values = {name: array for name, array in arrays._asdict().items() if array is not None}
        values["direct_variance"] = direct_variance
        self.arrays, self.backend = arrays, backend
        self.density = density_of(Program((Parameter("effect", Prior("Flat")),), log_likelihood, values), backend)
        self.grid = np.median(arrays.sy / arrays.sx) * np.tan(_ANGLES)
        self.heights, slopes = np.array([(y, slope[0]) for y, slope in map(self.density, self.grid[:, None])]).T
        self.peaks = [self._peak(*self.grid[i : i + 2]) for i in np.flatnonzero((slopes[:-1] > 0) & (slopes[1:] <= 0))]
        if not self.peaks or not arrays.x.any():
            raise InputError("The likelihood has no maximum: no variant is associated with the exposure.")
        self.estimate = max(self.peaks, key=self.value)

    def value(self, effect: float) -> float:
        return self.density(np.array([effect]))[0]

    def residuals(self) -> Residuals:
        (x, sx, y, sy, rho, _), effect = self.arrays, self.estimate
        covariance = effect * sx**2 - rho * sx * sy
        return Residuals(y - effect * x, _error_variance(effect, sx, sy, rho), sy, x[None], covariance[None])

    def within(self, drop: float) -> list[tuple[float, float]]:
        """The intervals in which the log likelihood is no further than this below its maximum."""
        level, points = self.value(self.estimate) - drop, np.append(self.grid, self.peaks)
        order = np.argsort(points)
        points, inside = points[order], np.append(self.heights, list(map(self.value, self.peaks)))[order] >= level
        edges = [
            find_root(lambda b: self.value(b) - level, *points[i : i + 2]) for i in np.flatnonzero(np.diff(inside))
        ]
        edges = [*([-np.inf] if inside[0] else []), *edges, *([np.inf] if inside[-1] else [])]
        return list(zip(edges[::2], edges[1::2], strict=True))

    def _peak(self, lower: float, upper: float) -> float:
        if self.backend == PYMC:
            middle, width = np.array([[(lower + upper) / 2], [upper - lower]])
            return float(maximise(self.density, middle, width, [(lower, upper)], backend=PYMC)[0][0])
        return find_root(lambda effect: self.density(np.array([effect]))[1][0], lower, upper)


def maximum_likelihood(data: MRData, backend: str, *, overdispersion: bool) -> ProfileMaximum:
    """The global maximum. ``overdispersion`` gives the variants direct effects, whose variance is estimated."""
    profile_at, df = partial(_Profile, independent(data, exact=True), backend), len(data) - 1
    profile, tau_squared = profile_at(0.0), 0.0
    spread = heterogeneity(-2 * profile.value(profile.estimate), df)
    if overdispersion:
        tau_squared, profile = direct_variance(profile_at, _Profile.residuals, profile, df)
    residuals = profile.residuals()
    rough_se = np.sum(residuals.x**2 / residuals.total_variance(tau_squared)) ** -0.5
    information = curvature(profile.density, np.array([profile.estimate]), np.array([rough_se]))[0, 0]
    factor, multiple = 1.0, Z_95
    if overdispersion and information > 0:
        (factor,), multiple = widening(residuals, tau_squared, np.array([[1 / information]]), df)
    se = float(np.sqrt(factor / information)) if information > 0 else np.inf
    return ProfileMaximum(profile.estimate, se, profile.within(factor * multiple**2 / 2), spread, tau_squared)


def rho_sweep(
    data: MRSource, values: Iterable[float] = RHO_VALUES, *, pleiotropy: str = "balanced", backend: str = COMPILED
) -> pd.DataFrame:
    """The MLE for each correlation between the errors, as in Burgess 2013, Table 3, which gives Wald limits.

    Parameters
    ----------
    data
        From `read_mr` or `harmonise`; a path or DataFrame is passed to `read_mr`.
    values
        The correlations to try, each between -1 and 1.
    pleiotropy
        ``"balanced"`` allows for direct effects; ``"none"`` is the paper's model.
    backend
        As for `MRModel.mle`.

    Returns
    -------
    DataFrame
        A row for each rho: estimate, se, the profile limits lower and upper, and wald_lower and wald_upper.

    Examples
    --------
    >>> bmr.rho_sweep(bmr.simulate.ldl_and_coronary_disease(), [0, 0.2]).shape
    (2, 6)
    """
    data = as_mr_data(data)
    rows = {}
    for rho in values:
        fit = partial(maximum_likelihood, data.with_rho(rho), overdispersion=pleiotropy != "none")
        found, backend, _ = with_fallback(fit, backend)
        rows[rho] = [*found.row, *Estimate("MLE", found.estimate, found.se).row[2:]]
    columns = ["estimate", "se", "lower", "upper", "wald_lower", "wald_upper"]
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="rho"), columns)
