"""PLINK 1 file sets: .bed, .bim and .fam.

A .bed row holds one variant, four people a byte, low bits first: 0 is two copies of the counted allele (the .bim's
fifth column), 1 is missing, 2 is one copy and 3 is none.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from bayesmr.errors import InputError, listing
from bayesmr.genotypes.columns import read_columns, whole_numbers
from bayesmr.genotypes.dataset import VARIANT_COLUMNS, Genotypes, new_genotypes
from bayesmr.genotypes.people import People, as_people

MISSING_CODE = 1
CODE_DOSAGES = np.array([2, np.nan, 1, 0], dtype=np.float32)
BYTE_CODES = (np.arange(256)[:, None] >> np.arange(0, 8, 2)) & 3
FAM_COLUMNS = ["FID", "IID", "father", "mother", "sex", "phenotype"]
_BIM_COLUMNS = ["chromosome", "variant", "centimorgans", "position", "counted_allele", "other_allele"]
_MAGIC = b"\x6c\x1b\x01"


@dataclass(frozen=True, eq=False)
class BedStore:
    """Two-bit calls, in a .bed file or in memory."""

    source: Path | NDArray[np.uint8]
    people: int

    def packed(self, variants: NDArray[np.intp]) -> NDArray[np.uint8]:
        """The variants' rows as they are stored."""
        if isinstance(self.source, np.ndarray):
            return self.source[variants]
        width = row_bytes(self.people)
        rows = np.empty((len(variants), width), dtype=np.uint8)
        starts = np.flatnonzero(np.diff(variants, prepend=-2) != 1).tolist()
        try:
            with self.source.open("rb") as stream:
                for start, stop in zip(starts, [*starts[1:], len(variants)], strict=False):
                    stream.seek(len(_MAGIC) + int(variants[start]) * width)
                    if stream.readinto(rows[start:stop].data) != (stop - start) * width:
                        raise OSError("it has become shorter since it was opened")
        except OSError as error:
            raise InputError(f"Can't read {self.source}: {error.strerror or error}.") from error
        return rows

    def dosages(self, variants: NDArray[np.intp]) -> NDArray[np.float32]:
        quadruples = CODE_DOSAGES[BYTE_CODES].view("V16").ravel()
        return quadruples.take(self.packed(variants)).view(np.float32)[:, : self.people]


def row_bytes(people: int) -> int:
    """The length of one variant's row."""
    return -(-people // 4)


def pack_codes(codes: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Rows of two-bit codes, four to a byte."""
    words = np.ascontiguousarray(np.pad(codes, ((0, 0), (0, -codes.shape[1] % 4)))).view("<u4")
    return (words * np.uint32(0x01041040) >> 24).astype(np.uint8)


def pack_dosages(dosages: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Rows of dosages as .bed rows. As in PLINK, one that is over 0.1 from a whole number becomes missing."""
    nearest = np.rint(dosages)
    copies = np.where(abs(dosages - nearest) <= 0.1, nearest, 3).astype(np.uint8)
    return pack_codes(np.array([3, 2, 0, MISSING_CODE], dtype=np.uint8)[copies])


def bed_paths(prefix: object) -> tuple[Path, Path, Path]:
    """The .bed, .bim and .fam files of a prefix."""
    return Path(f"{prefix}.bed"), Path(f"{prefix}.bim"), Path(f"{prefix}.fam")


def open_bed(prefix: str) -> Genotypes:
    """Open a file set, and check that its three files belong together."""
    bed, bim, fam = bed_paths(prefix)
    pedigree = read_columns(fam, FAM_COLUMNS).cells.reset_index(drop=True).reindex(columns=FAM_COLUMNS, fill_value="0")
    people = as_people(pedigree[["FID", "IID"]], str(fam))
    variants = read_bim(bim)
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
    return new_genotypes(store, people, variants, sources=(bed, bim, fam), pedigree=pedigree[FAM_COLUMNS[2:]])


def read_bim(path: Path) -> pd.DataFrame:
    """A .bim file's variant table."""
    table = read_columns(path, _BIM_COLUMNS)
    variants = table.cells.assign(position=whole_numbers(table, table.require("position")))
    return variants[[*VARIANT_COLUMNS, "centimorgans"]].reset_index(drop=True)


def write_bed(
    paths: Iterable[Path],
    rows: Iterable[NDArray[np.uint8]],
    people: People,
    pedigree: pd.DataFrame,
    variants: pd.DataFrame,
) -> None:
    """Write blocks of packed rows and their two lists to ``paths``: .bed, .bim, .fam."""
    bed, bim, fam = paths
    write_columns(bim, variants.reindex(columns=_BIM_COLUMNS, fill_value="0"))
    write_columns(fam, pedigree.assign(FID=people.fid, IID=people.iid)[FAM_COLUMNS])
    with bed.open("wb") as stream:
        stream.write(_MAGIC)
        for block in rows:
            stream.write(np.ascontiguousarray(block).data)


def write_columns(path: Path, frame: pd.DataFrame) -> None:
    """Write tab-separated text with no header and no quoting, as PLINK and GCTA read it."""
    for column in frame.columns.intersection(["FID", "IID", "variant"]):
        bad = frame[column].astype("str").str.contains(r'\s|"|^$')
        if bad.any():
            raise InputError(
                f"PLINK's and GCTA's files can't hold a name that is empty or has a space or a quotation mark: "
                f"{listing(map(repr, frame[column][bad]))}. Rename them."
            )
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with path.open("wb") as stream:
        pyarrow.csv.write_csv(pa.Table.from_pandas(frame, preserve_index=False), stream, options)
