"""Products with a GRM that is never formed, for samples too large to hold one."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesmr.arrays import Floats, Floats32, Indices
from bayesmr.errors import InputError
from bayesmr.genotypes.grm.blocks import diagonal_terms, standardised
from bayesmr.genotypes.grm.chunks import SnpChunk, in_bed_file, read_chunks
from bayesmr.genotypes.grm.compute import GRMOptions, diagonal_notes
from bayesmr.genotypes.io.bed import CONVERT_TO_BED, BedStore
from bayesmr.genotypes.io.dataset import ArrayStore, slices
from bayesmr.genotypes.io.sources import GenotypeSource, Ids
from bayesmr.genotypes.io.subsets import DEFAULT_MAF, ChromosomeList, SnpList, SubsetOptions
from bayesmr.genotypes.kernels.calls import decode, person_totals
from bayesmr.genotypes.kernels.packing import CODE_DOSAGES, padded
from bayesmr.ledger import Ledger
from bayesmr.memory import require_memory
from bayesmr.parallel import Scheduler, in_order, parallel_map
from bayesmr.people.ids import Indexer, People
from bayesmr.people.tables import PersonList
from bayesmr.progress import progress_bar

_SNPS_A_TASK = 2048
_TILE_SNPS, _TILE_PEOPLE = 512, 960
"""Calls are decoded 2 MB at a time, so that they are still in the processor's cache when they are multiplied."""


@dataclass(frozen=True, eq=False)
class ImplicitGRM:
    """A GRM known by ``grm @ vectors`` and its ``diagonal``, from `implicit_grm`. Other attributes are as a `GRM`'s."""

    people: People
    diagonal: Floats
    snps: int
    left_out: Ledger
    sources: tuple[Path, ...]
    notes: tuple[str, ...]
    _options: GRMOptions
    _chunks: list[SnpChunk]
    _places: Indices
    """Of the people, in the chunks' stores."""
    _totals: Floats
    """Two rows: each person's number of calls, and sum of z^2."""

    def __len__(self) -> int:
        return len(self.people)

    def __repr__(self) -> str:
        return f"ImplicitGRM({len(self):,} people, {self.snps:,} SNPs)"

    def subset(self, people: Indexer) -> "ImplicitGRM":
        """As `GRM.subset`: allele frequencies stay those of the whole sample."""
        chosen = replace(self, people=self.people[people], diagonal=self.diagonal[people])
        return replace(chosen, _places=self._places[people], _totals=self._totals[:, people])

    def __matmul__(self, vectors: ArrayLike) -> Floats:
        given = np.asarray(vectors, dtype=float)
        if given.shape[:1] != (len(self),):
            raise InputError(f"Can't multiply a GRM of {len(self):,} people by an array of shape {given.shape}.")
        columns = given.reshape(len(self), -1)
        called, squares = self._totals[:, :, None]
        scale = np.sqrt(self.snps) / np.maximum(called, 1)
        task = partial(_chunk_product, (scale * columns).astype(np.float32), self._places)
        products = parallel_map(task, self._chunks, workers=self._options.workers, scheduler=self._options.scheduler)
        total = np.zeros(columns.shape)
        for product in in_order(products):  # So that rounding doesn't depend on which worker is first.
            total += product
        missed = self.diagonal[:, None] - scale**2 * squares
        return (scale * total + missed * columns).reshape(given.shape)


