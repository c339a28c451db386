"""The unit of work of a GRM: the sums over one chunk of SNPs, for one block of pairs of people."""

from dataclasses import dataclass

import numpy as np

from bayesmr.arrays import Floats, Floats32, Indices
from bayesmr.genotypes.grm.chunks import SnpChunk
from bayesmr.genotypes.io.bed import BedStore
from bayesmr.genotypes.io.dataset import slices
from bayesmr.genotypes.kernels.byte_weights import ByteWeights
from bayesmr.genotypes.kernels.packing import CODE_DOSAGES, padded

type _Sums = tuple[Floats32, np.ndarray | None, Floats]
"""What `block_sums` returns, and each row's sum of `diagonal_terms`."""

_SNPS_AT_ONCE = 1024
"""In floating point: enough for BLAS to run at full speed, and few enough for sums in single precision."""


@dataclass(frozen=True, eq=False)
class PairBlock:
    """Everything that a worker needs. ``rows`` and ``columns`` are people's places in the chunk's store."""

    chunk: SnpChunk
    weights: ByteWeights | None
    """None to multiply in floating point, as a worker without AVX2 does in any case."""
    rows: Indices
    columns: Indices | None
    """None for a block on the diagonal, of which only the lower triangle is computed."""
    diagonal: str


def standardised(dosages: np.ndarray, frequency: np.ndarray) -> np.ndarray:
    """z = (x - 2p) / sqrt(2p(1 - p)), one row a SNP, and 0 where x is missing."""
    p = frequency[:, None].astype(dosages.dtype)
    z = (dosages - 2 * p) / np.sqrt(2 * frequency * (1 - frequency))[:, None].astype(dosages.dtype)
    z[np.isnan(z)] = 0
    return z


def diagonal_terms(dosages: np.ndarray, frequency: Floats, diagonal: str) -> Floats:
    """What each call adds to its person's diagonal: z^2, or Yang's 1 + (x^2 - (1 + 2p)x + 2p^2) / 2p(1 - p)."""
    x, p = dosages.astype(float), frequency[:, None]
    variance = 2 * p * (1 - p)
    terms = (x - 2 * p) ** 2 / variance if diagonal == "standard" else 1 + (x * (x - 1 - 2 * p) + 2 * p * p) / variance
    terms[np.isnan(terms)] = 0
    return terms


def block_sums(block: PairBlock) -> tuple[Floats32, np.ndarray | None]:
    """Each pair's sum of z_i z_j, and how many SNPs are missing in either of the two (None if there is none)."""
    sums, lost, own = _in_bytes(block, block.weights) if block.weights and _has_avx2() else _in_floats(block)
    if block.columns is None:
        np.fill_diagonal(sums, own[: len(sums)])
    return sums, lost


def _has_avx2() -> bool:
    """Asked where the block is worked on, since a cluster's processors may differ."""
    from bayesmr.genotypes.kernels.simd import has_avx2  # Not sooner: Numba is slow to import.

    return has_avx2()


def _in_bytes(block: PairBlock, weights: ByteWeights) -> _Sums:
    from bayesmr.genotypes.kernels.byte_products import ByteSums  # Not sooner: Numba is slow to import.
    from bayesmr.genotypes.kernels.calls import person_totals

    chunk = block.chunk
    assert isinstance(chunk.store, BedStore)
    sums = ByteSums(len(block.rows), None if block.columns is None else len(block.columns))
    own = np.zeros(padded(len(block.rows)))
    for slab in weights.slabs():
        snps, frequency = chunk.snps[slab.snps], chunk.frequency[slab.snps]
        rows = columns = chunk.store.packed(snps, block.rows)
        if block.columns is None:
            terms = diagonal_terms(CODE_DOSAGES, frequency, block.diagonal)
            own += person_totals(rows, np.where(slab.multiples[:, None] > 0, terms, 0))
        else:
            columns = chunk.store.packed(snps, block.columns)
        sums.add(rows, columns, frequency, slab)
    return *sums.finish(), own


def _in_floats(block: PairBlock) -> _Sums:
    shape = len(block.rows), len(block.rows if block.columns is None else block.columns)
    sums, lost, own = np.zeros(shape), np.zeros(shape, dtype=np.float32), np.zeros(shape[0])
    chunk = block.chunk
    for some in slices(len(chunk.snps), _SNPS_AT_ONCE):
        frequency = chunk.frequency[some]
        rows = columns = chunk.store.dosages(chunk.snps[some], block.rows)
        left = right = standardised(rows, frequency)
        if block.columns is None:
            own += diagonal_terms(rows, frequency, block.diagonal).sum(axis=0)
        else:
            columns = chunk.store.dosages(chunk.snps[some], block.columns)
            right = standardised(columns, frequency)
        sums += left.T @ right
        gaps = np.isnan(rows).any(axis=1) | np.isnan(columns).any(axis=1)
        if gaps.any():
            called = np.isfinite(rows[gaps]).astype(np.float32)
            others = called if columns is rows else np.isfinite(columns[gaps]).astype(np.float32)
            lost += len(called) - called.T @ others
    return sums.astype(np.float32), lost if lost.any() else None, own
