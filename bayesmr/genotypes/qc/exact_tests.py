"""Exact tests of Hardy-Weinberg equilibrium and differential missingness: two-sided, without mid-p, as PLINK's."""

import numpy as np
from numpy.typing import NDArray

from bayesmr.genotypes.kernels.packing import MISSING_CODE
from bayesmr.genotypes.kernels.vectors import kernel

_TIE = 1 + 1e-9
_NEGLIGIBLE = 1e-13


def hardy_weinberg_p(counts: NDArray[np.int32]) -> NDArray[np.float64]:
    """Each SNP's p-value (Wigginton, Cutler and Abecasis 2005), from its counts of the four codes.

    Two more heterozygotes h, for one less of each homozygote, multiply a sample's probability by
    4 n_AA n_BB / (h + 1)(h + 2). That is Fisher's ratio for the table [h/2, n_AA; n_BB, (h - 1)/2].
    """
    first, _, heterozygotes, second = counts.T
    return _p_values(np.column_stack([heterozygotes / 2, first, second, (heterozygotes - 1) / 2]))


def differential_missingness_p(cases: NDArray[np.int32], controls: NDArray[np.int32]) -> NDArray[np.float64]:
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
