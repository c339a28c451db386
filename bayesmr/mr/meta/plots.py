"""Plots of a meta-analysis. Each takes and returns matplotlib axes."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from bayesmr.mr.meta.arrays import StudyArrays
from bayesmr.mr.meta.results import MetaResult
from bayesmr.mr.plots import effect_label
from bayesmr.report import drawing
from bayesmr.report.drawing import BLUE, GREY, INK, ORANGE, PALE_BLUE, intervals, legend, plain, require, tall


def plot_studies(fit: MetaResult, ax: Axes | None = None) -> Axes:
    """Each study's own IVW and its shrunken effect, above the overall effect and the prediction interval.

    Parameters
    ----------
    fit
        A posterior or MLE of `MultiStudyModel`.
    ax
        Where to draw. By default, in a new figure.

    Returns
    -------
    Axes
        The axes drawn on.

    Examples
    --------
    >>> fit = bmr.MultiStudyModel(bmr.simulate.study_data(variants=5, studies=4, random_seed=1)).mle()
    >>> ax = bmr.plot_studies(fit)
    """
    require(fit, MetaResult, "a meta-analysis")
    studies = fit.studies().dropna(subset="estimate")
    own = studies[["ivw", "ivw_lower", "ivw_upper"]].set_axis(["estimate", "lower", "upper"], axis=1)
    pooled = fit.estimates.filter(["effect", "new_study_effect"], axis=0)
    rows = pd.concat([studies, pooled])
    labels = [*studies.index, "Overall", "A new study"][: len(rows)]
    ax = tall(ax, len(rows), effect_label(fit))
    drawing.guide(ax, 0)
    ax.axvline(pooled["estimate"].iloc[0], color=BLUE, linewidth=0.8)
    intervals(ax, own, shift=-0.18, color=GREY, markerfacecolor="white", label="Study alone")
    intervals(ax, studies, shift=0.18, label="Shrunken")
    intervals(ax, rows * np.nan, labels)
    intervals(ax, pooled, shift=len(studies), color=INK, marker="D")
    drawing.frame_intervals(ax, pd.concat([own, studies]), 0, *pooled[["lower", "upper"]].to_numpy().ravel())
    legend(ax)
    return ax


def plot_study_data(fit: MetaResult, ax: Axes | None = None) -> Axes:
    """Which study has which estimates of each variant.

    Parameters
    ----------
    fit
        A posterior or MLE of `MultiStudyModel`.
    ax
        Where to draw. By default, in a new figure.

    Returns
    -------
    Axes
        The axes drawn on.

    Examples
    --------
    >>> fit = bmr.MultiStudyModel(bmr.simulate.study_data(variants=5, studies=4, random_seed=1)).mle()
    >>> ax = bmr.plot_study_data(fit)
    """
    require(fit, MetaResult, "a meta-analysis")
    grid, studies, variants = StudyArrays.of(fit.data), fit.data.studies, fit.data.variants
    ax = tall(ax, len(studies) + 3, "Variants")
    colours = {"Neither": "white", "Exposure only": PALE_BLUE, "Outcome only": ORANGE, "Both": BLUE}
    has = np.isfinite(grid.x) + 2 * np.isfinite(grid.y)
    ax.imshow(has, cmap=ListedColormap(list(colours.values())), vmin=0, vmax=3, aspect="auto", interpolation="none")
    for axis, names, most in [
        (ax.xaxis, variants, drawing.MOST_LABELS // 2),
        (ax.yaxis, studies, drawing.MOST_INTERVALS),
    ]:
        shown = names if len(names) <= most else []
        axis.set_ticks(range(len(shown)), [plain(name, 16) for name in shown], fontsize=8)
    ax.tick_params(axis="x", rotation=90)
    for label, colour in colours.items():
        ax.bar(np.nan, 0, color=colour, edgecolor=GREY, label=label)
    legend(ax, 2)
    return ax
