"""Genotypes in any format: who, which variants, and their dosages on demand."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesmr.arrays import Floats32, Indices
from bayesmr.genotypes.kernels.packing import empty_rows, pack_dosages
from bayesmr.parallel import parallel_map
from bayesmr.people.ids import Indexer, People

VARIANT_COLUMNS = ["variant", "chromosome", "position", "counted_allele", "other_allele"]
_CHUNK_CELLS = 2**23
"""Calls that are read at once: 32 MB as dosages."""


class Store(Protocol):
    """Where the calls are kept."""

    def dosages(self, variants: Indices, people: Indices) -> Floats32:
        """One row a variant, NaN where missing. Neither list is empty."""


@dataclass(frozen=True, eq=False)
class Genotypes:
    """A view of a genotype file or array, from `open_genotypes`. Nothing is read until dosages are asked for.

    Attributes
    ----------
    people : People
        Their FID and IID.
    variants : DataFrame
        One row a variant: variant, chromosome (text), position, counted_allele, other_allele.
    pedigree : DataFrame
        One row a person, as text: father, mother, sex, phenotype (the rest of a .fam file).
    sources : tuple of Path
        The files read.
    store, stored_people, stored_variants
        What holds the calls, and the places in it of this view's people and variants.
    """

    people: People
    variants: pd.DataFrame
    pedigree: pd.DataFrame
    sources: tuple[Path, ...]
    store: Store
    stored_people: Indices
    stored_variants: Indices

    def __repr__(self) -> str:
        return f"Genotypes({len(self.people):,} people x {len(self.variants):,} variants, from {self.name})"

    @property
    def name(self) -> str:
        """For messages."""
        return self.sources[0].name if self.sources else "the genotype array"

    def select(self, *, people: Indexer = slice(None), variants: Indexer = slice(None)) -> Genotypes:
        """A view of some people and variants, each chosen by mask, positions or slice."""
        return replace(
            self,
            people=self.people[people],
            pedigree=self.pedigree.iloc[people].reset_index(drop=True),
            stored_people=self.stored_people[people],
            variants=self.variants.iloc[variants].reset_index(drop=True),
            stored_variants=self.stored_variants[variants],
        )

    def dosages(self, variants: Indexer = slice(None), people: Indexer = slice(None)) -> Floats32:
        """Copies of the counted allele, people by variants, NaN where missing."""
        rows, columns = self.stored_variants[variants], self.stored_people[people]
        if not (len(rows) and len(columns)):
            return np.empty((len(columns), len(rows)), dtype=np.float32)
        return self.store.dosages(rows, columns).T

    def packed(self, variants: Indexer = slice(None)) -> NDArray[np.uint8]:
        """Hard calls as padded two-bit rows, one a variant: see `packing`."""
        rows = self.stored_variants[variants]
        if hasattr(self.store, "packed"):
            return self.store.packed(rows, self.stored_people)
        packed = empty_rows(len(rows), len(self.people))
        for chunk in slices(len(rows), self._chunk_size):
            packed[chunk] = pack_dosages(self.store.dosages(rows[chunk], self.stored_people))
        return packed

    def chunks(self) -> Iterator[tuple[slice, Floats32]]:
        """Stream all the variants: a slice of them and their `dosages` at a time."""
        for chunk in slices(len(self.variants), self._chunk_size):
            yield chunk, self.dosages(chunk)

    def map_chunks[Result](self, task: Callable[[slice], Result], workers: int | None = None) -> list[Result]:
        """``task`` of each slice of the variants, in order; on threads, if the calls are packed and so allow it."""
        chunks = slices(len(self.variants), 2 * self._chunk_size)
        done = dict(parallel_map(task, chunks, workers=workers if hasattr(self.store, "packed") else 1))
        return [done[place] for place in range(len(chunks))]

    @property
    def _chunk_size(self) -> int:
        return max(1, _CHUNK_CELLS // (1 + int(self.stored_people.max(initial=0))))


@dataclass(frozen=True, eq=False)
class ArrayStore:
    """Dosages in memory, one row a variant."""

    rows: Floats32

    def dosages(self, variants: Indices, people: Indices) -> Floats32:
        return take_people(self.rows, people)[variants]


def slices(count: int, size: int) -> list[slice]:
    """``range(count)`` in pieces of at most ``size``."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def take_people(rows: Floats32, people: Indices) -> Floats32:
    """These columns of ``rows``, without a copy where they are neighbours."""
    if (np.diff(people) == 1).all():
        return rows[:, people[0] : people[-1] + 1]
    return rows.take(people, axis=1)


def new_genotypes(
    store: Store,
    people: People,
    variants: pd.DataFrame,
    *,
    sources: tuple[Path, ...] = (),
    pedigree: pd.DataFrame | None = None,
) -> Genotypes:
    """A view of everything in ``store``."""
    if pedigree is None:
        pedigree = pd.DataFrame({"father": "0", "mother": "0", "sex": "0", "phenotype": "-9"}, range(len(people)))
    sources = tuple(source.resolve() for source in sources)
    return Genotypes(people, variants, pedigree, sources, store, np.arange(len(people)), np.arange(len(variants)))
