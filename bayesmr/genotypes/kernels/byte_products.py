"""A block of the GRM's sums from hard calls, by byte arithmetic on AVX2: over three times as fast as float32 BLAS.

Let g count minor alleles, with 0 for a missing call, and M mark missing calls. A centred genotype, which is 0 when
missing, is d = g - 2p + 2pM. With weights w = 1 / 2p(1 - p), summing over SNPs,

    sum w d_i d_j = sum w g_i (g_j - 1)                                  in bytes, with w rounded by `quantise_weights`
                  + sum w (1 - 2p) g_i  -  sum 2pw (g_j - 2p)            one number a person
                  + sum M_i 2pw (g_j - 2p + p M_j)  +  the same for j    work in proportion to the missing calls
"""

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from bayesmr.arrays import Floats32
from bayesmr.genotypes.kernels import simd
from bayesmr.genotypes.kernels.byte_weights import SLAB_STEPS, SNPS_A_STEP, ByteWeights
from bayesmr.genotypes.kernels.calls import missing_calls, person_totals
from bayesmr.genotypes.kernels.packing import CODE_DOSAGES, padded

_TILE_ROWS, _TILE_COLUMNS = 6, 16
"""A tile of 6 x 16 people keeps its totals in twelve of the sixteen vector registers."""
_TILE_VECTORS = _TILE_ROWS * _TILE_COLUMNS // 8
_ROW_STRIP = 24
"""Rows are laid out in strips that are both whole tiles and whole vectors of eight."""
_COLUMNS_IN_CACHE = 192
"""A slab of this many people stays in the second cache while the rows go by."""
_STEPS_IN_CACHE = 16
"""The calls of this many steps stay in the first cache while the strips go by."""
_CACHE_LINE = 64


class ByteSums:
    """Running sums for a block of pairs. With no ``columns`` it is on the diagonal: only its lower half is right."""

    def __init__(self, rows: int, columns: int | None) -> None:
        self._lower = columns is None
        self._real = np.s_[:rows, : columns or rows]
        height, width = padded(rows), padded(columns or rows)
        self._sums = _aligned((height, width), np.float32)
        self._rows = _MissingCalls(height, width)
        self._columns = self._rows if self._lower else _MissingCalls(width, height)
        self._row_terms, self._column_terms = np.zeros(height), np.zeros(width)
        self._left, self._right = _aligned((height, SLAB_STEPS), np.uint32), _aligned((width, SLAB_STEPS), np.uint32)
        self._tile = _aligned((_TILE_ROWS, _TILE_COLUMNS), np.float32)
        self._both_missing = np.zeros((height, width), dtype=np.int32)

    def add(self, rows: NDArray[np.uint8], columns: NDArray[np.uint8], frequency: NDArray, slab: ByteWeights) -> None:
        """Add a slab of SNPs: both sides' packed calls and the counted allele's frequency, one row a slot."""
        g = np.nan_to_num(np.where(frequency[:, None] <= 0.5, CODE_DOSAGES, 2 - CODE_DOSAGES))
        p, w = np.minimum(frequency, 1 - frequency)[:, None], slab.rounded[:, None]

        shifts = 8 * (np.arange(len(rows), dtype=np.uint32) % SNPS_A_STEP)[:, None]
        _spread(rows, (slab.multiples[:, None] * g).astype(np.uint8) << shifts, _ROW_STRIP, self._left)
        _spread(columns, (g - 1).astype(np.int8).view(np.uint8) << shifts, _TILE_COLUMNS, self._right)
        _multiply_slab(self._left, self._right, slab.steps, slab.scales, self._lower, self._tile, self._sums)

        self._row_terms += person_totals(rows, w * (1 - 2 * p) * g)
        self._column_terms -= person_totals(columns, 2 * p * w * (g - 2 * p))

        corrections = (2 * p * w * (g - 2 * p + np.where(np.isnan(CODE_DOSAGES), p, 0))).astype(np.float32)
        self._rows.add_missing(rows, columns, corrections, np.flatnonzero(slab.multiples))
        if not self._lower:
            self._columns.add_missing(columns, rows, corrections, np.flatnonzero(slab.multiples))
        _count_both(*self._rows.by_person, *self._columns.by_snp, self._both_missing)

    def finish(self) -> tuple[Floats32, NDArray[np.int32] | None]:
        """Each pair's sum of z_i z_j, and how many SNPs are missing in either (None if there is none)."""
        sums = self._sums
        sums += self._row_terms.astype(np.float32)[:, None]
        sums += self._column_terms.astype(np.float32)
        if not (self._rows.missing.any() or self._columns.missing.any()):
            return sums[self._real], None
        sums += self._rows.corrections
        sums += self._columns.corrections.T
        lost = np.subtract(self._rows.missing[:, None], self._both_missing, out=self._both_missing)
        lost += self._columns.missing
        return sums[self._real], lost[self._real]


class _MissingCalls:
    """The missing calls of a block's rows, or of its columns."""

    def __init__(self, people: int, others: int) -> None:
        self.missing = np.zeros(people, dtype=np.int32)
        self.corrections = _aligned((people, others), np.float32)
        slots = SNPS_A_STEP * SLAB_STEPS
        # The current slab's, listed both ways: where each list starts, and the people or SNPs in the lists.
        self.by_snp = np.empty(slots + 1, np.uint32), np.empty(slots * people, np.uint16)
        self.by_person = np.empty(people + 2, np.uint32), np.empty(slots * people, np.uint16)

    def add_missing(self, own: NDArray, others: NDArray, corrections: NDArray, used: NDArray) -> None:
        missing_calls(own.view(np.uint64), *self.by_snp)
        _sort_by_person(*self.by_snp, used, *self.by_person)
        _add_corrections(*self.by_person, others, corrections, self.corrections)
        self.missing += np.diff(self.by_person[0][:-1])


