"""Estimates that a table gives more than once."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesmr.arrays import Floats, Mask, Texts
from bayesmr.errors import InputError
from bayesmr.mr.data.rows import SIDES

REPEATED = "it repeats an earlier row"
KEEP_COPIES = "If they only happen to agree, say --keep-copies."
# Numbers with this many significant digits between them don't agree by chance.
_TELLING_DIGITS = 12
# What saving a number as text can change.
_ROUNDING = 1e-6


def repeated_rows(keys: Texts, beta: Floats, se: Floats, where: Callable[[int], str]) -> Mask:
    """The rows that add nothing to earlier ones of their key, in either coding. Different estimates are an error.

    ``beta`` and ``se`` have a row for each trait, with NaN for a missing estimate. ``where`` describes a row.
    """
    codes, distinct = pd.factorize(keys)
    if len(distinct) == len(keys):
        return np.zeros(len(keys), dtype=bool)
    rows, missing = np.arange(len(keys)), np.isnan(beta)
    first = np.full((len(beta), len(distinct)), len(keys) - 1)
    for trait, lacking in enumerate(missing):
        np.minimum.at(first[trait], codes[~lacking], rows[~lacking])
    earlier = first[:, codes]
    earlier_beta, earlier_se = (np.take_along_axis(values, earlier, axis=1) for values in (beta, se))
    same_se = np.isclose(se, earlier_se, _ROUNDING, 0)
    differs = ~missing & ~(same_se & np.isclose(beta, earlier_beta, _ROUNDING, 0))
    recoded = (same_se & np.isclose(-beta, earlier_beta, _ROUNDING, 0)).all(axis=0)
    for row, trait in np.argwhere((differs & ~recoded).T)[:1]:
        values = (f"{beta[trait, each]:g} with SE {se[trait, each]:g}" for each in (earlier[trait, row], row))
        raise InputError(
            f"{where(row)} repeats {where(earlier[trait, row])} with different values ({' against '.join(values)}). "
            "Keep one. Tell variants apart with a variant column, studies with bayesmr meta, and analyses with --by."
        )
    return ~((earlier == rows) & ~missing).any(axis=0)


def unnamed_repeats(beta: Floats, se: Floats) -> tuple[Mask, Mask]:
    """Without names, only the numbers show a repeated row. Gives the sure copies, and those that may be chance."""
    coding = np.sign(np.where(beta[0] != 0, beta[0], beta[-1]))
    values = np.vstack([coding * beta, se]).T
    repeated = pd.DataFrame(values).duplicated().to_numpy()
    copied = repeated.copy()
    copied[repeated] = [_too_precise_to_coincide(row) for row in values[repeated]]
    return copied, repeated & ~copied


def copied_sides(table: pd.DataFrame) -> Iterator[tuple[str, str, str]]:
    """Each side and study whose estimates are all those of another study, and that other study.

    One exposure GWAS is often set beside several outcome cohorts. Counted once for each, it would seem more precise
    than it is, and weak instruments would pass for strong ones.
    """
    for side in SIDES:
        columns = [f"beta_{side}", f"se_{side}"]
        known = table.dropna(subset=columns)
        # The fullest study comes first, so that those with only some of its variants count as its copies.
        known = known.assign(size=known.groupby("study")["variant"].transform("size"))
        known = known.sort_values(["size", "study"], ascending=[False, True])
        source = known.groupby(["variant", *columns], sort=False)["study"].transform("first")
        copies = (source != known["study"]).groupby(known["study"], sort=False).all()
        for study, rows in known[known["study"].isin(copies.index[copies])].groupby("study", sort=False):
            if _too_precise_to_coincide(rows[columns]):
                yield side, str(study), source[rows.index[0]]


def _too_precise_to_coincide(values: ArrayLike) -> bool:
    digits = (f"{abs(value):.8e}".partition("e")[0].replace(".", "").rstrip("0") for value in np.unique(values))
    return sum(map(len, digits)) >= _TELLING_DIGITS
