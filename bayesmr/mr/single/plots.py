"""Plots of a single-study MR result. Each takes and returns matplotlib axes."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayesmr.arrays import Z_95
from bayesmr.errors import InputError
from bayesmr.mr.plots import effect_label
from bayesmr.mr.single.results import MRPosterior, MRResult
from bayesmr.report import drawing
from bayesmr.report.drawing import BLUE, GREY, INK, ORANGE, band, dots, guide, legend, plain, prepared, require, tall

_SINGLE = "a single-study MR result"


def _line_label(fit: MRResult) -> str:
    return "The effect alone, without added terms" if fit.extension else "This fit"


def plot_scatter(fit: MRResult, ax: Axes | None = None) -> Axes:
    """Each variant's two associations with 95% limits, and the fitted line with its band (Burgess 2013, Figure 1).

    Parameters
    ----------
    fit
        A posterior or MLE of `MRModel`.
    ax
        Where to draw. By default, in a new figure.

    Returns
    -------
    Axes
        The axes drawn on.

    Examples
    --------
    >>> fit = bmr.MRModel(bmr.simulate.ldl_and_coronary_disease()).mle()
    >>> ax = bmr.plot_scatter(fit)
    """
    require(fit, MRResult, _SINGLE)
    scale, variants, effect = fit.scale, fit.variants(), fit.estimates.loc["effect"]
    ax = prepared(ax, f"Association with {plain(scale.exposure, 40)}", f"Association with {plain(scale.outcome, 26)}")
    x, sx, y, sy = fit.data.arrays
    x, y, count = np.abs(x), np.where(x < 0, -y, y), len(x)
    if count <= drawing.MANY_POINTS:
        bars: dict[str, Any] = {"color": GREY, "linewidth": 0.9 if count < drawing.FEW_POINTS else 0.4, "zorder": 1}
        ax.hlines(y, x - Z_95 * sx, x + Z_95 * sx, **bars)
        ax.vlines(x, y - Z_95 * sy, y + Z_95 * sy, **bars)
    invalid = (variants["p_invalid"] > 0.5).to_numpy() if "p_invalid" in variants else np.zeros(count, dtype=bool)
    ax.plot(x[~invalid], y[~invalid], marker="o", color=INK if count <= drawing.MANY_POINTS else GREY, **dots(count))
    if invalid.any():
        ax.plot(x[invalid], y[invalid], marker="X", color=ORANGE, label="Likely invalid", **dots(min(count, 100) // 4))
    named = np.arange(count) if count <= 8 else np.flatnonzero(invalid & (invalid.sum() <= 5))
    # Neighbours are named at opposite ends of their bars, so that the names don't collide.
    for side, k in zip(cycle([-1, 1]), named[np.argsort(x[named])]):
        place: dict[str, Any] = {"ha": "center", "va": "bottom" if side > 0 else "top", "fontsize": 8}
        ax.text(x[k], y[k] + side * 2.05 * sy[k], plain(variants.index[k], 18), **place)
    ax.margins(y=0.1)
    line = np.array([0, 1.05 * np.max(x + Z_95 * sx)])
    ax.axhline(0, color=GREY, linewidth=0.8, linestyle=":")
    ax.plot(line, effect.estimate * line, color=BLUE, label=_line_label(fit))
    ax.set(xlim=line, ylim=ax.get_ylim())
    if np.isfinite([effect.lower, effect.upper]).all():
        band(ax, line, effect.lower * line, effect.upper * line, zorder=0)
    legend(ax)
    return ax


def plot_forest(fit: MRResult, ax: Axes | None = None) -> Axes:
    """Wald ratios with Fieller's limits, in order of size, against the fit; of many, the 60 most precise.

    Parameters
    ----------
    fit
        A posterior or MLE of `MRModel`.
    ax
        Where to draw. By default, in a new figure.

    Returns
    -------
    Axes
        The axes drawn on.

    Examples
    --------
    >>> fit = bmr.MRModel(bmr.simulate.ldl_and_coronary_disease()).mle()
    >>> ax = bmr.plot_forest(fit)
    """
    require(fit, MRResult, _SINGLE)
    ratios = fit.variants().rename(columns={"ratio": "estimate", "ratio_lower": "lower", "ratio_upper": "upper"})
    ratios = ratios.nsmallest(drawing.MOST_INTERVALS, "ratio_se").sort_values("estimate")
    effect = fit.estimates.loc["effect"]
    ax = tall(ax, len(ratios), effect_label(fit))
    drawing.mark_estimate(ax, effect)
    drawing.intervals(ax, ratios, list(ratios.index), color=INK)
    ax.set_ylabel("" if len(ratios) == fit.n else f"The {len(ratios)} most precise of {fit.n:,} variants")
    drawing.frame_intervals(ax, ratios, 0, effect.lower, effect.upper)
    legend(ax)
    return ax


def plot_funnel(fit: MRResult, ax: Axes | None = None) -> Axes:
    """Ratios against their precision. Directional pleiotropy makes the funnel lopsided.

    Parameters
    ----------
    fit
        A posterior or MLE of `MRModel`.
    ax
        Where to draw. By default, in a new figure.

    Returns
    -------
    Axes
        The axes drawn on.

    Examples
    --------
    >>> fit = bmr.MRModel(bmr.simulate.ldl_and_coronary_disease()).mle()
    >>> ax = bmr.plot_funnel(fit)
    """
    require(fit, MRResult, _SINGLE)
    ratios, effect = fit.variants(), fit.estimates.loc["effect"]
    ax = prepared(ax, effect_label(fit), "Precision (1 / SE of the ratio)")
    precision = 1 / ratios["ratio_se"]
    levels = np.linspace(0.02, 1.08, 80) * precision.max()
    lower, upper = effect.estimate - Z_95 / levels, effect.estimate + Z_95 / levels
    ax.fill_betweenx(levels, lower, upper, color=drawing.PALE_BLUE, linewidth=0, label="95% if valid")
    ax.axvline(effect.estimate, color=BLUE, linewidth=1, label=_line_label(fit))
    ax.plot(ratios["ratio"], precision, marker="o", color=INK, **dots(len(ratios)))
    shown = precision >= precision.quantile(0.1 if len(ratios) < 100 else 0.5) if len(ratios) > 10 else precision > 0
    margin = 1.1 * max((ratios["ratio"][shown] - effect.estimate).abs().max(), 2.5 / precision.median())
    ax.set(xlim=(effect.estimate - margin, effect.estimate + margin), ylim=(0, levels[-1]))
    legend(ax)
    return ax


def plot_rho_sweep(fit: MRResult, ax: Axes | None = None) -> Axes:
    """The MLE and its profile interval for other degrees of sample overlap.

    Parameters
    ----------
    fit
        A posterior or MLE of `MRModel`.
    ax
        Where to draw. By default, in a new figure.

    Returns
    -------
    Axes
        The axes drawn on.

    Examples
    --------
    >>> fit = bmr.MRModel(bmr.simulate.ldl_and_coronary_disease()).mle()
    >>> ax = bmr.plot_rho_sweep(fit)
    """
    require(fit, MRResult, _SINGLE)
    sweep = fit.rho_sweep().replace([np.inf, -np.inf], np.nan)
    ax = prepared(ax, "Correlation of the two estimates' errors (rho)", effect_label(fit))
    band(ax, sweep.index, sweep["lower"], sweep["upper"])
    ax.plot(sweep.index, sweep["estimate"], color=BLUE, marker="o", label="MLE")
    ax.axvline(float(fit.data.rho.mean()), color=ORANGE, linestyle="--", label="rho used")
    legend(ax)
    return ax


def plot_invalid(fit: MRPosterior, ax: Axes | None = None) -> Axes:
    """The 15 variants most likely to be invalid, under the robust model.

    Parameters
    ----------
    fit
        A posterior of `MRModel` with pleiotropy ``"robust"``.
    ax
        Where to draw. By default, in a new figure.

    Returns
    -------
    Axes
        The axes drawn on.

    Examples
    --------
    >>> fit = bmr.MRModel(bmr.simulate.ldl_and_coronary_disease()).sample()
    >>> ax = bmr.plot_invalid(fit)
    """
    if not isinstance(fit, MRPosterior) or fit.details["pleiotropy"] != "robust":
        raise InputError("Only a single-study posterior with pleiotropy 'robust' says which variants are invalid.")
    fit._require_unextended("Each variant's probability of being invalid")
    top = fit.variants()["p_invalid"].nlargest(15)
    ax = tall(ax, len(top), "Probability of being invalid")
    drawing.intervals(ax, top.to_frame("estimate").assign(lower=0.0, upper=top), list(top.index))
    guide(ax, 0.5)
    ax.set_xlim(0, 1.03)
    return ax
