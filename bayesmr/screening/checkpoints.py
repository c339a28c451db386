"""A log of finished analyses, from which a stopped screen resumes."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesmr import __version__
from bayesmr.errors import BayesMRError, InputError
from bayesmr.files import PathLike, check_output, sha256

type Row = dict[str, Any]

_HEADER = "bayesmr screen checkpoint 1\n"


def resume(
    path: PathLike,
    keys: Sequence[str],
    run: Callable[[list[int]], Iterable[tuple[int, Row | BayesMRError]]],
    *,
    inputs: Iterable[PathLike],
) -> Iterator[tuple[int, Row | BayesMRError]]:
    """Each analysis's position and row: from the log if its key is there, or else from ``run(positions)``.

    New rows join the log as they arrive. Errors don't, so that those analyses are tried again.
    """
    check_output(path, inputs=inputs)
    done = _read(path)
    yield from ((position, done[key]) for position, key in enumerate(keys) if key in done)
    for position, row in run([position for position, key in enumerate(keys) if key not in done]):
        if not isinstance(row, BayesMRError):
            _append(path, json.dumps([keys[position], row]))
        yield position, row


def fingerprint(*values: Any) -> str:
    """A hash of settings and data, and of this version. A file stands for its contents."""
    digest = hashlib.sha256(__version__.encode())
    for piece in _pieces(values):
        digest.update(piece.encode(errors="backslashreplace") + b"\0" if isinstance(piece, str) else piece)
    return digest.hexdigest()[:32]


def _pieces(value: Any) -> Iterator[Any]:
    if isinstance(value, pd.DataFrame | pd.Series):
        yield value.to_csv()
    elif isinstance(value, np.ndarray) and value.dtype.kind in "fiub":
        yield from (f"{value.dtype} {value.shape}", np.ascontiguousarray(value))
    elif isinstance(value, str | os.PathLike) and os.path.isfile(value):  # noqa: PTH113 - any text may come here
        yield sha256(value)
    elif isinstance(value, Mapping):
        yield from _pieces(sorted(value.items()))
    elif dataclasses.is_dataclass(value):
        yield from _pieces([getattr(value, field.name) for field in dataclasses.fields(value)])
    elif isinstance(value, list | tuple):
        yield f"{len(value)} items"
        for item in value:
            yield from _pieces(item)
    else:
        yield repr(value.tolist() if isinstance(value, np.ndarray | pd.Index) else value)


def _read(path: PathLike) -> dict[str, Row]:
    text = Path(path).read_text(encoding="utf-8", errors="replace") if Path(path).exists() else ""
    if not _HEADER.startswith(text[: len(_HEADER)]):
        raise InputError(f"{path} is not a screen's checkpoint, so it won't be written to. Choose another name.")
    done = {}
    for line in text.splitlines()[1:]:
        with suppress(ValueError, TypeError):
            key, row = json.loads(line)
            done[key] = row
    return done


def _append(path: PathLike, line: str) -> None:
    try:
        with Path(path).open("a", encoding="utf-8") as log:
            # What a stopped run left unfinished is closed first: the header, or else a line.
            log.write((_HEADER[log.tell() :] or "\n") + line)
    except OSError as error:
        raise InputError(f"Can't write {path}: {error.strerror}. Mend that and run again to resume.") from error
