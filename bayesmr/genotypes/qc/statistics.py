"""The per-SNP and per-person statistics on which quality control decides.

The exact tests are two-sided and without mid-p, as PLINK's are.
"""

from threading import Lock

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesmr.arrays import Floats
from bayesmr.genotypes.io.dataset import Genotypes
from bayesmr.genotypes.io.subsets import minor
from bayesmr.genotypes.kernels.calls import count_codes, person_totals
from bayesmr.genotypes.kernels.packing import CODE_DOSAGES, MISSING_CODE, allele_frequency
from bayesmr.genotypes.kernels.simd import kernel

_TIE = 1 + 1e-9
"""A table that is likelier than the observed one by under this factor is as likely, but for rounding."""
_NEGLIGIBLE = 1e-13
"""A tail's sum stops at tables that are this much less likely than the observed one."""


def snp_statistics(
    genotypes: Genotypes, status: Floats | None = None, hardy_weinberg_in: str = "controls", workers: int | None = None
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

    def of_chunk(snps: slice) -> Floats:
        counts = dict(zip(groups, count_codes(genotypes.packed(snps), members).swapaxes(0, 1), strict=True))
        balance = hardy_weinberg_p(counts["all" if status is None else hardy_weinberg_in])
        difference = np.full(len(balance), np.nan)
        if status is not None:
            difference = differential_missingness_p(counts["cases"], counts["controls"])
        return np.array([minor(allele_frequency(counts["all"])), counts["all"][:, MISSING_CODE], balance, difference])

    maf, missing, balance, difference = np.hstack(genotypes.map_chunks(of_chunk, workers))
    columns = {"maf": maf, "missing": missing.astype(int), "missing_rate": missing / size}
    columns |= {"hardy_weinberg_p": balance, "differential_missingness_p": difference}
    return pd.DataFrame(columns, index=pd.Index(genotypes.variants["variant"]))


def missing_per_person(genotypes: Genotypes, *, workers: int | None = None) -> Floats:
    """How many calls each person is missing."""
    size = len(genotypes.people)
    missing = np.zeros(size)
    lock = Lock()

    def add(snps: slice) -> None:
        packed = genotypes.packed(snps)
        found = person_totals(packed, np.broadcast_to(np.isnan(CODE_DOSAGES), (len(packed), 4)))[:size]
        with lock:
            missing[:] += found

    genotypes.map_chunks(add, workers)
    return missing


def hardy_weinberg_p(counts: NDArray[np.int32]) -> Floats:
    """Each SNP's p-value (Wigginton, Cutler and Abecasis 2005), from its counts of the four codes.

    Two more heterozygotes h, for one less of each homozygote, multiply a sample's probability by
    4 n_AA n_BB / (h + 1)(h + 2). That is Fisher's ratio for the table [h/2, n_AA; n_BB, (h - 1)/2].
    """
    first, _, heterozygotes, second = counts.T
    return _p_values(np.column_stack([heterozygotes / 2, first, second, (heterozygotes - 1) / 2]))


def differential_missingness_p(cases: NDArray[np.int32], controls: NDArray[np.int32]) -> Floats:
    """Each SNP's p-value by Fisher's exact test of missing calls in cases against controls."""
    missing = cases[:, MISSING_CODE], controls[:, MISSING_CODE]
    called = cases.sum(axis=1) - missing[0], controls.sum(axis=1) - missing[1]
    return _p_values(np.column_stack([*missing, *called]).astype(float))


@kernel
def _p_values(tables: np.ndarray) -> np.ndarray:
    """The total probability of the tables [a, b; c, d], with the same margins, that are no likelier than this one."""
    p = np.empty(len(tables))
    for row in range(len(tables)):
        tail, rest = 1.0, 0.0
        for order in ((0, 1, 2, 3), (1, 0, 3, 2)):
            a, b, c, d = tables[row, order[0]], tables[row, order[1]], tables[row, order[2]], tables[row, order[3]]
            relative = 1.0
            while b > 0 and c > 0 and _NEGLIGIBLE < relative < np.inf:
                a, d = a + 1, d + 1
                relative *= b * c / (a * d)
                b, c = b - 1, c - 1
                if relative <= _TIE:
                    tail += relative
                else:
                    rest += relative
        p[row] = tail / (tail + rest)
    return p
