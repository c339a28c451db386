"""GCTA's GRM files: .grm.bin, .grm.N.bin and .grm.id, and the older .grm.gz. PLINK's .rel files are read too."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from math import isqrt
from pathlib import Path

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats32
from bayesmr.errors import InputError
from bayesmr.files import PathLike, atomic_paths
from bayesmr.genotypes.grm.matrix import GRM, WITHOUT_A_GRM, grm_size
from bayesmr.genotypes.grm.plink import read_rel
from bayesmr.genotypes.grm.triangle import mirror_lower, row_start
from bayesmr.genotypes.io.dataset import slices
from bayesmr.genotypes.io.lists import TEXT_ERRORS, read_columns, write_columns
from bayesmr.memory import require_memory
from bayesmr.people.ids import as_people

_ENTRY = np.dtype("<f4")
_ENTRIES_AT_ONCE = 2**20
_ADJUSTED = "bayesmr has adjusted this GRM for its number of SNPs. The SHA-256 of its diagonal is"


def grm_output_paths(prefix: PathLike, *, counts: bool = True, adjusted: bool = False) -> list[Path]:
    """The matrix, counts and ID files of a prefix, and the mark of an adjusted GRM."""
    endings = {"bin": True, "N.bin": counts, "id": True, "adjusted": adjusted}
    return [Path(f"{prefix}.grm.{ending}") for ending, wanted in endings.items() if wanted]


def grm_companions(prefix: PathLike) -> dict[Path, str]:
    """The files that only some GRMs have, each with some text from its first line."""
    marks = {"grm.adjusted": _ADJUSTED, "grm.left_out.tsv": "reason", "eigenvec": "FID\tIID\tPC1", "eigenval": ""}
    return {Path(f"{prefix}.{ending}"): mark for ending, mark in marks.items()}


def find_grm(name: PathLike) -> Path | None:
    """The .grm.id or .rel.id file of a GRM, where the name of any of its files may stand for their prefix."""
    stem = re.sub(r"(\.grm|\.rel)(\.bin|\.N\.bin|\.id|\.gz|\.zst)?$", r"\1", str(name))
    found = [Path(f"{name}.grm.id"), Path(f"{name}.rel.id"), Path(f"{stem}.id")]
    return next((path for path in found if path.name.endswith((".grm.id", ".rel.id")) and path.exists()), None)


def read_grm(prefix: PathLike) -> GRM:
    """Read a GRM written by bayesmr, GCTA, PLINK or LDAK.

    Parameters
    ----------
    prefix : path
        What the files' names share, or any one of them: .grm.id, with .grm.bin (and .grm.N.bin, if there is one),
        .grm.gz or .grm; or .rel.id, with what PLINK's ``--make-rel`` wrote, of any shape and precision.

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
    if (id_path := find_grm(prefix)) is None:
        raise InputError(f"Can't find {prefix}.grm.id or {prefix}.rel.id. Give the prefix that the GRM's files share.")
    cells = read_columns(id_path, ["IID"], ["FID", "IID"]).cells
    people = as_people(cells[cells.columns.intersection(["FID", "IID"])], str(id_path))
    needed = grm_size(len(people), counts=False)
    require_memory(needed, f"The GRM of the {len(people):,} people in {id_path}", WITHOUT_A_GRM)
    matrix = np.empty((len(people), len(people)), dtype=_ENTRY)
    stem, counts = id_path.with_suffix(""), None
    if stem.suffix == ".rel":
        paths = [read_rel(stem, Path(prefix), matrix)]
    else:
        counts, paths = _read_gcta(stem, matrix)
    for row in range(len(people)):
        if not np.isfinite(matrix[row, : row + 1]).all():
            other = int(np.argmin(np.isfinite(matrix[row, : row + 1])))
            raise InputError(
                f"{paths[0]} has {matrix[row, other]} for {people.labels[row]} and {people.labels[other]}, who may "
                "have no called SNP in common. Remove people with few calls, and compute the GRM again."
            )
    mirror_lower(matrix)
    grm = GRM(matrix, people, counts, sources=tuple(path.resolve() for path in (*paths, id_path)))
    mark = Path(f"{stem}.adjusted")
    if mark.is_file() and mark.read_bytes().split() == _mark(grm).split():
        note = "The GRM was adjusted for its number of SNPs before it was written."
        return replace(grm, adjusted=True, notes=(note,), sources=(*grm.sources, mark.resolve()))
    return grm


def _mark(grm: GRM) -> bytes:
    """GCTA's files have no room for this. The hash keeps it from applying to another GRM of the same name."""
    return f"{_ADJUSTED} {hashlib.sha256(grm.matrix.diagonal().astype(_ENTRY).tobytes()).hexdigest()}\n".encode()


def _read_gcta(stem: Path, matrix: Floats32) -> tuple[Floats32 | None, list[Path]]:
    """Fill the lower triangle. Gives the counts of SNPs, and the files read."""
    binary, counts = Path(f"{stem}.bin"), Path(f"{stem}.N.bin")
    as_text = [path for path in (Path(f"{stem}.gz"), stem) if path.is_file()]
    if as_text and not binary.exists():
        return _read_text(as_text[0], matrix), as_text[:1]
    _read_binary(binary, matrix)
    if not counts.exists():
        return None, [binary]
    _check_size(counts, len(matrix))
    return np.asarray(np.memmap(counts, dtype=_ENTRY, mode="r")), [binary, counts]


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
        The files don't record its notes.
    prefix : path
        The start of the files' names.

    Returns
    -------
    tuple of Path
        PREFIX.grm.bin, .grm.N.bin (if the GRM has counts of SNPs) and .grm.id; and, if it is adjusted, .grm.adjusted,
        from which `read_grm` knows that.

    Examples
    --------
    >>> grm = bmr.compute_grm(bmr.simulate.simulate_cohort(50, 200, random_seed=1).genotypes)
    >>> [path.name for path in bmr.write_grm(grm, "cohort")]
    ['cohort.grm.bin', 'cohort.grm.N.bin', 'cohort.grm.id']
    """
    if grm.pair_counts is None and (counts_path := grm_output_paths(prefix)[1]).exists():
        raise InputError(f"{counts_path} is from another GRM, and would pass for this one's. Remove it first.")
    paths = grm_output_paths(prefix, counts=grm.pair_counts is not None, adjusted=grm.adjusted)
    with atomic_paths(*paths, inputs=grm.sources, companions=grm_companions(prefix)) as drafts:
        write_grm_files(grm, drafts)
    return tuple(paths)


def write_grm_files(grm: GRM, paths: Sequence[Path]) -> list[Path]:
    """Write straight to drafts of the `grm_output_paths`. Gives any paths that follow those."""
    remaining = iter(paths)
    with next(remaining).open("wb", buffering=_ENTRIES_AT_ONCE) as stream:
        for row in range(len(grm)):
            stream.write(np.ascontiguousarray(grm.matrix[row, : row + 1], dtype=_ENTRY).data)
    if grm.pair_counts is not None:
        with next(remaining).open("wb") as stream:
            for some in slices(len(grm.pair_counts), _ENTRIES_AT_ONCE):
                stream.write(np.ascontiguousarray(grm.pair_counts[some], dtype=_ENTRY).data)
    write_columns(next(remaining), pd.DataFrame({"FID": grm.people.fid, "IID": grm.people.iid}))
    if grm.adjusted:
        next(remaining).write_bytes(_mark(grm))
    return list(remaining)
