"""Telling relatives in a GRM from its noise, and from people who only share an ancestry."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from bayesmr.genotypes.grm.matrix import GRM
from bayesmr.genotypes.grm.pca import principal_components
from bayesmr.genotypes.grm.triangle import row_start
from bayesmr.genotypes.io.dataset import slices

_SECOND_DEGREE = 0.177  # The geometric mean of 1/4 and 1/8.
_FALSE_PAIRS = 0.01
_ROWS_SAMPLED = 1000
_COMPONENTS = 10
_FEWEST_FOR_ANCESTRY = 100


@dataclass(frozen=True, eq=False)
class Kinship:
    """A GRM's entries, net of ancestry if that is what spreads them."""

    matrix: NDArray[np.float32]
    ceiling: float
    """What the largest of all unrelated pairs passes once in a hundred samples."""
    ancestry: NDArray[np.float32] | None = None
    """Principal components, each times the root of its eigenvalue."""
    narrowing: float = 0.0
    """How much lower the ceiling is without them."""

    @classmethod
    def of(cls, grm: GRM, cutoff: float = np.inf) -> "Kinship":
        """Ancestry is taken out only where it lifts the ceiling over ``cutoff``."""
        none = np.empty((len(grm), 0), dtype=np.float32)
        plain = cls(grm.matrix, _ceiling(grm.matrix, none))
        if plain.ceiling <= cutoff or len(grm) < _FEWEST_FOR_ANCESTRY:
            return plain
        components = principal_components(grm, _COMPONENTS)
        loadings = components.scores.to_numpy() * np.sqrt(components.eigenvalues.clip(0))
        # Ancestry moves most pairs by a good part of the noise; a family moves only its own.
        wide = np.median(loadings**2, axis=0) > plain.ceiling / 25
        if not wide.any():
            return plain
        ancestry = loadings[:, wide].astype(np.float32)
        ceiling = _ceiling(grm.matrix, ancestry)
        return cls(grm.matrix, ceiling, ancestry, plain.ceiling - ceiling) if ceiling < 0.8 * plain.ceiling else plain

    def rows(self, rows: slice | NDArray[np.intp]) -> NDArray[np.float32]:
        """A pair that stands out with the ancestry left in still does, in case a component is one large family."""
        block = self.matrix[rows]
        if self.ancestry is None:
            return block.copy()
        return block - np.minimum(self.ancestry[rows] @ self.ancestry.T, np.float32(self.narrowing))


def close_pairs(grm: GRM) -> int:
    """How many pairs are second-degree relatives or closer, and clear of the GRM's noise."""
    least = _SECOND_DEGREE * float(grm.matrix.diagonal().mean())
    kinship = Kinship.of(grm, least)
    least = max(least, 1.25 * kinship.ceiling)
    close = 0
    for rows in slices(len(grm), 64):
        block = kinship.rows(rows) > least
        close += int(np.count_nonzero(block[:, : rows.start]) + np.count_nonzero(np.tril(block[:, rows], -1)))
    return close


def _ceiling(matrix: NDArray[np.float32], ancestry: NDArray[np.float32]) -> float:
    """Unrelated pairs are taken to be normal, with a median and spread that a minority of relatives can't move."""
    rows = range(len(matrix) - 1, 0, -max(1, len(matrix) ** 2 // _ROWS_SAMPLED**2))
    if not rows:
        return 0.0
    entries = np.concatenate([matrix[row, :row] - ancestry[:row] @ ancestry[row] for row in rows])
    middle = np.median(entries)
    deviation = np.median(abs(entries - middle)) / NormalDist().inv_cdf(0.75)
    return float(middle - deviation * NormalDist().inv_cdf(_FALSE_PAIRS / row_start(len(matrix) - 1)))
