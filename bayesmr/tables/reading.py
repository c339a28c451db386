"""Reading a whole table that a person saved: delimited text, a spreadsheet or a DataFrame."""

import io
import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from itertools import islice
from lzma import LZMAError
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd
from isal.igzip_lib import IsalError
from xopen import xopen

from bayesmr.errors import InputError
from bayesmr.files import PathLike, sha256
from bayesmr.tables import header
from bayesmr.tables.header import NumberedRows
from bayesmr.tables.numbers import Missing, has_decimal_commas, missing_codes
from bayesmr.tables.table import Table, TableSource, column_key

MOST_BYTES = 256 * 2**20
# What reading a damaged gzip, bzip2 or xz stream raises.
READ_ERRORS = (OSError, EOFError, cast(type[Exception], IsalError), LZMAError)
_HEADER_CHARACTERS = 10_000
_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")


class NoRowsError(InputError):
    """The table is empty, or has only a header. So is the list of a pipeline that found nothing to remove."""


@dataclass(frozen=True)
class RowLimit:
    """The most rows that a reader takes."""

    most: int
    remedy: str
    waived_by: Collection[str] = ()
    """Columns that split a table into several analyses."""

    def unless_named(self, names: Iterable[str]) -> RowLimit:
        return ANY_TABLE if any(column_key(name) in self.waived_by for name in names) else self

    def check(self, source: PathLike, rows: int) -> None:
        if rows > self.most:
            raise InputError(f"{source} has {rows:,} rows, over the limit of {self.most:,}. {self.remedy}")


ANY_TABLE = RowLimit(5_000_000, "Keep only the rows that you need.")


def read_table(
    source: TableSource | Table,
    *,
    known: Collection[str],
    header_required: bool = True,
    missing: Missing = None,
    limit: RowLimit = ANY_TABLE,
) -> Table:
    """Read a DataFrame, or a delimited text file or spreadsheet, compressed or not.

    The header is the early row with the most names out of ``known``; what stands above it is a title. Where no row
    has any and ``header_required`` is false, every full-width row is data and the columns are named "1", "2", ...
    """
    codes = missing_codes(missing)
    if isinstance(source, Table):
        limit.check(source.name, len(source))
        return source if codes is None else replace(source, missing=codes)
    if isinstance(source, pd.DataFrame):
        limit.unless_named(source.columns).check("The DataFrame", len(source))
        named_index = any(name is not None and name not in source.columns for name in source.index.names)
        cells = source.reset_index(drop=not named_index).rename(columns=str)
        return Table(cells.set_axis(np.arange(1, len(cells) + 1)), "the DataFrame", missing=codes)
    rows = _read_rows(source, limit)
    if not header_required:
        rows = header.without_comments(rows)
    if not rows:
        raise NoRowsError(f"{source} is empty. Check that it was saved whole.")
    try:
        start, names = header.find_header(source, rows, known)
        cells = _rectangle(source, names, header.rows_below(rows, start))
        cells = cells.loc[:, (cells != "").any().to_numpy() | (cells.columns != "")]
    except header.NoHeaderError:
        if header_required:
            raise
        cells = _without_header(source, rows)
    limit.unless_named(cells.columns).check(source, len(cells))
    commas = has_decimal_commas(islice(rows.values(), header.ROWS_INSPECTED))
    return Table(cells, str(source), Path(source).resolve(), sha256(source), missing=codes, decimal_commas=commas)


def _without_header(source: PathLike, rows: NumberedRows) -> pd.DataFrame:
    """The rows from the first of the usual width. A column is known by its place, so only empty margins go."""
    rows = {line: row for line, row in rows.items() if not re.match(header.COMMENT, row[0])}
    early = dict(islice(rows.items(), header.ROWS_INSPECTED))
    width = _commonest(map(len, early.values()))
    filled = _commonest(sum(map(bool, row)) for row in early.values())
    start = next(line for line, row in early.items() if len(row) >= width - 1 and 2 * sum(map(bool, row)) >= filled)
    rows = {line: row for line, row in rows.items() if line >= start}
    rows[start] = header.with_row_names(rows[start], list(rows.values())[1:])
    names = [str(number + 1) for number in range(width)]
    cells = _rectangle(source, names, rows)
    first, last = np.flatnonzero((cells != "").any())[[0, -1]]
    return cells.iloc[:, first : last + 1].set_axis(names[: last + 1 - first], axis=1)


def _commonest(counts: Iterable[int]) -> int:
    tally = Counter(counts)
    return max(tally, key=lambda count: (tally[count], count))


def _rectangle(source: PathLike, names: list[str], rows: NumberedRows) -> pd.DataFrame:
    if not rows:
        raise NoRowsError(f"{source} has a header but no data rows. Check that it was saved whole.")
    width = len(names)
    named = max(position for position, name in enumerate(names) if name or position == 0) + 1
    for line, row in rows.items():
        if len(row) < named or any(row[width:]):
            raise InputError(
                f"{source}, line {line} has {len(row)} fields where {width} were expected: {' '.join(row)[:80]!r}. "
                "Remove the line if it is a note, write NA for missing values, and quote text that holds the separator."
            )
        if len(row) != width:
            rows[line] = (row + [""] * width)[:width]
    return pd.DataFrame(list(rows.values()), index=list(rows), columns=names, dtype="str")


def _read_rows(path: PathLike, limit: RowLimit) -> NumberedRows:
    try:
        with xopen(Path(path), "rb", threads=0) as stream:
            content = stream.read(MOST_BYTES + 1)
    except READ_ERRORS as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Can't read {path}: {reason}. Check the path, and that the file is whole.") from error
    if len(content) > MOST_BYTES:
        raise InputError(f"{path} is over the {MOST_BYTES // 2**20} MB limit for a table. Keep only the rows you need.")
    if any(suffix.lower() in _SPREADSHEETS for suffix in Path(path).suffixes[-2:]):
        rows = header.numbered_rows(_sheet_rows(path, content))
    else:
        text = decoded(content)
        _check_length(path, text, limit)
        _, rows = header.split_lines(path, io.StringIO(text, newline=None))
    return rows


def _sheet_rows(path: PathLike, content: bytes) -> Iterable[tuple[int, list[str]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheet = book.get_sheet_by_index(0, load_merged_cells=False).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise InputError(f"Can't read {path} as a spreadsheet: {error}. Save it again as xlsx or CSV.") from error
    for line, row in enumerate(sheet, 1):
        yield line, [str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in row]


def decoded(content: bytes) -> str:
    """UTF-8, UTF-16 or Windows text. ASCII is spared the time that importing the decoder takes."""
    if content.isascii():
        return content.decode().replace("\0", "")
    from bs4 import UnicodeDammit

    return str(UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup).replace("\0", "")


def _check_length(path: PathLike, text: str, limit: RowLimit) -> None:
    """Count lines before any becomes a row of cells. Spreadsheets may add a million empty ones."""
    lines = max(text.count("\n"), text.count("\r"))
    if lines > limit.most + header.ROWS_INSPECTED:
        limit = limit.unless_named(re.split(r'[\s,;|"]+', text[:_HEADER_CHARACTERS]))
        filled = re.finditer(r"\w[^\r\n]*", text)
        if lines > limit.most and next(islice(filled, limit.most + header.ROWS_INSPECTED, None), None):
            limit.check(path, lines - 1)
