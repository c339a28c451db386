"""Put every study's estimates of a variant on one effect allele."""

import numpy as np
import pandas as pd

from bayesmr.errors import InputError, listing
from bayesmr.sumstats.variants.alleles import (
    BY_STRAND,
    FLIPPED,
    FLIPPED_AND_SWAPPED,
    count_clashes,
    frequencies_clash,
    orient,
)


def _reference_rows(table: pd.DataFrame) -> pd.DataFrame:
    """For each row, the first row of its variant that names an effect allele."""
    named = table[table["effect_allele"] != ""].drop_duplicates("variant").set_index("variant")
    return named.reindex(table["variant"]).fillna({"effect_allele": "", "other_allele": ""})


def alignment(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The sign that puts each row on its variant's first effect allele; 0, with the reason, where none does.

    A palindromic variant's letters are trusted unless one of the two studies has other variants on the other strand,
    or neither gives the other allele, when frequencies decide; or unless the frequencies contradict them.
    """
    reference = _reference_rows(table)
    alleles = [
        frame[column].to_numpy(dtype=object)
        for frame in (table, reference)
        for column in ("effect_allele", "other_allele")
    ]
    frequency, reference_frequency = table["eaf"].to_numpy(), reference["eaf"].to_numpy()
    signs, why = orient(*alleles, same_strand=True)
    _refuse_opposite(table.assign(sign=signs, reference=reference_frequency)[(signs != 0) & (why != BY_STRAND)])
    flipping = set(table["study"][np.isin(why, [FLIPPED, FLIPPED_AND_SWAPPED])])
    compared = (why == BY_STRAND) & (table["study"].to_numpy() != reference["study"].to_numpy())
    in_flipping = table["study"].isin(flipping).to_numpy() | reference["study"].isin(flipping).to_numpy()
    doubtful = compared & (in_flipping | (alleles[1] + alleles[3] == ""))
    clash = compared & ~doubtful & frequencies_clash(signs, frequency, reference_frequency)
    if doubtful.any():
        signs[doubtful], why[doubtful] = orient(
            *(column[doubtful] for column in alleles),
            frequency=frequency[doubtful],
            reference_frequency=reference_frequency[doubtful],
        )
    signs[clash], why[clash] = 0, "palindromic, and its frequency contradicts its letters"
    return np.where(alleles[0] == "", 1, signs), why


def _refuse_opposite(rows: pd.DataFrame) -> None:
    for study, own in rows.dropna(subset=["eaf", "reference"]).groupby("study"):
        clashes, total, opposite = count_clashes(own["sign"], own["eaf"], own["reference"])
        if opposite:
            raise InputError(
                f"The allele frequencies in {study} are opposite to an earlier study's for {clashes:,} of {total:,} "
                "variants. One of them has its alleles the wrong way round, which reverses its estimates, or gives "
                "the other allele's frequency. Correct it; if both are right, remove that study's eaf."
            )


def recoded(table: pd.DataFrame, signs: np.ndarray) -> pd.DataFrame:
    reference = _reference_rows(table)
    alleles = {column: reference[column].to_numpy() for column in ("effect_allele", "other_allele")}
    return table.assign(
        beta_exposure=signs * table["beta_exposure"], beta_outcome=signs * table["beta_outcome"], **alleles
    )


def alignment_warnings(table: pd.DataFrame) -> list[str]:
    unlabelled = table["effect_allele"] == ""
    if not (unlabelled & ~unlabelled.groupby(table["variant"]).transform("all")).any():
        return []
    studies = listing(table["study"][unlabelled].unique())
    return [f"{studies} gave no alleles, and so could not be aligned with the rest."]
