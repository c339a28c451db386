"""The two ways to fit a program, and how the quicker gives way to the other."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol

from bayesmr.arrays import Floats
from bayesmr.errors import check_choice
from bayesmr.inference.compiled.cache import AcceleratorError
from bayesmr.inference.compiled.density import Density
from bayesmr.inference.specification.program import Program

COMPILED = "compiled"
PYMC = "pymc"
BACKENDS = (COMPILED, PYMC)


class LogDensity(Protocol):
    """A program's log posterior density in unconstrained coordinates. With ``Flat`` priors, its log likelihood."""

    dimension: int
    sampler: str

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """The value and the gradient."""

    def run_chains(
        self, starts: Floats, seeds: Sequence[int], tune: int, draws: int, target_accept: float, cores: int | None
    ) -> tuple[Floats, dict[str, Any]]:
        """A chain of NUTS from each start: unconstrained points (chain, draw, coordinate), and sampler statistics."""


def density_of(program: Program, backend: str) -> LogDensity:
    if backend == COMPILED:
        return Density(program)
    from bayesmr.inference.public import PymcDensity  # Not sooner: PyMC is slow to import.

    return PymcDensity(program)


def with_fallback[T](work: Callable[[str], T], backend: str) -> tuple[T, str, tuple[str, ...]]:
    """``work(backend)``, begun again with PyMC if the compiled backend can't run. Also which ran, and any note."""
    check_choice("backend", backend, BACKENDS)
    try:
        return work(backend), backend, ()
    except AcceleratorError as error:
        note = f"PyMC's own, slower functions made this fit, as the compiled backend can't run here: {error}."
        return work(PYMC), PYMC, (note,)


def fitted[R](fit: Callable[[str], R], backend: str) -> R:
    """The result of ``fit(backend)``, or of its fallback, with the backend that ran in its ``details``."""
    result: Any
    result, used, notes = with_fallback(fit, backend)
    return replace(result, details=result.details | {"backend": used}, notes=(*result.notes, *notes))
