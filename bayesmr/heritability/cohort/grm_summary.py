"""The GRM's diagonal and off-diagonal entries within and between groups (Lee et al. 2011, Figures S4 to S9)."""

from itertools import combinations_with_replacement

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats, Floats32, Mask
from bayesmr.heritability.spectrum.projected import row_blocks

_BINS = 60
_TAIL = 1e-4
_PAIRS_FOR_HISTOGRAMS = 10**6


def summarise_grm(matrix: Floats32, groups: dict[str, Mask]) -> dict[str, pd.DataFrame]:
    """Summarise each group's diagonal, and the pairs within and between groups.

    ``grm_summary`` has part (diagonal or off-diagonal), group, count, mean and sd, over all entries. ``grm_histograms``
    has part, group, left, right and share. Its pairs come from evenly spaced rows; the end bins hold the tails.
    """
    size, diagonal = len(matrix), matrix.diagonal().astype(float)
    members = np.column_stack(list(groups.values())).astype(np.float32)
    chosen = np.arange(0, size, max(1, size**2 // _PAIRS_FOR_HISTOGRAMS))
    some_rows = matrix[chosen].astype(float)
    some_rows[np.arange(len(chosen)), chosen] = np.nan
    some_pairs = some_rows[~np.isnan(some_rows)]
    low, high = np.quantile(some_pairs, [_TAIL, 1 - _TAIL])

    sums = np.zeros((2, len(groups), len(groups)))
    for rows in row_blocks(size):
        block = matrix[rows, : rows.stop].copy()
        block[:, rows] = np.tril(block[:, rows], -1)
        sums[0] += members[rows].T @ (block @ members[: rows.stop]).astype(float)
        sums[1] += members[rows].T @ (np.square(block, out=block) @ members[: rows.stop]).astype(float)

    moments, histograms = [], []
    for name, inside in groups.items():
        moments.append(("diagonal", name, inside.sum(), diagonal[inside].mean(), diagonal[inside].std()))
        histograms.append(_histogram("diagonal", name, diagonal[inside], diagonal.min(), diagonal.max()))
    for (i, (first, one)), (j, (second, other)) in combinations_with_replacement(enumerate(groups.items()), 2):
        name = first if i == j else f"{first} and {second}"
        count = one.sum() * (one.sum() - 1) // 2 if i == j else one.sum() * other.sum()
        mean, mean_square = (sums[:, i, j] if i == j else sums[:, i, j] + sums[:, j, i]) / max(int(count), 1)
        moments.append(("off-diagonal", name, count, mean, np.sqrt(max(mean_square - mean**2, 0))))
        pairs = some_rows[np.outer(one[chosen], other) | np.outer(other[chosen], one)]
        histograms.append(_histogram("off-diagonal", name, pairs[~np.isnan(pairs)], low, high))
    table = pd.DataFrame(moments, columns=["part", "group", "count", "mean", "sd"])
    return {"grm_summary": table, "grm_histograms": pd.concat(histograms, ignore_index=True)}


def _histogram(part: str, group: str, values: Floats, low: float, high: float) -> pd.DataFrame:
    counts, edges = np.histogram(np.clip(values, low, high), _BINS, (low, high))
    share = counts / max(len(values), 1)
    return pd.DataFrame({"part": part, "group": group, "left": edges[:-1], "right": edges[1:], "share": share})
