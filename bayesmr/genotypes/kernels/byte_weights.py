"""Writing SNPs' weights as small integers, so that the GRM can be multiplied in bytes.

SNPs are sorted into groups in which each weight w = 1 / 2p(1 - p) is very nearly the group's scale times an integer
from 1 to 127. The kernels take four SNPs in a step, and a slab of steps at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bayesmr.arrays import Floats, Floats32, Indices

SNPS_A_STEP = 4
SLAB_STEPS = 512
"""As many as keep a slab of both sides' genotypes in the processor's cache."""
_LARGEST_GROUP = 256
"""A 16-bit total takes half of a group's products, each at most 2 * 127 in size: 128 * 254 < 2**15."""
_LARGEST_MULTIPLE = 127
"""Twice this, for two copies of the allele, still fits a byte."""
_TYPICAL_ERROR = 1e-6
"""What rounding may add to an entry of the GRM: e in `_tolerances`."""


@dataclass(frozen=True, eq=False)
class ByteWeights:
    """SNPs in slots. Each group is padded to whole steps with slots of multiple 0."""

    snps: Indices
    """The SNP in each slot."""
    multiples: NDArray[np.uint8]
    steps: Indices
    """The step at which each group starts, then the number of steps."""
    scales: Floats32

    @property
    def rounded(self) -> Floats:
        """Each slot's rounded weight."""
        return self.multiples * np.repeat(self.scales.astype(float), SNPS_A_STEP * np.diff(self.steps))

    def slabs(self) -> Iterator["ByteWeights"]:
        """The groups in runs of at most `SLAB_STEPS` steps, which fit the processor's cache."""
        first = 0
        while first < len(self.scales):
            last = int(np.searchsorted(self.steps, self.steps[first] + SLAB_STEPS, side="right")) - 1
            slots = slice(SNPS_A_STEP * self.steps[first], SNPS_A_STEP * self.steps[last])
            steps = self.steps[first : last + 1] - self.steps[first]
            yield ByteWeights(self.snps[slots], self.multiples[slots], steps, self.scales[first:last])
            first = last


def quantise_weights(weights: Floats) -> ByteWeights:
    """Greedily: the largest weight left sets a scale, and takes along those that fit it."""
    left = np.argsort(-weights, kind="stable")
    weight = weights[left]
    slack = _tolerances(weights)[left] * weight
    snps, multiples, scales = [], [], []
    while len(left):
        scale = weight[0] / _LARGEST_MULTIPLE
        multiple = np.rint(weight * (1 / scale))
        fits = np.flatnonzero(abs(weight - scale * multiple) <= slack)[:_LARGEST_GROUP]
        padding = -len(fits) % SNPS_A_STEP
        snps.append(np.append(left[fits], left[:1].repeat(padding)))
        multiples.append(np.append(multiple[fits], np.zeros(padding)))
        scales.append(1 / np.mean(multiple[fits] / weight[fits]))  # So that the relative errors sum to zero.
        rest = np.ones(len(left), dtype=bool)
        rest[fits] = False
        left, weight, slack = left[rest], weight[rest], slack[rest]
    steps = np.cumsum([0, *map(len, snps)]) // SNPS_A_STEP
    slots = np.concatenate(snps), np.concatenate(multiples).astype(np.uint8)
    return ByteWeights(*slots, steps, np.array(scales, np.float32))


def _tolerances(weights: Floats) -> Floats:
    """Relative errors d that are safe. An entry of the GRM is off by sum(d z_i z_j) / m, over m SNPs.

    With d within e sqrt(m / c), where c SNPs share the weight and might be copies of each other, its standard
    deviation is at most e / sqrt(3). And as |z_i z_j| < 4w, no single rare SNP adds more than 2e.
    """
    _, which, copies = np.unique(weights, return_inverse=True, return_counts=True)
    share = len(weights) / copies[which]
    return _TYPICAL_ERROR * np.minimum(np.sqrt(share), len(weights) / (2 * weights))
