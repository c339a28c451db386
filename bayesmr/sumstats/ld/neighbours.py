"""Variants whose positions suggest LD, where no matrix or panel can tell: the one rule for all of them.

Variants have the columns label, strength, chromosome and position, and perhaps `CLUMP_R2`.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats, Mask
from bayesmr.errors import counted, listing
from bayesmr.sumstats.ld.clumping import clump
from bayesmr.sumstats.variants.names import LOCUS, Columns, placed, places_in_line

NEIGHBOURHOOD = 100_000
"""Variants that are closer than this, in base pairs, are taken to be in LD."""
CLUMP_KB = 10_000
NEGLIGIBLE_R2 = 0.01
"""Instruments that may be more correlated than this need an LD matrix."""
CLUMP_R2 = "clump_r2"
"""The column in which a harmonised table says how correlated a variant may be with the others."""
INDEPENDENT = "If they are independent, say --independent (in Python, independent=True)."


class Thinning(NamedTuple):
    """What `thin` drops, and how to say so."""

    leads: pd.Series
    """For each variant that goes, the index label of the one that stands for it."""
    reason: str
    warnings: list[str]


def has_neighbour(variants: Columns, within: float | Floats = NEIGHBOURHOOD) -> Mask:
    """Which variants have another position this close. The alleles of one site are not each other's neighbours."""
    distinct, which = np.unique(places_in_line(variants), return_inverse=True)
    gaps = np.diff(distinct, prepend=np.nan, append=np.nan)
    return np.fmin(gaps[:-1], gaps[1:])[which] < within


def unclumped(variants: pd.DataFrame) -> bool:
    """Whether most variants have a neighbour, as in a region or an unclumped list."""
    return bool(2 * has_neighbour(variants).sum() > len(variants))


def crowded(variants: Columns) -> Mask:
    """Which variants may be in LD with another, for all that is known."""
    r2 = _stated_r2(variants)
    return has_neighbour(variants, np.where(r2 > NEGLIGIBLE_R2, 1000 * CLUMP_KB, NEIGHBOURHOOD)) & ~(
        r2 <= NEGLIGIBLE_R2
    )


def describe(names: pd.Series) -> str:
    """The finding, for the `crowded` variants."""
    return f"{counted(len(names), 'variant')} ({listing(names, 3)}) may be in LD with others nearby"


def thin(variants: pd.DataFrame, remedy: str) -> Thinning:
    """Leave the strongest variant wherever some are `crowded`. ``remedy`` says how to allow for their LD instead.

    LD reaches further than the `NEIGHBOURHOOD` that gives it away. So a variant stands for all within a `LOCUS` of
    it, or, if most are crowded and the list was evidently never clumped, for all that clumping by distance would take.
    """
    suspect = crowded(variants)
    if not suspect.any():
        return Thinning(pd.Series([], variants.index[:0], dtype=int), "", [])
    places, cleared = places_in_line(variants), _stated_r2(variants) <= NEGLIGIBLE_R2
    window = 1000 * CLUMP_KB if suspect.mean() > 0.5 else LOCUS
    marks = np.sort(places[suspect])
    nearby = np.searchsorted(marks, places + window) > np.searchsorted(marks, places - window, "right")
    ranked = variants.assign(strength=variants.strength.mask(cleared, np.inf))
    leads = clump(ranked[nearby & placed(variants)], window).lead
    leads = leads[(leads != leads.index) & ~leads.index.isin(variants.index[cleared])]
    warning = (
        f"{describe(variants.label[suspect])}, so only the strongest within {window // 1000:,} kb was kept there: "
        f"{len(variants) - len(leads):,} of {len(variants):,} are left. To allow for their LD, {remedy}. {INDEPENDENT}"
    )
    return Thinning(leads, f"within {window // 1000:,} kb of a stronger variant, and their LD is unknown", [warning])


def _stated_r2(variants: Columns) -> Floats:
    return np.asarray(variants[CLUMP_R2], float) if CLUMP_R2 in variants else np.full(len(variants["position"]), np.nan)
