"""Read one harmonised table as `MRData`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesmr.errors import InputError, check_choice, counted, listing
from bayesmr.mr.data.groups import split_table
from bayesmr.mr.data.guesses import odds_ratio_side, too_precise_to_coincide
from bayesmr.mr.data.ld import LDSource, attach_ld
from bayesmr.mr.data.rows import ALIASES, KNOWN_NAMES, Rows, check_size
from bayesmr.mr.data.scale import Scale, conversion_notes, resolve_outcome_scale
from bayesmr.mr.data.trait_alleles import trait_signs
from bayesmr.mr.data.types import NUMBERS, MRData
from bayesmr.sumstats.variants.places import NEIGHBOURHOOD, crowded, has_neighbour
from bayesmr.tables.reading import read_table
from bayesmr.tables.table import Table, TableSource

MOST_VARIANTS = 50_000
ODDS_RATIO_SIDES = ["outcome", "exposure", "both", "neither"]
_PAIR_COLUMNS = ["id_exposure", "id_outcome"]
_PLACE_COLUMNS = (["chromosome", "chr", "chrom"], ["position", "pos", "bp"])

type MRSource = MRData | TableSource


def read_mr(
    source: TableSource | Table,
    *,
    rho: float | None = None,
    ld: LDSource | None = None,
    selection: float | str | None = None,
    outcome_scale: str | None = None,
    case_fraction: float | None = None,
    odds_ratios: str | None = None,
    per: float | str = 1.0,
    exposure_name: str | None = None,
    outcome_name: str | None = None,
) -> MRData:
    """Read each variant's associations with an exposure and an outcome, already given for the same allele.

    Parameters
    ----------
    source
        A DataFrame, or a CSV, TSV, whitespace-separated or xlsx file, gzipped or not, with the columns
        ``beta_exposure se_exposure beta_outcome se_outcome``, or a harmonised frame from TwoSampleMR.
    rho
        The correlation of the two estimates' errors, from sample overlap. Default: the ``rho`` column, or 0.
    ld
        Signed correlations between variants, as a file, DataFrame or array.
    selection
        The p-value threshold that chose the variants in the exposure sample, or ``"independent"`` if another sample
        chose them. By default it is inferred from the weakest variant.
    outcome_scale, case_fraction
        ``"log-odds"`` gives odds ratios. ``"linear-binary"``, with the share of cases, converts to log odds first.
    odds_ratios
        Which betas are really odds ratios, to be logged: ``"outcome"``, ``"exposure"``, ``"both"`` or ``"neither"``.
    per
        The change in the exposure to report the effect for: a number, or ``"-30%"`` for a natural-log exposure.
    exposure_name, outcome_name
        Names for sentences and plots.
    """
    table = source if isinstance(source, Table) else read_table(source, known=KNOWN_NAMES)
    check_size(table, MOST_VARIANTS)
    check_choice("odds_ratios", odds_ratios, [None, *ODDS_RATIO_SIDES])
    if stacked := _stacked_columns(table):
        raise InputError(
            f"{table.name} holds several exposure-outcome pairs (see column {stacked[0]!r}). Keep the rows of one "
            "pair, or fit them all with bayesmr.screen."
        )
    rows = Rows.of(table)
    x, sx, logged_x = rows.side("exposure", odds_ratios)
    y, sy, logged_y = rows.side("outcome", odds_ratios)
    rows.drop(np.isnan(x), "its exposure estimate or standard error is missing")
    rows.drop(np.isnan(y), "its outcome estimate or standard error is missing")
    effect, other = rows.alleles(*ALIASES["effect_allele"]), rows.alleles(*ALIASES["other_allele"])
    extras = {
        name: rows.extra(*ALIASES[name]) for name in ("eaf", "n_exposure", "n_outcome") if table.find(*ALIASES[name])
    }
    y = y * trait_signs(rows, "outcome", effect, other, extras.get("eaf", x * np.nan))
    coding = np.where(x != 0, np.sign(x), np.sign(y))
    aligned = np.column_stack([coding * x, sx, coding * y, sy])
    remedy = "Keep one. For several analyses in one table use --by; for several studies, bayesmr meta."
    rows.drop_duplicates([name.casefold() for name in rows.names], aligned, remedy)
    if not table.find(*ALIASES["variant"]):
        _drop_copies(rows, aligned)
    rows.require_some()
    rows.warnings += _crowding(rows) if ld is None else []
    kept = (values[rows.keep] for values in (x, sx, y, sy))
    side = None if odds_ratios else odds_ratio_side(*kept, log_odds=outcome_scale == "log-odds")
    if side and not (logged_y if side == "outcome" else logged_x):
        raise InputError(
            f"{table.name}, column {table.require(*ALIASES[f'beta_{side}'])!r}: the values "
            f"({listing((y if side == 'outcome' else x)[rows.keep].round(3), 3)}) are all positive and near 1, like "
            f"odds ratios. Give their logs, or have them logged with --odds-ratios {side} (or both). "
            "If they really are betas, say --odds-ratios neither."
        )
    if logged_y and case_fraction is not None:
        raise InputError(f"{table.name} gives odds ratios, which become log odds already. Leave out case_fraction.")
    outcome_scale, factor = resolve_outcome_scale(outcome_scale or ("log-odds" if logged_y else None), case_fraction)
    rows.notes += conversion_notes(factor)
    columns: dict[str, Any] = {"variant": rows.names, "effect_allele": effect, "other_allele": other}
    columns |= dict(zip(NUMBERS, (x, sx, factor * y, factor * sy), strict=True)) | {"rho": rows.rho(rho)}
    columns |= extras
    frame = pd.DataFrame({name: values[rows.keep] for name, values in columns.items()})
    names = (exposure_name or _trait_name(rows, "exposure"), outcome_name or _trait_name(rows, "outcome"))
    data = MRData(
        table=frame, scale=Scale(*names, outcome_scale, per), selection=read_selection(selection), **rows.record()
    )
    return data if ld is None else attach_ld(data, ld, rows.keep)


def _drop_copies(rows: Rows, values: np.ndarray) -> None:
    """Without names, only the numbers show a repeated row; coarsely rounded ones may agree by chance."""
    repeated = pd.DataFrame(np.where(rows.keep[:, None], values, np.nan)).duplicated().to_numpy() & rows.keep
    copied = repeated.copy()
    copied[repeated] = [too_precise_to_coincide(row) for row in values[repeated]]
    rows.drop(copied, "it repeats an earlier row")
    if doubtful := int((repeated & ~copied).sum()):
        rows.warnings.append(
            f"The numbers of {counted(doubtful, 'row')} repeat an earlier row's, as rounded ones can by chance. If "
            "they are the same variants, the interval is too narrow: remove them, or add a variant column."
        )


def _crowding(rows: Rows) -> list[str]:
    """A warning if the table has positions, and they show a region or an unclumped list."""
    names = ([name + side for name in words for side in ("", "_exposure")] for words in _PLACE_COLUMNS)
    chromosome, position = (rows.table.find(*each) for each in names)
    if not (chromosome and position):
        return []
    positions = pd.to_numeric(rows.text(position), errors="coerce")
    places = pd.DataFrame({"chromosome": rows.text(chromosome), "position": positions})[rows.keep]
    if not crowded(places):
        return []
    close = has_neighbour(places)
    return [
        f"{close.sum():,} of the variants lie within {NEIGHBOURHOOD // 1000} kb of another, but they were taken as "
        "independent. If they are in LD, the interval is too narrow: clump them, or give --ld."
    ]


def as_mr_data(source: MRSource) -> MRData:
    return source if isinstance(source, MRData) else read_mr(source)


def split_analyses(source: TableSource, by: Sequence[str] = ()) -> Iterator[tuple[str | None, Table]]:
    """A table for each value of the ``by`` columns, or else for each pair that a TwoSampleMR frame stacks."""
    table = read_table(source, known=KNOWN_NAMES)
    for name in NUMBERS:
        table.require(*ALIASES[name], name.replace("beta", "or"))
    if not by and _stacked_columns(table):
        by = [name for name in _PAIR_COLUMNS if table.find(name)]
    return split_table(table, by) if by else iter([(None, table)])


def _stacked_columns(table: Table) -> list[str]:
    columns = filter(None, map(table.find, _PAIR_COLUMNS))
    return [column for column in columns if len(set(table.text(column)) - {""}) > 1]


def _trait_name(rows: Rows, side: str) -> str:
    names = set(rows.text(side)[rows.keep])
    return (names.pop().partition(" || ")[0] if len(names) == 1 else "") or f"the {side}"


def read_selection(selection: Any) -> float | str | None:
    """A p-value threshold, "independent" or None, from a number or text."""
    if selection is None or str(selection).lower() == "independent":
        return selection and "independent"
    try:
        threshold = float(selection)
    except ValueError:
        threshold = np.nan
    if not 0 < threshold <= 1:
        raise InputError(f"selection is {selection!r}; give a p-value threshold such as 5e-8, or 'independent'.")
    return threshold
