"""The genomic relationship matrix as a value."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from bayesmr.errors import InputError
from bayesmr.genotypes.grm.triangle import row_start, subset_packed
from bayesmr.ledger import Ledger
from bayesmr.memory import require_memory
from bayesmr.people.ids import People, Selection, as_people


@dataclass(frozen=True, eq=False)
class GRM:
    """Genomic relationships among ``people``."""

    matrix: NDArray[np.float32]
    """Square and symmetric."""
    people: People
    pair_counts: NDArray[np.float32] | None = None
    """The SNPs called in both people: the lower triangle, row by row. From a file, it is read only when used."""
    left_out: Ledger = field(default_factory=Ledger)
    sources: tuple[Path, ...] = ()
    snps: int | None = None
    """How many SNPs it was computed from, where that is known."""
    notes: tuple[str, ...] = ()
    """What a user should know about it."""
    adjusted: bool = False
    """Whether `adjust_grm` made it."""

    def __len__(self) -> int:
        return len(self.people)

    def __repr__(self) -> str:
        snps = "" if self.snps is None else f", {self.snps:,} SNPs"
        return f"GRM({len(self):,} people{snps}, mean diagonal {self.matrix.diagonal().mean():.4f})"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.matrix, dtype=dtype, copy=copy)

    def subset(self, people: Selection, *, counts: bool = True) -> "GRM":
        """The GRM of some people, by mask or positions. ``counts=False`` saves the time of copying pair counts."""
        chosen = np.arange(len(self))[people]
        if np.array_equal(chosen, np.arange(len(self))):
            return self
        needed = (6 if counts else 4) * len(chosen) ** 2
        require_memory(needed, f"A copy of the GRM for {len(chosen):,} people", "Compute it for those people alone.")
        matrix = np.empty((len(chosen), len(chosen)), dtype=np.float32)
        for row, person in enumerate(chosen):
            self.matrix[person].take(chosen, out=matrix[row], mode="clip")
        pair_counts = subset_packed(self.pair_counts, chosen) if counts and self.pair_counts is not None else None
        return replace(self, matrix=matrix, people=self.people[chosen], pair_counts=pair_counts)

    def row_counts(self, row: int) -> NDArray[np.float32]:
        """The pair counts of ``matrix[row, : row + 1]``."""
        if self.pair_counts is None:
            raise InputError("This GRM has no counts of SNPs (.grm.N.bin). Compute it again with bayesmr grm.")
        return self.pair_counts[row_start(row) : row_start(row + 1)]


def as_grm(matrix: GRM | pd.DataFrame | ArrayLike, ids: Any = None) -> GRM:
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
    tolerance = 1e-5 * abs(values.diagonal()).max()
    for start in range(0, len(values), 256):
        if not np.isfinite(values[start : start + 256]).all():
            raise InputError("The GRM has missing or infinite entries. Remove those people, or compute it again.")
        if (abs(values[start : start + 256] - values[:, start : start + 256].T) > tolerance).any():
            raise InputError("The GRM is not symmetric. Fill in both of its triangles.")
    return GRM(values, people)
