"""The one reader and writer of tables that people save: delimited text, spreadsheets and DataFrames."""

import csv
import functools
import io
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from lzma import LZMAError
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from isal.igzip_lib import IsalError
from numpy.typing import NDArray
from xopen import xopen

from bayesmr.errors import InputError, listing
from bayesmr.files import PathLike, sha256, write_text

type TableSource = PathLike | pd.DataFrame

type Missing = float | str | Sequence[float | str] | None
"""The numbers that stand for a missing value, or ``"none"`` if every number is real."""

MISSING_REMEDY = "If it is one, name it with --missing CODE (missing= in Python); if it is real, say --missing none."
MOST_BYTES = 256 * 2**20
_MISSING_NUMBER = frozenset({"", "na", "n/a", "#na", "#n/a", "nan", "-nan", "null", "none", "<na>", ".", "-"})
# "-" is an allele, and "none" a level.
MISSING_TEXT = _MISSING_NUMBER - {"-", "none"}
# What reading a damaged gzip, bzip2 or xz stream raises.
READ_ERRORS: Any = (OSError, EOFError, IsalError, LZMAError)
_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
_LINES_INSPECTED = 200
_NINES = 10.0 ** np.arange(1, 10) - 1
_NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|[iI]nf(?:inity)?)"


@functools.lru_cache(maxsize=4096)
def column_key(name: Hashable) -> str:
    """A column name without its spelling: ``Beta Exposure`` and ``beta.exposure`` give ``beta_exposure``."""
    return re.sub(r"[\W_]+", "_", str(name).casefold()).strip("_")


def missing_codes(missing: Missing) -> tuple[float, ...] | None:
    """The user's ``missing`` as numbers."""
    if missing is None:
        return None
    try:
        return tuple(float(code) for code in np.ravel(missing) if str(code).lower() != "none")
    except ValueError as error:
        raise InputError(f"missing is {missing!r}. Give numbers, such as -9, or 'none'.") from error


@dataclass(frozen=True)
class Table:
    """Cells as they were found, indexed by line number, with methods that convert a column or say why not."""

    cells: pd.DataFrame
    name: str
    path: Path | None = None
    """The file's absolute path; None for a DataFrame."""
    digest: str = ""
    """The file's SHA-256."""
    warnings: tuple[str, ...] = ()
    """For whatever is made from it."""
    missing: tuple[float, ...] | None = None
    """The numbers that the user says stand for a missing value; None if the user hasn't said."""

    def __len__(self) -> int:
        return len(self.cells)

    @functools.cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings = defaultdict(list)
        for column in self.cells.columns.tolist():
            spellings[column_key(column)].append(column)
        return spellings

    def find(self, *names: str) -> str | None:
        """The column, as the table spells it, for the first of ``names`` that it has."""
        for name in names:
            found = self._spellings.get(column_key(name), [])
            if len(found) > 1 and found.count(name) != 1:
                raise InputError(f"{self.name} has {len(found)} columns named {found[0]!r}. Keep one of them.")
            if found:
                return name if name in found else found[0]
        return None

    def require(self, *names: str) -> str:
        """Like `find`, but a missing column is an error."""
        found = self.find(*names)
        if found is None:
            raise InputError(
                f"{self.name} has no column {names[0]!r}; its columns are {listing(self.cells.columns, 15)}. "
                "Add or rename it."
            )
        return found

    def where(self, line: object) -> str:
        """``file.tsv, line 7``, for messages."""
        return f"{self.name}, {'line' if self.path else 'row'} {line}"

    def refuse(self, column: str, bad: NDArray[np.bool_], problem: str) -> None:
        """Raise for the first row where ``bad`` holds; ``problem`` follows the value and gives the remedy."""
        if bad.any():
            first = int(np.argmax(bad))
            others = f" {bad.sum() - 1:,} more rows have the same fault." if bad.sum() > 1 else ""
            value = str(self.cells[column].iloc[first])[:60]
            raise InputError(f"{self.where(self.cells.index[first])}, column {column!r}: {value!r} {problem}{others}")

    def text(self, column: str) -> NDArray[np.object_]:
        """A column as trimmed text, with missing cells as ``""``."""
        values = (str(cell).strip() for cell in self.cells[column].to_numpy(dtype=object, na_value=""))
        return np.array(["" if text.lower() in MISSING_TEXT else text for text in values], dtype=object)

    def numbers(self, column: str) -> NDArray[np.float64]:
        """A column as floats, with missing cells as NaN. Anything else that isn't a number is an error."""
        values = self._parsed(column)
        return np.where(np.isin(values, self.missing or ()), np.nan, values)

    def _parsed(self, column: str) -> NDArray[np.float64]:
        values = self.cells[column]
        if values.dtype.kind in "fiub":
            return values.to_numpy(dtype=float, na_value=np.nan, copy=True)
        values = values.astype("str").fillna("").str.strip()
        values = values.mask(values.str.lower().isin(_MISSING_NUMBER))
        if not (values.isna() | values.str.fullmatch(_NUMBER)).all():
            values = self._respelled(column, values)
        return values.astype("float64").to_numpy(copy=True)

    def refuse_codes(self, column: str, values: NDArray[np.float64], apart: float) -> None:
        """Refuse a 9, -999 and the like that lies beyond the other values by over ``apart`` times their range."""
        nines = np.isin(np.abs(values), _NINES)
        if self.missing is None and nines.any() and len(others := np.unique(values[~nines & np.isfinite(values)])) > 1:
            beyond = np.maximum(values - others[-1], others[0] - values)
            self.refuse(
                column,
                nines & (beyond > apart * np.ptp(others)),
                f"looks like a code for missing, as the other values run from {others[0]:g} to {others[-1]:g}. "
                + MISSING_REMEDY,
            )

    def _respelled(self, column: str, values: pd.Series) -> pd.Series:
        values = values.str.normalize("NFKC").str.replace("^[\u2212\u2013]", "-", regex=True)
        values = values.str.replace("\u2212", "-")
        commas = values.str.contains(",", regex=False).to_numpy(dtype=bool)
        if values[commas].str.fullmatch(r"[+-]?[1-9][0-9]{0,2}(,[0-9]{3})+").all():
            self.refuse(
                column, commas, "could have a decimal comma or a thousands separator. Write it with neither, as 1.5."
            )
        values = values.str.replace(",", ".")
        bad = ~(values.isna() | values.str.fullmatch(_NUMBER)).to_numpy(dtype=bool)
        self.refuse(column, bad, "is not a number. Correct it, or write NA if it is missing.")
        return values

    def rows(self, keep: NDArray[np.bool_] | NDArray[np.intp]) -> "Table":
        """The table with only these rows, chosen by mask or position."""
        return replace(self, cells=self.cells.iloc[keep])


