"""Whether a file's effects, standard errors and p-values tell the same story."""

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats
from bayesmr.errors import InputError
from bayesmr.sumstats import estimates
from bayesmr.sumstats.columns import LIMITS, P_VALUES
from bayesmr.sumstats.estimates import Reported, Verdict, comparable, judge_ratios, z_from_log_p, z_mismatch
from bayesmr.sumstats.files.completeness import likely_column
from bayesmr.sumstats.files.layout import Layout

# How far, in logs, z-scores may typically differ from their p-values': by rounding, and before a warning is due.
_ROUNDING_MISMATCH = 0.01
_TOLERATED_MISMATCH = 0.25
_FEWEST_COMPARED = 3


def check_scale(rows: pd.DataFrame, layout: Layout) -> tuple[Verdict, list[str]]:
    """Refuse odds ratios that pass for effects, and standard errors of odds ratios.

    Returns what the file alone shows about odds ratios, and any lesser doubts.
    """
    rows = rows[(rows.problem == "") & (rows.beta != 0)]
    beta, se = rows.beta.to_numpy(), rows.se.to_numpy()
    # Where standard errors were derived from p-values, those can check nothing.
    has_errors = layout.first("se", *LIMITS)
    stated_z = z_from_log_p(rows.log_p.to_numpy() if has_errors else np.full(len(rows), np.nan))
    verdict, said = Verdict.BETAS, "beta" in layout.gwas.columns or layout.gwas.odds_ratios is not None
    if "beta" in layout.columns and not (said or layout.from_z or layout.format.ratios_if_controls):
        if has_errors:
            verdict = judge_ratios([Reported(beta, se, stated_z=stated_z)], 0)
        else:
            verdict = estimates.judge_ratios_without_errors(beta, beta / se)
    if verdict is Verdict.RATIOS:
        check_file_not_ratios(verdict, layout, beta)
    if not comparable(stated_z).any():
        return verdict, _implied_error_warnings(layout)
    error = z_mismatch(beta / se, stated_z)
    if has_errors == "se" and "beta" not in layout.columns and comparable(stated_z).sum() >= _FEWEST_COMPARED:
        with np.errstate(over="ignore"):
            if error > max(
                _ROUNDING_MISMATCH, estimates.CLEARLY_WORSE * z_mismatch(beta * np.exp(beta) / se, stated_z)
            ):
                raise InputError(
                    f"{layout.name}, column {layout.columns['se']!r} holds standard errors of the ratios, not of "
                    f"their logarithms: the p-values show it. Derive the right ones with {layout.mapping('se', '')}."
                )
    if error > _TOLERATED_MISMATCH and not layout.from_z:
        return verdict, [
            f"{layout.name}: effects over standard errors differ from the z-scores that its p-values imply, typically "
            f"by a factor of {np.exp(error):.2g}. The p-values were not used; check that the right columns were read."
        ]
    return verdict, []


def check_file_not_ratios(verdict: Verdict, layout: Layout, beta: Floats) -> list[str]:
    """`check_not_ratios`, with the remedy for a GWAS file."""
    column = layout.columns["beta"]
    remedy = f"Have them logged with {layout.mapping('odds_ratio', column)}; if they are betas, map it as beta."
    return estimates.check_not_ratios(verdict, f"{layout.name}, column {column!r}", beta, remedy)


def _implied_error_warnings(layout: Layout) -> list[str]:
    role = layout.first("z", *P_VALUES)
    if role is None or layout.first("se", *LIMITS) or layout.from_z:
        return []
    likely = likely_column(layout, "se")
    remedy = (
        f"If {likely} holds them, say {layout.mapping('se', likely)}."
        if likely
        else "PLINK 1.9 writes exact ones with --ci 0.95."
    )
    return [
        f"{layout.name} has no column known to hold standard errors, so they were derived from {layout.columns[role]}. "
        f"Rounding makes those of effects near zero coarse. {remedy}"
    ]
