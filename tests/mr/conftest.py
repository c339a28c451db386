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