def read_table(
    source: TableSource, *, known: Collection[str], header_required: bool = True, missing: Missing = None
) -> Table:
    """Read a DataFrame, or a delimited text file or spreadsheet, compressed or not.

    The header is the early row with the most names out of ``known``; what stands above it is a title. Where no row
    has any and ``header_required`` is false, every full-width row is data and the columns are named "1", "2", ...
    """
    if isinstance(source, pd.DataFrame):
        named_index = any(name is not None and name not in source.columns for name in source.index.names)
        cells = source.reset_index(drop=not named_index).rename(columns=str)
        return Table(cells.set_axis(np.arange(1, len(cells) + 1)), "the DataFrame", missing=missing_codes(missing))
    rows = _read_rows(source)
    keys = {column_key(name) for name in known}
    early = list(rows)[:_LINES_INSPECTED]
    hits = [sum(column_key(cell) in keys for cell in rows[line]) for line in early]
    if max(hits) > 0:
        start = early[int(np.argmax(hits))]
        header = rows[start]
        rows = {line: row for line, row in rows.items() if line > start and row != header}
        header = _with_row_names(header, rows.values())
    elif header_required:
        raise InputError(
            f"{source} has no header that names any of {listing(known, 8)}; it starts with "
            f"{' '.join(rows[early[0]])[:80]!r}. Add a header row with those names."
        )
    else:
        width = _usual([len(rows[line]) for line in early])
        filled = _usual([sum(map(bool, rows[line])) for line in early])
        start = next(
            line for line in early if len(rows[line]) >= width - 1 and 2 * sum(map(bool, rows[line])) >= filled
        )
        rows = {line: row for line, row in rows.items() if line >= start}
        rows[start] = _with_row_names(rows[start], list(rows.values())[1:])
        header = [str(number + 1) for number in range(width)]
    return Table(
        _rectangle(source, header, rows),
        str(source),
        Path(source).resolve(),
        sha256(source),
        missing=missing_codes(missing),
    )


def _usual(counts: Sequence[int]) -> int:
    tally = Counter(counts)
    return max(tally, key=lambda count: (tally[count], count))


def _with_row_names(header: list[str], body: Iterable[list[str]]) -> list[str]:
    """R's write.table leaves the column of row names out of the header."""
    body = list(body)
    shifted = body and all(len(row) == len(header) + 1 for row in body) and any(row[-1] for row in body)
    return ["", *header] if shifted and len({row[0] for row in body}) == len(body) else header


