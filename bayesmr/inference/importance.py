"""Adaptive importance sampling with Pareto smoothing: for small models, the same posterior as NUTS for less work.

The proposal is a mixture of Student t distributions over the awkward coordinates, times one for the rest. It is
refitted to the weighted draws of each round, and rounds are pooled by their effective sizes.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from bayesmr.arrays import Floats
from bayesmr.inference.compiled.density import Density
from bayesmr.inference.diagnostics import MOST_PARETO_K, Diagnostics
from bayesmr.inference.sampling import Draws, resolve_seed
from bayesmr.inference.specification.program import Program

_FREEDOM = 7.0
_T_SCALE = 0.9  # Of a covariance. 5/7 would match it; more keeps the proposal wider than the posterior.
_COMPONENTS = 6
_LEAST_SHARE = 0.01  # So that no component dies out.
_ROUNDS = (600, 800, 1200, 1600, 2400, 2400, 3200, 3200, 4000, 4000, 6000, 8000, 12000, 16000)
_EFFECTIVE_DRAWS = 1000
_EFFECTIVE_TAIL_DRAWS = 2500
_LIMIT_ERROR = 0.038  # In posterior SDs.
_TAIL_EMPHASIS = 30
_TAIL_SHARE = 0.04  # The probability over which that emphasis fades.
_REFIT_DRAWS = 1000
_FEWEST_TO_LEARN_FROM = 80
_KEPT_DRAWS = 4000


@dataclass(frozen=True)
class _Mixture:
    shares: Floats
    means: Floats
    roots: Floats
    """Cholesky factors of the components' scale matrices."""

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Points as columns."""
        noise = rng.standard_normal((self.means.shape[1], count)) / np.sqrt(rng.chisquare(_FREEDOM, count) / _FREEDOM)
        edges = (np.cumsum(self.shares)[:-1] * count + rng.random()).astype(int)
        parts = zip(self.means, self.roots, np.split(noise, edges, axis=1), strict=True)
        return np.concatenate([mean[:, None] + root @ part for mean, root, part in parts], axis=1)

    def parts(self, points: Floats) -> Floats:
        """Each component's share of the density at each point."""
        size, inverse = len(points), np.linalg.inv(self.roots)
        rotated = (inverse.reshape(-1, size) @ points).reshape(-1, size, points.shape[1])
        scaled = rotated - inverse @ self.means[..., None]
        distance = np.einsum("cdn,cdn->cn", scaled, scaled)
        constant = gammaln((_FREEDOM + size) / 2) - gammaln(_FREEDOM / 2) - size / 2 * np.log(np.pi * _FREEDOM)
        heights = self.shares * np.exp(constant) * np.diagonal(inverse, axis1=1, axis2=2).prod(axis=1)
        return heights[:, None] * np.exp(-(_FREEDOM + size) / 2 * np.log(1 + distance / _FREEDOM)) + 1e-300

    def refitted(self, points: Floats, weights: Floats, components: int, rng: np.random.Generator) -> "_Mixture":
        """A few steps of weighted EM, each covariance drawn a little towards that of all the points."""
        size, effective = len(points), 1 / np.sum(weights**2)
        centre = points @ weights
        centred = points - centre[:, None]
        overall = (centred * weights) @ centred.T
        overall += (size / effective + 1e-9) * np.diag(np.diag(overall) + 1e-12) / 2
        if components == 1:
            return _Mixture(np.ones(1), centre[None], np.linalg.cholesky(_T_SCALE * overall)[None])
        mixture, products = self, (centred[:, None] * centred).reshape(size * size, -1)
        if len(self.shares) < components:
            seeds = points[:, rng.choice(len(weights), components, p=weights)].T
            roots = np.tile(np.linalg.cholesky(overall / 2), (components, 1, 1))
            mixture = _Mixture(np.full(components, 1 / components), seeds, roots)
        for _ in range(4):
            parts = mixture.parts(points)
            parts *= weights / parts.sum(axis=0)
            shares, borrowed = parts.sum(axis=1) + 1e-12, 2 / effective
            means = parts @ centred.T / shares[:, None]
            squares = (parts @ products.T).reshape(-1, size, size)
            scatter = squares - shares[:, None, None] * means[:, None] * means[..., None]
            covariances = (scatter + borrowed * overall) / (shares + borrowed)[:, None, None]
            floored = shares + _LEAST_SHARE
            mixture = _Mixture(floored / floored.sum(), centre + means, np.linalg.cholesky(_T_SCALE * covariances))
        return mixture


