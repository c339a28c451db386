"""The LD matrix of a set of instruments."""

import pandas as pd

from bayesmr.arrays import Floats

MOST_CORRELATED_VARIANTS = 2000


def labelled_ld(table: pd.DataFrame, matrix: Floats | None) -> pd.DataFrame | None:
    """An LD matrix after columns of its variants' names and alleles, which is how ``--ld`` reads it."""
    if matrix is None:
        return None
    alleles = table[["variant", "effect_allele", "other_allele"]].reset_index(drop=True)
    return pd.concat([alleles, pd.DataFrame(matrix, columns=list(table.variant))], axis=1)
