"""MR summary data with a known causal effect, under the ways in which real instruments go wrong."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesmr.arrays import Floats
from bayesmr.errors import check_choice
from bayesmr.sumstats.harmonise.settings import GENOME_WIDE_Z

type Rng = np.random.Generator


@dataclass(frozen=True)
class Scenario:
    """True effects on the exposure, and direct effects on the outcome given those, in typical standard errors."""

    variants: int
    strength: Callable[[Rng, int], Floats]
    direct: Callable[[Rng, Floats], Floats] = lambda rng, xi: np.zeros_like(xi)
    rho: float = 0.0
    """The correlation of the two estimates' errors, from sample overlap."""
    threshold: float = 0.0
    """Only variants whose |z| for the exposure passes this are reported."""


def _strong(rng: Rng, count: int) -> Floats:
    return 6 + rng.exponential(4, count)


def _polygenic(rng: Rng, count: int) -> Floats:
    return rng.laplace(0, 1.2, count)


def _first(share: float, xi: Floats) -> NDArray[np.bool_]:
    return np.arange(len(xi)) < round(share * len(xi))


def _noise(sd: float) -> Callable[[Rng, Floats], Floats]:
    return lambda rng, xi: rng.normal(0, sd, len(xi))


def _shifted(share: float, mean: float, sd: float) -> Callable[[Rng, Floats], Floats]:
    return lambda rng, xi: _first(share, xi) * rng.normal(mean, sd, len(xi))


def _confounded(share: float, slope: float, sd: float, noise: float) -> Callable[[Rng, Floats], Floats]:
    return lambda rng, xi: _first(share, xi) * (rng.normal(slope, sd, len(xi)) * xi + rng.normal(0, noise, len(xi)))


def _noise_and_outliers(rng: Rng, xi: Floats) -> Floats:
    return rng.normal(0, 0.7, len(xi)) + (rng.random(len(xi)) < 0.1) * rng.normal(3, 3, len(xi)) * np.sign(xi)


SCENARIOS = {
    "clean": Scenario(30, _strong),
    "few": Scenario(4, _strong),
    "weak": Scenario(100, lambda rng, count: rng.normal(0, 2, count)),
    "overlap": Scenario(100, lambda rng, count: rng.normal(0, 2.6, count), rho=-0.3),
    "winners_curse": Scenario(6000, _polygenic, threshold=GENOME_WIDE_Z),
    "balanced": Scenario(50, _strong, _noise(1.5)),
    "directional": Scenario(50, _strong, _shifted(0.24, 4, 2)),
    "confounded": Scenario(60, _strong, _confounded(0.3, 0.4, 0.15, 1)),
    "everything": Scenario(6000, _polygenic, _noise_and_outliers, rho=-0.2, threshold=GENOME_WIDE_Z),
    "one_outlier": Scenario(10, _strong, _shifted(0.1, 15, 3)),
    "tight_cluster": Scenario(60, _strong, _confounded(0.3, 0.6, 0, 0)),
    "few_balanced": Scenario(8, _strong, _noise(2)),
    "wide_balanced": Scenario(100, _strong, _noise(3)),
    "subtle_directional": Scenario(50, _strong, _shifted(0.3, 1.5, 1)),
    "majority_invalid": Scenario(60, _strong, _confounded(0.6, 0.4, 0.15, 1)),
}


def summary_data(
    scenario: str | Scenario = "clean",
    *,
    effect: float = 0.3,
    ld: Floats | None = None,
    random_seed: int | Rng | None = None,
) -> pd.DataFrame:
    """One harmonised table. Alleles are coded at random, and units vary from table to table.

    With ``ld``, a signed correlation matrix with a row for each variant, the scenario's effects are joint effects,
    the table holds marginal ones, and alleles are coded as in the matrix.
    """
    if isinstance(scenario, str):
        check_choice("scenario", scenario, list(SCENARIOS))
        scenario = SCENARIOS[scenario]
    rng, count = np.random.default_rng(random_seed), scenario.variants
    xi = scenario.strength(rng, count)
    coding = rng.choice([-1, 1], count)
    direct, xi = coding * scenario.direct(rng, xi), coding * xi
    se_x = rng.uniform(0.8, 1.25, count)
    se_y = se_x * rng.uniform(0.9, 1.1, count)
    noise = rng.standard_normal((2, count))
    if ld is not None:
        xi, direct, noise = se_x * (ld @ xi), se_x * (ld @ direct), noise @ np.linalg.cholesky(ld).T
    x = xi + se_x * noise[0]
    y = effect * xi + direct + se_y * (scenario.rho * noise[0] + np.sqrt(1 - scenario.rho**2) * noise[1])
    columns = {"beta_exposure": x, "se_exposure": se_x, "beta_outcome": y, "se_outcome": se_y}
    keep = np.flatnonzero(np.abs(x) > scenario.threshold * se_x)
    unit = 10 ** rng.uniform(-2.5, -1.5)
    return pd.DataFrame({"variant": [f"rs{k + 1}" for k in keep]} | {k: unit * v[keep] for k, v in columns.items()})


def multivariable_data(
    *,
    effects: tuple[float, ...] = (0.3, -0.2),
    variants: int = 100,
    shared: float = 6.0,
    own: float = 1.7,
    tau_direct: float = 0.0,
    threshold: float = 0.0,
    random_seed: int | Rng | None = None,
) -> pd.DataFrame:
    """A table for `read_multivariable`, with the exposures x1, x2, ...

    A variant's effect on each exposure has a part that they share, with SD ``shared``, and a part of the exposure's
    ``own``, both in standard errors. A small ``own`` makes the instruments conditionally weak. Only variants whose |z|
    passes ``threshold`` for some exposure are reported.
    """
    rng, count = np.random.default_rng(random_seed), len(effects)
    xi = rng.laplace(0, shared / 2**0.5, variants) + rng.laplace(0, own / 2**0.5, (count, variants))
    se = rng.uniform(0.8, 1.25, variants) * rng.uniform(0.9, 1.1, (count + 1, variants))
    beta = rng.normal(np.vstack([xi, np.array(effects) @ xi + rng.normal(0, tau_direct, variants)]), se)
    columns: dict[str, object] = {"variant": [f"rs{k + 1}" for k in range(variants)]}
    for name, estimates, errors in zip([*(f"x{j + 1}" for j in range(count)), "outcome"], beta, se, strict=True):
        columns |= {f"beta_{name}": 0.01 * estimates, f"se_{name}": 0.01 * errors}
    return pd.DataFrame(columns)[(np.abs(beta / se)[:-1] > threshold).any(axis=0)]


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
