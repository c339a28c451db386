"""The whole analysis of Lee et al. (2011), from raw genotypes to a checked estimate."""

from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmr.errors import InputError, check_choice
from bayesmr.genotypes.grm.adjustment import adjust_grm
from bayesmr.genotypes.grm.compute import compute_grm
from bayesmr.genotypes.grm.matrix import GRM
from bayesmr.genotypes.grm.partitions import LADDER_MISSING
from bayesmr.genotypes.grm.pca import principal_components
from bayesmr.genotypes.io.chromosomes import on_chromosomes
from bayesmr.genotypes.io.sources import GenotypeSource, open_genotypes
from bayesmr.genotypes.io.subsets import ChromosomeList, SnpList
from bayesmr.genotypes.qc.filters import Thresholds, quality_control
from bayesmr.heritability.animal.model import AnimalModel
from bayesmr.heritability.cohort.choices import Choices
from bayesmr.heritability.cohort.cohort import MatchedCohort, open_cohort
from bayesmr.heritability.cohort.routes import DeferredGRM
from bayesmr.heritability.liability.threshold import Prevalence, read_prevalence
from bayesmr.heritability.recipe import batches as batch_tests, choices
from bayesmr.heritability.recipe.ladder import Ladder, missing_limits
from bayesmr.heritability.recipe.refits import HERITABILITIES
from bayesmr.heritability.recipe.results import Recipe, RecipeMaximumLikelihood, RecipePosterior
from bayesmr.heritability.results import Heritability
from bayesmr.heritability.trait_model import Priors
from bayesmr.inference.backends import BACKENDS, COMPILED
from bayesmr.inference.results import Posterior
from bayesmr.inference.sampling import Sampling
from bayesmr.inference.verdict import Finding
from bayesmr.parallel import Scheduler
from bayesmr.people.covariates import Covariates, CovariateSource, ValueSource, read_covariates, read_values
from bayesmr.people.tables import Coding, PersonList, TraitType, listed_phenotypes
from bayesmr.people.traits import Trait, read_trait
from bayesmr.tables.numbers import Missing

_PEOPLE_A_COMPONENT = 10
"""Small samples get fewer principal components than were asked for."""
_COMPONENTS_TO_PLOT = 4
_PAPERS_SCALE = Finding(
    "Paper's method",
    "warning",
    "Eq. 23 runs low when cases are oversampled, and the adjustment for the number of SNPs runs high where causal "
    "variants are typed or imputed. Use this figure to compare with the paper, and the default's for a new result.",
)


