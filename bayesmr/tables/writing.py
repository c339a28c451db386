"""Writing tables: atomically, and with their companions, all or none."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from bayesmr.errors import listing
from bayesmr.files import PathLike, atomic_paths, beside, is_stream, write_text

_COMPANIONS = {
    "dropped": "reason",
    "ld": "other_allele",
    "leave_one_out": "without",
    "methods": "estimate",
    "rho_sweep": "wald_lower",
    "studies": "outcome_variants",
    "variants": "ratio_se",
}
"""The kinds of table that can go beside another, each with a column to know it by."""


def write_table(frame: pd.DataFrame, path: PathLike, *, inputs: Iterable[PathLike] = ()) -> None:
    """Write CSV (if the name ends in .csv) or TSV atomically, so that no spreadsheet runs a name as a formula."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and len(cell) > 1 and cell[0] in "=+-@\t\r" else cell

    safe = frame.reset_index(drop=not any(frame.index.names)).rename(columns=inert)
    safe = safe.apply(lambda column: column if column.dtype.kind in "fiub" else column.map(inert))
    separator = "," if Path(path).name.lower().removesuffix(".gz").endswith(".csv") else "\t"
    write_text(path, safe.to_csv(sep=separator, index=False, na_rep="NA", lineterminator="\n"), inputs=inputs)


def write_tables(
    path: PathLike, table: pd.DataFrame, companions: Mapping[str, pd.DataFrame | None], *, inputs: Iterable[PathLike]
) -> list[Path]:
    """Write ``table``, and `beside` it each companion that exists, in place of an earlier run's. Returns the paths."""
    given = {kind: frame for kind, frame in companions.items() if frame is not None}
    if given and is_stream(path):
        logging.getLogger(__name__).warning(
            "%s is not a file, so it has no tables beside it: %s.", path, listing(given)
        )
        given = {}
    frames = {Path(path): table} | {beside(path, kind): frame for kind, frame in given.items()}
    possible = {beside(path, kind): column for kind, column in _COMPANIONS.items()}
    with atomic_paths(*frames, inputs=inputs, companions=possible) as drafts:
        for draft, frame in zip(drafts, frames.values(), strict=True):
            write_table(frame, draft)
    return list(frames)
