"""The observed values of a model's trait or traits, as ArviZ and PyMC are shown them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats
from bayesmr.errors import InputError
from bayesmr.heritability.cohort.cohort import AnalysedTrait
from bayesmr.inference.specification.priors import Prior
from bayesmr.inference.specification.program import Program

OBSERVED = "phenotype"
MOST_TO_FACTORISE = 3000
"""Observations, for work that factorises their covariance many times over."""
MOST_TO_DECOMPOSE = 5000
"""People, for a PyMC model that multiplies by all the GRM's eigenvectors at every step."""
_VARIANCE_RANGE = 1e4
"""An exported model's variance may be this many times that of least squares, or this many times less."""


@dataclass(frozen=True, eq=False)
class Observations:
    """A value for each person, or for each person's each trait."""

    index: pd.MultiIndex
    values: Floats
    basis: Floats
    """Orthonormal, with the span of the covariates."""

    @classmethod
    def of(cls, trait: AnalysedTrait) -> Observations:
        return cls(trait.sample.people.index, trait.values, trait.sample.design.basis)

    def require_at_most(self, most: int, each_step: str) -> None:
        if len(self.values) > most:
            raise InputError(
                f"This model exports to PyMC with up to {most:,} observations, as each step of the sampler "
                f"{each_step}, and there are {len(self.values):,}. Use fewer people (keep=), or model.sample()."
            )


def dimension(index: pd.Index) -> tuple[str, list[str]]:
    """The name of the observations' dimension, and its labels."""
    return "measurement" if "trait" in index.names else "person", [" ".join(row) for row in index]


def with_proper_variance(program: Program, centre: float) -> Program:
    """Cut the flat prior on log_variance off far from ``centre``. That leaves the posterior, and allows prior draws."""
    proper = Prior("Uniform", centre - np.log(_VARIANCE_RANGE), centre + np.log(_VARIANCE_RANGE))
    flat = [p for p in program.parameters if p.name == "log_variance" and p.prior.family == "Flat"]
    return replace(program, parameters=tuple(replace(p, prior=proper) if p in flat else p for p in program.parameters))
