"""Read summary data on several exposures, for multivariable MR."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats
from bayesmr.errors import InputError, counted, listing
from bayesmr.inference.results import Result
from bayesmr.inference.verdict import Finding
from bayesmr.mr.data.estimates import OddsRatios, Overrides, complete_estimates, error_names, estimate_names
from bayesmr.mr.data.from_gwas import from_harmonised
from bayesmr.mr.data.neighbours import refuse_neighbours
from bayesmr.mr.data.rows import ONE_ANALYSIS, VARIANT_NAMES, Rows
from bayesmr.mr.data.scale import Scale
from bayesmr.mr.data.types import Provenance, SummaryData, read_selection
from bayesmr.sumstats.columns import traits_with
from bayesmr.sumstats.harmonise.result import Harmonised
from bayesmr.tables.numbers import Missing
from bayesmr.tables.reading import read_table
from bayesmr.tables.table import TableSource, column_key

# A correlation matrix with an eigenvalue below this is singular but for rounding.
_LEAST_EIGENVALUE = 1e-4
MOST_EXPOSURES = 12


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MultivariableData(SummaryData):
    """Each variant's ``beta_<name>`` and ``se_<name>`` for every exposure and for ``outcome``."""

    exposures: tuple[str, ...]
    error_correlation: Floats
    """Between the estimates for the exposures and then the outcome, from shared samples."""

    @property
    def estimates(self) -> tuple[Floats, Floats]:
        """Betas and standard errors: a row for each exposure, then one for the outcome."""
        traits = pd.Index([*self.exposures, "outcome"])
        return self.table["beta_" + traits].to_numpy().T, self.table["se_" + traits].to_numpy().T

    def result_fields(self, notes: list[str], findings: list[Finding], **details: Any) -> dict[str, Any]:
        own = {"exposures": list(self.exposures), "error_correlation": self.error_correlation.tolist()}
        return super().result_fields(notes, findings, **own, **details)

    @classmethod
    def from_result(cls, result: Result, **own: Any) -> Self:
        exposures, correlation = tuple(result.details["exposures"]), np.array(result.details["error_correlation"])
        return super().from_result(result, exposures=exposures, error_correlation=correlation)


