"""Safe writing, and fingerprints of inputs."""

import hashlib
import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bayesmr.errors import InputError

type PathLike = str | os.PathLike[str]

_NEVER_WRITTEN = (".pdf", ".doc", ".docx", ".xls", ".xlsx", ".ods", ".parquet", ".zip")


def check_output(path: PathLike, *, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse an output path that can't be written or is one of ``inputs``. Call it before long work."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"Can't write {path}: it is a folder. Give a file name.")
    if not target.parent.is_dir():
        raise InputError(f"Can't write {path}: the folder {target.parent} does not exist. Create it first.")
    if target.exists() and any(Path(source).exists() and target.samefile(source) for source in inputs):
        raise InputError(f"Won't write over {path}: it is an input of this analysis. Choose another name.")
    if target.suffix.lower() in _NEVER_WRITTEN:
        raise InputError(
            f"Can't write {path} in the format that its name implies. End a table's name with .csv or .tsv, and a "
            "report's with .html, which a browser can print to PDF."
        )


@contextmanager
def atomic_paths(*paths: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[list[Path]]:
    """Yield temporary paths that replace ``paths`` only once the whole block has succeeded."""
    inputs = list(inputs)
    for path in paths:
        check_output(path, inputs=inputs)
    targets = [Path(path) for path in paths]
    drafts = [target.with_name(f".{secrets.token_hex(4)}.{target.name}") for target in targets]
    try:
        yield drafts
        for draft, target in zip(drafts, targets, strict=True):
            draft.replace(target)
    except OSError as error:
        raise InputError(f"Can't write {paths[0]}: {error.strerror or error}. Nothing was changed.") from error
    finally:
        for draft in drafts:
            draft.unlink(missing_ok=True)


def write_text(path: PathLike, text: str, *, inputs: Iterable[PathLike] = ()) -> None:
    """Write UTF-8 text atomically, compressed if the name says so."""
    from xopen import xopen

    with atomic_paths(path, inputs=inputs) as (draft,), xopen(draft, "wb", threads=0) as stream:
        stream.write(text.encode())


def beside(path: PathLike, kind: str) -> Path:
    """``table.kind.csv`` for ``table.csv``, and likewise for ``table.csv.gz``."""
    plain = Path(os.fspath(path).removesuffix(".gz"))
    return plain.with_name(f"{plain.stem}.{kind}{Path(path).name.removeprefix(plain.stem)}")


def is_empty_file(source: object) -> bool:
    """A pipeline that finds nothing to remove writes an empty list."""
    return isinstance(source, str | os.PathLike) and Path(source).is_file() and not Path(source).stat().st_size


def sha256(path: PathLike) -> str:
    """The file's SHA-256, as hexadecimal text."""
    with Path(path).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def hashes_by_name(paths: Sequence[Path]) -> dict[str, str]:
    """Each file's SHA-256 by its name, numbered where two share one. Folders are left out, since results are shared."""
    names = [path.name for path in paths]
    return {
        name if names.count(name) == 1 else f"{name} ({names[: place + 1].count(name)})": sha256(path)
        for place, (name, path) in enumerate(zip(names, paths, strict=True))
    }
