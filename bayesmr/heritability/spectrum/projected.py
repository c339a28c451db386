"""A GRM as the solvers use it: scaled, known by its products, and split between the covariates' span and the rest."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayesmr.arrays import Floats, Floats32, project_out
from bayesmr.errors import InputError
from bayesmr.heritability.spectrum.lanczos import ArrayMap
from bayesmr.heritability.spectrum.quadrature import Spectrum

_CELLS_AT_ONCE = 2**21


@dataclass(frozen=True, eq=False)
class ScaledGRM:
    """Relationships among the people analysed."""

    multiply: Callable[[Floats32], Any]
    """The unscaled matrix times a block of columns."""
    unscaled_diagonal: Floats
    matrix: Floats32 | None = None
    """The unscaled matrix, where it is in memory."""

    def __post_init__(self) -> None:
        if not self.scale > 0:
            raise InputError(f"The GRM's mean diagonal is {self.scale:g}; it should be near 1. Compute it again.")

    @classmethod
    def of(cls, matrix: Floats32) -> ScaledGRM:
        return cls(partial(_symmetric_product, matrix), matrix.diagonal().astype(float), matrix)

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


def _symmetric_product(matrix: Floats32, columns: Floats32) -> Floats32:
    """BLAS is quicker with the thin factor on the left."""
    return (columns.T @ matrix).T


def row_blocks(size: int, matrices: int = 1) -> Iterator[slice]:
    """Slices of a square matrix's rows, each small enough to work on in the processor's cache."""
    step = max(1, _CELLS_AT_ONCE // (size * matrices))
    return (slice(start, min(start + step, size)) for start in range(0, size, step))


def random_signs(size: int, count: int, batch: int = 0) -> Floats:
    """Probes for Hutchinson's trace estimator. They are part of the arithmetic, so no seed changes them."""
    return 2.0 * np.random.default_rng([size, batch]).integers(2, size=(size, count)) - 1


@dataclass(frozen=True, eq=False)
class Projected:
    """With Q the covariates' orthonormal basis, GRM = A + C Q' + Q C' + Q M Q', where A Q = 0 and C'Q = 0."""

    grm: ScaledGRM
    basis: Floats

    def multiply(self, columns: Floats) -> Floats:
        """A times ``columns``."""
        return project_out(self.basis, self.grm @ project_out(self.basis, columns))

    @cached_property
    def _on_basis(self) -> Floats:
        return self.grm @ self.basis

    @cached_property
    def coupling(self) -> Floats:
        """C."""
        return project_out(self.basis, self._on_basis)

    @cached_property
    def corner(self) -> Floats:
        """M."""
        return self.basis.T @ self._on_basis

    @property
    def diagonal(self) -> Floats:
        """A's diagonal."""
        return self.grm.diagonal - np.vecdot(self.basis, self.coupling + self._on_basis)

    @property
    def unit_diagonal(self) -> Floats:
        """The diagonal of the projection I - QQ'."""
        return 1 - np.vecdot(self.basis, self.basis)

    @cached_property
    def moments(self) -> Floats:
        """tr (A - I)^k outside Q's span, for k = 0, 1 and, where the GRM is in memory, 2."""
        rank, trace, matrix = len(self.basis) - self.basis.shape[1], self.diagonal.sum(), self.grm.matrix
        if matrix is None:
            return np.array([rank, trace - rank])
        squares = np.vecdot(matrix, matrix).sum(dtype=float) / self.grm.scale**2
        squares -= 2 * (self.coupling**2).sum() + (self.corner**2).sum()
        return np.array([rank, trace - rank, squares - 2 * trace + rank])


@dataclass(frozen=True, eq=False)
class Solution:
    """One trait's spectrum, and any function f of A, as genetic values and fixed effects need it."""

    spectrum: Spectrum
    on_trait: Callable[[ArrayMap], Floats]
    """f(A) y."""
    on_coupling: Callable[[ArrayMap], Floats]
    """f(A) C."""
    diagonal: Callable[[ArrayMap], Floats]
    """The diagonal of f(A)."""