def read_multivariable(
    source: TableSource | Harmonised,
    *,
    exposures: Sequence[str] = (),
    outcome: str = "outcome",
    correlations: Mapping[tuple[str, str], float] | None = None,
    selection: float | str | None = None,
    outcome_scale: str | None = None,
    case_fraction: float | None = None,
    odds_ratios: OddsRatios | None = None,
    same_strand: bool | None = None,
    missing: Missing = None,
    keep_copies: bool = False,
    pool: bool = False,
    independent: bool = False,
) -> MultivariableData:
    """Read each variant's associations with several exposures and an outcome.

    Parameters
    ----------
    source
        A table, as for `read_mr`, with the columns ``beta_<name>`` and ``se_<name>`` for each trait; or the result of
        `harmonise_table`.
    exposures, outcome
        The traits' names in the table. By default, every trait but the outcome is an exposure.
    correlations
        The error correlation of pairs of traits measured in the same people, such as ``{("ldl", "tg"): 0.3}``.
    selection, outcome_scale, case_fraction, odds_ratios, same_strand, missing, keep_copies, pool
        As for `read_mr`. The last five apply to a table.
    independent
        As for `read_mr`. A variant's strength is its largest z among the exposures.

    Returns
    -------
    MultivariableData
        With the ``table``, its ``exposures``, and the rows that were ``dropped``.

    Examples
    --------
    >>> bmr.read_multivariable(bmr.simulate.multivariable_data(random_seed=1)).exposures
    ('x1', 'x2')
    """
    pairs = dict(correlations or {})
    if isinstance(source, Harmonised):
        if source.ld is not None and not independent:
            raise InputError(
                "Multivariable MR needs independent variants. Leave out --region, --clump-r2 and --no-clump."
            )
        if not independent:
            refuse_neighbours(source, "give --reference")
        name, outcome = "The harmonised table", "outcome"
        traits = _checked_traits(source.exposures, outcome, name)
        frame = source.table[["variant", *(f"{kind}_{trait}" for trait in traits for kind in ("beta", "se"))]]
        conversion, provenance = from_harmonised(source, outcome_scale, case_fraction)
        pairs = {pair: source.error_correlation.loc[pair] for pair in combinations(traits, 2)} | pairs
        selection = selection or source.p_threshold
    else:
        outcome = column_key(outcome)
        known = [name for trait in (outcome, *exposures) for name in error_names(trait)]
        table = read_table(source, known=[*known, *VARIANT_NAMES], missing=missing, limit=ONE_ANALYSIS)
        name, rows = table.name, Rows.of(table)
        traits = _checked_traits(exposures or _traits_in(rows, outcome), outcome, name)
        overrides = Overrides(odds_ratios, same_strand, keep_copies, pool, outcome_scale, independent)
        found = complete_estimates(rows, traits, overrides)
        columns = {"variant": rows.names}
        for trait, beta, se in zip((*traits[:-1], "outcome"), found.beta, found.se, strict=True):
            columns |= {f"beta_{trait}": beta, f"se_{trait}": se}
        frame = pd.DataFrame(columns)[rows.keep].reset_index(drop=True)
        conversion = found.conversion(rows, outcome_scale, case_fraction, rows.sample_sizes(outcome))
        provenance = rows.provenance()
    if len(frame) < len(traits):
        problem = f"{name} has {counted(len(frame), 'variant')}; its exposures need at least {len(traits)}."
        raise InputError(" ".join([problem, *provenance.warnings]))
    if not pairs:
        note = "The traits' errors are taken as independent. If their samples overlap, give correlations."
        provenance += Provenance(notes=(note,))
    return MultivariableData(
        table=conversion.apply(frame),
        provenance=provenance,
        scale=Scale.of(None, None if outcome == "outcome" else outcome, conversion.scale, 1.0),
        exposures=tuple(traits[:-1]),
        error_correlation=_correlation(traits, pairs),
        selection=read_selection(selection),
    )


def _traits_in(rows: Rows, outcome: str) -> list[str]:
    """The traits that the table has estimates for, in its order."""
    header = rows.table.cells.columns
    with_errors, with_betas = traits_with(header, error_names(None)), traits_with(header, ["beta"])
    traits = [trait for trait in traits_with(header, estimate_names(None)) if trait in with_errors + with_betas]
    if outcome not in traits:
        raise InputError(f"{rows.table.name} has no beta_{outcome}. Say which of {listing(traits, 13)} is the outcome.")
    for lone in [trait for trait in traits_with(header, ["se"]) if trait not in traits]:
        rows.warnings.append(f"The column se_{lone} has no beta_{lone}, so that trait is not in the model.")
    return traits


def _checked_traits(exposures: Sequence[str], outcome: str, source: str) -> list[str]:
    """The exposures, each once, and then the outcome."""
    names = list(dict.fromkeys(name for name in map(column_key, exposures) if name != outcome))
    if not 2 <= len(names) <= MOST_EXPOSURES or "outcome" in names:
        given = f"{source} gives {listing(names) or 'none'}"
        raise InputError(f"Multivariable MR takes 2 to {MOST_EXPOSURES} exposures, none named outcome; {given}.")
    return [*names, outcome]


def _correlation(names: list[str], pairs: Mapping[tuple[str, str], float]) -> Floats:
    matrix = np.eye(len(names))
    for pair, value in pairs.items():
        keys = [column_key(name) for name in pair]
        if len(keys) != 2 or keys[0] == keys[1] or not set(keys) <= set(names):
            raise InputError(f"A correlation is given for {listing(pair)}; name two of {listing(names, 13)}.")
        first, second = map(names.index, keys)
        matrix[first, second] = matrix[second, first] = value
    if not np.isfinite(matrix).all() or np.linalg.eigvalsh(matrix)[0] < _LEAST_EIGENVALUE:
        raise InputError("No set of errors can have these correlations together. Check their sizes and signs.")
    return matrix
