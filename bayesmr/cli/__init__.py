"""The command line: options in, a library call, text or JSON out."""

import sys
from types import TracebackType

_show_error = sys.excepthook


def _unless_ctrl_c(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    """For the moment in which the command is still being imported, before `process` takes over."""
    if not issubclass(kind, KeyboardInterrupt):
        _show_error(kind, error, traceback)


sys.excepthook = _unless_ctrl_c
