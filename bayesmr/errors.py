"""The package's exceptions, and helpers for their messages."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any


class BayesMRError(Exception):
    """Base of every error that bayesmr raises on purpose. The message says what to do."""


class InputError(BayesMRError, ValueError):
    """A file, value or option that can't be used."""


class FitError(BayesMRError, RuntimeError):
    """Valid input for which no estimate could be computed."""


def listing(items: Iterable[object], most: int = 5) -> str:
    """Name the first few items: ``a, b, c and 4 more``."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def counted(count: int, singular: str, plural: str | None = None) -> str:
    """``1 variant``, ``1,200 variants``."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def attempt[T](function: Callable[..., T], *arguments: Any) -> T | BayesMRError:
    """The function's result, or its error as a value, so that one bad analysis doesn't end a batch."""
    try:
        return function(*arguments)
    except BayesMRError as error:
        return error
    except (ArithmeticError, LookupError, ValueError) as error:  # As linear algebra raises for degenerate data.
        return FitError(f"The computation broke down ({type(error).__name__}: {error}). Look for extreme values.")


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    """Refuse an option's value that is not one of ``choices``."""
    if value not in choices:
        raise InputError(f"{name} is {value!r}; choose one of {listing(choices, len(choices))}.")
