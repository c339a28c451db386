"""What the models of one trait have in common, with one GRM or several."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from bayesmr.heritability import remarks
from bayesmr.heritability.cohort.cohort import AnalysedTrait, MatchedCohort
from bayesmr.heritability.liability.ancestry import within_group_components
from bayesmr.heritability.liability.disease import Disease
from bayesmr.heritability.liability.pcgc import Slopes
from bayesmr.heritability.liability.threshold import Prevalence
from bayesmr.inference.model import Model
from bayesmr.inference.priors import Prior
from bayesmr.inference.program import Parameter, with_priors
from bayesmr.people.covariates import ValueSource, read_values
from bayesmr.people.tables import Coding
from bayesmr.people.traits import read_trait

type Priors = Mapping[str, Prior | str] | None


@dataclass(frozen=True, eq=False, init=False, repr=False)
class TraitModel(Model):
    """The model of one trait or disease. The work on the GRM waits until a fit, or `to_pymc`, needs it."""

    observed: AnalysedTrait
    disease: Disease | None

    @classmethod
    def of(cls, observed: AnalysedTrait, *, prevalence: Prevalence | None = None, priors: Priors = None) -> Self:
        """The model of a trait that is already matched to its `MatchedCohort`."""
        model = cls.__new__(cls)
        model._set(observed, prevalence, priors)
        return model

    def _set(self, observed: AnalysedTrait, prevalence: Prevalence | None, priors: Priors) -> None:
        disease = None if prevalence is None else Disease.of(observed.values, observed.sample.design.basis, prevalence)
        if disease:
            observed, disease = within_group_components(observed, disease)
        grms, details = len(observed.sample.cohort.grms), remarks.trait_details(observed, disease)
        title = remarks.title("Animal model" if grms == 1 else f"{grms}-GRM model", details, len(observed))
        vars(self).update(title=title, observed=observed, disease=disease)
        parameters = self._default_parameters()
        if disease and "h2_liability" in (priors or {}):  # A user's prior may reach 1, whatever the covariates explain.
            parameters[2] = replace(parameters[2], prior=Prior("Uniform", 0, 1))
        vars(self).update(parameters=with_priors(parameters, priors))

    def _default_parameters(self) -> list[Parameter]:
        """The priors are on heritability itself: priors on the two variances would find some in pure noise."""
        disease = self.disease
        ceiling, scale = (disease.observed_ceiling, " on the observed scale") if disease else (1, "")
        parameters = [
            Parameter("h2", Prior("Uniform", 0, ceiling), f"the genetic share of the variance{scale}"),
            Parameter("log_variance", Prior("Flat"), "the log of the genetic plus the residual variance"),
        ]
        if disease:
            parameters.append(Parameter("h2_liability", Prior("Uniform", 0, disease.ceiling), "the same, of liability"))
        return parameters

    @cached_property
    def _pcgc(self) -> Slopes:
        assert self.disease
        return self.disease.regress(list(self.observed.sample.grms.values()))


def observe_trait(
    cohort: MatchedCohort,
    phenotype: ValueSource,
    trait: str | int | None,
    prevalence: Prevalence | None,
    coding: Coding,
) -> AnalysedTrait:
    """Read one trait and match it to the cohort. With a prevalence it must be a disease."""
    table = read_values(phenotype, cohort.people, coding)
    return cohort.observe(read_trait(table, trait, disease=prevalence is not None), table)
