"""One table of a meta-analysis, in our columns."""

import numpy as np
import pandas as pd

from bayesmr.errors import InputError, listing
from bayesmr.mr.data.alleles import VAGUE_ALLELES
from bayesmr.mr.data.estimates import Estimates, Overrides, TraitColumns, estimate_names, read_estimate
from bayesmr.mr.data.rows import SIDES, VARIANT_NAMES, Rows
from bayesmr.sumstats.columns import ESTIMATES, column_names, of_trait, traits_with
from bayesmr.tables.table import Table

ONLY_VARIANT = "the variant"


def study_table(table: Table, study: str | None, overrides: Overrides) -> tuple[Rows, pd.DataFrame]:
    """The usable rows, each with its place in the table as ``row``. ``study`` names a table with no such column."""
    column = table.require("study") if study is None else table.find("study")
    studies = table.text(column) if column else np.full(len(table), study, dtype=object)
    rows = Rows.of(table, studies)
    for name, what in (column, "study"), (table.find(*VARIANT_NAMES), "variant"):
        if name:
            rows.refuse(name, table.text(name) == "", f"names no {what}. Fill it in or remove the row.")
    read = _by_role(rows, overrides) if table.find("role") else _by_side(rows, overrides)
    rows.drop(np.isnan(read[0].beta) & np.isnan(read[1].beta), "it has no estimate with a standard error")
    found = Estimates.aligned(rows, SIDES, read, overrides)
    vague = table.find(*VAGUE_ALLELES, *(name for side in SIDES for name in of_trait(VAGUE_ALLELES, side)))
    if vague and (found.alleles.effect == "").all():
        raise InputError(
            f"{table.name} has the column {vague!r}, which doesn't say which allele the estimates are for. Name the "
            "allele columns effect_allele and other_allele, so that the studies can be aligned."
        )
    columns = {"study": studies, "variant": rows.names if rows.named else ONLY_VARIANT, "row": np.arange(len(table))}
    columns |= dict(zip(("effect_allele", "other_allele", "eaf"), found.alleles, strict=True))
    for side, beta, se, sign, estimate in zip(SIDES, found.beta, found.se, found.signs, read, strict=True):
        logged = estimate.logged & ~np.isnan(beta)
        columns |= {f"beta_{side}": beta, f"se_{side}": se, f"sign_{side}": sign, f"logged_{side}": logged}
    return rows, pd.DataFrame(columns).assign(rho=rows.rho())[rows.keep]


def _by_role(rows: Rows, overrides: Overrides) -> list[TraitColumns]:
    """From one estimate a row, with the column ``role``."""
    roles = np.array([role.lower() for role in rows.text("role")])
    rows.refuse(rows.table.require("role"), ~np.isin(roles, SIDES), "should be exposure or outcome.")
    return [read_estimate(rows, None, ratios=overrides.are_ratios(side), among=roles == side) for side in SIDES]


def _by_side(rows: Rows, overrides: Overrides) -> list[TraitColumns]:
    """From paired columns, of which a study may lack one pair, but not through misnaming it."""
    table, read = rows.table, []
    given = [side for side in SIDES if table.find(*estimate_names(side), *column_names("se", side))]
    for side in SIDES:
        if side in given or not given:
            read.append(read_estimate(rows, side, ratios=overrides.are_ratios(side)))
            half = np.isnan(read[-1].beta) & ~np.isnan(rows.numbers(read[-1].column))
            rows.record(half, f"its {side} estimate has no standard error, so that side went")
        else:
            _refuse_unread_estimates(table, side)
            read.append(TraitColumns(np.full(len(table), np.nan), np.full(len(table), np.nan), "", False))
    return read


def _refuse_unread_estimates(table: Table, lacking: str) -> None:
    estimates, errors = (
        [name for role in roles for name in column_names(role)] for roles in (ESTIMATES, ("se", "lower"))
    )
    for trait in [None, *(trait for trait in traits_with(table.cells.columns, errors) if trait not in SIDES)]:
        columns = [table.find(*(of_trait(names, trait) if trait else names)) for names in (estimates, errors)]
        if all(columns):
            raise InputError(
                f"{table.name} has no {lacking} estimates, but has the columns {listing(columns)}. If they are the "
                f"{lacking}'s, give them as beta_{lacking} (or or_{lacking}) and se_{lacking}; if not, remove them."
            )