def run_recipe(
    source: GenotypeSource,
    phenotype: ValueSource | None = None,
    *,
    prevalence: Prevalence | None = None,
    trait: str | int | None = None,
    case: str | float | None = None,
    missing: Missing = None,
    trait_type: TraitType = None,
    covariates: CovariateSource = None,
    factors: CovariateSource = None,
    batches: CovariateSource = None,
    chromosome: str | int | None = None,
    paper: bool = False,
    pcs: int = choices.PAPER_COMPONENTS,
    thresholds: Thresholds | None = None,
    keep: PersonList | None = None,
    remove: PersonList | None = None,
    extract: SnpList | None = None,
    exclude: SnpList | None = None,
    chromosomes: ChromosomeList | None = None,
    autosomes: int | None = None,
    mle: bool = False,
    priors: Priors = None,
    random_seed: int | None = None,
    draws: int = Sampling.draws,
    backend: str = COMPILED,
    workers: int | None = None,
    scheduler: Scheduler = None,
) -> Recipe:
    """Quality control, principal components and the animal model, with the paper's checks for artefacts.

    Parameters
    ----------
    source
        Genotypes: a file or prefix, or anything else that `open_genotypes` takes.
    phenotype
        As for `AnimalModel`. By default, the .fam file's.
    prevalence, trait, case, missing, trait_type, covariates, factors, keep, remove, priors
        As for `AnimalModel`.
    batches
        Tables that label people by collection, plate or array. Each label is tested as if it were the trait, and the
        verdict fails if one is heritable.
    chromosome
        Also fit this chromosome alone, and the others without it.
    paper
        Make every choice as the paper does: both of each pair related above 0.05 removed, its GRM diagonal, components
        of everyone, REML, and as the headline the estimate adjusted for the number of SNPs and transformed by eq. 23.
    pcs
        How many principal components to fit; unless ``paper``, at most one for every ten people.
    thresholds
        For `quality_control`, in place of its defaults or, with ``paper``, of the paper's.
    extract, exclude, chromosomes, autosomes, workers, scheduler
        As for `compute_grm`.
    mle
        REML, in place of the posterior. The checks always use REML.
    random_seed, draws, backend
        As for `AnimalModel.sample`.

    Returns
    -------
    RecipePosterior or RecipeMaximumLikelihood
        Its ``tables`` also hold ``ladder``, the fits with ever stricter SNP filters; ``contrasts``, for ``batches``;
        and ``chromosome``. Rows that end in ``_adjusted`` are adjusted for the number of SNPs.

    References
    ----------
    Lee, Wray, Goddard and Visscher (2011). Estimating missing heritability for disease from genome-wide association
    studies. American Journal of Human Genetics 88:294.

    Examples
    --------
    >>> cohort = bmr.simulate.simulate_cohort(200, 400, h2=0.5, prevalence=0.1, random_seed=1)
    >>> fit = bmr.run_recipe(cohort.genotypes, cohort.phenotype, prevalence=0.1, pcs=2, mle=True)
    >>> fit.tables["ladder"].index.names
    FrozenList(['maf', 'most_missing'])
    """
    check_choice("backend", backend, BACKENDS)
    if paper and priors:
        raise InputError("The paper's method is REML, which uses no priors. Leave out --prior or --paper.")
    thresholds = thresholds or (choices.PAPER_THRESHOLDS if paper else Thresholds())
    genotypes = open_genotypes(source)
    raw = open_cohort({"GRM": genotypes}, covariates, factors, missing, keep, remove)
    coding = Coding(case, missing, trait_type)
    if phenotype is None:
        phenotype = listed_phenotypes(genotypes.pedigree["phenotype"], genotypes.people, genotypes.name, coding)
    table = read_values(phenotype, raw.people, coding)
    labels = read_covariates(raw.people, factors=batches, missing=missing)
    values = read_trait(table, trait, disease=prevalence is not None)
    usable, unusable = raw.require(values)
    batch_tests.check_batches(labels.columns)
    central = None if prevalence is None else read_prevalence(prevalence)[0]
    if chromosome is not None:
        chromosome = str(chromosome)
        on_chromosomes(genotypes, chromosome)

    status = pd.Series(values.values, raw.people.index, name=values.name)[usable]
    options: dict[str, Any] = {"autosomes": autosomes, "workers": workers, "scheduler": scheduler}
    as_read: dict[str, Any] = {"missing": "none", "trait_type": "binary" if values.binary else "quantitative"}
    snps: dict[str, Any] = {"extract": extract, "exclude": exclude, "chromosomes": chromosomes}
    eligible = genotypes.select(people=usable)
    passed = quality_control(eligible, status, thresholds=thresholds, **as_read, **snps, **options)
    if chromosomes is not None:  # Some of those asked for may have no SNP left.
        options["chromosomes"] = list(passed.genotypes.variants["chromosome"].unique())
    options["diagonal"] = "yang" if paper else "standard"
    grm = (None if paper else passed.grm) or compute_grm(passed.genotypes, maf=thresholds.maf, **options)
    grm = replace(grm, left_out=unusable + passed.ledger, notes=passed.notes)
    places = raw.people.positions(grm.people)
    values = replace(values, values=values.values[places])
    cohort = MatchedCohort({"GRM": grm}, raw.covariates.among(places), (), (*raw.sources, *labels.sources))
    sampling = None if mle or paper else {"random_seed": random_seed, "draws": draws}
    fitter = _Fitter(values, prevalence, priors, sampling, backend)
    with_calls = DeferredGRM(passed.genotypes, "grm", options | {"maf": thresholds.maf}, formed=grm)
    result, cohort, ancestry, details = fitter.with_components(cohort, with_calls, pcs, paper=paper)
    adjusted, note = fitter.adjusted(cohort, grm)
    if adjusted and paper:  # It gives the headline, so its doubts count too.
        known = {finding.name for finding in result.findings if finding.is_concern}
        doubts = [finding for finding in adjusted.findings if finding.is_concern and finding.name not in known]
        result = replace(result, findings=(*result.findings, *doubts))

    rungs = LADDER_MISSING if paper else missing_limits(len(grm))
    tables = Ladder(cohort, values, central, backend).climb(passed.genotypes, rungs, chromosome, **options)
    as_traits = batch_tests.labels_as_traits(values, labels.among(places).columns)
    contrasts = batch_tests.contrasts(MatchedCohort({"GRM": grm}, ancestry, (), ()), as_traits, backend)
    suspect = next((as_traits[key] for key in batch_tests.heritable(contrasts).index), None)
    if suspect:
        details["without_batch"] = batch_tests.estimate_without(suspect.values == 1, cohort, values, central, backend)
    tables |= ({"contrasts": contrasts} if len(contrasts) else {}) | {"components": _to_plot(grm, values, suspect)}

    estimates = result.estimates
    if adjusted:
        rows = adjusted.estimates[adjusted.estimates.index.isin(HERITABILITIES)]
        estimates = pd.concat([estimates, rows.rename(lambda name: f"{name}_adjusted")])
    details |= {"recipe": True, "paper": paper, "snps": grm.snps, "thresholds": asdict(thresholds)}
    details["reported"] = _reported(estimates, paper=paper)
    details["departures"] = choices.quality_departures(thresholds, rungs)
    details["departures"] += choices.model_departures(result.details | details, posterior=sampling is not None)
    return _as_recipe(result, estimates, tables, details, (note, *labels.notes))


