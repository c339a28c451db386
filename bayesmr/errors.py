"""The package's exceptions, and the wording of counts, lists and numbers in its messages."""

import math
from collections.abc import Callable, Iterable, Sequence


class BayesMRError(Exception):
    """Base of every error that bayesmr raises on purpose. The message says what to do.

    Examples
    --------
    >>> try:
    ...     bmr.load("absent.nc")
    ... except bmr.BayesMRError as error:
    ...     print(error)
    Can't read absent.nc: there is no such file. Check the path.
    """


class InputError(BayesMRError, ValueError):
    """A file, value or option that can't be used. It is also a ``ValueError``, and the command exits with status 2.

    Examples
    --------
    >>> bmr.Prior("Normal", 0, -1)
    Traceback (most recent call last):
    bayesmr.errors.InputError: In the prior Normal(mu=0, sigma=-1), sigma must be positive.
    """


class FitError(BayesMRError, RuntimeError):
    """Valid input for which no estimate could be computed. It is also a ``RuntimeError``, and the exit status is 1.

    Examples
    --------
    >>> model = bmr.MRModel(bmr.simulate.ldl_and_coronary_disease())
    >>> try:
    ...     fit = model.mle()
    ... except bmr.FitError:
    ...     fit = model.sample()
    """


def listing(items: Iterable[object], most: int = 5) -> str:
    """Name the first few items: ``a, b, c and 4 more``."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def counted(count: int, singular: str, plural: str | None = None) -> str:
    """``1 variant``, ``1,200 variants``."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def attempt[T](function: Callable[..., T], *arguments: object) -> T | BayesMRError:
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


def figure(value: float, digits: int = 3) -> str:
    """A number to three significant digits, for people to read."""
    if not math.isfinite(value):
        return "NA" if math.isnan(value) else f"{value:g}"
    if value == 0 or 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value:#.{digits}g}".removesuffix(".")
