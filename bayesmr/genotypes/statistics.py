"""The per-SNP and per-person statistics on which quality control decides."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesmr.genotypes.calls import count_codes, count_missing
from bayesmr.genotypes.dataset import Genotypes
from bayesmr.genotypes.exact_tests import differential_missingness_p, hardy_weinberg_p
from bayesmr.genotypes.packing import MISSING_CODE
from bayesmr.genotypes.windows import allele_frequency, minor


def snp_statistics(
    genotypes: Genotypes, status: NDArray[np.float64] | None = None, *, hardy_weinberg_in: str = "controls"
) -> pd.DataFrame:
    """One row a SNP: maf, missing, missing_rate, hardy_weinberg_p and differential_missingness_p.

    ``status`` is 1 for cases, 0 for controls and NaN for neither. Without it, Hardy-Weinberg equilibrium is tested in
    everyone; with it, in "controls", "cases" or "all". Everyone counts, founder or not.
    """
    size = len(genotypes.people)
    groups = {"all": np.ones(size, dtype=bool)}
    if status is not None:
        groups |= {"cases": status == 1, "controls": status == 0}
    members = np.array(list(groups.values()))
    stacked = np.concatenate([count_codes(packed, members) for _, packed in genotypes.packed_blocks()])
    counts = dict(zip(groups, stacked.swapaxes(0, 1), strict=True))
    missing = counts["all"][:, MISSING_CODE]
    return pd.DataFrame(
        {
            "maf": minor(allele_frequency(counts["all"])),
            "missing": missing,
            "missing_rate": missing / size,
            "hardy_weinberg_p": hardy_weinberg_p(counts["all" if status is None else hardy_weinberg_in]),
            "differential_missingness_p": (
                np.nan if status is None else differential_missingness_p(counts["cases"], counts["controls"])
            ),
        },
        index=pd.Index(genotypes.variants["variant"]),
    )


def person_missing_rates(genotypes: Genotypes) -> NDArray[np.float64]:
    """The share of each person's calls that are missing."""
    missing = sum(count_missing(packed) for _, packed in genotypes.packed_blocks())
    return np.asarray(missing)[: len(genotypes.people)] / len(genotypes.variants)
