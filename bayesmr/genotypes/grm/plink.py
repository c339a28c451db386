"""What PLINK's ``--make-rel`` writes: a triangle or a square, as text or as 4-byte or 8-byte numbers."""

import io
from pathlib import Path

import numpy as np
import pyarrow as pa

from bayesmr.arrays import Floats32
from bayesmr.errors import InputError, listing
from bayesmr.genotypes.grm.triangle import row_start

_ENDINGS = ("", ".bin", ".gz", ".zst")


def read_rel(stem: Path, named: Path, matrix: Floats32) -> Path:
    """Fill the lower triangle from ``PREFIX.rel`` or a file like it, and say which. ``named`` is what the user gave."""
    found = [path for ending in _ENDINGS if (path := Path(f"{stem}{ending}")).is_file()]
    if not found:
        raise InputError(f"Can't find {stem} or {stem}.bin. Keep the matrix beside its {stem.name}.id.")
    if len(found) > 1 and named not in found:
        raise InputError(f"{stem}.id may belong to any of {listing(found)}. Give that file's name, not the prefix.")
    path = named if named in found else found[0]
    try:
        (_read_binary if path.suffix == ".bin" else _read_text)(path, matrix)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Can't read {path} as a GRM of the {len(matrix):,} people in {stem.name}.id: {error}. Copy both again; "
            "if it is one part of a GRM, join the parts first, in order, with cat."
        ) from error
    return path


def _read_binary(path: Path, matrix: Floats32) -> None:
    """Nothing but the file's size tells its shape and precision."""
    people, size = len(matrix), path.stat().st_size
    for entry in map(np.dtype, ("<f4", "<f8")):
        square = size == entry.itemsize * people**2
        if square or size == entry.itemsize * row_start(people):
            with path.open("rb") as stream:
                for row in range(people):
                    values = stream.read(entry.itemsize * (people if square else row + 1))
                    matrix[row, : row + 1] = np.frombuffer(values, entry, row + 1)
            return
    raise ValueError(f"its {size:,} bytes make neither a square nor a triangle of that size")


def _read_text(path: Path, matrix: Floats32) -> None:
    people, done = len(matrix), 0
    with io.BufferedReader(pa.input_stream(path)) as stream:
        for row, cells in enumerate(filter(None, map(bytes.split, stream))):
            if row == people:
                raise ValueError("it has more rows than that")
            if len(cells) not in (row + 1, people):
                raise ValueError(f"row {row + 1:,} has {len(cells):,} entries")
            matrix[row, : row + 1] = list(map(float, cells[: row + 1]))
            done += 1
    if done < people:
        raise ValueError(f"it has only {done:,} rows")
