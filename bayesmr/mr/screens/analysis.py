"""Many single-study analyses with the same settings, on all cores or a cluster."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bayesmr.errors import BayesMRError
from bayesmr.mr.data.single import read_mr
from bayesmr.mr.data.types import MRData
from bayesmr.mr.single.model import MRModel
from bayesmr.mr.single.results import MRResult
from bayesmr.parallel import Scheduler, in_order
from bayesmr.screening.runner import run_each
from bayesmr.tables.table import Table


@dataclass(frozen=True)
class Analysis:
    """Arguments for `read_mr`, `MRModel` and its ``sample``. Every table gets the same seed, so that its result
    doesn't depend on what else is in the screen."""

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


def fit_each(
    analysis: Analysis, parts: Sequence[tuple[str | None, Table]], workers: int | None, scheduler: Scheduler
) -> Iterator[tuple[str | None, MRResult | BayesMRError]]:
    """Each group's result, or error, in the groups' order."""
    groups, tables = zip(*parts, strict=True)
    finished = run_each(analysis, tables, len(tables), quick=analysis.mle, workers=workers, scheduler=scheduler)
    return zip(groups, in_order(finished), strict=True)