def _aligned(shape: tuple[int, int], dtype: type) -> NDArray:
    """Zeros of a 32-bit type that start on a cache line."""
    spare: NDArray = np.zeros(shape[0] * shape[1] + _CACHE_LINE // 4, dtype=dtype)
    return spare[-spare.ctypes.data % _CACHE_LINE // 4 :][: shape[0] * shape[1]].reshape(shape)


@simd.kernel
def _spread(packed: NDArray, tables: NDArray, strip: int, slab: NDArray) -> None:
    """Lay a slab out as [strip of people][step][person], each element holding the bytes of a step's four SNPs."""
    width, steps = packed.shape[1], len(packed) // SNPS_A_STEP
    for start in range(0, steps, _STEPS_IN_CACHE):
        for first in range(0, 4 * width, strip):
            for step in range(start, min(start + _STEPS_IN_CACHE, steps)):
                for person in range(first, first + strip, 8):
                    word = simd.zeros()
                    for snp in range(SNPS_A_STEP):
                        row = SNPS_A_STEP * step + snp
                        table = simd.load_table(tables, 4 * row)
                        word = simd.bitwise_or(word, simd.look_up(table, packed, row * width + (person >> 2)))
                    simd.store(slab, first * steps + step * strip + person - first, word)


@register_jitable
def _add_row(totals: tuple, person: object, others: tuple) -> tuple:
    return simd.add_byte_products(totals[0], person, others[0]), simd.add_byte_products(totals[1], person, others[1])


@simd.kernel
def _multiply_slab(
    left: NDArray, right: NDArray, steps: NDArray, scales: NDArray, lower: bool, tile: NDArray, sums: NDArray
) -> None:
    height, width = sums.shape
    for first_column in range(0, width, _COLUMNS_IN_CACHE):
        for row in range(first_column if lower else 0, height, _TILE_ROWS):
            row_start = (row - row % _ROW_STRIP) * steps[-1] + row % _ROW_STRIP
            last_column = min(first_column + _COLUMNS_IN_CACHE, row + _TILE_ROWS if lower else width, width)
            for column in range(first_column, last_column, _TILE_COLUMNS):
                at, other = row_start, column * steps[-1]
                for group in range(len(scales)):
                    a = b = c = d = e = f = (simd.zeros(), simd.zeros())
                    for _ in range(steps[group + 1] - steps[group]):
                        others = simd.load(right, other), simd.load(right, other + 8)
                        a = _add_row(a, simd.repeat(left, at), others)
                        b = _add_row(b, simd.repeat(left, at + 1), others)
                        c = _add_row(c, simd.repeat(left, at + 2), others)
                        d = _add_row(d, simd.repeat(left, at + 3), others)
                        e = _add_row(e, simd.repeat(left, at + 4), others)
                        f = _add_row(f, simd.repeat(left, at + 5), others)
                        at += _ROW_STRIP
                        other += _TILE_COLUMNS
                    totals, scale = a + b + c + d + e + f, simd.repeat(scales, group)
                    for part in range(_TILE_VECTORS):
                        simd.add_scaled(tile, 8 * part, totals[part], scale)
                # Groups are summed in the tile first, so that the large sums are rounded only once a slab.
                for part in range(_TILE_VECTORS):
                    place = (row + part // 2) * width + column + 8 * (part % 2)
                    simd.store(sums, place, simd.add_floats(simd.load(sums, place), simd.load(tile, 8 * part)))
                    simd.store(tile, 8 * part, simd.zeros())


@simd.kernel
def _sort_by_person(snp_starts: NDArray, people: NDArray, used: NDArray, starts: NDArray, snps: NDArray) -> None:
    starts[:] = 0
    for snp in used:
        for call in range(snp_starts[snp], snp_starts[snp + 1]):
            starts[people[call] + 2] += 1
    for person in range(1, len(starts)):
        starts[person] += starts[person - 1]
    for snp in used:
        for call in range(snp_starts[snp], snp_starts[snp + 1]):
            snps[starts[people[call] + 1]] = snp
            starts[people[call] + 1] += 1


@simd.kernel
def _add_corrections(starts: NDArray, snps: NDArray, others: NDArray, corrections: NDArray, sums: NDArray) -> None:
    width = others.shape[1]
    for person in range(len(sums)):
        stop = int(starts[person + 1])
        for call in range(int(starts[person]), stop, 2):  # Two SNPs at a time halve the loads and stores.
            first, second = np.intp(snps[call]), np.intp(snps[min(call + 1, stop - 1)])
            first_table = simd.load_table(corrections, 4 * first)
            second_table = simd.load_table(corrections, 4 * second) if call + 1 < stop else simd.zeros()
            for start in range(0, width, 8):
                for pair in range(4):
                    at = start + 2 * pair
                    one = simd.look_up(first_table, others, first * width + at)
                    terms = simd.add_floats(one, simd.look_up(second_table, others, second * width + at))
                    place = 4 * (person * width + at)
                    simd.store(sums, place, simd.add_floats(simd.load(sums, place), terms))


@simd.kernel
def _count_both(starts: NDArray, snps: NDArray, other_starts: NDArray, others: NDArray, both: NDArray) -> None:
    for person in range(len(both)):
        for call in range(starts[person], starts[person + 1]):
            for other in range(other_starts[snps[call]], other_starts[snps[call] + 1]):
                both[person, others[np.uint64(other)]] += 1
