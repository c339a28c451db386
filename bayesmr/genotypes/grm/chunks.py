"""Reading genotypes for a GRM: a window of SNPs at a time, with their frequencies, less those that are too rare."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bayesmr.errors import InputError
from bayesmr.genotypes.io.bed import BedStore
from bayesmr.genotypes.io.dataset import ArrayStore, Genotypes, Store, slices
from bayesmr.genotypes.io.subsets import Subset
from bayesmr.genotypes.kernels.packing import CODE_DOSAGES, MISSING_CODE, pack_dosages

WINDOW_SNPS = 100_000
# PLINK's allowance, so that a frequency of exactly 0.01 passes whichever allele is counted.
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Window:
    """Consecutive SNPs, in memory."""

    snps: slice
    store: Store
    """A `BedStore` for hard calls; an `ArrayStore` for dosages."""
    frequency: NDArray[np.float64]
    """Of the counted allele among called genotypes; NaN where there is none."""
    missing: NDArray[np.intp]


def read_windows(genotypes: Genotypes, size: int = WINDOW_SNPS, *, pack: bool = True) -> Iterator[Window]:
    """All the SNPs, once and in order. Without ``pack`` they come as dosages, which spares small jobs Numba."""
    count = len(genotypes.variants)
    if pack and isinstance(genotypes.store, BedStore):
        for snps in slices(count, -(-count // -(-count // size))):
            yield _packed_window(snps, genotypes.packed(snps), len(genotypes.people))
        return
    held: list[NDArray[np.uint8]] = []
    start = 0
    for snps, dosages in genotypes.blocks():
        rows = np.ascontiguousarray(dosages.T)
        hard = pack and not (np.rint(rows) != rows)[~np.isnan(rows)].any()
        if held and (not hard or snps.stop - start > size):
            yield _packed_window(slice(start, snps.start), np.concatenate(held), len(genotypes.people))
            held, start = [], snps.start
        if hard:
            held.append(pack_dosages(rows))
        else:
            missing = np.isnan(rows).sum(axis=1)
            frequency = _ratio(np.nansum(rows, axis=1, dtype=float), 2 * (rows.shape[1] - missing))
            yield Window(snps, ArrayStore(rows), frequency, missing)
            start = snps.stop
    if held:
        yield _packed_window(slice(start, count), np.concatenate(held), len(genotypes.people))


def _packed_window(snps: slice, packed: NDArray[np.uint8], people: int) -> Window:
    from bayesmr.genotypes.kernels.calls import count_codes  # Not sooner: Numba is slow to import.

    counts = count_codes(packed, np.ones((1, people), dtype=bool))[:, 0]
    return Window(snps, BedStore(packed, people), allele_frequency(counts), counts[:, MISSING_CODE].astype(np.intp))


def allele_frequency(counts: NDArray[np.int32]) -> NDArray[np.float64]:
    """The counted allele's frequency, from each SNP's counts of the four codes."""
    return _ratio(
        counts @ np.nan_to_num(CODE_DOSAGES).astype(float), 2 * (counts.sum(axis=1) - counts[:, MISSING_CODE])
    )


def _ratio(copies: NDArray[np.float64], alleles: NDArray[np.intp]) -> NDArray[np.float64]:
    return np.divide(copies, alleles, out=np.full(len(copies), np.nan), where=alleles > 0)


def minor(frequency: NDArray[np.float64]) -> NDArray[np.float64]:
    """Minor allele frequencies; 0 where no one is called."""
    return np.nan_to_num(np.minimum(frequency, 1 - frequency))


def check_maf(maf: float) -> None:
    """Refuse a threshold that no minor allele frequency could meet."""
    if not 0 <= maf <= 0.5:
        raise InputError(f"maf is {maf}; a minor allele frequency lies between 0 and 0.5.")


def common_enough(frequency: NDArray[np.float64], maf: float) -> NDArray[np.bool_]:
    """Which SNPs vary, and have a minor allele frequency of at least ``maf``."""
    return minor(frequency) > max(maf - _ROUNDING, 0)


def rarity(maf: float) -> str:
    """Why a SNP is not `common_enough`."""
    return f"minor allele frequency under {maf:g}" if maf else "no variation"


def without_rare(subset: Subset, frequency: NDArray[np.float64], maf: float) -> Subset:
    """Drop the SNPs that are not `common_enough`."""
    return subset.without_snps(~common_enough(frequency, maf), "maf", rarity(maf), minor(frequency))
