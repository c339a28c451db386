"""PLINK 1 file sets: .bed, .bim and .fam."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from bayesmr.arrays import Floats32, Indices
from bayesmr.errors import InputError
from bayesmr.genotypes.io.dataset import VARIANT_COLUMNS, Genotypes, new_genotypes, slices, take_people
from bayesmr.genotypes.io.lists import read_columns, write_columns
from bayesmr.genotypes.kernels.packing import BYTE_CODES, CODE_DOSAGES, empty_rows, row_bytes
from bayesmr.people.ids import as_people

FAM_COLUMNS = ["FID", "IID", "father", "mother", "sex", "phenotype"]
CONVERT_TO_BED = "Convert it to a .bed file, which is streamed."
_BIM_COLUMNS = ["chromosome", "variant", "centimorgans", "position", "counted_allele", "other_allele"]
_MAGIC = b"\x6c\x1b\x01"
_LARGEST_EXACT_INTEGER = 2**53
_BYTES_AT_ONCE = 2**20
_WORTH_A_SEEK = 2**13
"""Skipping this many bytes of a row saves more time than the seek costs."""
_PADDING_SNPS = 200
_MOST_PADDING_CODES = 2
"""Writers fill the end of a row with one code, or two once alleles have been swapped. A person shows more."""


@dataclass(frozen=True, eq=False)
class BedStore:
    """Two-bit calls, in a .bed file or in memory."""

    source: Path | NDArray[np.uint8]
    people: int

    def packed(self, variants: Indices, people: Indices) -> NDArray[np.uint8]:
        """See `Genotypes.packed`."""
        first, stop = int(people.min()) // 4, int(people.max()) // 4 + 1
        in_line = np.array_equal(people, np.arange(4 * first, 4 * first + len(people)))
        packed = empty_rows(len(variants), len(people))
        for some, rows in self._read(variants, first, stop):
            if in_line:
                packed[some, : stop - first] = rows
            else:
                from bayesmr.genotypes.kernels.calls import gather_people  # Not sooner: Numba is slow to import.

                gather_people(rows, people - 4 * first, packed[some])
        packed[:, row_bytes(len(people)) - 1] &= 0xFF >> 2 * (-len(people) % 4)
        return packed

    def dosages(self, variants: Indices, people: Indices) -> Floats32:
        first, stop = int(people.min()) // 4, int(people.max()) // 4 + 1
        quadruples = CODE_DOSAGES[BYTE_CODES].view("V16").ravel()
        packed = np.concatenate([rows for _, rows in self._read(variants, first, stop)])
        return take_people(quadruples.take(packed).view(np.float32), people - 4 * first)

    def _read(self, variants: Indices, first: int, stop: int) -> Iterator[tuple[slice, NDArray[np.uint8]]]:
        """These bytes of the variants' rows, a few rows at a time."""
        width = row_bytes(self.people)
        if isinstance(self.source, Path):
            for some in slices(len(variants), max(1, _BYTES_AT_ONCE // width)):
                yield some, _read_file(self.source, width, variants[some], first, stop)
        else:
            for some in slices(len(variants), max(1, _BYTES_AT_ONCE // (stop - first))):
                yield some, self.source[variants[some], first:stop]


def _read_file(path: Path, width: int, variants: Indices, first: int, stop: int) -> NDArray[np.uint8]:
    """Neighbouring rows are read in one go, unless that would read far more than is wanted."""
    narrow = width - (stop - first) > _WORTH_A_SEEK
    rows = np.empty((len(variants), stop - first if narrow else width), dtype=np.uint8)
    starts = np.flatnonzero((np.diff(variants, prepend=-2) != 1) | narrow)
    offsets = len(_MAGIC) + variants[starts].astype(np.int64) * width + (first if narrow else 0)
    try:
        with path.open("rb") as stream:
            for offset, (start, end) in zip(offsets.tolist(), pairwise([*starts.tolist(), len(rows)]), strict=True):
                stream.seek(offset)
                if stream.readinto(rows[start:end].data) != (end - start) * rows.shape[1]:
                    raise OSError("it has become shorter since it was opened")
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror or error}. Check that the file is in place.") from error
    return rows if narrow else rows[:, first:stop]


def bed_paths(prefix: object) -> tuple[Path, Path, Path]:
    """The .bed, .bim and .fam files of a prefix."""
    return Path(f"{prefix}.bed"), Path(f"{prefix}.bim"), Path(f"{prefix}.fam")


def open_bed(prefix: str) -> Genotypes:
    """Open a file set, and check that its three files belong together."""
    bed, bim, fam = bed_paths(prefix)
    pedigree = read_columns(fam, FAM_COLUMNS).cells.reset_index(drop=True).reindex(columns=FAM_COLUMNS, fill_value="0")
    people = as_people(pedigree[["FID", "IID"]], str(fam))
    variants = read_bim(bim)
    pa.default_memory_pool().release_unused()
    try:
        with bed.open("rb") as stream:
            magic = stream.read(len(_MAGIC))
    except OSError as error:
        raise InputError(f"Can't read {bed}: {error.strerror}. Check the path.") from error
    if magic != _MAGIC:
        raise InputError(f"{bed} is not a variant-major PLINK .bed file. Write it again with plink --make-bed.")
    expected = len(_MAGIC) + len(variants) * row_bytes(len(people))
    if bed.stat().st_size != expected:
        raise InputError(
            f"{bed} has {bed.stat().st_size:,} bytes, but the {len(people):,} people in {fam.name} and the "
            f"{len(variants):,} variants in {bim.name} need {expected:,}. A file is cut short or from another set; "
            "copy all three again."
        )
    store = BedStore(bed.resolve(), len(people))
    if len(people) % 4 and _first_spare_place_varies(store, len(variants)):
        raise InputError(
            f"{bed} holds calls for more people than the {len(people):,} in {fam.name}, so a line of that file has "
            "been lost. Restore it; to leave people out, use --remove. If it is whole, run plink --make-bed on the set."
        )
    return new_genotypes(store, people, variants, sources=(bed, bim, fam), pedigree=pedigree[FAM_COLUMNS[2:]])


def _first_spare_place_varies(store: BedStore, variants: int) -> bool:
    """The size of a .bed file only fixes the number of people to within four, but padding doesn't look like calls."""
    spare = store.dosages(np.arange(0, variants, -(-variants // _PADDING_SNPS)), np.array([store.people]))
    return len(np.unique(spare)) > _MOST_PADDING_CODES


def read_bim(path: Path) -> pd.DataFrame:
    """A .bim file's variant table. A missing position is 0, as in PLINK."""
    table = read_columns(path, _BIM_COLUMNS)
    positions = np.nan_to_num(table.numbers(table.require("position"), whole=True))
    whole = (positions % 1 == 0) & (abs(positions) <= _LARGEST_EXACT_INTEGER)
    table.refuse("position", ~whole, "is not a whole number. Correct it.")
    variants = table.cells.assign(position=positions.astype(np.int64))
    return variants[[*VARIANT_COLUMNS, "centimorgans"]].reset_index(drop=True)


def write_bed(paths: Iterable[Path], genotypes: Genotypes) -> None:
    """Write hard calls to ``paths``: .bed, .bim, .fam."""
    bed, bim, fam = paths
    people = genotypes.people
    write_columns(bim, genotypes.variants.reindex(columns=_BIM_COLUMNS, fill_value="0"))
    write_columns(fam, genotypes.pedigree.assign(FID=people.fid, IID=people.iid)[FAM_COLUMNS])
    with bed.open("wb") as stream:
        stream.write(_MAGIC)
        width = row_bytes(len(people))
        for some in slices(len(genotypes.variants), max(1, _BYTES_AT_ONCE // width)):
            stream.write(np.ascontiguousarray(genotypes.packed(some)[:, :width]).data)
