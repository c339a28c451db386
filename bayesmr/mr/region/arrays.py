"""The configurations of causal variants that the regional likelihood sums over, and their arrays.

There are far too many to list, so they are an importance sample, the same on every run:

1. Each particle draws a variant for each of the exposure's signals, and a direct one for some of the outcome's.
2. It is extended by no further direct variant, and by each in turn. A linear approximation scores these.
3. Configurations are drawn by those scores, and weighted so that the approximation drops out.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from bayesmr.arrays import Floats, Indices, Mask
from bayesmr.inference.specification.program import Values
from bayesmr.inference.survey.weights import resample
from bayesmr.mr.colocalisation.mapping import RegionMap
from bayesmr.mr.colocalisation.signals import Signal
from bayesmr.sumstats.ld.region import RegionLD

LEAST_DIRECT_SD = 6.0
"""A direct effect's prior SD, in outcome SEs, is this or the outcome's largest z."""
OWN_DIRECT_CHANCE = 0.01
"""That one of the exposure's causal variants has a direct effect too."""
_SEED = 0
_PARTICLES = 384
_CONFIGURATIONS = 1000
_NUMBERS_AT_ONCE = 400_000
_GUESSED_LEVELS = (0.5, 0.005, 0.05, 0.25, 0.75, 0.95, 0.995)
_WIDE_EFFECT = 7.0  # For the approximation: the SD of the effect, as a ratio of z-scores.


@dataclass(frozen=True, eq=False)
class Configurations:
    """The variants of each configuration, a row each. Only the ``active`` of the ``direct`` ones count."""

    exposure: Indices
    direct: Indices
    active: Mask
    log_weight: Floats


class _Outcome(NamedTuple):
    """zy less its share of zx's errors, as the score and information of its variants' effects.

    An error in the panel's LD, times the signals' z, widens every variant's z given the strongest variant's.
    """

    score: Floats
    with_top: Floats
    """Each variant's correlation with the strongest."""
    inflation: float
    ld: RegionLD
    direct_sd: float

    def information(self, rows: Indices) -> Floats:
        own = self.with_top[rows, None] * self.with_top
        return own + (self.ld.loose_rows(rows) - own) / self.inflation

    def information_among(self, variants: Indices) -> Floats:
        own = self.with_top[variants][..., None] * self.with_top[variants][:, None]
        return own + (_correlations(self.ld, variants) - own) / self.inflation


class Region:
    """One region's z-scores, as the likelihood needs them."""

    def __init__(self, found: RegionMap) -> None:
        data = found.data
        assert data.ld is not None
        self.found, self.ld, self.rho = found, data.ld, float(data.rho.mean())
        (self.zx, sx), (zy, sy) = data.full_sample("exposure"), data.full_sample("outcome")
        self.se_ratio, self.noise = sx / sy, np.sqrt(1 - self.rho**2)
        z = (zy - self.rho * self.zx) / self.noise
        top = int(np.argmax(np.abs(z)))
        with_top, leads = (
            self.ld.loose_rows([top])[0],
            [*found.traits["outcome"].leads, *found.traits["exposure"].leads],
        )
        apart = self.ld.loose_rows(leads)[:, leads]
        sizes = z[leads] @ np.linalg.solve(apart + 0.1 * np.eye(len(leads)), z[leads])
        inflation = 1 + found.traits["outcome"].ld_error * self.ld.error_variance * sizes
        score = with_top * z[top] + (z - with_top * z[top]) / inflation
        direct_sd = max(LEAST_DIRECT_SD, np.abs(zy).max()) / self.noise
        self.outcome = _Outcome(score, with_top, inflation, self.ld, direct_sd)

    def exposure_effects(self, variants: Indices) -> tuple[Floats, Floats]:
        """For each row of variants, the mean of b given zx, and a root of its covariance.

        Each signal's prior variance is the one that its lead makes likeliest, so weak signals are shrunk.
        """
        signals = self.found.traits["exposure"].signals
        variances = [max(x.z[x.lead] ** 2 - 1, 1) / max(x.information[x.lead], 1e-6) for x in signals]
        covariance = np.linalg.inv(_correlations(self.ld, variants) + np.diag(np.reciprocal(variances)))
        return np.einsum("cij,cj->ci", covariance, self.zx[variants]), np.linalg.cholesky(covariance)

    def arrays(self, chosen: Configurations) -> dict[str, Any]:
        """With the direct effects integrated out, and rotated to the axes along which b's errors are independent."""
        signals, outcome = chosen.exposure.shape[1], self.outcome
        variants = np.hstack([chosen.exposure, chosen.direct])
        information, score = outcome.information_among(variants), outcome.score[variants]
        sd = outcome.direct_sd * chosen.active
        precision = np.eye(sd.shape[1]) + sd[..., None] * information[:, signals:, signals:] * sd[:, None]
        root = np.linalg.cholesky(precision)
        across = np.linalg.solve(root, sd[..., None] * information[:, signals:, :signals])
        direct = np.linalg.solve(root, (sd * score[:, signals:])[..., None])
        log_factor = 0.5 * np.sum(direct**2, axis=(1, 2)) - _log_determinant(root)
        information = information[:, :signals, :signals] - across.mT @ across
        score = score[:, :signals, None] - across.mT @ direct

        mean, spread = self.exposure_effects(chosen.exposure)
        values, axes = np.linalg.eigh(spread.mT @ information @ spread)
        basis, ratios = spread @ axes, self.se_ratio[chosen.exposure]
        centres = np.linalg.solve(basis, np.stack([ratios * mean, self.rho * mean], axis=-1)) / self.noise
        log_weight = chosen.log_weight + log_factor
        return {
            "score": (basis.mT @ score)[..., 0].T.copy(),
            "information": np.maximum(values, 0).T.copy(),
            "per_effect": centres[..., 0].T.copy(),
            "by_overlap": centres[..., 1].T.copy(),
            "se_ratio": np.average(ratios, axis=1, weights=mean**2 + 1e-12) / self.noise,
            "rho": self.rho / self.noise,
            "log_weight": log_weight - log_weight.max(),
        }


