"""Whether two signals share a causal variant, in the terms of Giambartolomei et al. 2014 (PLoS Genet 10:e1004383).

H0: neither trait has a signal. H1: only the exposure. H2: only the outcome. H3: both, at different variants. H4: both,
at one variant. With several signals each pair is judged, each signal given the rest of its trait's.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from bayesmr.arrays import Floats
from bayesmr.errors import InputError
from bayesmr.mr.data.region import RegionData

HYPOTHESES = ["h0", "h1", "h2", "h3", "h4"]
SUMS = ["log_bf_exposure", "log_bf_outcome", "log_bf_distinct", "log_bf_shared"]
QUANTITATIVE_SD, LOG_ODDS_SD = 0.15, 0.2
"""The prior SD of a causal allele's effect: in SDs of a quantitative trait, and as a log odds ratio."""
UNKNOWN_SCALE_SD = 15.0
"""In standard errors, where the trait's SD can't be worked out. The two agree for a GWAS of about 30,000."""


@dataclass(frozen=True)
class ColocPriors:
    """Each variant's chance of being causal for the exposure alone, for the outcome alone, and for both."""

    p1: float = 1e-4
    p2: float = 1e-4
    p12: float = 1e-5

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not 0 < value <= 0.1:
                raise InputError(
                    f"{name} is {value}. It is one variant's chance: give a value from 0 to 0.1, like 1e-5."
                )

    def probabilities(self, sums: Floats) -> Floats:
        """Of H0 to H4, from `log_sums` along the last axis."""
        weighted = sums + np.log([self.p1, self.p2, self.p1 * self.p2, self.p12])
        return softmax(np.insert(weighted, 0, 0, axis=-1), axis=-1)


def log_sums(exposure: Floats, outcome: Floats) -> Floats:
    """The Bayes factors of H1 to H4, summed over the variants or pairs of them, from each variant's log factor."""
    # Summing the outcome's factors on either side of each variant avoids taking H4's sum from nearly the same number.
    before = np.append(-np.inf, np.logaddexp.accumulate(outcome)[:-1])
    after = np.append(np.logaddexp.accumulate(outcome[::-1])[-2::-1], -np.inf)
    return logsumexp([exposure, outcome, exposure + np.logaddexp(before, after), exposure + outcome], axis=1)


def effect_sd(data: RegionData, side: str) -> float | None:
    """The prior SD in the trait's units. A quantitative trait's variance is 2 n f (1 - f) se^2, by regression."""
    if side in data.log_odds:
        return LOG_ODDS_SD
    frequency = data.table["eaf"].to_numpy(dtype=float)
    if data.ld is not None:
        frequency = np.where(np.isnan(frequency), data.ld.frequency, frequency)
    spread = 2 * data.table[f"n_{side}"].to_numpy(dtype=float) * frequency * (1 - frequency)
    known = np.isfinite(spread)
    precision = data.table[f"se_{side}"].to_numpy(dtype=float)[known] ** -2
    return (
        QUANTITATIVE_SD * float(np.sqrt(spread[known] @ precision / (precision @ precision))) if known.any() else None
    )
