"""A two-locus test for calling errors that differ between cases and controls, after Lee et al. (2010).

A true association is shared through LD, so a SNP and a partner in LD with it explain case status no better than the
stronger does alone. An error in one group breaks the LD, and the pair explains far more. With a and b the correlations
of status with the SNP and its partner and r that between the two, in n people, the statistic is

    L(pair) - L(a^2),    L(R^2) = -n log(1 - R^2),    R^2 of the pair = (a^2 + b^2 - 2rab) / (1 - r^2)

It counts only against the more associated of the two, and only where the partner shows less than the share r a that LD
implies: two SNPs that both tag an untyped cause show more. Its p-value is therefore half of chi-squared's.

A SNP has three partners: each neighbour, and its prediction from both, whose higher r gives more power.
"""

import numpy as np
import pandas as pd
from numba.extending import register_jitable
from numpy.typing import NDArray
from scipy.special import ndtr

from bayesmr.arrays import Floats
from bayesmr.genotypes.io.dataset import Genotypes
from bayesmr.genotypes.kernels.calls import LOW_BITS, ONE, group_masks
from bayesmr.genotypes.kernels.simd import count_bits, kernel

_MOST_R2 = 0.9999
"""Beyond this, two SNPs are copies of each other, and the regression on both is singular."""


def two_locus_p(genotypes: Genotypes, status: Floats, *, workers: int | None = None) -> Floats:
    """Each SNP's smallest p-value over its partners, in the people called at it and both neighbours; 1 if none counts.

    ``status`` is 1 for cases, 0 for controls and NaN for people to ignore.
    """
    chromosome = pd.factorize(genotypes.variants["chromosome"])[0]
    order = np.lexsort((genotypes.variants["position"], chromosome))
    linked = np.diff(chromosome[order], prepend=-1, append=-1) == 0
    groups = np.array([~np.isnan(status), status == 1])

    def test(snps: slice) -> Floats:
        words = genotypes.packed(order.take(np.arange(snps.start - 1, snps.stop + 1), mode="clip")).view(np.uint64)
        sums = np.empty((len(words) - 2, 14))
        _sum_with_neighbours(words, linked[snps.start : snps.stop + 1], *group_masks(groups, words.shape[1]), sums)
        return _largest_statistic(sums)

    statistic = np.empty(len(order))
    statistic[order] = np.concatenate(genotypes.map_chunks(test, workers))
    return np.where(statistic > 0, ndtr(-np.sqrt(statistic)), 1)


def _largest_statistic(sums: Floats) -> Floats:
    n, s, x, u, v, xx, uu, vv, xu, xv, uv, sx, su, sv = sums.T

    def correlation(both: NDArray, first: tuple, second: tuple) -> Floats:
        spreads = (n * first[1] - first[0] ** 2) * (n * second[1] - second[0] ** 2)
        return np.where(spreads > 0, (n * both - first[0] * second[0]) / np.sqrt(spreads), 0)

    with np.errstate(divide="ignore", invalid="ignore"):
        status, snp, left, right = (s, s), (x, xx), (u, uu), (v, vv)
        a, between = correlation(sx, status, snp), correlation(uv, left, right)
        r = np.array([correlation(xu, snp, left), correlation(xv, snp, right)])
        b = np.array([correlation(su, status, left), correlation(sv, status, right)])
        slopes = np.where(between**2 < _MOST_R2, (r - between * r[::-1]) / (1 - between**2), 0)
        predicted = np.sqrt((slopes * r).sum(axis=0))
        r, b = np.vstack([r, predicted]), np.vstack([b, (slopes * b).sum(axis=0) / predicted])
        gain = np.minimum((b - r * a) ** 2 / ((1 - r * r) * (1 - a * a)), 1)
        counts = (r * r < _MOST_R2) & (abs(a) >= abs(b)) & ((b - r * a) * r * a < 0)
        return np.where(counts, -n * np.log1p(-gain), 0).max(axis=0)


@register_jitable
def _as_bits(codes: np.uint64, called: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Each count of the other allele as that many set bits; and the same with each person's two bits swapped."""
    some = codes >> ONE & called
    return some | (some & codes) << ONE, some << ONE | some & codes


@kernel
def _sum_with_neighbours(words: NDArray, linked: NDArray, known: NDArray, cases: NDArray, sums: NDArray) -> None:
    """Sums and products of status s, the SNP x and its neighbours u and v. At a chromosome's end, x stands in."""
    for snp in range(len(sums)):
        left, own, right = words[snp + 1 - linked[snp]], words[snp + 1], words[snp + 1 + linked[snp + 1]]
        n = s = x = u = v = x2 = u2 = v2 = xu = xv = uv = sx = su = sv = 0
        for at in range(len(own)):
            missing = own[at] & ~(own[at] >> ONE) | left[at] & ~(left[at] >> ONE) | right[at] & ~(right[at] >> ONE)
            called, in_cases = known[at] & ~missing & LOW_BITS, cases[at] | cases[at] << ONE
            x_bits, x_swapped = _as_bits(own[at], called)
            u_bits, u_swapped = _as_bits(left[at], called)
            v_bits, v_swapped = _as_bits(right[at], called)
            n, s = n + count_bits(called), s + count_bits(called & in_cases)
            x, x2, sx = x + count_bits(x_bits), x2 + count_bits(x_bits & x_swapped), sx + count_bits(x_bits & in_cases)
            u, u2, su = u + count_bits(u_bits), u2 + count_bits(u_bits & u_swapped), su + count_bits(u_bits & in_cases)
            v, v2, sv = v + count_bits(v_bits), v2 + count_bits(v_bits & v_swapped), sv + count_bits(v_bits & in_cases)
            xu += count_bits(x_bits & u_bits) + count_bits(x_bits & u_swapped)
            xv += count_bits(x_bits & v_bits) + count_bits(x_bits & v_swapped)
            uv += count_bits(u_bits & v_bits) + count_bits(u_bits & v_swapped)
        for place, total in enumerate((n, s, x, u, v, x + x2, u + u2, v + v2, xu, xv, uv, sx, su, sv)):
            sums[snp, place] = total
