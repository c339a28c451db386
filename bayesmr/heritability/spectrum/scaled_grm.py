"""A GRM as the models use it: scaled to mean diagonal 1, and known by its products even where it is never formed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesmr.arrays import Floats
from bayesmr.errors import InputError

_CELLS_AT_ONCE = 2**21


@dataclass(frozen=True, eq=False)
class ScaledGRM:
    """Relationships among the people analysed."""

    multiply: Callable[[NDArray[np.float32]], Any]
    """The unscaled matrix times a block of columns."""
    unscaled_diagonal: Floats
    matrix: NDArray[np.float32] | None = None
    """The unscaled matrix, where it is in memory."""

    def __post_init__(self) -> None:
        if not self.scale > 0:
            raise InputError(f"The GRM's mean diagonal is {self.scale:g}; it should be near 1. Compute it again.")

    @classmethod
    def of(cls, matrix: NDArray[np.float32]) -> "ScaledGRM":
        # The matrix is symmetric, and BLAS is quicker with the thin factor on the left.
        return cls(lambda columns: (columns.T @ matrix).T, matrix.diagonal().astype(float), matrix)

    def __len__(self) -> int:
        return len(self.unscaled_diagonal)

    def __matmul__(self, columns: Floats) -> Floats:
        return np.asarray(self.multiply(np.ascontiguousarray(columns, dtype=np.float32)), dtype=float) / self.scale

    @cached_property
    def scale(self) -> float:
        """The mean diagonal of the matrix as it was given."""
        return float(self.unscaled_diagonal.mean())

    @property
    def diagonal(self) -> Floats:
        return self.unscaled_diagonal / self.scale


def row_blocks(size: int, matrices: int = 1) -> Iterator[slice]:
    """Slices of a square matrix's rows, each small enough to work on in the processor's cache."""
    step = max(1, _CELLS_AT_ONCE // (size * matrices))
    return (slice(start, min(start + step, size)) for start in range(0, size, step))


def random_signs(size: int, count: int, batch: int = 0) -> Floats:
    """Probes for Hutchinson's trace estimator. They are part of the arithmetic, so no seed changes them."""
    return 2.0 * np.random.default_rng([size, batch]).integers(2, size=(size, count)) - 1
