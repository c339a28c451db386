"""Matching relationships, covariates and phenotypes by ID, and accounting for everyone who is left out."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats, Mask, project_out
from bayesmr.errors import InputError, check_choice, counted, figure
from bayesmr.files import hashes_by_name
from bayesmr.genotypes.grm.compute import without_ids
from bayesmr.genotypes.grm.matrix import GRM
from bayesmr.genotypes.grm.pca import principal_components
from bayesmr.heritability.cohort.choices import AS_IN_THE_PAPER, Choices
from bayesmr.heritability.cohort.relatedness import Relatedness
from bayesmr.heritability.cohort.routes import GRMSource, Relationships, contents, open_relationships
from bayesmr.heritability.spectrum.departures import DepartureSolver
from bayesmr.heritability.spectrum.projected import Projected, ScaledGRM
from bayesmr.heritability.spectrum.solvers import METHODS, Decomposition
from bayesmr.inference.verdict import Finding
from bayesmr.ledger import Ledger, Step
from bayesmr.people.covariates import REDUNDANT, Covariates, CovariateSource, Design, order_warnings, read_covariates
from bayesmr.people.ids import People
from bayesmr.people.tables import Exclusion, PersonList, list_exclusions
from bayesmr.people.traits import Trait
from bayesmr.screening import fingerprint
from bayesmr.tables.numbers import Missing

FEWEST_PEOPLE = 10
MOST_GRMS = 40
_CHOICES_OF_SNPS = ("group", "chromosomes", "extract", "exclude")
_WIDEST_SPAN = 1e100
"""Beyond this, or under its inverse, a variance's own variance leaves the range of floats."""
_FAR_OUT = 1.25
"""Times the width of the central 98%, beyond it: 8 SDs from the mean of a normal trait."""
_COMMON_VALUE = 0.1
"""A value that more than this share of people have is no outlier."""


@dataclass(frozen=True, eq=False)
class Sample:
    """The people analysed, with all that is the same for every trait measured on exactly them."""

    cohort: MatchedCohort
    kept: Mask
    related: Relatedness
    chosen_components: pd.DataFrame | None = None

    @property
    def people(self) -> People:
        return self.related.people

    @cached_property
    def design(self) -> Design:
        return self.cohort.covariates.design(self.kept, self.components)

    @cached_property
    def components(self) -> pd.DataFrame | None:
        """The principal components that were asked for, or else the axes of ancestry that stand out."""
        if self.chosen_components is not None:
            found = self.chosen_components
        elif self.cohort.pcs is None:
            found = self.axes
        else:
            return principal_components(self.total, self.cohort.pcs).scores if self.cohort.pcs else None
        return found if found.shape[1] else None

    @cached_property
    def axes(self) -> pd.DataFrame:
        """Those of ancestry that the covariates miss. Where relatedness is the design, there are none."""
        if self.related.breeding:
            return pd.DataFrame(index=self.people.index)
        return self.related.structure.axes(self.cohort.covariates.design(self.kept).basis)

    @cached_property
    def with_axes(self) -> Sample:
        return self if self.cohort.pcs is None or not self.axes.shape[1] else replace(self, chosen_components=self.axes)

    @cached_property
    def without_axes(self) -> Sample:
        """With only the components that were asked for."""
        if self.cohort.pcs is not None or not self.axes.shape[1]:
            return self
        return replace(self, chosen_components=self.axes.iloc[:, :0])

    @property
    def total(self) -> Any:
        """The GRM, or implicit GRM, of all the SNPs."""
        return self.related.total

    @property
    def relationships(self) -> dict[str, Any]:
        """Each GRM, or implicit GRM, of these people."""
        return self.related.relationships

    @property
    def grms(self) -> dict[str, ScaledGRM]:
        return self.related.grms

    @property
    def grm(self) -> ScaledGRM:
        """Of all the SNPs."""
        return self.related.grm

    @cached_property
    def decomposition(self) -> Decomposition:
        return Decomposition(Projected(self.grm, self.design.basis), self.cohort.spectrum)

    @cached_property
    def departures(self) -> DepartureSolver | None:
        return DepartureSolver(self.decomposition, further) if (further := self.related.further) else None

    def relative_findings(self) -> list[Finding]:
        """For a model that gives close relatives no component."""
        if self.related.breeding or not self.related.relatives_matter:
            return []
        text = (
            f"The sample has {counted(len(self.related.structure.relatives), 'pair')} of close relatives, so h2 also "
            "reflects untyped variants and shared environment. The default fit of bayesmr h2 gives them a component "
            "of their own, and bayesmr qc prunes them."
        )
        return [Finding("Relatives", "warning", text)]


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
        notes = [without_ids(note) for note in grms[0].notes if all(note in grm.notes for grm in grms)]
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
    pcs: int | None = 0
    """None for the axes of ancestry that stand out."""
    needs_matrix: bool = False
    choices: Choices = AS_IN_THE_PAPER
    _latest: dict[bytes, Sample] = field(default_factory=dict, init=False)
    _known_ld: dict[Any, Floats] = field(default_factory=dict, init=False)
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
        settings = self.spectrum, self.adjust, self.pcs, self.choices
        return fingerprint(grms, self.covariates.columns, self.exclusions, *settings)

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
            dense, people = self.adjust or self.spectrum == "exact" or self.needs_matrix, self.people[kept]
            related = Relatedness(self.grms, self.eligible, people, self.choices, dense, self.adjust, self._known_ld)
            self._latest[kept.tobytes()] = Sample(self, kept, related)
        sample, values = self._latest[kept.tobytes()], trait.values[kept]
        check_variation(trait.name, values, sample.design if self.pcs else self.covariates.design(kept))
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
    pcs: int | None = None,
    adjust: bool = False,
    spectrum: str = "auto",
    needs_matrix: bool = False,
    **chosen: str,
) -> MatchedCohort:
    """Read and match everything but the trait. ``chosen`` are the fields of `Choices`."""
    choices = Choices(**chosen)
    check_choice("spectrum", spectrum, METHODS)
    opened = {str(name): open_relationships(grm) for name, grm in grms.items()}
    people = next(iter(opened.values())).people
    others = list(opened.items())[1:]
    exclusions = [("grm", f"not in the GRM {name}", grm.people.positions(people) < 0) for name, grm in others]
    exclusions += list_exclusions(people, keep, remove)
    read = read_covariates(people, covariates, factors, missing)
    lists = [Path(source).resolve() for source in (keep, remove) if isinstance(source, str | os.PathLike)]
    sources = (*(path for grm in opened.values() for path in grm.sources), *read.sources, *lists)
    return MatchedCohort(opened, read, tuple(exclusions), sources, spectrum, adjust, pcs, needs_matrix, choices)


def check_partition(count: int) -> None:
    """Refuse too few or too many GRMs."""
    if not 2 <= count <= MOST_GRMS:
        raise InputError(f"A partition takes 2 to {MOST_GRMS} GRMs, and there are {count}. Split the SNPs another way.")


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
