"""A GRM's leading eigenvectors, and which of them stand out from its noise."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesmr.arrays import Floats, Mask, project_out
from bayesmr.genotypes.io.dataset import slices

type Product = Callable[[Floats], Floats]
"""A GRM with a mean diagonal of 1, times a block of columns."""

_BLOCKS, _PASSES = (24, 48), 7
"""The columns of each product, and how many products are taken. The wider block is for samples with many axes."""
_STORED: Any = np.float32
_BELOW, _LEAST_GAP = 10, 0.75
"""An axis stands out if the gap under it is this share of the range of so many further eigenvalues. At the edge of
a random matrix's spectrum, that happens in under one sample in a hundred."""
_TIMES_THE_EDGE = 3
"""Geography gives many axes with no gap between them. So one this far beyond the noise's edge stands out too."""
_FEWEST_CARRIERS = 8
"""An eigenvector that fewer people carry is a family."""
_WINDOWS, _LOCAL_WINDOWS, _LOCAL_SHARE = 100, 5, 0.5
"""An axis is a stretch of LD if so few windows of the genome hold this share of its squared loadings."""


@dataclass(frozen=True, eq=False)
class Leading:
    """Eigenvectors, from the largest eigenvalue down. Those of the noise are mixtures with about the same one."""

    values: Floats
    vectors: Floats
    images: Floats
    """The GRM times the vectors."""
    outstanding: int
    """How many stand out."""

    @property
    def widespread(self) -> Mask:
        return (self.vectors**4).sum(axis=0) < 1 / _FEWEST_CARRIERS

    @property
    def axes(self) -> Mask:
        return self.widespread & (np.arange(len(self.values)) < self.outstanding)


def leading_axes(multiply: Product, size: int, apart_from: Floats | None = None) -> Leading:
    """By block Lanczos, with the orthonormal columns ``apart_from`` projected out of the GRM."""
    basis = np.empty((size, 0)) if apart_from is None else apart_from
    for block in _BLOCKS:
        found = _ritz(multiply, basis, block)
        if found.outstanding < (block - _BELOW) * 3 / 4:
            break
    return found


def _ritz(multiply: Product, basis: Floats, block: int) -> Leading:
    size, rank = len(basis), len(basis) - basis.shape[1]
    if size < 2 * block * _PASSES:
        space = np.linalg.qr(basis, mode="complete")[0][:, basis.shape[1] :]
        images, probes = multiply(space), rank
    else:
        space, images = np.empty((2, size, block * _PASSES), dtype=_STORED)
        rng, probes = np.random.default_rng(size), block
        columns = rng.standard_normal((size, block))
        for part in slices(block * _PASSES, block):
            # A trace of noise keeps the new columns independent where the GRM has no more rank to give.
            columns = columns + 1e-5 * columns.std() * rng.standard_normal(columns.shape)
            for _ in range(2):
                columns = project_out(space[:, : part.start], project_out(basis, columns).astype(np.float32))
                columns = np.linalg.qr(columns)[0]
            space[:, part] = columns
            images[:, part] = columns = multiply(columns)
    values, rotation = np.linalg.eigh((space.T @ images).astype(float))
    values, rotation = values[::-1][:block], rotation[:, ::-1][:, :block].astype(space.dtype)
    vectors = (space @ rotation).astype(float)

    # The first columns are random, so they give the variance of the further eigenvalues, and from it their edge.
    rest, start = (project_out(np.hstack([basis, vectors]), columns[:, :probes]) for columns in (images, space))
    beyond = (rank - block) * (np.linalg.norm(rest - start) / np.linalg.norm(start)) ** 2
    edges = (1 + np.sqrt((beyond + np.cumsum((values[:0:-1] - 1) ** 2)[::-1]) / rank)) ** 2
    candidates = np.arange(len(values) - _BELOW - 1)
    gaps, ranges = -np.diff(values)[candidates], values[candidates + 1] - values[candidates + 1 + _BELOW]
    stands_out = (gaps > _LEAST_GAP * ranges + 1e-3) | (values[:-1] > _TIMES_THE_EDGE * edges)[candidates]
    outstanding = int(np.flatnonzero(stands_out).max(initial=-1)) + 1
    return Leading(values, vectors, (images @ rotation).astype(float), outstanding)


def is_local(loadings: Floats) -> Mask:
    """Which axes come from a few stretches of LD, such as the MHC or an inversion. SNPs are rows, in genome order."""
    if len(loadings) < _WINDOWS:
        return np.zeros(loadings.shape[1], dtype=bool)
    windows = np.sort([(part**2).sum(axis=0) for part in np.array_split(loadings, _WINDOWS)], axis=0)
    return windows[-_LOCAL_WINDOWS:].sum(axis=0) > _LOCAL_SHARE * windows.sum(axis=0)
