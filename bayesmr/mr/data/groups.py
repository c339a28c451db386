"""Splitting a long table into one for each analysis."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

import pandas as pd

from bayesmr.errors import InputError, listing
from bayesmr.mr.data.rows import SIDES, VARIANT_NAMES
from bayesmr.sumstats.columns import column_names
from bayesmr.tables.table import Table


def split_table(table: Table, by: Sequence[str]) -> Iterator[tuple[str, Table]]:
    """One table for each value of the ``by`` columns, in order of appearance."""
    if not len(table):
        raise InputError(f"{table.name} has no rows. Give at least one analysis.")
    columns = [table.require(name) for name in by]
    labels = [table.text(column) for column in columns]
    for column, text in zip(columns, labels, strict=True):
        table.refuse(column, text == "", "names no group. Fill it in or remove the row.")
    cells = table.cells.copy()
    for role, side in product(("beta", "se"), SIDES):
        # Convert once where the whole column is clean; otherwise the group at fault reports it.
        with suppress(InputError):
            column = table.require(*column_names(role, side))
            cells[column] = table.numbers(column)
    converted = replace(table, cells=cells)
    groups = pd.DataFrame(dict(enumerate(labels))).groupby(list(range(len(labels))), sort=False).indices
    in_order = sorted(groups.items(), key=lambda item: item[1][0])
    parts = [(" / ".join(key) if isinstance(key, tuple) else str(key), converted.rows(rows)) for key, rows in in_order]
    spellings = defaultdict(list)
    for name, part in parts:
        spellings[name.casefold()].append((name, part))
    for name, part in parts:
        alike = [x for x, other in spellings[name.casefold()] if x != name and not _members(part) & _members(other)]
        warning = f"{name} and {listing(alike)} were fitted apart. If they are one analysis, spell them alike."
        yield name, replace(part, warnings=(warning,)) if alike else part


def _members(table: Table) -> set[tuple[str, ...]]:
    """Groups that have the same variant or study, as the genotypes Gg and GG do, are not one misspelt group."""
    columns = filter(None, (table.find(*VARIANT_NAMES), table.find("study")))
    return set(zip(*map(table.text, columns), strict=True))
