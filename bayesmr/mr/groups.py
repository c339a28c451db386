"""Splitting a long table into one for each analysis."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesmr.errors import InputError
from bayesmr.mr.columns import ALIASES
from bayesmr.mr.data import NUMBERS
from bayesmr.tables import Table


def split_table(table: Table, by: Sequence[str]) -> Iterator[tuple[str, Table]]:
    """One table for each value of the ``by`` columns, in order of appearance."""
    columns = [table.require(name) for name in by]
    labels = [table.text(column) for column in columns]
    for column, text in zip(columns, labels, strict=True):
        table.refuse(column, text == "", "names no group. Fill it in or remove the row.")
    labels = [_one_spelling(table, text) for text in labels]
    cells = table.cells.copy()
    for name in NUMBERS:
        # Convert once where the whole column is clean; otherwise the group at fault reports it.
        with suppress(InputError):
            column = table.require(*ALIASES[name])
            cells[column] = table.numbers(column)
    converted = replace(table, cells=cells)
    groups = pd.DataFrame(dict(enumerate(labels))).groupby(list(range(len(labels))), sort=False).indices
    for key, rows in sorted(groups.items(), key=lambda item: item[1][0]):
        yield " / ".join(key) if isinstance(key, tuple) else str(key), converted.rows(rows)


def _one_spelling(table: Table, labels: NDArray[np.object_]) -> NDArray[np.object_]:
    """Join labels such as LDL and ldl; but not where both have the same variant or study, as genotypes Gg and GG do."""
    folded = {label: label.casefold() for label in set(labels)}
    members = [column for names in (ALIASES["variant"], ["study"]) if (column := table.find(*names))]
    if len(set(folded.values())) == len(folded) or not members:
        return labels
    rows = pd.DataFrame(dict(enumerate(map(table.text, members)))).assign(label=labels)
    rows["group"] = rows["label"].map(folded)
    shared = rows.groupby(["group", *range(len(members))])["label"].transform("nunique") > 1
    joined = rows.groupby("group")["label"].transform("first")
    return np.where(rows["group"].isin(rows["group"][shared]), labels, joined)
