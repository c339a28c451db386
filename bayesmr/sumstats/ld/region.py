"""LD among all of a region's variants, worked out a few rows at a time."""

from dataclasses import dataclass

import numpy as np

from bayesmr.arrays import Floats, Floats32, Indices, Mask

MOST_REGION_VARIANTS = 30_000
# Even a large panel differs a little from a GWAS's people, about as a sample of this many would.
_MOST_EFFECTIVE_PEOPLE = 2000
_MOST_DISCORDANCE = 0.25


@dataclass(frozen=True, eq=False)
class RegionLD:
    """A panel's genotypes, a row a variant, counted for the effect allele, centred and of length 1."""

    genotypes: Floats32
    frequency: Floats

    def rows(self, variants: Indices | list[int]) -> Floats:
        """These variants' correlations with all."""
        return np.clip(self.genotypes[variants] @ self.genotypes.T, -1, 1).astype(float)

    def loose_rows(self, variants: Indices | list[int]) -> Floats:
        """`rows`, drawn in, since perfect proxies in a panel differ a little in a GWAS.

        They do so by about one haplotype of the panel, which counts for more the rarer they are.
        """
        one_haplotype = 1 / (4 * self.people * self.frequency * (1 - self.frequency))
        kept = np.sqrt(1 - np.clip(one_haplotype, self.error_variance, _MOST_DISCORDANCE))
        rows = kept[variants, None] * self.rows(variants) * kept
        rows[np.arange(len(rows)), variants] = 1
        return rows

    def select(self, kept: Mask | Indices) -> RegionLD:
        return RegionLD(self.genotypes[kept], self.frequency[kept])

    @property
    def people(self) -> int:
        return self.genotypes.shape[1]

    @property
    def error_variance(self) -> float:
        """Of the panel's correlation between two unlinked variants, as an estimate of a GWAS's own."""
        return 1 / self.people + 1 / _MOST_EFFECTIVE_PEOPLE

    def error_variances(self, variants: Indices | list[int], rows: Floats) -> Floats:
        """The same for each entry of `rows`.

        It is (1 - r^2)^2 / n for normal variables. Near r = 1 it rests on a few discordant haplotypes, and is larger.
        """
        spread = self.frequency * (1 - self.frequency)
        rarity = 1 / (8 * np.minimum(spread[variants][:, None], spread))
        shared, unshared = rows**2, 1 - rows**2
        discordance = shared * (2 * rarity / self.people) ** 2
        return self.error_variance * unshared * (unshared + shared * rarity) + discordance
