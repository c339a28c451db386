"""Read one harmonised table as `MRData`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesmr.errors import InputError, check_choice, counted, listing
from bayesmr.inference.program import Floats
from bayesmr.mr.columns import ALIASES, KNOWN_NAMES, Rows, check_size, odds_ratio_side, split_table
from bayesmr.mr.data import NUMBERS, MRData
from bayesmr.mr.ld import LDSource, attach_ld
from bayesmr.mr.scale import Scale, resolve_outcome_scale
from bayesmr.sumstats.alleles import frequencies_clash, orient
from bayesmr.tables import Table, TableSource, read_table

MOST_VARIANTS = 50_000
ODDS_RATIO_SIDES = ["outcome", "exposure", "both", "neither"]
_PAIR_COLUMNS = ["id_exposure", "id_outcome"]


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
    x, sx, logged_x = _side(rows, "exposure", odds_ratios)
    y, sy, logged_y = _side(rows, "outcome", odds_ratios)
    rows.drop(np.isnan(x), "its exposure estimate or standard error is missing")
    rows.drop(np.isnan(y), "its outcome estimate or standard error is missing")
    effect, other = rows.alleles(*ALIASES["effect_allele"]), rows.alleles(*ALIASES["other_allele"])
    y = y * _outcome_signs(rows, effect, other)
    coding = np.where(x != 0, np.sign(x), np.sign(y))
    rows.drop_duplicates(
        [name.casefold() for name in rows.names],
        np.column_stack([coding * x, sx, coding * y, sy]),
        "Keep one. For several analyses in one table use --by; for several studies, bayesmr meta.",
    )
    rows.require_some()
    side = None if odds_ratios else odds_ratio_side(*(values[rows.keep] for values in (x, sx, y, sy)))
    if side and not (logged_y if side == "outcome" else logged_x):
        raise InputError(
            f"{table.name}, column {table.require(*ALIASES[f'beta_{side}'])!r}: the values "
            f"({listing((y if side == 'outcome' else x)[rows.keep].round(3), 3)}) are all positive and near 1, like "
            f"odds ratios. Give their logs, or have them logged with --odds-ratios {side} (or both). "
            "If they really are betas, say --odds-ratios neither."
        )
    outcome_scale, factor = resolve_outcome_scale(outcome_scale or ("log-odds" if logged_y else None), case_fraction)
    if factor != 1:
        rows.notes.append(f"Outcome estimates were multiplied by {factor:.4g}, from a linear 0/1 model to log odds.")
    columns: dict[str, Any] = {"variant": rows.names, "effect_allele": effect, "other_allele": other}
    columns |= dict(zip(NUMBERS, (x, sx, factor * y, factor * sy), strict=True)) | {"rho": rows.rho(rho)}
    columns |= {
        name: rows.numbers(*ALIASES[name]) for name in ("eaf", "n_exposure", "n_outcome") if table.find(*ALIASES[name])
    }
    frame = pd.DataFrame({name: values[rows.keep] for name, values in columns.items()})
    names = (exposure_name or _trait_name(rows, "exposure"), outcome_name or _trait_name(rows, "outcome"))
    data = MRData(
        table=frame, scale=Scale(*names, outcome_scale, per), selection=read_selection(selection), **rows.record()
    )
    return data if ld is None else attach_ld(data, ld, rows.keep)


def split_analyses(source: TableSource, by: Sequence[str] = ()) -> Iterator[tuple[str | None, Table]]:
    """A table for each value of the ``by`` columns, or else for each pair that a TwoSampleMR frame stacks."""
    table = read_table(source, known=KNOWN_NAMES)
    for name in NUMBERS:
        table.require(*ALIASES[name], name.replace("beta", "or"))
    by = by or (_PAIR_COLUMNS if _stacked_columns(table) else ())
    return (
        split_table(table, [name for name in by if name not in _PAIR_COLUMNS or table.find(name)])
        if by
        else iter([(None, table)])
    )


def _stacked_columns(table: Table) -> list[str]:
    columns = filter(None, map(table.find, _PAIR_COLUMNS))
    return [column for column in columns if len(set(table.text(column)) - {""}) > 1]


def _side(rows: Rows, side: str, odds_ratios: str | None) -> tuple[Floats, Floats, bool]:
    """One side's estimates and standard errors, and whether the estimates were logged."""
    names = [*ALIASES[f"beta_{side}"], f"or_{side}"]
    beta, se = rows.association(names, ALIASES[f"se_{side}"])
    logged = odds_ratios in (side, "both") or not rows.table.find(*names[:-1])
    if logged:
        rows.refuse(rows.table.require(*names), beta <= 0, "is not an odds ratio, which must be positive.")
        rows.notes.append(f"The {side}'s odds ratios were logged; their standard errors are taken to be of the log.")
    return np.log(beta) if logged else beta, se, logged


def _outcome_signs(rows: Rows, effect: np.ndarray, other: np.ndarray) -> Floats:
    """Where the outcome has allele columns of its own, align it to the exposure's."""
    signs = np.ones(len(effect))
    own_effect, own_other = rows.alleles("effect_allele_outcome"), rows.alleles("other_allele_outcome")
    frequency, own_frequency = rows.numbers(*ALIASES["eaf"]), rows.numbers("eaf_outcome")
    differ = rows.keep & (own_effect != "") & (effect != "") & (own_effect != effect)
    if differ.any():
        signs[differ], reasons = orient(*(a[differ] for a in (own_effect, own_other, effect, other)), same_strand=True)
        why = np.full(len(effect), "", dtype=object)
        why[differ] = reasons
        rows.drop(signs == 0, why)
        if flipped := int((signs < 0).sum()):
            rows.notes.append(
                f"The outcome's effect allele was the other one for {counted(flipped, 'variant')}, now aligned."
            )
    clash = rows.keep & frequencies_clash(signs, own_frequency, frequency)
    if clash.any():
        rows.warnings.append(
            f"The effect allele's frequency is far apart in the two samples for {listing(rows.names[clash])}"
            ": an allele may be mislabelled, which reverses the variant's ratio."
        )
    return signs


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
