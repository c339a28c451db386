"""The one rule for putting two sources' estimates on the same allele, from their letters and their frequencies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesmr.arrays import Floats, Indices, Mask, Texts
from bayesmr.errors import InputError, counted, listing
from bayesmr.sumstats.variants.alleles import FLIPPED, FLIPPED_AND_SWAPPED, read_letters

BY_FREQUENCY = "palindromic, aligned by frequency"
NO_FREQUENCY = "palindromic, with no frequency to tell the strand"
NEAR_HALF = "palindromic, with a frequency too near 0.5 to tell the strand"
UNLIKE_SAMPLES = "palindromic, and the samples' frequencies differ too much to tell the strand"
CLASH = "allele frequencies clash, so an allele may be mislabelled"
_UNSURE_INDEL = "an indel at the same position has its alleles swapped, and frequencies don't show it to be the same"
_IGNORE_FREQUENCIES = "leave the frequencies out (for a GWAS file, map eaf to nothing: eaf=)"

# Above this minor allele frequency, sampling and ancestry can put a frequency on either side of one half.
PALINDROME_FREQUENCY_LIMIT = 0.42
# Two frequencies clash if they lie on opposite sides of one half, and each is further from it than this.
_CLASH_MARGIN = 0.15
# The frequency columns are judged by variants further than this from one half: by this many, they have been tested.
_AUDIT_MARGIN = 0.1
_FEWEST_TO_VERIFY = 5
# If at least this many of them clash, and over this share, a column was read the wrong way round.
_OPPOSITE_COUNT, _OPPOSITE_SHARE = 3, 0.8
# From this share, the clashes are no accidents.
_SYSTEMATIC_SHARE = 0.1
# Common variants' minor allele frequencies typically differ by 0.01 to 0.03 in one ancestry, and 0.1 between two.
_COMMON_MAF, _OTHER_ANCESTRY = 0.1, 0.06
_FEWEST_FOR_ANCESTRY = 3
# Two indels at one position are the same if their frequencies are this close.
_SAME_INDEL_GAP = 0.2
# Among many variants, a few on the other strand are mere errors.
_STRAY_STRAND_SHARE = 0.02
# If half of a file's variants are on the other strand, this many all miss them once in 256 times.
_FEWEST_TO_SHOW_STRAND = 8


class Alleles(NamedTuple):
    """Upper-case alleles, ``""`` where unknown, and the effect allele's frequency, NaN where unknown."""

    effect: Texts
    other: Texts
    frequency: Floats

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Alleles:
        """From the columns effect_allele, other_allele and eaf."""
        return cls(frame.effect_allele.to_numpy(object), frame.other_allele.to_numpy(object), frame.eaf.to_numpy(float))

    def rows(self, keep: Mask | Indices) -> Alleles:
        return Alleles(self.effect[keep], self.other[keep], self.frequency[keep])


class Alignment(NamedTuple):
    sign: NDArray[np.int64]
    """What turns an estimate into one for the reference's effect allele; 0 where nothing does."""
    reason: Texts
    warnings: list[str]


def align(
    own: Alleles,
    reference: Alleles,
    same_strand: bool | None,
    names: Texts,
    sources: tuple[str, str],
    identified: Mask | bool = True,
) -> Alignment:
    """Align one source's variants to another's, row by row. ``sources`` names the two, in that order.

    Letters settle every variant but a palindromic one (A/T or C/G), which reads the same on both strands. That goes by
    its frequencies, unless ``same_strand`` is true. Where they can't tell, it is lost if ``same_strand`` is false; if
    it is None, the letters stand so long as no other variant is on the other strand. ``identified`` marks the rows
    that were paired by name, not by position alone.
    """
    spelled, reason, palindromic = read_letters(own.effect, own.other, reference.effect, reference.other)
    # At one position, AT/A and A/AT can be an insertion and a deletion.
    indel = np.array([bool(b) and len(a) != len(b) for a, b in zip(*reference[:2], strict=True)], dtype=bool)
    doubtful_indel = indel & ~np.asarray(identified) & (spelled < 0)
    plain = (spelled != 0) & ~palindromic & ~doubtful_indel
    flipped = int((np.isin(reason, (FLIPPED, FLIPPED_AND_SWAPPED)) & identified).sum())
    # Frequencies as distances from one half.
    lean, reference_lean = own.frequency - 0.5, reference.frequency - 0.5
    audit = _audit_frequencies(spelled[plain], lean[plain], reference_lean[plain], sources)
    warnings = list(audit.warnings)
    if not audit.usable:
        lean = np.full(len(lean), np.nan)
    gaps = _maf_gaps(lean[spelled != 0], reference_lean[spelled != 0])
    other_ancestry = len(gaps) > 0 and np.median(gaps) > _OTHER_ANCESTRY

    sign = spelled.copy()
    if not same_strand:
        margin = np.minimum(np.abs(lean), np.abs(reference_lean))
        clear = margin > 0.5 - PALINDROME_FREQUENCY_LIMIT + 1e-9
        contrary = spelled * lean * reference_lean < 0
        telling = palindromic & clear & ~(contrary & (other_ancestry or audit.systematic))
        sign[telling & contrary] *= -1
        reason[telling] = BY_FREQUENCY
        # A lone A against a lone T may be the two alleles of a palindrome, or one allele on two strands.
        letters_stand = (own.other + reference.other != "") & (same_strand is None and not flipped)
        lost = palindromic & ~telling & ~letters_stand
        sign[lost] = 0
        reason[lost] = np.select([clear, np.isnan(margin)], [UNLIKE_SAMPLES, NO_FREQUENCY], NEAR_HALF)[lost].tolist()
        if (turned := telling & contrary).any():
            inferred = f"The strand of {listing(names[turned])} was inferred from frequencies"
            if not audit.verified and (minor := _never_above_half(lean, reference_lean, sources)):
                warnings.append(
                    f"{inferred}, but none in {minor} exceeds 0.5. If they are minor allele frequencies, not the "
                    f"effect allele's, the sign is wrong: {_IGNORE_FREQUENCIES}."
                )
            elif (turned & letters_stand).any():
                warnings.append(f"{inferred}, against the letters. If all share a strand, say --same-strand.")
    elif flipped > _STRAY_STRAND_SHARE * plain.sum() and palindromic.any():
        warnings.append(
            f"{sources[0]} and {sources[1]} were said to be on one strand, but {flipped:,} of "
            f"{counted(int(plain.sum()), 'variant')} are not. Palindromic variants may have the wrong sign: "
            "leave out --same-strand."
        )

    unsure = doubtful_indel & ~(np.abs(lean + reference_lean) < _SAME_INDEL_GAP)
    sign[unsure], reason[unsure] = 0, _UNSURE_INDEL
    # Between ancestries, a clash is no sign of an error.
    if not other_ancestry or len(gaps) < _FEWEST_FOR_ANCESTRY:
        clash = _clash(sign * lean, reference_lean)
        sign[clash], reason[clash] = 0, CLASH
    return Alignment(sign, reason, warnings)


