"""A trait with the covariates that were given, and with the axes of ancestry as well."""

from dataclasses import dataclass, replace
from functools import cached_property

from bayesmr.errors import InputError
from bayesmr.heritability.cohort.choices import AS_IN_THE_PAPER
from bayesmr.heritability.cohort.cohort import AnalysedTrait, MatchedCohort
from bayesmr.heritability.liability.ancestry import axes_apart_from_status, within_group_components
from bayesmr.heritability.liability.disease import Disease
from bayesmr.heritability.liability.pcgc import Slopes
from bayesmr.heritability.liability.threshold import Prevalence
from bayesmr.heritability.spectrum.projected import Solution
from bayesmr.heritability.spectrum.quadrature import Range
from bayesmr.inference.verdict import Finding

_OWN_SIGNAL = Finding(
    "Ancestry",
    "warning",
    "An axis parts cases from controls, and vanishes within each. Oversampling cases makes a disease's own genetic "
    "signal do that in a large study, so it is not fitted. If the two come from different populations or genotyping "
    "batches, it is that, and the estimate is too high.",
)
_SEPARATION = Finding(
    "Ancestry",
    "failed",
    "The axes of ancestry tell cases from controls perfectly, so heritability can't be told from ancestry or from "
    "genotyping batch. Compare cases and controls who are alike in both.",
)


def seeks_axes(cohort: MatchedCohort) -> bool:
    """Whether they are fitted, or are to be tried so that a fit without them can be judged."""
    return cohort.pcs is None or (cohort.pcs == 0 and cohort.choices != AS_IN_THE_PAPER)


@dataclass(frozen=True, eq=False)
class Adjusted:
    """A trait on one set of covariates, and its fit with the GRMs alone."""

    trait: AnalysedTrait
    disease: Disease | None
    findings: tuple[Finding, ...] = ()

    @classmethod
    def as_given(cls, matched: AnalysedTrait, prevalence: Prevalence | None) -> Adjusted:
        trait = replace(matched, sample=matched.sample.without_axes)
        if prevalence is None:
            return cls(trait, None)
        return cls(*within_group_components(trait, Disease.of(trait.values, trait.sample.design.basis, prevalence)))

    @classmethod
    def with_axes(cls, matched: AnalysedTrait, given: Adjusted) -> Adjusted:
        if not seeks_axes(matched.sample.cohort) or not matched.sample.axes.shape[1]:
            return given
        trait, disease = replace(matched, sample=matched.sample.with_axes), given.disease
        apart = axes_apart_from_status(trait, disease)
        trait, findings = (trait, ()) if apart is None else (apart, (_OWN_SIGNAL,))
        if disease:
            try:
                disease = Disease.of(trait.values, trait.sample.design.basis, disease.prior or disease.prevalence)
            except InputError:
                return replace(given, findings=(_SEPARATION,))
        return cls(trait, disease, findings)

    @property
    def range(self) -> Range:
        """The values that h2 may take."""
        return 0.0, self.disease.observed_ceiling if self.disease else 1.0

    @cached_property
    def solution(self) -> Solution:
        """With one GRM of all the SNPs."""
        return self.trait.sample.decomposition.solve(self.trait.values, self.range)

    @cached_property
    def pcgc(self) -> Slopes | None:
        return self.disease.regress(list(self.trait.sample.grms.values())) if self.disease else None

    @property
    def estimates(self) -> dict[str, tuple[float, float]]:
        """Unconstrained, each with its standard error."""
        found = {"h2": self.solution.spectrum.unconstrained(self.range)}
        return found | ({"h2_liability": self.pcgc.total} if self.pcgc else {})
