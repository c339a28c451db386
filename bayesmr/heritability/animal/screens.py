"""Many traits on one GRM."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from typing import Any

import numpy as np
import pandas as pd

from bayesmr.errors import BayesMRError, InputError, attempt, check_choice, listing
from bayesmr.files import PathLike
from bayesmr.heritability.animal.arrays import AnimalArrays, AnimalFit
from bayesmr.heritability.animal.model import AnimalModel
from bayesmr.heritability.animal.results import sample_findings
from bayesmr.heritability.cohort.cohort import MatchedCohort, open_cohort
from bayesmr.heritability.cohort.routes import DeferredGRM, GRMSource, open_relationships
from bayesmr.heritability.liability.threshold import Prevalence
from bayesmr.heritability.results import Heritability
from bayesmr.heritability.spectrum.departures import SHARED, SLOPES
from bayesmr.heritability.trait_model import Priors
from bayesmr.inference.backends import BACKENDS, COMPILED, with_fallback
from bayesmr.inference.diagnostics import Diagnostics
from bayesmr.inference.sampling import Sampling
from bayesmr.inference.verdict import MAXIMUM_FOUND, Finding, Verdict, sampler_findings
from bayesmr.parallel import Scheduler, connected
from bayesmr.people.covariates import CovariateSource, ValueSource, read_values
from bayesmr.people.tables import Coding, PersonList, PersonTable, TraitType
from bayesmr.people.traits import Trait, check_case, code_trait
from bayesmr.progress import progress_bar
from bayesmr.screening import Row, fingerprint, resume, run_each, sampler_cells, screen_table, verdict_cells
from bayesmr.tables.numbers import Missing

type Prevalences = Prevalence | Mapping[str, Prevalence] | None

_TRAITS_A_PASS = 32
"""Each holds its Lanczos vectors in memory until it is fitted."""
_POINT_ESTIMATES = ("h2_lee", "h2_liability_lee", "vg", "ve", *SLOPES, SHARED)
_TESTS = ("h2_unconstrained", "likelihood_ratio", "p_value")


def screen_traits(
    grm: GRMSource,
    phenotypes: ValueSource,
    *,
    traits: Sequence[str | int] | None = None,
    covariates: CovariateSource = None,
    factors: CovariateSource = None,
    prevalence: Prevalences = None,
    case: str | float | None = None,
    missing: Missing = None,
    trait_type: TraitType = None,
    keep: PersonList | None = None,
    remove: PersonList | None = None,
    pcs: int | None = None,
    population: str = "auto",
    relatives: str = "component",
    weights: str = "learned",
    adjust: bool = False,
    spectrum: str = "auto",
    mle: bool = False,
    backend: str = COMPILED,
    priors: Priors = None,
    random_seed: int | None = None,
    checkpoint: PathLike | None = None,
    workers: int | None = None,
    scheduler: Scheduler = None,
) -> pd.DataFrame:
    """The SNP heritability of many traits on one GRM. Traits measured on the same people share its decomposition.

    Parameters
    ----------
    grm, covariates, factors, missing, keep, remove, pcs, population, relatives, weights, adjust, spectrum, priors
        As for `AnimalModel`.
    phenotypes
        A file or DataFrame, matched to the GRM by ID; or an array in the GRM's order.
    traits
        Its columns, by name or by number from 1. By default, all of them.
    prevalence
        One value for all the traits, or a dict for the diseases among them.
    case
        The value that marks a case, in each trait that has two groups and holds it.
    trait_type
        ``"quantitative"`` or ``"binary"``, for all the traits or as a dict by trait, in place of the guess.
    mle
        REML, in place of the posterior.
    backend
        As for `AnimalModel.sample`.
    random_seed
        For every trait's sampler. Without one, the seed is 1.
    checkpoint
        A file that records each finished trait, so that a stopped screen resumes where it was.
    workers, scheduler
        How many processes to use, or a Dask client, cluster or scheduler's address.

    Returns
    -------
    pandas.DataFrame
        One row a trait, with its estimates, p-value and q-value. A trait that can't be fitted has its ``error``, and
        the rest go on.

    Examples
    --------
    >>> cohort = bmr.simulate.simulate_cohort(200, 400, h2=0.5, random_seed=1)
    >>> traits = pd.DataFrame({"height": cohort.phenotype, "tall": cohort.phenotype > 0})
    >>> bmr.screen_traits(cohort.genotypes, traits, prevalence={"tall": 0.5}, mle=True).scale.to_dict()
    {'height': 'quantitative', 'tall': 'liability'}
    """
    check_choice("backend", backend, BACKENDS)
    with connected(scheduler) as client:
        source = open_relationships(grm)
        if isinstance(source, DeferredGRM):
            source = DeferredGRM(source.genotypes, options={"workers": workers, "scheduler": client})
        model: dict[str, Any] = {"population": population, "relatives": relatives, "weights": weights}
        opened = open_cohort(
            {"GRM": source}, covariates, factors, missing, keep, remove, pcs, adjust, spectrum, **model
        )
        table = read_values(phenotypes, opened.people, Coding(case, missing, trait_type))
        sampling = None if mle else {"random_seed": random_seed}
        chosen = TraitScreen(opened, table, choose_traits(table, traits, prevalence), priors, sampling, backend)
        return chosen.run(checkpoint, workers, client)


def choose_traits(
    table: PersonTable, traits: Sequence[str | int] | None, prevalence: Prevalences
) -> dict[str, tuple[int, Prevalence | None]]:
    """Each trait's name, with its number and prevalence."""
    table.column()
    numbers = {column: number for number, column in enumerate(table.columns, 1)}
    columns = list(table.columns) if traits is None else [table.column(trait) for trait in traits]
    if isinstance(prevalence, Mapping):
        by_column: dict[str, Any] = {table.column(trait): value for trait, value in prevalence.items()}
        if unused := set(by_column) - set(columns):
            raise InputError(f"There is a prevalence for {listing(unused)}, which is not among the traits chosen.")
    else:
        by_column = dict.fromkeys(columns, prevalence)
    return {table.trait_name(c): (numbers[c], by_column.get(c)) for c in columns}


