"""The array types, and the small pieces of statistics that every part uses."""

from typing import cast

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Floats32 = NDArray[np.float32]
type Indices = NDArray[np.intp]
type Mask = NDArray[np.bool_]
type Texts = NDArray[np.object_]
Z_95 = 1.959963984540054
HALF_CHI_SQUARE_95 = Z_95**2 / 2
"""How far a profile log likelihood falls at its 95% limits."""
MAD_TO_SD = 1.4826


def project_out(basis: NDArray[np.floating], columns: NDArray[np.floating]) -> Floats:
    """What is left of ``columns`` after regression on an orthonormal ``basis``."""
    return cast(Floats, columns - basis @ (basis.T @ columns))


def normal_rows(estimates: Floats, se: Floats) -> Floats:
    """A row of (estimate, se, lower, upper) for each estimate."""
    return np.column_stack([estimates, se, estimates - Z_95 * se, estimates + Z_95 * se])


def inverse_variance_mean(estimates: Floats, se: Floats) -> tuple[Floats, Floats]:
    """The fixed-effect mean along the first axis, and its standard error. NaN marks a missing estimate."""
    weights = np.nan_to_num(se**-2.0)
    return np.nansum(weights * estimates, axis=0) / weights.sum(axis=0), weights.sum(axis=0) ** -0.5
