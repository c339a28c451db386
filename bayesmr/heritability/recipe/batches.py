"""Batch labels as the trait (Lee et al. 2011, Table 2). A label that is heritable marks a difference in genotyping."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesmr.arrays import Mask, Texts
from bayesmr.errors import InputError, counted, listing
from bayesmr.heritability.cohort.cohort import MatchedCohort
from bayesmr.heritability.recipe.refits import reml_row, table_of
from bayesmr.heritability.results import SIGNIFICANCE, p_text
from bayesmr.inference.verdict import Finding
from bayesmr.people.traits import Trait

MOST_BATCHES = 30
FAILING_P = 0.01
"""Over all the tests together, as is `SIGNIFICANCE`, which only warns: it would condemn one clean study in 20."""
_FEWEST_IN_A_BATCH = 10
"""A label that fewer people have, or lack, is an outlier and not a trait: the test's p-value is then too small."""
_NAME = "Batches"


def check_batches(batches: Mapping[str, Texts]) -> None:
    for name, labels in batches.items():
        if len(levels := sorted(set(labels) - {""})) > MOST_BATCHES:
            raise InputError(
                f"The batch label {name!r} has {len(levels):,} values ({listing(levels, 3)}), and each costs a fit. "
                f"Group them into at most {MOST_BATCHES}."
            )


def labels_as_traits(trait: Trait, batches: Mapping[str, Texts]) -> dict[tuple[str, str], Trait]:
    """Each batch against the others, among controls and among cases; by those words and the batch's name."""
    groups = {"controls": trait.values == 0, "cases": trait.values == 1}
    found = {}
    for among, members in (groups if trait.binary else {"everyone": ~np.isnan(trait.values)}).items():
        for name, labels in batches.items():
            known = members & (labels != "")
            levels = sorted(set(labels[known]))
            for level in levels[1:] if len(levels) <= 2 else levels:
                label = Trait(f"{name}={level}", np.where(known, labels == level, np.nan), binary=True)
                found[among, label.name] = label
    return found


def contrasts(cohort: MatchedCohort, labels: Mapping[tuple[str, str], Trait], backend: str) -> pd.DataFrame:
    rows = []
    for (among, batch), label in labels.items():
        people, inside = int(np.isfinite(label.values).sum()), int((label.values == 1).sum())
        row = {"among": among, "batch": batch, "people": people, "in_batch": inside}
        if min(inside, people - inside) < _FEWEST_IN_A_BATCH:
            rows.append(row | {"note": f"A test needs {_FEWEST_IN_A_BATCH} people in the batch, and as many outside."})
        else:
            rows.append(row | reml_row(cohort, label, None, backend))
    return table_of(rows).set_index(["among", "batch"]) if rows else pd.DataFrame()


def heritable(table: pd.DataFrame, level: float = SIGNIFICANCE) -> pd.DataFrame:
    """The batches that pass Bonferroni's limit, the clearest first."""
    tested = _tested(table)
    return tested[tested["p_value"] * len(tested) < level].sort_values("likelihood_ratio", ascending=False)


def estimate_without(
    batch: Mask, cohort: MatchedCohort, trait: Trait, prevalence: float | None, backend: str
) -> dict[str, float]:
    """The trait's heritability by REML when these people are left out."""
    row = reml_row(cohort, replace(trait, values=np.where(batch, np.nan, trait.values)), prevalence, backend)
    name = "h2" if prevalence is None else "h2_liability"
    return {"estimate": float(row[name]), "se": float(row[f"{name}_se"])} if name in row else {}


def batch_findings(table: pd.DataFrame, without: Mapping[str, float], quantity: str) -> list[Finding]:
    """From `contrasts`, and the `estimate_without` the clearest batch."""
    tested, found = _tested(table), heritable(table)
    if tested.empty:
        text = (
            "No batches were compared, so a bad plate would pass for heritability. Label the plates, arrays or "
            "collections with --batch: a label is tested where it varies among the cases, or among the controls."
        )
        return [Finding(_NAME, "warning" if len(table) else "note", text)]
    if found.empty:
        text = f"No batch is heritable, in {counted(len(tested), 'test')} (smallest {p_text(tested.p_value.min())})."
        untested = len(table) - len(tested)
        return [Finding(_NAME, "passed", text + (f" Another {untested} could not be made." if untested else ""))]
    (among, batch), row = found.index[0], found.iloc[0]
    text = f"Among {among}, the batch {batch} looks heritable (h2 = {row.h2:.2f}, {p_text(row.p_value)})"
    if len(found) > 1:
        text += f", and less so {listing(f'{other} among {group}' for group, other in found.index[1:])}"
    text += ". Differences in genotyping or ancestry remain, and can pass for the trait's heritability."
    if without:
        people = counted(int(row.in_batch), "person", "people")
        text += f" Without its {people}, one GRM gives {quantity} = {without['estimate']:.2f} (SE {without['se']:.2f})."
    text += " Leave out the batch (--remove) or the SNPs that differ in it (--exclude), and run the recipe again."
    return [Finding(_NAME, "failed" if len(heritable(table, FAILING_P)) else "warning", text)]


def _tested(table: pd.DataFrame) -> pd.DataFrame:
    return table.reindex(columns=["in_batch", "h2", "likelihood_ratio", "p_value"]).dropna(subset="p_value")