@dataclass(frozen=True, eq=False)
class TraitScreen:
    """Traits, and how to fit them. Those measured on the same people share one decomposition."""

    cohort: MatchedCohort
    table: PersonTable
    chosen: Mapping[str, tuple[int, Prevalence | None]]
    """As from `choose_traits`."""
    priors: Priors
    sampling: Mapping[str, Any] | None
    """None for REML."""
    backend: str

    def run(self, checkpoint: PathLike | None, workers: int | None, scheduler: Scheduler) -> pd.DataFrame:
        """The tidy table. This process does the work on the GRM, and the workers fit each trait's spectrum."""
        traits = self._read()

        def fitted(positions: Sequence[int]) -> Iterator[tuple[int, Row | BayesMRError]]:
            order: list[int] = []

            def jobs() -> Iterator[_Job | BayesMRError]:
                for position, model in self._models(traits, positions):
                    order.append(position)
                    yield model if isinstance(model, BayesMRError) else attempt(_Job.of, model)

            where: dict[str, Any] = {"quick": self.sampling is None, "workers": workers, "scheduler": scheduler}
            for place, row in run_each(partial(_fit_row, self.sampling, self.backend), jobs(), len(positions), **where):
                yield order[place], row

        if checkpoint is None:
            return self.tabulate(fitted(range(len(traits))))
        settings = fingerprint(self.cohort.fingerprint(), self.priors, self.sampling, self.backend)
        alone = [replace(trait, table=None) if isinstance(trait, Trait) else trait for trait in traits]
        keys = [fingerprint(settings, *each) for each in zip(alone, self._prevalences, strict=True)]
        return self.tabulate(resume(checkpoint, keys, fitted, inputs=self.sources))

    def fits(self) -> Iterator[tuple[int, Heritability | BayesMRError]]:
        """Each trait's position and whole result, or error, fitted in this process."""

        def fit(model: AnimalModel) -> Heritability:
            if self.sampling is None:
                return model.mle(backend=self.backend)
            return model.sample(**self.sampling, backend=self.backend)

        with progress_bar("Fitting", len(self.chosen), unit="trait") as bar:
            for position, model in self._models(self._read(), range(len(self.chosen))):
                result = model if isinstance(model, BayesMRError) else attempt(fit, model)
                bar.clear()
                yield position, result
                bar.update()

    def tabulate(self, rows: Iterable[tuple[int, Row | BayesMRError]]) -> pd.DataFrame:
        return screen_table(rows, pd.Index(list(self.chosen), name="trait"))

    @property
    def sources(self) -> list[PathLike]:
        return [*self.cohort.sources, *self.table.sources]

    @property
    def _prevalences(self) -> list[Prevalence | None]:
        return [prevalence for _, prevalence in self.chosen.values()]

    def _read(self) -> list[Trait | BayesMRError]:
        check_case(self.table, [number for number, _ in self.chosen.values()])
        return [
            attempt(partial(code_trait, self.table, number, disease=prevalence is not None))
            for number, prevalence in self.chosen.values()
        ]

    def _models(
        self, traits: Sequence[Trait | BayesMRError], positions: Iterable[int]
    ) -> Iterator[tuple[int, AnimalModel | BayesMRError]]:
        """In batches, whose traits share their passes over the GRM."""
        prevalences, groups = self._prevalences, defaultdict[bytes, list[tuple[int, Trait]]](list)

        def announced(position: int, trait: Trait) -> AnimalModel:
            model = AnimalModel(self.cohort, trait, prevalence=prevalences[position], priors=self.priors)
            fitted = model.plain if self.sampling is None else model
            for trait_on_sample in (model.trait, fitted.trait):
                trait_on_sample.sample.decomposition.expect(model.trait.values)
            return fitted

        for position in positions:
            if isinstance(trait := traits[position], BayesMRError):
                yield position, trait
            else:
                groups[np.packbits(self.cohort.select(trait)[0]).tobytes()].append((position, trait))
        for group in groups.values():
            for batch in batched(group, _TRAITS_A_PASS, strict=False):
                yield from [(position, attempt(announced, position, trait)) for position, trait in batch]


