"""Lower triangles of symmetric matrices, packed row by row as in GCTA's files."""

import numpy as np

from bayesmr.arrays import Floats32, Indices

_TILE = 256
"""The side of a square that stays in the processor's cache while it is transposed."""


def row_start[Row: (int, Indices)](row: Row) -> Row:
    """Where a row starts; for the number of rows, the triangle's size."""
    return row * (row + 1) // 2


def mirror_lower(matrix: Floats32) -> None:
    """Copy the lower triangle onto the upper, a tile at a time."""
    for start in range(0, len(matrix), _TILE):
        rows = slice(start, start + _TILE)
        for left in range(0, start, _TILE):
            matrix[left : left + _TILE, rows] = matrix[rows, left : left + _TILE].T
        corner = matrix[rows, rows]
        corner[:] = np.where(np.tri(len(corner), dtype=bool), corner, corner.T)


def add_block(packed: Floats32, rows: slice, columns: slice, block: np.ndarray) -> None:
    """Add the part of a rectangular block that lies on or below the diagonal."""
    for row, values in enumerate(block, rows.start):
        start, length = row_start(row) + columns.start, min(columns.stop, row + 1) - columns.start
        packed[start : start + length] += values[:length]


def unpack_in_place(matrix: Floats32) -> None:
    """Turn a packed triangle at the start of a square matrix's own memory into that matrix."""
    packed = matrix.reshape(-1)
    for row in reversed(range(len(matrix))):
        matrix[row, : row + 1] = packed[row_start(row) : row_start(row + 1)]
    mirror_lower(matrix)


def subset_packed(packed: Floats32, chosen: Indices) -> Floats32:
    """The packed triangle of the chosen rows and columns, in their order."""
    if packed.strides == (0,):
        return np.broadcast_to(packed[0], row_start(len(chosen)))
    result = np.empty(row_start(len(chosen)), dtype=np.float32)
    starts = row_start(chosen)
    ascending = bool((np.diff(chosen) > 0).all())
    for row, person in enumerate(chosen):
        others = chosen[: row + 1]
        places = starts[row] + others
        if not ascending:
            places = np.where(others <= person, places, starts[: row + 1] + person)
        result[row_start(row) : row_start(row + 1)] = packed[places]
    return result
