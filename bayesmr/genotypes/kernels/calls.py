"""Kernels over packed calls: rows of two-bit codes, padded with zeros, as `Genotypes.packed` gives them."""

import numpy as np
from numpy.typing import NDArray

from bayesmr.arrays import Floats, Indices, Mask
from bayesmr.genotypes.kernels import simd

LOW_BITS = np.uint64(0x5555555555555555)
ONE = np.uint64(1)
_ROWS_IN_SINGLE_PRECISION = 64
"""Sums move to double precision after this many variants, before rounding can build up."""


def group_masks(groups: Mask, words: int) -> NDArray[np.uint64]:
    """For each group (a row of booleans, one a person), the low bit of its members' codes."""
    bits = np.zeros((len(groups), 64 * words), dtype=bool)
    bits[:, : 2 * groups.shape[1] : 2] = groups
    return np.packbits(bits, axis=1, bitorder="little").view(np.uint64)


def count_codes(packed: NDArray[np.uint8], groups: Mask) -> NDArray[np.int32]:
    """How many people have each code: variants by groups by codes."""
    words = packed.view(np.uint64)
    counts = np.empty((len(packed), len(groups), 4), dtype=np.int32)
    _count_codes(words, group_masks(groups, words.shape[1]), groups.sum(axis=1), counts)
    return counts


@simd.kernel
def _count_codes(words: NDArray, masks: NDArray, sizes: NDArray, counts: NDArray) -> None:
    for variant in range(len(words)):
        for group in range(len(masks)):
            lows = highs = both = 0
            for at in range(words.shape[1]):
                low, high = words[variant, at] & masks[group, at], words[variant, at] >> ONE & masks[group, at]
                lows += simd.count_bits(low)
                highs += simd.count_bits(high)
                both += simd.count_bits(low & high)
            counts[variant, group, 0] = sizes[group] - lows - highs + both
            counts[variant, group, 1] = lows - both
            counts[variant, group, 2] = highs - both
            counts[variant, group, 3] = both


def person_totals(packed: NDArray[np.uint8], values: NDArray) -> Floats:
    """For each person, padding included, the sum over variants of ``values[variant, code]``."""
    totals = np.zeros(4 * packed.shape[1])
    _person_totals(packed, np.ascontiguousarray(values, np.float32), np.zeros(len(totals), np.float32), totals)
    return totals


@simd.kernel
def _person_totals(packed: NDArray, values: NDArray, recent: NDArray, totals: NDArray) -> None:
    width = packed.shape[1]
    for variant in range(len(packed)):
        table = simd.load_table(values, 4 * variant)
        for at in range(0, width, 2):
            terms = simd.look_up(table, packed, variant * width + at)
            simd.store(recent, 4 * at, simd.add_floats(simd.load(recent, 4 * at), terms))
        if (variant + 1) % _ROWS_IN_SINGLE_PRECISION == 0 or variant + 1 == len(packed):
            for person in range(len(totals)):
                totals[person] += recent[person]
                recent[person] = 0


@simd.kernel
def decode(packed: NDArray, values: NDArray, first_byte: int, decoded: NDArray) -> None:
    """Fill float32 ``decoded`` (variants by a multiple of 8 people, from ``first_byte``) with each code's value."""
    width, people = packed.shape[1], decoded.shape[1]
    for variant in range(len(decoded)):
        table = simd.load_table(values, 4 * variant)
        for person in range(0, people, 8):
            eight = simd.look_up(table, packed, variant * width + first_byte + person // 4)
            simd.store(decoded, variant * people + person, eight)


def gather_people(packed: NDArray[np.uint8], people: Indices, gathered: NDArray[np.uint8]) -> None:
    """Fill zeroed ``gathered`` with these people's codes, moving each run of neighbours within a word at once."""
    places = np.arange(len(people))
    starts = np.flatnonzero((np.diff(people, prepend=-2) != 1) | (people % 32 == 0) | (places % 32 == 0))
    masks = ~np.uint64(0) >> (64 - 2 * np.diff(starts, append=len(people))).astype(np.uint64)
    sources, targets = (2 * people[starts]).astype(np.uint64), (2 * starts).astype(np.uint64)
    words = np.ascontiguousarray(np.pad(packed, ((0, 0), (0, -packed.shape[1] % 8)))).view(np.uint64)
    _gather_runs(words, sources, targets, masks, gathered.view(np.uint64))


@simd.kernel
def _gather_runs(words: NDArray, sources: NDArray, targets: NDArray, masks: NDArray, gathered: NDArray) -> None:
    bits = np.uint64(64)
    for variant in range(len(words)):
        for run in range(len(masks)):
            codes = words[variant, sources[run] // bits] >> sources[run] % bits & masks[run]
            gathered[variant, targets[run] // bits] |= codes << targets[run] % bits


@simd.kernel
def missing_calls(words: NDArray, starts: NDArray, people: NDArray) -> None:
    """List who is missing: variant k's people go to ``people[starts[k] : starts[k + 1]]``, in order."""
    found = 0
    for variant in range(len(words)):
        starts[variant] = found
        for at in range(words.shape[1]):
            missing = words[variant, at] & ~(words[variant, at] >> ONE) & LOW_BITS
            while missing:
                people[found] = 32 * at + (simd.count_bits(~missing & (missing - ONE)) >> 1)
                found += 1
                missing &= missing - ONE
    starts[len(words)] = found
