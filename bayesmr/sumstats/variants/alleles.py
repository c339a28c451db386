"""Which way round one source's alleles are, compared with another's."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

# Above this minor allele frequency, sampling and ancestry can put a frequency on either side of one half.
PALINDROME_FREQUENCY_LIMIT = 0.42

SAME = "same alleles"
SWAPPED = "alleles swapped"
FLIPPED = "other strand"
FLIPPED_AND_SWAPPED = "other strand and alleles swapped"
BY_FREQUENCY = "palindromic, aligned by frequency"
BY_STRAND = "palindromic, taken as on the same strand"
DIFFERENT = "alleles differ"
NO_ALLELE = "no effect allele"
NO_FREQUENCY = "palindromic, with no frequency to tell the strand"
NEAR_HALF = "palindromic, with a frequency too near 0.5 to tell the strand"
UNLIKE_INDEL = "indel alleles differ, and an indel can't be flipped base by base"

_COMPLEMENT = {"A": "T", "C": "G", "G": "C", "T": "A"}
_SEQUENCE = re.compile(r"[ACGT]+|-")
_INSERTION = re.compile(r"I\d*|INS|<INS>")
_DELETION = re.compile(r"D\d*|DEL|<DEL>")


class _Reading(NamedTuple):
    sign: int
    reason: str
    palindromic: bool = False


def orient(
    effect: ArrayLike,
    other: ArrayLike,
    reference_effect: ArrayLike,
    reference_other: ArrayLike,
    *,
    frequency: ArrayLike | None = None,
    reference_frequency: ArrayLike | None = None,
    same_strand: bool = False,
) -> tuple[NDArray[np.int64], NDArray[np.object_]]:
    """The sign that turns an effect of ``effect`` into an effect of ``reference_effect``, and the reason for it.

    Alleles are upper-case text, ``""`` where unknown. Frequencies are those of each side's effect allele, NaN where
    unknown. The sign is 0 where the two can't be aligned. A palindromic variant (A/T or C/G) reads the same on both
    strands, so it is aligned by frequency unless ``same_strand`` says that its letters can be trusted.
    """
    columns = np.broadcast_arrays(
        *(np.atleast_1d(np.asarray(x, dtype=object)) for x in (effect, other, reference_effect, reference_other))
    )
    readings = [_read(*alleles) for alleles in zip(*columns, strict=True)]
    sign = np.array([reading.sign for reading in readings], dtype=np.int64)
    reason = np.array([reading.reason for reading in readings], dtype=object)
    palindromic = np.array([reading.palindromic for reading in readings], dtype=bool)
    if same_strand:
        reason[palindromic] = BY_STRAND
        return sign, reason

    lean, reference_lean = (
        np.broadcast_to(np.asarray(np.nan if x is None else x, dtype=float), sign.shape) - 0.5
        for x in (frequency, reference_frequency)
    )
    margin = np.minimum(np.abs(lean), np.abs(reference_lean))
    telling = margin > 0.5 - PALINDROME_FREQUENCY_LIMIT + 1e-9
    sign[palindromic] = np.where(telling, np.sign(lean * reference_lean), 0)[palindromic]
    why = np.where(telling, BY_FREQUENCY, np.where(np.isnan(margin), NO_FREQUENCY, NEAR_HALF))
    reason[palindromic] = why.astype(object)[palindromic]
    return sign, reason


def frequencies_clash(sign: ArrayLike, frequency: ArrayLike, reference_frequency: ArrayLike) -> NDArray[np.bool_]:
    """Where aligned frequencies are far apart and would be close had the alleles been labelled the other way round."""
    lean = np.asarray(sign) * (np.asarray(frequency, dtype=float) - 0.5)
    reference_lean = np.asarray(reference_frequency, dtype=float) - 0.5
    return np.abs(lean - reference_lean) - np.abs(lean + reference_lean) > 0.3


def count_clashes(sign: ArrayLike, frequency: ArrayLike, reference_frequency: ArrayLike) -> tuple[int, int, bool]:
    """How many frequencies clash, out of how many that could, and whether that shows a column read the wrong way."""
    telling = np.abs(np.array([frequency, reference_frequency], dtype=float) - 0.5).min(axis=0) > 0.1
    clashes, total = int((frequencies_clash(sign, frequency, reference_frequency) & telling).sum()), int(telling.sum())
    return clashes, total, clashes >= 3 and clashes > 0.8 * total


@lru_cache(maxsize=2**14)
def _read(effect: str, other: str, reference_effect: str, reference_other: str) -> _Reading:
    """What the letters alone say."""
    if not effect or not reference_effect:
        return _Reading(0, NO_ALLELE)
    if effect == other or reference_effect == reference_other:
        return _Reading(0, "effect and other allele are the same")
    if all(allele in _COMPLEMENT for allele in (effect, other, reference_effect, reference_other) if allele):
        return _read_bases(effect, other, reference_effect, reference_other)
    if sign := _compare(effect, other, reference_effect, reference_other):
        return _Reading(sign, SAME if sign > 0 else SWAPPED)
    longer, reference_longer = _longer(effect, other), _longer(reference_effect, reference_other)
    if not longer or not reference_longer:
        return _Reading(0, DIFFERENT)
    change, reference_change = _inserted(effect, other), _inserted(reference_effect, reference_other)
    if change and reference_change and change != reference_change:
        return _Reading(0, UNLIKE_INDEL)
    return _Reading(longer * reference_longer, "indel, aligned by which allele is longer")


def _read_bases(effect: str, other: str, reference_effect: str, reference_other: str) -> _Reading:
    direct = _compare(effect, other, reference_effect, reference_other)
    flipped = _compare(_COMPLEMENT[effect], _COMPLEMENT.get(other, ""), reference_effect, reference_other)
    if direct and flipped:
        return _Reading(direct, "", palindromic=True)
    if direct:
        return _Reading(direct, SAME if direct > 0 else SWAPPED)
    if other or reference_other:
        return _Reading(flipped, {1: FLIPPED, -1: FLIPPED_AND_SWAPPED, 0: DIFFERENT}[flipped])
    # Two lone effect alleles: complements are one allele on two strands or both alleles of a palindrome.
    return _Reading(-1, SWAPPED, palindromic=bool(flipped))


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
