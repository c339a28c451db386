"""The adjustment of a GRM for its finite number of SNPs (Yang et al. 2010), which Lee et al. (2011) apply."""

from dataclasses import dataclass, replace

import numpy as np

from bayesmr.errors import InputError
from bayesmr.genotypes.grm.matrix import GRM, grm_size
from bayesmr.genotypes.grm.triangle import mirror_lower, row_start
from bayesmr.memory import require_memory

LEAST_FACTOR = 0.2
"""Under this, the adjustment would multiply h2 more than fivefold, and mostly by noise."""


@dataclass(frozen=True, eq=False)
class AdjustedGRM:
    """An adjusted GRM, and the factor beta by which its off-diagonals shrank. h2 rises by about 1 / beta."""

    grm: GRM
    factor: float


def adjust_grm(grm: GRM, constant: float = 0.0) -> AdjustedGRM:
    """Shrink each relationship by the share of its variance that is only the sampling of SNPs, as ``--grm-adj``.

    With N_ij SNPs, A*_ij = A_ij [1 - (c + 1 / N_ij) / var(A_ij)], and the diagonal shrinks towards 1 likewise, by its
    own variance.

    Parameters
    ----------
    grm : GRM
        Of the people to be analysed, with its ``pair_counts``.
    constant : float
        c, from 0 to 1, which allows for causal variants that are rarer than the SNPs.

    Returns
    -------
    AdjustedGRM
        ``grm``, and the mean ``factor`` beta by which its off-diagonals shrank. h2 rises by about 1 / beta.

    Raises
    ------
    InputError
        If the GRM is already adjusted, or beta is under 0.2, as it is for unlinked or LD-pruned SNPs.

    References
    ----------
    Yang et al. (2010), Common SNPs explain a large proportion of the heritability for human height. Nat Genet 42:565.

    Examples
    --------
    >>> grm = bmr.compute_grm(bmr.simulate.simulate_cohort(200, 500, random_seed=1).genotypes)
    >>> shrunk = bmr.adjust_grm(grm)
    >>> shrunk.grm.adjusted, round(shrunk.factor, 1)
    (True, 0.7)
    """
    if not 0 <= constant <= 1:
        raise InputError(f"The adjustment's constant is {constant}; it must be between 0 and 1.")
    if grm.adjusted:
        raise InputError("This GRM is already adjusted for its number of SNPs. Use it as it is, without --adjust.")
    size, pairs = len(grm), row_start(len(grm) - 1)
    way_out = "Use fewer people, or leave it unadjusted."
    require_memory(grm_size(size, counts=False), f"Adjusting a GRM of {size:,} people", way_out)
    total = squares = noise = 0.0
    for row in range(size):
        entries = grm.matrix[row, :row].astype(float)
        total += entries.sum()
        squares += np.square(entries).sum()
        noise += (1 / np.maximum(grm.row_counts(row)[:row], 1)).sum(dtype=float)
    variance = (squares - total**2 / pairs) / (pairs - 1) if pairs > 1 else 0.0
    factor = 1 - (constant + noise / pairs) / variance if variance > 0 else -np.inf
    if not factor >= LEAST_FACTOR:
        raise InputError(
            f"The adjustment for the number of SNPs has the factor beta = {factor:.3f}, and h2 would be divided by it. "
            f"Under {LEAST_FACTOR} the relationships vary hardly more than the sampling of SNPs explains, as with "
            "unlinked or LD-pruned SNPs. Use the unadjusted GRM."
        )
    matrix = np.empty_like(grm.matrix)
    own_counts = np.empty(size)
    for row in range(size):
        counts = np.maximum(grm.row_counts(row), 1)
        matrix[row, : row + 1] = grm.matrix[row, : row + 1] * (1 - (constant + 1 / counts) / float(variance))
        own_counts[row] = counts[row]
    own = grm.matrix.diagonal().astype(float)
    shrinkage = 1 - (constant + 1 / own_counts) / own.var(ddof=1) if own.var() > 0 else 1
    np.fill_diagonal(matrix, np.where(own > 0, 1 + (own - 1) * shrinkage, own))
    mirror_lower(matrix)
    note = f"Adjusted for the number of SNPs, by the factor beta = {factor:.3f}."
    return AdjustedGRM(replace(grm, matrix=matrix, notes=(*grm.notes, note), adjusted=True), float(factor))
