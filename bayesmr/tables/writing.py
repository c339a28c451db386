"""Writing a table with its companions, all or none."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from bayesmr.files import PathLike, atomic_paths, beside
from bayesmr.tables.table import write_table


def write_tables(
    path: PathLike, table: pd.DataFrame, companions: Mapping[str, pd.DataFrame | None], *, inputs: Iterable[PathLike]
) -> list[Path]:
    """Write ``table``, and `beside` it each companion that exists. Returns the paths."""
    frames = {Path(path): table} | {
        beside(path, kind): frame for kind, frame in companions.items() if frame is not None
    }
    with atomic_paths(*frames, inputs=inputs) as drafts:
        for draft, frame in zip(drafts, frames.values(), strict=True):
            write_table(frame, draft)
    return list(frames)
