"""Maximum likelihood through MAP: the maximum, its curvature, profile intervals, and random effects integrated out.

A density whose priors are all ``Flat`` is the log likelihood; limits on its parameters go in ``bounds``.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from bayesmr.arrays import HALF_CHI_SQUARE_95, Floats
from bayesmr.errors import FitError
from bayesmr.inference.backends import COMPILED, PYMC

type Objective = Callable[[Floats], tuple[float, Floats]]
"""Returns a value to maximise and its gradient."""
type Bounds = Sequence[tuple[float, float]]

_STEP = 1e-4  # For numerical derivatives, in standard errors.
_MOST_STEPS = 2000
_OUT_OF_RANGE = 1e10  # Stands for an infinite loss, which SciPy's searches can't take.
_FIRST_STEP = 2.2  # In standard errors: just past where a normal likelihood has its 95% limit.
_MOST_DOUBLINGS = 14


def maximise(
    objective: Objective,
    start: Floats,
    scale: Floats,
    bounds: Bounds | None = None,
    tolerance: float = 1e-8,
    *,
    backend: str = COMPILED,
) -> tuple[Floats, float]:
    """The local maximum and its value. ``scale`` is a rough standard error for each coordinate.

    A fit passes its ``backend`` when it seeks its own maximum, which PyMC's then finds by ``pm.find_MAP``. That is too
    slow to set up for the many searches inside a profile.
    """
    start, scale = np.asarray(start, dtype=float), np.asarray(scale, dtype=float)
    limits = np.array(bounds if bounds is not None else [(-np.inf, np.inf)] * len(start), dtype=float)
    start = np.clip(start, *limits.T)
    offset = objective(start)[0]

    def scaled(step: Floats) -> tuple[float, Floats]:
        value, gradient = objective(start + scale * step)
        return (offset - value, -gradient * scale) if np.isfinite(value) else (_OUT_OF_RANGE, np.zeros_like(step))

    if not np.isfinite(offset):
        raise FitError("The likelihood can't be evaluated at the starting values. Look for extreme values in the data.")
    if backend == PYMC:
        from bayesmr.inference.public import find_map as search
    else:
        search = _minimise
    options = {"ftol": 1e-14, "gtol": tolerance, "maxiter": _MOST_STEPS}
    step, loss, steps = search(scaled, (limits - start[:, None]) / scale[:, None], options)
    if steps >= _MOST_STEPS:
        raise FitError("The maximum of the likelihood was not found. Use the posterior instead.")
    return np.clip(start + scale * step, *limits.T), float(offset - loss)


def _minimise(loss: Objective, bounds: Floats, options: dict[str, float]) -> tuple[Floats, float, int]:
    from scipy import optimize  # Here, as it takes longer to import than most posteriors take to sample.

    found = optimize.minimize(loss, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return found.x, found.fun, found.nit


def curvature(objective: Objective, point: Floats, scale: Floats) -> Floats:
    """Minus the Hessian (the observed information), by central differences of the exact gradient."""
    steps = _STEP * np.asarray(scale, dtype=float)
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

    def above_level(value: float) -> float:
        return np.nan_to_num(profile(value) - level, nan=-_OUT_OF_RANGE)

    def limit(direction: int, bound: float) -> float:
        inside = estimate
        for doubling in range(_MOST_DOUBLINGS):
            trial = float(np.clip(estimate + direction * _FIRST_STEP * scale * 2**doubling, *bounds))
            if above_level(trial) < 0:
                return find_root(above_level, inside, trial, tolerance)
            if trial == bound:
                break
            inside = trial
        return bound

    return limit(-1, bounds[0]), limit(1, bounds[1])


class Marginal:
    """An `Objective` in the first coordinates of ``joint``, whose last ``count`` are standardised random effects.

    By Laplace's method, its value is the joint density at their mode, less half the log determinant of their
    curvature there.
    """

    def __init__(self, joint: Objective, count: int, scale: Floats) -> None:
        self._joint, self._count, self._scale = joint, count, scale
        self.mode, self.information = np.zeros(count), np.eye(count)
        """Of the random effects, at the point last evaluated."""

    def __call__(self, fixed: Floats) -> tuple[float, Floats]:
        if not self._count:
            return self._joint(fixed)
        self._find_mode(fixed)
        value, gradient = self._joint(np.concatenate([fixed, self.mode]))
        correction = np.linalg.slogdet(self.information)[1] / 2
        # At the mode the joint density's own gradient holds; only the curvature's needs differences.
        gradient = gradient[: len(fixed)]
        for index, step in enumerate(100 * _STEP * self._scale):
            ends = []
            for moved in (fixed + sign * step * np.eye(len(fixed))[index] for sign in (1, -1)):
                mode = self.mode + np.linalg.solve(self.information, self._slope(moved, self.mode))
                ends.append(np.linalg.slogdet(self._curvature(moved, mode))[1] / 2)
            gradient[index] -= (ends[0] - ends[1]) / (2 * step)
        return value - correction, gradient

    def _slope(self, fixed: Floats, effects: Floats) -> Floats:
        return self._joint(np.concatenate([fixed, effects]))[1][len(fixed) :]

    def _curvature(self, fixed: Floats, effects: Floats) -> Floats:
        steps, slope = _STEP / np.sqrt(np.maximum(np.diag(self.information), 1)), self._slope(fixed, effects)
        rows = np.array([slope - self._slope(fixed, effects + step) for step in np.diag(steps)]) / steps[:, None]
        return (rows + rows.T) / 2

    def _find_mode(self, fixed: Floats) -> None:
        def conditional(effects: Floats) -> tuple[float, Floats]:
            value, gradient = self._joint(np.concatenate([fixed, effects]))
            return value, gradient[len(fixed) :]

        self.mode, _ = maximise(conditional, self.mode, 1 / np.sqrt(np.maximum(np.diag(self.information), 1)))
        self.information = self._curvature(fixed, self.mode)
