"""Find a posterior's modes and their masses by adaptive importance sampling, in the same way whatever the seed.

The proposal is a mixture of Student t distributions over the awkward coordinates, times one for the rest, whose centre
is linear in the first parameter. It starts with a component at each of the model's guesses. At first each component
climbs on its own, so that a narrow mode isn't lost to a wide one; then they are fitted together. Rounds are pooled by
their effective sizes.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesmr.arrays import Floats, Mask
from bayesmr.inference.specification.program import Program
from bayesmr.inference.survey.mixture import Mixture
from bayesmr.inference.survey.weights import normalised, resample, tempered

_SEED = 0
_ROUNDS = (800, 800, 1000, 1400, 2000, 2400, 2400, 3200, 3200, 4000, 4000, 6000, 8000, 12000, 16000, 24000)
_CLIMBING_ROUNDS = 2
_COMPONENTS = 8
_NEGLIGIBLE_MASS = 1e-4
_EFFECTIVE_DRAWS = 1000
_FEWEST_FOR_A_COMPONENT, _FEWEST_TO_LEARN_FROM = 30, 80
_TAIL_EMPHASIS = 5
_TAIL_SHARE = 0.04  # The probability over which that emphasis fades.
_REFIT_DRAWS = 2500


@dataclass(frozen=True)
class Guesses:
    """Places where modes may be, a row each, in the sampler's coordinates. The first row's scales should be wide."""

    locations: Floats
    scales: Floats
    awkward: Mask
    """The coordinates that may be skewed or multimodal together. The others are guessed by the first row alone."""


class Survey:
    """Weighted points from a program's posterior, and a proposal that fits it.

    Attributes
    ----------
    points, weights
        A row and a weight for each point tried. The weights sum to the effective number of draws.
    focus
        A row for each element of the first parameter, which is the one of interest: its tails get extra points.
    efficiency
        The effective share of the latest round's points, or of them all if that is more.
    """

    def __init__(self, program: Program, log_density: Callable[[Floats], Floats], guesses: Guesses) -> None:
        self.program, self.log_density = program, log_density
        self._origin, self._unit, self._awkward = guesses.locations[0], guesses.scales[0], guesses.awkward
        means = ((guesses.locations - self._origin) / self._unit)[:, self._awkward]
        variances = (guesses.scales / self._unit)[:, self._awkward] ** 2
        shares, others = np.full(len(means), 1 / len(means)), int(np.sum(~self._awkward))
        self._modes = Mixture(shares, means, variances[..., None] * np.eye(means.shape[1]))
        self._rest = Mixture(np.ones(1), np.zeros((1, others)), np.eye(others)[None])
        self._slopes = np.zeros((others, means.shape[1]))
        self.points, self.weights = np.empty((0, len(self._origin))), np.empty(0)
        self.focus = np.empty((program.sizes[0], 0))
        self.rounds, self.efficiency = 0, 0.0
        rng = np.random.default_rng(_SEED)
        while not self.complete and self.advance(rng):
            pass

    @property
    def effective(self) -> float:
        return float(self.weights.sum())

    @property
    def complete(self) -> bool:
        return self.effective >= _EFFECTIVE_DRAWS

    def propose(self, count: int, rng: np.random.Generator) -> Floats:
        """Independent points from the proposal, as rows."""
        return rng.permutation(self._draw(count, rng)[0])

    def weigh(self, points: Floats) -> tuple[Floats, Floats]:
        """The log posterior density at each row, and the log of its ratio to the proposal's."""
        awkward, rest = self._split(points)
        log_proposal = np.log(self._modes.parts(awkward).sum(axis=0))
        log_proposal += np.log(self._rest.parts(rest - self._slopes @ awkward)[0])
        log_density = np.nan_to_num(self.log_density(points), nan=-1e300, neginf=-1e300)
        return log_density, log_density - log_proposal

    def advance(self, rng: np.random.Generator) -> bool:
        """Learn from the last round and add another, unless they have run out."""
        if self.rounds == len(_ROUNDS):
            return False
        if self.rounds > _CLIMBING_ROUNDS:
            self._refit(rng)
        points, origins = self._draw(_ROUNDS[self.rounds], rng)
        self._latest = self.weigh(points)[1]
        weights = normalised(self._latest)
        with np.errstate(all="ignore"):
            focus = np.nan_to_num(self.program.expand(points)[self.program.parameters[0].name])
        self.points = np.vstack([self.points, points])
        self.weights = np.append(self.weights, weights / (weights @ weights))
        self.focus = np.hstack([self.focus, focus.reshape(len(points), -1).T])
        self.efficiency = max(float(self.weights[-len(points) :].mean()), float(self.weights.mean()))
        self.rounds += 1
        if self.rounds <= _CLIMBING_ROUNDS:
            self._climb(points, origins)
        return True

    def _draw(self, count: int, rng: np.random.Generator) -> tuple[Floats, np.ndarray]:
        points = np.empty((len(self._origin), count))
        points[self._awkward], origins = self._modes.draw(count, rng)
        points[~self._awkward] = self._rest.draw(count, rng)[0] + self._slopes @ points[self._awkward]
        return self._origin + self._unit * points.T, origins

    def _split(self, points: Floats) -> tuple[Floats, Floats]:
        scaled = ((points - self._origin) / self._unit).T
        return scaled[self._awkward], scaled[~self._awkward]

    def _climb(self, points: Floats, origins: np.ndarray) -> None:
        """Move each component by its own points alone. After the last climb, those with no mass are replaced."""
        awkward, rest = self._split(points)
        weights = np.zeros((len(self._modes.shares), len(points)))
        for component, row in enumerate(weights):
            own = origins == component
            row[own] = tempered(self._latest[own], _FEWEST_FOR_A_COMPONENT)
        masses = np.bincount(origins, normalised(self._latest))
        pooled = np.sqrt(masses) @ weights
        self._rest = self._rest.moved(rest, pooled[None], np.ones(1))
        if self.rounds < _CLIMBING_ROUNDS:
            self._modes = self._modes.moved(awkward, weights, np.sqrt(masses) + 1 / len(masses))
        else:
            moved = self._modes.moved(awkward, weights, np.sqrt(masses))
            self._modes = moved.regrouped(masses > _NEGLIGIBLE_MASS, _COMPONENTS)

    def _refit(self, rng: np.random.Generator) -> None:
        guide = self.weights / self.effective
        if self.effective < _FEWEST_TO_LEARN_FROM:
            guide = np.zeros_like(guide)
            guide[-len(self._latest) :] = tempered(self._latest, _FEWEST_TO_LEARN_FROM)
        # Points far out in either tail count for more, since the interval's limits rest on them.
        emphasis = np.ones_like(guide)
        for order in np.argsort(self.focus):
            rank = np.cumsum(guide[order]) - guide[order] / 2
            emphasis[order] += _TAIL_EMPHASIS / len(self.focus) * np.exp(-np.minimum(rank, 1 - rank) / _TAIL_SHARE)
        chosen, repeats = np.unique(resample(guide * emphasis, _REFIT_DRAWS, rng), return_counts=True)
        (awkward, rest), weights = self._split(self.points[chosen]), repeats / _REFIT_DRAWS
        self._modes = self._modes.refitted(awkward, weights)
        # The rest may follow the first parameter, as the instruments' strengths follow the effect.
        size = len(self.focus)
        centred = awkward[:size] - (awkward[:size] @ weights)[:, None]
        covariance = (centred * weights) @ centred.T + 1e-12 * np.eye(size)
        self._slopes = np.zeros_like(self._slopes)
        self._slopes[:, :size] = np.linalg.solve(covariance, (centred * weights) @ rest.T).T
        self._rest = self._rest.moved(rest - self._slopes @ awkward, weights[None], np.ones(1))
