"""Read one harmonised table as `MRData`."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from bayesmr.errors import InputError
from bayesmr.mr.data.estimates import MOST_VARIANTS, OddsRatios, Overrides, complete_estimates, estimate_names
from bayesmr.mr.data.groups import split_table
from bayesmr.mr.data.ld import LDSource, read_ld
from bayesmr.mr.data.rows import HEADER_NAMES, SIDES, Rows, check_size
from bayesmr.mr.data.scale import Scale, outcome_conversion
from bayesmr.mr.data.types import MRData, check_rho, read_selection
from bayesmr.sumstats.columns import column_names
from bayesmr.tables.numbers import Missing
from bayesmr.tables.reading import read_table
from bayesmr.tables.table import Table, TableSource

_PAIR_COLUMNS = ["id_exposure", "id_outcome"]

type MRSource = MRData | TableSource


def read_mr(
    source: TableSource | Table,
    *,
    rho: float | None = None,
    ld: LDSource | None = None,
    selection: float | str | None = None,
    outcome_scale: str | None = None,
    case_fraction: float | None = None,
    per: float | str = 1.0,
    exposure_name: str | None = None,
    outcome_name: str | None = None,
    odds_ratios: OddsRatios | None = None,
    same_strand: bool | None = None,
    missing: Missing = None,
    keep_copies: bool = False,
) -> MRData:
    """Read each variant's associations with an exposure and an outcome.

    Parameters
    ----------
    source
        A DataFrame, or a CSV, TSV, whitespace-separated or xlsx file, gzipped or not, with the columns
        ``beta_exposure se_exposure beta_outcome se_outcome``, or a harmonised frame from TwoSampleMR. The two
        estimates are for the same allele, unless each trait has allele columns of its own.
    rho
        The correlation of the two estimates' errors, from sample overlap. Default: the ``rho`` column, or 0.
    ld
        Signed correlations between variants, as a file, DataFrame or array.
    selection
        The p-value threshold that chose the variants in the exposure sample, or ``"independent"`` if another sample
        chose them. By default it is inferred from the weakest variant.
    outcome_scale, case_fraction
        ``"log-odds"`` gives odds ratios. ``"linear-binary"``, with the share of cases, converts to log odds first.
    per
        The change in the exposure to report the effect for: a number, or ``"-30%"`` for a natural-log exposure.
    exposure_name, outcome_name
        Names for sentences and plots.
    odds_ratios
        Which betas are really odds ratios, to be logged: ``"outcome"``, ``"exposure"``, ``"both"`` or ``"neither"``.
        By default, betas that seem to be are refused.
    same_strand
        True aligns A/T and C/G variants by their letters. Otherwise frequencies decide; where they can't, False drops
        the variant, and None keeps to its letters unless other variants are on the opposite strand.
    missing
        The numbers that stand for a missing value, or ``"none"``. By default, a beta such as -999 is refused.
    keep_copies
        Keep unnamed rows whose numbers repeat another's to 12 digits. By default they count once.

    Returns
    -------
    MRData
        Its ``dropped`` lists each row that was left out, and why.

    Raises
    ------
    InputError
        For a value that can't be used, with its line and the remedy.

    Examples
    --------
    >>> data = bmr.read_mr(bmr.simulate.ldl_and_coronary_disease(), outcome_scale="log-odds")
    >>> len(data), len(data.dropped)
    (5, 0)
    """
    overrides = Overrides(odds_ratios, same_strand, keep_copies, outcome_scale)
    table = read_table(source, known=HEADER_NAMES, missing=missing)
    check_size(table, MOST_VARIANTS)
    if stacked := _stacked_columns(table):
        raise InputError(
            f"{table.name} holds several exposure-outcome pairs (see column {stacked[0]!r}). Keep the rows of one "
            "pair, or fit them all with bayesmr.screen."
        )
    rows = Rows.of(table)
    found = complete_estimates(rows, SIDES, overrides, has_ld=ld is not None)
    conversion = outcome_conversion(outcome_scale, case_fraction, log_odds=found.read[1].logged, source=table.name)
    rows.notes += conversion.notes
    columns = {
        "variant": rows.names,
        "effect_allele": found.alleles.effect,
        "other_allele": found.alleles.other,
        "beta_exposure": found.beta[0],
        "se_exposure": found.se[0],
        "beta_outcome": conversion.factor * found.beta[1],
        "se_outcome": conversion.factor * found.se[1],
        "rho": np.nan_to_num(rows.rho()) if rho is None else np.full(len(table), check_rho(rho)),
    }
    if np.isfinite(found.alleles.frequency).any():
        columns["eaf"] = found.alleles.frequency
    for side in SIDES:
        if column := table.find(*column_names("n", side)):
            columns[f"n_{side}"] = rows.optional(column, whole=True)
    names = exposure_name or _trait_name(rows, "exposure"), outcome_name or _trait_name(rows, "outcome")
    data = MRData(
        table=pd.DataFrame({name: values[rows.keep] for name, values in columns.items()}),
        provenance=rows.provenance(),
        scale=Scale.of(*names, conversion.scale, per),
        selection=read_selection(selection),
    )
    return data if ld is None else read_ld(data, ld, kept_rows=rows.keep, named=rows.named, same_strand=same_strand)


def as_mr_data(source: MRSource) -> MRData:
    return source if isinstance(source, MRData) else read_mr(source)


def split_analyses(source: TableSource, by: Sequence[str] = ()) -> Iterator[tuple[str | None, Table]]:
    """A table for each value of the ``by`` columns, or else for each pair that a TwoSampleMR frame stacks."""
    table = read_table(source, known=HEADER_NAMES)
    for side in SIDES:
        table.require(*estimate_names(side))
        table.require(*column_names("se", side))
    if not by and _stacked_columns(table):
        by = [name for name in _PAIR_COLUMNS if table.find(name)]
    return split_table(table, by) if by else iter([(None, table)])


def _stacked_columns(table: Table) -> list[str]:
    columns = filter(None, map(table.find, _PAIR_COLUMNS))
    return [column for column in columns if len(set(table.text(column)) - {""}) > 1]


def _trait_name(rows: Rows, side: str) -> str:
    names = set(rows.text(side)[rows.keep])
    return names.pop().partition(" || ")[0] if len(names) == 1 else ""
