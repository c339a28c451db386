"""Reading genotypes for a GRM: a chunk of SNPs at a time, with their frequencies."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bayesmr.arrays import Floats, Indices
from bayesmr.genotypes.io.bed import BedStore
from bayesmr.genotypes.io.dataset import ArrayStore, Genotypes, Store, slices
from bayesmr.genotypes.io.subsets import common_enough
from bayesmr.genotypes.kernels.packing import MISSING_CODE, allele_frequency, pack_dosages


@dataclass(frozen=True, eq=False)
class SnpChunk:
    """Some SNPs from a ``span`` of consecutive ones."""

    span: slice
    store: Store
    """A `BedStore` for hard calls; an `ArrayStore` for dosages."""
    snps: Indices
    """Their places in ``store``."""
    frequency: Floats
    """Of the counted allele among called genotypes; NaN where there is none."""
    missing: Indices

    def without_rare(self, maf: float) -> SnpChunk:
        kept = common_enough(self.frequency, maf)
        return replace(self, snps=self.snps[kept], frequency=self.frequency[kept], missing=self.missing[kept])

    def in_file(self, genotypes: Genotypes) -> SnpChunk:
        """The same SNPs in the .bed file that they came from, where the people are ``genotypes.stored_people``."""
        return replace(self, store=genotypes.store, snps=genotypes.stored_variants[self.span][self.snps])


def in_bed_file(genotypes: Genotypes) -> bool:
    """Whether any of the calls can be read again cheaply, by any process."""
    return isinstance(genotypes.store, BedStore) and isinstance(genotypes.store.source, Path)


def read_chunks(genotypes: Genotypes, size: int, *, pack: bool = True) -> Iterator[SnpChunk]:
    """All the SNPs, in order and in memory. Without ``pack`` they come as dosages, which spares small jobs Numba."""
    count, people = len(genotypes.variants), len(genotypes.people)
    if pack and isinstance(genotypes.store, BedStore):
        for span in slices(count, ceil(count / ceil(count / size))):
            yield _packed_chunk(span, genotypes.packed(span), people)
        return
    held: list[NDArray[np.uint8]] = []
    start = 0
    for span, dosages in genotypes.chunks():
        rows = np.ascontiguousarray(dosages.T)
        hard = pack and not (np.rint(rows) != rows)[~np.isnan(rows)].any()
        if held and (not hard or span.stop - start > size):
            yield _packed_chunk(slice(start, span.start), np.concatenate(held), people)
            held.clear()
            start = span.start
        if hard:
            held.append(pack_dosages(rows))
        else:
            missing = np.isnan(rows).sum(axis=1)
            alleles = np.where(missing < people, 2 * (people - missing), np.nan)
            frequency = np.nansum(rows, axis=1, dtype=float) / alleles
            yield SnpChunk(span, ArrayStore(rows), np.arange(len(rows)), frequency, missing)
            start = span.stop
    if held:
        yield _packed_chunk(slice(start, count), np.concatenate(held), people)


def _packed_chunk(span: slice, packed: NDArray[np.uint8], people: int) -> SnpChunk:
    from bayesmr.genotypes.kernels.calls import count_codes  # Not sooner: Numba is slow to import.

    counts = count_codes(packed, np.ones((1, people), dtype=bool))[:, 0]
    missing = counts[:, MISSING_CODE].astype(np.intp)
    return SnpChunk(span, BedStore(packed, people), np.arange(len(packed)), allele_frequency(counts), missing)
