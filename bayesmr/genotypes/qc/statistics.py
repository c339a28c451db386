"""The per-SNP and per-person statistics on which quality control decides."""

from threading import Lock

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesmr.errors import check_choice
from bayesmr.genotypes.grm.chunks import allele_frequency, minor
from bayesmr.genotypes.io.dataset import Genotypes
from bayesmr.genotypes.kernels.calls import count_codes, count_missing
from bayesmr.genotypes.kernels.packing import MISSING_CODE
from bayesmr.genotypes.qc.exact_tests import differential_missingness_p, hardy_weinberg_p

GROUPS = ("controls", "cases", "all")


def snp_statistics(
    genotypes: Genotypes,
    status: NDArray[np.float64] | None = None,
    *,
    hardy_weinberg_in: str = "controls",
    workers: int | None = None,
) -> pd.DataFrame:
    """One row a SNP: maf, missing, missing_rate, hardy_weinberg_p and differential_missingness_p.

    ``status`` is 1 for cases, 0 for controls and NaN for neither. Without it, Hardy-Weinberg equilibrium is tested in
    everyone; with it, in "controls", "cases" or "all". Everyone counts, founder or not.
    """
    check_choice("hardy_weinberg_in", hardy_weinberg_in, GROUPS)
    size = len(genotypes.people)
    groups = {"all": np.ones(size, dtype=bool)}
    if status is not None:
        groups |= {"cases": status == 1, "controls": status == 0}
    members = np.array(list(groups.values()))

    def of_block(snps: slice) -> NDArray[np.float64]:
        counts = dict(zip(groups, count_codes(genotypes.packed(snps), members).swapaxes(0, 1), strict=True))
        balance = hardy_weinberg_p(counts["all" if status is None else hardy_weinberg_in])
        difference = np.full(len(balance), np.nan)
        if status is not None:
            difference = differential_missingness_p(counts["cases"], counts["controls"])
        return np.array([minor(allele_frequency(counts["all"])), counts["all"][:, MISSING_CODE], balance, difference])

    maf, missing, balance, difference = np.hstack(genotypes.map_blocks(of_block, workers))
    columns = {"maf": maf, "missing": missing.astype(int), "missing_rate": missing / size}
    columns |= {"hardy_weinberg_p": balance, "differential_missingness_p": difference}
    return pd.DataFrame(columns, index=pd.Index(genotypes.variants["variant"]))


def missing_per_person(genotypes: Genotypes, *, workers: int | None = None) -> NDArray[np.float64]:
    """How many calls each person is missing."""
    size = len(genotypes.people)
    missing, lock = np.zeros(size), Lock()

    def add(snps: slice) -> None:
        found = count_missing(genotypes.packed(snps))[:size]
        with lock:
            missing[:] += found

    genotypes.map_blocks(add, workers)
    return missing
