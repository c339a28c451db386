"""r-squared from maximum-likelihood haplotype frequencies, which is what PLINK 1.9 clumps on."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy


def genotype_bits(dosages: NDArray[np.float32]) -> NDArray[np.uint64]:
    """People-by-variants dosages as (variant, genotype 0 1 or 2, a bit a person); a missing call sets no bit."""
    calls = np.rint(dosages.T)
    packed = np.stack([np.packbits(calls == genotype, axis=1) for genotype in range(3)], axis=1)
    return np.ascontiguousarray(np.pad(packed, ((0, 0), (0, 0), (0, -packed.shape[2] % 8)))).view(np.uint64)


def haplotype_r2(lead: NDArray[np.uint64], others: NDArray[np.uint64]) -> NDArray[np.float64]:
    """r-squared of one variant's `genotype_bits` with each of others'; 0 where either doesn't vary.

    Only double heterozygotes hide their phase. The frequency x of those in coupling satisfies
    x (f01 + h - x)(f10 + h - x) = (h - x)(f00 + x)(f11 + x), where f are the frequencies of the haplotypes seen and
    h is half that of the hidden ones (Hill 1974). The cubic's most likely root is taken.
    """
    table = np.stack([np.bitwise_count(others & row).sum(axis=2) for row in lead], axis=1).astype(float)
    table /= 2 * np.maximum(table.sum(axis=(1, 2), keepdims=True), 1)
    f00, f01, f10, f11 = (
        (2 * table[:, i, j] + table[:, i, 1] + table[:, 1, j])[:, None] for i, j in ((0, 0), (0, 2), (2, 0), (2, 2))
    )
    h = table[:, 1, 1:2]
    companion = np.zeros((len(table), 3, 3))
    companion[:, 1, 0] = companion[:, 2, 1] = 1
    companion[:, 0] = -0.5 * np.hstack(
        [f00 + f11 - f01 - f10 - 3 * h, (f01 + h) * (f10 + h) + f00 * f11 - h * (f00 + f11), -h * f00 * f11]
    )
    x = np.clip(np.linalg.eigvals(companion).real, 0, h)
    g00, g11, g01, g10 = f00 + x, f11 + x, f01 + (h - x), f10 + (h - x)
    likelihood = xlogy(f00, g00) + xlogy(f11, g11) + xlogy(f01, g01) + xlogy(f10, g10) + xlogy(h, g00 * g11 + g01 * g10)
    variance = (g00 + g01) * (g10 + g11) * (g00 + g10) * (g01 + g11)
    r2 = np.divide((g00 * g11 - g01 * g10) ** 2, variance, out=np.zeros_like(x), where=variance > 1e-20)
    return r2[np.arange(len(r2)), likelihood.argmax(axis=1)]
