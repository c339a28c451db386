"""The array type and the linear algebra that every part uses."""

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]


def project_out(basis: Floats, columns: Floats) -> Floats:
    """What is left of ``columns`` after regression on an orthonormal ``basis``."""
    return columns - basis @ (basis.T @ columns)
