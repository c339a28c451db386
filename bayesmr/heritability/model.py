"""What the heritability models have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from bayesmr.genotypes.covariates import ValueSource, read_values
from bayesmr.genotypes.traits import read_trait
from bayesmr.heritability import remarks
from bayesmr.heritability.ancestry import spare_the_signal
from bayesmr.heritability.disease import Disease
from bayesmr.heritability.liability import Prevalence
from bayesmr.heritability.moments import Slopes
from bayesmr.heritability.study import Observed, Study
from bayesmr.inference.priors import Prior
from bayesmr.inference.program import Parameter, Program, describe_priors, with_priors

type Priors = Mapping[str, Prior | str] | None


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Model(ABC):
    """Validated data and priors. The work on the GRM waits until a fit, or `to_pymc`, needs it."""

    observed: Observed
    parameters: tuple[Parameter, ...]

    @property
    @abstractmethod
    def title(self) -> str: ...

    @property
    @abstractmethod
    def program(self) -> Program:
        """The model for `bayesmr.inference`."""

    def __repr__(self) -> str:
        return f"{self.title}\n{describe_priors(self.parameters)}"

    @property
    def priors(self) -> dict[str, Prior]:
        return {parameter.name: parameter.prior for parameter in self.parameters}

    def to_pymc(self, **replacements: Callable[[], Any]) -> Any:
        """The model as a plain ``pm.Model``, with fixed effects and genetic values integrated out."""
        return self.program.to_pymc(**replacements)


@dataclass(frozen=True, eq=False, init=False, repr=False)
class TraitModel(Model):
    """The model of one trait or disease."""

    disease: Disease | None

    @classmethod
    def of(cls, observed: Observed, *, prevalence: Prevalence | None = None, priors: Priors = None) -> Self:
        """The model of a trait that is already matched to its `Study`."""
        model = cls.__new__(cls)
        model._set(observed, prevalence, priors)
        return model

    @property
    def title(self) -> str:
        grms = len(self.observed.sample.study.grms)
        details = remarks.trait_details(self.observed, self.disease)
        return remarks.title("Animal model" if grms == 1 else f"{grms}-GRM model", details, len(self.observed))

    def _set(self, observed: Observed, prevalence: Prevalence | None, priors: Priors) -> None:
        disease = None if prevalence is None else Disease.of(observed.values, observed.sample.design.basis, prevalence)
        if disease:
            observed, disease = spare_the_signal(observed, disease)
        object.__setattr__(self, "observed", observed)
        object.__setattr__(self, "disease", disease)
        parameters = self._default_parameters()
        if disease and "h2_liability" in (priors or {}):  # A user's prior may reach 1, whatever the covariates explain.
            parameters[2] = replace(parameters[2], prior=Prior("Uniform", 0, 1))
        object.__setattr__(self, "parameters", with_priors(parameters, priors))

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
    study: Study, phenotype: ValueSource, trait: str | int | None, prevalence: Prevalence | None, case: Any
) -> Observed:
    """Read one trait and match it to the study. With a prevalence it must be a disease."""
    table = read_values(phenotype, study.people)
    return study.observe(read_trait(table, trait, disease=prevalence is not None, case=case), table)