def shown_on_one_strand(own: Alleles, reference: Alleles) -> bool:
    """Whether the variants whose letters tell their strand are enough, and agree."""
    spelled, reason, palindromic = read_letters(own.effect, own.other, reference.effect, reference.other)
    telling = int(((spelled != 0) & ~palindromic & (own.other != "") & (reference.other != "")).sum())
    flipped = int(np.isin(reason, (FLIPPED, FLIPPED_AND_SWAPPED)).sum())
    return telling >= _FEWEST_TO_SHOW_STRAND and flipped <= _STRAY_STRAND_SHARE * telling


def loss_warnings(names: Sequence[str] | Texts, reasons: Texts) -> list[str]:
    """For the variants that `align` lost, and that the user can or should do something about."""
    advice = {
        (NO_FREQUENCY, NEAR_HALF, UNLIKE_SAMPLES): "as palindromic with no telling frequency. If all the estimates "
        "are on one strand, --same-strand keeps them.",
        (CLASH,): "because the samples' allele frequencies clash: an allele may be mislabelled.",
    }
    lost = {text: list(dict.fromkeys(np.asarray(names)[np.isin(reasons, causes)])) for causes, text in advice.items()}
    return [f"Dropped {counted(len(x), 'variant')} ({listing(x, 3)}) {text}" for text, x in lost.items() if x]


class _Audit(NamedTuple):
    usable: bool
    verified: bool
    systematic: bool
    warnings: tuple[str, ...] = ()


def _audit_frequencies(
    sign: NDArray[np.int64], lean: Floats, reference_lean: Floats, sources: tuple[str, str]
) -> _Audit:
    """Judge the frequency columns by the variants whose letters align them."""
    total = int((np.minimum(np.abs(lean), np.abs(reference_lean)) > _AUDIT_MARGIN).sum())
    clashes = int(_clash(sign * lean, reference_lean).sum())
    if clashes >= _OPPOSITE_COUNT and clashes > _OPPOSITE_SHARE * total:
        raise InputError(
            f"Allele frequencies in {sources[0]} and {sources[1]} are opposite for {clashes:,} of {total:,} "
            "variants. In one of them, the effect allele or the frequency was read the wrong way round, and the first "
            f"would reverse the result. Name the right effect_allele, or {_IGNORE_FREQUENCIES}."
        )
    systematic = total > 1 and clashes >= max(1, _SYSTEMATIC_SHARE * total)
    if systematic and (minor := _never_above_half(lean, reference_lean, sources)):
        warning = (
            f"No frequency in {minor} exceeds 0.5, and {clashes:,} clash with the other sample's. They were taken for "
            "minor allele frequencies and not used; if they are not, alleles are mislabelled."
        )
        return _Audit(False, False, True, (warning,))
    return _Audit(True, total >= _FEWEST_TO_VERIFY, systematic)


def _clash(lean: Floats, reference_lean: Floats) -> Mask:
    return (lean * reference_lean < 0) & (np.minimum(np.abs(lean), np.abs(reference_lean)) > _CLASH_MARGIN)


def _never_above_half(lean: Floats, reference_lean: Floats, sources: tuple[str, str]) -> str:
    """The source whose frequencies may all be the minor allele's, if there is one."""
    return next((source for source, x in zip(sources, (lean, reference_lean), strict=True) if not (x > 0).any()), "")


def _maf_gaps(lean: Floats, reference_lean: Floats) -> Floats:
    """How far apart common variants' minor allele frequencies are, which no strand or label can change."""
    common = np.minimum(np.abs(lean), np.abs(reference_lean)) < 0.5 - _COMMON_MAF
    return np.abs(np.abs(lean) - np.abs(reference_lean))[common]
