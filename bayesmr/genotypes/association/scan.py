"""An association scan: from a cohort's genotypes and one trait to summary statistics."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, stdtr

from bayesmr.arrays import Floats, Mask, project_out
from bayesmr.errors import InputError, check_choice, counted
from bayesmr.genotypes.association.confounding import Confounding, genome_wide_grm, genomic_inflation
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

STRUCTURE_CHOICES = ("refuse", "adjust", "ignore")
_FEWEST_PEOPLE, _FEWEST_FOR_LAMBDA = 5, 100
_LEAST_SE, _LEAST_P = 1e-150, 1e-300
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

    def residuals(self, trait: Trait) -> Floats:
        """After the covariates, at unit length; zero for those who aren't `complete`."""
        kept, values = self.complete(trait), np.zeros(len(trait.values))
        values[kept] = project_out(self.covariates.design(kept).basis, trait.values[kept])
        return values / np.linalg.norm(values)

    def noting(self, note: str) -> IndividualData:
        return replace(self, notes=(*self.notes, note))


def read_individual_data(
    genotypes: GenotypeSource,
    phenotypes: ValueSource,
    traits: list[str | int | None],
    covariates: CovariateSource,
    factors: CovariateSource,
    coding: Coding,
    options: SubsetOptions,
    structure: str,
) -> IndividualData:
    """Match tables to genotypes. A trait's coding is judged from everyone, before any are left out."""
    check_choice("structure", structure, STRUCTURE_CHOICES)
    everyone = open_genotypes(genotypes)
    subset = options.apply(everyone)
    rows = everyone.people.positions(subset.genotypes.people)
    table = read_values(phenotypes, everyone.people, coding)
    adjusters = read_covariates(everyone.people, covariates, factors, coding.missing)
    found = tuple(replace(trait, values=trait.values[rows]) for trait in read_traits(table, traits))
    notes = [*(f"Left out {line}." for line in subset.ledger.lines()), *table.notes, *adjusters.notes]
    notes += [note for trait in found for note in trait.notes]
    sources = (*subset.genotypes.sources, *adjusters.sources, *table.sources)
    data = IndividualData(subset.genotypes, found, adjusters.among(rows), subset.ledger, tuple(notes), sources)
    if structure == "ignore":
        return data.noting("Relatives and ancestry were not looked for, as asked.")
    return _without_confounding(data, everyone.select(people=rows), options.autosomes, adjust=structure == "adjust")


def _without_confounding(
    data: IndividualData, genome: Genotypes, autosomes: int | None, *, adjust: bool
) -> IndividualData:
    """Refused, or adjusted, if relatives or ancestry inflate it. ``genome`` also has the SNPs that aren't scanned."""
    analysed = np.any([data.complete(trait) for trait in data.traits], axis=0)
    try:
        grm = genome_wide_grm(genome.select(people=analysed), autosomes, to_adjust=adjust)
    except InputError as error:
        reason = str(error).removesuffix(".")
        if adjust:
            raise InputError(f"Can't look for relatives and ancestry: {reason}. Leave out --structure.") from error
        return data.noting(f"Relatives and ancestry were not looked for: {reason}.")
    residuals = {trait.name: data.residuals(trait)[analysed] for trait in data.traits}
    statuses = np.column_stack([trait.values for trait in data.traits])[analysed][:, [x.binary for x in data.traits]]
    found = Confounding(grm, data.covariates.design(analysed).basis, residuals, statuses)
    if not adjust or found.structure.breeding:
        return data.noting(found.require_none())

    found.require_heritable()
    axes, kept = found.axes.reindex(data.genotypes.people.index), np.ones(len(analysed), dtype=bool)
    kept[analysed] = found.unrelated()
    rows, relatives = np.flatnonzero(kept), data.genotypes.people.labels[~kept]
    return replace(
        data,
        genotypes=data.genotypes.select(people=rows),
        traits=tuple(replace(trait, values=trait.values[rows]) for trait in data.traits),
        covariates=data.covariates.including(axes).among(rows),
        left_out=data.left_out.add("relatives", "person", "a close relative was kept", relatives),
    ).noting(
        f"Fitted {counted(axes.shape[1], 'axis', 'axes')} of ancestry, and left out "
        f"{counted(len(relatives), 'person', 'people')} so that no close relatives remain."
    )


@dataclass(frozen=True, eq=False)
class Scan:
    """One trait's summary statistics, as `scan` describes them."""

    table: pd.DataFrame
    left_out: Ledger
    notes: tuple[str, ...]
    sources: tuple[Path, ...]

    @property
    def genomic_inflation(self) -> float:
        """Lambda: the variants' median chi-square, over its value with no association."""
        return genomic_inflation(ndtri(np.maximum(self.table.p / 2, _LEAST_P)))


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
    structure: str = "refuse",
) -> Scan:
    """Regress a trait on each variant in turn: logistically if it is binary, otherwise linearly.

    Where a variant separates cases from controls, the regression is Firth's.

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
    structure : {"refuse", "adjust", "ignore"}
        What to do about close relatives, and axes of ancestry that the covariates miss. By default the scan is refused
        if they would inflate its statistics by over 5%. ``"adjust"`` keeps unrelated people and fits the axes.

    Returns
    -------
    Scan
        Its ``table``, which `harmonise` reads, has a row a variant: its name, place and alleles, eaf, beta, se, p and
        n. For a binary trait, beta is a log odds ratio and there is n_cases. The column fit names the method, or says
        why there is no estimate. ``left_out`` lists the SNPs and people not used, ``genomic_inflation`` is lambda,
        and ``notes`` sums up.

    Raises
    ------
    InputError
        If relatives or ancestry would inflate the statistics.

    Examples
    --------
    >>> cohort = bmr.simulate.simulate_cohort(500, 100, causal=1, random_seed=1)
    >>> found = bmr.scan(cohort.genotypes, cohort.phenotype)
    >>> bool(found.table.p.argmin() == abs(cohort.effects).argmax())
    True
    """
    options = SubsetOptions(keep, remove, extract, exclude, chromosomes, autosomes)
    coding = Coding(case, missing, trait_type)
    data = read_individual_data(genotypes, phenotypes, [trait], covariates, factors, coding, options, structure)
    found = scan_trait(data, data.traits[0])
    notes = [*data.notes, *found.notes]
    if found.table.p.count() >= _FEWEST_FOR_LAMBDA:
        notes.append(f"Genomic inflation (lambda) is {found.genomic_inflation:.3f}; a polygenic trait raises it too.")
    return replace(found, notes=tuple(notes))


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
