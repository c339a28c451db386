"""A two-locus test for calling errors that differ between cases and controls, after Lee et al. (2010).

A true association is shared through LD, so two neighbouring SNPs together explain case status no better than the
stronger does alone. An error in one group breaks the LD, and the pair explains far more. With a and b the correlations
of status with each SNP and r that between the SNPs, over the n people called at both, the statistic is

    L(pair) - max(L(a^2), L(b^2)),    L(R^2) = -n log(1 - R^2),    R^2 of the pair = (a^2 + b^2 - 2rab) / (1 - r^2)

It is referred to chi-squared with 1 degree of freedom, which is conservative.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtrc

from bayesmr.genotypes.calls import LOW_BITS, ONE, group_masks
from bayesmr.genotypes.dataset import Genotypes
from bayesmr.genotypes.vectors import count_bits, kernel

_MOST_R2 = 0.9999


def two_locus_p(genotypes: Genotypes, status: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each SNP's smallest p-value over the pairs of neighbours in which it is the more associated; 1 if there is none.

    ``status`` is 1 for cases, 0 for controls and NaN for people to ignore.
    """
    chromosome = pd.factorize(genotypes.variants["chromosome"])[0]
    order = np.lexsort((genotypes.variants["position"], chromosome))
    sums = _pair_sums(genotypes.select(variants=order), status)
    n, x, y, xx, yy, xy, cases, case_x, case_y = sums.T.astype(float)
    with np.errstate(divide="ignore", invalid="ignore"):
        spread_x, spread_y, spread_status = np.sqrt([xx - x * x / n, yy - y * y / n, cases - cases * cases / n])
        a = (case_x - cases * x / n) / (spread_status * spread_x)
        b = (case_y - cases * y / n) / (spread_status * spread_y)
        r = (xy - x * y / n) / (spread_x * spread_y)
        together = np.minimum((a * a + b * b - 2 * r * a * b) / (1 - r * r), 1)
        statistic = n * (np.log1p(-np.maximum(a * a, b * b)) - np.log1p(-together))
        tested = (r * r < _MOST_R2) & (np.diff(chromosome[order]) == 0) & (statistic > 0)
    largest = np.zeros(len(order))
    np.maximum.at(largest, np.where(abs(a) >= abs(b), order[:-1], order[1:])[tested], statistic[tested])
    return chdtrc(1, largest)


def _pair_sums(genotypes: Genotypes, status: NDArray[np.float64]) -> NDArray[np.int32]:
    sums = np.empty((len(genotypes.variants), 9), dtype=np.int32)
    previous = genotypes.packed(slice(1)).view(np.uint64)[0]
    known, cases = group_masks(np.array([~np.isnan(status), status == 1]), len(previous))
    for snps, packed in genotypes.packed_blocks():
        words = packed.view(np.uint64)
        _sum_with_previous(previous, words, known, cases, sums[snps])
        previous = words[-1]
    return sums[1:]


@kernel
def _sum_with_previous(
    previous: np.ndarray, words: np.ndarray, known: np.ndarray, cases: np.ndarray, sums: np.ndarray
) -> None:
    """Each count of the other allele is recoded as that many set bits, so that sums are counts of bits."""
    for snp in range(len(words)):
        n = x = y = x_twos = y_twos = xy = case_n = case_x = case_y = 0
        for at in range(len(previous)):
            first, second = previous[at], words[snp, at]
            called = known[at] & ~(first & ~(first >> ONE)) & ~(second & ~(second >> ONE)) & LOW_BITS
            first_any, second_any = first >> ONE & called, second >> ONE & called
            first_two, second_two = first_any & first, second_any & second
            first_bits, second_bits = first_any | first_two << ONE, second_any | second_two << ONE
            in_cases = cases[at] | cases[at] << ONE
            n += count_bits(called)
            x += count_bits(first_bits)
            y += count_bits(second_bits)
            x_twos += count_bits(first_two)
            y_twos += count_bits(second_two)
            xy += count_bits(first_bits & second_bits) + count_bits(first_bits & (second_two | second_any << ONE))
            case_n += count_bits(called & in_cases)
            case_x += count_bits(first_bits & in_cases)
            case_y += count_bits(second_bits & in_cases)
        for place, total in enumerate((n, x, y, x + 2 * x_twos, y + 2 * y_twos, xy, case_n, case_x, case_y)):
            sums[snp, place] = total
        previous = words[snp]
