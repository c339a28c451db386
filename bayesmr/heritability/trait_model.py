"""What the models of one trait have in common, with one GRM or several."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from bayesmr.arrays import Floats
from bayesmr.errors import counted
from bayesmr.heritability.cohort.cohort import MatchedCohort, outlier_findings
from bayesmr.heritability.liability.ancestry import within_group_components
from bayesmr.heritability.liability.disease import Disease
from bayesmr.heritability.liability.pcgc import Slopes
from bayesmr.heritability.liability.threshold import Prevalence
from bayesmr.heritability.results import SIGNIFICANCE, UNIDENTIFIED_SE, HeritabilityPosterior, p_text
from bayesmr.inference.model import Model
from bayesmr.inference.results import estimate_table
from bayesmr.inference.specification.priors import Prior, PriorLike
from bayesmr.inference.specification.program import Parameter, with_priors
from bayesmr.inference.verdict import Finding, unnamed
from bayesmr.people.covariates import ValueSource, read_values
from bayesmr.people.tables import Coding
from bayesmr.people.traits import Trait, read_trait

EFFECTS_LEFT_OUT = (
    "The fixed effects, genetic values and all else that rests on the unextended likelihood are left out. h2 is a "
    "share of the variance that any term in the mean leaves."
)

type Priors = Mapping[str, PriorLike] | None


class TraitModel(Model[HeritabilityPosterior]):
    """The model of one trait or disease. The work on the GRM waits until a fit, or `to_pymc`, needs it."""

    def __init__(
        self,
        cohort: MatchedCohort,
        phenotype: ValueSource | Trait,
        column: str | int | None,
        coding: Coding,
        prevalence: Prevalence | None,
        priors: Priors,
    ) -> None:
        if not isinstance(phenotype, Trait):
            table = read_values(phenotype, cohort.people, coding)
            phenotype = read_trait(table, column, disease=prevalence is not None)
        self.trait = cohort.match(phenotype)
        self.disease: Disease | None = None
        if prevalence is not None:
            disease = Disease.of(self.trait.values, self.trait.sample.design.basis, prevalence)
            self.trait, self.disease = within_group_components(self.trait, disease)
        parameters = self._default_parameters()
        if self.disease and "h2_liability" in (priors or {}):  # It may reach 1, whatever the covariates explain.
            parameters[2] = replace(parameters[2], prior=Prior("Uniform", 0, 1))
        kind = "Animal model" if len(cohort.grms) == 1 else f"{len(cohort.grms)}-GRM model"
        super().__init__(self._title(kind), with_priors(parameters, priors))

    @property
    def observations(self) -> pd.MultiIndex:
        """The FID and IID of the people analysed, in the order of `to_pymc`'s dimension ``person``."""
        return self.trait.sample.people.index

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
    def _pcgc(self) -> Slopes | None:
        return self.disease.regress(list(self.trait.sample.grms.values())) if self.disease else None

    @cached_property
    def details(self) -> dict[str, Any]:
        """What a result records of the trait, whatever the fit."""
        trait = self.trait
        scale = "liability" if self.disease else "observed" if trait.on_observed_scale else "quantitative"
        details: dict[str, Any] = {"trait": trait.name, "scale": scale, "covariates": trait.sample.design.names[1:]}
        if trait.sample.cohort.adjusted:
            details["adjusted"] = True
        if trait.binary:
            cases = int(trait.values.sum())
            details |= {"cases": cases, "controls": len(trait) - cases, "case_share": cases / len(trait)}
        return details | (self.disease.details() if self.disease else {})

    @property
    def findings(self) -> list[Finding]:
        """Reasons for doubt that lie in the people and their values."""
        return [
            *unnamed([*self.trait.reading_warnings, *self.trait.sample.design.warnings]),
            *(self.disease.findings() if self.disease else []),
            *outlier_findings(self.trait.name, self.trait.values),
            *self.trait.sample.relative_findings(liability=self.disease is not None),
        ]

    def result_fields(
        self, rows: Mapping[str, Floats], central: Floats | None, interval: str, found: dict[str, Any], notes: list[str]
    ) -> dict[str, Any]:
        """All that a result holds but its findings and the model's own tables.

        ``central`` is the row of h2_liability at the central prevalence, ``interval`` is "credible" or "confidence",
        and ``found`` holds the fit's details.
        """
        estimates, details = estimate_table(rows), self.details | found
        fields = self.trait.result_fields()
        if self.disease and central is not None:
            fields["tables"]["prevalence_sensitivity"] = self.disease.sensitivity(rows["h2"], central)
        return fields | {
            "title": self._title("Partitioned SNP heritability" if "components" in found else "SNP heritability"),
            "headline": _headline(estimates, details, interval),
            "estimates": estimates,
            "notes": (*notes, *self._notes()),
            "details": details,
        }

    def _title(self, what: str) -> str:
        details = self.details
        split = f" ({details['cases']:,} cases, {details['controls']:,} controls)" if self.trait.binary else ""
        return f"{what} of {self.trait.name}: {len(self.trait):,} people{split}"

    def _notes(self) -> list[str]:
        notes = self.disease.notes() if self.disease else []
        if self.details["scale"] == "observed":
            notes.append(
                f"{self.trait.name} has two values and no prevalence was given, so h2 is on the observed 0/1 scale, "
                "which depends on the share of cases. Give the prevalence (--prevalence) for the liability scale."
            )
        if count := len(self.details["covariates"]):
            notes.append(f"h2 is a share of the variance that is left after {counted(count, 'covariate')}.")
        return [*notes, *self.trait.notes]


def _headline(estimates: pd.DataFrame, details: dict[str, Any], interval: str) -> str:
    if details.get("null_se", 0) > UNIDENTIFIED_SE:
        return f"The heritability of {details['trait']} is not identified by this GRM: the posterior is the prior."
    row = estimates.loc["h2_liability" if details["scale"] == "liability" else "h2"]
    scale = {"quantitative": "", "observed": " on the observed 0/1 scale"}.get(details["scale"])
    if scale is None:
        scale = f" on the liability scale, at a prevalence of {100 * details['prevalence']:.3g}%,"
    limits = f"95% {interval} interval {row.lower:.3f} to {row.upper:.3f}"
    answer = f"The SNP heritability of {details['trait']}{scale} is {row.estimate:.3f} ({limits})"
    if details.get("p_value", 0) > SIGNIFICANCE:
        return f"{answer}: no evidence that it is above zero ({p_text(details['p_value'])})."
    return f"{answer}."