def result_row(fit: Heritability | BayesMRError) -> Row | BayesMRError:
    """What the tidy table keeps of a whole result."""
    if isinstance(fit, BayesMRError):
        return fit
    rows = dict(zip(fit.estimates.index, fit.estimates.to_numpy(), strict=True))
    return _row(fit.n, rows, fit.details, fit.verdict, getattr(fit, "diagnostics", None))


@dataclass(frozen=True, eq=False)
class _Job:
    arrays: AnimalArrays
    people: int
    scale: str
    findings: list[Finding]

    @classmethod
    def of(cls, model: AnimalModel) -> _Job:
        return cls(model.arrays, len(model.trait), model.details["scale"], sample_findings(model, model.arrays))


def _fit_row(sampling: Mapping[str, Any] | None, backend: str, job: _Job) -> Row:
    def fit(used: str) -> AnimalFit[Any]:
        return job.arrays.mle(used) if sampling is None else job.arrays.sample(Sampling(**sampling, backend=used))

    found, backend, _ = with_fallback(fit, backend)
    checks = getattr(found.fit, "diagnostics", None)
    computation = sampler_findings(found.fit) if checks else [MAXIMUM_FOUND]
    verdict = Verdict.of([*computation, *job.arrays.findings(found.rows["h2"]), *job.findings])
    return _row(job.people, found.rows, job.arrays.tests() | {"scale": job.scale, "backend": backend}, verdict, checks)


def _row(people: int, estimates: Row, details: Row, verdict: Verdict, checks: Diagnostics | None) -> Row:
    row = {"n": people, "scale": details["scale"]}
    for name in filter(estimates.__contains__, ("h2", "h2_liability")):
        row |= dict(zip((name, f"{name}_se", f"{name}_lower", f"{name}_upper"), estimates[name].tolist(), strict=True))
    row |= {name: float(estimates[name][0]) for name in _POINT_ESTIMATES if name in estimates}
    row |= {name: details[name] for name in (*_TESTS, "backend")} | verdict_cells(verdict)
    return row | (sampler_cells(checks) if checks else {})
