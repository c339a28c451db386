"""The exact spectrum, from all of the projected GRM's eigenvectors, and the choice between it and Lanczos's."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from bayesmr.arrays import Floats
from bayesmr.heritability.spectrum.lanczos import ArrayMap, Recurrence
from bayesmr.heritability.spectrum.lanczos_solver import MOST_ERROR, LanczosSolver
from bayesmr.heritability.spectrum.projected import Projected, Solution
from bayesmr.heritability.spectrum.quadrature import Range, Spectrum
from bayesmr.memory import available_memory, require_memory
from bayesmr.progress import progress_bar

BYTES_A_PAIR = 40
"""The matrix, its eigenvectors and LAPACK's workspace, in double precision."""
_SLOW_PEOPLE = 3000
"""From here the wait is long enough to announce at once."""
METHODS = ("auto", "exact", "lanczos")
MOST_PEOPLE_FOR_EXACT = 2000
"""Beyond this, Lanczos is the quicker."""
_FEWEST_STEPS, _MOST_STEPS = 3, 100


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
        self.values, self.vectors = values[basis.shape[1] :], vectors[:, basis.shape[1] :]
        self.squares = self.vectors**2
        self._coupling = self.vectors.T @ on_basis

    def solve(self, trait: Floats) -> Solution:
        values, rotated = self.values, trait @ self.vectors
        spectrum = Spectrum(values, np.ones_like(values), values, rotated**2)
        return Solution(spectrum, partial(self._on_trait, rotated), self._on_coupling, self._diagonal)

    def _on_trait(self, rotated: Floats, function: ArrayMap) -> Floats:
        return self.vectors @ (function(self.values) * rotated)

    def _on_coupling(self, function: ArrayMap) -> Floats:
        return self.vectors @ (function(self.values)[:, None] * self._coupling)

    def _diagonal(self, function: ArrayMap) -> Floats:
        return self.squares @ function(self.values)


class Decomposition:
    """The work on one GRM and one set of covariates, which all traits of those people share.

    ``auto`` is exact for small samples, and wherever Lanczos misses its accuracy and the eigenvectors fit in memory.
    """

    def __init__(self, projected: Projected, method: str = "auto") -> None:
        self.projected = projected
        self._automatic = method == "auto" and projected.grm.matrix is not None
        self._is_exact = method == "exact" or (self._automatic and len(projected.basis) <= MOST_PEOPLE_FOR_EXACT)

    @cached_property
    def exact(self) -> ExactSolver:
        return ExactSolver(self.projected)

    @cached_property
    def _lanczos(self) -> LanczosSolver:
        return LanczosSolver(self.projected)

    def expect(self, trait: Floats) -> None:
        """Announce a trait that will be solved soon."""
        if not self._is_exact:
            self._lanczos.expect(trait)

    def functions_on(self, columns: Floats, hardest: ArrayMap, tolerance: float) -> Callable[[ArrayMap], Floats]:
        """f(A) times columns that are outside the covariates' span, for any f as smooth as the ``hardest``."""
        if self._is_exact:
            exact = self.exact
            rotated = exact.vectors.T @ columns
            return lambda function: exact.vectors @ (function(exact.values)[:, None] * rotated)
        recurrence = Recurrence(columns)
        with progress_bar("Passes over the relationships", unit="pass") as bar:
            while recurrence.steps < _MOST_STEPS:
                recurrence.step(self.projected.multiply(recurrence.current))
                bar.update()
                if recurrence.steps >= _FEWEST_STEPS and recurrence.last_term(hardest) < tolerance:
                    break
        return partial(recurrence.apply, steps=recurrence.steps)

    def solve(self, trait: Floats, wanted: Range) -> Solution:
        """The trait's spectrum, accurate for h2 in the range ``wanted``."""
        if not self._is_exact:
            solution = self._lanczos.solve(trait, wanted)
            missed = self._automatic and not solution.spectrum.error <= MOST_ERROR
            if not missed or BYTES_A_PAIR * len(trait) ** 2 > available_memory():
                return solution
        return self.exact.solve(trait)
