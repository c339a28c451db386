"""An association scan: from a cohort's genotypes and one trait to summary statistics."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtr

from bayesmr.arrays import Mask
from bayesmr.errors import InputError, counted
from bayesmr.genotypes.association.regression import linear_fits, logistic_fits
from bayesmr.genotypes.io.dataset import Genotypes
from bayesmr.genotypes.io.sources import GenotypeSource, open_genotypes
from bayesmr.genotypes.io.subsets import ChromosomeList, SnpList, SubsetOptions
from bayesmr.ledger import Ledger
from bayesmr.people.covariates import Covariates, CovariateSource, ValueSource, read_covariates, read_values
from bayesmr.people.tables import Coding, PersonList, TraitType
from bayesmr.people.traits import Trait, read_traits
from bayesmr.progress import progress_bar
from bayesmr.tables.numbers import Missing

_FEWEST_PEOPLE = 5
_LEAST_SE = 1e-150
"""A perfect fit gets a p-value of 0 without a division by zero."""


@dataclass(frozen=True, eq=False)
class IndividualData:
    """Genotypes, traits and covariates for the same people, any of whom may lack a value."""

    genotypes: Genotypes
    traits: tuple[Trait, ...]
    covariates: Covariates
    left_out: Ledger
    notes: tuple[str, ...]
    sources: tuple[Path, ...]

    def complete(self, *traits: Trait) -> Mask:
        """Who has these traits and every covariate."""
        gaps = [*(np.isnan(trait.values) for trait in traits), *self.covariates.missing().values()]
        kept = ~np.any(gaps, axis=0)
        for trait in traits:
            if kept.sum() < _FEWEST_PEOPLE or np.ptp(trait.values[kept]) == 0:
                raise InputError(
                    f"{trait.name} can't be analysed: {counted(int(kept.sum()), 'person has', 'people have')} all the "
                    f"values needed, and it must vary among at least {_FEWEST_PEOPLE}. Check the IDs and missing codes."
                )
        return kept


def read_individual_data(
    genotypes: GenotypeSource,
    phenotypes: ValueSource,
    traits: list[str | int | None],
    covariates: CovariateSource,
    factors: CovariateSource,
    coding: Coding,
    options: SubsetOptions,
) -> IndividualData:
    """Match tables to genotypes. A trait's coding is judged from everyone, before any are left out."""
    everyone = open_genotypes(genotypes)
    subset = options.apply(everyone)
    rows = everyone.people.positions(subset.genotypes.people)
    table = read_values(phenotypes, everyone.people, coding)
    adjusters = read_covariates(everyone.people, covariates, factors, coding.missing)
    found = tuple(replace(trait, values=trait.values[rows]) for trait in read_traits(table, traits))
    notes = [*(f"Left out {line}." for line in subset.ledger.lines()), *table.notes, *adjusters.notes]
    notes += [note for trait in found for note in trait.notes]
    sources = (*subset.genotypes.sources, *adjusters.sources, *table.sources)
    return IndividualData(subset.genotypes, found, adjusters.among(rows), subset.ledger, tuple(notes), sources)


@dataclass(frozen=True, eq=False)
class Scan:
    """One trait's summary statistics, as `scan` describes them."""

    table: pd.DataFrame
    left_out: Ledger
    notes: tuple[str, ...]
    sources: tuple[Path, ...]