def implicit_grm(
    source: GenotypeSource,
    *,
    ids: Ids | None = None,
    maf: float = DEFAULT_MAF,
    diagonal: str = "standard",
    keep: PersonList | None = None,
    remove: PersonList | None = None,
    extract: SnpList | None = None,
    exclude: SnpList | None = None,
    chromosomes: ChromosomeList | None = None,
    autosomes: int | None = None,
    workers: int | None = None,
    scheduler: Scheduler = None,
) -> ImplicitGRM:
    """Prepare products with a GRM that is too large to hold.

    It is `compute_grm`'s matrix but for one thing: two people with N_i and N_j of the m SNPs called are taken to share
    N_i N_j / m of them. That is exact if either has no missing call, and close where they miss SNPs independently.

    Parameters
    ----------
    source : path, array, DataFrame or Genotypes
        A .bed file is read again for each product, so memory grows only with the number of people. Anything else that
        `open_genotypes` takes is held in memory.
    ids, maf, diagonal : optional
        As for `compute_grm`.
    keep, remove, extract, exclude, chromosomes, autosomes : optional
        Which people and SNPs to use, as for `compute_grm`.
    workers, scheduler : optional
        Where the work runs, as for `compute_grm`. For many products on a cluster, pass a client, so that each need not
        connect again.

    Returns
    -------
    ImplicitGRM
        It gives ``grm @ vectors``, in time proportional to people times SNPs, and its ``diagonal``.
        `principal_components` and `AnimalModel` take it.

    Examples
    --------
    >>> genotypes = bmr.simulate.simulate_cohort(100, 300, random_seed=1).genotypes
    >>> vector = np.arange(100) / 100
    >>> np.allclose(bmr.implicit_grm(genotypes) @ vector, bmr.compute_grm(genotypes).matrix @ vector, atol=1e-4)
    True
    """
    options = GRMOptions(maf, diagonal, workers, scheduler)
    subset = SubsetOptions(keep, remove, extract, exclude, chromosomes, autosomes).apply(source, ids)
    genotypes, people = subset.genotypes, subset.genotypes.people
    size, count = len(people), len(genotypes.variants)
    frequency = np.empty(count)
    totals = np.zeros((3, size))
    chunks = []
    with progress_bar("Allele frequencies", count, unit=" SNPs") as bar:
        for chunk in read_chunks(genotypes, _SNPS_A_TASK):
            frequency[chunk.span] = chunk.frequency
            if not in_bed_file(genotypes):
                needed = size * (count - chunk.span.stop) * (4 if isinstance(chunk.store, ArrayStore) else 1 / 4)
                require_memory(needed, f"Holding {genotypes.name}", CONVERT_TO_BED)
            if len((common := chunk.without_rare(maf)).snps):
                totals += _totals(common, np.arange(size), diagonal)
                chunks.append(common.in_file(genotypes) if in_bed_file(genotypes) else common)
            bar.update(len(chunk.snps))
    subset = subset.without_rare(frequency, maf)
    snps = len(subset.genotypes.variants)
    own = totals[2] / np.maximum(totals[0], 1)
    notes = diagonal_notes(people, own, totals[0])
    places = genotypes.stored_people if in_bed_file(genotypes) else np.arange(size)
    return ImplicitGRM(people, own, snps, subset.ledger, genotypes.sources, notes, options, chunks, places, totals[:2])


def _totals(chunk: SnpChunk, people: Indices, diagonal: str) -> Floats:
    """Each person's number of calls, sum of z^2, and sum of the diagonal's terms."""
    packed = chunk.store.packed(chunk.snps, people) if isinstance(chunk.store, BedStore) else None
    dosages = chunk.store.dosages(chunk.snps, people) if packed is None else np.tile(CODE_DOSAGES, (len(packed), 1))
    terms = [np.isfinite(dosages), *(diagonal_terms(dosages, chunk.frequency, kind) for kind in ("standard", diagonal))]
    totals = [term.sum(axis=0) if packed is None else person_totals(packed, term) for term in terms]
    return np.array(totals)[:, : len(people)]


def _chunk_product(columns: Floats32, places: Indices, chunk: SnpChunk) -> Floats32:
    """Z Z' columns, over this chunk's SNPs."""
    if not isinstance(chunk.store, BedStore):
        z = standardised(chunk.store.dosages(chunk.snps, places), chunk.frequency)
        return z.T @ (z @ columns)
    product = np.zeros(columns.shape, dtype=np.float32)
    spare = np.empty(_TILE_SNPS * _TILE_PEOPLE, dtype=np.float32)

    def tile(packed: NDArray[np.uint8], values: Floats32, people: slice) -> Floats32:
        width = padded(people.stop - people.start)
        decoded = spare[: len(packed) * width].reshape(len(packed), width)
        decode(packed, values, people.start // 4, decoded)
        return decoded[:, : people.stop - people.start]

    stripes = slices(len(columns), _TILE_PEOPLE)
    for some in slices(len(chunk.snps), _TILE_SNPS):
        packed = chunk.store.packed(chunk.snps[some], places)
        values = standardised(CODE_DOSAGES, chunk.frequency[some])
        loadings = sum(tile(packed, values, people) @ columns[people] for people in stripes)
        for people in stripes:
            product[people] += tile(packed, values, people).T @ loadings
    return product
