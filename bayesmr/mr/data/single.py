"""Read one harmonised table as `MRData`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesmr.mr.data.binary import Binary
from bayesmr.mr.data.estimates import OddsRatios, Overrides, complete_estimates, require_estimates
from bayesmr.mr.data.groups import split_table
from bayesmr.mr.data.ld import LDSource, ld_beside, read_ld
from bayesmr.mr.data.rows import HEADER_NAMES, ONE_ANALYSIS, SIDES, Rows
from bayesmr.mr.data.scale import Scale
from bayesmr.mr.data.types import MRData, check_rho, read_selection
from bayesmr.tables.numbers import Missing
from bayesmr.tables.reading import ANY_TABLE, read_table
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
    pool: bool = False,
    independent: bool = False,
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
        Signed correlations between variants, as a file, DataFrame or array. By default, the matrix that
        ``bayesmr harmonise`` wrote beside the table, if there is one.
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
    pool
        The rows are all one exposure and one outcome. By default, a table that seems to stack several is refused.
    independent
        The variants are not in LD, however close. By default, where positions show some within 100 kb of one another
        and there is no ``ld``, only the strongest there is kept.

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
    overrides = Overrides(odds_ratios, same_strand, keep_copies, pool, outcome_scale, independent)
    table = read_table(source, known=HEADER_NAMES, missing=missing, limit=ONE_ANALYSIS)
    rows = Rows.of(table)
    if ld is None and not independent and (ld := ld_beside(table)):
        rows.notes.append(f"The variants' LD was taken from {ld.name}, beside the table.")
    found = complete_estimates(rows, SIDES, overrides, has_ld=ld is not None)
    sizes = {side: rows.sample_sizes(side) for side in SIDES}
    conversion = found.conversion(rows, outcome_scale, case_fraction, sizes["outcome"])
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
    columns |= {f"n_{side}": n for side, n in sizes.items() if np.isfinite(n).any()}
    names = exposure_name or _trait_name(rows, "exposure"), outcome_name or _trait_name(rows, "outcome")
    fractions = {side: rows.case_fraction(side) for side in SIDES} | (
        {"outcome": case_fraction} if case_fraction else {}
    )
    binary = {
        side: Binary(bool(read.odds.any()), fractions[side]) for side, read in zip(SIDES, found.read, strict=True)
    }
    data = MRData(
        table=pd.DataFrame({name: values[rows.keep] for name, values in columns.items()}),
        provenance=rows.provenance(),
        scale=Scale.of(*names, conversion.scale, per),
        selection=read_selection(selection),
        binary=binary,
        rho_stated=rho is not None,
    )
    return data if ld is None else read_ld(data, ld, kept_rows=rows.keep, named=rows.named, same_strand=same_strand)


def as_mr_data(source: MRSource) -> MRData:
    return source if isinstance(source, MRData) else read_mr(source)


def split_analyses(
    source: TableSource, by: Sequence[str] = (), *, pool: bool = False
) -> Iterator[tuple[str | None, Table]]:
    """A table for each value of the ``by`` columns, or else for each pair that a TwoSampleMR frame stacks."""
    limit = ANY_TABLE if by else replace(ONE_ANALYSIS, waived_by=_PAIR_COLUMNS)
    table = read_table(source, known=HEADER_NAMES, limit=limit)
    require_estimates(table, SIDES)
    ids = list(filter(None, map(table.find, _PAIR_COLUMNS)))
    if not (by or pool) and any(len(set(table.text(column)) - {""}) > 1 for column in ids):
        by = ids
    return split_table(table, by) if by else iter([(None, table)])


def _trait_name(rows: Rows, side: str) -> str:
    names = set(rows.text(side)[rows.keep])
    return names.pop().partition(" || ")[0] if len(names) == 1 else ""
