import pandas as pd
import pytest


@pytest.fixture
def three():
    """Three tidy variants whose IVW estimate is 0.499286, with SE 0.053452."""
    return pd.DataFrame(
        {
            "variant": ["rs1", "rs2", "rs3"],
            "beta_exposure": [0.1, 0.2, 0.3],
            "se_exposure": 0.01,
            "beta_outcome": [0.051, 0.099, 0.15],
            "se_outcome": 0.02,
        }
    )


@pytest.fixture(scope="session")
def agree():
    """Check that two sets of chains have the same mean and SD, within Monte Carlo error.

    PyMC's draws for a seed differ between machines, so the margin must hold for any seed.
    """
    import arviz as az
    import numpy as np

    def check(ours, theirs):
        for statistic in ("mean", "sd"):
            measure = np.mean if statistic == "mean" else np.std
            error = np.hypot(*(az.mcse(np.asarray(draws), method=statistic) for draws in (ours, theirs)))
            assert abs(measure(np.asarray(ours)) - measure(np.asarray(theirs))) < 5 * error

    return check