@dataclass(frozen=True, eq=False)
class _Fitter:
    """How the estimates that are reported are fitted. ``sampling`` is None for REML."""

    trait: Trait
    prevalence: Prevalence | None
    priors: Priors
    sampling: dict[str, Any] | None
    backend: str

    def with_components(
        self, cohort: MatchedCohort, calls: DeferredGRM, count: int, *, paper: bool
    ) -> tuple[Heritability, MatchedCohort, Covariates, dict[str, Any]]:
        """The main fit; the cohort with its components, which every other fit shares; those alone; and details.

        Only the main fit has the genotypes, from which the default learns its weights. The checks compare plain GRMs.
        """
        grm = calls.compute(cohort.people, cohort.people, dense=True)
        if paper:
            components = principal_components(grm, count).scores if count else None
            model = self._model(_including(cohort, Covariates({}).including(components)))
        else:
            count = min(count, len(grm) // _PEOPLE_A_COMPONENT)
            model = self._model(replace(cohort, grms={"GRM": calls}, choices=Choices(), pcs=count))
            components = model.trait.sample.components
        ancestry, swapped = Covariates({}).including(components), model.trait.sample.chosen_components is not None
        details = {"principal_components": len(ancestry.columns), "components_within_groups": swapped}
        return self._fit(model), _including(cohort, ancestry), ancestry, details

    def adjusted(self, cohort: MatchedCohort, grm: GRM) -> tuple[Heritability | None, str]:
        """The fit once the GRM is adjusted for its number of SNPs, if it can be, and a note."""
        try:
            adjusted = adjust_grm(grm)
        except InputError as error:
            return None, f"There are no adjusted values. {error}"
        return self._fit(self._model(replace(cohort, grms={"GRM": adjusted.grm}))), (
            f"Values that end in _adjusted allow for the finite number of SNPs (beta = {adjusted.factor:.3f}), as the "
            "paper's do. They add what untyped causal variants like these SNPs would explain, so they overstate h2 "
            "where the causal variants are typed or imputed."
        )

    def _model(self, cohort: MatchedCohort) -> AnimalModel:
        return AnimalModel(cohort, self.trait, prevalence=self.prevalence, priors=self.priors)

    def _fit(self, model: AnimalModel) -> Heritability:
        if self.sampling is None:
            return model.mle(backend=self.backend)
        return model.sample(**self.sampling, backend=self.backend)


def _including(cohort: MatchedCohort, ancestry: Covariates) -> MatchedCohort:
    return replace(cohort, covariates=cohort.covariates.including(ancestry.columns))


def _to_plot(grm: GRM, trait: Trait, suspect: Trait | None) -> pd.DataFrame:
    """The leading components of everyone, in SDs and in an order that names nobody, and each person's group."""
    scores = principal_components(grm, _COMPONENTS_TO_PLOT).scores * np.sqrt(len(grm))
    group = np.where(trait.values == 1, "cases", "controls") if trait.binary else np.full(len(grm), "everyone")
    group = np.where(suspect.values == 1, suspect.name, group) if suspect else group
    return scores.assign(group=group).sort_values("PC1", ignore_index=True)


def _reported(estimates: pd.DataFrame, *, paper: bool) -> str:
    wanted = ["h2_liability_lee_adjusted", "h2_liability_lee", "h2_adjusted"] if paper else ["h2_liability"]
    return next((name for name in wanted if name in estimates.index), "h2")


def _as_recipe(
    result: Heritability,
    estimates: pd.DataFrame,
    tables: dict[str, pd.DataFrame],
    details: dict[str, Any],
    notes: tuple[str, ...],
) -> Recipe:
    """The main fit, judged again with the checks, and under a headline that says so if they failed."""
    own = {field.name: getattr(result, field.name) for field in fields(result)}
    own |= {"estimates": estimates, "tables": result.tables | tables, "details": result.details | details}
    own |= {"notes": (*result.notes, *notes), "judged": False}
    if details["paper"]:
        own["headline"] = _papers_headline(estimates.loc[details["reported"]], result.details)
        own["findings"] += (_PAPERS_SCALE,) if details["reported"].startswith("h2_liability") else ()
    recipe = (RecipePosterior if isinstance(result, Posterior) else RecipeMaximumLikelihood)(**own)
    if recipe.verdict.evidence != "failed":
        return recipe
    unchecked = recipe.headline[0].lower() + recipe.headline[1:]
    return replace(recipe, headline=f"This analysis gives no usable estimate. Taken as it stands, {unchecked}")


def _papers_headline(row: pd.Series, details: dict[str, Any]) -> str:
    scale = {"quantitative": "", "observed": " on the observed 0/1 scale"}.get(details["scale"])
    if scale is None:
        scale = f" on the liability scale, at a prevalence of {100 * details['prevalence']:.3g}%,"
    return (
        f"By the method of Lee et al. (2011), the SNP heritability of {details['trait']}{scale} is {row.estimate:.3f} "
        f"(95% confidence interval {row.lower:.3f} to {row.upper:.3f})."
    )
