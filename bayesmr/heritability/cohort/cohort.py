"""Matching relationships, covariates and phenotypes by ID, and accounting for everyone who is left out."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats, Mask, project_out
from bayesmr.errors import InputError, check_choice, counted, figure
from bayesmr.files import hashes_by_name
from bayesmr.genotypes.grm.adjustment import adjust_grm
from bayesmr.genotypes.grm.compute import diagonal_notes
from bayesmr.genotypes.grm.matrix import GRM
from bayesmr.genotypes.grm.pca import principal_components
from bayesmr.genotypes.qc.relatives import close_pairs
from bayesmr.heritability.cohort.grm_summary import summarise_grm
from bayesmr.heritability.cohort.routes import DeferredGRM, GRMSource, Relationships, contents, open_relationships
from bayesmr.heritability.spectrum.projected import Projected, ScaledGRM
from bayesmr.heritability.spectrum.solvers import METHODS, Decomposition
from bayesmr.inference.verdict import Finding
from bayesmr.ledger import Ledger, Step
from bayesmr.memory import require_memory
from bayesmr.people.covariates import REDUNDANT, Covariates, CovariateSource, Design, order_warnings, read_covariates
from bayesmr.people.ids import People
from bayesmr.people.tables import Exclusion, PersonList, list_exclusions
from bayesmr.people.traits import Trait
from bayesmr.screening import fingerprint
from bayesmr.tables.numbers import Missing

FEWEST_PEOPLE = 10
MOST_GRMS = 40
_CHOICES_OF_SNPS = ("group", "chromosomes", "extract", "exclude")
_MOST_CLOSE_PAIRS_A_PERSON = 0.005
_PAIRS_FOR_SNP_COUNT = 10_000
"""The largest count among this many pairs stands for a GRM's number of SNPs."""
_WIDEST_SPAN = 1e100
"""Beyond this, or under its inverse, a variance's own variance leaves the range of floats."""
_FAR_OUT = 1.25
"""Times the width of the central 98%, beyond it: 8 SDs from the mean of a normal trait."""
_COMMON_VALUE = 0.1
"""A value that more than this share of people have is no outlier."""


