"""The pairs of close relatives in a GRM, or in genotypes with no GRM, apart from noise and shared ancestry."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from bayesmr.arrays import Floats, Floats32, Indices
from bayesmr.genotypes.grm.blocks import PairBlock, block_sums
from bayesmr.genotypes.grm.chunks import SnpChunk
from bayesmr.genotypes.grm.matrix import GRM, ROWS_AT_ONCE
from bayesmr.genotypes.grm.triangle import row_start
from bayesmr.genotypes.io.bed import BedStore
from bayesmr.genotypes.io.dataset import slices
from bayesmr.genotypes.io.subsets import minor
from bayesmr.genotypes.kernels.byte_weights import quantise_weights
from bayesmr.genotypes.kernels.packing import pack_dosages
from bayesmr.parallel import in_order, parallel_map

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from bayesmr.genotypes.grm.implicit import ImplicitGRM

type _Pairs = tuple[Indices, Indices, Floats]

FIRST_DEGREE = 0.5
_SECOND_DEGREE, _THIRD_DEGREE = 0.177, 0.0884
"""The geometric means of 1/4, 1/8 and 1/16, which part each degree of relatives from the next."""
_FALSE_PAIRS, _CLEAR_OF_NOISE = 0.01, 1.25
"""How many unrelated pairs pass the ceiling in an average sample, and the multiple of it that almost none does."""
_MOST_PAIRS_A_PERSON = 50
"""The search stops here: so many are no longer a few relatives among unrelated people."""
_PEOPLE_FOR_NOISE = 300
_SCREENING_SNPS, _SCREENING_MAF, _SCREENING_PEOPLE = 2048, 0.1, 960
"""With no GRM, all pairs are compared at so many common SNPs, which misses almost none of the second degree."""
_FALSE_CANDIDATES_A_PERSON = 0.05
_SNPS_AT_ONCE = 128


@dataclass(frozen=True)
class Noise:
    """Unrelated pairs are taken to be normal, with a median and spread that a minority of relatives can't move."""

    middle: float
    deviation: float

    @classmethod
    def of(cls, entries: np.ndarray) -> Noise:
        middle = np.median(entries)
        return cls(float(middle), float(np.median(abs(entries - middle))) / NormalDist().inv_cdf(0.75))

    def ceiling(self, people: int, false_pairs: float = _FALSE_PAIRS) -> float:
        """The level that so many of all unrelated pairs pass, on average."""
        return self.middle - self.deviation * NormalDist().inv_cdf(false_pairs / row_start(people - 1))


@dataclass(frozen=True, eq=False)
class Relatives:
    """Pairs of the third degree or closer, or as near to that as the GRM's noise allows."""

    first: Indices
    second: Indices
    """Places among the people; each is before its ``first``."""
    relationship: Floats
    """Net of ancestry, where the GRM's mean diagonal is 1."""
    noise: Noise
    people: int

    def __len__(self) -> int:
        return len(self.first)

    @property
    def close(self) -> int:
        """How many pairs are of the second degree or closer."""
        return int((self.relationship > _SECOND_DEGREE).sum())

    @property
    def countless(self) -> bool:
        """Whether there were too many to list them all."""
        return len(self) > _MOST_PAIRS_A_PERSON * self.people

    @property
    def share_of_information(self) -> float:
        """Their part of the sum of all pairs' squared relationships, on which an estimate of heritability rests."""
        own = float(self.relationship @ self.relationship)
        return own / (own + row_start(self.people - 1) * self.noise.deviation**2) if own else 0.0

    def __matmul__(self, columns: Floats) -> Floats:
        """The matrix that has these pairs' relationships, and zeros elsewhere and on its diagonal, times columns."""
        return self._triangle @ columns + self._triangle.T @ columns

    @cached_property
    def _triangle(self) -> "csr_array":
        from scipy.sparse import csr_array

        return csr_array((self.relationship, (self.first, self.second)), (self.people, self.people))

    def family_sizes(self) -> Indices:
        """For each person, how many people are linked to them by steps of the second degree or closer, and they."""
        if not self.close:
            return np.ones(self.people, dtype=np.intp)
        from scipy.sparse.csgraph import connected_components

        family = connected_components(self._triangle > _SECOND_DEGREE, directed=False)[1]
        return np.bincount(family)[family]


