"""Heritability under ever stricter SNP filters (Lee et al. 2011, Tables 3 to 6), beside what fewer SNPs alone would do.

A stricter filter leaves fewer SNPs, which tag less even if the calls went missing at random. If the SNPs that go are
like those that stay, a rung's h2 is the whole GRM's times the slope of the whole GRM's entries on the rung's. Two
such estimates share their people, so the gap between them has the variance se^2 (1 - r^2), for the rung's standard
error and the correlation r of the entries.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats, Floats32
from bayesmr.errors import InputError
from bayesmr.genotypes.grm.adjustment import adjust_grm
from bayesmr.genotypes.grm.matrix import GRM
from bayesmr.genotypes.grm.partitions import LADDER_MAF, LADDER_MISSING, merge_grms, nested_grms
from bayesmr.genotypes.io.dataset import Genotypes
from bayesmr.heritability.cohort.cohort import MatchedCohort
from bayesmr.heritability.recipe.refits import reml_row, table_of
from bayesmr.heritability.spectrum.projected import row_blocks
from bayesmr.inference.verdict import Finding
from bayesmr.people.traits import Trait
from bayesmr.progress import progress_bar
from bayesmr.screening import Row

_PEOPLE_IN_THE_PAPER = 4000
_BEYOND_CHANCE = 3.0
"""Standard errors of the gap."""
_WARNING_SHARE, _FAILING_SHARE = 0.1, 1 / 3
"""Of the expected h2, by which a rung falls short."""
_NAME = "Missing calls"


def missing_limits(people: int) -> list[int]:
    """The paper's counts of missing calls, multiplied up in a larger study, where no SNP might have so few."""
    return [limit * max(1, people // _PEOPLE_IN_THE_PAPER) for limit in LADDER_MISSING]


@dataclass(frozen=True, eq=False)
class Ladder:
    """``cohort`` has the GRM of every SNP that passed quality control, and the principal components as covariates."""

    cohort: MatchedCohort
    trait: Trait
    prevalence: float | None
    backend: str

    def climb(
        self, genotypes: Genotypes, limits: Sequence[int], chromosome: str | None, **options: Any
    ) -> dict[str, pd.DataFrame]:
        """REML for each rung, and at the looser MAF with and without a chromosome. ``options`` are `nested_grms`'s."""
        rows: dict[str, list[Row]] = {"ladder": [], "chromosome": []}
        latest: dict[tuple[str, float], tuple[int | None, Row]] = {}

        def add(table: str, place: Row, grm: GRM | None) -> None:
            key, snps = (place.get("snps_from", ""), place["maf"]), grm.snps if grm else 0
            if key not in latest or latest[key][0] != snps:  # The sets are nested, so the same count is the same set.
                latest[key] = snps, self._rung(grm, expected=table == "ladder") if grm else {"note": "No SNP passes."}
            rows[table].append(place | {"snps": snps} | latest[key][1])

        on_one: dict[str, Any] = options | {"chromosomes": chromosome}
        alone = nested_grms(genotypes, most_missing=limits, maf=LADDER_MAF[:1], **on_one)
        with progress_bar("The ladder of SNP filters", len(LADDER_MAF) * len(limits), unit="rung") as bar:
            for rung in nested_grms(genotypes, most_missing=limits, **options):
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

    def _rung(self, grm: GRM, *, expected: bool) -> Row:
        row = self._reml(grm)
        if expected and "h2" in row and "h2" in self._whole:
            row |= self._expected(grm, row["h2_se"])
        try:
            adjusted = adjust_grm(grm)
        except InputError as error:
            return {"note": str(error)} | row
        after = self._reml(adjusted.grm, "_adjusted")
        return row | {"beta": adjusted.factor} | {name: value for name, value in after.items() if name not in row}

    def _reml(self, grm: GRM, suffix: str = "") -> Row:
        return reml_row(replace(self.cohort, grms={"GRM": grm}), self.trait, self.prevalence, self.backend, suffix)

    @cached_property
    def _whole(self) -> Row:
        return reml_row(self.cohort, self.trait, None, self.backend)

    def _expected(self, grm: GRM, se: float) -> Row:
        sample = self.cohort.match(self.trait).sample
        whole, basis = sample.total.matrix, sample.design.basis
        (of_whole, both), (_, of_rung) = _covariances([whole, grm.matrix], basis)
        slope = both / of_rung * grm.matrix.diagonal().mean() / whole.diagonal().mean()
        gap_se = se * np.sqrt(max(0, 1 - both**2 / (of_whole * of_rung)))
        return {"tagged": float(slope), "h2_expected": float(self._whole["h2"] * slope), "gap_se": float(gap_se)}


def _covariances(matrices: Sequence[Floats32], basis: Floats) -> Floats:
    """tr(P A P B) - tr(P A) tr(P B) / rank(P) for each pair, where P projects out the basis."""
    size, rank = basis.shape
    products, on_basis = np.zeros((len(matrices),) * 2), np.empty((len(matrices), size, rank))
    for rows in row_blocks(size):
        blocks = np.array([matrix[rows] for matrix in matrices], dtype=float)
        products += np.einsum("aij,bij->ab", blocks, blocks)
        on_basis[:, rows] = blocks @ basis
    within = basis.T @ on_basis
    products += np.einsum("aij,bij->ab", within, within) - 2 * np.einsum("aij,bij->ab", on_basis, on_basis)
    traces = [matrix.trace(dtype=float) - part.trace() for matrix, part in zip(matrices, within, strict=True)]
    return products - np.outer(traces, traces) / (size - rank)


def ladder_findings(table: pd.DataFrame) -> list[Finding]:
    """Only the looser MAF is judged, since real heritability can lie in the rarer SNPs."""
    if "h2_expected" not in table:
        return []
    rungs = table.loc[LADDER_MAF[0]].dropna(subset="h2_expected")
    gap = rungs["h2_expected"] - rungs["h2"]
    share = (gap / rungs["h2_expected"])[gap > _BEYOND_CHANCE * rungs["gap_se"]]
    if not (share > _WARNING_SHARE).any():
        text = "Leaving out SNPs with missing calls lowers h2 no more than leaving out as many at random would."
        if table.loc[LADDER_MAF[0], "snps"].nunique() == 1:
            return [Finding(_NAME, "note", "Every rung of the ladder has the same SNPs, so it tests nothing here.")]
        return [Finding(_NAME, "passed", text)]
    worst = rungs.loc[gap[share.index].idxmax()]
    text = (
        f"With at most {worst.name} missing calls a SNP, h2 is {worst.h2:.2f}, where fewer SNPs alone would leave "
        f"{worst.h2_expected:.2f}. So SNPs with missing calls carry genotyping errors that pass for heritability. "
        "Tighten --snp-missingness to the rung where the gap stops growing."
    )
    return [Finding(_NAME, "failed" if share[worst.name] > _FAILING_SHARE else "warning", text)]


def _in_the_papers_order(rows: Iterable[Row]) -> pd.DataFrame:
    table = table_of(rows)
    keys = list(table.columns.intersection(["snps_from", "maf", "most_missing"]))
    return table.sort_values(keys, ascending=[key != "most_missing" for key in keys]).set_index(keys)
