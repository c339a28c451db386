"""MR summary data with a known causal effect: one study whose instruments go wrong, several studies or exposures."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats
from bayesmr.errors import check_choice
from bayesmr.sumstats.estimates import GENOME_WIDE_Z

type Rng = np.random.Generator
type Seed = int | Rng | None

_SE_RANGE, _SE_RATIO_RANGE = (0.8, 1.25), (0.9, 1.1)
"""Standard errors vary this much between variants, and this much more between a variant's traits."""
_UNIT, _LOG10_UNIT_RANGE = 0.01, (-2.5, -1.5)
"""A typical standard error, as in a GWAS; and its range where it varies from table to table."""


@dataclass(frozen=True)
class Scenario:
    """A design for `summary_data`. Effects are in typical standard errors. ``SCENARIOS`` holds ready-made ones.

    Parameters
    ----------
    variants : int
        How many are tested.
    strength : callable
        ``strength(rng, variants)`` draws their true effects on the exposure.
    direct : callable
        ``direct(rng, effects)`` draws their direct effects on the outcome, given those. By default there are none.
    rho : float
        The correlation of the two estimates' errors, from sample overlap.
    threshold : float
        Only variants whose |z| for the exposure passes this are reported.

    Examples
    --------
    >>> weak = bmr.simulate.Scenario(40, lambda rng, count: rng.normal(0, 3, count), rho=0.2)
    >>> len(bmr.simulate.summary_data(weak, random_seed=1))
    40
    """

    variants: int
    strength: Callable[[Rng, int], Floats]
    direct: Callable[[Rng, Floats], Floats] = lambda rng, xi: np.zeros_like(xi)
    rho: float = 0.0
    threshold: float = 0.0


def _strong(rng: Rng, count: int) -> Floats:
    """All beyond genome-wide significance, with a mean z of 10."""
    return 6 + rng.exponential(4, count)


def _polygenic(rng: Rng, count: int) -> Floats:
    """Mostly tiny, so that the few that are significant owe much of that to chance."""
    return rng.laplace(0, 1.2, count)


def _first(share: float, effects: Floats) -> Floats:
    """The first ``share`` of these effects, and 0 for the rest."""
    return np.where(np.arange(len(effects)) < round(share * len(effects)), effects, 0)


def _noise(sd: float) -> Callable[[Rng, Floats], Floats]:
    return lambda rng, xi: rng.normal(0, sd, len(xi))


def _shifted(share: float, mean: float, sd: float) -> Callable[[Rng, Floats], Floats]:
    return lambda rng, xi: _first(share, rng.normal(mean, sd, len(xi)))


def _confounded(share: float, slope: float, sd: float, noise: float) -> Callable[[Rng, Floats], Floats]:
    return lambda rng, xi: _first(share, rng.normal(slope, sd, len(xi)) * xi + rng.normal(0, noise, len(xi)))


def _noise_and_outliers(rng: Rng, xi: Floats) -> Floats:
    """Slight pleiotropy in all, and a large effect in the exposure's direction in a tenth."""
    return rng.normal(0, 0.7, len(xi)) + np.where(rng.random(len(xi)) < 0.1, rng.normal(3, 3, len(xi)) * np.sign(xi), 0)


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
    scenario: str | Scenario = "clean", *, effect: float = 0.3, ld: Floats | None = None, random_seed: Seed = None
) -> pd.DataFrame:
    """One study's harmonised table. Alleles are coded at random, and units vary from table to table.

    Parameters
    ----------
    scenario : str or Scenario
        A name in ``SCENARIOS``, such as "weak", "winners_curse" or "directional"; or your own.
    effect : float
        The true causal effect.
    ld : array, optional
        A signed correlation matrix with a row for each variant. The scenario's effects are then joint effects, the
        table holds marginal ones, and alleles are coded as in the matrix.
    random_seed : int or numpy.random.Generator, optional
        The same seed gives the same data.

    Returns
    -------
    DataFrame
        A row a variant, for `read_mr`.

    Examples
    --------
    >>> table = bmr.simulate.summary_data("clean", effect=0.3, random_seed=1)
    >>> len(table), bool(abs(bmr.ivw(bmr.read_mr(table)).estimate - 0.3) < 0.1)
    (30, True)
    """
    if isinstance(scenario, str):
        check_choice("scenario", scenario, list(SCENARIOS))
        scenario = SCENARIOS[scenario]
    rng = np.random.default_rng(random_seed)
    count = scenario.variants
    xi = scenario.strength(rng, count)
    coding = rng.choice([-1, 1], count)
    direct, xi = coding * scenario.direct(rng, xi), coding * xi
    se_x = rng.uniform(*_SE_RANGE, count)
    se_y = se_x * rng.uniform(*_SE_RATIO_RANGE, count)
    noise = rng.standard_normal((2, count))
    if ld is not None:
        xi, direct, noise = se_x * (ld @ xi), se_x * (ld @ direct), noise @ np.linalg.cholesky(ld).T
    x = xi + se_x * noise[0]
    y = effect * xi + direct + se_y * (scenario.rho * noise[0] + np.sqrt(1 - scenario.rho**2) * noise[1])
    columns = {"beta_exposure": x, "se_exposure": se_x, "beta_outcome": y, "se_outcome": se_y}
    keep = np.flatnonzero(np.abs(x) > scenario.threshold * se_x)
    unit = 10 ** rng.uniform(*_LOG10_UNIT_RANGE)
    return pd.DataFrame({"variant": [f"rs{k + 1}" for k in keep]} | {k: unit * v[keep] for k, v in columns.items()})


