"""One table of a meta-analysis, in our columns."""

import numpy as np
import pandas as pd

from bayesmr.errors import InputError, listing
from bayesmr.mr.data.rows import ALIASES, SUMMARY_ROWS, Rows, of_trait
from bayesmr.mr.data.trait_alleles import trait_signs
from bayesmr.mr.data.types import NUMBERS
from bayesmr.tables.table import Table, column_key

_SIDES, _ALLELES = ("exposure", "outcome"), ("effect_allele", "other_allele")
_EFFECT_ALLELES = [*ALIASES["effect_allele"], *of_trait("effect_allele", "outcome")]
_VAGUE_ALLELES = [name + side for name in ("a1", "allele1", "alt", "allele") for side in ("", "_exposure", "_outcome")]
ONLY_VARIANT = "the variant"


def study_rows(table: Table, study: str | None) -> tuple[Rows, pd.DataFrame]:
    """All the rows, with ``usable`` and ``logged`` (from odds ratios). ``study`` names a table with no such column."""
    rows = Rows.of(table)
    studies = np.full(len(table), study, dtype=object)
    if study is None or table.find("study"):
        studies = table.text(table.require("study"))
        rows.refuse(table.require("study"), studies == "", "names no study. Fill it in or remove the row.")
    if variant_column := table.find(*ALIASES["variant"]):
        rows.refuse(variant_column, table.text(variant_column) == "", "names no variant. Fill it in or remove the row.")
    variants = rows.names if variant_column else ONLY_VARIANT
    columns = {"study": studies, "variant": variants, "place": [table.where(line) for line in table.cells.index]}
    rows.drop(np.array([name.casefold() in SUMMARY_ROWS for name in studies], dtype=bool), "it sums up the studies")
    (exposure, outcome), logged = _sides(rows)
    rows.drop(np.isnan(exposure[0]) & np.isnan(outcome[0]), "it has no estimate with a standard error")
    if not table.find(*_EFFECT_ALLELES) and (vague := table.find(*_VAGUE_ALLELES)):
        raise InputError(
            f"{table.name} has the column {vague!r}, which doesn't say which allele the estimates are for. Name the "
            "allele columns effect_allele and other_allele, so that the studies can be aligned."
        )
    effect, other, frequency = *(rows.alleles(*ALIASES[name]) for name in _ALLELES), rows.extra(*ALIASES["eaf"])
    outcome[0] *= (signs := trait_signs(rows, "outcome", effect, other, frequency))
    for name, own in zip(_ALLELES, (effect, other), strict=True):
        columns[name] = np.where(effect == "", rows.alleles(*of_trait(name, "outcome")), own)
    outcome_frequency = 0.5 + signs * (rows.extra(*of_trait("eaf", "outcome")) - 0.5)
    columns["eaf"] = np.where(np.isnan(frequency), outcome_frequency, frequency)
    columns |= dict(zip(NUMBERS, [*exposure, *outcome], strict=True))
    columns["rho"] = np.where(np.isnan(rows.numbers("rho")), np.nan, rows.rho(None))
    return rows, pd.DataFrame(columns).assign(usable=rows.keep, logged=logged & ~np.isnan(outcome[0]))


def _sides(rows: Rows) -> tuple[np.ndarray, bool]:
    """The exposure's and the outcome's estimates and standard errors, or NaN; and whether the outcome's were logged."""
    table, sides = rows.table, np.full((2, 2, len(rows.table)), np.nan)
    if role_column := table.find("role"):
        roles = np.array([role.lower() for role in table.text(role_column)])
        rows.refuse(role_column, ~np.isin(roles, _SIDES), "should be exposure or outcome.")
        return np.where((roles == np.array(_SIDES)[:, None])[:, None], rows.association(["beta"], ["se"]), sides), False
    names = [[*ALIASES[f"beta_{side}"], f"or_{side}", *ALIASES[f"se_{side}"]] for side in _SIDES]
    given = [place for place in (0, 1) if table.find(*names[place])]
    if len(given) == 1:
        _refuse_unread_estimates(table, _SIDES[given[0]], _SIDES[1 - given[0]])
    logged = [False, False]
    for place in given or [0]:
        side = _SIDES[place]
        sides[place, 0], sides[place, 1], logged[place] = rows.side(side)
        half = rows.keep & np.isnan(sides[place, 0]) & ~np.isnan(rows.numbers(*names[place]))
        rows.reasons += [
            (name, f"its {side} estimate has no standard error, so that side went") for name in rows.names[half]
        ]
    return sides, logged[1]


def _refuse_unread_estimates(table: Table, side: str, lacking: str) -> None:
    """A study may lack a side, but not through misnamed columns."""
    words = {column: set(column_key(column).split("_")) for column in table.cells.columns}
    estimates, errors = (
        [column for column, found in words.items() if found & kind and side not in found]
        for kind in ({"beta", "or", "odds"}, {"se", "l95"})
    )
    if estimates and errors:
        raise InputError(
            f"{table.name} has no {lacking} estimates, but has the columns {listing(estimates + errors)}. If they "
            f"are the {lacking}'s, give them as beta_{lacking} (or or_{lacking}) and se_{lacking}; if not, remove them."
        )
