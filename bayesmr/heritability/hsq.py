"""Variance components as GCTA defines and writes them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats


def gcta_table(variances: Floats, covariance: Floats, liability_factor: float | None) -> pd.DataFrame:
    """The rows of a .hsq file, from the genetic variances followed by the residual one, and their covariance."""
    count, total = len(variances) - 1, variances.sum()
    names = ["V(G)"] if count == 1 else [f"V(G{number + 1})" for number in range(count)]
    pick, every = np.eye(count + 1), np.ones(count + 1)
    rows = {name: (variances @ row, row) for name, row in zip([*names, "V(e)", "Vp"], [*pick, every], strict=True)}
    shares = {f"{name}/Vp": row for name, row in zip(names, pick, strict=False)}
    shares |= {"Sum of V(G)/Vp": every - pick[-1]} if count > 1 else {}
    ratios = {name: (variances @ row / total, (row - variances @ row / total) / total) for name, row in shares.items()}
    rows |= ratios
    if liability_factor is not None:
        for name, (value, gradient) in ratios.items():
            scaled = "Sum of V(G)_L/Vp" if name.startswith("Sum") else f"{name}_L"
            rows[scaled] = (liability_factor * value, liability_factor * gradient)
    cells = [(value, np.sqrt(gradient @ covariance @ gradient)) for value, gradient in rows.values()]
    return pd.DataFrame(cells, pd.Index(list(rows), name="Source"), ["Variance", "SE"])


def hsq_text(table: pd.DataFrame, details: Mapping[str, Any], people: int) -> str:
    lines, introduced = ["Source\tVariance\tSE"], False
    for name, variance, se in table.itertuples():
        if "_L" in name and not introduced:
            introduced = True
            lines += [
                "On the liability scale, by eq. 23 of Lee et al. (2011):",
                f"(Proportion of cases in the sample = {details['case_share']:.6f}; "
                f"User-specified disease prevalence = {details['prevalence']:.6f})",
            ]
        lines += [""] * name.startswith("Sum") + [f"{name}\t{variance:.6f}\t{se:.6f}"]
    log_likelihood, ratio = details["log_likelihood"], details["likelihood_ratio"]
    lines += [f"logL\t{log_likelihood:.3f}", f"logL0\t{log_likelihood - ratio / 2:.3f}", f"LRT\t{ratio:.3f}"]
    lines += [f"df\t{details['degrees_of_freedom']}", f"Pval\t{details['p_value']:.4e}", f"n\t{people}"]
    return "\n".join(lines) + "\n"
