"""What variants' positions alone say."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesmr.errors import listing

NEIGHBOURHOOD = 100_000


def placed(variants: pd.DataFrame) -> NDArray[np.bool_]:
    """Which variants have a chromosome and a position."""
    return ((variants.chromosome != "") & variants.position.notna()).to_numpy()


def has_neighbour(rows: pd.DataFrame) -> pd.Series:
    """Which variants have another position within `NEIGHBOURHOOD`."""
    places = np.where(placed(rows), pd.factorize(rows.chromosome)[0] * 2.0**41 + rows.position, np.nan)
    distinct, which = np.unique(places, return_inverse=True)
    close = np.diff(distinct, prepend=np.nan, append=np.nan) < NEIGHBOURHOOD
    return pd.Series((close[:-1] | close[1:])[which], rows.index)


def unclumped(rows: pd.DataFrame) -> bool:
    """Whether most variants have a neighbour, as in a region or an unclumped list."""
    return bool(has_neighbour(rows).mean() > 0.5)


def neighbour_warnings(rows: pd.DataFrame, names: pd.Series, remedy: str) -> list[str]:
    """For variants that are near one another, and are about to be taken as independent."""
    if not (close := has_neighbour(rows)).any():
        return []
    return [
        f"{listing(names[close])} lie within {NEIGHBOURHOOD // 1000} kb of one another and were taken as independent. "
        f"If they are in LD, the interval is too narrow: {remedy}."
    ]
