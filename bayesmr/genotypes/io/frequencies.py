"""Minor allele frequencies, and the filter on them."""

import numpy as np
from numpy.typing import NDArray

from bayesmr.errors import InputError

DEFAULT_MAF = 0.01
"""The least minor allele frequency, in Lee et al. (2011)."""
_MAF_ROUNDING = 1e-12
"""PLINK's allowance, so that a frequency of exactly 0.01 passes whichever allele is counted."""


def minor(frequency: NDArray[np.float64]) -> NDArray[np.float64]:
    """Minor allele frequencies; 0 where no one is called."""
    return np.nan_to_num(np.minimum(frequency, 1 - frequency))


def check_maf(maf: float) -> None:
    """Refuse a threshold that no minor allele frequency could meet."""
    if not 0 <= maf <= 0.5:
        raise InputError(f"maf is {maf}; a minor allele frequency lies between 0 and 0.5.")


def common_enough(frequency: NDArray[np.float64], maf: float) -> NDArray[np.bool_]:
    """Which SNPs vary, and have a minor allele frequency of at least ``maf``."""
    return minor(frequency) > max(maf - _MAF_ROUNDING, 0)


def rarity(maf: float) -> str:
    """Why a SNP is not `common_enough`."""
    return f"minor allele frequency under {maf:g}" if maf else "no variation"
