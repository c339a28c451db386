"""Many small fits on all cores or a cluster, and the tidy table that a screen makes of them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import batched

import pandas as pd

from bayesmr.errors import BayesMRError, attempt
from bayesmr.inference.diagnostics import Diagnostics
from bayesmr.parallel import Scheduler, parallel_map
from bayesmr.progress import progress_bar
from bayesmr.screening.checkpoints import Row

# Starting a process costs about as much as this many posteriors, or ten times as many MLEs.
_WORTH_A_PROCESS = 30
_ANALYSES_A_TASK = 8
_LAST_COLUMNS = ["p_value", "q_value", "sampler", "ess", "r_hat", "pareto_k", "divergences", "warnings", "error"]


def run_each[Item, Out](
    task: Callable[[Item], Out],
    items: Iterable[Item | BayesMRError],
    count: int,
    *,
    quick: bool,
    workers: int | None,
    scheduler: Scheduler,
) -> Iterator[tuple[int, Out | BayesMRError]]:
    """Each item's position and result, or error, as they finish. ``quick`` says that a task takes milliseconds."""
    if workers is None and count < _WORTH_A_PROCESS * (10 if quick else 1):
        workers = 1
    size = 1 if workers == 1 and scheduler is None else _ANALYSES_A_TASK
    run = partial(_run, task)
    chunks = parallel_map(run, batched(items, size), workers=workers, scheduler=scheduler, processes=True)
    with progress_bar("Fitting", count, unit="analysis") as bar:
        for chunk, results in chunks:
            bar.clear()
            yield from enumerate(results, chunk * size)
            bar.update(len(results))


def _run[Item, Out](task: Callable[[Item], Out], items: Sequence[Item | BayesMRError]) -> list[Out | BayesMRError]:
    return [item if isinstance(item, BayesMRError) else attempt(task, item) for item in items]


def sampler_cells(checks: Diagnostics) -> Row:
    """A posterior's diagnostics, for its row of a screen."""
    cells = {"ess": min(checks.ess_bulk, checks.ess_tail), "divergences": checks.divergences}
    if checks.pareto_k is None:
        return cells | {"sampler": "nuts", "r_hat": checks.r_hat}
    return cells | {"sampler": "importance", "pareto_k": checks.pareto_k}


def screen_table(finished: Iterable[tuple[int, Row | BayesMRError]], labels: pd.Index) -> pd.DataFrame:
    """A row for each label, with Benjamini and Hochberg's q-value among the analyses that were fitted."""
    from scipy.stats import false_discovery_control

    found = dict(finished)
    rows = [found[position] for position in range(len(labels))]
    table = pd.DataFrame([{"error": str(row)} if isinstance(row, BayesMRError) else row for row in rows], labels)
    last = _LAST_COLUMNS if "sampler" in table else [*_LAST_COLUMNS[:2], *_LAST_COLUMNS[-2:]]
    table = table.reindex(columns=list(dict.fromkeys(["n", *table.columns.difference(last, sort=False), *last])))
    if (tested := table.p_value.notna()).any():
        table.loc[tested, "q_value"] = false_discovery_control(table.p_value[tested])
    counts = dict.fromkeys(table.columns.intersection(["n", "dropped", "divergences"]), "Int64")
    return table.astype({"warnings": "str", "error": "str"} | counts).fillna({"warnings": "", "error": ""})
