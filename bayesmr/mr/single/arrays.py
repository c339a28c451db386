"""What the single-study likelihood needs that depends on the data alone: the grid of strengths and the selection."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_ndtr

from bayesmr.arrays import Floats
from bayesmr.mr.data.types import MRData
from bayesmr.mr.selection import Selection
from bayesmr.mr.whitening import independent


@dataclass(frozen=True)
class Instruments:
    """The variants in an order and coding of their own, so that neither can change a seeded result."""

    arrays: dict[str, Any]
    order: np.ndarray
    """Which row of the table each stands for."""
    sign: Floats
    sx: Floats
    sy: Floats
    selection: Selection
    """In the table's order."""

    def in_table_order(self, values: Floats) -> Floats:
        return values[..., np.argsort(self.order)]


def prepare(data: MRData) -> Instruments:
    x, sx, y, sy, rho, _ = independent(data)
    sign = np.where(x != 0, np.sign(x), np.where(y < 0, -1.0, 1.0))
    order = np.lexsort((rho, sy, sx, sign * y / sy, sign * x / sx))
    x, sx, y, sy, rho, sign = (values[order] for values in (x, sx, y, sy, rho, sign))
    zx, zy = sign * x / sx, sign * y / sy
    selection = Selection.of(data.selection, np.abs(data.arrays[0] / data.arrays[1]), data.table["variant"])
    if data.ld is not None:
        # Taking LD out can leave a variant weaker than the threshold that it passed.
        selection = selection.allowed_by(zx[np.argsort(order)])

    # V = 1 + (scale of u)^2. The steps are finer among weak variants, where shrinkage changes fastest.
    variances = np.array(
        [1.0, 2.0, 4.0, 8.0, *(32 * 4.0 ** np.arange(np.ceil(np.log(max(zx.max() ** 2, 32) / 16) / np.log(4))))]
    )
    log_selected = np.log(2) + log_ndtr(-selection.threshold / np.sqrt(variances))
    # Scales that seldom pass the threshold are expected less often among reported variants, but the data can insist.
    expected = np.exp(0.5 * (log_selected - log_selected.max()))
    variances, log_selected, expected = (values[expected > 1e-3] for values in (variances, log_selected, expected))
    normaliser = np.outer(log_selected, selection.chosen[order]) + np.log(2 * np.pi * np.sqrt(variances))[:, None]
    arrays = {
        "zx": zx,
        "zy": zy,
        "rho": rho,
        "se_ratio": sx / sy,
        "shrinkage": 1 - 1 / variances,
        "log_density_x": -0.5 * zx**2 / variances[:, None] - normaliser - np.log(sx * sy),
        "strength_offset": np.log(expected[:-1] / np.cumsum(expected[::-1])[-2::-1]),
        "breaks_at": np.eye(len(variances), len(variances) - 1),
        "breaks_before": np.tri(len(variances), len(variances) - 1, -1),
        # The outcome SEs by which a slope of 1 moves a typical variant.
        "reach": np.sqrt(np.mean(np.maximum(zx**2, 1) * (sx / sy) ** 2)),
        "crowding": 0.6 * min(len(zx), 100),
    }
    return Instruments(arrays, order, sign, sx, sy, selection)
