"""The matrices of the bivariate model, and its program."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from bayesmr.arrays import Floats, Floats32, Indices, project_out
from bayesmr.heritability.bivariate import likelihood
from bayesmr.heritability.cohort.cohort import MatchedCohort, check_variation
from bayesmr.heritability.components.anchoring import STARTING_H2, Anchors
from bayesmr.heritability.components.expansion import Component, GRMBlock, MixedModel, ResidualPairs
from bayesmr.heritability.observations import Observations
from bayesmr.inference.specification.program import Parameter, Program
from bayesmr.people.covariates import Design
from bayesmr.people.traits import Trait

UNIDENTIFIED = "rg is not identified: this GRM holds no relationships within a trait's people, or between the two sets."
_FEWEST_FOR_A_CORRELATION = 31
_STARTING_SHARE = 0.9
"""rg and re start at this much of the phenotypic correlation, well inside their limits."""


@dataclass(frozen=True, eq=False)
class PairedTrait:
    """One trait, among the people who have either."""

    name: str
    members: Indices
    values: Floats
    design: Design
    on_observed_scale: bool


class BivariateArrays:
    """Each trait is fitted at variance 1, and its part of the GRM at mean diagonal 1."""

    def __init__(self, cohort: MatchedCohort, first: Trait, second: Trait, parameters: tuple[Parameter, ...]) -> None:
        masks = [cohort.require(trait)[0] for trait in (first, second)]
        name = f"{first.name} or {second.name}"
        values = np.where(np.isnan(first.values), second.values, first.values)
        self.either = cohort.match(Trait(name, values, False, first.notes + second.notes, first.table))
        self.parameters = parameters
        self.traits: list[PairedTrait] = []
        sample = self.either.sample
        for trait, kept in zip((first, second), masks, strict=True):
            members = np.flatnonzero(kept[sample.kept])
            components = None if sample.components is None else sample.components.iloc[members]
            design = cohort.covariates.design(kept, components)
            values = trait.values[kept]
            check_variation(trait.name, values, design)
            self.traits.append(PairedTrait(trait.name, members, values, design, trait.on_observed_scale(kept)))
        # Where those who have both traits stand in each.
        self._in_both = np.intersect1d(self.traits[0].members, self.traits[1].members, return_indices=True)[1:]
        self.overlap = len(self._in_both[0])
        self._standardised = [
            project_out(x.design.basis, x.values) / x.design.residual_sd(x.values) for x in self.traits
        ]

    @property
    def phenotypic_correlation(self) -> float:
        """After the covariates; zero where too few people have both traits."""
        one, other = (values[places] for values, places in zip(self._standardised, self._in_both, strict=True))
        known = self.overlap >= _FEWEST_FOR_A_CORRELATION and np.ptp(one) and np.ptp(other)
        return float(np.corrcoef(one, other)[0, 1]) if known else 0.0

    @property
    def start(self) -> dict[str, float]:
        correlation = _STARTING_SHARE * self.phenotypic_correlation
        return {"h2": STARTING_H2, "log_variance": 0, "rg": correlation, "re": correlation}

    @cached_property
    def _scales(self) -> Floats:
        """The GRM's mean diagonal for each trait, and then their geometric mean."""
        own = [self.either.sample.grm.unscaled_diagonal[trait.members].mean() for trait in self.traits]
        return np.append(own, np.sqrt(np.prod(own)))

    @property
    def units(self) -> Floats:
        """From the variances that are fitted to those of the traits and the GRM as they were given."""
        one, other = (trait.design.residual_sd(trait.values) for trait in self.traits)
        residual = np.array([one**2, other**2, one * other])
        return np.append(residual / self._scales, residual)

    @cached_property
    def observations(self) -> Observations:
        """The first trait's, and then the second's."""
        people = self.either.sample.people
        rows = [(trait.name, *person) for trait in self.traits for person in people[trait.members].index]
        index = pd.MultiIndex.from_tuples(rows, names=["trait", "FID", "IID"])
        values = np.concatenate([trait.values for trait in self.traits])
        return Observations(index, values, block_diag(*(trait.design.basis for trait in self.traits)))

    @property
    def spreads(self) -> Floats:
        """What each observation was divided by."""
        return np.concatenate([np.full(len(x.values), x.design.residual_sd(x.values)) for x in self.traits])

    @cached_property
    def mixed_model(self) -> MixedModel:
        first, second = (trait.members for trait in self.traits)
        matrix, offset = np.asarray(self.either.sample.grm.matrix), len(first)

        def block(rows: Indices, columns: Indices) -> Floats32:
            return matrix if len(rows) == len(columns) == len(matrix) else matrix[np.ix_(rows, columns)]

        MixedModel.check_size(offset + len(second), len(self.units))
        own = np.arange(offset), offset + np.arange(len(second))
        components: list[Component] = [
            GRMBlock(block(first, first), float(self._scales[0])),
            GRMBlock(block(second, second), float(self._scales[1]), offset, offset),
            GRMBlock(block(second, first), float(self._scales[2]), offset, 0),
            *(ResidualPairs(places, places) for places in own),
            ResidualPairs(offset + self._in_both[1], self._in_both[0]),
        ]
        return MixedModel(components, self.observations.basis, np.concatenate(self._standardised))

    @cached_property
    def anchors(self) -> Anchors:
        return Anchors(self.mixed_model, likelihood.variances, self.program, self.start)

    def program(self, expansion: Mapping[str, Any]) -> Program:
        data, coords = {**expansion, "units": self.units}, {"trait": [trait.name for trait in self.traits]}
        dims = {"vg": "trait", "ve": "trait"}
        return Program(self.parameters, likelihood.log_likelihood, data, coords, derived=likelihood.derived, dims=dims)

    def reported(self, values: Mapping[str, Floats]) -> dict[str, Floats]:
        """Parameters and derived values under the names of a result's rows."""
        by_trait = {f"{name}_{side + 1}": values[name][..., side] for name in ("h2", "vg", "ve") for side in (0, 1)}
        residual = ["re", "residual_covariance"] if self.overlap else []
        return {"rg": values["rg"]} | by_trait | {name: values[name] for name in ("genetic_covariance", *residual)}
