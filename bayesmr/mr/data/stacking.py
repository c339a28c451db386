"""Refusing a table that stacks several exposures or outcomes."""

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats, Mask, Texts
from bayesmr.errors import InputError, listing
from bayesmr.mr.data.rows import Rows
from bayesmr.sumstats.stacking import effects_differ, label_columns, lists_genes, recur_under_labels, trait_columns


def refuse_named_stacks(rows: Rows, among: Mask | bool = True) -> None:
    """By the columns whose names say that they name traits."""
    for column in trait_columns(rows.table.cells.columns):
        names = rows.table.text(column)[rows.keep & among]
        if len({name.casefold() for name in names} - {""}) > 1:
            raise _stacked(rows, column, names)


def refuse_labelled_stacks(rows: Rows, x: Floats, y: Floats, sy: Floats, *, has_ld: bool = False) -> None:
    """By any other column of words, within a study. Variants with an LD matrix may well be grouped by their loci."""
    complete = np.flatnonzero(rows.keep & ~np.isnan(x + y))
    studies = np.zeros(len(complete)) if rows.studies is None else rows.studies[complete]
    for column in label_columns(rows.table.cells.iloc[complete]):
        text = rows.table.text(column)
        for within in pd.Series(complete).groupby(studies).indices.values():
            own = complete[within]
            if len(set(labels := text[own])) > 1 and (
                recur_under_labels(labels, rows.names[own], np.hypot(x[own], y[own]))
                or (not has_ld and (lists_genes(column, labels) or effects_differ(labels, x[own], y[own], sy[own])))
            ):
                raise _stacked(rows, column, labels)


def _stacked(rows: Rows, column: str, names: Texts) -> InputError:
    return InputError(
        f"{rows.table.name} holds several exposure-outcome pairs: its column {column!r} has "
        f"{listing(filter(None, dict.fromkeys(names)), 3)}. Fit each with --by {column} (in Python, bayesmr.screen). "
        "If they are all one pair, say --pool."
    )
