"""Read summary data on several exposures, for multivariable MR."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats
from bayesmr.errors import InputError, counted, listing
from bayesmr.files import hashes_by_name
from bayesmr.inference.results import Result
from bayesmr.mr.data.from_gwas import found_outcome_scale
from bayesmr.mr.data.guesses import odds_ratio_side
from bayesmr.mr.data.rows import ALIASES, Rows, check_size, named_traits, of_trait
from bayesmr.mr.data.scale import Scale, conversion_notes, resolve_outcome_scale
from bayesmr.mr.data.single import MOST_VARIANTS, read_selection
from bayesmr.mr.data.trait_alleles import trait_signs
from bayesmr.mr.data.types import SummaryData, ledger
from bayesmr.sumstats.harmonise.result import Harmonised
from bayesmr.tables.reading import read_table
from bayesmr.tables.table import TableSource, column_key

MOST_EXPOSURES = 12


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MultivariableData(SummaryData):
    """Each variant's ``beta_<name>`` and ``se_<name>`` for every exposure and for ``outcome``."""

    exposures: tuple[str, ...]
    error_correlation: Floats
    """Between the estimates for the exposures and then the outcome, from shared samples."""
    selection: float | str | None = None

    @property
    def estimates(self) -> tuple[Floats, Floats]:
        """Betas and standard errors: a row for each exposure, then one for the outcome."""
        beta, se = (
            self.table[[f"{kind}_{name}" for name in (*self.exposures, "outcome")]].to_numpy().T
            for kind in ("beta", "se")
        )
        return beta, se

    def result_fields(self, notes: list[str], warnings: list[str], **details: Any) -> dict[str, Any]:
        own = {"exposures": list(self.exposures), "error_correlation": self.error_correlation.tolist()}
        return super().result_fields(notes, warnings, selection=self.selection, **own, **details)

    @classmethod
    def from_result(cls, result: Result, **own: Any) -> Self:
        exposures, correlation = tuple(result.details["exposures"]), np.array(result.details["error_correlation"])
        return super().from_result(
            result, exposures=exposures, error_correlation=correlation, selection=result.details["selection"]
        )


def read_multivariable(
    source: TableSource | Harmonised,
    *,
    exposures: Sequence[str] = (),
    outcome: str = "outcome",
    correlations: Mapping[tuple[str, str], float] | None = None,
    selection: float | str | None = None,
    outcome_scale: str | None = None,
    case_fraction: float | None = None,
) -> MultivariableData:
    """Read a harmonised table with the columns ``beta_<name>`` and ``se_<name>`` for each trait.

    ``exposures`` defaults to every trait but ``outcome``. ``correlations`` gives the error correlation of pairs of
    traits measured in the same people, such as ``{("ldl", "tg"): 0.3}``. The rest is as for `read_mr`.
    """
    if isinstance(source, Harmonised):
        return _from_harmonised(source, correlations, selection, outcome_scale, case_fraction)
    table = read_table(
        source,
        known=[f"{kind}_{name}" for name in (outcome, *exposures) for kind in ("beta", "se")] + ALIASES["variant"],
    )
    check_size(table, MOST_VARIANTS)
    traits = named_traits(table)
    outcome = column_key(outcome)
    if outcome not in traits:
        raise InputError(
            f"{table.name} has no column beta_{outcome}. Say which of {listing(traits, 13)} is the outcome."
        )
    names = list(dict.fromkeys(name for name in map(column_key, exposures or traits) if name != outcome))
    if not 2 <= len(names) <= MOST_EXPOSURES or "outcome" in names:
        raise InputError(
            f"Multivariable MR takes 2 to {MOST_EXPOSURES} exposures, none named outcome; "
            f"{table.name} gives {listing(names) or 'none'}."
        )
    rows = Rows.of(table)
    if not exposures and (lone := [name for name in named_traits(table, "se") if name not in traits]):
        rows.warnings.append(f"The column se_{lone[0]} has no beta_{lone[0]}, so that trait is not in the model.")
    beta, se = np.array([rows.association([f"beta_{name}"], [f"se_{name}"]) for name in (*names, outcome)]).swapaxes(
        0, 1
    )
    for name, values in zip((*names, outcome), beta, strict=True):
        rows.drop(np.isnan(values), f"its estimate or standard error for {name} is missing")
    beta *= _signs(rows, [*names, outcome])
    rows.drop_duplicates(
        [name.casefold() for name in rows.names], np.vstack([beta * np.where(beta[0] < 0, -1, 1), se]).T, "Keep one."
    )
    rows.require_some()
    beta, se = beta[:, rows.keep], se[:, rows.keep]
    if beta.shape[1] <= len(names):
        raise InputError(
            f"{table.name} has {counted(beta.shape[1], 'usable variant')}; "
            f"{len(names)} exposures need at least {len(names) + 1}."
        )
    if outcome_scale != "continuous" and all(
        odds_ratio_side(x, sx, beta[-1], se[-1]) == "outcome" for x, sx in zip(beta[:-1], se[:-1], strict=True)
    ):
        raise InputError(
            f"{table.name}, column beta_{outcome}: the values are all positive and near 1, like odds ratios. Give "
            "their logs; if they really are betas, say --outcome-scale continuous."
        )
    outcome_scale, factor = resolve_outcome_scale(outcome_scale, case_fraction)
    rows.notes += conversion_notes(factor)
    beta[-1], se[-1] = factor * beta[-1], factor * se[-1]
    columns = {"variant": rows.names[rows.keep]}
    for name, estimates, errors in zip((*names, "outcome"), beta, se, strict=True):
        columns |= {f"beta_{name}": estimates, f"se_{name}": errors}
    if not correlations:
        rows.notes.append("The traits' errors are taken as independent. If their samples overlap, give correlations.")
    return MultivariableData(
        table=pd.DataFrame(columns),
        exposures=tuple(names),
        error_correlation=_correlation([*names, outcome], correlations or {}),
        selection=read_selection(selection),
        scale=Scale(outcome="the outcome" if outcome == "outcome" else outcome, outcome_scale=outcome_scale),
        **rows.record(),
    )


