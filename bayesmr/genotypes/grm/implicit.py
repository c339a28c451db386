"""Products with a GRM that is never formed, for samples too large to hold one."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from bayesmr.arrays import Floats, Floats32, Indices
from bayesmr.errors import InputError
from bayesmr.genotypes.grm.blocks import diagonal_terms, standardised
from bayesmr.genotypes.grm.chunks import SnpChunk, in_bed_file, read_chunks
from bayesmr.genotypes.grm.compute import GRMOptions, diagonal_notes
from bayesmr.genotypes.io.bed import CONVERT_TO_BED, BedStore
from bayesmr.genotypes.io.dataset import ArrayStore, slices
from bayesmr.genotypes.io.sources import GenotypeSource, Ids
from bayesmr.genotypes.io.subsets import DEFAULT_MAF, ChromosomeList, SnpList, Subset, SubsetOptions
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
_LOADINGS, _FEWEST_COLUMNS = 2**23, 8
"""SNPs times columns that are held at once."""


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
    variants: pd.DataFrame
    """The SNPs used, as in `Genotypes`, with the counted allele's ``frequency``."""

    def __len__(self) -> int:
        return len(self.people)

    def __repr__(self) -> str:
        return f"ImplicitGRM({len(self):,} people, {self.snps:,} SNPs)"

    def subset(self, people: Indexer) -> ImplicitGRM:
        """As `GRM.subset`: allele frequencies stay those of the whole sample."""
        chosen = replace(self, people=self.people[people], diagonal=self.diagonal[people])
        return replace(chosen, _places=self._places[people], _totals=self._totals[:, people])

    def __matmul__(self, vectors: ArrayLike) -> Floats:
        given = np.asarray(vectors, dtype=float)
        if given.shape[:1] != (len(self),):
            raise InputError(f"Can't multiply a GRM of {len(self):,} people by an array of shape {given.shape}.")
        columns = given.reshape(len(self), -1)
        scale, squares = self._scale[:, None], self._totals[1, :, None]
        missed = self.diagonal[:, None] - scale**2 * squares
        return (self.products(None, columns)[0] + missed * columns).reshape(given.shape)

    def loadings(self, columns: Floats) -> Floats:
        """Z' columns, a row a SNP, where Z Z' is the GRM but for its diagonal."""
        task = partial(_chunk_loadings, (self._scale[:, None] * columns).astype(np.float32), self._places)
        return np.vstack(list(self._each(task, self._chunks))).astype(float)

    def weighted(self, weights: Floats) -> WeightedGRMs:
        """The GRMs in which each SNP's term is multiplied by its entry in a row of ``weights``."""
        parts = zip(self._chunks, self._by_chunk(weights), strict=True)
        squares = sum(self._each(partial(_weighted_squares, self._places), list(parts)))
        diagonals = squares / np.maximum(self._totals[0], 1)
        return WeightedGRMs(self, weights, diagonals, diagonals - self._scale**2 * squares)

    def pairs(self, first: Indices, second: Indices) -> Floats:
        """Entries off the diagonal."""
        people, places = np.unique([first, second], return_inverse=True)
        sums = sum(self._each(partial(_pair_sums, self._places[people], *places), self._chunks))
        return sums * self._scale[first] * self._scale[second]

    def dosages(self, snps: Indices, people: Indices | slice = slice(None)) -> Floats32:
        """A row for each of these places in ``variants``, NaN where missing."""
        places, starts = self._places[people], self._starts
        rows, holder = np.empty((len(snps), len(places)), np.float32), np.searchsorted(starts, snps, "right") - 1
        for number in np.unique(holder):
            rows[holder == number] = _dosages(self._chunks[number], snps[holder == number] - starts[number], places)
        return rows

    def _each[Item, Result](self, task: Callable[[Item], Result], items: list[Item]) -> Iterator[Result]:
        """Results in order, so that rounding doesn't depend on which worker is first."""
        return in_order(parallel_map(task, items, workers=self._options.workers, scheduler=self._options.scheduler))

    @property
    def workers(self) -> int | None:
        return self._options.workers

    @property
    def _scale(self) -> Floats:
        return np.sqrt(self.snps) / np.maximum(self._totals[0], 1)

    @property
    def _starts(self) -> Indices:
        return np.cumsum([0, *(len(chunk.snps) for chunk in self._chunks)])

    def _by_chunk(self, weights: Floats | None) -> list[Floats32]:
        rows = np.ones((1, self.snps)) if weights is None else weights
        return np.split(rows.astype(np.float32), self._starts[1:-1], axis=1)

    def products(self, weights: Floats | None, columns: Floats) -> Floats:
        """Z diag(w) Z' columns, for each row w of the weights."""
        scale, count = self._scale[:, None], 1 if weights is None else len(weights)
        task = partial(_chunk_product, (scale * columns).astype(np.float32), self._places)
        total = np.zeros((len(self), count * columns.shape[1]))
        for product in self._each(task, list(zip(self._chunks, self._by_chunk(weights), strict=True))):
            total += product
        return np.array(np.hsplit(scale * total, count))