def _rectangle(source: PathLike, header: list[str], rows: dict[int, list[str]]) -> pd.DataFrame:
    if not rows:
        raise InputError(f"{source} has a header but no data rows. Check that it was saved whole.")
    width = len(header)
    named = max(position for position, name in enumerate(header) if name or position == 0) + 1
    for line, row in rows.items():
        if len(row) < named or any(row[width:]):
            raise InputError(
                f"{source}, line {line} has {len(row)} fields where {width} were expected: {' '.join(row)[:80]!r}. "
                "Remove the line if it is a note, write NA for missing values, and quote text that holds the separator."
            )
        if len(row) != width:
            rows[line] = (row + [""] * width)[:width]
    cells = pd.DataFrame(list(rows.values()), index=list(rows), columns=header, dtype="str")
    used = (cells != "").any().to_numpy()
    if header != [str(number + 1) for number in range(width)]:
        return cells.loc[:, used | np.array(list(map(bool, header)))]
    # Without a header, a column is known by its place, so only empty margins go.
    first, last = np.flatnonzero(used)[[0, -1]]
    return cells.iloc[:, first : last + 1].set_axis(header[: last + 1 - first], axis=1)


def _read_rows(path: PathLike) -> dict[int, list[str]]:
    """Every row that holds anything, by line number."""
    try:
        with xopen(Path(path), "rb", threads=0) as stream:
            content = stream.read(MOST_BYTES + 1)
    except READ_ERRORS as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Can't read {path}: {reason}. Check the path, and that the file is whole.") from error
    if len(content) > MOST_BYTES:
        raise InputError(f"{path} is over the {MOST_BYTES // 2**20} MB limit for a table. Keep only the rows you need.")
    spreadsheet = any(suffix.lower() in _SPREADSHEETS for suffix in Path(path).suffixes[-2:])
    rows = {}
    for line, row in _sheet_rows(path, content) if spreadsheet else _text_rows(path, content):
        cells = [cell.strip() for cell in row]
        if any(cells):
            rows[line] = cells
    if not rows:
        raise InputError(f"{path} is empty. Check that it was saved whole.")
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


def _text_rows(path: PathLike, content: bytes) -> Iterable[tuple[int, list[str]]]:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text (byte {error.start:,}). Save it as UTF-8 CSV or xlsx; if it is a zip, unzip it."
        ) from error
    lines = ["" if line.startswith("```") else line for line in io.StringIO(text.replace("\0", ""), newline=None)]
    separator = guess_separator(lines[:_LINES_INSPECTED])
    if separator == " ":
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            yield reader.line_num, row
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Look for an unclosed quotation mark.") from error


def guess_separator(lines: Sequence[str]) -> str:
    """The field separator of these lines; a space stands for any run of white space."""
    bare = [re.sub(r'"[^"]*"', "x", line).strip("\r\n") for line in lines if line.strip()]
    for separator in "\t;|,":
        split = [line for line in bare if separator in line]
        # Titles may outnumber the rows of a short table, but they don't end it.
        if not split or (2 * len(split) <= len(bare) and not all(separator in line for line in bare[-2:])):
            continue
        if separator in ";|" and _inside_fields(bare, bare.index(split[0])):
            continue
        words = {len(line.split()) for line in split}
        mixed_blanks = separator == "\t" and len(words) == 1 and min(words) > max(s.count("\t") for s in split) + 1
        decimal_commas = separator == "," and min(words) > 1 and not re.search(r"\D,|,\D", "0".join(split))
        return " " if mixed_blanks or decimal_commas else separator
    return " "


def _inside_fields(lines: Sequence[str], first: int) -> bool:
    """Whether a mark that first appears on this line is only text: commas or spaces split it as they do a header."""
    widths = ({len(line.split(other)) for line in lines[first - 1 :]} for other in (",", None))
    return first > 0 and any(len(found) == 1 and min(found) > 2 for found in widths)


def write_table(frame: pd.DataFrame, path: PathLike, *, inputs: Iterable[PathLike] = ()) -> None:
    """Write CSV (if the name ends in .csv) or TSV atomically, so that no spreadsheet runs a name as a formula."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and len(cell) > 1 and cell[0] in "=+-@\t\r" else cell

    safe = frame.reset_index(drop=not any(frame.index.names)).rename(columns=inert)
    safe = safe.apply(lambda column: column if column.dtype.kind in "fiub" else column.map(inert))
    separator = "," if Path(path).name.lower().removesuffix(".gz").endswith(".csv") else "\t"
    write_text(path, safe.to_csv(sep=separator, index=False, na_rep="NA", lineterminator="\n"), inputs=inputs)
