"""Put the traits of each row of a table on one effect allele."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from bayesmr.arrays import Floats, Mask, Texts
from bayesmr.errors import counted, listing
from bayesmr.mr.data.rows import SIDES, Rows
from bayesmr.sumstats.columns import AMBIGUOUS_PAIRS, column_names
from bayesmr.sumstats.variants.alignment import Alleles, align, loss_warnings
from bayesmr.tables.table import column_key

# Names that may mean the effect allele, and what a merge adds to them to tell its two tables apart.
VAGUE_ALLELES = ("allele", "allele_1", *dict(AMBIGUOUS_PAIRS))
_ALLELE_COLUMN = re.compile(f"(?:^|_)({'|'.join([*column_names('effect_allele'), 'a1', 'allele_?1'])})(?:_|$)")
_MERGE_SUFFIXES = {"x", "y", "1", "2", "exp", "out", *SIDES}


def align_traits(rows: Rows, traits: Sequence[str], same_strand: bool | None) -> tuple[Alleles, Floats]:
    """The alleles to which all traits are put, and each trait's signs. Rows that can't be aligned are dropped.

    They are the table's plain allele columns, or else those of the first trait that has its own.
    """
    shared, signs = rows.alleles(), np.ones((len(traits), len(rows.keep)))
    labelled = [trait for trait in traits if rows.table.find(*column_names("effect_allele", trait))]
    plain = (shared.effect != "").any()
    for trait, sign in zip(traits, signs, strict=True):
        own = rows.alleles(trait)
        lettered = (own.effect != "") & (shared.effect != "")
        compared = rows.keep & (lettered | np.isfinite(own.frequency + shared.frequency))
        if compared.any():
            mine, theirs = (_as_stated(alleles, lettered).rows(compared) for alleles in (own, shared))
            sources = f"the {trait} columns of {rows.table.name}", "the other traits' columns"
            sign[compared], reasons, warnings = align(mine, theirs, same_strand, rows.names[compared], sources)
            rows.warnings += [*warnings, *loss_warnings(rows.names[compared], reasons)]
            why = np.full(len(sign), "", dtype=object)
            why[compared] = reasons
            rows.drop(sign == 0, why)
        if turned := int((sign < 0).sum()):
            rows.notes.append(f"{counted(turned, f'{trait} estimate')} counted the other allele and changed sign.")
        shared = Alleles(
            np.where(shared.effect == "", own.effect, shared.effect),
            np.where((shared.other == "") & ~lettered, own.other, shared.other),
            np.where(
                np.isnan(shared.frequency), np.where(sign < 0, 1 - own.frequency, own.frequency), shared.frequency
            ),
        )
    if unlabelled := [trait for trait in traits[1 if plain else 0 :] if trait not in labelled]:
        _refuse_unread_alleles(rows, traits, shared.effect, plain or traits[0] in labelled)
        if (signs < 0).any() and not plain:
            rows.warnings.append(f"{listing(unlabelled)} gave no alleles, and so were taken to count {labelled[0]}'s.")
    return shared, signs


def _as_stated(alleles: Alleles, lettered: Mask) -> Alleles:
    """Without letters on both sides, the table says that the allele is the same, and only frequencies can object."""
    return Alleles(np.where(lettered, alleles.effect, "A"), np.where(lettered, alleles.other, "G"), alleles.frequency)


def _refuse_unread_alleles(rows: Rows, traits: Sequence[str], effect: Texts, first_known: bool) -> None:
    """A merge leaves columns such as A1.x and A1.y. Where they differ, the estimates may not be aligned."""
    read = {name for trait in (None, *traits) for name in column_names("effect_allele", trait)}
    letters = {"the effect allele": effect}
    # Beside the first trait's effect allele, a plain A1 is only a label.
    suffixes = _MERGE_SUFFIXES | set(traits) | (set() if first_known else {""})
    for column in rows.table.cells.columns:
        suffix, found = _ALLELE_COLUMN.subn("", column_key(column), count=1)
        if found and suffix in suffixes and column_key(column) not in read:
            alleles = rows.letters([column])
            if np.isin(alleles, list("ACGT")).mean() > 0.5:
                letters[column] = alleles
    for (first, earlier), (second, later) in pairwise(letters.items()):
        rows.refuse(
            second,
            (earlier != later) & (earlier != "") & (later != ""),
            f"differs from {first}. To have the estimates aligned, name each trait's columns like effect_allele_"
            f"{traits[-1]} and other_allele_{traits[-1]}; if they are aligned already, remove this column.",
        )
