"""Variants whose z-scores can't be squared with a panel's LD, as when an allele is the wrong way round."""

import numpy as np

from bayesmr.arrays import Floats, Mask
from bayesmr.sumstats.ld.region import RegionLD

STRONG_Z = 4.0
CLOSE_R2 = 0.5
_MOST_SDS = 4.5
_IMPUTATION_SLACK = 0.1  # The share of a z-score that imperfect imputation may cost it.
_MOST_STRONG = 1500
_ROWS_AT_ONCE = 100


def mismatched(z: Floats, excess_variance: Floats, ld: RegionLD) -> Mask:
    """Whether a variant contradicts most of those in close LD with it, in pairs of which one at least is strong.

    A pair may differ by noise, by the panel's error, and by as much as another signal could add. The worst offenders
    go first, so that a sound variant isn't lost for their sake.
    """
    strong = np.argsort(-np.abs(z), kind="stable")[: min(int(np.sum(np.abs(z) > STRONG_Z)), _MOST_STRONG)]
    pairs = [np.empty((3, 0), dtype=int)]
    for start in range(0, len(strong), _ROWS_AT_ONCE):
        rows = strong[start : start + _ROWS_AT_ONCE]
        r, own = ld.rows(rows), z[rows, None]
        noise = 1 - r**2 + ld.error_variances(rows, r) * own**2 + excess_variance + excess_variance[rows, None]
        allowed = _MOST_SDS * np.sqrt(noise) + np.sqrt(1 - r**2) * np.abs(z).max() + _IMPUTATION_SLACK * np.abs(own)
        close = (r**2 > CLOSE_R2) & (np.abs(z) <= np.abs(own)) & (np.arange(len(z)) != rows[:, None])
        first, second = np.nonzero(close)
        pairs.append(np.array([rows[first], second, (np.abs(z - r * own) > allowed)[close]]))
    first, second, conflict = np.hstack(pairs)
    lost = np.zeros(len(z), dtype=bool)
    while True:
        live = ~lost[first] & ~lost[second]
        ends, conflicts = np.append(first[live], second[live]), np.tile(conflict[live], 2)
        shares = np.bincount(ends, conflicts, len(z)) / (np.bincount(ends, minlength=len(z)) + 0.5)
        if shares.max() <= 0.5:
            return lost
        lost |= shares >= max(0.5, shares.max() - 0.1)