@dataclass(frozen=True, eq=False)
class WeightedGRMs:
    """Several GRMs of the same SNPs, whose products take one pass over the genotypes between them."""

    _grm: ImplicitGRM
    _weights: Floats
    diagonals: Floats
    _missed: Floats

    @property
    def snps(self) -> int:
        return self._grm.snps

    def __matmul__(self, columns: Floats) -> Floats:
        """Indexed by GRM, person and column."""
        return self._grm.products(self._weights, columns) + self._missed[:, :, None] * columns

    def quadratic(self, columns: Floats) -> Floats:
        """v'K v, indexed by GRM and column: a third of the work of the products."""
        parts = (columns[:, some] for some in slices(columns.shape[1], max(_FEWEST_COLUMNS, _LOADINGS // self.snps)))
        return np.hstack([self._weights @ self._grm.loadings(part) ** 2 + self._missed @ part**2 for part in parts])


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
    return subset_implicit_grm(subset, options)


def subset_implicit_grm(subset: Subset, options: GRMOptions) -> ImplicitGRM:
    """`implicit_grm` of people and SNPs that are already chosen."""
    maf, diagonal = options.maf, options.diagonal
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
    variants = subset.genotypes.variants.assign(frequency=np.concatenate([chunk.frequency for chunk in chunks]))
    sources = genotypes.sources
    return ImplicitGRM(people, own, snps, subset.ledger, sources, notes, options, chunks, places, totals[:2], variants)


def _totals(chunk: SnpChunk, people: Indices, diagonal: str) -> Floats:
    """Each person's number of calls, sum of z^2, and sum of the diagonal's terms."""
    packed = chunk.store.packed(chunk.snps, people) if isinstance(chunk.store, BedStore) else None
    dosages = chunk.store.dosages(chunk.snps, people) if packed is None else np.tile(CODE_DOSAGES, (len(packed), 1))
    terms = [np.isfinite(dosages), *(diagonal_terms(dosages, chunk.frequency, kind) for kind in ("standard", diagonal))]
    totals = [term.sum(axis=0) if packed is None else person_totals(packed, term) for term in terms]
    return np.array(totals)[:, : len(people)]


def _dosages(chunk: SnpChunk, some: Indices | slice, places: Indices) -> Floats32:
    """Packed calls are thinned to these people before they are decoded."""
    snps = chunk.snps[some]
    if not isinstance(chunk.store, BedStore):
        return chunk.store.dosages(snps, places)
    return _Tiles(chunk.store.packed(snps, places), np.tile(CODE_DOSAGES, (len(snps), 1)), len(places)).whole()


class _Tiles:
    """Some SNPs' packed calls, as the ``values`` of their codes."""

    def __init__(self, packed: NDArray[np.uint8], values: Floats32, people: int) -> None:
        self._packed, self._values, self._people = packed, values, people

    def whole(self) -> Floats32:
        decoded = np.empty((len(self._packed), padded(self._people)), dtype=np.float32)
        decode(self._packed, self._values, 0, decoded)
        return decoded[:, : self._people]

    def __iter__(self) -> Iterator[tuple[slice, Floats32]]:
        """Each stripe of people, and its values, which the next overwrites."""
        spare = np.empty(len(self._packed) * _TILE_PEOPLE, dtype=np.float32)
        for people in slices(self._people, _TILE_PEOPLE):
            width = people.stop - people.start
            decoded = spare[: len(self._packed) * padded(width)].reshape(len(self._packed), -1)
            decode(self._packed, self._values, people.start // 4, decoded)
            yield people, decoded[:, :width]


def _standardised_tiles(chunk: SnpChunk, places: Indices) -> Iterator[tuple[slice, Iterable[tuple[slice, Floats32]]]]:
    """For each run of the chunk's SNPs, its z by stripes of people, which can be gone through more than once."""
    for some in slices(len(chunk.snps), _TILE_SNPS):
        snps, frequency = chunk.snps[some], chunk.frequency[some]
        if isinstance(chunk.store, BedStore):
            yield some, _Tiles(chunk.store.packed(snps, places), standardised(CODE_DOSAGES, frequency), len(places))
        else:
            yield some, [(slice(None), standardised(chunk.store.dosages(snps, places), frequency))]


def _chunk_loadings(columns: Floats32, places: Indices, chunk: SnpChunk) -> Floats32:
    runs = _standardised_tiles(chunk, places)
    return np.vstack([sum(z @ columns[people] for people, z in tiles) for _, tiles in runs])


def _chunk_product(columns: Floats32, places: Indices, part: tuple[SnpChunk, Floats32]) -> Floats32:
    """Z diag(w) Z' columns over a chunk's SNPs, side by side for each row w of its weights."""
    chunk, weights = part
    product = np.zeros((len(columns), len(weights) * columns.shape[1]), dtype=np.float32)
    for some, tiles in _standardised_tiles(chunk, places):
        loadings = sum(z @ columns[people] for people, z in tiles)
        loadings = np.hstack([row[some, None] * loadings for row in weights])
        for people, z in tiles:
            product[people] += z.T @ loadings
    return product


def _weighted_squares(places: Indices, part: tuple[SnpChunk, Floats32]) -> Floats:
    chunk, weights = part
    totals = np.zeros((len(weights), len(places)))
    for some, tiles in _standardised_tiles(chunk, places):
        for people, z in tiles:
            totals[:, people] += weights[:, some] @ np.square(z, out=z)
    return totals


def _pair_sums(places: Indices, first: Indices, second: Indices, chunk: SnpChunk) -> Floats:
    sums = np.zeros(len(first))
    for some in slices(len(chunk.snps), max(1, _TILE_SNPS * _TILE_PEOPLE // max(len(first), len(places)))):
        z = standardised(_dosages(chunk, some, places), chunk.frequency[some])
        sums += np.einsum("ij,ij->j", z.take(first, axis=1), z.take(second, axis=1))
    return sums
