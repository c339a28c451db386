"""What the plots share: colours, text that stays text, and common marks."""

import re
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy.special import betaincinv, ndtri

from bayesmr.arrays import Floats
from bayesmr.errors import InputError

# Blue and orange are far apart in lightness and for colour-blind readers; shapes and dashes repeat each distinction.
INK, BLUE, PALE_BLUE, ORANGE, GREY = "#1d2530", "#0b5394", "#c9dcf0", "#e08214", "#7d8590"
LINES: list[dict[str, Any]] = [
    {"color": colour, "linestyle": dashes} for colour, dashes in [(BLUE, "-"), (ORANGE, "--"), (INK, ":"), (GREY, "-.")]
]
FIGURE_SIZE = (5.2, 3.5)
FEW_POINTS = 30
MANY_POINTS = 300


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
    spacing: dict[str, Any] = {"borderaxespad": 0.2, "columnspacing": 1.2}
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, frameon=False, fontsize=9, **spacing)


def require(fit: object, expected: type, what: str) -> None:
    if not isinstance(fit, expected):
        raise InputError(f"This plot is for {what}, not a {type(fit).__name__}.")


def dots(count: int) -> dict[str, Any]:
    """Marker settings that stay legible, and keep a file small, from one point to thousands."""
    size = 6 if count < FEW_POINTS else 4 if count < MANY_POINTS else 2
    return {"markersize": size, "linestyle": "none", "rasterized": count > MANY_POINTS}


def guide(ax: Axes, x: float) -> None:
    """A thin dotted line at a value to compare with."""
    ax.axvline(x, color=GREY, linewidth=0.8, linestyle=":")


def band(ax: Axes, x: ArrayLike, lower: ArrayLike, upper: ArrayLike, **style: Any) -> None:
    """Shade between limits."""
    usual: dict[str, Any] = {"color": PALE_BLUE, "linewidth": 0, "label": "95% interval"}
    ax.fill_between(x, lower, upper, **usual | style)


def draw_agreement(ax: Axes, expected: Floats, found: Floats) -> Axes:
    """Points, and the line on which they would agree."""
    ends = [min(expected.min(), found.min()), max(expected.max(), found.max())]
    ax.plot(ends, ends, color=BLUE, linewidth=1)
    ax.plot(expected, found, marker="o", color=INK, **dots(len(found)))
    return ax


def draw_quantiles(scores: Floats, ax: Axes | None) -> Axes:
    """z scores against a standard normal's quantiles, with each one's 95% limits."""
    count = len(scores)
    expected = ndtri((np.arange(count) + 0.5) / count)
    ax = prepared(ax, "Expected if the model is right (z)", "Observed (z)")
    ranks = np.unique(np.linspace(1, count, 100).astype(int))
    band(ax, expected[ranks - 1], *(ndtri(betaincinv(ranks, count + 1 - ranks, level)) for level in (0.025, 0.975)))
    return draw_agreement(ax, expected, np.sort(scores))