@dataclass(frozen=True, eq=False)
class Sample:
    """The people analysed, with all that is the same for every trait measured on exactly them."""

    cohort: "MatchedCohort"
    kept: Mask
    chosen_components: pd.DataFrame | None = None

    @cached_property
    def people(self) -> People:
        return self.cohort.people[self.kept]

    @cached_property
    def design(self) -> Design:
        return self.cohort.covariates.design(self.kept, self.components)

    @cached_property
    def components(self) -> pd.DataFrame | None:
        """The principal components that were asked for."""
        if self.chosen_components is not None or not self.cohort.pcs:
            return self.chosen_components
        return principal_components(self.total, self.cohort.pcs).scores

    @property
    def total(self) -> Any:
        """The GRM, or implicit GRM, of all the SNPs, up to a factor."""
        grms = list(self.relationships.values())
        weighted = (_snps(grm, self.cohort.grms[name]) * grm.matrix for name, grm in self.relationships.items())
        return grms[0] if len(grms) == 1 else GRM(reduce(np.add, weighted), self.people)

    @cached_property
    def relationships(self) -> dict[str, Any]:
        """Each GRM, or implicit GRM, of these people."""
        return {name: self._among(grm) for name, grm in self.cohort.grms.items()}

    @cached_property
    def grms(self) -> dict[str, ScaledGRM]:
        return {
            name: ScaledGRM.of(grm.matrix) if isinstance(grm, GRM) else ScaledGRM(grm.__matmul__, grm.diagonal)
            for name, grm in self.relationships.items()
        }

    @property
    def grm(self) -> ScaledGRM:
        """The GRM of a model that has one."""
        return next(iter(self.grms.values()))

    @cached_property
    def decomposition(self) -> Decomposition:
        return Decomposition(Projected(self.grm, self.design.basis), self.cohort.spectrum)

    @cached_property
    def grm_summary(self) -> dict[str, pd.DataFrame]:
        """Over everyone."""
        return summarise_grm(np.asarray(self.grm.matrix), {"everyone": np.ones(len(self.people), dtype=bool)})

    @cached_property
    def close_pairs(self) -> int | None:
        """None where there is no matrix to look at."""
        return None if self.grm.matrix is None else close_pairs(self.total)

    def relative_findings(self, *, liability: bool = False) -> list[Finding]:
        if not self.close_pairs or self.close_pairs <= _MOST_CLOSE_PAIRS_A_PERSON * len(self.people):
            return []
        further = " The liability scale also assumes distant relatives." if liability else ""
        text = (
            f"The sample has {counted(self.close_pairs, 'pair')} of close relatives, so h2 also reflects untyped "
            f"variants and shared environment.{further} For SNP heritability, prune them with bayesmr qc."
        )
        return [Finding("Relatives", "warning", text)]

    def _among(self, source: Relationships) -> Any:
        cohort = self.cohort
        dense = cohort.adjust or cohort.spectrum == "exact" or cohort.needs_matrix
        grm = source.compute(cohort.eligible, self.people, dense=dense) if isinstance(source, DeferredGRM) else source
        places = grm.people.positions(self.people)
        if not isinstance(grm, GRM):
            if dense:
                raise InputError(
                    "The adjustment for the number of SNPs, the exact spectrum and models with several components "
                    "all need a GRM in memory. Compute one, or leave them out."
                )
            return grm.subset(places)
        copies = 0.0 if self.people == grm.people else 1.0
        if cohort.adjust:  # A subset then takes the triangle of SNP counts too, and the adjusted GRM is another copy.
            copies = 1.5 * copies + 1
        job = f"The GRM of the {len(places):,} people analysed"
        require_memory(4 * copies * len(places) ** 2, job, "Compute the GRM for those people alone.")
        grm = grm.subset(places, counts=cohort.adjust)
        if grm.snps is None and len(cohort.grms) == 1:  # It was made elsewhere, so nobody has looked at its diagonal.
            diagonal = grm.matrix.diagonal()
            grm = replace(grm, notes=(*grm.notes, *diagonal_notes(grm.people, diagonal, diagonal != 0)))
        return adjust_grm(grm).grm if cohort.adjust else grm


@dataclass(frozen=True, eq=False)
class AnalysedTrait:
    """One trait on its sample."""

    sample: Sample
    name: str
    values: Floats
    binary: bool
    """Whether the values are 1 for cases and 0 for controls."""
    on_observed_scale: bool
    left_out: Ledger
    """The genotyped people who are not in the sample."""
    reading_notes: tuple[str, ...]
    sources: tuple[Path, ...]
    reading_warnings: list[str]

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def ledger(self) -> Ledger:
        """What the GRM left out, and then the analysis."""
        ledgers = [grm.left_out.steps for grm in self.sample.relationships.values()]
        steps: list[Step] = []
        for step in chain.from_iterable(ledgers):
            # SNPs that were merely assigned to another GRM of a partition are still in the analysis.
            elsewhere = step.name in _CHOICES_OF_SNPS and not all(_is_listed(step, others) for others in ledgers)
            if not elsewhere and not _is_listed(step, steps):
                steps.append(step)
        return Ledger((*steps, *self.left_out.steps))

    @property
    def notes(self) -> list[str]:
        grms = list(self.sample.relationships.values())
        notes = [note for note in grms[0].notes if all(note in grm.notes for grm in grms)]
        if self.sample.cohort.adjust and len(grms) > 1:
            notes.append("Each GRM is adjusted for its number of SNPs.")
        return list(dict.fromkeys([*notes, *self.reading_notes, *(f"Left out {x}." for x in self.ledger.lines())]))

    def result_fields(self) -> dict[str, Any]:
        """A result's fields that say what it was computed from, and what was left out."""
        cohort = self.sample.cohort
        lists = (path for grm in self.sample.relationships.values() for path in grm.sources)
        paths = tuple(dict.fromkeys([*self.sources, *lists]))
        read = [path for path in paths if cohort.adjust or not path.name.endswith(".grm.N.bin")]
        tables = {"ledger": self.ledger.summary(), "dropped": self.ledger.table()}
        return {"n": len(self), "input_hashes": cohort.hashes(tuple(read)), "input_paths": paths, "tables": tables}


