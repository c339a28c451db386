"""The checks of Lee et al. (2011) for genotyping artefacts: their Tables 2 to 6, for the user's own data."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmr.arrays import Texts
from bayesmr.errors import BayesMRError, InputError, listing
from bayesmr.genotypes.grm.adjustment import adjust_grm
from bayesmr.genotypes.grm.matrix import GRM
from bayesmr.genotypes.grm.partitions import LADDER_MAF, LADDER_MISSING, merge_grms, nested_grms
from bayesmr.genotypes.io.dataset import Genotypes
from bayesmr.heritability.animal.model import AnimalModel
from bayesmr.heritability.cohort.cohort import MatchedCohort
from bayesmr.heritability.results import SIGNIFICANCE, p_text
from bayesmr.people.traits import Trait
from bayesmr.progress import progress_bar

MOST_BATCHES = 30
_DRIFT = 1.5
"""Standard errors. Rungs share their people and most SNPs, so chance alone moves them much less."""


def ladder(
    genotypes: Genotypes,
    cohort: MatchedCohort,
    trait: Trait,
    prevalence: float | None,
    chromosome: str | None,
    backend: str,
    **options: Any,
) -> dict[str, pd.DataFrame]:
    """REML for ever stricter SNP filters, and at the looser MAF with and without a chromosome.

    ``options`` are for `nested_grms`.
    """
    rows: dict[str, list[dict[str, Any]]] = {"ladder": [], "chromosome": []}
    latest: dict[tuple[str, float], tuple[int | None, dict[str, Any]]] = {}

    def add(table: str, place: dict[str, Any], grm: GRM | None) -> None:
        key, snps = (place.get("snps_from", ""), place["maf"]), grm.snps if grm else 0
        if key not in latest or latest[key][0] != snps:  # The sets are nested, so the same count is the same set.
            latest[key] = snps, _rung(cohort, grm, trait, prevalence, backend) if grm else {"note": "No SNP passes."}
        rows[table].append(place | {"snps": snps} | latest[key][1])

    on_one: dict[str, Any] = options | {"chromosomes": chromosome}
    alone = nested_grms(genotypes, maf=LADDER_MAF[:1], **on_one)
    with progress_bar("The ladder of SNP filters", len(LADDER_MAF) * len(LADDER_MISSING), unit="rung") as bar:
        for rung in nested_grms(genotypes, **options):
            place = {"maf": rung.maf, "most_missing": rung.most_missing}
            add("ladder", place, rung.grm)
            if chromosome is not None and rung.maf == LADDER_MAF[0]:
                rest, part = rung.grm, next(alone).grm
                if rest and part:
                    rest = None if rest.snps == part.snps else merge_grms([rest], without=[part])
                add("chromosome", {"snps_from": f"all but {chromosome}"} | place, rest)
                add("chromosome", {"snps_from": f"only {chromosome}"} | place, part)
            bar.update()
    return {name: _in_the_papers_order(found) for name, found in rows.items() if found}


def ladder_warnings(table: pd.DataFrame) -> list[str]:
    """Fewer SNPs tag less, so the comparison is of adjusted values where there are any."""
    column = "h2_adjusted" if "h2_adjusted" in table else "h2"
    rungs = table.loc[LADDER_MAF[0]].dropna(subset=[column]) if column in table else table.iloc[:0]
    if len(rungs) < 2 or rungs[column].iloc[0] - rungs[column].iloc[-1] < _DRIFT * rungs[f"{column}_se"].iloc[-1]:
        return []
    return [
        f"{column} falls from {rungs[column].iloc[0]:.2f} to {rungs[column].iloc[-1]:.2f} as SNPs with missing calls "
        "are removed, which points to genotyping errors. Trust the rung where it levels off, and tighten "
        "--snp-missingness to match."
    ]


def contrasts(cohort: MatchedCohort, trait: Trait, batches: Mapping[str, Texts], backend: str) -> pd.DataFrame:
    """Each batch against the others, among controls and among cases. A true label has no heritability."""
    groups = {"controls": trait.values == 0, "cases": trait.values == 1}
    rows = []
    for among, members in (groups if trait.binary else {"everyone": ~np.isnan(trait.values)}).items():
        for name, labels in batches.items():
            known = members & (labels != "")
            levels = sorted(set(labels[known]))
            for level in levels[1:] if len(levels) <= 2 else levels:
                label = Trait(f"{name}={level}", np.where(known, labels == level, np.nan), binary=True)
                row = {"among": among, "batch": label.name, "people": int(known.sum())}
                rows.append(row | {"in_batch": int((label.values == 1).sum())} | _reml(cohort, label, None, backend))
    return _with_notes_last(pd.DataFrame(rows).set_index(["among", "batch"])) if rows else pd.DataFrame()


def check_batches(batches: Mapping[str, Texts]) -> None:
    for name, labels in batches.items():
        if len(levels := sorted(set(labels) - {""})) > MOST_BATCHES:
            raise InputError(
                f"The batch label {name!r} has {len(levels):,} values ({listing(levels, 3)}), and each costs a fit. "
                f"Group them into at most {MOST_BATCHES}."
            )


def contrast_warnings(table: pd.DataFrame) -> list[str]:
    tested = table.dropna(subset=["p_value"]) if "p_value" in table else table.iloc[:0]
    return [
        f"Among {among}, the batch {batch} looks heritable (h2 = {row.h2:.2f}, {p_text(row.p_value)}). "
        "Genotyping differences or ancestry remain, and may be inflating the estimate."
        for (among, batch), row in tested.iterrows()
        if row.p_value < SIGNIFICANCE / len(tested)
    ]


def _rung(cohort: MatchedCohort, grm: GRM, trait: Trait, prevalence: float | None, backend: str) -> dict[str, Any]:
    row = _reml(replace(cohort, grms={"GRM": grm}), trait, prevalence, backend)
    try:
        adjusted = adjust_grm(grm)
    except InputError as error:
        return {"note": str(error)} | row
    after = _reml(replace(cohort, grms={"GRM": adjusted.grm}), trait, prevalence, backend, "_adjusted")
    return row | {"beta": adjusted.factor} | {name: value for name, value in after.items() if name not in row}


def _reml(
    cohort: MatchedCohort, trait: Trait, prevalence: float | None, backend: str, suffix: str = ""
) -> dict[str, Any]:
    try:
        fit = AnimalModel(cohort, trait, prevalence=prevalence).mle(backend=backend)
    except BayesMRError as error:
        return {"note": str(error)}
    row: dict[str, Any] = {}
    for name in fit.estimates.index.intersection(["h2", "h2_liability", "h2_liability_lee"]):
        row |= {f"{name}{suffix}": fit.estimates.estimate[name], f"{name}{suffix}_se": fit.estimates.se[name]}
    return row | {name: fit.details[name] for name in ("likelihood_ratio", "p_value")}


def _in_the_papers_order(rows: Iterable[dict[str, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    keys = list(table.columns.intersection(["snps_from", "maf", "most_missing"]))
    return _with_notes_last(table.sort_values(keys, ascending=[key != "most_missing" for key in keys]).set_index(keys))


def _with_notes_last(table: pd.DataFrame) -> pd.DataFrame:
    return table.drop(columns="note").assign(note=table.note.fillna("")) if "note" in table else table