def _signs(rows: Rows, traits: list[str]) -> Floats:
    """What puts each trait on the table's effect allele, or else on that of the first trait that has one."""
    labelled = [trait for trait in traits if rows.table.find(*of_trait("effect_allele", trait))]
    names = {
        kind: [*ALIASES[kind], *of_trait(kind, (labelled or traits)[0])]
        for kind in ("effect_allele", "other_allele", "eaf")
    }
    reference = rows.alleles(*names["effect_allele"]), rows.alleles(*names["other_allele"]), rows.extra(*names["eaf"])
    signs = np.array([trait_signs(rows, trait, *reference) for trait in traits])
    unlabelled = [trait for trait in traits if trait not in labelled]
    if unlabelled and (signs < 0).any() and not rows.table.find(*ALIASES["effect_allele"]):
        rows.warnings.append(f"{listing(unlabelled)} gave no alleles, and so were taken to count {labelled[0]}'s.")
    return signs


def _from_harmonised(
    found: Harmonised,
    correlations: Mapping[tuple[str, str], float] | None,
    selection: float | str | None,
    outcome_scale: str | None,
    case_fraction: float | None,
) -> MultivariableData:
    if found.ld is not None:
        raise InputError("Multivariable MR needs independent variants. Clump them at the default r2, with no --region.")
    matrix = found.error_correlation
    estimated = {
        (first, second): matrix.loc[first, second] for i, first in enumerate(matrix) for second in matrix.columns[:i]
    }
    outcome_scale, case_fraction = found_outcome_scale(found, outcome_scale, case_fraction)
    data = read_multivariable(
        found.table,
        exposures=found.exposures,
        correlations=estimated | dict(correlations or {}),
        selection=selection or found.p_threshold,
        outcome_scale=outcome_scale,
        case_fraction=case_fraction,
    )
    return replace(
        data,
        dropped=pd.concat([ledger(), found.dropped[["variant", "reason"]], data.dropped], ignore_index=True),
        notes=(*found.steps, *data.notes),
        warnings=(*found.warnings, *data.warnings),
        input_hashes=hashes_by_name(found.inputs),
        input_paths=found.inputs,
    )


def _correlation(names: list[str], pairs: Mapping[tuple[str, str], float]) -> Floats:
    matrix = np.eye(len(names))
    for pair, value in pairs.items():
        keys = [column_key(name) for name in pair]
        if len(keys) != 2 or keys[0] == keys[1] or not set(keys) <= set(names):
            raise InputError(f"A correlation is given for {listing(pair)}; name two of {listing(names, 13)}.")
        first, second = map(names.index, keys)
        matrix[first, second] = matrix[second, first] = value
    if not np.isfinite(matrix).all() or np.linalg.eigvalsh(matrix)[0] < 1e-4:
        raise InputError("No set of errors can have these correlations together. Check their sizes and signs.")
    return matrix
