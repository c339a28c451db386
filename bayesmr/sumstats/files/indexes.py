"""Finding the rows of some stretches of the genome without reading the rest: tabix indexes and Parquet's statistics.

An index may give more rows than were asked for, but never fewer, and none twice.
"""

import gzip
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import batched, groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from bayesmr.errors import InputError
from bayesmr.sumstats.variants.names import Region, chromosome_name, chromosome_names, merged

BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_TABIX_SUFFIXES = (".tbi", ".csi")
# A bgzip block takes up at most 64 kB, so this holds at least one whole.
_TAIL_BYTES = 2**17 + len(BGZF_END)
_LINES_AT_ONCE = 2**15
# htslib may be told that positions count from 0 or from 1.
_SLACK = 2
_LAST_TABIX_POSITION = 2**31 - 1


class UnusableIndexError(InputError):
    """The index doesn't describe the file, which has to be read whole."""


@dataclass(frozen=True)
class Tabix:
    """A bgzip file with an index that has been checked against it."""

    path: Path
    index: Path
    contigs: Sequence[str]
    rows: int
    """Roughly how many the file has."""

    @property
    def chromosomes(self) -> set[str]:
        return set(map(chromosome_name, self.contigs))

    def text(self, spans: Sequence[Region]) -> Iterator[bytes]:
        """Blocks of whole lines."""
        with _tabix_file(self.path, self.index) as file:
            for contig, chromosome in zip(self.contigs, chromosome_names(pa.array(self.contigs)), strict=True):
                for span in merged([span for span in spans if span.chromosome == chromosome], _SLACK):
                    start, end = (min(place, _LAST_TABIX_POSITION) for place in (span.start, span.end))
                    for lines in batched(file.fetch(contig, start, end), _LINES_AT_ONCE, strict=False):
                        yield "\n".join([*lines, ""]).encode("latin-1")


def open_tabix(path: Path, chromosome_field: int, position_field: int) -> Tabix | None:
    """The index beside a file, if there is one. It is an `UnusableIndexError` if it isn't this file's.

    Dates can't tell, since downloads and copies change them. But an index holds places in the compressed file, which
    any change moves from there on. So it must lead to the file's last lines, by these two fields.
    """
    indexes = [index for suffix in _TABIX_SUFFIXES if (index := path.with_name(path.name + suffix)).is_file()]
    if not indexes:
        return None
    if find_spec("pysam") is None:
        raise UnusableIndexError(f"{indexes[0].name} needs pysam, which isn't installed")
    lines, bytes_a_line = _last_lines(path)
    for index in indexes:
        with suppress(UnusableIndexError), _tabix_file(path, index) as file:
            if lines and _leads_to(file, lines, chromosome_field, position_field):
                return Tabix(path, index, list(file.contigs), round(path.stat().st_size / bytes_a_line))
    raise UnusableIndexError(
        f"{indexes[0].name} is out of date, or is for other columns of positions (tabix can make it again)"
    )


def _leads_to(file: Any, lines: list[str], chromosome_field: int, position_field: int) -> bool:
    for contig, group in groupby(lines, lambda line: line.split("\t")[chromosome_field]):
        expected = list(group)
        first, last = (int(float(line.split("\t")[position_field])) for line in (expected[0], expected[-1]))
        found = [line.rstrip("\r") for line in file.fetch(contig, max(0, first - _SLACK), last + _SLACK)]
        if found[-len(expected) :] != expected:
            return False
    return True


def _last_lines(path: Path) -> tuple[list[str], float]:
    """The lines of a bgzip file's last blocks, and the compressed bytes that each takes up."""
    with path.open("rb") as stream:
        stream.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        tail = stream.read()
    start = -1
    while (start := tail.find(BGZF_END[:4], start + 1)) >= 0:
        with suppress(Exception):  # Those four bytes may also occur within a block.
            lines = gzip.decompress(tail[start:]).decode("latin-1").replace("\r", "").split("\n")[1:]
            lines = [line for line in lines if line and not line.startswith("#")]
            return lines, (len(tail) - start) / len(lines)
    return [], np.nan


@contextmanager
def _tabix_file(path: Path, index: Path) -> Iterator[Any]:
    import pysam

    verbosity = pysam.set_verbosity(0)
    try:
        with pysam.TabixFile(str(path), index=str(index), encoding="latin-1") as file:
            yield file
    except (OSError, ValueError, IndexError, OverflowError, NotImplementedError) as error:
        raise UnusableIndexError(f"{index.name} doesn't lead to its rows") from error
    finally:
        pysam.set_verbosity(verbosity)


@dataclass(frozen=True)
class RowGroup:
    """Where the variants of one row group of a Parquet file can lie."""

    rows: int
    chromosomes: frozenset[str]
    start: float
    end: float
    has_unplaced: bool
    """Such rows may still be found by their names."""

    def touches(self, spans: Sequence[Region]) -> bool:
        return any(x.chromosome in self.chromosomes and x.start <= self.end and x.end >= self.start for x in spans)


def row_groups(file: Any, chromosome: str, position: str) -> list[RowGroup]:
    """From an open ``ParquetFile``'s statistics. Where they can't name a group's chromosomes, that column is read."""
    groups = []
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        chunks = {(chunk := group.column(i)).path_in_schema: chunk for i in range(group.num_columns)}
        first, last = _limits(chunks.get(chromosome), str | int | float)
        if first is not None and first == last and not chunks[chromosome].statistics.null_count:
            names = pa.array([first])
        else:
            names = file.read_row_group(number, [chromosome])[chromosome].unique()
        plain = frozenset(chromosome_names(names.cast(pa.string()).fill_null("")))
        start, end = _limits(chunks.get(position), int | float)
        if start is None:
            groups.append(RowGroup(group.num_rows, plain, -np.inf, np.inf, "" in plain))
        else:
            unplaced = "" in plain or start <= 0 or bool(chunks[position].statistics.null_count)
            groups.append(RowGroup(group.num_rows, plain, start, end, unplaced))
    return groups


def _limits(chunk: Any, kinds: Any) -> tuple[Any, Any]:
    """A column's least and greatest values, if they are recorded and of these kinds."""
    known = chunk is not None and chunk.statistics is not None and chunk.statistics.has_min_max
    if known and isinstance(chunk.statistics.min, kinds) and chunk.statistics.min <= chunk.statistics.max:
        return chunk.statistics.min, chunk.statistics.max
    return None, None
