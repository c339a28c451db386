"""Refusing a table that stacks several exposures or outcomes."""

import numpy as np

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


def refuse_labelled_stacks(rows: Rows, x: Floats, y: Floats, sy: Floats, *, has_ld: bool) -> None:
    """By any other column of words. Variants that come with an LD matrix may well be grouped by their loci."""
    variants, x, y, sy = rows.names[rows.keep], x[rows.keep], y[rows.keep], sy[rows.keep]
    for column in label_columns(rows.table.cells[rows.keep]):
        labels = rows.table.text(column)[rows.keep]
        if len(set(labels)) > 1 and (
            recur_under_labels(labels, variants, np.hypot(x, y))
            or (not has_ld and (lists_genes(column, labels) or effects_differ(labels, x, y, sy)))
        ):
            raise _stacked(rows, column, labels)


def _stacked(rows: Rows, column: str, names: Texts) -> InputError:
    return InputError(
        f"{rows.table.name} holds several exposure-outcome pairs: its column {column!r} has "
        f"{listing(filter(None, dict.fromkeys(names)), 3)}. Fit each with --by {column} (in Python, bayesmr.screen). "
        "If they are all one pair, say --pool."
    )
