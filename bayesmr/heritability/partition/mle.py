"""REML for several GRMs, with Wald intervals."""

import numpy as np

from bayesmr.arrays import Z_95, Floats
from bayesmr.errors import InputError
from bayesmr.heritability.components.anchoring import STARTING_H2, ComponentREML, find_maximum
from bayesmr.heritability.liability.disease import Disease
from bayesmr.heritability.partition.arrays import UNIDENTIFIED, PartitionArrays

type EstimateRows = dict[str, Floats]

_LEAST_RESIDUAL = 1e-6
"""It keeps the covariance positive definite, whatever the GRMs' rank."""


def fit_reml(
    arrays: PartitionArrays, disease: Disease | None, backend: str
) -> tuple[ComponentREML, EstimateRows, EstimateRows]:
    """The maximum, the estimates of h2, vg and ve, and those of h2 and vg with a row for each GRM."""
    count = len(arrays.names)
    start = np.append(np.full(count, STARTING_H2 / count), 1 - STARTING_H2)
    above_one = disease is not None and disease.observed_ceiling > 1
    bounds = [(0.0, np.inf)] * count + [(-np.inf if above_one else _LEAST_RESIDUAL, np.inf)]
    found = find_maximum(arrays.mixed_model, lambda point: point, start, bounds, backend)
    if not found.expansion.is_identified():
        raise InputError(f"{UNIDENTIFIED} Leave it out.")
    variances, covariance = found.variances, np.linalg.inv(found.expansion.information)

    def wald(value: Floats, gradient: Floats, lowest: float, highest: float) -> Floats:
        se = np.sqrt(gradient @ covariance @ gradient)
        return np.array([value, se, *np.clip([value - Z_95 * se, value + Z_95 * se], lowest, highest)])

    def amount(chosen: Floats, lowest: float = 0) -> Floats:
        return wald((chosen * arrays.units) @ variances, chosen * arrays.units, lowest, np.inf)

    def share(chosen: Floats) -> Floats:
        value = chosen @ variances / variances.sum()
        return wald(value, (chosen - value) / variances.sum(), 0, np.inf if above_one else 1)

    *each, residual = np.eye(count + 1)
    rows = {"h2": share(1 - residual), "vg": amount(1 - residual), "ve": amount(residual, -np.inf if above_one else 0)}
    return found, rows, {"h2": np.array([share(one) for one in each]), "vg": np.array([amount(one) for one in each])}
