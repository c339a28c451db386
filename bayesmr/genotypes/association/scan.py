"""An association scan: from a cohort's genotypes and one trait to summary statistics."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtr, stdtr

from bayesmr.errors import InputError, counted
from bayesmr.genotypes.association.regression import linear_fits, logistic_fits
from bayesmr.genotypes.io.dataset import Genotypes
from bayesmr.genotypes.io.sources import GenotypeSource, open_genotypes
from bayesmr.genotypes.io.subsets import choose_subset
from bayesmr.people.covariates import Covariates, CovariateSource, ValueSource, read_covariates, read_values
from bayesmr.people.tables import Coding
from bayesmr.people.traits import Trait, read_traits
from bayesmr.progress import progress_bar


@dataclass(frozen=True, eq=False)
class IndividualData:
    """Genotypes, traits and covariates for the same people, any of whom may lack a value."""

    genotypes: Genotypes
    traits: tuple[Trait, ...]
    covariates: Covariates
    notes: tuple[str, ...]
    sources: tuple[Path, ...]

    def complete(self, *traits: Trait) -> NDArray[np.bool_]:
        """Who has these traits and every covariate."""
        gaps = [*(np.isnan(trait.values) for trait in traits), *self.covariates.missing().values()]
        kept = ~np.any(gaps, axis=0)
        for trait in traits:
            if kept.sum() < 5 or np.ptp(trait.values[kept]) == 0:
                raise InputError(
                    f"{trait.name} can't be analysed: {counted(int(kept.sum()), 'person has', 'people have')} all the "
                    "values needed, and it must vary among at least 5. Check the IDs and missing values."
                )
        return kept


def read_individual_data(
    genotypes: GenotypeSource,
    phenotypes: ValueSource,
    traits: list[str | int | None],
    *,
    covariates: CovariateSource = None,
    factors: CovariateSource = None,
    case: str | float | None = None,
    **subset: Any,
) -> IndividualData:
    """Match tables to genotypes. ``subset`` is passed to `choose_subset`."""
    everyone = open_genotypes(genotypes)
    chosen = choose_subset(everyone, **subset)
    rows = everyone.people.positions(chosen.genotypes.people)
    table = read_values(phenotypes, everyone.people, Coding(case))
    adjusters = read_covariates(everyone.people, covariates, factors)
    whole = read_traits(table, traits)
    notes = [*(f"Left out {line}." for line in chosen.ledger.lines()), *table.notes, *adjusters.notes]
    return IndividualData(
        chosen.genotypes,
        tuple(Trait(trait.name, trait.values[rows], trait.binary) for trait in whole),
        adjusters.among(rows),
        (*notes, *(note for trait in whole for note in trait.notes)),
        (*chosen.genotypes.sources, *adjusters.sources, *filter(None, [table.table.path])),
    )


@dataclass(frozen=True, eq=False)
class Scan:
    """One trait's summary statistics."""

    table: pd.DataFrame
    """One row a variant, which `harmonise` reads. For a binary trait, beta is a log odds ratio."""
    notes: tuple[str, ...]
    sources: tuple[Path, ...]


def scan(genotypes: GenotypeSource, phenotypes: ValueSource, trait: str | int | None = None, **options: Any) -> Scan:
    """Regress a trait on each variant in turn: logistically if it is binary, otherwise linearly.

    The options are ``covariates`` and ``factors`` (numeric and categorical), ``case``, and ``keep``, ``remove``,
    ``extract``, ``exclude`` and ``chromosomes`` (by default, the autosomes). People are taken to be unrelated.
    """
    sample = read_individual_data(genotypes, phenotypes, [trait], **options)
    found = scan_trait(sample, sample.traits[0])
    return Scan(found.table, (*sample.notes, *found.notes), sample.sources)


def scan_trait(sample: IndividualData, trait: Trait) -> Scan:
    """`scan` for one of a sample's traits, in everyone who has it."""
    kept = sample.complete(trait)
    genotypes, design, values = sample.genotypes.select(people=kept), sample.covariates.design(kept), trait.values[kept]
    parts = []
    with progress_bar(f"Scanning {trait.name}", len(genotypes.variants), unit=" variants") as bar:
        for _, block in genotypes.blocks():
            dosages = np.ascontiguousarray(block.T, dtype=float)
            called = ~np.isnan(dosages)
            fits = (logistic_fits if trait.binary else linear_fits)(dosages, values, design.basis)
            n = called.sum(axis=1)
            z = np.abs(fits.beta) / np.maximum(fits.se, 1e-150)
            p = 2 * (ndtr(-z) if trait.binary else stdtr(np.maximum(n - design.basis.shape[1] - 1, 1), -z))
            eaf = dosages.sum(axis=1, where=called) / np.where(n > 0, 2 * n, np.nan)
            cases = {"n_cases": called[:, values == 1].sum(axis=1)} if trait.binary else {}
            parts.append(pd.DataFrame({"eaf": eaf, "beta": fits.beta, "se": fits.se, "p": p, "n": n} | cases))
            parts[-1]["fit"] = fits.fit
            bar.update(len(dosages))
    variants = genotypes.variants.rename(columns={"counted_allele": "effect_allele"}).reset_index(drop=True)
    table = variants.join(pd.concat(parts, ignore_index=True))
    notes = [
        f"{'Logistic' if trait.binary else 'Linear'} regression of {trait.name} on {counted(len(table), 'variant')} in "
        f"{len(values):,} people, with {counted(len(design.names) - 1, 'covariate')}.",
        *design.warnings,
    ]
    if not kept.all():
        notes.append(f"Left out {counted(int((~kept).sum()), 'person', 'people')} who lack it or a covariate.")
    for reason, count in table.fit[table.beta.isna()].value_counts().items():
        notes.append(f"No estimate for {counted(count, 'variant')}: {reason}.")
    return Scan(table, tuple(notes), sample.sources)
