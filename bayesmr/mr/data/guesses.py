"""Slips that the numbers themselves give away: odds ratios given as betas, and estimates given twice."""

import numpy as np
from numpy.typing import ArrayLike

from bayesmr.arrays import Floats

_TELLING_DIGITS = 12


def too_precise_to_coincide(values: ArrayLike) -> bool:
    """Whether these numbers have so many significant digits that an exact repeat of them all must be a copy."""
    digits = (f"{abs(value):.8e}".partition("e")[0].replace(".", "").rstrip("0") for value in np.unique(values))
    return sum(map(len, digits)) >= _TELLING_DIGITS


def odds_ratio_side(x: Floats, sx: Floats, y: Floats, sy: Floats, *, log_odds: bool = False) -> str | None:
    """The side whose "betas" are odds ratios, if either is.

    Betas near 1 can be real in large units, so they count only if their logs make more sense of the other side.
    One or two variants can't show that, but ``log_odds`` near 1 would be a rare effect.
    """

    def near_one(beta: Floats, se: Floats) -> bool:
        return bool((beta > 0).all() and 2 / 3 < np.median(beta) < 1.5 and np.median(beta / se) > 4)

    def misfit(exposure: Floats, outcome: Floats) -> float:
        return float(
            np.sum((outcome / sy) ** 2)
            - np.sum(exposure * outcome / sy**2) ** 2 / max(np.sum((exposure / sy) ** 2), 1e-300)
        )

    if near_one(y, sy):
        outshines_exposure = np.median(y / sy) > max(2 * np.median(np.abs(x) / sx), 10)
        undecided = len(y) < 3 and (outshines_exposure or (log_odds and y.min() > 0.8))
        if undecided or misfit(x, y) > 2 * misfit(x, np.log(y)) + 10:
            return "outcome"
    if near_one(x, sx) and len(x) > 2 and (x / sx).min() > 12 and np.median(np.abs(np.log(x)) / sx) > 2.5:
        both = near_one(y, sy)
        if misfit(np.log(x), np.log(y) if both else y) < misfit(x, y) + 4:
            return "exposure"
    return None
