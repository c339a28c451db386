"""Work that is done once a machine, in a process of its own, where a crash does no harm."""

import gc
import hashlib
import os
import pickle
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

from bayesmr.errors import FitError, InputError
from bayesmr.files import atomic_paths
from bayesmr.progress import progress_bar

PROCESSOR_SETTINGS = ("NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "NUMBA_ENABLE_AVX")
"""The only ones of the user's Numba settings that a child process gets."""
_DIGEST_BYTES = 32
_LONGEST_WAIT = 45
"""Seconds to wait for another process's compiling. A shared disk may keep the lock of a job that has died."""
_failures: dict[str, str] = {}


class AcceleratorError(FitError):
    """The compiled backend can't run. Its message is a clause with no paths in it, since a result will hold it."""


@contextmanager
def failing_as(reason: str) -> Iterator[None]:
    """Around users' code and libraries' private interfaces, which may raise anything."""
    try:
        yield
    except AcceleratorError:
        raise
    except Exception as error:
        raise AcceleratorError(f"{reason} ({type(error).__name__})") from error


def cache_folder() -> Path:
    return Path(os.environ.get("BAYESMR_CACHE") or user_cache_path("bayesmr"))


def cache_key(identity: object) -> str:
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:24]


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    """What ``make`` returns. If it fails, this process doesn't try again, and the traceback is kept beside the code."""
    path = cache_folder() / f"{key}.code"
    if content := _read(path):
        return content
    if key in _failures:
        raise AcceleratorError(_failures[key])
    try:
        return _make_once(path, make)
    except AcceleratorError as error:
        _failures[key] = str(error)
        if _write(path.with_suffix(".log"), "".join(traceback.format_exception(error)).encode()):
            _failures[key] += f"; see {key}.log in bayesmr's cache folder"
        raise AcceleratorError(_failures[key]) from error


def apart[T](task: Callable[[], T], failure: str) -> T:
    """Run in a fresh process, so that the answer depends on nothing that this one has compiled or configured."""
    import cloudpickle

    with failing_as(failure), tempfile.TemporaryDirectory(prefix="bayesmr-") as folder:
        settings = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_") or k in PROCESSOR_SETTINGS}
        settings["PYTHONPATH"] = os.pathsep.join(sys.path)
        settings["PYTENSORRC"] = os.devnull
        settings["PYTENSOR_FLAGS"] = f"numba__cache=False,cxx=,base_compiledir={folder!r}"
        answer = Path(folder, "answer")
        command = [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()", str(answer)]
        done = subprocess.run(command, input=cloudpickle.dumps(task), env=settings, capture_output=True)
        if done.returncode:
            error = AcceleratorError(failure)
            error.add_note(f"Exit status {done.returncode}.\n{done.stderr.decode(errors='replace')}")
            raise error
        return pickle.loads(answer.read_bytes())


def _serve() -> None:
    gc.disable()  # Compiling makes millions of objects, which all last until this process ends.
    Path(sys.argv[1]).write_bytes(pickle.dumps(pickle.load(sys.stdin.buffer)()))


def _make_once(path: Path, make: Callable[[], bytes]) -> bytes:
    """Processes that want the same code wait for the first. Where the cache can't be written, each compiles."""
    from filelock import FileLock

    with progress_bar("Compiling the model; later runs skip this", 0, delay=0), ExitStack() as held:
        with suppress(OSError, NotImplementedError):  # The lock's timeout is an OSError.
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            held.enter_context(FileLock(path.with_suffix(".lock"), timeout=_LONGEST_WAIT))
        if content := _read(path):
            return content
        content = make()
        _write(path, hashlib.sha256(content).digest() + content)
        return content


def _read(path: Path) -> bytes | None:
    """None unless the file is there and whole: damaged machine code would crash, or compute something else."""
    with suppress(OSError):
        content = path.read_bytes()
        if hashlib.sha256(content[_DIGEST_BYTES:]).digest() == content[:_DIGEST_BYTES]:
            return content[_DIGEST_BYTES:]
    return None


def _write(path: Path, content: bytes) -> bool:
    try:
        with atomic_paths(path) as (draft,):
            draft.write_bytes(content)
    except InputError, OSError:
        return False
    return True