@dataclass(frozen=True, eq=False)
class MatchedCohort:
    """Genotyped people and their covariates, ready for any trait."""

    grms: Mapping[str, Relationships]
    covariates: Covariates
    exclusions: tuple[Exclusion, ...]
    """From every analysis."""
    sources: tuple[Path, ...]
    spectrum: str = "auto"
    adjust: bool = False
    pcs: int = 0
    needs_matrix: bool = False
    _latest: dict[bytes, Sample] = field(default_factory=dict, init=False)
    _hashes: dict[tuple[Path, ...], dict[str, str]] = field(default_factory=dict)

    @property
    def people(self) -> People:
        return next(iter(self.grms.values())).people

    @property
    def eligible(self) -> People:
        """Those who could be analysed, given a phenotype and covariates."""
        return self.people[~np.any([np.zeros(len(self.people)), *(out for *_, out in self.exclusions)], axis=0)]

    @property
    def adjusted(self) -> bool:
        """Whether the relationships allow for the number of SNPs, here or beforehand."""
        return self.adjust or all(isinstance(grm, GRM) and grm.adjusted for grm in self.grms.values())

    def hashes(self, paths: tuple[Path, ...]) -> dict[str, str]:
        """Each file is read once, however many traits are fitted."""
        if paths not in self._hashes:
            self._hashes[paths] = hashes_by_name([path for path in paths if path.is_file()])
        return dict(self._hashes[paths])

    def fingerprint(self) -> str:
        """A hash of all that a trait's fit depends on, apart from the trait."""
        grms = [(grm.people, contents(grm, counts=self.adjust)) for grm in self.grms.values()]
        return fingerprint(grms, self.covariates.columns, self.exclusions, self.spectrum, self.adjust, self.pcs)

    def select(self, trait: Trait) -> tuple[Mask, Ledger]:
        """Who can be analysed for this trait, and why the others can't."""
        kept, ledger = np.ones(len(self.people), dtype=bool), Ledger()
        lacking = [("covariate", f"no value of {name}", lacks) for name, lacks in self.covariates.missing().items()]
        steps = [*self.exclusions, ("phenotype", f"no value of {trait.name}", np.isnan(trait.values)), *lacking]
        for name, reason, out in steps:
            if (out & kept).any():
                ledger = ledger.add(name, "person", reason, self.people[out & kept].labels)
                kept &= ~out
        return kept, ledger

    def require(self, trait: Trait) -> tuple[Mask, Ledger]:
        """Like `select`, but too few people is an error."""
        kept, ledger = self.select(trait)
        if kept.sum() < FEWEST_PEOPLE:
            why = f" (left out: {'; '.join(ledger.lines())})" if ledger.lines() else ""
            raise InputError(
                f"Only {counted(int(kept.sum()), 'person has', 'people have')} {trait.name}, genotypes and every "
                f"covariate{why}. At least {FEWEST_PEOPLE} are needed, and thousands for a useful estimate."
            )
        return kept, ledger

    def match(self, trait: Trait) -> AnalysedTrait:
        """The trait on the people who have it. Traits in a row with the same people share one `Sample`."""
        kept, ledger = self.require(trait)
        if kept.tobytes() not in self._latest:
            self._latest.clear()
            self._latest[kept.tobytes()] = Sample(self, kept)
        sample, values = self._latest[kept.tobytes()], trait.values[kept]
        check_variation(trait.name, values, sample.design)
        table = trait.table
        notes = (*(table.notes if table else ()), *trait.notes, *self.covariates.notes)
        sources = (*self.sources, *(table.sources if table else ()))
        warnings = order_warnings([*self.covariates.orders, table.order if table else ""])
        observed = trait.on_observed_scale(kept)
        return AnalysedTrait(sample, trait.name, values, trait.binary, observed, ledger, notes, sources, warnings)


