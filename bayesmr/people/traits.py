"""A person table's column as a trait: quantitative, or cases and controls in any of the usual codings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats, Mask
from bayesmr.errors import InputError, counted, listing
from bayesmr.people.tables import PersonTable

_CONTROL_WORDS = {"control", "controls", "unaffected", "no", "false"}
_CASE_WORDS = {"case", "cases", "affected", "yes", "true"}
_USUAL_CODINGS = ({0, 1}, {1, 2})
_PLINK_CODING = {0, 1, 2}
"""Missing, control and case."""
_MOST_ZEROS_A_CASE = 5
"""With more, a column of 0, 1 and 2 is likelier to be coded 0/1, with a few stray 2s."""


@dataclass(frozen=True, eq=False)
class Trait:
    """One value a person, NaN where missing. A binary trait is 1 for cases and 0 for controls."""

    name: str
    values: Floats
    binary: bool
    notes: tuple[str, ...] = ()
    table: PersonTable | None = None
    """Where it was read."""
    stated_type: str | None = None

    def on_observed_scale(self, kept: Mask) -> bool:
        """Whether it has two values among these people, and the user hasn't called it quantitative."""
        return self.stated_type != "quantitative" and len(np.unique(self.values[kept])) == 2


def read_trait(table: PersonTable, trait: str | int | None = None, *, disease: bool = False) -> Trait:
    """Read the trait of an analysis that has one. A ``disease`` must be binary."""
    check_case(table, [trait])
    return code_trait(table, trait, disease=disease)


def read_traits(table: PersonTable, traits: Sequence[str | int | None]) -> list[Trait]:
    """Read the traits of an analysis that has several."""
    check_case(table, traits)
    return [code_trait(table, trait) for trait in traits]


def case_marker(table: PersonTable, column: str) -> str | float | None:
    """The user's ``case`` as this column spells it; None if it doesn't apply to the column.

    It applies to every trait that has two groups and holds that value. The other traits are read as without it.
    """
    case = table.coding.case
    if case is None or not has_two_groups(table, column):
        return None
    values = _numbers_or_words(table, column)
    marker = pd.to_numeric(case, errors="coerce") if values.dtype == float else str(case).casefold()
    return marker if (values == marker).any() else None


def check_case(table: PersonTable, traits: Iterable[str | int | None]) -> None:
    """Refuse a ``case`` that applies to none of an analysis's traits."""
    columns = [table.column(trait) for trait in traits]
    if table.coding.case is None or any(case_marker(table, column) is not None for column in columns):
        return
    found = _shown(_numbers_or_words(table, columns[-1]))
    raise InputError(
        f"--case {table.coding.case} marks the cases of no binary trait: {table.where(columns[-1])} holds {found}. "
        "Give one of a binary trait's two values, or leave it out."
    )


def has_two_groups(table: PersonTable, column: str) -> bool:
    """Whether a column may be cases and controls: it has two values, or PLINK's 0, 1 and 2."""
    if table.trait_type(column) == "quantitative":
        return False
    try:
        found = set(_numbers_or_words(table, column).dropna())
    except InputError:  # `code_trait` reports it, for this trait alone.
        return False
    return len(found) == 2 or found == _PLINK_CODING


def code_trait(table: PersonTable, trait: str | int | None, *, disease: bool = False) -> Trait:
    """One column as a trait. Unless the user says otherwise, 0/1, 1/2 and words such as case/control are binary."""
    column = table.column(trait)
    name, where, stated = table.trait_name(column), table.where(column), table.trait_type(column)
    if disease and stated == "quantitative":
        raise InputError(f"{name} has a prevalence, which is for a binary trait. Leave out that or its --trait-type.")
    values, case = _numbers_or_words(table, column), case_marker(table, column)
    found, notes = set(values.dropna()), table.missing_notes(column, values.isna().to_numpy(), name)
    binary = disease or stated == "binary" or case is not None

    if stated != "quantitative" and found == _PLINK_CODING:
        if case is None:
            _check_plink_coding(values, where, binary=binary, zeros_are_real=table.coding.missing is not None)
        zeros = counted(int((values == 0).sum()), "person", "people")
        notes += (f"In {name}, 0 means missing among 1s and 2s, as in PLINK ({zeros}).",)
        values, found = values.mask(values == 0), {1, 2}
    usual = {max(found)} if found in _USUAL_CODINGS else found & _CASE_WORDS
    recognised = found in _USUAL_CODINGS or (bool(found) and found <= _CONTROL_WORDS | _CASE_WORDS)
    if stated == "quantitative" or not (binary or recognised):
        numbers = values.to_numpy() if values.dtype == float else table.numbers(column)  # It refuses the words.
        return Trait(name, numbers, False, notes, table, stated)
    if not recognised and len(found) != 2:
        raise InputError(f"{where} must hold cases and controls, but it has {_shown(values)}. Choose a binary trait.")
    if case not in found and (case is not None or not recognised):
        raise InputError(f"{where} holds {_shown(values)}. Say which of them is the case with --case.")
    if recognised and case is not None and case not in usual:
        notes += (f"In {name}, {table.coding.case} marks a case, as --case says; it usually marks a control.",)
    is_case = values.isin(usual if case is None else {case})
    return Trait(name, np.where(values.isna(), np.nan, is_case), True, notes, table, stated)


def _numbers_or_words(table: PersonTable, column: str) -> pd.Series:
    """Numbers; or, if the column holds words for two groups, those in lower case."""
    try:
        return pd.Series(table.numbers(column))
    except InputError:
        words = pd.Series(table.levels(column), dtype="str").str.casefold()
        found = set(words) - {""}
        two_words = len(found) == 2 and any(map(str.isalpha, "".join(found)))
        if not found or not (two_words or found <= _CONTROL_WORDS | _CASE_WORDS):
            raise
        return words.mask(words == "")


def _check_plink_coding(values: pd.Series, where: str, *, binary: bool, zeros_are_real: bool) -> None:
    """Refuse to take 0 for missing among 1s and 2s where that is in doubt."""
    zeros, twos = int((values == 0).sum()), int((values == 2).sum())
    if not binary:
        raise InputError(
            f"{where} holds 0, 1 and 2: either PLINK's missing, control and case, or a count. Say which with "
            "--trait-type binary or --trait-type quantitative (trait_type= in Python)."
        )
    if zeros_are_real or zeros > _MOST_ZEROS_A_CASE * twos:
        raise InputError(
            f"{where} holds 0 for {zeros:,} people, 1, and 2 for only {twos:,}. If it is coded 0/1, look for errors "
            "in the 2s. If 0 means missing and 2 a case, as in PLINK, say --case 2."
        )


def _shown(values: pd.Series) -> str:
    found = sorted(set(values.dropna()))
    return listing(value if isinstance(value, str) else f"{value:g}" for value in found) or "no values"
