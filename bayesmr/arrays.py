"""The array type and the linear algebra that every part uses."""

from typing import cast

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]


def project_out(basis: NDArray[np.floating], columns: NDArray[np.floating]) -> Floats:
    """What is left of ``columns`` after regression on an orthonormal ``basis``."""
    return cast(Floats, columns - basis @ (basis.T @ columns))
