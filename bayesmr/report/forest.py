"""Forest plots: rows of estimates with their intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesmr.report.drawing import BLUE, MANY_POINTS, PALE_BLUE, dots, guide, plain, prepared

MOST_LABELS = 30
MOST_INTERVALS = 60
"""Past this many, rows are drawn faintly and the figure grows no taller."""
_INCHES_A_LABEL = 0.115


def intervals(
    ax: Axes, table: pd.DataFrame, labels: Sequence[object] | None = None, *, shift: float = 0, **style: Any
) -> None:
    """Rows of estimate, lower and upper, from the top down. Too many to name are left unnamed."""
    count, style = len(table), {"color": BLUE, "marker": "o"} | style
    rows = np.arange(count) + shift
    estimate, lower, upper = table[["estimate", "lower", "upper"]].to_numpy(dtype=float).T
    # An unbounded interval runs off the plot.
    far = 100 * np.nanmax(np.abs(np.where(np.isfinite([estimate, lower, upper]), [estimate, lower, upper], 0)))
    lower, upper = np.clip([lower, upper], -far, far)
    bars: dict[str, Any] = {"linewidth": 1.3} if count <= MOST_INTERVALS else {"linewidth": 0.4, "alpha": 0.5}
    ax.hlines(rows, lower, upper, color=style["color"], rasterized=count > MANY_POINTS, **bars)
    ax.plot(estimate, rows, **dots(count) | style)
    if labels is not None:
        named = count * _INCHES_A_LABEL <= ax.bbox.height / ax.figure.dpi
        ax.set_yticks(np.arange(count) if named else [], [plain(label, 30) for label in labels] if named else [])
        ax.tick_params(axis="y", length=0, labelsize=9 if count <= MOST_LABELS else 8)
        ax.set_ylim(count - 0.4, -0.6)
        ax.spines["left"].set_visible(False)


def frame_intervals(ax: Axes, table: pd.DataFrame, *include: float) -> None:
    """Set the x range by the bulk of the limits, so that a few very wide intervals don't flatten the rest."""
    values = table[["estimate", "lower", "upper"]].to_numpy(dtype=float)
    widths = values[:, 2] - values[:, 1]
    bounded = np.isfinite(widths)
    usual = values[bounded & (widths <= 4 * np.quantile(widths[bounded], 0.4))] if bounded.any() else values
    points = np.append(usual, include)
    low, high = np.min(points[np.isfinite(points)]), np.max(points[np.isfinite(points)])
    margin = 0.05 * (high - low) or 1
    ax.set_xlim(low - margin, high + margin)


def mark_estimate(ax: Axes, row: pd.Series, label: str = "This fit") -> None:
    """A band for an estimate's interval, and a thin line at no effect."""
    if np.isfinite([row.lower, row.upper]).all():
        ax.axvspan(row.lower, row.upper, color=PALE_BLUE, linewidth=0, zorder=0, label="95% interval")
    ax.axvline(row.estimate, color=BLUE, linewidth=1, zorder=1, label=label)
    guide(ax, 0)


def tall(ax: Axes | None, rows: int, xlabel: str) -> Axes:
    """Axes whose figure, if it is ours to size, has room for this many named rows."""
    ours = ax is None or ax.get_gid() == "report"
    ax = prepared(ax, xlabel)
    if ours and rows <= MOST_INTERVALS:
        figure: Any = ax.figure
        figure.set_figheight(max(2.2, 1.1 + min(0.3 * rows, 0.14 * rows + 1)))
    return ax
