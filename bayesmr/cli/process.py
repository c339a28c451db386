"""The command as a process: being stopped, losing standard output, and living under ``ulimit``."""

import io
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from bayesmr.errors import InputError

_STOPPED_STATUS = 128
"""Shells report a command that a signal ended as this plus the signal's number."""
_BROKEN_PIPE_STATUS = 141
_GRACE_SECONDS = 3
"""For removing drafts and ending workers, once the command is told to stop."""
_LEAST_MEMORY = {"-v": 1_000_000, "-d": 500_000}
"""In kB, by ``ulimit``'s option: what the libraries reserve to fit a small model and report it, on one thread."""
_MEMORY_A_THREAD = 500_000
"""In kB. Each thread has its stack, and buffers in two copies of BLAS; most is left for the data."""
_M_ARENA_MAX = -8
"""From glibc's malloc.h."""


class _Stopped(BaseException):
    """Like KeyboardInterrupt, which click would answer with its own message and status."""


@contextmanager
def stopping_quietly() -> Iterator[None]:
    """Answer Ctrl-C, ``kill`` and a hang-up by cleaning up and ending, with one word and no traceback.

    A library that is being imported may turn the interruption into another error, print it or swallow it, and
    compiled code doesn't notice it. So standard error is closed at once, and a thread enforces the end.
    """
    received: list[int] = []

    def stop(number: int, _frame: object) -> None:
        if not received:
            received.append(number)
            with suppress(OSError):
                os.write(2, b"\nStopped.\n")
            _discard(2)
            raise _Stopped

    # The process that tidies up after stopped workers would otherwise complain of having to.
    os.environ["PYTHONWARNINGS"] = ",".join(filter(None, [os.environ.get("PYTHONWARNINGS"), "ignore:resource_tracker"]))
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, stop)
    try:
        if sys.platform != "win32":
            listening, ringing = os.pipe()
            os.set_blocking(ringing, False)
            signal.set_wakeup_fd(ringing)
            threading.Thread(target=_end_after_grace, args=[listening], daemon=True).start()
        yield
    finally:
        if received:
            sys.exit(_STOPPED_STATUS + received[0])


def _end_after_grace(signals: int) -> None:
    (number,) = os.read(signals, 1)
    time.sleep(_GRACE_SECONDS)
    os._exit(_STOPPED_STATUS + number)


def _discard(descriptor: int) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


class _Output(io.TextIOWrapper):
    """A standard stream that keeps its first error for later, and from then on discards what it is given."""

    error: OSError | None = None

    @classmethod
    def over(cls, stream: TextIO | None) -> _Output:
        if stream is None:  # It was closed from the start.
            return cls(io.BytesIO(), "utf-8", "backslashreplace")
        return cls(stream.buffer, stream.encoding, "backslashreplace", line_buffering=True)

    def write(self, text: str) -> int:
        with self._forgiving():
            super().write(text)
        return len(text)

    def flush(self) -> None:
        with self._forgiving():
            super().flush()

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.error = error
            _discard(self.fileno())


@contextmanager
def surviving_lost_output() -> Iterator[None]:
    """Go on to write the files though standard output is closed or full, and fail only at the end."""
    sys.stdout = output = _Output.over(sys.stdout)
    sys.stderr = _Output.over(sys.stderr)
    try:
        yield
    except SystemExit as ending:
        output.flush()
        if ending.code or output.error is None:
            raise
        if isinstance(output.error, BrokenPipeError):
            sys.exit(_BROKEN_PIPE_STATUS)
        sys.exit(f"Error: Can't write to standard output: {output.error.strerror}. Any files asked for were written.")


def output_is_lost() -> bool:
    """Whether nobody will see what is printed from now on."""
    return isinstance(sys.stdout, _Output) and sys.stdout.error is not None


def _memory_limits() -> dict[str, int]:
    """In kB, by ``ulimit``'s option."""
    if sys.platform != "linux":
        return {}
    import resource

    limits = {"-v": resource.getrlimit(resource.RLIMIT_AS)[0], "-d": resource.getrlimit(resource.RLIMIT_DATA)[0]}
    return {option: limit // 1024 for option, limit in limits.items() if limit != resource.RLIM_INFINITY}


def fit_memory_limit() -> None:
    """Under ``ulimit``, keep the libraries from reserving gigabytes that they don't use. Call it before they load.

    When a reservation fails, BLAS tries again for ever, and others abort.
    """
    if not (limits := _memory_limits()):
        return
    import ctypes

    spare = min(limit - _LEAST_MEMORY[option] for option, limit in limits.items())
    most = 1 + max(0, spare // _MEMORY_A_THREAD)
    asked = os.environ.get("OMP_NUM_THREADS", "")
    os.environ["OMP_NUM_THREADS"] = str(min(most, int(asked) if asked.isdecimal() else os.cpu_count() or 1))
    if (asked := os.environ.get("OPENBLAS_NUM_THREADS", "")).isdecimal():
        os.environ["OPENBLAS_NUM_THREADS"] = str(min(most, int(asked)))
    os.environ.update(ARROW_DEFAULT_MEMORY_POOL="system", MALLOC_ARENA_MAX="1")
    with suppress(AttributeError):  # glibc has read its variable already, and other C libraries have no arenas.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def check_memory_limit() -> None:
    """Refuse a ``ulimit`` under which the libraries may not load."""
    for option, limit in _memory_limits().items():
        if limit < (least := _LEAST_MEMORY[option]):
            raise InputError(
                f"ulimit {option} allows {limit:,} kB of memory, and bayesmr's libraries need {least:,} kB. Raise it, "
                f"as with ulimit {option} {least}, or ask the batch system for more."
            )
