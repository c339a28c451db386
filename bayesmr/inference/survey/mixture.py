"""A mixture of multivariate Student t distributions that can be fitted to weighted points, which are columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from bayesmr.arrays import Floats

_FREEDOM = 7.0
_LEAST_SHARE = 0.005  # So that no component dies out.
_EM_STEPS = 3


@dataclass(frozen=True)
class Mixture:
    shares: Floats
    means: Floats
    covariances: Floats
    """Those of the points. As scale matrices they make the components a little wider, as a proposal should be."""

    @cached_property
    def _roots(self) -> Floats:
        return np.linalg.cholesky(self.covariances)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Floats, np.ndarray]:
        """Points in order of their components, and each one's component."""
        noise = rng.standard_normal((self.means.shape[1], count)) / np.sqrt(rng.chisquare(_FREEDOM, count) / _FREEDOM)
        edges = (np.cumsum(self.shares)[:-1] * count + rng.random()).astype(int)
        parts = zip(self.means, self._roots, np.split(noise, edges, axis=1), strict=True)
        points = np.concatenate([mean[:, None] + root @ part for mean, root, part in parts], axis=1)
        return points, np.searchsorted(edges, np.arange(count), side="right")

    def parts(self, points: Floats) -> Floats:
        """Each component's share of the density at each point."""
        size, inverse = len(points), np.linalg.inv(self._roots)
        scaled = (np.concatenate(inverse) @ points).reshape(len(inverse), *points.shape)
        scaled -= inverse @ self.means[..., None]
        distance = np.einsum("cdn,cdn->cn", scaled, scaled)
        constant = gammaln((_FREEDOM + size) / 2) - gammaln(_FREEDOM / 2) - size / 2 * np.log(np.pi * _FREEDOM)
        heights = self.shares * np.exp(constant) * np.diagonal(inverse, axis1=1, axis2=2).prod(axis=1)
        return heights[:, None] * np.exp(-(_FREEDOM + size) / 2 * np.log(1 + distance / _FREEDOM)) + 1e-300

    def moved(self, points: Floats, weights: Floats, shares: Floats) -> Mixture:
        """Each component fitted to its own row of weights. The fewer points count, the more it stays as it was."""
        size = len(points)
        weights = weights / weights.sum(axis=1, keepdims=True)
        effective = 1 / np.einsum("cn,cn->c", weights, weights)
        means = weights @ points.T
        centred = points - means[..., None]
        scatter = (centred * weights[:, None]) @ centred.transpose(0, 2, 1)
        kept = ((size + 2) / (size + 2 + effective))[:, None, None]
        floored = shares / shares.sum() + _LEAST_SHARE
        return Mixture(floored / floored.sum(), means, kept * self.covariances + (1 - kept) * scatter)

    def refitted(self, points: Floats, weights: Floats) -> Mixture:
        """A few steps of weighted EM."""
        mixture = self
        for _ in range(_EM_STEPS):
            parts = mixture.parts(points)
            parts *= weights / parts.sum(axis=0)
            mixture = mixture.moved(points, parts + 1e-300, parts.sum(axis=1))
        return mixture

    def regrouped(self, kept: np.ndarray, count: int) -> Mixture:
        """The ``kept`` components, of which the largest are halved along their longest axes until there are enough."""
        shares, means, covariances = (list(x[kept]) for x in (self.shares, self.means, self.covariances))
        while len(shares) < count:
            largest = int(np.argmax(shares))
            variances, axes = np.linalg.eigh(covariances[largest])
            step = axes[:, -1] * np.sqrt(variances[-1] / 2)
            shares[largest] /= 2
            covariances[largest] = covariances[largest] - np.outer(step, step)
            shares.append(shares[largest])
            covariances.append(covariances[largest])
            means.append(means[largest] + step)
            means[largest] = means[largest] - step
        return Mixture(np.array(shares) / sum(shares), np.array(means), np.array(covariances))
