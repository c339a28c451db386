"""The MLE of Burgess 2013, eq. 3, through MAP in one dimension."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesmr.arrays import HALF_CHI_SQUARE_95, Floats
from bayesmr.errors import InputError
from bayesmr.inference.backends import COMPILED, PYMC, density_of, with_fallback
from bayesmr.inference.optimise import curvature, find_root, maximise
from bayesmr.inference.specification.priors import Prior
from bayesmr.inference.specification.program import Parameter, Program, Values
from bayesmr.mr.classical import Estimate, heterogeneity
from bayesmr.mr.data.single import MRSource, as_mr_data
from bayesmr.mr.data.types import MRData
from bayesmr.mr.whitening import independent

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

    @property
    def row(self) -> Floats:
        return np.array([self.estimate, self.se, self.confidence_set[0][0], self.confidence_set[-1][1]])


def log_likelihood(xp: Any, v: Values) -> Any:
    """-Q/2, with each xi at its best value: Q = sum (Y - beta X)^2 / (sy^2 + beta^2 sx^2 - 2 beta rho sx sy)."""
    effect = v["effect"][..., None]
    variance = v["sy"] ** 2 + (effect * v["sx"]) ** 2 - 2 * effect * v["rho"] * v["sx"] * v["sy"]
    residual = v["y"] - effect * v["x"]
    if "remainder" in v:
        # The next two terms of the series for the inverse covariance matrix, whose off-diagonal part is small.
        passed_on = 2 * effect * (v["remainder"] * (residual / variance)[..., None, :]).sum(axis=-1)
        return -0.5 * (residual**2 + residual * passed_on + passed_on**2) / variance
    return -0.5 * residual**2 / variance


def maximum_likelihood(data: MRData, backend: str, *, overdispersion: bool) -> ProfileMaximum:
    """The global maximum. ``overdispersion`` scales the variance and the interval by max(1, Q / (K - 1))."""
    arrays = independent(data, exact=True)
    values = {name: array for name, array in arrays._asdict().items() if array is not None}
    density = density_of(Program((Parameter("effect", Prior("Flat")),), log_likelihood, values), backend)

    def value(effect: float) -> float:
        return density(np.array([effect]))[0]

    def slope(effect: float) -> float:
        return density(np.array([effect]))[1][0]

    def peak(lower: float, upper: float) -> float:
        if backend == PYMC:
            middle, width = np.array([[(lower + upper) / 2], [upper - lower]])
            return float(maximise(density, middle, width, [(lower, upper)], backend=backend)[0][0])
        return find_root(slope, lower, upper)

    grid = np.median(arrays.sy / arrays.sx) * np.tan(_ANGLES)
    heights, slopes = np.array([(height, gradient[0]) for height, gradient in map(density, grid[:, None])]).T
    peaks = [peak(grid[i], grid[i + 1]) for i in np.flatnonzero((slopes[:-1] > 0) & (slopes[1:] <= 0))]
    if not peaks or not arrays.x.any():
        raise InputError("The likelihood has no maximum: no variant is associated with the exposure.")
    estimate = max(peaks, key=value)
    spread = heterogeneity(-2 * value(estimate), len(data) - 1)
    dispersion = spread["dispersion"] if overdispersion else 1.0
    rough_se = np.sum(arrays.x**2 / (arrays.sy**2 + (estimate * arrays.sx) ** 2)) ** -0.5
    information = curvature(density, np.array([estimate]), np.array([rough_se]))[0, 0]

    level = value(estimate) - HALF_CHI_SQUARE_95 * dispersion
    points = np.append(grid, peaks)
    order = np.argsort(points)
    points, inside = points[order], np.append(heights, list(map(value, peaks)))[order] >= level
    edges = [find_root(lambda b: value(b) - level, points[i], points[i + 1]) for i in np.flatnonzero(np.diff(inside))]
    if inside[0]:
        edges.insert(0, -np.inf)
    if inside[-1]:
        edges.append(np.inf)
    se = float(np.sqrt(dispersion / information)) if information > 0 else np.inf
    return ProfileMaximum(estimate, se, list(zip(edges[::2], edges[1::2], strict=True)), spread)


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
        ``"balanced"`` widens the intervals for heterogeneity; ``"none"`` does not.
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
