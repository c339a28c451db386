"""The one parser of numbers as people and programs write them, and the codes that stand for a missing one."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesmr.arrays import Floats, Mask
from bayesmr.errors import InputError

type Missing = float | str | Sequence[float | str] | None
"""The numbers that stand for a missing value, or ``"none"`` if every number is real."""

MISSING_REMEDY = "If it is one, name it with --missing CODE (missing= in Python); if it is real, say --missing none."
MISSING_TEXT = frozenset({"", "na", "n/a", "#na", "#n/a", "nan", "-nan", "null", "<na>", "."})
# Among text, "-" is an allele and "none" a level.
_MISSING_NUMBER = MISSING_TEXT | {"-", "none"}
_USUAL_CODES = 10.0 ** np.arange(1, 10) - 1
_NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|[iI]nf(?:inity)?)"
_COMMA_GROUPS = r"[+-]?[1-9][0-9]{0,2}(?:,[0-9]{3})+"
_DOT_GROUPS = r"[+-]?[1-9][0-9]{0,2}(?:\.[0-9]{3})+(?:,[0-9]+)?"
_POWER_OF_TEN = r" ?[x\u00d7*] ?10\^?(?=[-+]?[0-9]+$)"
# Whole numbers this many times the size of those with three decimals show the dots to be separators: 892 and 1.116.
_UNDOTTED_FACTOR = 10
_VALUES_INSPECTED = 200
_DIGIT_GROUPS = r"[0-9]{1,3}(?:(?:[, '][0-9]{3})+|(?:\.[0-9]{3}){2,})"


class Parsed(NamedTuple):
    values: Floats
    """NaN where a cell is missing or unread."""
    unread: Mask
    problem: str = ""
    """What is wrong with the unread cells, and the remedy."""


def parse_numbers(cells: pa.Array, *, whole: bool = False, decimal_commas: bool = False) -> Parsed:
    """Read a column, with decimal commas and typographic signs.

    In ``whole`` numbers, 1,000 can only be a thousand. ``decimal_commas`` says that the file has them elsewhere.
    """
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        values = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
        if not (pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)) or not _may_be_grouped(values):
            return Parsed(values, np.zeros(len(cells), dtype=bool))
    text = cells.cast(pa.string()).to_pandas().str.strip()
    text = text.mask(text.str.lower().isin(_MISSING_NUMBER))
    if not (text.isna() | text.str.fullmatch(_NUMBER)).all():
        text = text.str.normalize("NFKC").str.replace("[\u2010-\u2013\u2212]", "-", regex=True)
        text = text.str.replace(_POWER_OF_TEN, "e", regex=True)
        if whole:
            text = text.mask(text.str.fullmatch(_DIGIT_GROUPS), text.str.replace(r"\D", "", regex=True))
    commas, dots = (text.str.contains(mark, regex=False) for mark in ",.")
    ambiguous = commas & text[commas].str.fullmatch(_COMMA_GROUPS).all()
    if dots.any() and text[dots].str.fullmatch(_DOT_GROUPS).all():
        sure = commas.any() or (text.str.count(r"\.") > 1).any()
        undotted = pd.to_numeric(text[~dots], errors="coerce").dropna().abs()
        small = undotted.nunique() > 1 and undotted.max() < 1000 and not sure
        larger = small and undotted.median() > _UNDOTTED_FACTOR * text[dots].astype(float).abs().median()
        if sure or (decimal_commas and (whole or larger)):
            text, ambiguous = text.str.replace(".", ""), pd.Series(False, text.index)
        elif decimal_commas or larger:
            ambiguous = dots
    text = text.str.replace(",", ".")
    readable = text.str.fullmatch(_NUMBER) & ~ambiguous
    values = text.where(readable).astype("float64").to_numpy()
    if ambiguous.any():
        problem = "could have a decimal mark or a thousands separator. Save the file with decimal points alone."
        return Parsed(values, ambiguous.to_numpy(), problem)
    unread = (text.notna() & ~readable).to_numpy()
    return Parsed(values, unread, "is not a number. Correct it, or write NA if it is missing.")


def has_decimal_commas(rows: Iterable[Sequence[str]]) -> bool:
    """Whether any of these cells is a number whose comma can't be separating thousands."""
    decimal = re.compile(rf"(?!{_COMMA_GROUPS}$)[+-]?[0-9]+,[0-9]+(?:[eE][+-]?[0-9]+)?")
    return any("," in cell and decimal.fullmatch(cell) for row in rows for cell in row)


def _may_be_grouped(values: Floats) -> bool:
    """A quick test that passes any column such as 892, 1.116, and few others."""
    some = np.minimum(np.abs(values[:_VALUES_INSPECTED]), 1000)
    return not ((some >= 1000) | ((some < 1) & (some > 0)) | (np.abs(some - np.round(some, 3)) > 1e-9)).any() and bool(
        (np.floor(values) < values).any()
    )


def missing_codes(missing: Missing) -> tuple[float, ...] | None:
    """The user's ``missing`` as numbers."""
    if missing is None:
        return None
    try:
        return tuple(float(code) for code in np.ravel(missing) if str(code).lower() != "none")
    except ValueError as error:
        raise InputError(f"missing is {missing!r}. Give numbers, such as -9, or 'none'.") from error


def without_codes(values: Floats, codes: Sequence[float] | None) -> Floats:
    """NaN in place of each code."""
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def likely_codes(values: Floats, apart: float) -> tuple[Mask, str]:
    """Each 9, -999 and the like that lies beyond the other values by over ``apart`` times their range, and why."""
    nines = np.isin(np.abs(values), _USUAL_CODES)
    if not nines.any() or len(others := np.unique(values[~nines & np.isfinite(values)])) < 2:
        return np.zeros_like(nines), ""
    beyond = np.maximum(values - others[-1], others[0] - values)
    problem = f"looks like a code for missing, as the other values run from {others[0]:g} to {others[-1]:g}."
    return nines & (beyond > apart * np.ptp(others)), f"{problem} {MISSING_REMEDY}"
