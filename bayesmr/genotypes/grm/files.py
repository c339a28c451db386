"""GCTA's GRM files: .grm.bin, .grm.N.bin and .grm.id, and the older .grm.gz."""

import re
from math import isqrt
from pathlib import Path

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats32
from bayesmr.errors import InputError
from bayesmr.files import PathLike, atomic_paths
from bayesmr.genotypes.grm.matrix import GRM, WITHOUT_A_GRM, grm_size
from bayesmr.genotypes.grm.triangle import mirror_lower, row_start
from bayesmr.genotypes.io.dataset import slices
from bayesmr.genotypes.io.lists import TEXT_ERRORS, read_columns, write_columns
from bayesmr.memory import require_memory
from bayesmr.people.ids import as_people

_ENTRY = np.dtype("<f4")
_ENTRIES_AT_ONCE = 2**20


def grm_output_paths(prefix: PathLike) -> tuple[Path, Path, Path]:
    """The matrix, counts and ID files of a prefix."""
    return Path(f"{prefix}.grm.bin"), Path(f"{prefix}.grm.N.bin"), Path(f"{prefix}.grm.id")


def grm_paths(name: PathLike) -> tuple[Path, Path, Path]:
    """The files to read, where the name of any one of them may stand for their prefix."""
    paths = grm_output_paths(name)
    return paths if paths[2].exists() else grm_output_paths(re.sub(r"\.grm(\.bin|\.N\.bin|\.id|\.gz)?$", "", str(name)))


def read_grm(prefix: PathLike) -> GRM:
    """Read a GRM written by bayesmr, GCTA, PLINK or LDAK.

    Parameters
    ----------
    prefix : path
        What the files' names share, or any one of them: .grm.id, with .grm.bin (and .grm.N.bin, if there is one),
        .grm.gz or .grm.

    Returns
    -------
    GRM

    Raises
    ------
    InputError
        If the files don't belong together, an entry is not finite, or the matrix won't fit in memory.

    Examples
    --------
    >>> cohort = bmr.simulate.simulate_cohort(50, 200, random_seed=1)
    >>> paths = bmr.write_grm(bmr.compute_grm(cohort.genotypes), "cohort")
    >>> bmr.read_grm("cohort").matrix.shape
    (50, 50)
    """
    matrix_path, counts_path, id_path = grm_paths(prefix)
    cells = read_columns(id_path, ["IID"], ["FID", "IID"]).cells
    people = as_people(cells[cells.columns.intersection(["FID", "IID"])], str(id_path))
    needed = grm_size(len(people), counts=False)
    require_memory(needed, f"The GRM of the {len(people):,} people in {id_path}", WITHOUT_A_GRM)
    matrix = np.empty((len(people), len(people)), dtype=_ENTRY)
    counts = None
    as_text = [path for path in map(matrix_path.with_suffix, (".gz", "")) if path.is_file()]
    if as_text and not matrix_path.exists():
        matrix_path = as_text[0]
        counts = _read_text(matrix_path, matrix)
    else:
        _read_binary(matrix_path, matrix)
        if counts_path.exists():
            _check_size(counts_path, len(people))
            counts = np.asarray(np.memmap(counts_path, dtype=_ENTRY, mode="r"))
    for row in range(len(people)):
        if not np.isfinite(matrix[row, : row + 1]).all():
            other = int(np.argmin(np.isfinite(matrix[row, : row + 1])))
            raise InputError(
                f"{matrix_path} has {matrix[row, other]} for {people.labels[row]} and {people.labels[other]}, who may "
                "have no called SNP in common. Remove people with few calls, and compute the GRM again."
            )
    mirror_lower(matrix)
    sources = tuple(path.resolve() for path in (matrix_path, counts_path, id_path) if path.exists())
    return GRM(matrix, people, counts, sources=sources)


