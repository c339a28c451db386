"""A person table's column as a trait: quantitative, or cases and controls in any of the usual codings."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesmr.errors import InputError, counted, listing
from bayesmr.people.tables import PersonTable

_CONTROL_WORDS = {"control", "controls", "unaffected", "no", "false"}
_CASE_WORDS = {"case", "cases", "affected", "yes", "true"}


@dataclass(frozen=True, eq=False)
class Trait:
    """One value a person, NaN where missing. A binary trait is 1 for cases and 0 for controls."""

    name: str
    values: NDArray[np.float64]
    binary: bool
    notes: tuple[str, ...] = ()


def read_trait(
    table: PersonTable, trait: str | int | None = None, *, disease: bool = False, case: str | float | None = None
) -> Trait:
    """Read one column as a trait.

    0/1, PLINK's 1/2, and words such as case/control are binary. With ``disease``, or with ``case`` (the value that
    marks a case), the trait must be binary, and a 0 among 1s and 2s is missing, as in PLINK.
    """
    column = table.column(trait)
    name = column if table.has_header else f"trait {table.columns.index(column) + 1}"
    where = f"{table.table.name}, column {column!r}"
    with suppress(InputError):  # Numbers are the usual case, and far quicker to read than words.
        if case is None:
            return code_trait(table.numbers(column), name, where, disease=disease)
    words = pd.Series(table.levels(column), dtype="str").str.casefold()
    found = set(words) - {""}
    if found and found <= _CONTROL_WORDS | _CASE_WORDS and case is None:
        return Trait(name, np.where(words == "", np.nan, words.isin(_CASE_WORDS)), binary=True)
    if case is not None and len(found) == 2 and str(case).casefold() in found:
        return Trait(name, np.where(words == "", np.nan, words == str(case).casefold()), binary=True)
    if (disease or case is not None) and len(found) == 2 and pd.to_numeric(words, errors="coerce").isna().all():
        raise InputError(f"{where} holds {listing(sorted(found))}. Say which is the case with --case.")
    return code_trait(table.numbers(column), name, where, disease=disease, case=case)


def read_one_of_several(
    table: PersonTable, trait: str | int | None, *, disease: bool = False, case: str | float | None = None
) -> Trait:
    """Like `read_trait`, but ``case`` is for the diseases alone: other traits may be measurements."""
    measurement = case is not None and not disease and len(set(table.levels(table.column(trait))) - {""}) > 3
    return read_trait(table, trait, disease=disease, case=None if measurement else case)


def code_trait(
    values: NDArray[np.float64], name: str, where: str, *, disease: bool = False, case: str | float | None = None
) -> Trait:
    """Apply `read_trait`'s rules to numbers; ``where`` names their origin in messages."""
    found = np.unique(values[~np.isnan(values)]).tolist()
    shown = listing(f"{value:g}" for value in found)
    disease = disease or case is not None
    notes: tuple[str, ...] = ()
    if found == [0, 1, 2]:
        if not disease:
            raise InputError(
                f"{where} holds 0, 1 and 2: either PLINK's missing, control and case, or a count. For a disease, give "
                "--prevalence or --case 2, or write NA for 0; for a count, add 1 to every value."
            )
        zeros, twos = int(np.sum(values == 0)), int(np.sum(values == 2))
        if case is None and zeros > 5 * twos:
            raise InputError(
                f"{where} holds 0 for {zeros:,} people, 1, and 2 for only {twos:,}. If it is coded 0/1, correct the "
                "2s. If 0 means missing and 2 a case, as in PLINK, say --case 2."
            )
        notes = (f"In {name}, 0 means missing among 1s and 2s, as in PLINK ({counted(zeros, 'person', 'people')}).",)
        values, found = np.where(values == 0, np.nan, values), [1, 2]
    if case is None and found in ([0, 1], [1, 2]):
        case = found[1]
    if case is None and not disease:
        return Trait(name, values, binary=False)
    if len(found) != 2:
        raise InputError(
            f"{where} must hold cases and controls, but it has {shown or 'no values'}. Code it 0/1 or 1/2."
        )
    marker = pd.to_numeric(case, errors="coerce")
    if marker not in found:
        raise InputError(f"{where} holds {shown}. Say which of them is the case with --case, or code it 0/1 or 1/2.")
    return Trait(name, np.where(np.isnan(values), np.nan, values == marker), binary=True, notes=notes)
