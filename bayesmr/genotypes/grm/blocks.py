"""The unit of work of a GRM: the sums over one window of SNPs, for one block of pairs of people."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bayesmr.genotypes.io.bed import BedStore
from bayesmr.genotypes.io.dataset import Store, slices
from bayesmr.genotypes.kernels.byte_weights import Batches
from bayesmr.genotypes.kernels.packing import CODE_DOSAGES, padded

DIAGONALS = ("standard", "yang")
_SNPS_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class Block:
    """Everything that a worker needs. ``snps``, ``rows`` and ``columns`` are places in ``store``."""

    store: Store
    snps: NDArray[np.intp]
    frequency: NDArray[np.float64]
    batches: Batches | None
    """None to multiply in floating point."""
    rows: NDArray[np.intp]
    columns: NDArray[np.intp] | None
    """None for a block on the diagonal, of which only the lower triangle is computed."""
    diagonal: str


def standardised(dosages: np.ndarray, frequency: np.ndarray) -> np.ndarray:
    """z = (x - 2p) / sqrt(2p(1 - p)), one row a SNP, and 0 where x is missing."""
    p = frequency[:, None].astype(dosages.dtype)
    z = (dosages - 2 * p) / np.sqrt(2 * frequency * (1 - frequency))[:, None].astype(dosages.dtype)
    z[np.isnan(z)] = 0
    return z


def diagonal_terms(dosages: np.ndarray, frequency: NDArray[np.float64], diagonal: str) -> NDArray[np.float64]:
    """What each call adds to its person's diagonal: z^2, or Yang's 1 + (x^2 - (1 + 2p)x + 2p^2) / 2p(1 - p)."""
    x, p = dosages.astype(float), frequency[:, None]
    variance = 2 * p * (1 - p)
    terms = (x - 2 * p) ** 2 / variance if diagonal == "standard" else 1 + (x * (x - 1 - 2 * p) + 2 * p * p) / variance
    terms[np.isnan(terms)] = 0
    return terms


def block_sums(block: Block) -> tuple[NDArray[np.float32], np.ndarray | None]:
    """Each pair's sum of z_i z_j, and how many SNPs are missing in either of the two (None if there is none)."""
    sums, lost, own = _in_floats(block) if block.batches is None else _in_bytes(block, block.batches)
    if block.columns is None:
        np.fill_diagonal(sums, own[: len(sums)])
    return sums, lost


def _in_bytes(block: Block, batches: Batches) -> tuple[NDArray[np.float32], np.ndarray | None, NDArray[np.float64]]:
    from bayesmr.genotypes.kernels.byte_products import ByteSums  # Not sooner: Numba is slow to import.
    from bayesmr.genotypes.kernels.calls import person_totals

    assert isinstance(block.store, BedStore)
    sums = ByteSums(len(block.rows), None if block.columns is None else len(block.columns))
    own = np.zeros(padded(len(block.rows)))
    for panel in batches.panels():
        snps, frequency = block.snps[panel.snps], block.frequency[panel.snps]
        rows = columns = block.store.packed(snps, block.rows)
        if block.columns is None:
            terms = diagonal_terms(CODE_DOSAGES, frequency, block.diagonal)
            own += person_totals(rows, terms * (panel.multiples > 0)[:, None])
        else:
            columns = block.store.packed(snps, block.columns)
        sums.add(rows, columns, frequency, panel)
    return *sums.finish(), own


def _in_floats(block: Block) -> tuple[NDArray[np.float32], np.ndarray | None, NDArray[np.float64]]:
    shape = len(block.rows), len(block.rows if block.columns is None else block.columns)
    sums, lost, own = np.zeros(shape), np.zeros(shape, dtype=np.float32), np.zeros(shape[0])
    for some in slices(len(block.snps), _SNPS_AT_ONCE):
        frequency = block.frequency[some]
        rows = columns = block.store.dosages(block.snps[some], block.rows)
        left = right = standardised(rows, frequency)
        if block.columns is None:
            own += diagonal_terms(rows, frequency, block.diagonal).sum(axis=0)
        else:
            columns = block.store.dosages(block.snps[some], block.columns)
            right = standardised(columns, frequency)
        sums += left.T @ right
        gaps = np.isnan(rows).any(axis=1) | np.isnan(columns).any(axis=1)
        if gaps.any():
            called = np.isfinite(rows[gaps]).astype(np.float32)
            others = called if columns is rows else np.isfinite(columns[gaps]).astype(np.float32)
            lost += len(called) - called.T @ others
    return sums.astype(np.float32), lost if lost.any() else None, own
