"""All that the animal model needs of a GRM and a trait: two quadrature rules."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bayesmr.arrays import Floats
from bayesmr.heritability.spectrum.likelihood import restricted_log_likelihood

type Range = tuple[float, float]

UNCONSTRAINED: Range = (-100.0, 100.0)
_GRID = 129
_NEGLIGIBLE_LOG_LIKELIHOOD = 12.0
INSIDE = 1 - 1e-6
"""A limit times this stops just short of where the covariance turns singular."""


@dataclass(frozen=True, eq=False)
class Spectrum:
    """For the projected GRM A and trait y: tr f(A) = sum weights f(nodes), and y'f(A)y likewise."""

    nodes: Floats
    weights: Floats
    trait_nodes: Floats
    trait_weights: Floats
    method: str = "exact"
    error: float = 0.0
    """A bound on what the approximation does to h2, in standard errors."""

    @property
    def data(self) -> dict[str, Floats]:
        return {name: getattr(self, name) for name in ("nodes", "weights", "trait_nodes", "trait_weights")}

    @property
    def null_se(self) -> float:
        """The standard error of h2 near zero, sqrt(2 / sum (d - mean d)^2), which needs no trait."""
        spread = self.weights @ (self.nodes - np.average(self.nodes, weights=self.weights)) ** 2
        return float(np.sqrt(2 / max(float(spread), 1e-24)))

    def within(self, wanted: Range) -> Range:
        """The part of a range of h2 where V is positive definite, which for an indefinite GRM stops short of 1."""
        excess = np.concatenate([self.nodes, self.trait_nodes]) - 1
        lowest, highest = -INSIDE / max(excess.max(), 1e-12), INSIDE / max(-excess.min(), 1e-12)
        return max(wanted[0], float(lowest)), min(wanted[1], float(highest))

    def variance(self, h2: ArrayLike) -> Floats:
        """The total variance that is most likely at each h2."""
        return (1 / (1 + np.multiply.outer(h2, self.trait_nodes - 1))) @ self.trait_weights / self.weights.sum()

    def profile(self, h2: ArrayLike) -> Floats:
        """The log likelihood at that variance. Under a flat prior on log variance it is also h2's marginal."""
        values = {"h2": np.asarray(h2, dtype=float), "log_variance": np.log(self.variance(h2))}
        return restricted_log_likelihood(np, self.data | values)

    def grid(self, wanted: Range) -> tuple[Floats, Floats]:
        """Even steps over the values of h2 that the data allow, and the log likelihood at each."""
        lower, upper = self.within(wanted)
        while True:
            h2 = np.linspace(lower, upper, _GRID)
            profile = self.profile(h2)
            first, last = np.flatnonzero(profile > profile.max() - _NEGLIGIBLE_LOG_LIKELIHOOD)[[0, -1]]
            if last - first > _GRID // 2 or upper - lower < 1e-9:
                return h2, profile
            lower, upper = h2[max(first - 1, 0)], h2[min(last + 1, _GRID - 1)]

    def peak(self, wanted: Range) -> float:
        """The highest of the likelihood's maxima, to about a thousandth of a standard error."""
        h2, profile = self.grid(wanted)
        best = int(np.argmax(profile))
        h2 = np.linspace(h2[max(best - 1, 0)], h2[min(best + 1, _GRID - 1)], _GRID)
        return float(h2[np.argmax(self.profile(h2))])

    def unconstrained(self, wanted: Range) -> tuple[float, float]:
        """The peak, sought beyond the range if it lies at an end of it; and the standard error within the range."""
        best = self.peak(wanted)
        covariance = np.linalg.pinv(self.information(0.99 * best, expected=True), rcond=1e-30, hermitian=True)
        se = max(float(np.sqrt(abs(covariance[0, 0]))), 1e-12)
        return self.peak(UNCONSTRAINED) if best in self.within(wanted) else best, se

    def information(self, h2: float, *, expected: bool = False) -> Floats:
        """For (h2, log variance): the average information y'P V_i P V_j P y / 2, as GCTA has it, or its expectation."""
        nodes = self.nodes if expected else self.trait_nodes
        relative = 1 + h2 * (nodes - 1)
        weights = self.weights if expected else self.trait_weights / (relative * self.variance(h2))
        slopes = np.stack([(nodes - 1) / relative, np.ones_like(relative)])
        return 0.5 * (slopes * weights) @ slopes.T


def grid_mass(log_density: Floats) -> Floats:
    """Each point's share of a density on an even grid, by the trapezoid rule."""
    mass = np.exp(log_density - log_density.max())
    mass[[0, -1]] /= 2
    return mass / mass.sum()
