"""What the single-study likelihood needs that depends on the data alone: the grid of strengths and the selection."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtri

from bayesmr.errors import InputError, listing
from bayesmr.inference.program import Floats
from bayesmr.mr.data import MRData
from bayesmr.mr.whitening import independent

GENOME_WIDE_Z = 5.4513
_LOWEST_THRESHOLD = 1.96
# Published estimates are rounded, so a variant that passed a threshold can seem to fall a little short of it.
_ROUNDING_ALLOWANCE = 0.85


@dataclass(frozen=True)
class Instruments:
    """The variants in an order and coding of their own, so that neither can change a seeded result."""

    arrays: dict[str, Any]
    order: np.ndarray
    """Which row of the table each stands for."""
    sign: Floats
    sx: Floats
    sy: Floats
    threshold: float
    """The |z| that variants are taken to have passed; 0 for no winner's curse."""

    def in_table_order(self, values: Floats) -> Floats:
        return values[..., np.argsort(self.order)]


def prepare(data: MRData) -> Instruments:
    x, sx, y, sy, rho, _ = independent(data)
    sign = np.where(x != 0, np.sign(x), np.where(y < 0, -1.0, 1.0))
    order = np.lexsort((rho, sy, sx, sign * y / sy, sign * x / sx))
    x, sx, y, sy, rho, sign = (values[order] for values in (x, sx, y, sy, rho, sign))
    zx, zy = sign * x / sx, sign * y / sy
    marginal = selection_threshold(data.selection, np.abs(data.arrays[0] / data.arrays[1]), data.table["variant"])
    # Taking LD out can leave a variant weaker than the threshold that it passed.
    threshold = min(marginal, float(zx.min()))

    # V = 1 + (scale of u)^2. The steps are finer among weak variants, where shrinkage changes fastest.
    variances = np.array(
        [1.0, 2.0, 4.0, 8.0, *(32 * 4.0 ** np.arange(np.ceil(np.log(max(zx.max() ** 2, 32) / 16) / np.log(4))))]
    )
    log_selected = np.log(2) + log_ndtr(-threshold / np.sqrt(variances))
    # Scales that seldom pass the threshold are expected less often among reported variants, but the data can insist.
    expected = np.exp(0.5 * (log_selected - log_selected.max()))
    variances, log_selected, expected = (values[expected > 1e-3] for values in (variances, log_selected, expected))
    normaliser = log_selected + np.log(2 * np.pi * np.sqrt(variances))
    arrays = {
        "zx": zx,
        "zy": zy,
        "rho": rho,
        "se_ratio": sx / sy,
        "shrinkage": 1 - 1 / variances,
        "log_density_x": -0.5 * zx**2 / variances[:, None] - normaliser[:, None] - np.log(sx * sy),
        "strength_offset": np.log(expected[:-1] / np.cumsum(expected[::-1])[-2::-1]),
        # The outcome SEs by which a slope of 1 moves a typical variant.
        "reach": np.sqrt(np.mean(np.maximum(zx**2, 1) * (sx / sy) ** 2)),
        "crowding": 0.6 * min(len(zx), 100),
    }
    return Instruments(arrays, order, sign, sx, sy, threshold)


def selection_threshold(selection: float | str | None, z: Floats, names: Any) -> float:
    """The |z| that the variants are taken to have passed. Unless stated, it is as strict as the weakest one allows."""
    weakest = float(z.min())
    if selection is None:
        return min(GENOME_WIDE_Z, weakest) if weakest > _LOWEST_THRESHOLD else 0.0
    if isinstance(selection, str):
        return 0.0
    stated = float(-ndtri(selection / 2))
    if (short := z < _ROUNDING_ALLOWANCE * stated).any():
        raise InputError(
            f"selection says that every variant has p < {selection:g} for the exposure, but not "
            f"{listing(names[short])}. If another sample chose them, say 'independent'."
        )
    return min(stated, weakest)
