"""Many traits on one GRM."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import batched
from typing import Any

import numpy as np
import pandas as pd

from bayesmr.errors import BayesMRError, InputError, listing
from bayesmr.genotypes.covariates import ValueSource, read_values
from bayesmr.genotypes.people import PersonTable
from bayesmr.genotypes.traits import Trait, read_trait
from bayesmr.heritability.animal import AnimalModel
from bayesmr.heritability.liability import Prevalence
from bayesmr.heritability.model import Priors
from bayesmr.heritability.results import Heritability
from bayesmr.heritability.study import Study, open_study
from bayesmr.progress import progress_bar

type Prevalences = Prevalence | Mapping[str, Prevalence] | None
type Outcome = tuple[str, Heritability | BayesMRError]

_TRAITS_A_PASS = 32
_LIMITS = ["se", "lower", "upper"]


def screen_traits(
    grm: Any,
    phenotypes: ValueSource,
    *,
    traits: Sequence[str | int] | None = None,
    prevalence: Prevalences = None,
    case: str | float | None = None,
    mle: bool = False,
    priors: Priors = None,
    random_seed: int | None = None,
    **study: Any,
) -> pd.DataFrame:
    """The heritability of every column of ``phenotypes``, or of ``traits``: one row a trait, with q-values.

    ``prevalence`` is one value for all, or a dict for the diseases among them. A trait that can't be fitted gets its
    ``error``, and the rest go on. Other arguments are `AnimalModel`'s.
    """
    opened = open_study({"GRM": grm}, **study)
    table = read_values(phenotypes, opened.people)
    chosen = choose_traits(table, traits, prevalence)
    fitting = None if mle else {"random_seed": random_seed}
    outcomes = fit_traits(opened, table, chosen, case=case, priors=priors, sampling=fitting)
    return screen_table(map(screen_row, outcomes), chosen)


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
    return {c if table.has_header else f"trait {numbers[c]}": (numbers[c], by_column.get(c)) for c in columns}


def fit_traits(
    study: Study,
    table: PersonTable,
    chosen: Mapping[str, tuple[int, Prevalence | None]],
    *,
    case: str | float | None = None,
    priors: Priors = None,
    sampling: Mapping[str, Any] | None = None,
) -> Iterator[Outcome]:
    """Each trait's posterior (or REML fit, without ``sampling``) or error.

    Traits measured on the same people share one decomposition, and so come out together.
    """
    groups: dict[bytes, list[tuple[str, Trait]]] = defaultdict(list)
    with progress_bar("Fitting traits", len(chosen), unit="trait") as bar:
        for name, (number, prevalence) in chosen.items():
            try:
                trait = read_trait(table, number, disease=prevalence is not None, case=case)
                groups[np.packbits(study.select(trait)[0]).tobytes()].append((name, trait))
            except BayesMRError as error:
                bar.update()
                yield name, error
        for batch in (batch for group in groups.values() for batch in batched(group, _TRAITS_A_PASS)):
            models = {}
            for name, trait in batch:
                try:
                    model = AnimalModel.of(study.observe(trait, table), prevalence=chosen[name][1], priors=priors)
                    model.observed.sample.decomposition.expect(model.observed.values)
                    models[name] = model
                except BayesMRError as error:
                    bar.update()
                    yield name, error
            for name, model in models.items():
                try:
                    outcome: Heritability | BayesMRError = model.mle() if sampling is None else model.sample(**sampling)
                except BayesMRError as error:
                    outcome = error
                bar.update()
                yield name, outcome


def screen_row(outcome: Outcome) -> dict[str, Any]:
    """What the tidy table keeps of one fit."""
    name, fit = outcome
    if isinstance(fit, BayesMRError):
        return {"trait": name, "error": str(fit)}
    row = {"trait": name, "n": fit.n, "scale": fit.details["scale"]}
    for quantity in fit.estimates.index.intersection(["h2", "h2_liability"]):
        values = fit.estimates.loc[quantity]
        row |= {quantity: values.estimate} | {f"{quantity}_{limit}": values[limit] for limit in _LIMITS}
    row |= fit.estimates.estimate.filter(["h2_liability_lee", "vg", "ve"]).to_dict()
    row |= {key: fit.details[key] for key in ("h2_unconstrained", "likelihood_ratio", "p_value")}
    checks = fit.to_dict().get("diagnostics", {})
    row |= {key: checks[key] for key in ("r_hat", "ess_bulk", "divergences") if key in checks}
    return row | {"warnings": " ".join(fit.warnings)}


def screen_table(rows: Iterable[dict[str, Any]], order: Iterable[str]) -> pd.DataFrame:
    """The rows in ``order``, with Benjamini and Hochberg's q-value among the traits that were fitted."""
    from scipy.stats import false_discovery_control

    table = pd.DataFrame(rows).set_index("trait").reindex(pd.Index(list(order), name="trait"))
    tail = ["p_value", "q_value", "warnings", "error"]
    table = table.reindex(columns=[*table.columns.difference(tail, sort=False), *tail])
    if (tested := table.p_value.notna()).any():
        table.loc[tested, "q_value"] = false_discovery_control(table.p_value[tested])
    counts = dict.fromkeys(table.columns.intersection(["n", "divergences"]), "Int64")
    return table.astype({"warnings": "str", "error": "str"} | counts).fillna({"warnings": "", "error": ""})
