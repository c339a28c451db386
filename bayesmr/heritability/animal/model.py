"""The animal model with one GRM: Lee et al. (2011), eq. 9."""

from functools import cached_property
from typing import Any

import numpy as np

from bayesmr.heritability.animal.arrays import AnimalArrays
from bayesmr.heritability.animal.results import describe_fit, prior_sensitivity
from bayesmr.heritability.cohort.cohort import open_cohort
from bayesmr.heritability.liability.threshold import Prevalence
from bayesmr.heritability.results import HeritabilityMaximumLikelihood, HeritabilityPosterior, gcta_table
from bayesmr.heritability.spectrum.projected import Solution
from bayesmr.heritability.spectrum.quadrature import UNCONSTRAINED, Range
from bayesmr.heritability.trait_model import Priors, TraitModel, observe_trait
from bayesmr.inference.program import Program
from bayesmr.people.covariates import CovariateSource, ValueSource
from bayesmr.people.tables import Coding, PersonList, TraitType
from bayesmr.tables.numbers import Missing


class AnimalModel(TraitModel):
    """SNP heritability from y = X b + u + e, with u ~ N(0, vg A) for the GRM A and e ~ N(0, ve I).

    Parameters
    ----------
    grm
        A `GRM`, the prefix of GCTA's GRM files, or a square array or DataFrame. Or genotypes (a file, or
        `open_genotypes`), from which the GRM is computed if that is quicker than working from the file; or an
        `implicit_grm`.
    phenotype, covariates, factors
        Files, DataFrames or Series, matched to the GRM by ID; or arrays in the GRM's order. ``covariates`` are numeric
        and ``factors`` categorical; each may be a list of tables.
    trait
        The phenotype's column, by name or by number from 1.
    prevalence
        For a disease, its share of the population, or a prior on that such as ``"Beta(50, 9950)"``.
    case
        The value that marks a case, where the coding is not 0/1 or 1/2.
    keep, remove
        Lists of people.
    pcs
        How many of the GRM's principal components to add as covariates.
    adjust
        Adjust the GRM for its finite number of SNPs, as the paper and GCTA's ``--grm-adj 0`` do.
    spectrum
        ``"exact"``, ``"lanczos"``, or ``"auto"`` for the faster of those that is accurate to 0.05 standard errors.
    priors
        Replacements for the uniform priors on ``h2`` and ``h2_liability``.
    """

    def __init__(
        self,
        grm: Any,
        phenotype: ValueSource,
        *,
        covariates: CovariateSource = None,
        factors: CovariateSource = None,
        trait: str | int | None = None,
        prevalence: Prevalence | None = None,
        case: str | float | None = None,
        missing: Missing = None,
        trait_type: TraitType = None,
        keep: PersonList | None = None,
        remove: PersonList | None = None,
        pcs: int = 0,
        adjust: bool = False,
        spectrum: str = "auto",
        priors: Priors = None,
    ) -> None:
        people: dict[str, Any] = {"covariates": covariates, "factors": factors, "keep": keep, "remove": remove}
        cohort = open_cohort({"GRM": grm}, **people, missing=missing, pcs=pcs, adjust=adjust, spectrum=spectrum)
        self._set(
            observe_trait(cohort, phenotype, trait, prevalence, Coding(case, missing, trait_type)), prevalence, priors
        )

    def sample(self, *, random_seed: int | None = None, **settings: Any) -> HeritabilityPosterior:
        """The posterior. Settings are ``draws``, ``tune``, ``chains``, ``target_accept``, ``retries`` and ``cores``."""
        found = self.spectral.sample(settings | {"random_seed": random_seed})
        draws = found.fit
        h2, variance = draws["h2"].ravel(), np.exp(draws["log_variance"]).ravel()
        fields = describe_fit(self.observed, self.spectral, self._solution, found, h2, variance, "credible")
        fields["warnings"] = (*draws.diagnostics.problems, *fields["warnings"])
        fields["tables"]["prior_sensitivity"] = prior_sensitivity(self.spectral, found)
        return HeritabilityPosterior(draws=draws, **fields)

    def mle(self, *, constrained: bool = True) -> HeritabilityMaximumLikelihood:
        """REML. Unconstrained, a variance may be negative: that estimate is the one to pool across studies."""
        disease = self.disease
        if disease:
            disease.require_fixed_prevalence()
        solution = self._solution if constrained else self._solve(UNCONSTRAINED)
        model = self._reduced(solution, self._range if constrained else UNCONSTRAINED)
        found = model.mle()
        fields = describe_fit(self.observed, model, solution, found, [found.fit.h2], [found.fit.variance], "confidence")
        components = np.array([found.rows["vg"][0], found.rows["ve"][0]])
        fields["tables"]["gcta"] = gcta_table(components, found.fit.covariance, disease.factor if disease else None)
        fields["details"]["constrained"] = constrained
        return HeritabilityMaximumLikelihood(**fields)

    @cached_property
    def spectral(self) -> AnimalArrays:
        """The model without the GRM. The first use decomposes it."""
        return self._reduced(self._solution, self._range)

    @cached_property
    def program(self) -> Program:
        return self.spectral.program

    @property
    def _range(self) -> Range:
        return 0.0, self.disease.observed_ceiling if self.disease else 1.0

    @cached_property
    def _solution(self) -> Solution:
        return self._solve(self._range)

    def _solve(self, wanted: Range) -> Solution:
        return self.observed.sample.decomposition.solve(self.observed.values, wanted)

    def _reduced(self, solution: Solution, wanted: Range) -> AnimalArrays:
        scale, pcgc = self.observed.sample.grm.scale, self._pcgc.total if self.disease else (np.nan, np.nan)
        return AnimalArrays(solution.spectrum, wanted, self.parameters, scale, self.disease, pcgc)