def importance_sample(
    program: Program, location: Floats, scale: Floats, awkward: np.ndarray, *, random_seed: int | None = None
) -> Draws | None:
    """Posterior draws, or None if the weights can't be trusted or the limits stay imprecise, and NUTS must be used.

    ``location`` and ``scale`` are a rough guess in the sampler's unconstrained coordinates. ``awkward`` marks those
    that may be skewed or multimodal together. The first parameter is the one of interest: its tails get extra draws.
    """
    density, seed = Density(program), resolve_seed(random_seed)
    rng = np.random.default_rng(seed)
    blocks = [np.flatnonzero(mask) for mask in (awkward, ~awkward) if mask.any()]
    proposals = [_Mixture(np.ones(1), np.zeros((1, len(block))), np.eye(len(block))[None]) for block in blocks]
    pooled, focus, weights = np.empty((len(location), 0)), np.empty(0), np.empty(0)
    for number, count in enumerate(_ROUNDS, 1):
        points, log_weights = np.empty((len(location), count)), np.zeros(count)
        for block, proposal in zip(blocks, proposals, strict=True):
            points[block] = drawn = proposal.draw(count, rng)
            log_weights -= np.log(proposal.parts(drawn).sum(axis=0))
        placed = location + scale * points.T
        log_weights = np.nan_to_num(log_weights + density.at(placed), nan=-1e300, neginf=-1e300)
        latest = _normalised(log_weights)
        pooled, weights = np.hstack([pooled, points]), np.append(weights, latest / np.sum(latest**2))
        with np.errstate(all="ignore"):
            focus = np.append(focus, np.nan_to_num(program.expand(placed)[program.parameters[0].name]))
        effective = float(weights.sum())
        if effective >= _EFFECTIVE_DRAWS:
            smoothed, pareto_k = pareto_smoothed(weights)
            order = np.argsort(focus)
            tail, error = _limit_precision(focus[order], smoothed[order])
            if pareto_k <= MOST_PARETO_K and tail >= _EFFECTIVE_TAIL_DRAWS and error <= _LIMIT_ERROR:
                kept = location + scale * pooled[:, order[_resample(smoothed[order], _KEPT_DRAWS, rng)]].T
                checks = Diagnostics(np.nan, effective, tail, 0, "", number, pareto_k)
                settings = {"sampler": "Pareto-smoothed importance sampling", "seed": seed, "evaluations": len(weights)}
                settings["asked"] = {"integrator": "importance"}
                return Draws.of(program, program.expand(rng.permutation(kept)[None]), {}, checks, settings)
        guide = weights / effective
        if effective < _FEWEST_TO_LEARN_FROM:
            guide = np.append(np.zeros(len(weights) - count), _tempered(log_weights))
        order = np.argsort(focus)
        rank = np.cumsum(guide[order]) - guide[order] / 2
        # Draws far out in either tail count for more, since the interval's limits rest on them.
        emphasis = 1 + _TAIL_EMPHASIS * np.exp(-np.minimum(rank, 1 - rank) / _TAIL_SHARE)
        chosen, repeats = np.unique(order[_resample(guide[order] * emphasis, _REFIT_DRAWS, rng)], return_counts=True)
        guides, shares = pooled[:, chosen], repeats / _REFIT_DRAWS
        proposals = [
            proposal.refitted(guides[block], shares, _COMPONENTS if awkward[block[0]] else 1, rng)
            for block, proposal in zip(blocks, proposals, strict=True)
        ]
    return None


def _limit_precision(values: Floats, weights: Floats) -> tuple[float, float]:
    """For the worse 95% limit of sorted values: its effective number of draws, and its Monte Carlo error in SDs.

    Where a tail is long and flat, the same error in probability moves the limit further.
    """
    weights, levels, step = weights / weights.sum(), np.array([0.025, 0.975]), 0.01
    below = np.cumsum(weights)
    variances = ((below <= levels[:, None]) - levels[:, None]) ** 2 @ weights**2
    slopes = (np.interp(levels + step, below, values) - np.interp(levels - step, below, values)) / (2 * step)
    spread = np.interp(np.linspace(0.0005, 0.9995, 1000), below, values).std()
    return float(levels.prod() / variances.max()), float((np.sqrt(variances) * slopes).max() / spread)


def pareto_smoothed(weights: Floats) -> tuple[Floats, float]:
    """Replace the largest weights by quantiles of a generalised Pareto fit to them, and give its shape k.

    This is PSIS (Vehtari et al. 2024, JMLR 25:72), with the estimator of Zhang and Stephens (2009).
    """
    length = int(np.ceil(min(len(weights) / 5, 3 * np.sqrt(len(weights)))))
    largest = np.argpartition(weights, -length - 1)[-length - 1 :]
    largest = largest[np.argsort(weights[largest])]
    cut, tail = weights[largest[0]], largest[1:]
    excess = weights[tail] - cut
    quartile = excess[int(length / 4 + 0.5) - 1]
    if quartile <= 0:
        return weights, np.inf
    grid = np.arange(1, 31 + int(np.sqrt(length))) - 0.5
    rates = 1 / excess[-1] + (1 - np.sqrt(len(grid) / grid)) / (3 * quartile)
    shapes = np.log1p(-rates[:, None] * excess).mean(axis=1)
    rate = rates @ _normalised(length * (np.log(-rates / shapes) - shapes - 1))
    shape = np.log1p(-rate * excess).mean()
    spread, shape = -shape / rate, (length * shape + 5) / (length + 10)
    smoothed = weights.copy()
    quantiles = spread * np.expm1(-shape * np.log1p(-(np.arange(length) + 0.5) / length)) / shape
    smoothed[tail] = cut + np.minimum(quantiles, excess[-1])
    return smoothed, float(shape)


def _normalised(log_weights: Floats) -> Floats:
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def _tempered(log_weights: Floats) -> Floats:
    """Flatten weights until enough points count, so that a poor proposal moves part of the way."""
    for power in 0.7 ** np.arange(40):
        weights = _normalised(power * log_weights)
        if np.sum(weights**2) < 1 / _FEWEST_TO_LEARN_FROM:
            break
    return weights


def _resample(weights: Floats, count: int, rng: np.random.Generator) -> np.ndarray:
    """Systematic resampling, which keeps the quantiles of whatever the weights are sorted by."""
    cumulative = np.cumsum(weights)
    return np.searchsorted(cumulative, (np.arange(count) + rng.random()) / count * cumulative[-1])
