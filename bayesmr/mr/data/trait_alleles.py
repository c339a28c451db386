"""Put the traits of one row on one effect allele, where each has allele columns of its own."""

import re
from itertools import pairwise

import numpy as np

from bayesmr.arrays import Floats
from bayesmr.errors import counted, listing
from bayesmr.mr.data.rows import Rows, named_traits, of_trait
from bayesmr.sumstats.variants.alleles import FLIPPED, FLIPPED_AND_SWAPPED, frequencies_clash, orient
from bayesmr.tables.table import column_key

_ALLELE_COLUMN = re.compile(r"(?:^|_)(ea|effect_allele|tested_allele|coded_allele|a1|allele_?1)(?:_|$)")
_SIDES = {"x", "y", "1", "2", "exp", "exposure", "out", "outcome"}


def trait_signs(rows: Rows, trait: str, effect: np.ndarray, other: np.ndarray, frequency: Floats) -> Floats:
    """What puts a trait with allele columns of its own on the ``effect`` allele. Rows that can't be are dropped.

    A palindromic variant's letters are trusted unless others are on the opposite strand, or no other allele is
    given to show that it is one; frequency then decides.
    """
    own = [rows.alleles(*of_trait(column, trait)) for column in ("effect_allele", "other_allele")]
    known, own_frequency = rows.keep & (own[0] != "") & (effect != ""), rows.extra(*of_trait("eaf", trait))
    signs, why = np.ones(len(effect)), np.full(len(effect), "", dtype=object)
    if not known.any():
        _refuse_unread_alleles(rows, trait, effect)
    else:
        alleles = [*own, effect, other]
        signs[known], why[known] = orient(*(column[known] for column in alleles), same_strand=True)
        doubtful = known & (np.isin(why, [FLIPPED, FLIPPED_AND_SWAPPED]).any() | (own[1] + other == ""))
        signs[doubtful], why[doubtful] = orient(
            *(column[doubtful] for column in alleles),
            frequency=own_frequency[doubtful],
            reference_frequency=frequency[doubtful],
        )
        rows.drop(signs == 0, why)
    if flipped := int((signs < 0).sum()):
        rows.notes.append(
            f"The {trait} estimate of {counted(flipped, 'variant')} was for the other allele, and changed sign."
        )
    if (clash := rows.keep & frequencies_clash(signs, own_frequency, frequency)).any():
        rows.warnings.append(
            f"The effect allele's frequency is far apart in the two samples for {listing(rows.names[clash])}: "
            "an allele may be mislabelled, which reverses the variant's ratio."
        )
    return signs


def _refuse_unread_alleles(rows: Rows, trait: str, effect: np.ndarray) -> None:
    """A merge leaves columns such as A1.x and A1.y. Where they differ, the estimates may not be aligned."""
    traits = set(named_traits(rows.table))
    read = {name for other in traits - {trait} for name in of_trait("effect_allele", other)}
    letters = {"the effect allele": effect} if (effect != "").any() else {}
    sides = _SIDES | traits | (set() if letters else {""})  # Beside an effect allele, a plain A1 is only a label.
    for column in rows.table.cells.columns:
        key = column_key(column)
        side, found = _ALLELE_COLUMN.subn("", key, count=1)
        if found and side in sides and key not in read:
            alleles = rows.alleles(column)
            letters |= {column: alleles} if np.isin(alleles, list("ACGT")).mean() > 0.5 else {}
    for (first, earlier), (second, later) in pairwise(letters.items()):
        rows.refuse(
            second,
            (earlier != later) & (earlier != "") & (later != ""),
            f"differs from {first}. To have the estimates aligned, name each trait's columns like "
            f"effect_allele_{trait} and other_allele_{trait}; if they are aligned already, remove this column.",
        )
