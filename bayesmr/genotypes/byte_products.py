"""A block of the GRM's sums from hard calls, by byte arithmetic on AVX2: over three times as fast as float32 BLAS.

Let g count minor alleles, with 0 for a missing call, and M mark missing calls. A centred genotype, which is 0 when
missing, is d = g - 2p + 2pM. With weights w = 1 / 2p(1 - p), summing over SNPs,

    sum w d_i d_j = sum w g_i (g_j - 1)                                  in bytes, with w rounded by `plan_batches`
                  + sum w (1 - 2p) g_i  -  sum 2pw (g_j - 2p)            one number a person
                  + sum M_i 2pw (g_j - 2p + p M_j)  +  the same for j    work in proportion to the missing calls
"""

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from bayesmr.genotypes.batches import SNPS_A_STEP, Batches
from bayesmr.genotypes.calls import missing_calls, person_totals
from bayesmr.genotypes.packing import CODE_DOSAGES, MISSING_CODE
from bayesmr.genotypes.vectors import (
    add_byte_products,
    add_floats,
    add_scaled,
    either,
    kernel,
    load,
    load_table,
    look_up,
    repeat,
    store,
    zeros,
)

# A tile of 6 x 16 people keeps its totals in twelve of the sixteen vector registers.
_TILE_ROWS, _TILE_COLUMNS = 6, 16
_ROW_STRIP = 24
_COLUMNS_IN_CACHE = 192
_PANEL_STEPS = 384
_MISSING_PANEL = 2048


def byte_products(
    rows: NDArray[np.uint8], columns: NDArray[np.uint8], frequency: NDArray[np.float64], batches: Batches
) -> tuple[NDArray[np.float32], NDArray[np.int32] | None]:
    """For two sets of people's packed calls, one row a slot: sum z_i z_j, and the SNPs missing in either (if any).

    ``frequency`` is each slot's counted-allele frequency. If ``rows is columns``, only the lower triangle is right.
    """
    dosage = np.where(frequency[:, None] <= 0.5, CODE_DOSAGES, 2 - CODE_DOSAGES)
    g, p, w = np.nan_to_num(dosage), np.minimum(frequency, 1 - frequency)[:, None], batches.weights[:, None]
    sums = _aligned((4 * rows.shape[1], 4 * columns.shape[1]), np.float32)
    _multiply(rows, columns, (batches.multiples[:, None] * g).astype(np.uint8), (g - 1).astype(np.int8), batches, sums)
    sums += person_totals(rows, w * (1 - 2 * p) * g).astype(np.float32)[:, None]
    sums -= person_totals(columns, 2 * p * w * (g - 2 * p)).astype(np.float32)
    corrections = 2 * p * w * (g - 2 * p + p * (np.arange(4) == MISSING_CODE))
    return sums, _correct_missing(rows, columns, corrections.astype(np.float32), batches.multiples > 0, sums)


