"""Many single-study analyses with the same settings, on all cores or a cluster."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from typing import Any

from bayesmr.errors import BayesMRError, attempt
from bayesmr.mr.data import MRData
from bayesmr.mr.read import read_mr
from bayesmr.mr.single_results import MRResult
from bayesmr.mr.single_study import MRModel
from bayesmr.parallel import parallel_map
from bayesmr.progress import progress_bar
from bayesmr.tables import Table

# Starting a process costs about as much as this many posteriors, or ten times as many MLEs.
_WORTH_A_PROCESS = 50
_ANALYSES_A_TASK = 8


@dataclass(frozen=True)
class Analysis:
    """Arguments for `read_mr`, `MRModel` and its ``sample``. Every table gets the same seed, so that its result
    doesn't depend on what else is in the batch."""

    reading: Mapping[str, Any]
    modelling: Mapping[str, Any]
    mle: bool
    sampling: Mapping[str, Any]

    def __call__(self, table: Table) -> MRResult:
        return self.fit(read_mr(table, **self.reading))

    def fit(self, data: MRData) -> MRResult:
        model = MRModel(data, **self.modelling)
        return model.mle() if self.mle else model.sample(**self.sampling)

    def integrated_by(self, integrator: str | None) -> "Analysis":
        """By default, importance sampling, unless a number of NUTS draws was asked for."""
        default = "nuts" if "draws" in self.sampling else "importance"
        return replace(self, sampling={**self.sampling, "integrator": integrator or default})


def run_each[T](
    task: Callable[[Table], T], tables: Sequence[Table], *, quick: bool, workers: int | None, scheduler: Any
) -> Iterator[tuple[int, T | BayesMRError]]:
    """Each table's position and result, or error, as they finish. ``quick`` says that a task takes milliseconds."""
    if workers is None and len(tables) < _WORTH_A_PROCESS * (10 if quick else 1):
        workers = 1
    size = 1 if workers == 1 and scheduler is None else _ANALYSES_A_TASK
    chunks = parallel_map(
        partial(_run, task), batched(tables, size), workers=workers, scheduler=scheduler, processes=True
    )
    with progress_bar("Fitting", len(tables), unit="analysis") as bar:
        for chunk, results in chunks:
            bar.clear()
            yield from enumerate(results, chunk * size)
            bar.update(len(results))


def fit_each(
    analysis: Analysis, parts: Sequence[tuple[str | None, Table]], workers: int | None, scheduler: Any
) -> Iterator[tuple[str | None, MRResult | BayesMRError]]:
    """Each group's result, or error, in the groups' order."""
    early, turn = {}, 0
    for position, result in run_each(
        analysis, [table for _, table in parts], quick=analysis.mle, workers=workers, scheduler=scheduler
    ):
        early[position] = result
        while turn in early:
            yield parts[turn][0], early.pop(turn)
            turn += 1


def _run[T](task: Callable[[Table], T], tables: Sequence[Table]) -> list[T | BayesMRError]:
    return [attempt(task, table) for table in tables]
