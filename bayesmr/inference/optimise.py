"""Maximum likelihood through MAP: the maximum, its curvature and profile intervals.

A `Density` whose priors are all ``Flat`` is the log likelihood; limits on its parameters go in ``bounds``.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from bayesmr.arrays import Floats
from bayesmr.errors import FitError
from bayesmr.normal import HALF_CHI_SQUARE_95

type Objective = Callable[[Floats], tuple[float, Floats]]
"""Returns a value to maximise and its gradient."""
type Bounds = Sequence[tuple[float, float]]


def maximise(
    objective: Objective, start: Floats, scale: Floats, bounds: Bounds | None = None, tolerance: float = 1e-8
) -> tuple[Floats, float]:
    """The local maximum and its value. ``scale`` is a rough standard error for each coordinate."""
    from scipy import optimize  # Here, as it takes longer to import than most posteriors take to sample.

    start, scale = np.asarray(start, dtype=float), np.asarray(scale, dtype=float)
    limits = np.array(bounds if bounds is not None else [(-np.inf, np.inf)] * len(start), dtype=float)
    start = np.clip(start, *limits.T)
    offset = objective(start)[0]

    def scaled(step: Floats) -> tuple[float, Floats]:
        value, gradient = objective(start + scale * step)
        return (offset - value, -gradient * scale) if np.isfinite(value) else (1e10, np.zeros_like(step))

    if not np.isfinite(offset):
        raise FitError("The likelihood can't be evaluated at the starting values. Look for extreme values in the data.")
    found = optimize.minimize(
        scaled,
        np.zeros_like(start),
        jac=True,
        method="L-BFGS-B",
        bounds=(limits - start[:, None]) / scale[:, None],
        options={"ftol": 1e-14, "gtol": tolerance, "maxiter": 2000},
    )
    if found.nit >= 2000:
        raise FitError("The maximum of the likelihood was not found. Use the posterior instead.")
    return np.clip(start + scale * found.x, *limits.T), float(offset - found.fun)


def curvature(objective: Objective, point: Floats, scale: Floats) -> Floats:
    """Minus the Hessian (the observed information), by central differences of the exact gradient."""
    steps = 1e-4 * np.asarray(scale, dtype=float)
    rows = [(objective(point - step)[1] - objective(point + step)[1]) / (2 * step.sum()) for step in np.diag(steps)]
    return (np.array(rows) + np.array(rows).T) / 2


def find_root(
    function: Callable[[float], float], one_side: float, other_side: float, tolerance: float = 1e-10
) -> float:
    """Where a function that changes sign between two points is zero."""
    from scipy import optimize

    return float(optimize.brentq(function, one_side, other_side, xtol=tolerance * abs(other_side - one_side)))


def profile_interval(
    profile: Callable[[float], float],
    estimate: float,
    scale: float,
    bounds: tuple[float, float] = (-np.inf, np.inf),
    drop: float = HALF_CHI_SQUARE_95,
    tolerance: float = 1e-10,
) -> tuple[float, float]:
    """Where the profile log likelihood has fallen by ``drop`` on each side; the bound, if it never does."""
    profile = functools.cache(profile)  # An inner optimiser may not give quite the same value twice.
    level = profile(estimate) - drop

    def limit(direction: int, bound: float) -> float:
        inside = estimate
        for doubling in range(14):
            trial = float(np.clip(estimate + direction * 2.2 * scale * 2**doubling, *bounds))
            if not profile(trial) >= level:
                return find_root(
                    lambda value: np.nan_to_num(profile(value) - level, nan=-1e10), inside, trial, tolerance
                )
            if trial == bound:
                break
            inside = trial
        return bound

    return limit(-1, bounds[0]), limit(1, bounds[1])
