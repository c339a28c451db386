"""The sample of a file's rows that is kept whatever their strength, for estimating rho and checking genome builds.

It is the rows whose estimates have the lowest hashes, so it depends on neither their order nor their alleles, and a
short file is kept whole. Beside a region it comes from the region itself and from a few long stretches elsewhere,
which an index can reach. They are the same stretches without an index, so that having one changes no result.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats, Mask, Texts
from bayesmr.sumstats.files.stream import Cells, joined
from bayesmr.sumstats.variants.names import LOCUS, Region

SAMPLE_SIZE = 100_000
_STRETCH = 50_000_000
_ROWS_A_STRETCH = 10_000
_SIZE_BESIDE_REGION = 2 * _ROWS_A_STRETCH
# The shortest human chromosomes come first. X is left out, as studies code its genotypes differently.
_AUTOSOMES = [str(number) for number in range(22, 0, -1)]
_STRETCHES = [Region(name, part * _STRETCH + 1, (part + 1) * _STRETCH) for part in range(5) for name in _AUTOSOMES]


def stretches(chromosomes: Collection[str]) -> list[Region]:
    """Those on these chromosomes, in the order in which they are drawn on."""
    return [stretch for stretch in _STRETCHES if stretch.chromosome in chromosomes]


def hashes(z: Floats) -> Floats:
    """Each row's rank for the sample, from 0 to under 1. Those without an estimate come last."""
    mixed = pd.util.hash_array(np.abs(z).astype(np.float32).view(np.uint32).astype(np.uint64))
    return np.where(np.isnan(z), 2.0**40 - 0.5, mixed >> np.uint64(24)) / 2.0**40


def stretch_numbers(chromosomes: Texts, positions: Floats, region: Region) -> Floats:
    """What to add to the `hashes` of rows outside a region. Those within its reach are never taken."""
    codes, names = pd.factorize(chromosomes)
    order = np.array([_AUTOSOMES.index(name) if name in _AUTOSOMES else np.nan for name in names])[codes]
    numbers = (positions - 1) // _STRETCH * len(_AUTOSOMES) + order
    near = (names == region.chromosome)[codes] & (positions > region.start - LOCUS) & (positions < region.end + LOCUS)
    return np.where(~near & (numbers < len(_STRETCHES)), numbers, np.inf)


@dataclass
class Sample:
    """The rows of the lowest ranks so far. Beside a region, a rank's whole part is its stretch, or -1 inside it."""

    beside_region: bool
    blocks: list[Cells] = field(default_factory=list)
    ranks: Floats = field(default_factory=lambda: np.empty(0))
    limit: float = np.finfo(float).max
    """No row of a higher rank can get in."""

    @property
    def full(self) -> bool:
        self.cells()
        return bool(self.limit < np.finfo(float).max)

    def add(self, cells: Cells, ranks: Floats) -> None:
        self.blocks.append(cells)
        self.ranks = np.concatenate([self.ranks, ranks])
        if len(self.ranks) > 2 * (_SIZE_BESIDE_REGION if self.beside_region else SAMPLE_SIZE):
            self.cells()

    def cells(self) -> Cells:
        """The sample as it stands."""
        order, size = np.argsort(self.ranks, kind="stable"), SAMPLE_SIZE
        if self.beside_region:
            stretch = np.floor(self.ranks[order])
            order = order[np.arange(len(order)) - np.searchsorted(stretch, stretch) < _ROWS_A_STRETCH]
            size = _SIZE_BESIDE_REGION + int((self.ranks[order] < 0).sum())
        if len(order) >= size:
            self.limit = self.ranks[order[size - 1]]
        keep: Mask = np.zeros(len(self.ranks), dtype=bool)
        keep[order[:size]] = True
        self.blocks, self.ranks = [joined(self.blocks).rows(keep)], self.ranks[keep]
        return self.blocks[0]
