"""Plots of the recipe's checks."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayesmr.arrays import Z_95
from bayesmr.errors import InputError
from bayesmr.heritability.recipe.results import Recipe
from bayesmr.inference.results import Result
from bayesmr.report.drawing import BLUE, GREY, INK, ORANGE, dots, legend, plain, prepared, require

_WHAT = "a result of run_recipe"


def plot_ladder(fit: Result, ax: Axes | None = None) -> Axes:
    """Heritability as SNPs with missing calls are removed (Lee 2011, Tables 2-5), scaled up for what fewer SNPs tag.

    Calls that are missing at random leave it level. The bars are 95% limits of its distance from the dashed line.

    Parameters
    ----------
    fit
        A result of `run_recipe`.
    ax
        Where to draw. By default, in a new figure.

    Returns
    -------
    Axes
        The axes drawn on.

    Examples
    --------
    >>> cohort = bmr.simulate.simulate_cohort(300, 1100, prevalence=0.1, missing=0.004, random_seed=1)
    >>> fit = bmr.run_recipe(cohort.genotypes, cohort.phenotype, prevalence=0.1, pcs=0, mle=True)
    >>> ax = bmr.plot_ladder(fit)
    """
    require(fit, Recipe, _WHAT)
    table, scale = fit.tables["ladder"], "h2 on the 0/1 scale" if "cases" in fit.details else "h2"
    if rescaled := "tagged" in table:
        table = table.assign(h2=table.h2 / table.tagged, h2_se=table.gap_se / table.tagged)
    ax = prepared(ax, "Most missing calls in a SNP", f"{scale}, rescaled" if rescaled else scale)
    styles = [(-0.06, BLUE, "o"), (0.06, ORANGE, "s")]
    by_maf = table.reindex(columns=["h2", "h2_se"]).groupby("maf")
    for (maf, rungs), (shift, colour, marker) in zip(by_maf, styles, strict=False):
        places, label = np.arange(len(rungs)), f"MAF over {maf:g}"
        ax.errorbar(places + shift, rungs.h2, Z_95 * rungs.h2_se, color=colour, marker=marker, label=label)
        ax.set_xticks(places, list(map(str, rungs.index.get_level_values("most_missing"))))
    if rescaled:
        ax.axhline((table.h2_expected / table.tagged).median(), color=GREY, ls="--", linewidth=1, label="All SNPs")
    ax.set_ylim(min(0, ax.get_ylim()[0]), 1.1 * ax.get_ylim()[1])
    legend(ax)
    return ax


def plot_components(fit: Result, ax: Axes | None = None, *, first: int = 1) -> Axes:
    """People on two principal components: cases, controls, and any batch that looks heritable.

    Parameters
    ----------
    fit
        A result of `run_recipe`.
    ax
        Where to draw. By default, in a new figure.
    first
        The component along the bottom, from 1 to 3. The next is up the side.

    Returns
    -------
    Axes
        The axes drawn on.

    Examples
    --------
    >>> cohort = bmr.simulate.simulate_cohort(200, 400, prevalence=0.1, random_seed=1)
    >>> fit = bmr.run_recipe(cohort.genotypes, cohort.phenotype, prevalence=0.1, pcs=2, mle=True)
    >>> ax = bmr.plot_components(fit)
    """
    require(fit, Recipe, _WHAT)
    across, up = f"PC{first}", f"PC{first + 1}"
    if not {across, up} <= set(fit.tables.get("components", ())):
        raise InputError(f"This fit has no {across} and {up} to plot. A new run of the recipe keeps PC1 to PC4.")
    table, ax = fit.tables["components"], prepared(ax, f"{across}, in SDs", f"{up}, in SDs")
    styles = {"controls": (BLUE, "o"), "everyone": (BLUE, "o"), "cases": (ORANGE, "^")}
    for group in sorted(set(table["group"]), key=lambda name: (name not in styles, name == "cases")):
        (colour, marker), people = styles.get(group, (INK, "x")), table[table["group"] == group]
        shown: dict[str, Any] = dots(len(table)) | {
            "color": colour,
            "marker": marker,
            "alpha": 0.6,
            "label": plain(group, 24),
        }
        ax.plot(people[across], people[up], **shown)
    legend(ax, markerscale=5 / dots(len(table))["markersize"])
    return ax
