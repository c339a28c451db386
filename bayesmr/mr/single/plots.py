"""Plots of a single-study MR result. Each takes and returns matplotlib axes."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayesmr.errors import InputError
from bayesmr.mr.classical import ivw
from bayesmr.mr.multivariable.results import MultivariableResult
from bayesmr.mr.results import EffectResult
from bayesmr.mr.single.results import MRPosterior, MRResult
from bayesmr.report.drawing import (
    BLUE,
    GREY,
    INK,
    MOST_LABELS,
    ORANGE,
    PALE_BLUE,
    dots,
    frame_intervals,
    intervals,
    legend,
    mark_estimate,
    plain,
    prepared,
    require,
    tall,
)

_SINGLE = "a single-study MR result"


def effect_label(fit: Any) -> str:
    scale = fit.data.scale
    return "Log odds ratio per unit of exposure" if scale.outcome_scale == "log-odds" else "Effect per unit of exposure"


def plot_scatter(fit: MRResult, ax: Axes | None = None) -> Axes:
    """Each variant's two associations with 95% limits, and the fitted line with its band (Burgess 2013, Figure 1)."""
    require(fit, MRResult, _SINGLE)
    scale, variants, effect = fit.scale, fit.variants(), fit.estimates.loc["effect"]
    ax = prepared(ax, f"Association with {plain(scale.exposure, 40)}", f"Association with {plain(scale.outcome, 26)}")
    x, sx, y, sy = fit.data.arrays
    x, y, count = np.abs(x), np.where(x < 0, -y, y), len(x)
    if count <= 300:
        bars: dict[str, Any] = {"color": GREY, "linewidth": 0.9 if count < 30 else 0.4, "zorder": 1}
        ax.hlines(y, x - 1.96 * sx, x + 1.96 * sx, **bars)
        ax.vlines(x, y - 1.96 * sy, y + 1.96 * sy, **bars)
    invalid = (variants["p_invalid"] > 0.5).to_numpy() if "p_invalid" in variants else np.zeros(count, dtype=bool)
    ax.plot(x[~invalid], y[~invalid], marker="o", color=INK if count <= 300 else GREY, **dots(count))
    if invalid.any():
        ax.plot(x[invalid], y[invalid], marker="X", color=ORANGE, label="Likely invalid", **dots(min(count, 100) // 4))
    named = np.arange(count) if count <= 8 else np.flatnonzero(invalid & (invalid.sum() <= 5))
    # Neighbours are named at opposite ends of their bars, so that the names don't collide.
    for side, k in zip(cycle([-1, 1]), named[np.argsort(x[named])]):
        place: dict[str, Any] = {"ha": "center", "va": "bottom" if side > 0 else "top", "fontsize": 8}
        ax.text(x[k], y[k] + side * 2.05 * sy[k], plain(variants.index[k], 18), **place)
    ax.margins(y=0.1)
    line = np.array([0, 1.05 * np.max(x + 1.96 * sx)])
    ax.axhline(0, color=GREY, linewidth=0.8, linestyle=":")
    ax.plot(line, effect.estimate * line, color=BLUE, label="This fit")
    ax.set(xlim=line, ylim=ax.get_ylim())
    if np.isfinite([effect.lower, effect.upper]).all():
        ax.fill_between(
            line, effect.lower * line, effect.upper * line, color=PALE_BLUE, linewidth=0, zorder=0, label="95% interval"
        )
    legend(ax)
    return ax


def plot_forest(fit: MRResult, ax: Axes | None = None) -> Axes:
    """Wald ratios with Fieller's limits, in order of size, against the fit; of many, the 60 most precise."""
    require(fit, MRResult, _SINGLE)
    ratios = fit.variants().rename(columns={"ratio": "estimate", "ratio_lower": "lower", "ratio_upper": "upper"})
    ratios, effect = ratios.nsmallest(2 * MOST_LABELS, "ratio_se").sort_values("estimate"), fit.estimates.loc["effect"]
    ax = tall(ax, len(ratios), effect_label(fit))
    mark_estimate(ax, effect)
    intervals(ax, ratios, list(ratios.index), color=INK)
    ax.set_ylabel("" if len(ratios) == fit.n else f"The {len(ratios)} most precise of {fit.n:,} variants")
    frame_intervals(ax, ratios, 0, effect.lower, effect.upper)
    legend(ax)
    return ax


def plot_funnel(fit: MRResult, ax: Axes | None = None) -> Axes:
    """Ratios against their precision. Directional pleiotropy makes the funnel lopsided."""
    require(fit, MRResult, _SINGLE)
    ratios, effect = fit.variants(), fit.estimates.loc["effect"]
    ax = prepared(ax, effect_label(fit), "Precision (1 / SE of the ratio)")
    precision = 1 / ratios["ratio_se"]
    levels = np.linspace(0.02, 1.08, 80) * precision.max()
    ax.fill_betweenx(
        levels,
        effect.estimate - 1.96 / levels,
        effect.estimate + 1.96 / levels,
        color=PALE_BLUE,
        linewidth=0,
        label="95% if valid",
    )
    ax.axvline(effect.estimate, color=BLUE, linewidth=1, label="This fit")
    ax.plot(ratios["ratio"], precision, marker="o", color=INK, **dots(len(ratios)))
    shown = precision >= precision.quantile(0.1 if len(ratios) < 100 else 0.5) if len(ratios) > 10 else precision > 0
    reach = 1.1 * max((ratios["ratio"][shown] - effect.estimate).abs().max(), 2.5 / precision.median())
    ax.set(xlim=(effect.estimate - reach, effect.estimate + reach), ylim=(0, levels[-1]))
    legend(ax)
    return ax


def plot_leave_one_out(fit: Any, ax: Axes | None = None) -> Axes:
    """The effect without each variant, by IVW; for a meta-analysis, without each study, by refitting."""
    require(fit, EffectResult, "a single-study MR result or a meta-analysis")
    table = fit.leave_one_out()
    if not isinstance(fit, MRResult):
        return draw_omissions(table, fit.estimates.loc["effect"], "All studies", effect_label(fit), ax)
    whole = ivw(fit.data)
    return draw_omissions(table, whole, "IVW with all", effect_label(fit), ax)


def draw_omissions(table: Any, whole: Any, label: str, xlabel: str, ax: Axes | None) -> Axes:
    """The 20 omissions that move the estimate most."""
    moved = table.iloc[np.sort(np.argsort(-(table["estimate"] - whole.estimate).abs().fillna(0).to_numpy())[:20])]
    ax = tall(ax, len(moved), xlabel)
    mark_estimate(ax, whole, label)
    intervals(ax, moved, list(moved.index), color=INK)
    frame_intervals(ax, moved, whole.lower, whole.upper)
    ax.set_ylabel("Without" if len(moved) == len(table) else f"Without (top 20 of {len(table):,})")
    legend(ax)
    return ax


def plot_rho_sweep(fit: MRResult, ax: Axes | None = None) -> Axes:
    """The MLE and its profile interval for other degrees of sample overlap."""
    require(fit, MRResult, _SINGLE)
    sweep = fit.rho_sweep().replace([np.inf, -np.inf], np.nan)
    ax = prepared(ax, "Correlation of the two estimates' errors (rho)", effect_label(fit))
    ax.fill_between(sweep.index, sweep["lower"], sweep["upper"], color=PALE_BLUE, linewidth=0, label="95% interval")
    ax.plot(sweep.index, sweep["estimate"], color=BLUE, marker="o", label="MLE")
    ax.axvline(float(fit.data.rho.mean()), color=ORANGE, linestyle="--", label="rho used")
    legend(ax)
    return ax


def plot_methods(fit: Any, ax: Axes | None = None) -> Axes:
    """This fit beside the classical estimators, for any kind of MR result."""
    require(fit, (EffectResult, MultivariableResult), "an MR result")
    table = fit.compare().dropna(subset="estimate")
    if table.index.nlevels > 1:
        table = table.loc[[row for name in fit.data.exposures for row in table.index if row[1] == name]]
        labels = [f"{name[:16]}: {method.removeprefix('Multivariable ')}" for method, name in table.index]
        own = ~table.index.get_level_values(0).str.startswith("Multi")
    else:
        labels, own = list(table.index), np.arange(len(table)) == 0
    ax = tall(ax, len(table), effect_label(fit))
    ax.axvline(0, color=GREY, linewidth=0.8, linestyle=":")
    intervals(ax, table.where(np.broadcast_to(~own[:, None], table.shape)), labels, color=INK, markerfacecolor="white")
    intervals(ax, table.where(np.broadcast_to(own[:, None], table.shape)), marker="D")
    frame_intervals(ax, table, 0, *table[own][["lower", "upper"]].to_numpy().ravel())
    return ax


def plot_invalid(fit: MRPosterior, ax: Axes | None = None) -> Axes:
    """The 15 variants most likely to be invalid, under the robust model."""
    if not isinstance(fit, MRPosterior) or fit.details["pleiotropy"] != "robust":
        raise InputError("Only a single-study posterior with pleiotropy 'robust' says which variants are invalid.")
    top = fit.variants()["p_invalid"].nlargest(15)
    ax = tall(ax, len(top), "Probability of being invalid")
    intervals(ax, top.to_frame("estimate").assign(lower=0.0, upper=top), list(top.index))
    ax.axvline(0.5, color=GREY, linewidth=0.8, linestyle=":")
    ax.set_xlim(0, 1.03)
    return ax