def _aligned(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Zeros of a 32-bit type that start on a cache line."""
    size = int(np.prod(shape))
    spare: np.ndarray = np.zeros(size + 16, dtype=dtype)
    return spare[-spare.ctypes.data % 64 // 4 :][:size].reshape(shape)


def _multiply(
    rows: NDArray[np.uint8],
    columns: NDArray[np.uint8],
    row_values: NDArray[np.uint8],
    column_values: NDArray[np.int8],
    batches: Batches,
    sums: NDArray[np.float32],
) -> None:
    shifts = (8 * (np.arange(len(rows), dtype=np.uint32) % SNPS_A_STEP))[:, None]
    row_tables, column_tables = row_values << shifts, column_values.view(np.uint8) << shifts
    left = _aligned((len(sums) * _PANEL_STEPS,), np.uint32)
    right = _aligned((sums.shape[1] * _PANEL_STEPS,), np.uint32)
    tile = _aligned((_TILE_ROWS * _TILE_COLUMNS,), np.float32)
    first = 0
    while first < len(batches.scales):
        last = int(np.searchsorted(batches.steps, batches.steps[first] + _PANEL_STEPS, side="right")) - 1
        slots = slice(SNPS_A_STEP * batches.steps[first], SNPS_A_STEP * batches.steps[last])
        _spread(rows[slots], row_tables[slots], _ROW_STRIP, left)
        _spread(columns[slots], column_tables[slots], _TILE_COLUMNS, right)
        steps = batches.steps[first : last + 1] - batches.steps[first]
        _multiply_panel(left, right, steps, batches.scales[first:last], rows is columns, tile, sums)
        first = last


@kernel
def _spread(packed: np.ndarray, tables: np.ndarray, strip: int, panel: np.ndarray) -> None:
    """Lay a panel out as [strip of people][step][person], each element holding the bytes of a step's four SNPs."""
    width, steps = packed.shape[1], len(packed) // SNPS_A_STEP
    for group in range(0, steps, 16):  # Few enough rows to stay in the first cache while the strips go by.
        for first in range(0, 4 * width, strip):
            for step in range(group, min(group + 16, steps)):
                for person in range(first, first + strip, 8):
                    word = zeros()
                    for snp in range(SNPS_A_STEP):
                        row = SNPS_A_STEP * step + snp
                        word = either(word, look_up(load_table(tables, 4 * row), packed, row * width + (person >> 2)))
                    store(panel, first * steps + step * strip + person - first, word)


@register_jitable
def _add_row(totals: tuple, person: object, others: tuple) -> tuple:
    return add_byte_products(totals[0], person, others[0]), add_byte_products(totals[1], person, others[1])


@kernel
def _multiply_panel(
    left: np.ndarray,
    right: np.ndarray,
    steps: np.ndarray,
    scales: np.ndarray,
    lower: bool,
    tile: np.ndarray,
    sums: np.ndarray,
) -> None:
    height, width = sums.shape
    for first_column in range(0, width, _COLUMNS_IN_CACHE):
        for row in range(first_column if lower else 0, height, _TILE_ROWS):
            row_start = (row - row % _ROW_STRIP) * steps[-1] + row % _ROW_STRIP
            last_column = min(first_column + _COLUMNS_IN_CACHE, row + _TILE_ROWS if lower else width, width)
            for column in range(first_column, last_column, _TILE_COLUMNS):
                at, other = row_start, column * steps[-1]
                for batch in range(len(scales)):
                    a = b = c = d = e = f = (zeros(), zeros())
                    for _ in range(steps[batch + 1] - steps[batch]):
                        others = load(right, other), load(right, other + 8)
                        a = _add_row(a, repeat(left, at), others)
                        b = _add_row(b, repeat(left, at + 1), others)
                        c = _add_row(c, repeat(left, at + 2), others)
                        d = _add_row(d, repeat(left, at + 3), others)
                        e = _add_row(e, repeat(left, at + 4), others)
                        f = _add_row(f, repeat(left, at + 5), others)
                        at += _ROW_STRIP
                        other += _TILE_COLUMNS
                    totals, scale = a + b + c + d + e + f, repeat(scales, batch)
                    for part in range(12):
                        add_scaled(tile, 8 * part, totals[part], scale)
                # Batches are summed in the tile first, so that the large sums are rounded only once a panel.
                for part in range(12):
                    place = (row + part // 2) * width + column + 8 * (part % 2)
                    store(sums, place, add_floats(load(sums, place), load(tile, 8 * part)))
                    store(tile, 8 * part, zeros())


def _correct_missing(
    rows: NDArray[np.uint8],
    columns: NDArray[np.uint8],
    corrections: NDArray[np.float32],
    used: NDArray[np.bool_],
    sums: NDArray[np.float32],
) -> NDArray[np.int32] | None:
    """Add the missing calls' terms to ``sums``, and count the SNPs that each pair loses."""
    by_row, by_column = _aligned(sums.shape, np.float32), _aligned(sums.shape[::-1], np.float32)
    both = np.zeros(sums.shape, dtype=np.int32)
    row_totals, column_totals = np.zeros(len(by_row), np.int32), np.zeros(len(by_column), np.int32)
    for start in range(0, len(rows), _MISSING_PANEL):
        panel = slice(start, start + _MISSING_PANEL)
        row_lists = column_lists = _missing_lists(rows[panel], used[panel], row_totals)
        _add_corrections(*row_lists[2:], columns[panel], corrections[panel], by_row)
        if rows is not columns:
            column_lists = _missing_lists(columns[panel], used[panel], column_totals)
            _add_corrections(*column_lists[2:], rows[panel], corrections[panel], by_column)
        _count_both(*row_lists[2:], *column_lists[:2], both)
    if rows is columns:
        by_column, column_totals = by_row, row_totals
    if not (row_totals.any() or column_totals.any()):
        return None
    sums += by_row + by_column.T
    return row_totals[:, None] + column_totals - both


def _missing_lists(packed: NDArray[np.uint8], used: NDArray[np.bool_], totals: NDArray[np.int32]) -> tuple:
    """Missing calls by SNP (starts, people), then by person (starts, SNPs). Adds each person's number to ``totals``."""
    snp_starts, person_starts = np.empty(len(packed) + 1, np.uint32), np.zeros(len(totals) + 2, np.uint32)
    people, snps = np.empty((2, 4 * packed.size), dtype=np.uint16)
    missing_calls(packed.view(np.uint64), snp_starts, people)
    _sort_by_person(snp_starts, people, used, person_starts, snps)
    totals += np.diff(person_starts[:-1])
    return snp_starts, people, person_starts[:-1], snps


@kernel
def _sort_by_person(
    snp_starts: np.ndarray, people: np.ndarray, used: np.ndarray, starts: np.ndarray, snps: np.ndarray
) -> None:
    for snp in range(len(used)):
        for call in range(snp_starts[snp], snp_starts[snp + used[snp]]):
            starts[people[call] + 2] += 1
    for person in range(1, len(starts)):
        starts[person] += starts[person - 1]
    for snp in range(len(used)):
        for call in range(snp_starts[snp], snp_starts[snp + used[snp]]):
            snps[starts[people[call] + 1]] = snp
            starts[people[call] + 1] += 1


@kernel
def _add_corrections(
    starts: np.ndarray, snps: np.ndarray, others: np.ndarray, corrections: np.ndarray, sums: np.ndarray
) -> None:
    width = others.shape[1]
    for person in range(len(sums)):
        stop = np.intp(starts[person + 1])
        for call in range(np.intp(starts[person]), stop, 2):  # Two SNPs at a time halve the loads and stores.
            first, second = np.intp(snps[call]), np.intp(snps[min(call + 1, stop - 1)])
            first_table = load_table(corrections, 4 * first)
            second_table = load_table(corrections, 4 * second) if call + 1 < stop else zeros()
            for start in range(0, width, 8):
                for pair in range(4):
                    at = start + 2 * pair
                    terms = add_floats(
                        look_up(first_table, others, first * width + at),
                        look_up(second_table, others, second * width + at),
                    )
                    place = 4 * (person * width + at)
                    store(sums, place, add_floats(load(sums, place), terms))


@kernel
def _count_both(
    starts: np.ndarray, snps: np.ndarray, other_starts: np.ndarray, others: np.ndarray, both: np.ndarray
) -> None:
    for person in range(len(both)):
        for call in range(starts[person], starts[person + 1]):
            for other in range(other_starts[snps[call]], other_starts[snps[call] + 1]):
                both[person, others[np.uint64(other)]] += 1
