"""Genotypes in any format: who, which variants, and their dosages on demand."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesmr.genotypes.people import People, Selection

VARIANT_COLUMNS = ["variant", "chromosome", "position", "counted_allele", "other_allele"]
_BLOCK_CELLS = 2**23


class Store(Protocol):
    """Where the calls are kept. Stores can be sent to other processes."""

    def dosages(self, variants: NDArray[np.intp]) -> NDArray[np.float32]:
        """Everyone's dosages, one row a variant, NaN where missing."""


@dataclass(frozen=True, eq=False)
class Genotypes:
    """A view of a genotype file or array. Nothing is read until dosages are asked for."""

    people: People
    variants: pd.DataFrame
    """One row a variant: variant, chromosome (text), position, counted_allele, other_allele."""
    pedigree: pd.DataFrame
    """One row a person, as text: father, mother, sex, phenotype (the rest of a .fam file)."""
    sources: tuple[Path, ...]
    store: Store
    stored_people: NDArray[np.intp]
    stored_variants: NDArray[np.intp]

    def __repr__(self) -> str:
        return f"Genotypes({len(self.people):,} people x {len(self.variants):,} variants, from {self.name})"

    @property
    def name(self) -> str:
        """For messages."""
        return self.sources[0].name if self.sources else "the genotype array"

    def select(self, *, people: Selection = slice(None), variants: Selection = slice(None)) -> "Genotypes":
        """A view of some people and variants, each chosen by mask, positions or slice."""
        return replace(
            self,
            people=self.people[people],
            pedigree=self.pedigree.iloc[people].reset_index(drop=True),
            stored_people=self.stored_people[people],
            variants=self.variants.iloc[variants].reset_index(drop=True),
            stored_variants=self.stored_variants[variants],
        )

    def dosages(self, variants: Selection = slice(None), people: Selection = slice(None)) -> NDArray[np.float32]:
        """Copies of the counted allele, people by variants, NaN where missing."""
        return take_people(self.store.dosages(self.stored_variants[variants]), self.stored_people[people]).T

    def blocks(self, size: int | None = None) -> Iterator[tuple[slice, NDArray[np.float32]]]:
        """Stream all the variants: a slice of them and their `dosages`, about 32 MB at a time."""
        size = size or max(1, _BLOCK_CELLS // max(1, int(self.stored_people.max(initial=0))))
        for start in range(0, len(self.variants), size):
            block = slice(start, min(start + size, len(self.variants)))
            yield block, self.dosages(block)


def take_people(rows: NDArray[np.float32], people: NDArray[np.intp]) -> NDArray[np.float32]:
    """These columns of ``rows``, without a copy where they are all of them."""
    return rows if np.array_equal(people, np.arange(rows.shape[1])) else rows.take(people, axis=1)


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
