"""The REML fits behind the recipe's checks, each as a row of a table."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from bayesmr.errors import BayesMRError
from bayesmr.heritability.animal.model import AnimalModel
from bayesmr.heritability.cohort.cohort import MatchedCohort
from bayesmr.people.traits import Trait
from bayesmr.screening import Row

HERITABILITIES = ["h2", "h2_liability", "h2_liability_lee"]


def reml_row(cohort: MatchedCohort, trait: Trait, prevalence: float | None, backend: str, suffix: str = "") -> Row:
    """The heritabilities with their standard errors, and the test of h2 = 0; or else a note that says why not."""
    try:
        fit = AnimalModel(cohort, trait, prevalence=prevalence).mle(backend=backend)
    except BayesMRError as error:
        return {"note": str(error)}
    row: dict[str, Any] = {}
    for name in fit.estimates.index.intersection(HERITABILITIES):
        row |= {f"{name}{suffix}": fit.estimates.estimate[name], f"{name}{suffix}_se": fit.estimates.se[name]}
    return row | {name: fit.details[name] for name in ("likelihood_ratio", "p_value")}


def table_of(rows: Iterable[Row]) -> pd.DataFrame:
    """With any notes last."""
    table = pd.DataFrame(rows)
    return table.drop(columns="note").assign(note=table.note.fillna("")) if "note" in table else table