def find_relatives(grm: "GRM | ImplicitGRM", diagonal: Floats, ancestry: Floats) -> Relatives:
    """``ancestry`` times its transpose is taken out of the GRM, once that has a mean diagonal of 1."""
    size, scale = len(grm), float(diagonal.mean())
    few = np.unique(np.linspace(0, size - 1, _PEOPLE_FOR_NOISE).astype(np.intp))
    among_few = grm.matrix[np.ix_(few, few)] if isinstance(grm, GRM) else grm.subset(few) @ np.eye(len(few))
    noise = _noise(among_few / scale, ancestry[few])
    least = max(_THIRD_DEGREE + noise.middle, _CLEAR_OF_NOISE * noise.ceiling(size))
    if isinstance(grm, GRM):
        stripes = slices(size, ROWS_AT_ONCE)
        blocks = ((grm.matrix[rows, : rows.stop] / np.float32(scale), rows, slice(0, rows.stop)) for rows in stripes)
        first, second, net = _joined((_above(least, ancestry, *block) for block in blocks), size)
    else:
        first, second, net = _screened(grm, scale, ancestry, few)
        if 0 < len(first) <= _MOST_PAIRS_A_PERSON * size:
            net = grm.pairs(first, second) / scale - np.vecdot(ancestry[first], ancestry[second])
    # People of a rare ancestry have large diagonals, and their pairs vary in proportion.
    spread = np.sqrt(np.maximum(diagonal / scale - np.vecdot(ancestry, ancestry), 1))
    kept = (net > least * spread[first] * spread[second]) | (len(first) > _MOST_PAIRS_A_PERSON * size)
    return Relatives(first[kept], second[kept], net[kept] - noise.middle, noise, size)


def _noise(matrix: np.ndarray, ancestry: Floats) -> Noise:
    return Noise.of((matrix - ancestry @ ancestry.T)[np.tril_indices(len(matrix), -1)])


def _above(least: float, ancestry: Floats, block: Floats32, rows: slice, columns: slice) -> _Pairs:
    """The block is overwritten."""
    if ancestry.size:
        block -= ancestry[rows].astype(np.float32) @ ancestry[columns].T.astype(np.float32)
    first, second = np.divmod(np.flatnonzero(block > least), block.shape[1])
    below = first + rows.start > second + columns.start
    return first[below] + rows.start, second[below] + columns.start, block[first, second][below].astype(float)


def _joined(parts: Iterable[_Pairs], people: int) -> _Pairs:
    found, count = [], 0
    for part in parts:
        found.append(part)
        if (count := count + len(part[0])) > _MOST_PAIRS_A_PERSON * people:
            break
    first, second, net = map(np.concatenate, zip(*found, strict=True))
    return first, second, net


def _screened(grm: "ImplicitGRM", scale: float, ancestry: Floats, few: Indices) -> _Pairs:
    """The pairs that may be relatives, by their relationships at SNPs that are spread over the genome."""
    size, frequency = len(grm), grm.variants["frequency"].to_numpy()
    rarest = min(_SCREENING_MAF, np.sort(minor(frequency))[-_SCREENING_SNPS:][0])
    common = np.flatnonzero(minor(frequency) >= rarest)
    snps = common[np.unique(np.linspace(0, len(common) - 1, _SCREENING_SNPS).astype(np.intp))]
    packed = np.vstack([pack_dosages(np.rint(grm.dosages(snps[some]))) for some in slices(len(snps), _SNPS_AT_ONCE)])
    chunk = SnpChunk(slice(0), BedStore(packed, size), np.arange(len(snps)), frequency[snps], np.zeros_like(snps))
    # Weights in quarters fill the kernel's groups, and are as good for a screen.
    weights = quantise_weights(np.rint(2 / (chunk.frequency * (1 - chunk.frequency))) / 4)

    def relationships(rows: Indices, columns: Indices | None) -> Floats32:
        sums, lost = block_sums(PairBlock(chunk, weights, rows, columns, "standard"))
        return sums / (np.float32(scale) * np.maximum(len(snps) - (0 if lost is None else lost), 1, dtype=np.float32))

    least = _noise(relationships(few, None), ancestry[few]).ceiling(size, _FALSE_CANDIDATES_A_PERSON * size)
    least, everyone, stripes = max(least, _THIRD_DEGREE * 3 / 4), np.arange(size), slices(size, _SCREENING_PEOPLE)

    def candidates(place: tuple[slice, slice]) -> _Pairs:
        rows, columns = place
        block = relationships(everyone[rows], None if rows == columns else everyone[columns])
        return _above(least, ancestry, block, rows, columns)

    places = ((rows, columns) for number, rows in enumerate(stripes) for columns in stripes[: number + 1])
    return _joined(in_order(parallel_map(candidates, places, workers=grm.workers)), size)