def _correlations(ld: RegionLD, variants: Indices) -> Floats:
    """Among each row's variants."""
    used, places = np.unique(variants, return_inverse=True)
    matrix = ld.select(used).loose_rows(np.arange(len(used)))
    return matrix[places[..., None], places[:, None]]


def _log_determinant(root: Floats) -> Floats:
    return np.log(np.diagonal(root, axis1=1, axis2=2)).sum(axis=1)


def configurations(region: Region) -> tuple[Configurations, Floats]:
    """The sample, and each one's approximate share of the posterior."""
    rng, traits, count = np.random.default_rng(_SEED), region.found.traits, len(region.zx)
    exposure, log_weight = _exposure_draws(traits["exposure"].signals, traits["outcome"].signals, rng)
    signal_of, chances = _disjoint(traits["outcome"].signals)
    owners = np.unique(signal_of)
    direct = np.column_stack([_draws(chances * (signal_of == owner), rng) for owner in owners])
    active = np.column_stack([rng.permutation(_PARTICLES) % 2 == 0 for _ in owners])
    particles = Configurations(exposure, direct, active, log_weight)

    log_prior = _extended_priors(particles, count, region.found.priors.p2)
    log_prior -= _log_routes(particles, np.searchsorted(owners, signal_of), chances)
    step = max(1, _NUMBERS_AT_ONCE // (count * (1 + exposure.shape[1] + len(owners))))
    scores = _approximate_factors(region, particles, step)
    weights = softmax(log_prior + scores)
    # Each number of direct variants is drawn by the root of its mass, since the rarer ones set the interval's limits.
    sizes = active.sum(axis=1, keepdims=True) + (np.arange(count + 1) < count)
    masses = np.bincount(sizes.ravel(), weights.ravel())
    proposal = (weights / np.sqrt(masses + 1e-300)[sizes]).ravel()
    drawn, repeats = np.unique(resample(proposal, _CONFIGURATIONS, rng), return_counts=True)
    particle, further = np.divmod(drawn, count + 1)
    chosen = Configurations(
        exposure[particle],
        np.column_stack([direct[particle], np.minimum(further, count - 1)]),
        np.column_stack([active[particle], further < count]),
        log_prior[particle, further] + np.log(repeats / proposal[drawn]),
    )
    return chosen, softmax(chosen.log_weight + scores[particle, further])


def _draws(weights: Floats, rng: np.random.Generator) -> Indices:
    return rng.permutation(resample(weights, _PARTICLES, rng))


def _exposure_draws(signals: list[Signal], outcome: list[Signal], rng: np.random.Generator) -> tuple[Indices, Floats]:
    """Half are drawn as if the outcome shared the signal, since it may place it better than the exposure does."""
    variants, log_weight = [], np.zeros(_PARTICLES)
    either = logsumexp([log_softmax(other.evidence) for other in outcome], axis=0)
    for signal in signals:
        # A variant that the other signals' leads stand for can't be this one's too.
        own = log_softmax(np.where(signal.information > 0, signal.evidence, -np.inf))
        proposal = (np.exp(own) + softmax(own + either)) / 2
        variants.append(drawn := _draws(proposal, rng))
        log_weight += own[drawn] - np.log(proposal[drawn])
    return np.column_stack(variants), log_weight


def _disjoint(signals: list[Signal]) -> tuple[Indices, Floats]:
    """The signal that each variant best stands for, and its chance among that signal's variants."""
    chances = np.array([signal.probabilities for signal in signals])
    signal_of, best = chances.argmax(axis=0), chances.max(axis=0) + 1e-300
    return signal_of, best / np.bincount(signal_of, best)[signal_of]


def _extended_priors(particles: Configurations, count: int, chance: float) -> Floats:
    """Each particle's log weight and its direct variants' prior: a column for each further variant, then for none."""
    rows = np.arange(_PARTICLES)[:, None]
    further = np.full((_PARTICLES, count + 1), np.log(chance))
    further[rows, particles.exposure], further[:, count] = np.log(max(OWN_DIRECT_CHANCE, chance)), 0
    own = np.sum(further[rows, particles.direct] * particles.active, axis=1)
    particle, slot = np.nonzero(particles.active)
    further[particle, particles.direct[particle, slot]] = -np.inf
    return further + (particles.log_weight + own)[:, None]


def _log_routes(particles: Configurations, slot_of: Indices, chances: Floats) -> Floats:
    """The chance of drawing any particle that extends to the same direct variants, shaped as `_extended_priors`."""
    own = np.where(particles.active, chances[particles.direct], np.inf)
    inverse = (1 / own).sum(axis=1, keepdims=True)
    swapped = np.where(particles.active[:, slot_of], 1 / own[:, slot_of], 1 + inverse)
    drawn = np.log(np.where(particles.active, own, 1)).sum(axis=1, keepdims=True)
    return drawn + np.log1p(np.hstack([chances * swapped, inverse]))


def _approximate_factors(region: Region, particles: Configurations, step: int) -> Floats:
    """Log Bayes factors, shaped as `_extended_priors`, taking the effect as normal and b's error as of fixed size."""
    outcome, signals = region.outcome, particles.exposure.shape[1]
    variants = np.hstack([particles.exposure, particles.direct])
    mean, spread = region.exposure_effects(particles.exposure)
    lead = region.found.traits["exposure"].leads[0]
    slope = outcome.score[lead] / max(abs(region.zx[lead]), 1)
    # The variants' effects on the outcome are a fixed part, and these loadings times standard normals.
    fixed = np.zeros(variants.shape)
    fixed[:, :signals] = -region.rho * mean / region.noise
    loadings = np.zeros((*variants.shape, variants.shape[1] + 1))
    loadings[:, :signals, 0] = _WIDE_EFFECT * mean * region.se_ratio[particles.exposure] / region.se_ratio[lead]
    loadings[:, :signals, 1 : signals + 1] = slope * spread
    loadings[:, signals:, signals + 1 :] = (
        outcome.direct_sd * particles.active[..., None] * np.eye(particles.active.shape[1])
    )
    among, score = outcome.information_among(variants), outcome.score[variants]
    left = score - np.einsum("cij,cj->ci", among, fixed)
    root = np.linalg.cholesky(np.eye(loadings.shape[2]) + loadings.mT @ among @ loadings)
    whiten = np.linalg.solve(root, loadings.mT)
    whitened = np.einsum("cij,cj->ci", whiten, left)
    base = 0.5 * np.sum(fixed * (score + left), axis=1) + 0.5 * np.sum(whitened**2, axis=1) - _log_determinant(root)

    used, places = np.unique(variants, return_inverse=True)
    information, factors = outcome.information(used), np.zeros((_PARTICLES, len(region.zx) + 1))
    diagonal = outcome.with_top**2 + (1 - outcome.with_top**2) / outcome.inflation
    fitted = fixed + np.einsum("ci,cij->cj", whitened, whiten)
    for start in range(0, _PARTICLES, step):
        part = slice(start, start + step)
        rows = information[places[part]]
        residual = outcome.score - (fitted[part, None] @ rows)[:, 0]
        gain = 1 + outcome.direct_sd**2 * np.maximum(diagonal - np.sum((whiten[part] @ rows) ** 2, axis=1), 0)
        factors[part, :-1] = 0.5 * ((outcome.direct_sd * residual) ** 2 / gain - np.log(gain))
    return factors + base[:, None]


def rough_effects(v: Values, shares: Floats, widest: float) -> tuple[Floats, Floats]:
    """Centres and SDs from which to survey the effect: a wide guess, then those of configurations across the range."""
    information = np.sum(v["information"] * v["per_effect"] ** 2, axis=0) + widest**-2
    centres = np.sum((v["score"] + v["information"] * v["by_overlap"]) * v["per_effect"], axis=0) / information
    sds = np.sqrt((1 + (centres * v["se_ratio"] - v["rho"]) ** 2) / information)
    order = np.argsort(centres)
    picked = order[np.searchsorted(np.cumsum(shares[order]), _GUESSED_LEVELS)]
    wide = np.sqrt(shares @ ((centres - shares @ centres) ** 2 + np.minimum(sds, widest) ** 2))
    return np.append(shares @ centres, centres[picked]), np.append(2 * wide, np.minimum(sds[picked], widest))
