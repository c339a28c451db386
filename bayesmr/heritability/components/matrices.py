"""The known matrices K_k of a covariance V = sum_k variance_k K_k, over the observations of one or two traits."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesmr.heritability.spectrum.scaled_grm import row_blocks

type Matrix = NDArray[Any]


@dataclass(frozen=True, eq=False)
class GRMBlock:
    """``matrix / scale``, with its top left corner at (row, column), and its mirror image if that is elsewhere."""

    matrix: NDArray[np.float32]
    scale: float
    row: int = 0
    column: int = 0

    @property
    def _place(self) -> tuple[slice, slice]:
        return slice(self.row, self.row + self.matrix.shape[0]), slice(self.column, self.column + self.matrix.shape[1])

    def multiply(self, vectors: Matrix) -> Matrix:
        """Each row of ``vectors`` times the matrix."""
        (rows, columns), product = self._place, np.zeros_like(vectors)
        np.matmul(vectors[:, rows], self.matrix, out=product[:, columns])
        if self.row != self.column:
            np.matmul(vectors[:, columns], self.matrix.T, out=product[:, rows])
        product /= self.scale
        return product

    def add_to(self, lower_triangle: Matrix, weight: float) -> None:
        part, factor = lower_triangle[self._place], lower_triangle.dtype.type(weight / self.scale)
        for rows in row_blocks(len(part), 8):
            needed = slice(rows.stop if self.row == self.column else None)
            part[rows, needed] += factor * self.matrix[rows, needed]

    def inner(self, symmetric: Matrix) -> float:
        """The trace of its product with a symmetric matrix."""
        total = np.vecdot(symmetric[self._place], self.matrix).sum(dtype=float)
        return float(total if self.row == self.column else 2 * total) / self.scale


@dataclass(frozen=True, eq=False)
class ResidualPairs:
    """Ones at (rows, columns), none above the diagonal, and at their mirror images: residuals of the same person."""

    rows: NDArray[np.intp]
    columns: NDArray[np.intp]

    def multiply(self, vectors: Matrix) -> Matrix:
        product = np.zeros_like(vectors)
        product[:, self.rows], product[:, self.columns] = vectors[:, self.columns], vectors[:, self.rows]
        return product

    def add_to(self, lower_triangle: Matrix, weight: float) -> None:
        lower_triangle[self.rows, self.columns] += weight

    def inner(self, symmetric: Matrix) -> float:
        return float(symmetric[self.rows, self.columns] @ np.where(self.rows == self.columns, 1.0, 2.0))


type Component = GRMBlock | ResidualPairs
