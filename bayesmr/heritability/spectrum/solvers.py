"""The choice between the exact and the Lanczos spectrum."""

from functools import cached_property

from bayesmr.arrays import Floats
from bayesmr.heritability.spectrum.exact_solver import BYTES_A_PAIR, ExactSolver
from bayesmr.heritability.spectrum.lanczos_solver import MOST_ERROR, LanczosSolver
from bayesmr.heritability.spectrum.projected import Projected, Solution
from bayesmr.heritability.spectrum.quadrature import Range
from bayesmr.memory import available_memory

METHODS = ("auto", "exact", "lanczos")
MOST_PEOPLE_FOR_EXACT = 2000
"""Beyond this, Lanczos is the quicker."""


class Decomposition:
    """The work on one GRM and one set of covariates, which all traits of those people share.

    ``auto`` is exact for small samples, and wherever Lanczos misses its accuracy and the eigenvectors fit in memory.
    """

    def __init__(self, projected: Projected, method: str = "auto") -> None:
        self.projected = projected
        self._automatic = method == "auto" and projected.grm.matrix is not None
        self._is_exact = method == "exact" or (self._automatic and len(projected.basis) <= MOST_PEOPLE_FOR_EXACT)

    @cached_property
    def _exact(self) -> ExactSolver:
        return ExactSolver(self.projected)

    @cached_property
    def _lanczos(self) -> LanczosSolver:
        return LanczosSolver(self.projected)

    def expect(self, trait: Floats) -> None:
        """Announce a trait that will be solved soon."""
        if not self._is_exact:
            self._lanczos.expect(trait)

    def solve(self, trait: Floats, wanted: Range) -> Solution:
        """The trait's spectrum, accurate for h2 in the range ``wanted``."""
        if not self._is_exact:
            solution = self._lanczos.solve(trait, wanted)
            missed = self._automatic and not solution.spectrum.error <= MOST_ERROR
            if not missed or BYTES_A_PAIR * len(trait) ** 2 > available_memory():
                return solution
        return self._exact.solve(trait)