def _check_size(path: Path, people: int) -> None:
    size, expected = path.stat().st_size, 4 * row_start(people)
    if size != expected:
        fits = isqrt(size // 2)
        holds = f" (a GRM of {fits:,} people)" if size == 4 * row_start(fits) else ""
        raise InputError(
            f"{path} has {size:,} bytes{holds}, but the {people:,} people in its .grm.id need {expected:,}. "
            "A file is cut short or from another GRM. If this is one part of a GRM, join the parts first, in order, "
            "with cat."
        )


def _read_binary(path: Path, matrix: Floats32) -> None:
    try:
        _check_size(path, len(matrix))
        with path.open("rb") as stream:
            for row in range(len(matrix)):
                stream.readinto(matrix[row, : row + 1].data)
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}. Give the prefix that the GRM's files share.") from error


def _read_text(path: Path, matrix: Floats32) -> Floats32:
    counts = np.empty(row_start(len(matrix)), dtype=np.float32)
    done = 0
    try:
        with pd.read_csv(path, sep=r"\s+", header=None, dtype=float, chunksize=_ENTRIES_AT_ONCE) as chunks:
            for chunk in chunks:
                first, second, count, value = chunk.to_numpy().T
                if not ((second >= 1) & (second <= first) & (first <= len(matrix))).all():
                    raise ValueError("it numbers people who are not in the .grm.id file")
                row, column = first.astype(np.intp) - 1, second.astype(np.intp) - 1
                if not np.array_equal(row_start(row) + column, np.arange(done, done + len(chunk))):
                    raise ValueError("its pairs are incomplete or out of order")
                matrix[row, column], counts[done : done + len(chunk)] = value, count
                done += len(chunk)
        if done != len(counts):
            raise ValueError(f"it has {done:,} lines where {len(matrix):,} people need {len(counts):,}")
    except TEXT_ERRORS as error:
        raise InputError(f"Can't read {path} as a GRM: {error}. Copy it and its .grm.id again.") from error
    return counts


def write_grm(grm: GRM, prefix: PathLike) -> tuple[Path, ...]:
    """Write a GRM in GCTA's format: all of its files, or none.

    Parameters
    ----------
    grm : GRM
        The files don't record its notes, or whether it is adjusted.
    prefix : path
        The start of the files' names.

    Returns
    -------
    tuple of Path
        PREFIX.grm.bin, .grm.N.bin (if the GRM has counts of SNPs) and .grm.id.

    Examples
    --------
    >>> grm = bmr.compute_grm(bmr.simulate.simulate_cohort(50, 200, random_seed=1).genotypes)
    >>> [path.name for path in bmr.write_grm(grm, "cohort")]
    ['cohort.grm.bin', 'cohort.grm.N.bin', 'cohort.grm.id']
    """
    matrix_path, counts_path, id_path = grm_output_paths(prefix)
    if grm.pair_counts is None and counts_path.exists():
        raise InputError(f"{counts_path} is from another GRM, and would pass for this one's. Remove it first.")
    paths = (matrix_path, id_path) if grm.pair_counts is None else (matrix_path, counts_path, id_path)
    with atomic_paths(*paths, inputs=grm.sources) as drafts:
        write_grm_files(grm, drafts[0], drafts[1], drafts[-1])
    return paths


def write_grm_files(grm: GRM, matrix_path: Path, counts_path: Path, id_path: Path) -> None:
    """Write straight to these paths, for callers who make the writing atomic."""
    write_columns(id_path, pd.DataFrame({"FID": grm.people.fid, "IID": grm.people.iid}))
    with matrix_path.open("wb", buffering=_ENTRIES_AT_ONCE) as stream:
        for row in range(len(grm)):
            stream.write(np.ascontiguousarray(grm.matrix[row, : row + 1], dtype=_ENTRY).data)
    if grm.pair_counts is not None:
        with counts_path.open("wb") as stream:
            for some in slices(len(grm.pair_counts), _ENTRIES_AT_ONCE):
                stream.write(np.ascontiguousarray(grm.pair_counts[some], dtype=_ENTRY).data)
