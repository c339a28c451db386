"""UK Biobank's negative codes for answers such as "do not know", told apart from real negative values."""

from typing import NamedTuple

import numpy as np

from bayesmr.arrays import Floats

_CODES = (-1, -2, -3, -7, -10, -11, -13, -17, -21, -23, -27, -121, -818)
_MOST_IN_A_TAIL = 2
"""People with the lowest value of a real tail that has gaps."""
_TAIL_SHARE = 0.1
"""A real tail reaches no further beyond the other values than this lowest share of them spans, plus one."""
_TAPERING_SHARE = 0.3
"""In its place, where the other values thin out just as they reach zero."""
_FEW_WHOLE_NUMBERS = 0.05
"""With a smaller share of them, measurements are too fine to hit a code by chance."""
_COMMON_ZEROS = 0.25
_CLIFF = 15
"""A scale doesn't end at -1 with this many times fewer people than at a common 0."""


class NegativeCodes(NamedTuple):
    values: tuple[float, ...] = ()
    """Those that may be codes, from -1 down."""
    likely: bool = False


def negative_codes(values: Floats) -> NegativeCodes:
    """The negative values, if all are among the codes; and whether they stand too far apart to be real."""
    codes, counts = np.unique(values[values < 0], return_counts=True)
    others = values[values >= 0]
    levels = np.unique(others)
    if not len(codes) or not np.isin(codes, _CODES).all() or len(levels) < 2:
        return NegativeCodes()
    found = tuple(codes[::-1].tolist())
    if np.ptp(np.diff([*codes, *levels[:2]])) == 0:  # They continue the scale, as in -2, -1, 0, 1 or -3, -1, 1, 3.
        zeros = int((others == 0).sum())
        if found != (-1,) or counts[0] > _TAIL_SHARE * len(others):
            return NegativeCodes()
        return NegativeCodes(found, zeros > max(_COMMON_ZEROS * len(others), _CLIFF * counts[0]))
    tapers = 0 < np.mean(others == 0) < _TAIL_SHARE
    reach = np.quantile(others, _TAPERING_SHARE if tapers else _TAIL_SHARE, method="lower") - levels[0] + 1
    apart = counts[0] > _MOST_IN_A_TAIL or levels[0] - codes[0] > reach
    return NegativeCodes(found, apart or _off_the_scale(codes, others))


def _off_the_scale(codes: Floats, others: Floats) -> bool:
    """Whole numbers among fine measurements, or -1 among multiples of 5."""
    whole = np.mean(others % 1 == 0)
    steps = whole == 1 and others.max() < np.iinfo(np.int64).max and np.gcd.reduce(others.astype(np.int64))
    return bool(whole < _FEW_WHOLE_NUMBERS or (steps and (codes % steps).any()))
