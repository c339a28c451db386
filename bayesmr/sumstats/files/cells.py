"""A block of a GWAS file's rows, as Arrow columns that are converted only when asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bayesmr.tables.numbers import MISSING_TEXT, parse_numbers
from bayesmr.tables.table import Table

_VCF_SPELLINGS = {"NS": "SS"}


@dataclass(frozen=True)
class Cells:
    """Rows with their line numbers. `Table` does the same for small tables."""

    columns: pa.Table
    lines: NDArray[np.int64]
    name: str
    path: Path | None
    packed: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """For a VCF: each value inside a trait's column, as that column and its key in FORMAT."""

    def __len__(self) -> int:
        return len(self.lines)

    def rows(self, keep: NDArray[np.bool_]) -> "Cells":
        """Only these rows."""
        return self if keep.all() else replace(self, columns=self.columns.filter(keep), lines=self.lines[keep])

    def raw(self, column: str) -> pa.Array:
        """A column as it was stored."""
        if column in self.packed:
            return self._unpack(*self.packed[column])
        return self.columns[column].combine_chunks()

    def numbers(self, column: str, *, whole: bool = False) -> NDArray[np.float64]:
        """A column as floats, NaN where missing. In ``whole`` numbers, 1,000 can only be a thousand."""
        values, unread, problem = parse_numbers(self.raw(column), whole=whole)
        self.refuse(column, unread, problem)
        return values

    def strings(self, column: str) -> pa.Array:
        """A column as untrimmed text, ``""`` where missing."""
        return pc.cast(self.raw(column), pa.string()).fill_null("")

    def text(self, column: str) -> NDArray[np.object_]:
        """A column as trimmed text, ``""`` where missing."""
        trimmed = pc.utf8_trim_whitespace(self.strings(column))
        missing = pc.is_in(pc.ascii_lower(trimmed), pa.array(sorted(MISSING_TEXT)))
        return pc.if_else(missing, "", trimmed).to_numpy(zero_copy_only=False)

    def refuse(self, column: str, bad: NDArray[np.bool_], problem: str) -> None:
        """As `Table.refuse`."""
        if bad.any():
            values = self.strings(column).to_pandas().set_axis(self.lines)
            Table(pd.DataFrame({column: values}), self.name, self.path).refuse(column, bad, problem)

    def _unpack(self, column: str, key: str) -> pa.Array:
        """FORMAT may change from row to row, and trailing values may be left out."""
        formats = self.strings("FORMAT").dictionary_encode()
        keys = [[_VCF_SPELLINGS.get(k, k) for k in text.split(":")] for text in formats.dictionary.to_pylist()]
        place = np.array([row.index(key) if key in row else -1 for row in keys], dtype=int)[formats.indices.to_numpy()]
        values = pc.split_pattern(self.strings(column), ":")
        offsets = values.offsets.to_numpy()
        found = values.values.take(pa.array(offsets[:-1] + place, mask=(place < 0) | (place >= np.diff(offsets))))
        return pc.if_else(pc.equal(found, "."), None, found)


def joined(blocks: Sequence[Cells]) -> Cells:
    """Blocks of one file, end to end."""
    return replace(
        blocks[0],
        columns=pa.concat_tables([block.columns for block in blocks]).combine_chunks(),
        lines=np.concatenate([block.lines for block in blocks]),
    )
