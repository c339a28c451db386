"""Published figures for the demo and the examples."""

import pandas as pd


def ldl_and_coronary_disease() -> pd.DataFrame:
    """The five variants of Burgess, Butterworth and Thompson 2013 (Genet Epidemiol 37:658), named by gene.

    These are real, not simulated: per-allele associations with ln LDL cholesterol and with the log odds of coronary
    artery disease, from Waterworth et al. 2010 (Arterioscler Thromb Vasc Biol 30:2264).

    Returns
    -------
    DataFrame
        A harmonised table, for `read_mr`.

    Examples
    --------
    >>> list(bmr.simulate.ldl_and_coronary_disease().variant)
    ['PCSK9', 'SORT1', 'APOB', 'HMGCR', 'LDLR']
    """
    rows = [
        ("PCSK9", 0.026, 0.004, 0.0677, 0.0286),
        ("SORT1", -0.044, 0.004, -0.1625, 0.0300),
        ("APOB", -0.038, 0.004, -0.1054, 0.0310),
        ("HMGCR", -0.023, 0.003, -0.0619, 0.0243),
        ("LDLR", -0.018, 0.004, -0.0408, 0.0373),
    ]
    return pd.DataFrame(rows, columns=["variant", "beta_exposure", "se_exposure", "beta_outcome", "se_outcome"])
