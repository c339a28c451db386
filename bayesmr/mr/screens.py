"""Phenome-wide screens: thousands of exposure-outcome pairs as one tidy table, resumable after a crash."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from bayesmr import __version__
from bayesmr.arrays import Floats
from bayesmr.errors import BayesMRError, InputError
from bayesmr.files import PathLike, check_output, sha256
from bayesmr.inference.priors import Prior
from bayesmr.inference.results import ESTIMATE_COLUMNS, Posterior
from bayesmr.mr.batches import Analysis, run_each
from bayesmr.mr.read import split_analyses
from bayesmr.tables import Table, TableSource

_HEADER = "bayesmr screen checkpoint 1\n"
_CHECKS = ["mean_f", "q_p", "dropped", "sampler", "ess", "r_hat", "pareto_k", "divergences"]


def screen(
    source: TableSource,
    by: str | Sequence[str] = (),
    *,
    pleiotropy: str | None = None,
    priors: Mapping[str, Prior | str] | None = None,
    mle: bool = False,
    integrator: str | None = None,
    random_seed: int | None = None,
    checkpoint: PathLike | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    **reading: Any,
) -> pd.DataFrame:
    """Fit `MRModel` to each group of a long table. A group that fails gets its reason in ``error``.

    ``p`` is two-sided: for a posterior, twice the smaller probability on either side of zero. ``q`` is its
    Benjamini-Hochberg adjustment over the screen. Each finished group is added to the ``checkpoint`` file, if given,
    and a later call skips those whose data and settings haven't changed. ``scheduler`` is a Dask client or address;
    further arguments go to `read_mr`.
    """
    parts = list(split_analyses(source, [by] if isinstance(by, str) else by))
    if parts[0][0] is None:
        raise InputError("A screen needs the column that tells its analyses apart. Name it with by (--by).")
    modelling = {
        "pleiotropy": pleiotropy,
        "priors": {name: Prior.parse(prior) for name, prior in (priors or {}).items()},
    }
    analysis = Analysis(reading, modelling, mle, {"random_seed": random_seed}).integrated_by(integrator)
    keys = _fingerprints(analysis, [table for _, table in parts]) if checkpoint else list(map(str, range(len(parts))))
    done = _read_checkpoint(checkpoint, [parts[0][1].path]) if checkpoint else {}
    waiting = [position for position, key in enumerate(keys) if key not in done]
    results = run_each(
        partial(_row, analysis), [parts[i][1] for i in waiting], quick=mle, workers=workers, scheduler=scheduler
    )
    try:
        with Path(checkpoint).open("a", encoding="utf-8", buffering=1) if checkpoint else nullcontext() as log:
            if log:
                # The line break closes a line that a killed run left unfinished.
                log.write("\n" if log.tell() else _HEADER)
            for position, row in results:
                key = keys[waiting[position]]
                done[key] = {"error": str(row)} if isinstance(row, BayesMRError) else row
                if log and not isinstance(row, BayesMRError):
                    log.write(json.dumps([key, row]) + "\n")
    except OSError as error:
        raise InputError(f"Can't write {checkpoint}: {error.strerror}. Mend that and run again to resume.") from error
    if all("error" in done[key] for key in keys):
        if checkpoint and Path(checkpoint).read_text(encoding="utf-8") == _HEADER:
            Path(checkpoint).unlink()
        raise InputError(f"No analysis could be fitted. The first: {done[keys[0]]['error']}")
    return _tidy([done[key] for key in keys], [group for group, _ in parts])


def tail_probability(draws: Floats) -> float:
    """Twice the posterior probability beyond zero. Past the draws' reach the tail is continued as an exponential,
    which is heavier than a normal's."""
    away = draws.ravel() * (1 if np.median(draws) >= 0 else -1)
    far, near = np.quantile(away, [0.005, 0.05])
    return float(min(1.0, 2 * np.mean(away <= 0)) if far <= 0 else 0.01 * 10 ** (-far / (near - far)))


def _row(analysis: Analysis, table: Table) -> dict[str, Any]:
    fit = analysis(table)
    row: dict[str, Any] = {"n": fit.n, **dict(zip(ESTIMATE_COLUMNS, fit.estimates.to_numpy()[0].tolist(), strict=True))}
    if quantity := fit.scale.quantity:
        row |= dict(
            zip(
                [quantity, f"{quantity}_lower", f"{quantity}_upper"],
                fit.estimates.to_numpy()[1, [0, 2, 3]].tolist(),
                strict=True,
            )
        )
    checks = fit.checks()
    row |= {
        "mean_f": checks["mean_f"],
        "q_p": checks["p"],
        "dropped": len(fit.data.dropped),
        "warnings": " ".join(fit.warnings),
    }
    if not isinstance(fit, Posterior):
        return row | {"p": float(2 * ndtr(-abs(row["estimate"] / row["se"])))}
    found = fit.diagnostics
    sampler: dict[str, Any] = {
        "sampler": "nuts" if found.pareto_k is None else "importance",
        "ess": min(found.ess_bulk, found.ess_tail),
    }
    sampler |= {"r_hat": found.r_hat, "pareto_k": found.pareto_k, "divergences": found.divergences}
    return row | sampler | {"p": tail_probability(fit.draws["effect"])}


def _tidy(rows: list[dict[str, Any]], groups: list[str | None]) -> pd.DataFrame:
    from scipy.stats import false_discovery_control

    table = pd.DataFrame(rows, index=pd.Index(groups, name="group"))
    first, last = (
        ["n", *ESTIMATE_COLUMNS],
        ["p", "q", *(name for name in _CHECKS if name in table), "warnings", "error"],
    )
    table = table.reindex(columns=[*first, *table.columns.difference(first + last, sort=False), *last])
    tested = table["p"].notna()
    if tested.any():
        table.loc[tested, "q"] = false_discovery_control(table["p"][tested])
    text = {name: table[name].astype("str").fillna("") for name in ("warnings", "error")}
    return table.assign(n=table["n"].fillna(0).astype(int), **text)


def _fingerprints(analysis: Analysis, tables: list[Table]) -> list[str]:
    def content(value: Any) -> Any:
        if isinstance(value, Prior):
            return value.text()
        return (
            value.to_csv()
            if isinstance(value, pd.DataFrame)
            else value.tolist()
            if isinstance(value, np.ndarray)
            else str(value)
        )

    ld = analysis.reading.get("ld")
    on_disk = isinstance(ld, str | Path) and Path(ld).is_file() and sha256(ld)
    settings = json.dumps([__version__, vars(analysis), on_disk], default=content, sort_keys=True)
    return [
        hashlib.sha256((settings + repr([list(t.cells), t.cells.to_numpy().tolist()])).encode()).hexdigest()[:32]
        for t in tables
    ]


def _read_checkpoint(path: PathLike, inputs: list[Path | None]) -> dict[str, dict[str, Any]]:
    check_output(path, inputs=filter(None, inputs))
    text = Path(path).read_text(encoding="utf-8", errors="replace") if Path(path).exists() else ""
    if text and not text.startswith(_HEADER):
        raise InputError(f"{path} is not a screen's checkpoint, so it won't be written to. Choose another name.")
    done = {}
    for line in text.splitlines()[1:]:
        with suppress(ValueError):
            key, row = json.loads(line)
            done[key] = row
    return done
