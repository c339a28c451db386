"""Fine-mapping: one trait's separate signals in a region, and which variant may be behind each.

With LD R and a sparse vector b of effects, z ~ N(R b, R). Each signal is mapped given the lead variants of the others.
An error in the panel's R leaves a trace of a strong signal in every other variant's conditional z, so its variance is
added: without it, strong signals spawn false ones.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp, softmax

from bayesmr.arrays import Floats, Indices
from bayesmr.sumstats.ld.region import RegionLD

MOST_SIGNALS = 10
CREDIBLE_MASS = 0.95
EFFECT_SDS = 3 * 2.0 ** np.arange(6)
"""A causal variant's z is normal about zero, with one of these SDs."""
_LEAST_ODDS = 3.0  # For a further signal.
_MOST_PRIOR_ODDS = 0.1  # However many variants there are.
_LEAST_UNSHARED = 0.05  # A variant that the other leads predict better than this is no signal of its own.
_ALIKE = 1.5  # Variants whose errors are within this factor of the lead's take its, so that they compete evenly.
_MOST_SWEEPS = 5
_CLEAR_EXCESS = 2.0
_MOST_REFITS = 3


@dataclass(frozen=True, eq=False)
class Signal:
    """Each variant's evidence for being one signal's causal variant, given the other signals."""

    z: Floats
    information: Floats
    """The share of a variant's information that the other signals, and the errors in LD, leave it."""

    def log_bayes_factors(self, prior_sd: Floats | float) -> Floats:
        """Wakefield's, for a normal prior on the effect with this SD, in standard errors."""
        gain = self.information * prior_sd**2
        return 0.5 * (self.z**2 * gain / (1 + gain) - np.log1p(gain))

    @cached_property
    def evidence(self) -> Floats:
        """Log Bayes factors that suit an effect of any size."""
        return logsumexp(self.log_bayes_factors(EFFECT_SDS[:, None]), axis=0) - np.log(len(EFFECT_SDS))

    @property
    def probabilities(self) -> Floats:
        """That each variant is the causal one, if there is one."""
        return softmax(self.evidence)

    @property
    def lead(self) -> int:
        return int(np.argmax(self.evidence))

    def log_odds(self, prior: float) -> float:
        """That the signal is real. ``prior`` is each variant's chance of being causal."""
        return float(logsumexp(self.evidence) + np.log(min(prior, _MOST_PRIOR_ODDS / len(self.z))))

    def credible_set(self) -> Indices:
        """The likeliest variants first. Those that tie with the last are in too."""
        chances = self.probabilities
        order = np.argsort(-chances, kind="stable")
        last = order[np.argmax(np.cumsum(chances[order]) >= CREDIBLE_MASS)]
        return order[chances[order] >= chances[last] * (1 - 1e-6)]


@dataclass(frozen=True, eq=False)
class FineMap:
    signals: list[Signal]
    """The strongest first. There is always one, however weak."""
    rest: Signal | None
    """What is left given them all. None without LD."""
    ld_error: float = 1.0
    """How many times the variance expected of the panel's errors was needed to explain that rest."""

    @property
    def leads(self) -> list[int]:
        return [signal.lead for signal in self.signals]


@dataclass(frozen=True, eq=False)
class _Trait:
    z: Floats
    excess_variance: Floats
    ld: RegionLD
    ld_error: float

    def residuals(self, others: list[int]) -> tuple[Floats, Floats, Floats]:
        """Each z less what these variants' predict, the variance of that from sampling, and its inflation by errors."""
        rows = self.ld.rows(others)
        inverse = np.linalg.inv(rows[:, others])
        slopes, effects = inverse @ rows, inverse @ self.z[others]
        unshared = np.maximum(1 - np.sum(slopes * rows, axis=0), 1e-6)
        errors = self.ld_error * np.maximum(effects**2, self.z[others] ** 2) @ self.ld.error_variances(others, rows)
        errors += self.excess_variance + self.excess_variance[others] @ slopes**2
        return self.z - effects @ rows, unshared, 1 + errors / unshared

    def given(self, others: list[int]) -> Signal:
        residual, unshared, inflation = self.residuals(others)
        free = unshared > _LEAST_UNSHARED
        lead = np.argmax(free * residual**2 / (unshared * inflation))
        inflation = np.maximum(inflation[lead], inflation / _ALIKE)
        return Signal(free * residual / np.sqrt(unshared * inflation), free * unshared / inflation)


def fine_map(z: Floats, excess_variance: Floats, ld: RegionLD | None, prior: float) -> FineMap:
    """``excess_variance`` is that of each z beyond 1. ``prior`` is each variant's chance of being causal."""
    if ld is None:
        return FineMap([Signal(z, np.ones(len(z)))], None)
    trait = _Trait(z, excess_variance, ld, 1.0)
    leads = _leads(trait, prior)
    for _ in range(_MOST_REFITS):
        residual, unshared, inflation = trait.residuals(leads)
        telling = (unshared > _LEAST_UNSHARED) & (inflation > _ALIKE)
        if not telling.any() or (excess := np.mean((residual**2 / (unshared * inflation))[telling])) < _CLEAR_EXCESS:
            break
        trait = _Trait(z, excess_variance, ld, trait.ld_error * excess)
        leads = _leads(trait, prior)
    signals = [trait.given([other for other in leads if other != lead]) for lead in leads]
    return FineMap(sorted(signals, key=lambda x: -x.evidence.max()), trait.given(leads), trait.ld_error)


def _leads(trait: _Trait, prior: float) -> list[int]:
    """Add signals one at a time. After each, move every lead to the best variant given the others, or drop it."""
    leads = [trait.given([]).lead]
    for _ in range(MOST_SIGNALS - 1):
        further = trait.given(leads)
        if further.log_odds(prior) < np.log(_LEAST_ODDS):
            break
        leads.append(further.lead)
        for _ in range(_MOST_SWEEPS):
            before = list(leads)
            for _ in before:
                signal = trait.given(leads := leads[1:])
                if not leads or signal.log_odds(prior) >= np.log(_LEAST_ODDS):
                    leads.append(signal.lead)
            if leads == before:
                break
    return leads
