"""Computing the GRM: Lee et al. (2011), eq. 8."""

from typing import Any

import numpy as np

from bayesmr.genotypes.grm import GRM
from bayesmr.genotypes.ledger import Ledger
from bayesmr.genotypes.sources import GenotypeSource, open_genotypes


def compute_grm(source: GenotypeSource, *, ids: Any = None, maf: float = 0.01, diagonal: str = "standard") -> GRM:
    """The GRM of a genotype file or array."""
    genotypes = open_genotypes(source, ids=ids)
    size = len(genotypes.people)
    sums, counts = np.zeros((2, size, size), dtype=np.float32)
    own = np.zeros(size)
    used = np.zeros(len(genotypes.variants), dtype=bool)
    for block, x in genotypes.blocks():
        p = np.nansum(x, axis=0, dtype=float) / np.maximum(2 * (~np.isnan(x)).sum(axis=0), 1)
        used[block] = np.minimum(p, 1 - p) >= max(maf, 1e-12)
        x, p = x[:, used[block]], p[used[block]]
        z = np.nan_to_num((x - 2 * p) / np.sqrt(2 * p * (1 - p))).astype(np.float32)
        called = (~np.isnan(x)).astype(np.float32)
        sums += z @ z.T
        counts += called @ called.T
        own += np.nansum(1 + (x * x - (1 + 2 * p) * x + 2 * p * p) / (2 * p * (1 - p)), axis=1)
    if diagonal == "yang":
        np.fill_diagonal(sums, own)
    sums /= np.maximum(counts, 1)
    ledger = Ledger().add("maf", "SNP", f"minor allele frequency under {maf}", genotypes.variants.variant[~used])
    return GRM(sums, genotypes.people, counts[np.tri(size, dtype=bool)], ledger, genotypes.sources, int(used.sum()))