def open_cohort(
    grms: Mapping[str, GRMSource],
    covariates: CovariateSource = None,
    factors: CovariateSource = None,
    missing: Missing = None,
    keep: PersonList | None = None,
    remove: PersonList | None = None,
    pcs: int = 0,
    adjust: bool = False,
    spectrum: str = "auto",
    needs_matrix: bool = False,
) -> MatchedCohort:
    """Read and match everything but the trait."""
    check_choice("spectrum", spectrum, METHODS)
    opened = {str(name): open_relationships(grm) for name, grm in grms.items()}
    people = next(iter(opened.values())).people
    others = list(opened.items())[1:]
    exclusions = [("grm", f"not in the GRM {name}", grm.people.positions(people) < 0) for name, grm in others]
    exclusions += list_exclusions(people, keep, remove)
    read = read_covariates(people, covariates, factors, missing)
    lists = [Path(source).resolve() for source in (keep, remove) if isinstance(source, str | os.PathLike)]
    sources = (*(path for grm in opened.values() for path in grm.sources), *read.sources, *lists)
    return MatchedCohort(opened, read, tuple(exclusions), sources, spectrum, adjust, pcs, needs_matrix)


def check_partition(count: int) -> None:
    """Refuse too few or too many GRMs."""
    if not 2 <= count <= MOST_GRMS:
        raise InputError(f"A partition takes 2 to {MOST_GRMS} GRMs, and there are {count}. Split the SNPs another way.")


def _snps(grm: GRM, source: Relationships) -> np.float32:
    """A GRM's files hold only each pair's number of SNPs."""
    counts = getattr(source, "pair_counts", None)
    return np.float32(grm.snps or (1 if counts is None else counts[:_PAIRS_FOR_SNP_COUNT].max()))


def _is_listed(step: Step, steps: Iterable[Step]) -> bool:
    return any(step.name == other.name and step.removed.equals(other.removed) for other in steps)


def check_variation(name: str, values: Floats, design: Design) -> None:
    """Refuse a trait that leaves nothing to explain."""
    if np.ptp(values) == 0:
        raise InputError(f"All {len(values):,} people analysed have the same value of {name}. Choose another trait.")
    if not 1 / _WIDEST_SPAN < np.ptp(values) < _WIDEST_SPAN:
        raise InputError(f"The values of {name} span {np.ptp(values):g}. Look for a typing error, or change units.")
    centred = values - values.mean()
    if np.linalg.norm(project_out(design.basis, centred)) < REDUNDANT * np.linalg.norm(centred):
        raise InputError(f"The covariates explain all of {name}. Remove the trait itself from among them.")


def outlier_findings(name: str, values: Floats) -> list[Finding]:
    """The person isn't named, since reports are shared."""
    extreme = values[np.argmax(np.abs(values - np.median(values)))]
    lower, upper = np.quantile(values[values != extreme], [0.01, 0.99])
    common = np.mean(values == extreme) > _COMMON_VALUE
    if common or upper == lower or max(extreme - upper, lower - extreme) <= _FAR_OUT * (upper - lower):
        return []
    text = (
        f"Someone has {name} = {extreme:g}, where 98% of other values lie between {figure(lower)} and {figure(upper)}. "
        "Such values can swamp the estimate: check for a code that means missing, or transform the trait."
    )
    return [Finding("Extreme values", "warning", text)]