def scan(
    genotypes: GenotypeSource,
    phenotypes: ValueSource,
    trait: str | int | None = None,
    *,
    covariates: CovariateSource = None,
    factors: CovariateSource = None,
    case: str | float | None = None,
    missing: Missing = None,
    trait_type: TraitType = None,
    keep: PersonList | None = None,
    remove: PersonList | None = None,
    extract: SnpList | None = None,
    exclude: SnpList | None = None,
    chromosomes: ChromosomeList | None = None,
    autosomes: int | None = None,
) -> Scan:
    """Regress a trait on each variant in turn: logistically if it is binary, otherwise linearly.

    People are taken to be unrelated. Where a variant separates cases from controls, the regression is Firth's.

    Parameters
    ----------
    genotypes : path, array, DataFrame or Genotypes
        Anything that `open_genotypes` takes.
    phenotypes : path, DataFrame, Series or array
        A table with IDs, or an array with a row for each genotyped person, in their order.
    trait : str or int, optional
        Its column, by name or by number from 1 after the IDs; by default the first.
    covariates, factors : like ``phenotypes``, or a list of those, optional
        Numeric and categorical covariates.
    case : str or number, optional
        The value that marks a case, unless that is 1 among 0s, 2 among 1s, or a word such as "case".
    missing : number, list of numbers or "none", optional
        The codes for a missing value. By default -9 is one, and other likely codes are refused.
    trait_type : {"quantitative", "binary"}, optional
        What the trait is, where its values leave that open.
    keep, remove, extract, exclude, chromosomes, autosomes : optional
        Which people and SNPs to use, as for `compute_grm`.

    Returns
    -------
    Scan
        Its ``table``, which `harmonise` reads, has a row a variant: its name, place and alleles, eaf, beta, se, p and
        n. For a binary trait, beta is a log odds ratio and there is n_cases. The column fit names the method, or says
        why there is no estimate. ``left_out`` lists the SNPs and people not used, and ``notes`` sums up.

    Examples
    --------
    >>> cohort = bmr.simulate.simulate_cohort(500, 100, causal=1, random_seed=1)
    >>> found = bmr.scan(cohort.genotypes, cohort.phenotype)
    >>> bool(found.table.p.argmin() == abs(cohort.effects).argmax())
    True
    """
    options = SubsetOptions(keep, remove, extract, exclude, chromosomes, autosomes)
    coding = Coding(case, missing, trait_type)
    data = read_individual_data(genotypes, phenotypes, [trait], covariates, factors, coding, options)
    found = scan_trait(data, data.traits[0])
    return replace(found, notes=(*data.notes, *found.notes))


def scan_trait(data: IndividualData, trait: Trait) -> Scan:
    """`scan` for one of the traits, in everyone who has it. The notes are this trait's alone."""
    kept = data.complete(trait)
    genotypes, design, values = data.genotypes.select(people=kept), data.covariates.design(kept), trait.values[kept]
    parts = []
    with progress_bar(f"Scanning {trait.name}", len(genotypes.variants), unit=" variants") as bar:
        for _, chunk in genotypes.chunks():
            dosages = np.ascontiguousarray(chunk.T, dtype=float)
            called = ~np.isnan(dosages)
            beta, se, fit = (logistic_fits if trait.binary else linear_fits)(dosages, values, design.basis)
            n = called.sum(axis=1)
            z = np.abs(beta) / np.maximum(se, _LEAST_SE)
            p = 2 * (ndtr(-z) if trait.binary else stdtr(np.maximum(n - design.basis.shape[1] - 1, 1), -z))
            eaf = dosages.sum(axis=1, where=called) / np.where(n > 0, 2 * n, np.nan)
            cases = {"n_cases": called[:, values == 1].sum(axis=1)} if trait.binary else {}
            parts.append(pd.DataFrame({"eaf": eaf, "beta": beta, "se": se, "p": p, "n": n, **cases, "fit": fit}))
            bar.update(len(dosages))
    table = genotypes.variants.rename(columns={"counted_allele": "effect_allele"})
    table = table.join(pd.concat(parts, ignore_index=True))
    notes = [
        f"{'Logistic' if trait.binary else 'Linear'} regression of {trait.name} on {counted(len(table), 'variant')} in "
        f"{len(values):,} people, with {counted(len(design.names) - 1, 'covariate')}.",
        *design.warnings,
    ]
    reason = f"no value for {trait.name} or for a covariate"
    left_out = data.left_out.add("incomplete", "person", reason, data.genotypes.people.labels[~kept])
    if not kept.all():
        notes.append(f"Left out {left_out.lines()[-1]}.")
    for reason, count in table.fit[table.beta.isna()].value_counts().items():
        notes.append(f"No estimate for {counted(count, 'variant')}: {reason}.")
    return Scan(table, left_out, tuple(notes), data.sources)
