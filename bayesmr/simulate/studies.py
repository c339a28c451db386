"""Several studies' summary data with a known overall effect, drawn from Burgess 2013, eq. 6."""

import numpy as np
import pandas as pd


def study_data(
    *,
    variants: int = 20,
    studies: int = 10,
    effect: float = 0.3,
    tau_effect: float = 0.1,
    strength: float = 6.0,
    tau_exposure: float = 0.6,
    tau_direct: float = 0.0,
    missing_exposure: float = 0.0,
    rho: float = 0.0,
    random_seed: int | np.random.Generator | None = None,
) -> pd.DataFrame:
    """A long table for `read_studies`. Studies' sizes vary fourfold.

    ``strength`` (a variant's typical exposure association), ``tau_exposure`` (its SD between studies) and
    ``tau_direct`` (the SD of direct effects, which repeat in every study) are in a typical study's standard errors.
    """
    rng, shape, unit = np.random.default_rng(random_seed), (studies, variants), 0.01
    xi = strength * rng.uniform(0.4, 1.6, variants) * rng.choice([-1, 1], variants) + rng.normal(0, tau_exposure, shape)
    beta = rng.normal(effect, tau_effect, (studies, 1))
    se_x = 2 ** rng.uniform(-0.5, 0.5, (studies, 1)) * rng.uniform(0.8, 1.25, variants)
    se_y = se_x * rng.uniform(0.9, 1.1, shape)
    noise = rng.standard_normal((2, *shape))
    x = xi + se_x * noise[0]
    y = beta * xi + rng.normal(0, tau_direct, variants) + se_y * (rho * noise[0] + np.sqrt(1 - rho**2) * noise[1])
    missing = rng.random(shape) < missing_exposure
    x[missing], se_x[missing] = np.nan, np.nan
    names = {
        "study": np.repeat([f"study {m + 1}" for m in range(studies)], variants),
        "variant": np.tile([f"rs{k + 1}" for k in range(variants)], studies),
    }
    numbers = {"beta_exposure": x, "se_exposure": se_x, "beta_outcome": y, "se_outcome": se_y}
    return pd.DataFrame(names | {name: unit * values.ravel() for name, values in numbers.items()} | {"rho": rho})
