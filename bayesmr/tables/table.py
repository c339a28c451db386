"""A table's cells as they were found, with the line of each for messages."""

import functools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesmr.arrays import Floats, Indices, Mask, Texts
from bayesmr.errors import InputError, listing
from bayesmr.files import PathLike
from bayesmr.tables.numbers import MISSING_TEXT, Parsed, likely_codes, parse_numbers, without_codes

type TableSource = PathLike | pd.DataFrame

SUMMARY_ROWS = {"total", "totals", "grand total", "sum", "mean", "average", "overall"}
SUMS_UP = "it sums up the table"


def is_summary(labels: Texts) -> Mask:
    """Which rows are labelled as a spreadsheet's totals or means."""
    return np.array([label.casefold() in SUMMARY_ROWS for label in labels], dtype=bool)


@functools.lru_cache(maxsize=4096)
def column_key(name: Hashable) -> str:
    """A column name without its spelling: ``Beta Exposure`` and ``beta.exposure`` give ``beta_exposure``."""
    return re.sub(r"[\W_]+", "_", str(name).casefold()).strip("_")


def tidy(text: str) -> str:
    """Text as it looks: any white space is one space, invisible characters go, and accents are composed."""
    if not text.isascii():
        text = re.sub("[\u00ad\u200b-\u200f\u2060\ufeff]", "", unicodedata.normalize("NFC", text))
    return " ".join(text.split())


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

    decimal_commas: bool = False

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
        self.require_each([names])
        return str(self.find(*names))

    def require_each(self, wanted: Iterable[Sequence[str]]) -> None:
        """Refuse a table that lacks any of these columns, each given by its possible names, and name them all."""
        if lacking := [repr(names[0]) for names in wanted if self.find(*names) is None]:
            raise InputError(
                f"{self.name} has no column {' or '.join(lacking)}; its columns are {listing(self.cells.columns, 15)}. "
                "Add or rename what is missing."
            )

    def where(self, line: object) -> str:
        """``file.tsv, line 7``, for messages."""
        return f"{self.name}, {'line' if self.path else 'row'} {line}"

    def refuse(self, column: str, bad: Mask, problem: str) -> None:
        """Raise for the first row where ``bad`` holds; ``problem`` follows the value and gives the remedy."""
        if bad.any():
            first = int(np.argmax(bad))
            others = f" {bad.sum() - 1:,} more rows have the same fault." if bad.sum() > 1 else ""
            value = str(self.cells[column].iloc[first])[:60]
            raise InputError(f"{self.where(self.cells.index[first])}, column {column!r}: {value!r} {problem}{others}")

    def text(self, column: str) -> Texts:
        """A column as `tidy` text, with missing cells as ``""``."""
        values = (tidy(str(cell)) for cell in self.cells[column].to_numpy(dtype=object, na_value=""))
        return np.array(["" if text.lower() in MISSING_TEXT else text for text in values], dtype=object)

    def parsed(self, column: str, *, whole: bool = False) -> Parsed:
        """A column as floats, with NaN for missing cells and for those that can't be read."""
        cells = self.cells[column]
        if cells.dtype.kind in "fiub":
            found = Parsed(cells.to_numpy(dtype=float, na_value=np.nan), np.zeros(len(cells), dtype=bool))
        else:
            found = parse_numbers(pa.array(cells.astype("str")), whole=whole, decimal_commas=self.decimal_commas)
        return found._replace(values=without_codes(found.values, self.missing).copy())

    def numbers(self, column: str, *, whole: bool = False) -> Floats:
        """A column as floats, with missing cells as NaN. Anything else that isn't a number is an error."""
        values, unread, problem = self.parsed(column, whole=whole)
        self.refuse(column, unread, problem)
        return values

    def refuse_codes(self, column: str, values: Floats, apart: float) -> None:
        """Refuse `likely_codes`, unless the user has said what stands for a missing value."""
        if self.missing is None:
            self.refuse(column, *likely_codes(values, apart))

    def rows(self, keep: Mask | Indices) -> Table:
        """The table with only these rows, chosen by mask or position."""
        return replace(self, cells=self.cells.iloc[keep])
