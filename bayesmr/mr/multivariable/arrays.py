"""What the likelihood of several exposures needs that depends on the data alone."""

from typing import Any

import numpy as np

from bayesmr.mr.classical import regress
from bayesmr.mr.data.multivariable import MultivariableData
from bayesmr.mr.selection import Selection


def selection_of(data: MultivariableData) -> Selection:
    beta, se = data.estimates
    return Selection.of(data.selection, np.abs(beta / se)[:-1].max(axis=0), data.table["variant"])


def likelihood_arrays(data: MultivariableData, pleiotropy: str) -> dict[str, Any]:
    """The data as the likelihood takes them, rotated to the principal axes of the exposure estimates."""
    (beta, se), count = data.estimates, len(data.exposures)
    z, root = beta / se, np.linalg.cholesky(data.error_correlation[:count, :count])
    white = np.linalg.solve(root, z[:-1])
    variances, axes = np.linalg.eigh(white @ white.T / len(data))
    sizes, rotation = np.sqrt(np.maximum(variances[::-1], 1)), root @ axes[:, ::-1]
    cells = [*zip(*np.diag_indices(count), strict=True), *zip(*np.tril_indices(count, -1), strict=True)]
    layout = np.zeros((len(cells), count, count))
    for entry, (row, column) in enumerate(cells):
        layout[entry, row, column] = sizes[row]
    selection, design = selection_of(data), (beta[:-1] / se[-1]).T
    ivw, errors, spread = regress(design, z[-1])
    correlation = np.linalg.inv((design * errors).T @ (design * errors))
    return {
        "w": np.linalg.solve(rotation, z[:-1]),
        "zy": z[-1],
        "rho": np.linalg.solve(rotation, data.error_correlation[:count, count]),
        "se_ratio": se[:-1] / se[-1],
        "rotation": rotation,
        "layout": layout,
        "identity": np.eye(count),
        "threshold": selection.threshold,
        "chosen": selection.chosen.astype(float),
        "constant": -np.log(np.sqrt(2 * np.pi) * se).sum(axis=0) - np.log(np.diag(root)).sum(),
        "ivw": ivw,
        "ivw_root": errors[:, None] * np.linalg.cholesky(correlation) * spread["dispersion"] ** 0.5,
    } | ({"tau_direct": np.array(0.0)} if pleiotropy == "none" else {})
