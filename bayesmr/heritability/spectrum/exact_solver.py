"""The spectrum from all of the projected GRM's eigenvectors."""

import numpy as np

from bayesmr.arrays import Floats
from bayesmr.heritability.spectrum.projected import Projected, Solution
from bayesmr.heritability.spectrum.quadrature import Spectrum
from bayesmr.memory import require_memory
from bayesmr.progress import progress_bar

BYTES_A_PAIR = 40
"""The matrix, its eigenvectors and LAPACK's workspace, in double precision."""
_SLOW_PEOPLE = 3000
"""From here the wait is long enough to announce at once."""


class ExactSolver:
    """Decomposes once, in time that grows with the cube of the people; each trait then takes their square."""

    def __init__(self, projected: Projected) -> None:
        grm, basis = projected.grm, projected.basis
        assert grm.matrix is not None
        way_out = "Use the Lanczos spectrum (--spectrum lanczos), which needs little beyond the GRM."
        require_memory(BYTES_A_PAIR * len(basis) ** 2, f"The exact spectrum of {len(basis):,} people", way_out)
        matrix = grm.matrix / np.float64(grm.scale)
        on_basis = matrix @ basis
        # Moving the covariates' directions below every eigenvalue keeps them apart from any true zeros.
        corner = basis.T @ on_basis - (1 + np.linalg.norm(matrix)) * np.eye(basis.shape[1])
        half = on_basis - basis @ corner / 2
        matrix -= np.hstack([half, basis]) @ np.hstack([basis, half]).T
        with progress_bar("Decomposing the GRM", 0, delay=0 if len(basis) > _SLOW_PEOPLE else 60):
            values, vectors = np.linalg.eigh(matrix)
        self._values, self._vectors = values[basis.shape[1] :], vectors[:, basis.shape[1] :]
        self._squares = self._vectors**2
        self._coupling = self._vectors.T @ on_basis

    def solve(self, trait: Floats) -> Solution:
        values, vectors, rotated = self._values, self._vectors, trait @ self._vectors
        return Solution(
            Spectrum(values, np.ones_like(values), values, rotated**2),
            on_trait=lambda function: vectors @ (function(values) * rotated),
            on_coupling=lambda function: vectors @ (function(values)[:, None] * self._coupling),
            diagonal=lambda function: self._squares @ function(values),
        )
