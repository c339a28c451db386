"""The long, machine-written lists that come with genotypes: .bim, .fam, .psam and .grm.id."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from xopen import xopen

from bayesmr.errors import InputError, listing
from bayesmr.tables.reading import READ_ERRORS
from bayesmr.tables.table import Table

TEXT_ERRORS: tuple[type[Exception], ...] = (*READ_ERRORS, ValueError)


def read_columns(path: Path, *layouts: list[str]) -> Table:
    """Read white-space-separated text. A ``#`` header names the columns; else the widest layout that fits does.

    `read_table` would do, but it holds every cell as a Python object, and these files run to millions of lines.
    """
    try:
        with xopen(path, "rb", threads=0) as stream:
            text = stream.read().decode("utf-8-sig")
    except TEXT_ERRORS as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Can't read {path}: {reason}. Check the path, and that it is whole UTF-8 text.") from error
    lines = pc.ascii_trim_whitespace(pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten())
    del text
    used = pc.and_(pc.greater(pc.binary_length(lines), 0), pc.invert(pc.starts_with(lines, "##")))
    numbers = np.flatnonzero(used.to_numpy(zero_copy_only=False)) + 1
    rows = pc.ascii_split_whitespace(lines.filter(used))
    first = rows[0].as_py() if len(rows) else [""]
    if first[0] in ("#FID", "#IID"):
        names, rows, numbers = [first[0][1:], *first[1:]], rows[1:], numbers[1:]
    else:
        names = max((layout for layout in layouts if len(layout) <= len(first)), key=len, default=layouts[0])
    if not len(rows):
        raise InputError(f"{path} lists nothing. Check that it was saved whole.")
    short = np.flatnonzero(pc.list_value_length(rows).to_numpy() < len(names))
    if len(short):
        raise InputError(
            f"{path}, line {numbers[short[0]]}: {' '.join(rows[short[0]].as_py())[:80]!r} lacks some of the "
            f"{len(names)} fields {' '.join(names)}. Check that the file was saved whole."
        )
    cells = {name: pd.array(pc.list_element(rows, place), dtype="str") for place, name in enumerate(names)}
    return Table(pd.DataFrame(cells, index=numbers), str(path), path.resolve())


def write_columns(path: Path, frame: pd.DataFrame) -> None:
    """Write tab-separated text with no header and no quoting, as PLINK and GCTA read it."""
    for column in frame.select_dtypes(exclude="number"):
        bad = frame[column].astype("str").str.contains('[ \t\r\n"]') | (frame[column] == "")
        if bad.any():
            raise InputError(
                f"PLINK's and GCTA's files can't hold text that is empty or has a space or a quotation mark: "
                f"{listing(map(repr, frame[column][bad]))}. Rename them."
            )
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with path.open("wb") as stream:
        pyarrow.csv.write_csv(pa.Table.from_pandas(frame, preserve_index=False), stream, options)
