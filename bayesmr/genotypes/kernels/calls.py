"""Kernels over packed calls: rows of two-bit codes, padded with zeros, as `Genotypes.packed` gives them."""

import numpy as np
from numpy.typing import NDArray

from bayesmr.genotypes.kernels.packing import CODE_DOSAGES
from bayesmr.genotypes.kernels.simd import add_floats, count_bits, kernel, load, load_table, look_up, store

LOW_BITS = np.uint64(0x5555555555555555)
ONE = np.uint64(1)
_ROWS_IN_SINGLE_PRECISION = 64


def group_masks(groups: NDArray[np.bool_], words: int) -> NDArray[np.uint64]:
    """For each group (a row of booleans, one a person), the low bit of its members' codes."""
    bits = np.zeros((len(groups), 64 * words), dtype=bool)
    bits[:, : 2 * groups.shape[1] : 2] = groups
    return np.packbits(bits, axis=1, bitorder="little").view(np.uint64)


def count_codes(packed: NDArray[np.uint8], groups: NDArray[np.bool_]) -> NDArray[np.int32]:
    """How many people have each code: variants by groups by codes."""
    words = packed.view(np.uint64)
    counts = np.empty((len(packed), len(groups), 4), dtype=np.int32)
    _count_codes(words, group_masks(groups, words.shape[1]), groups.sum(axis=1), counts)
    return counts


@kernel
def _count_codes(words: np.ndarray, masks: np.ndarray, sizes: np.ndarray, counts: np.ndarray) -> None:
    for variant in range(len(words)):
        for group in range(len(masks)):
            lows = highs = both = 0
            for at in range(words.shape[1]):
                low, high = words[variant, at] & masks[group, at], words[variant, at] >> ONE & masks[group, at]
                lows += count_bits(low)
                highs += count_bits(high)
                both += count_bits(low & high)
            counts[variant, group, 0] = sizes[group] - lows - highs + both
            counts[variant, group, 1] = lows - both
            counts[variant, group, 2] = highs - both
            counts[variant, group, 3] = both


def person_totals(packed: NDArray[np.uint8], values: np.ndarray) -> NDArray[np.float64]:
    """For each person, padding included, the sum over variants of ``values[variant, code]``."""
    totals = np.zeros(4 * packed.shape[1])
    _person_totals(packed, np.ascontiguousarray(values, np.float32), np.zeros(len(totals), np.float32), totals)
    return totals


@kernel
def _person_totals(packed: np.ndarray, values: np.ndarray, recent: np.ndarray, totals: np.ndarray) -> None:
    width = packed.shape[1]
    for variant in range(len(packed)):
        table = load_table(values, 4 * variant)
        for at in range(0, width, 2):
            store(recent, 4 * at, add_floats(load(recent, 4 * at), look_up(table, packed, variant * width + at)))
        if (variant + 1) % _ROWS_IN_SINGLE_PRECISION == 0 or variant + 1 == len(packed):
            for person in range(len(totals)):
                totals[person] += recent[person]
                recent[person] = 0


@kernel
def decode(packed: np.ndarray, values: np.ndarray, first_byte: int, decoded: np.ndarray) -> None:
    """Fill float32 ``decoded`` (variants by a multiple of 8 people, from ``first_byte``) with each code's value."""
    width, people = packed.shape[1], decoded.shape[1]
    for variant in range(len(decoded)):
        table = load_table(values, 4 * variant)
        for person in range(0, people, 8):
            store(
                decoded, variant * people + person, look_up(table, packed, variant * width + first_byte + person // 4)
            )


def gather_people(packed: NDArray[np.uint8], people: NDArray[np.intp], gathered: NDArray[np.uint8]) -> None:
    """Fill zeroed ``gathered`` with these people's codes, moving each run of neighbours within a word at once."""
    places = np.arange(len(people))
    starts = np.flatnonzero((np.diff(people, prepend=-2) != 1) | (people % 32 == 0) | (places % 32 == 0))
    masks = ~np.uint64(0) >> (64 - 2 * np.diff(starts, append=len(people))).astype(np.uint64)
    sources, targets = (2 * people[starts]).astype(np.uint64), (2 * starts).astype(np.uint64)
    words = np.ascontiguousarray(np.pad(packed, ((0, 0), (0, -packed.shape[1] % 8)))).view(np.uint64)
    _gather_runs(words, sources, targets, masks, gathered.view(np.uint64))


@kernel
def _gather_runs(
    words: np.ndarray, sources: np.ndarray, targets: np.ndarray, masks: np.ndarray, gathered: np.ndarray
) -> None:
    bits = np.uint64(64)
    for variant in range(len(words)):
        for run in range(len(masks)):
            codes = words[variant, sources[run] // bits] >> sources[run] % bits & masks[run]
            gathered[variant, targets[run] // bits] |= codes << targets[run] % bits


@kernel
def missing_calls(words: np.ndarray, starts: np.ndarray, people: np.ndarray) -> None:
    """List who is missing: variant k's people go to ``people[starts[k] : starts[k + 1]]``, in order."""
    found = 0
    for variant in range(len(words)):
        starts[variant] = found
        for at in range(words.shape[1]):
            missing = words[variant, at] & ~(words[variant, at] >> ONE) & LOW_BITS
            while missing:
                people[found] = 32 * at + (count_bits(~missing & (missing - ONE)) >> 1)
                found += 1
                missing &= missing - ONE
    starts[len(words)] = found


def count_missing(packed: NDArray[np.uint8]) -> NDArray[np.float64]:
    """How many calls each person, padding included, is missing."""
    return person_totals(packed, np.broadcast_to(np.isnan(CODE_DOSAGES), (len(packed), 4)))
