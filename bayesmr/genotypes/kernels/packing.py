"""Hard calls packed as in a .bed file.

A row holds one variant, four people a byte, low bits first. Code 0 is two copies of the counted allele (the .bim's
fifth column), 1 is missing, 2 is one copy and 3 is none.
"""

import numpy as np
from numpy.typing import NDArray

from bayesmr.arrays import Floats, Floats32

MISSING_CODE = 1
CODE_DOSAGES = np.array([2, np.nan, 1, 0], dtype=np.float32)
BYTE_CODES = (np.arange(256)[:, None] >> np.arange(0, 8, 2)) & 3
HARD_CALL_TOLERANCE = 0.1
"""PLINK's: a dosage that is further than this from a whole number is a missing call."""
_GATHER_CODES = np.uint32(0x01041040)
"""Multiplying by this brings the low two bits of each of a word's bytes together in its top byte."""
_PADDING = 96
"""Rows in memory are padded with zeros to a multiple of this, which is whole words and whole tiles to the kernels."""


def padded(people: int) -> int:
    """The number of people, padding included."""
    return people + -people % _PADDING


def empty_rows(variants: int, people: int) -> NDArray[np.uint8]:
    """Zeroed, padded rows."""
    return np.zeros((variants, row_bytes(padded(people))), dtype=np.uint8)


def row_bytes(people: int) -> int:
    """The length of one variant's row."""
    return -(-people // 4)


def pack_codes(codes: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Rows of two-bit codes, four to a byte and padded."""
    words = np.ascontiguousarray(np.pad(codes, ((0, 0), (0, -codes.shape[1] % _PADDING)))).view("<u4")
    return (words * _GATHER_CODES >> 24).astype(np.uint8)


def pack_dosages(dosages: Floats32) -> NDArray[np.uint8]:
    """Rows of dosages as packed rows. One that is not close to a whole number becomes missing."""
    nearest = np.rint(dosages)
    copies = np.where(abs(dosages - nearest) <= HARD_CALL_TOLERANCE, nearest, 3).astype(np.uint8)
    return pack_codes(np.array([3, 2, 0, MISSING_CODE], dtype=np.uint8)[copies])


def allele_frequency(counts: NDArray[np.int32]) -> Floats:
    """The counted allele's frequency, from each SNP's counts of the four codes; NaN where no one is called."""
    two, _, one, none = counts.T
    called = two + one + none
    return (2 * two + one) / np.where(called > 0, 2 * called, np.nan)
