"""What the plots share: colours, text that stays text, and the forest of intervals."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesmr.errors import InputError

# Blue and orange are far apart in lightness and for colour-blind readers; shapes and dashes repeat each distinction.
INK, BLUE, PALE_BLUE, ORANGE, GREY = "#1d2530", "#0b5394", "#c9dcf0", "#e08214", "#7d8590"
LINE_STYLES = ["-", "--", ":", "-."]
LINE_COLOURS = [BLUE, ORANGE, INK, GREY]
FIGURE_SIZE = (5.2, 3.5)
MOST_LABELS = 30
_INCHES_A_LABEL = 0.115


def plain(text: object, most: int = 48) -> str:
    """A user's text, shortened, and safe from being read as mathematics."""
    shown = re.sub(r"[\x00-\x1f\x7f]", " ", str(text))
    return (shown if len(shown) <= most else shown[: most - 1] + "\u2026").replace("$", r"\$")


def prepared(ax: Axes | None, xlabel: str, ylabel: str = "") -> Axes:
    """The given axes, or new ones from pyplot, in the house style."""
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=FIGURE_SIZE, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    ax.locator_params(nbins=5)
    ax.set(xlabel=xlabel, ylabel=ylabel)
    return ax


def legend(ax: Axes, columns: int = 3) -> None:
    """Above the axes, where it can't hide data."""
    ax.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=columns,
        frameon=False,
        fontsize=9,
        borderaxespad=0.2,
        columnspacing=1.2,
    )


def require(fit: Any, kinds: type | tuple[type, ...], what: str) -> None:
    if not isinstance(fit, kinds):
        raise InputError(f"This plot is for {what}, not a {type(fit).__name__}.")


def dots(count: int) -> dict[str, Any]:
    """Marker settings that stay legible, and keep a file small, from one point to thousands."""
    return {"markersize": 6 if count < 30 else 4 if count < 300 else 2, "linestyle": "none", "rasterized": count > 300}


def intervals(
    ax: Axes, table: pd.DataFrame, labels: Sequence[Any] | None = None, *, shift: float = 0, **style: Any
) -> None:
    """Rows of estimate, lower and upper, from the top down. Too many to name are left unnamed."""
    count, style = len(table), {"color": BLUE, "marker": "o"} | style
    rows = np.arange(count) + shift
    estimate, lower, upper = table[["estimate", "lower", "upper"]].to_numpy(dtype=float).T
    reach = 100 * np.nanmax(np.abs(np.where(np.isfinite([estimate, lower, upper]), [estimate, lower, upper], 0)))
    ax.hlines(
        rows,
        np.clip(lower, -reach, reach),
        np.clip(upper, -reach, reach),
        color=style["color"],
        linewidth=1.3 if count <= 60 else 0.4,
        rasterized=count > 300,
        alpha=1 if count <= 60 else 0.5,
    )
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
    ax.axvline(0, color=GREY, linewidth=0.8, linestyle=":")


def tall(ax: Axes | None, rows: int, xlabel: str) -> Axes:
    """Axes whose figure, if it is ours to size, has room for this many named rows."""
    ours = ax is None or ax.get_gid() == "report"
    ax = prepared(ax, xlabel)
    if ours and rows <= 2 * MOST_LABELS:
        figure: Any = ax.figure
        figure.set_figheight(max(2.2, 1.1 + min(0.3 * rows, 0.14 * rows + 1)))
    return ax
