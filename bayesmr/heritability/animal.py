"""The animal model with one GRM: Lee et al. (2011), eq. 9."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesmr.errors import InputError
from bayesmr.genotypes.covariates import CovariateSource, ValueSource
from bayesmr.genotypes.people import PersonList
from bayesmr.heritability import remarks
from bayesmr.heritability.animal_output import describe_fit, prior_sensitivity
from bayesmr.heritability.hsq import gcta_table
from bayesmr.heritability.liability import Prevalence
from bayesmr.heritability.likelihood import log_likelihood, variances
from bayesmr.heritability.model import Priors, TraitModel, observe_trait
from bayesmr.heritability.projected import Solution
from bayesmr.heritability.reml import fit_reml
from bayesmr.heritability.results import HeritabilityMLE, HeritabilityPosterior
from bayesmr.heritability.spectrum import Range, grid_mass
from bayesmr.heritability.study import open_study
from bayesmr.inference.priors import Prior
from bayesmr.inference.program import Program, Values
from bayesmr.inference.results import estimate_table, summarise
from bayesmr.inference.sampling import sample

_UNCONSTRAINED: Range = (-100.0, 100.0)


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
        keep: PersonList | None = None,
        remove: PersonList | None = None,
        pcs: int = 0,
        adjust: bool = False,
        spectrum: str = "auto",
        priors: Priors = None,
    ) -> None:
        people: dict[str, Any] = {"covariates": covariates, "factors": factors, "keep": keep, "remove": remove}
        study = open_study({"GRM": grm}, **people, pcs=pcs, adjust=adjust, spectrum=spectrum)
        self._set(observe_trait(study, phenotype, trait, prevalence, case), prevalence, priors)

    def sample(self, *, random_seed: int | None = None, **sampler: Any) -> HeritabilityPosterior:
        """Draw from the posterior. ``sampler`` may set draws, tune, chains, target_accept, retries and cores."""
        draws = sample(self.program, self._start, random_seed=random_seed, **sampler)
        rows = {name: summarise(draws[name]) for name in ("h2", "vg", "ve")}
        central = None
        if self.disease:
            central = summarise(draws["h2_liability"])
            liability = self.disease.draws(draws["h2"], draws["h2_liability"], draws.settings["seed"])
            draws = draws.including(**liability)
            rows |= {name: summarise(values) for name, values in liability.items()}
        h2, variance = draws["h2"].ravel(), np.exp(draws["log_variance"]).ravel()
        fields = self._describe(self._solution, self._range, rows, central, h2, variance, "credible")
        fields["warnings"] = (*draws.diagnostics.problems, *fields["warnings"])
        fields["tables"]["prior_sensitivity"] = prior_sensitivity(self._solution.spectrum, self._range, rows["h2"])
        return HeritabilityPosterior(draws=draws, **fields)

    def mle(self, *, constrained: bool = True) -> HeritabilityMLE:
        """REML. Unconstrained, a variance may be negative: that estimate is the one to pool across studies."""
        observed, disease = self.observed, self.disease
        if disease:
            disease.require_fixed_prevalence()
        wanted = self._range if constrained else _UNCONSTRAINED
        solution = self._solution if constrained else observed.sample.decomposition.solve(observed.values, wanted)
        if solution.spectrum.null_se > remarks.UNIDENTIFIED_SE:
            raise InputError(
                "h2 is not identified: everyone is equally related in this GRM, so genes can't be told from "
                "environment. Check that it is the right GRM."
            )
        fit = fit_reml(solution.spectrum, wanted, observed.sample.relatedness.scale)
        central = disease.confidence(*self._pcgc.total, constrained=constrained) if disease else None
        rows = fit.rows | (disease.rows(fit.rows["h2"], central) if disease and central is not None else {})
        fields = self._describe(solution, wanted, rows, central, [fit.h2], [fit.variance], "confidence")
        components = np.array([rows["vg"][0], rows["ve"][0]])
        fields["tables"]["gcta"] = gcta_table(components, fit.covariance, disease.factor if disease else None)
        fields["details"]["constrained"] = constrained
        return HeritabilityMLE(**fields)

    @cached_property
    def program(self) -> Program:
        """The model for `bayesmr.inference`. The first use decomposes the GRM."""
        spectrum, (h2, *others) = self._solution.spectrum, self.parameters
        if h2.prior.family == "Uniform":
            lower, upper = spectrum.within(h2.prior.support)
            if lower >= upper:
                raise InputError(f"This GRM allows h2 up to {upper:.3g}, which is below the prior {h2.prior}.")
            h2 = replace(h2, prior=Prior("Uniform", lower, upper))
        data: dict[str, Any] = {**spectrum.data, "mean_diagonal": self.observed.sample.relatedness.scale}
        if self.disease:
            data["pcgc"], data["pcgc_se"] = self._pcgc.total
        return Program(
            (h2, *others), log_likelihood, data, options={"liability": bool(self.disease)}, derived=variances
        )

    @property
    def _range(self) -> Range:
        return 0.0, self.disease.observed_ceiling if self.disease else 1.0

    @cached_property
    def _solution(self) -> Solution:
        return self.observed.sample.decomposition.solve(self.observed.values, self._range)

    def _start(self, rng: np.random.Generator, chain: int) -> Values:
        """Apart, at a draw from the likelihood to the power of a quarter."""
        spectrum = self._solution.spectrum
        grid, profile = spectrum.grid(self.program.priors["h2"].support)
        h2 = rng.choice(grid[1:-1], p=grid_mass(profile[1:-1] / 4))
        start = {"h2": h2, "log_variance": rng.normal(np.log(spectrum.variance(h2)), 3 / np.sqrt(len(self.observed)))}
        if self.disease:
            ceiling = self.disease.ceiling
            start["h2_liability"] = np.clip(rng.normal(*self._pcgc.total), 0.02 * ceiling, 0.98 * ceiling)
        return start

    def _describe(
        self,
        solution: Solution,
        wanted: Range,
        rows: dict[str, Any],
        central: Any,
        h2: Any,
        variance: Any,
        interval: str,
    ) -> dict[str, Any]:
        estimates = estimate_table(rows)
        fields = describe_fit(self.observed, self.disease, solution, wanted, estimates, h2, variance, interval)
        if self.disease:
            fields["tables"]["prevalence_sensitivity"] = self.disease.sensitivity(rows["h2"], central)
            fields["details"]["pcgc"], fields["details"]["pcgc_se"] = self._pcgc.total
        return fields
