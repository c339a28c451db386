"""A GRM split between the span of the covariates and the rest, where REML works."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmr.arrays import Floats, project_out
from bayesmr.heritability.spectrum.lanczos import Function
from bayesmr.heritability.spectrum.quadrature import Spectrum
from bayesmr.heritability.spectrum.scaled_grm import ScaledGRM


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
    on_trait: Callable[[Function], Floats]
    """f(A) y."""
    on_coupling: Callable[[Function], Floats]
    """f(A) C."""
    diagonal: Callable[[Function], Floats]
    """The diagonal of f(A)."""
