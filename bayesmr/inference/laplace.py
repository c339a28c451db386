"""A likelihood with its random effects integrated out by Laplace's method."""

import numpy as np

from bayesmr.arrays import Floats
from bayesmr.inference.optimise import Objective, maximise

_STEP = 1e-4


class Marginal:
    """An `Objective` in the first coordinates of ``joint``, whose last ``count`` are standardised random effects.

    Its value is the joint density at their mode, less half the log determinant of their curvature there.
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
