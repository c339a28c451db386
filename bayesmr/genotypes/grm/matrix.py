"""The genomic relationship matrix as a value."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, DTypeLike

from bayesmr.arrays import Floats32
from bayesmr.errors import InputError
from bayesmr.genotypes.grm.triangle import row_start, subset_packed
from bayesmr.genotypes.io.dataset import slices
from bayesmr.genotypes.io.sources import Ids
from bayesmr.ledger import Ledger
from bayesmr.memory import require_memory
from bayesmr.people.ids import Indexer, People, as_people

WITHOUT_A_GRM = "Use fewer people, or bayesmr h2 --bfile, which needs no GRM for one trait at a time without --adjust."
ROWS_AT_ONCE = 64
"""For passes over a GRM that would otherwise copy it whole."""
_ASYMMETRY = 1e-5
"""The share of the largest diagonal entry by which rounding may set the two triangles apart."""


def grm_size(people: int, *, counts: bool = True) -> int:
    """A GRM's bytes: four for each entry of the square, and of the triangle of its pair counts."""
    return (6 if counts else 4) * people**2


@dataclass(frozen=True, eq=False)
class GRM:
    """A genomic relationship matrix, from `compute_grm` or `read_grm`. ``np.asarray(grm)`` gives its entries.

    Attributes
    ----------
    matrix : ndarray of float32
        Square and symmetric. An entry is about 1 on the diagonal, 1/2 for siblings and 0 for unrelated people.
    people : People
        The FID and IID of each row.
    pair_counts : ndarray or None
        How many SNPs are called in both people of each pair: the lower triangle, row by row. From a file, it is read
        only when used. `adjust_grm` and `merge_grms` need it.
    left_out : Ledger
        The SNPs and people that are not in it. ``left_out.table()`` lists each, with the reason.
    sources : tuple of Path
        The files that it came from.
    snps : int or None
        How many SNPs it was computed from, where that is known.
    notes : tuple of str
        What a user should know about it, such as people with an outlying diagonal.
    adjusted : bool
        Whether `adjust_grm` has shrunk it. `write_grm` and `read_grm` keep this.

    Examples
    --------
    >>> grm = bmr.compute_grm(bmr.simulate.simulate_cohort(100, 300, random_seed=1).genotypes)
    >>> len(grm), grm.snps
    (100, 300)
    >>> grm.subset(np.arange(10)).matrix.shape
    (10, 10)
    """

    matrix: Floats32
    people: People
    pair_counts: Floats32 | None = None
    left_out: Ledger = field(default_factory=Ledger)
    sources: tuple[Path, ...] = ()
    snps: int | None = None
    notes: tuple[str, ...] = ()
    adjusted: bool = False

    def __len__(self) -> int:
        return len(self.people)

    def __repr__(self) -> str:
        snps = "" if self.snps is None else f", {self.snps:,} SNPs"
        return f"GRM({len(self):,} people{snps}, mean diagonal {self.matrix.diagonal().mean():.4f})"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.matrix, dtype=dtype, copy=copy)

    def subset(self, people: Indexer, *, counts: bool = True) -> GRM:
        """The GRM of some people. Allele frequencies stay those of the whole sample.

        Parameters
        ----------
        people : array or slice
            A mask, or positions in the order wanted.
        counts : bool
            False saves the time and memory of copying ``pair_counts``.

        Returns
        -------
        GRM
        """
        chosen = np.arange(len(self))[people]
        if np.array_equal(chosen, np.arange(len(self))):
            return self
        needed = grm_size(len(chosen), counts=counts)
        require_memory(needed, f"A copy of the GRM for {len(chosen):,} people", "Compute it for those people alone.")
        matrix = np.empty((len(chosen), len(chosen)), dtype=np.float32)
        for row, person in enumerate(chosen):
            self.matrix[person].take(chosen, out=matrix[row], mode="clip")
        pair_counts = subset_packed(self.pair_counts, chosen) if counts and self.pair_counts is not None else None
        return replace(self, matrix=matrix, people=self.people[chosen], pair_counts=pair_counts)

    def row_counts(self, row: int) -> Floats32:
        """The pair counts of ``matrix[row, : row + 1]``."""
        if self.pair_counts is None:
            raise InputError("This GRM has no counts of SNPs (.grm.N.bin). Compute it again with bayesmr grm.")
        return self.pair_counts[row_start(row) : row_start(row + 1)]


def as_grm(matrix: GRM | pd.DataFrame | ArrayLike, ids: Ids | None = None) -> GRM:
    """A GRM from a symmetric array and its ``ids`` (IIDs or FID, IID pairs), or from a labelled DataFrame."""
    if isinstance(matrix, GRM):
        return matrix
    try:
        values = np.ascontiguousarray(matrix, dtype=np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"A GRM must be an array of numbers: {error}.") from error
    if values.ndim != 2 or values.shape[0] != values.shape[1] or not values.size:
        raise InputError(f"A GRM must be square, not {values.shape}. For genotypes, call compute_grm first.")
    if ids is None:
        ids = matrix.index if isinstance(matrix, pd.DataFrame) else range(len(values))
    people = as_people(ids)
    if len(people) != len(values):
        raise InputError(f"There are {len(people):,} ids for a GRM of {len(values):,} people. Give one for each row.")
    tolerance = _ASYMMETRY * abs(values.diagonal()).max()
    for rows in slices(len(values), ROWS_AT_ONCE):
        if not np.isfinite(values[rows]).all():
            raise InputError("The GRM has missing or infinite entries. Remove those people, or compute it again.")
        if (abs(values[rows] - values[:, rows].T) > tolerance).any():
            raise InputError("The GRM is not symmetric. Fill in both of its triangles.")
    return GRM(values, people)
