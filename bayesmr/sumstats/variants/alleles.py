"""What the letters alone say about which way round one source's alleles are, compared with another's."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from bayesmr.arrays import Mask, Texts

SAME = "same alleles"
SWAPPED = "alleles swapped"
FLIPPED = "other strand"
FLIPPED_AND_SWAPPED = "other strand and alleles swapped"
BY_STRAND = "palindromic, taken as on the same strand"
DIFFERENT = "alleles differ"
NO_ALLELE = "no effect allele"
UNLIKE_INDEL = "indel alleles differ, and an indel can't be flipped base by base"

# As in G/A, 1:100:G:A and chr1_100_G_A_b38.
ALLELE_PAIR = r"(?i)(?:^|[:_ -])(?P<a>[ACGT]+|[DI]) ?[:_/>| -] ?(?P<b>[ACGT]+|[DI])(?:$|[:_ -])"
_NUMBERED = {"1": "A", "2": "C", "3": "G", "4": "T"}
_COMPLEMENT = {"A": "T", "C": "G", "G": "C", "T": "A"}
_SEQUENCE = re.compile(r"[ACGT]+|-")
_INSERTION = re.compile(r"I\d*|INS|<INS>")
_DELETION = re.compile(r"D\d*|DEL|<DEL>")


class _Letters(NamedTuple):
    sign: int
    reason: str
    palindromic: bool = False


def allele_text(text: Texts) -> Texts:
    """Alleles in upper case. R and spreadsheets turn a column of Ts into TRUE, and PLINK writes 0 for one unseen."""
    which, distinct = pd.factorize(text)
    return np.array([{"TRUE": "T", "0": ""}.get(x.upper(), x.upper()) for x in distinct], dtype=object)[which]


def read_alleles(text: Callable[[str], Texts], effect_place: int = 1) -> tuple[Texts, Texts]:
    """The effect and other alleles, from ``text(role)``: in their own columns, as REF and ALT, or two in one cell.

    ``effect_place`` says whether the effect allele is the first or the second of an allele_pair.
    """
    effect, other = allele_text(text("effect_allele")), allele_text(text("other_allele"))
    if any(pairs := text("allele_pair")):
        effect = np.where(effect == "", _split(pairs)[effect_place - 1], effect)
    if (other == "").any() and any(effect):
        for first, second in (
            _split(pairs),
            (allele_text(text("ref")), allele_text(text("alt"))),
            _split(text("variant")),
        ):
            partner = np.where(effect == first, second, np.where(effect == second, first, ""))
            other = np.where((other == "") & (effect != ""), partner, other)
    # 1 and 2 alone may be any two alleles, as in PLINK's --recode 12.
    if {"3", "4"} & (codes := {*effect, *other}) and codes <= {*_NUMBERED, ""}:
        effect, other = (np.array([_NUMBERED.get(code, "") for code in x], dtype=object) for x in (effect, other))
    return effect, other


def _split(pairs: Texts) -> tuple[Texts, Texts]:
    if not any(pairs):
        return pairs, pairs
    found = pc.extract_regex(pc.utf8_upper(pa.array(pairs, pa.string())), ALLELE_PAIR)
    first, second = (pc.struct_field(found, name).fill_null("").to_numpy(zero_copy_only=False) for name in "ab")
    return first, second


def read_letters(
    effect: ArrayLike, other: ArrayLike, reference_effect: ArrayLike, reference_other: ArrayLike
) -> tuple[NDArray[np.int64], Texts, Mask]:
    """The sign that turns an effect of ``effect`` into one of ``reference_effect``, why, and which are palindromic.

    Alleles are upper-case text, ``""`` where unknown. The sign is 0 where the two can't be aligned; a palindromic
    variant's is that for one strand. Estimates are aligned by `alignment.align`, which also weighs frequencies.
    """
    columns = [np.asarray(x, dtype=object) for x in (effect, other, reference_effect, reference_other)]
    readings = np.array([_read(*alleles) for alleles in zip(*columns, strict=True)], dtype=object).reshape(-1, 3)
    return readings[:, 0].astype(np.int64), readings[:, 1].copy(), readings[:, 2].astype(bool)


@lru_cache(maxsize=2**14)
def _read(effect: str, other: str, reference_effect: str, reference_other: str) -> _Letters:
    if not effect or not reference_effect:
        return _Letters(0, NO_ALLELE)
    if effect == other or reference_effect == reference_other:
        return _Letters(0, "effect and other allele are the same")
    if all(allele in _COMPLEMENT for allele in (effect, other, reference_effect, reference_other) if allele):
        return _read_bases(effect, other, reference_effect, reference_other)
    if sign := _compare(effect, other, reference_effect, reference_other):
        return _Letters(sign, SAME if sign > 0 else SWAPPED)
    longer, reference_longer = _longer(effect, other), _longer(reference_effect, reference_other)
    if not longer or not reference_longer:
        return _Letters(0, DIFFERENT)
    change, reference_change = _inserted(effect, other), _inserted(reference_effect, reference_other)
    if change and reference_change and change != reference_change:
        return _Letters(0, UNLIKE_INDEL)
    return _Letters(longer * reference_longer, "indel, aligned by which allele is longer")


def _read_bases(effect: str, other: str, reference_effect: str, reference_other: str) -> _Letters:
    direct = _compare(effect, other, reference_effect, reference_other)
    flipped = _compare(_COMPLEMENT[effect], _COMPLEMENT.get(other, ""), reference_effect, reference_other)
    if direct and flipped:
        return _Letters(direct, BY_STRAND, palindromic=True)
    if direct:
        return _Letters(direct, SAME if direct > 0 else SWAPPED)
    if other or reference_other:
        return _Letters(flipped, {1: FLIPPED, -1: FLIPPED_AND_SWAPPED, 0: DIFFERENT}[flipped])
    # Two lone effect alleles: complements are one allele on two strands or both alleles of a palindrome.
    return _Letters(-1, BY_STRAND if flipped else SWAPPED, palindromic=bool(flipped))


def _compare(effect: str, other: str, reference_effect: str, reference_other: str) -> int:
    """+1 or -1 if the letters match as they stand or swapped; an unknown allele matches anything."""
    for sign, first, second in (1, reference_effect, reference_other), (-1, reference_other, reference_effect):
        pairs = [(mine, theirs) for mine, theirs in ((effect, first), (other, second)) if mine and theirs]
        if pairs and all(mine == theirs for mine, theirs in pairs):
            return sign
    return 0


def _longer(effect: str, other: str) -> int:
    """+1 if the effect allele is the longer one of an indel, -1 if the shorter, 0 if this is no indel."""
    if _SEQUENCE.fullmatch(effect) and _SEQUENCE.fullmatch(other):
        return int(np.sign(len(effect.strip("-")) - len(other.strip("-"))))
    size = [bool(_INSERTION.fullmatch(allele)) - bool(_DELETION.fullmatch(allele)) for allele in (effect, other)]
    return int(np.sign(size[0] - size[1]))


def _inserted(effect: str, other: str) -> str:
    """The bases by which an indel's alleles differ, however they are padded; ``""`` if they aren't spelled out."""
    if not (_SEQUENCE.fullmatch(effect) and _SEQUENCE.fullmatch(other)):
        return ""
    short, long = sorted((effect.strip("-"), other.strip("-")), key=len)
    for cut in range(len(short), -1, -1):
        if long.startswith(short[:cut]) and long.endswith(short[cut:]):
            return long[cut : cut + len(long) - len(short)]
    return f"{short}>{long}"
