"""The whole analysis of Lee et al. (2011), from raw genotypes to a checked estimate."""

from dataclasses import replace
from typing import Any

import pandas as pd

from bayesmr.errors import InputError
from bayesmr.genotypes.grm.adjustment import adjust_grm
from bayesmr.genotypes.grm.compute import compute_grm
from bayesmr.genotypes.io.chromosomes import on_chromosomes
from bayesmr.genotypes.io.sources import GenotypeSource, open_genotypes
from bayesmr.genotypes.qc.filters import Thresholds, quality_control
from bayesmr.heritability.animal.model import AnimalModel
from bayesmr.heritability.cohort.cohort import MatchedCohort, open_cohort
from bayesmr.heritability.liability.threshold import Prevalence, read_prevalence
from bayesmr.heritability.recipe import artefacts
from bayesmr.heritability.results import Heritability
from bayesmr.heritability.trait_model import Priors
from bayesmr.ledger import Ledger
from bayesmr.people.covariates import Covariates, CovariateSource, ValueSource, read_covariates, read_values
from bayesmr.people.tables import Coding, PersonList, TraitType
from bayesmr.people.traits import read_trait
from bayesmr.tables.numbers import Missing

_PEOPLE_A_COMPONENT = 10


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
    mle: bool = False,
    priors: Priors = None,
    random_seed: int | None = None,
    draws: int = 1000,
    **options: Any,
) -> Heritability:
    """Quality control, principal components and the animal model, with the paper's checks for artefacts.

    Returns the fit, whose ``tables`` also hold ``ladder``; ``contrasts``, if ``batches`` labels people by collection,
    plate or array; and ``chromosome``, with and without that one. Rows that end in ``_adjusted`` are adjusted for the
    number of SNPs. The phenotype is by default the .fam file's. ``options`` are extract, exclude, chromosomes,
    autosomes, workers and scheduler, as for `compute_grm`; the rest are `AnimalModel`'s and `quality_control`'s.
    """
    genotypes = open_genotypes(source)
    raw = open_cohort(
        {"GRM": genotypes}, covariates=covariates, factors=factors, missing=missing, keep=keep, remove=remove
    )
    if phenotype is None:
        phenotype = genotypes.pedigree["phenotype"].set_axis(genotypes.people.index)
    table = read_values(phenotype, raw.people, Coding(case, missing, trait_type))
    labels = read_covariates(raw.people, factors=batches, missing=missing)
    values = read_trait(table, trait, disease=prevalence is not None)
    usable, unusable = raw.require(values)
    artefacts.check_batches(labels.columns)
    central = None if prevalence is None else read_prevalence(prevalence)[0]
    if chromosome is not None:
        on_chromosomes(genotypes, str(chromosome))

    status = pd.Series(values.values, raw.people.index, name=values.name)[usable]
    passed = quality_control(genotypes.select(people=usable), status, thresholds=thresholds, **options)
    options = {name: options[name] for name in ("autosomes", "chromosomes", "workers", "scheduler") if name in options}
    if "chromosomes" in options:  # Some of those asked for may have no SNP left.
        options["chromosomes"] = list(passed.genotypes.variants["chromosome"].unique())
    grm = passed.grm or compute_grm(passed.genotypes, maf=(thresholds or Thresholds()).maf, **options)
    grm = replace(grm, left_out=Ledger((*unusable.steps, *passed.ledger.steps)), notes=passed.notes)
    places = raw.people.positions(grm.people)
    values = replace(values, values=values.values[places])

    count = min(pcs, len(grm) // _PEOPLE_A_COMPONENT)
    sources = (*raw.sources, *labels.sources)
    cohort = MatchedCohort({"GRM": grm}, raw.covariates.among(places), (), sources, pcs=count)

    def model_of(cohort: MatchedCohort) -> AnimalModel:
        return AnimalModel.of(cohort.observe(values, table), prevalence=prevalence, priors=priors)

    def fit(model: AnimalModel) -> Heritability:
        return model.mle() if mle else model.sample(random_seed=random_seed, draws=draws)

    model = model_of(cohort)
    result, components = fit(model), model.observed.sample.components
    # Every other fit has the same principal components, whatever its SNPs.
    ancestry = Covariates({}).including({} if components is None else components)
    cohort = replace(cohort, covariates=cohort.covariates.including(ancestry.columns), pcs=0, _latest={})
    estimates, notes = result.estimates, []
    try:
        adjusted = adjust_grm(grm)
    except InputError as error:
        notes.append(f"There are no adjusted values. {error}")
    else:
        again = fit(model_of(artefacts.on_grm(cohort, adjusted.grm))).estimates.filter(
            regex="^h2(_liability(_lee)?)?$", axis=0
        )
        estimates = pd.concat([estimates, again.rename(lambda name: f"{name}_adjusted")])
        notes.append(
            f"Values that end in _adjusted allow for the finite number of SNPs (beta = {adjusted.factor:.3f}), as the "
            "paper's do. They add what untyped causal variants like these SNPs would explain, so they overstate h2 "
            "where the causal variants are typed or imputed."
        )
        del adjusted

    tables = artefacts.ladder(passed.genotypes, cohort, values, central, _text(chromosome), **options)
    between = artefacts.contrasts(MatchedCohort({"GRM": grm}, ancestry, (), ()), values, labels.among(places).columns)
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


def _text(chromosome: str | int | None) -> str | None:
    return None if chromosome is None else str(chromosome)
