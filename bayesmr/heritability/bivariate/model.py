"""The bivariate animal model, for the genetic correlation of two traits."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesmr.errors import InputError, check_choice
from bayesmr.heritability.bivariate import results
from bayesmr.heritability.bivariate.adjustment import RELATIVES, Adjustment
from bayesmr.heritability.bivariate.arrays import BivariateArrays
from bayesmr.heritability.bivariate.mle import fit_regression, fit_reml, reml_estimates
from bayesmr.heritability.bivariate.pair import Pair
from bayesmr.heritability.bivariate.recruitment import Prevalences, Recruitment, read_pair
from bayesmr.heritability.bivariate.regression import PairRegression
from bayesmr.heritability.cohort.cohort import MatchedCohort, open_cohort
from bayesmr.heritability.cohort.routes import GRMSource
from bayesmr.heritability.observations import MOST_TO_FACTORISE, with_proper_variance
from bayesmr.heritability.trait_model import Priors
from bayesmr.inference.backends import COMPILED, fitted
from bayesmr.inference.model import Model
from bayesmr.inference.results import estimate_table
from bayesmr.inference.sampling import Draws, Sampling
from bayesmr.inference.specification.priors import Prior
from bayesmr.inference.specification.program import Parameter, Program, with_priors
from bayesmr.people.covariates import CovariateSource, ValueSource, read_values
from bayesmr.people.tables import Coding, PersonList, TraitType
from bayesmr.tables.numbers import Missing

if TYPE_CHECKING:
    from bayesmr.inference.exported.building import Export

_PARAMETERS = (
    Parameter("h2", Prior("Uniform", 0, 1), "each trait's heritability", "trait"),
    Parameter("log_variance", Prior("Flat"), "the log of its variance, relative to least squares", "trait"),
    Parameter("rg", Prior("Uniform", -1, 1), "the genetic correlation"),
    Parameter("re", Prior("Uniform", -1, 1), "the residual correlation, in people who have both traits"),
)
_REGRESSION_PARAMETERS = (
    Parameter(
        "h2", Prior("Uniform", 0, 1), "each trait's heritability, as a share of the most that it can be", "trait"
    ),
    _PARAMETERS[2],
)
_MOST_CORRELATION = 0.997
"""Between traits more alike than this, the covariance is too near singular to factorise."""


class BivariateModel(Model[results.CorrelationPosterior]):
    """The genetic correlation of two traits, measured on the same, overlapping or separate people.

    Each trait t has its own effects of the covariates X. With the GRM A::

        y_t = X b_t + u_t + e_t,    u_t ~ N(0, vg_t A),    e_t ~ N(0, ve_t I)
        cov(u_1, u_2) = rg sqrt(vg_1 vg_2) A,    cov(e_1, e_2) = re sqrt(ve_1 ve_2) within a person

    In a sample that was chosen by disease, y_t is a disease's liability, and the genetic variances and covariance are
    estimated by PCGC regression. That is so if a prevalence is given, or if the data show it, as shared controls do.

    Parameters
    ----------
    grm
        In any form that `AnimalModel` takes, except an `implicit_grm`.
    phenotypes
        A file or DataFrame, matched to the GRM by ID; or an array in the GRM's order.
    traits
        Two of its columns, by name or by number from 1. Someone who has only one of them still counts.
    prevalence
        Each disease's share of the population, or a prior on it: as a dict by trait, as a pair with None for a
        quantitative trait, or alone if only one trait is binary.
    case
        The value that marks a case, in each trait that has two groups and holds it.
    trait_type
        ``"quantitative"`` or ``"binary"``, for both traits or as a dict by trait, in place of the guess.
    covariates, factors, missing, keep, remove, pcs, population, adjust
        As for `AnimalModel`.
    relatives
        ``"prune"`` leaves out close relatives and duplicates where they could move rg; ``"ignore"`` keeps everyone.
    priors
        Replacements for the uniform priors on ``h2``, ``rg`` and ``re``.

    Raises
    ------
    InputError
        If the two traits are the same or nearly so, or for `AnimalModel`'s reasons.

    References
    ----------
    Lee, Yang, Goddard, Visscher and Wray (2012). Estimation of pleiotropy between complex diseases using
    single-nucleotide polymorphism-derived genomic relationships and restricted maximum likelihood. Bioinformatics
    28:2540.

    Examples
    --------
    >>> cohort = bmr.simulate.simulate_cohort(200, 400, h2=0.5, random_seed=1)
    >>> noise = np.random.default_rng(1).normal(size=200)
    >>> traits = pd.DataFrame({"height": cohort.phenotype, "weight": cohort.phenotype + noise})
    >>> bmr.BivariateModel(cohort.genotypes, traits).title
    'Genetic correlation of height (200 people) and weight (200 people), with 200 in both'
    """

    def __init__(
        self,
        grm: GRMSource | MatchedCohort,
        phenotypes: ValueSource,
        *,
        traits: Sequence[str | int] = (1, 2),
        prevalence: Prevalences = None,
        covariates: CovariateSource = None,
        factors: CovariateSource = None,
        case: str | float | None = None,
        missing: Missing = None,
        trait_type: TraitType = None,
        keep: PersonList | None = None,
        remove: PersonList | None = None,
        pcs: int | None = None,
        population: str = "auto",
        relatives: str = "prune",
        adjust: bool = False,
        priors: Priors = None,
    ) -> None:
        check_choice("relatives", relatives, RELATIVES)
        if not isinstance(grm, MatchedCohort):
            options: dict[str, Any] = {"pcs": pcs, "population": population, "adjust": adjust, "needs_matrix": True}
            grm = open_cohort({"GRM": grm}, covariates, factors, missing, keep, remove, **options)
        table = read_values(phenotypes, grm.people, Coding(case, missing, trait_type))
        (first, second), prevalences = read_pair(table, traits, prevalence)
        plain = Pair.of(grm, first, second)
        recruitment = Recruitment.of(plain, prevalences)
        if not (recruitment and recruitment.sign) and abs(plain.phenotypic_correlation) > _MOST_CORRELATION:
            raise InputError(
                f"{first.name} and {second.name} are all but the same trait (correlation "
                f"{plain.phenotypic_correlation:.4f}). To see whether genes tell them apart, fit the heritability of "
                "what one leaves of the other."
            )
        self._adjustment = Adjustment(plain, relatives, chosen_by_disease=recruitment is not None)
        pair = self._adjustment.pair
        self._arrays: results.Fitted
        if recruitment:
            self._arrays = PairRegression(pair, recruitment, with_priors(_REGRESSION_PARAMETERS, priors))
        else:
            self._arrays = BivariateArrays(pair, with_priors(_PARAMETERS, priors))
        super().__init__(results.title(pair), self._arrays.parameters)

    @cached_property
    def program(self) -> Program:
        """With any likelihood of people's values expanded about the posterior mode."""
        return (
            self._arrays.program if isinstance(self._arrays, PairRegression) else self._arrays.anchors.default.program
        )

    @property
    def observations(self) -> pd.MultiIndex:
        """The trait, FID and IID of each value analysed, in the order of `to_pymc`'s dimension ``measurement``."""
        return self._arrays.pair.observations.index

    def _sample(self, sampling: Sampling) -> results.CorrelationPosterior:
        if isinstance(self._arrays, PairRegression):
            return self._posterior(self._arrays.sample(sampling))
        return self._posterior(*self._arrays.anchors.sample(sampling))

    def _exported_program(self) -> Program:
        """With no expansion: the exported likelihood is exact."""
        if isinstance(self._arrays, PairRegression):
            return self.program
        self._arrays.pair.observations.require_at_most(MOST_TO_FACTORISE, "factorises their covariance")
        return with_proper_variance(self._arrays.program({}), 0.0)

    def _observe(self, export: "Export") -> None:
        from bayesmr.heritability.bivariate.export import observe, observe_regression

        if isinstance(self._arrays, PairRegression):
            observe_regression(export, self._arrays.slopes)
        else:
            observe(export, self._arrays)

    def _posterior(self, draws: Draws, error: float = 0.0) -> results.CorrelationPosterior:
        return results.posterior(self._arrays, draws, error, self._adjustment.findings())

    def mle(self, *, backend: str = COMPILED) -> results.CorrelationMaximumLikelihood:
        """Fit by restricted maximum likelihood (REML); in a sample chosen by disease, by PCGC regression.

        REML is GCTA's model, with everyone and no axes of ancestry. Its verdict fails if those would change it.

        Parameters
        ----------
        backend
            ``"compiled"``, or ``"pymc"`` for ``pm.find_MAP``, as in `sample`.

        Returns
        -------
        CorrelationMaximumLikelihood
            With profile intervals for the correlations and heritabilities, and the test of rg = 0 in its ``details``.

        Raises
        ------
        InputError
            If the GRM holds no relationships within a trait's people, or between the two sets.
        FitError
            If the variances don't settle.

        Examples
        --------
        >>> cohort = bmr.simulate.simulate_cohort(200, 400, h2=0.5, random_seed=1)
        >>> noise = np.random.default_rng(1).normal(size=200)
        >>> traits = pd.DataFrame({"height": cohort.phenotype, "weight": cohort.phenotype + noise})
        >>> list(bmr.BivariateModel(cohort.genotypes, traits).mle().summary().index[:3])
        ['rg', 'h2_1', 'h2_2']
        """
        return fitted(self._mle, backend)

    def _mle(self, backend: str) -> results.CorrelationMaximumLikelihood:
        if isinstance(self._arrays, BivariateArrays):
            return self._reml(self._arrays, backend)
        if any(self._arrays.recruitment.priors):
            raise InputError(
                "Maximum likelihood uses no priors. Give each prevalence as a number, or use the posterior."
            )
        rows, ratio = fit_regression(self._arrays, backend)
        return results.maximum_likelihood(self._arrays, rows, ratio, self._adjustment.findings())

    def _reml(self, adjusted: BivariateArrays, backend: str) -> results.CorrelationMaximumLikelihood:
        """GCTA's model, with a verdict on what the default would have changed."""
        if adjusted.pair is self._adjustment.plain:
            return results.maximum_likelihood(adjusted, *fit_reml(adjusted, backend), self._adjustment.findings())
        plain = replace(adjusted, pair=self._adjustment.plain)
        rows, ratio = fit_reml(plain, backend)
        findings = self._adjustment.findings_without(estimate_table(rows), reml_estimates(adjusted, backend))
        return results.maximum_likelihood(plain, rows, ratio, findings)
