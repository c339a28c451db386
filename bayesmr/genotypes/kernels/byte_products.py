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

from bayesmr.genotypes.kernels.byte_weights import PANEL_STEPS, SNPS_A_STEP, Batches
from bayesmr.genotypes.kernels.calls import missing_calls, person_totals
from bayesmr.genotypes.kernels.packing import CODE_DOSAGES, MISSING_CODE, padded
from bayesmr.genotypes.kernels.simd import (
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


class ByteSums:
    """Running sums for a block of pairs. With no ``columns`` it is on the diagonal: only its lower half is right."""

    def __init__(self, rows: int, columns: int | None) -> None:
        self._lower = columns is None
        self._real = np.s_[:rows, : columns or rows]
        height, width = padded(rows), padded(columns or rows)
        self._sums = _aligned((height, width), np.float32)
        self._rows = _Side(height, width)
        self._columns = self._rows if self._lower else _Side(width, height)
        self._row_terms, self._column_terms = np.zeros(height), np.zeros(width)
        self._left, self._right = _aligned((height, PANEL_STEPS), np.uint32), _aligned((width, PANEL_STEPS), np.uint32)
        self._tile = _aligned((_TILE_ROWS, _TILE_COLUMNS), np.float32)
        self._both_missing = np.zeros((height, width), dtype=np.int32)

    def add(self, rows: NDArray[np.uint8], columns: NDArray[np.uint8], frequency: np.ndarray, panel: Batches) -> None:
        """Add a panel of SNPs: both sides' packed calls and the counted allele's frequency, one row a slot."""
        g = np.nan_to_num(np.where(frequency[:, None] <= 0.5, CODE_DOSAGES, 2 - CODE_DOSAGES))
        p, w = np.minimum(frequency, 1 - frequency)[:, None], panel.weights[:, None]

        shifts = 8 * (np.arange(len(rows), dtype=np.uint32) % SNPS_A_STEP)[:, None]
        _spread(rows, (panel.multiples[:, None] * g).astype(np.uint8) << shifts, _ROW_STRIP, self._left)
        _spread(columns, (g - 1).astype(np.int8).view(np.uint8) << shifts, _TILE_COLUMNS, self._right)
        _multiply_panel(self._left, self._right, panel.steps, panel.scales, self._lower, self._tile, self._sums)

        self._row_terms += person_totals(rows, w * (1 - 2 * p) * g)
        self._column_terms -= person_totals(columns, 2 * p * w * (g - 2 * p))

        corrections = (2 * p * w * (g - 2 * p + p * (np.arange(4) == MISSING_CODE))).astype(np.float32)
        self._rows.add_missing(rows, columns, corrections, panel.multiples > 0)
        if not self._lower:
            self._columns.add_missing(columns, rows, corrections, panel.multiples > 0)
        _count_both(*self._rows.by_person, *self._columns.by_snp, self._both_missing)

    def finish(self) -> tuple[NDArray[np.float32], NDArray[np.int32] | None]:
        """Each pair's sum of z_i z_j, and how many SNPs are missing in either (None if there is none)."""
        sums, lost = self._sums, None
        sums += self._row_terms.astype(np.float32)[:, None]
        sums += self._column_terms.astype(np.float32)
        if self._rows.missing.any() or self._columns.missing.any():
            sums += self._rows.corrections
            sums += self._columns.corrections.T
            lost = np.subtract(self._rows.missing[:, None], self._both_missing, out=self._both_missing)
            lost += self._columns.missing
        return sums[self._real], None if lost is None else lost[self._real]


class _Side:
    """The missing calls of a block's rows, or of its columns."""

    def __init__(self, people: int, others: int) -> None:
        self.missing = np.zeros(people, dtype=np.int32)
        self.corrections = _aligned((people, others), np.float32)
        slots = SNPS_A_STEP * PANEL_STEPS
        # The current panel's, listed both ways: where each list starts, and the people or SNPs in the lists.
        self.by_snp = np.empty(slots + 1, np.uint32), np.empty(slots * people, np.uint16)
        self.by_person = np.empty(people + 2, np.uint32), np.empty(slots * people, np.uint16)

    def add_missing(self, own: np.ndarray, others: np.ndarray, corrections: np.ndarray, used: np.ndarray) -> None:
        missing_calls(own.view(np.uint64), *self.by_snp)
        _sort_by_person(*self.by_snp, used, *self.by_person)
        _add_corrections(*self.by_person, others, corrections, self.corrections)
        self.missing += np.diff(self.by_person[0][:-1])


def _aligned(shape: tuple[int, int], dtype: type) -> np.ndarray:
    """Zeros of a 32-bit type that start on a cache line."""
    spare: np.ndarray = np.zeros(shape[0] * shape[1] + 16, dtype=dtype)
    return spare[-spare.ctypes.data % 64 // 4 :][: shape[0] * shape[1]].reshape(shape)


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


@kernel
def _sort_by_person(
    snp_starts: np.ndarray, people: np.ndarray, used: np.ndarray, starts: np.ndarray, snps: np.ndarray
) -> None:
    starts[:] = 0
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
        stop = int(starts[person + 1])
        for call in range(int(starts[person]), stop, 2):  # Two SNPs at a time halve the loads and stores.
            first, second = np.intp(snps[call]), np.intp(snps[call + (call + 1 < stop)])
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
