"""Whether a file's effects, standard errors and p-values tell the same story."""

import numpy as np
import pandas as pd

from bayesmr.errors import InputError
from bayesmr.sumstats.files.associations import z_from_log_p
from bayesmr.sumstats.files.layout import Layout


def check_scale(rows: pd.DataFrame, layout: Layout) -> list[str]:
    """Refuse odds ratios that pass for effects, and standard errors of odds ratios. Return any lesser doubts."""
    rows = rows[rows.problem == ""]
    beta, se = rows.beta.to_numpy(), rows.se.to_numpy()
    z = z_from_log_p(rows.log_p.to_numpy())
    # Very small p-values are often floored or come from t distributions, and rounding swamps those near 1.
    comparable = (z > 0.3) & (z < 12) & (beta != 0) & ("se" in layout.columns)

    confirmed = "beta" in layout.gwas.columns or layout.gwas.odds_ratios is False

    def misfit(implied: np.ndarray) -> float:
        ratio = np.maximum(np.abs(implied[comparable]) / z[comparable], 1e-9)
        return float(np.median(np.abs(np.log(ratio))))

    if "beta" in layout.columns and not confirmed and len(rows) and (beta > 0).all():
        if comparable.any():
            ratios = 3 * misfit(np.log(beta) / se) < misfit(beta / se) > 0.4
        else:
            near_one = len(rows) >= 3 and abs(np.log(np.median(beta))) < 0.25 and np.std(np.log(beta)) < 0.2
            ratios = near_one and np.median(beta / se) > 5 and not (z >= 12).all()
        if ratios:
            column = layout.columns["beta"]
            raise InputError(
                f"{layout.name}, column {column!r} seems to hold odds ratios: every value is positive, and the median "
                f"is {np.median(beta):.3g}. Have them logged with {layout.mapping('odds_ratio', column)}, or "
                "map the column to beta if they really are effects."
            )
    if not comparable.any():
        return _implied_error_warnings(layout)
    error = misfit(beta / se)
    if layout.first("beta", "odds_ratio", "hazard_ratio") != "beta" and comparable.sum() >= 3:
        with np.errstate(over="ignore"):
            if 3 * misfit(beta * np.exp(beta) / se) < error > 0.01:
                raise InputError(
                    f"{layout.name}, column {layout.columns['se']!r} holds standard errors of the ratios, not of "
                    f"their logarithms: the p-values show it. Derive the right ones with {layout.mapping('se', '')}."
                )
    if error > 0.25 and not layout.gwas.from_z:
        return [
            f"{layout.name}: effects over standard errors differ from the z-scores that its p-values imply, typically "
            f"by a factor of {np.exp(error):.2g}. The p-values were not used; check that the right columns were read."
        ]
    return []


def _implied_error_warnings(layout: Layout) -> list[str]:
    role = layout.first("se", "upper", "z", "minus_log10_p", "log10_p", "p")
    if role in (None, "se", "upper") or layout.gwas.from_z:
        return []
    source = layout.columns[str(role)]
    return [
        f"{layout.name} has no standard errors, so they were derived from column {source!r}. Rounding makes those of "
        "effects near zero coarse; PLINK 1.9 writes exact ones with --ci 0.95."
    ]
