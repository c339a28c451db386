"""The whole analysis of Lee et al. (2011), from raw genotypes to a checked estimate."""

from dataclasses import replace
from typing import Any

import pandas as pd

from bayesmr.errors import InputError, check_choice
from bayesmr.genotypes.grm.adjustment import adjust_grm
from bayesmr.genotypes.grm.compute import compute_grm
from bayesmr.genotypes.io.chromosomes import on_chromosomes
from bayesmr.genotypes.io.sources import GenotypeSource, open_genotypes
from bayesmr.genotypes.io.subsets import ChromosomeList, SnpList
from bayesmr.genotypes.qc.filters import Thresholds, quality_control
from bayesmr.heritability.animal.model import AnimalModel
from bayesmr.heritability.cohort.cohort import MatchedCohort, open_cohort
from bayesmr.heritability.liability.threshold import Prevalence, read_prevalence
from bayesmr.heritability.recipe import artefacts
from bayesmr.heritability.results import Heritability
from bayesmr.heritability.trait_model import Priors
from bayesmr.inference.backends import BACKENDS, COMPILED
from bayesmr.inference.sampling import Sampling
from bayesmr.parallel import Scheduler
from bayesmr.people.covariates import Covariates, CovariateSource, ValueSource, read_covariates, read_values
from bayesmr.people.tables import Coding, PersonList, TraitType, listed_phenotypes
from bayesmr.people.traits import read_trait
from bayesmr.tables.numbers import Missing

_PEOPLE_A_COMPONENT = 10
"""Small samples get fewer principal components than were asked for."""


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
    pcs: int = 20,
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
) -> Heritability:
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
        Tables that label people by collection, plate or array. Each label is tested as if it were the trait.
    chromosome
        Also fit this chromosome alone, and the others without it.
    pcs
        How many principal components to fit, up to one for every ten people.
    thresholds
        For `quality_control`. By default, the paper's.
    extract, exclude, chromosomes, autosomes, workers, scheduler
        As for `compute_grm`.
    mle
        REML, in place of the posterior. The checks always use REML.
    random_seed, draws, backend
        As for `AnimalModel.sample`.

    Returns
    -------
    HeritabilityPosterior or HeritabilityMaximumLikelihood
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
    genotypes = open_genotypes(source)
    raw = open_cohort({"GRM": genotypes}, covariates, factors, missing, keep, remove)
    coding = Coding(case, missing, trait_type)
    if phenotype is None:
        phenotype = listed_phenotypes(genotypes.pedigree["phenotype"], genotypes.people, genotypes.name, coding)
    table = read_values(phenotype, raw.people, coding)
    labels = read_covariates(raw.people, factors=batches, missing=missing)
    values = read_trait(table, trait, disease=prevalence is not None)
    usable, unusable = raw.require(values)
    artefacts.check_batches(labels.columns)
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
    grm = passed.grm or compute_grm(passed.genotypes, maf=(thresholds or Thresholds()).maf, **options)
    grm = replace(grm, left_out=unusable + passed.ledger, notes=passed.notes)
    places = raw.people.positions(grm.people)
    values = replace(values, values=values.values[places])

    count = min(pcs, len(grm) // _PEOPLE_A_COMPONENT)
    sources = (*raw.sources, *labels.sources)
    cohort = MatchedCohort({"GRM": grm}, raw.covariates.among(places), (), sources, pcs=count)

    def model_of(cohort: MatchedCohort) -> AnimalModel:
        return AnimalModel(cohort, values, prevalence=prevalence, priors=priors)

    def fit(model: AnimalModel) -> Heritability:
        return (
            model.mle(backend=backend) if mle else model.sample(random_seed=random_seed, draws=draws, backend=backend)
        )

    model = model_of(cohort)
    result, components = fit(model), model.trait.sample.components
    # Every other fit has the same principal components, whatever its SNPs.
    ancestry = Covariates({}).including(components)
    cohort = replace(cohort, covariates=cohort.covariates.including(ancestry.columns), pcs=0)
    estimates, notes = result.estimates, []
    try:
        adjusted = adjust_grm(grm)
    except InputError as error:
        notes.append(f"There are no adjusted values. {error}")
    else:
        again = fit(model_of(replace(cohort, grms={"GRM": adjusted.grm}))).estimates
        again = again[again.index.isin(["h2", "h2_liability", "h2_liability_lee"])]
        estimates = pd.concat([estimates, again.rename(lambda name: f"{name}_adjusted")])
        notes.append(
            f"Values that end in _adjusted allow for the finite number of SNPs (beta = {adjusted.factor:.3f}), as the "
            "paper's do. They add what untyped causal variants like these SNPs would explain, so they overstate h2 "
            "where the causal variants are typed or imputed."
        )
        del adjusted

    tables = artefacts.ladder(passed.genotypes, cohort, values, central, chromosome, backend, **options)
    with_ancestry = MatchedCohort({"GRM": grm}, ancestry, (), ())
    between = artefacts.contrasts(with_ancestry, values, labels.among(places).columns, backend)
    if len(between):
        tables["contrasts"] = between
    else:
        notes.append("No batches were compared. Label the control collections, plates or arrays with --batch.")
    warnings = artefacts.ladder_warnings(tables["ladder"]) + artefacts.contrast_warnings(between)
    return replace(
        result,
        estimates=estimates,
        notes=(*result.notes, *notes, *labels.notes),
        warnings=(*result.warnings, *warnings),
        tables=result.tables | tables,
        details=result.details | {"recipe": True, "snps": grm.snps},
    )