def multivariable_data(
    *,
    effects: tuple[float, ...] = (0.3, -0.2),
    variants: int = 100,
    shared: float = 6.0,
    own: float = 1.7,
    tau_direct: float = 0.0,
    invalid_share: float = 0.0,
    threshold: float = 0.0,
    random_seed: Seed = None,
) -> pd.DataFrame:
    """Summary data for several exposures, named x1, x2, ... Effects of variants are in standard errors.

    Parameters
    ----------
    effects : tuple of float
        Each exposure's true causal effect.
    variants : int
        How many are tested.
    shared, own : float
        The SDs of the part of a variant's effect that all the exposures share, and of each one's own part. A small
        ``own`` makes the instruments conditionally weak.
    tau_direct : float
        The SD of direct effects on the outcome.
    invalid_share : float
        The share of variants with a further direct effect: 4 (SD 2), in the direction of their effect on x1.
    threshold : float
        Only variants whose |z| passes this for some exposure are reported.
    random_seed : int or numpy.random.Generator, optional
        The same seed gives the same data.

    Returns
    -------
    DataFrame
        A row a variant, for `read_multivariable`.

    Examples
    --------
    >>> list(bmr.simulate.multivariable_data(random_seed=1).columns)
    ['variant', 'beta_x1', 'se_x1', 'beta_x2', 'se_x2', 'beta_outcome', 'se_outcome']
    """
    rng = np.random.default_rng(random_seed)
    count = len(effects)
    xi = rng.laplace(0, shared / 2**0.5, variants) + rng.laplace(0, own / 2**0.5, (count, variants))
    se = rng.uniform(*_SE_RANGE, variants) * rng.uniform(*_SE_RATIO_RANGE, (count + 1, variants))
    beta = rng.normal(np.vstack([xi, np.array(effects) @ xi + rng.normal(0, tau_direct, variants)]), se)
    beta[-1] += np.sign(xi[0]) * _shifted(invalid_share, 4, 2)(rng, xi[0])
    columns: dict[str, object] = {"variant": [f"rs{k + 1}" for k in range(variants)]}
    for name, estimates, errors in zip([*(f"x{j + 1}" for j in range(count)), "outcome"], beta, se, strict=True):
        columns |= {f"beta_{name}": _UNIT * estimates, f"se_{name}": _UNIT * errors}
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
    random_seed: Seed = None,
) -> pd.DataFrame:
    """Several studies' summary data, from eq. 6 of Burgess, Butterworth and Thompson (2013). Their sizes vary fourfold.

    ``strength``, ``tau_exposure`` and ``tau_direct`` are in a typical study's standard errors.

    Parameters
    ----------
    variants, studies : int
        How many. Every study has every variant.
    effect, tau_effect : float
        The mean of the studies' causal effects, and their SD.
    strength : float
        A variant's typical association with the exposure. Variants have from 0.4 to 1.6 times this.
    tau_exposure : float
        That association's SD between studies.
    tau_direct : float
        The SD of direct effects on the outcome, which repeat in every study.
    missing_exposure : float
        The share of associations with the exposure that are not reported.
    rho : float
        The correlation of the two estimates' errors, from sample overlap.
    random_seed : int or numpy.random.Generator, optional
        The same seed gives the same data.

    Returns
    -------
    DataFrame
        A row for each study and variant, for `read_studies`.

    Examples
    --------
    >>> table = bmr.simulate.study_data(variants=5, studies=3, random_seed=1)
    >>> len(table), table.study.nunique()
    (15, 3)
    """
    rng = np.random.default_rng(random_seed)
    shape = studies, variants
    xi = strength * rng.uniform(0.4, 1.6, variants) * rng.choice([-1, 1], variants) + rng.normal(0, tau_exposure, shape)
    beta = rng.normal(effect, tau_effect, (studies, 1))
    se_x = 2 ** rng.uniform(-0.5, 0.5, (studies, 1)) * rng.uniform(*_SE_RANGE, variants)
    se_y = se_x * rng.uniform(*_SE_RATIO_RANGE, shape)
    noise = rng.standard_normal((2, *shape))
    x = xi + se_x * noise[0]
    y = beta * xi + rng.normal(0, tau_direct, variants) + se_y * (rho * noise[0] + np.sqrt(1 - rho**2) * noise[1])
    missing = rng.random(shape) < missing_exposure
    x[missing], se_x[missing] = np.nan, np.nan
    study = np.repeat([f"study {m + 1}" for m in range(studies)], variants)
    names = {"study": study, "variant": np.tile([f"rs{k + 1}" for k in range(variants)], studies)}
    numbers = {"beta_exposure": x, "se_exposure": se_x, "beta_outcome": y, "se_outcome": se_y}
    return pd.DataFrame(names | {name: _UNIT * values.ravel() for name, values in numbers.items()} | {"rho": rho})
