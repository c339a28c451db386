"""The simulations of Burgess, Butterworth and Thompson (2013): one cohort, a few variants and a confounder."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from bayesmr.arrays import Floats
from bayesmr.errors import InputError
from bayesmr.genotypes.io.dataset import slices
from bayesmr.memory import require_memory

_CELLS_AT_ONCE = 2**19


@dataclass(frozen=True, kw_only=True)
class BurgessDesign:
    """Equations 4 and 5 of Burgess, Butterworth and Thompson (2013). The defaults are the first row of their Table 1.

        x = sum_k alpha_k g_k + sum_{j<k} alpha_jk g_j g_k + u + e_x,     y = effect x - u + e_y,

    with u, e_x and e_y independent and standard normal.

    Parameters
    ----------
    people : int
        In each cohort.
    variant_effects : sequence of float
        alpha_k, for each variant.
    interactions : sequence of float
        alpha_jk, for each pair of variants in the order 12, 13, 23; or none.
    effect : float
        The causal effect of x on y.
    frequency : float
        Of the counted allele, at every variant.
    theta : float
        The correlation of the normal variables behind a haplotype, which puts the variants in LD. Table 2 has that,
        with a frequency of 1/2.

    Examples
    --------
    >>> design = bmr.simulate.BurgessDesign(people=1000, frequency=0.5, theta=0.4)
    >>> bmr.simulate.simulate_burgess(design, random_seed=1).correlations.shape
    (1, 5, 5)
    """

    people: int = 5000
    variant_effects: Sequence[float] = (0.15, 0.2, 0.25)
    interactions: Sequence[float] = ()
    effect: float = 0.2
    frequency: float = 1 / 3
    theta: float = 0.0

    def __post_init__(self) -> None:
        variants = len(self.variant_effects)
        if not 0 < variants < self.people - 3:
            raise InputError(f"{self.people:,} people can't identify {variants} variants. Give more people.")
        if len(self.interactions) not in (0, variants * (variants - 1) // 2):
            raise InputError(f"Give {variants * (variants - 1) // 2} interactions, one for each pair, or none.")
        if not (0 < self.frequency < 1 and 0 <= self.theta < 1):
            raise InputError("frequency must lie between 0 and 1, and theta must be at least 0 and below 1.")


@dataclass(frozen=True, eq=False)
class Replicates:
    """Many simulated cohorts. Every array has one row a cohort."""

    design: BurgessDesign
    products: Floats
    """Centred sums of products of (variants..., exposure, outcome), which is all that the estimators need."""

    def __len__(self) -> int:
        return len(self.products)

    @property
    def associations(self) -> dict[str, Floats]:
        """Each variant's own regressions: beta_exposure, se_exposure, beta_outcome and se_outcome."""
        squares = np.diagonal(self.products, axis1=1, axis2=2)
        columns: dict[str, Floats] = {}
        for side, column in ("exposure", -2), ("outcome", -1):
            beta = self.products[:, :-2, column] / squares[:, :-2]
            variance = (squares[:, [column]] / squares[:, :-2] - beta**2) / (self.design.people - 2)
            columns |= {f"beta_{side}": beta, f"se_{side}": np.sqrt(variance)}
        return columns

    @property
    def correlations(self) -> Floats:
        """Of (variants..., exposure, outcome): the LD matrix is ``[:, :-2, :-2]``, and rho is ``[:, -1, -2]``."""
        spread = np.sqrt(np.diagonal(self.products, axis1=1, axis2=2))
        return self.products / (spread[:, :, None] * spread[:, None, :])

    def table(self, replicate: int = 0) -> pd.DataFrame:
        """One cohort's summary data, with rho, for `read_mr`."""
        one = Replicates(self.design, self.products[[replicate]])
        columns = {name: values[0] for name, values in one.associations.items()}
        names = [f"g{number + 1}" for number in range(len(self.design.variant_effects))]
        return pd.DataFrame({"variant": names} | columns | {"rho": one.correlations[0, -1, -2]})


def simulate_burgess(
    design: BurgessDesign | None = None, replicates: int = 1, *, random_seed: int | np.random.Generator | None = None
) -> Replicates:
    """Simulate cohorts person by person, and keep each one's sums of products.

    Parameters
    ----------
    design : BurgessDesign, optional
        By default, the first row of Table 1 of Burgess, Butterworth and Thompson (2013).
    replicates : int
        How many cohorts.
    random_seed : int or numpy.random.Generator, optional
        The same seed gives the same data.

    Returns
    -------
    Replicates
        ``table(k)`` is one cohort's summary data, for `read_mr`. ``associations`` and ``correlations`` hold them all.

    Examples
    --------
    >>> cohorts = bmr.simulate.simulate_burgess(replicates=10, random_seed=1)
    >>> len(cohorts), list(cohorts.table(0).variant)
    (10, ['g1', 'g2', 'g3'])
    """
    design = design or BurgessDesign()
    rng = np.random.default_rng(random_seed)
    if replicates < 1:
        raise InputError(f"replicates is {replicates}; it must be at least 1.")
    columns = len(design.variant_effects) + 2
    require_memory(16 * columns * (replicates * columns + 2 * design.people), "This simulation", "Make it smaller.")
    products = []
    for some in slices(replicates, max(1, _CELLS_AT_ONCE // (design.people * columns))):
        cohorts = _cohorts(design, some.stop - some.start, rng)
        cohorts -= cohorts.mean(axis=2, keepdims=True)
        products.append(cohorts @ cohorts.mT)
    return Replicates(design, np.concatenate(products))


def _cohorts(design: BurgessDesign, count: int, rng: np.random.Generator) -> Floats:
    """Shaped (cohort, variants and exposure and outcome, people)."""
    variants = len(design.variant_effects)
    cohorts = np.zeros((count, variants + 2, design.people))
    genotypes, x, y = cohorts[:, :-2], cohorts[:, -2], cohorts[:, -1]
    for _haplotype in range(2):
        chance: Floats | float = design.frequency
        if design.theta:  # Equally correlated normals are independent given the part that they share.
            shared = np.sqrt(design.theta) * rng.standard_normal((count, 1, design.people))
            chance = ndtr((ndtri(design.frequency) + shared) / np.sqrt(1 - design.theta))
        genotypes += rng.random(genotypes.shape, dtype=np.float32) < chance
    confounder, exposure_noise, outcome_noise = rng.standard_normal((3, count, design.people))
    x += np.asarray(design.variant_effects) @ genotypes + confounder + exposure_noise
    for size, (first, second) in zip(design.interactions, combinations(range(variants), 2), strict=False):
        x += size * genotypes[:, first] * genotypes[:, second]
    y += design.effect * x - confounder + outcome_noise
    return cohorts
