"""Two traits, each on its own people, among those who have either."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from bayesmr.arrays import Floats, Indices, Mask, project_out
from bayesmr.heritability.cohort.cohort import AnalysedTrait, MatchedCohort, check_variation
from bayesmr.heritability.observations import Observations
from bayesmr.people.covariates import Design
from bayesmr.people.traits import Trait

_FEWEST_FOR_A_CORRELATION = 31


@dataclass(frozen=True, eq=False)
class PairedTrait:
    """One trait, among the people who have either."""

    name: str
    members: Indices
    values: Floats
    design: Design
    binary: bool
    on_observed_scale: bool


@dataclass(frozen=True, eq=False)
class Pair:
    either: AnalysedTrait
    given: tuple[Trait, Trait]
    """For all the genotyped people."""
    components: pd.DataFrame | None
    used: Mask
    """Of the sample. The others stay in the GRM, and have neither trait."""

    @classmethod
    def of(cls, cohort: MatchedCohort, first: Trait, second: Trait) -> Pair:
        for trait in first, second:
            cohort.require(trait)
        name, values = f"{first.name} or {second.name}", np.where(np.isnan(first.values), second.values, first.values)
        either = cohort.match(Trait(name, values, False, first.notes + second.notes, first.table))
        components = either.sample.components if cohort.pcs else None
        return cls(either, (first, second), components, np.ones(len(either), dtype=bool))

    @cached_property
    def traits(self) -> list[PairedTrait]:
        sample, traits = self.either.sample, []
        for trait in self.given:
            members = np.flatnonzero(self.used & ~np.isnan(trait.values[sample.kept]))
            kept, design = self._among_genotyped(members), self.design(members)
            values = trait.values[kept]
            check_variation(trait.name, values, design)
            traits.append(PairedTrait(trait.name, members, values, design, trait.binary, trait.on_observed_scale(kept)))
        return traits

    def design(self, members: Indices) -> Design:
        components = None if self.components is None else self.components.iloc[members]
        return self.either.sample.cohort.covariates.design(self._among_genotyped(members), components)

    def _among_genotyped(self, members: Indices) -> Mask:
        kept = np.zeros_like(self.either.sample.kept)
        kept[np.flatnonzero(self.either.sample.kept)[members]] = True
        return kept

    @cached_property
    def in_both(self) -> tuple[Indices, Indices]:
        """Where those who have both traits stand in each."""
        return np.intersect1d(self.traits[0].members, self.traits[1].members, return_indices=True)[1:]

    @property
    def overlap(self) -> int:
        return len(self.in_both[0])

    @property
    def values_in_both(self) -> list[Floats]:
        return [trait.values[places] for trait, places in zip(self.traits, self.in_both, strict=True)]

    @cached_property
    def standardised(self) -> list[Floats]:
        return [project_out(x.design.basis, x.values) / x.design.residual_sd(x.values) for x in self.traits]

    @property
    def phenotypic_correlation(self) -> float:
        """After the covariates; zero where too few people have both traits."""
        one, other = (values[places] for values, places in zip(self.standardised, self.in_both, strict=True))
        known = self.overlap >= _FEWEST_FOR_A_CORRELATION and np.ptp(one) and np.ptp(other)
        return float(np.corrcoef(one, other)[0, 1]) if known else 0.0

    @cached_property
    def observations(self) -> Observations:
        """The first trait's, and then the second's."""
        people = self.either.sample.people
        rows = [(trait.name, *person) for trait in self.traits for person in people[trait.members].index]
        index = pd.MultiIndex.from_tuples(rows, names=["trait", "FID", "IID"])
        values = np.concatenate([trait.values for trait in self.traits])
        return Observations(index, values, block_diag(*(trait.design.basis for trait in self.traits)))
