"""Plots of a heritability result. Each takes and returns matplotlib axes."""

from statistics import NormalDist

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from bayesmr.arrays import HALF_CHI_SQUARE_95, Floats
from bayesmr.errors import InputError, check_choice
from bayesmr.inference.results import Posterior, Result
from bayesmr.report.drawing import BLUE, INK, LINES, ORANGE, band, guide, intervals, legend, plain, prepared, tall
from bayesmr.report.plots import smooth_density

_SCALES = {"h2_liability": "Liability", "h2_liability_lee": "Liability by eq. 23", "h2": "Observed scale"}


def _table(fit: Result, name: str, needs: str) -> pd.DataFrame:
    if name not in fit.tables:
        raise InputError(f"This plot needs {needs}.")
    return fit.tables[name]


def heritability_draws(fit: Posterior) -> dict[str, Floats]:
    """By scale or trait, but for any that an extended model holds fixed."""
    curves = {label: fit.draws[name] for name, label in _SCALES.items() if name in fit.draws.values}
    if "traits" in fit.details:
        by_trait = fit.draws.values.get("heritability", fit.draws["h2"])
        curves = {plain(trait): by_trait[..., side] for side, trait in enumerate(fit.details["traits"])}
    return {label: draws for label, draws in curves.items() if np.ptp(draws)}


def plot_heritability(fit: Result, ax: Axes | None = None) -> Axes:
    """The posterior of heritability on each scale; for REML, the profile likelihood with its 95% cut.

    Parameters
    ----------
    fit
        A posterior or MLE of `AnimalModel`, or a posterior of `PartitionModel`.
    ax
        Where to draw. By default, in a new figure.

    Returns
    -------
    Axes
        The axes drawn on.

    Examples
    --------
    >>> cohort = bmr.simulate.simulate_cohort(200, 400, random_seed=1)
    >>> fit = bmr.AnimalModel(bmr.compute_grm(cohort.genotypes), cohort.phenotype).mle()
    >>> ax = bmr.plot_heritability(fit)
    """
    if isinstance(fit, Posterior) and "h2" in fit.draws.values:
        if not (curves := heritability_draws(fit)):
            raise InputError("h2 is the same in every draw, so there is nothing to plot.")
        ax = prepared(ax, "Heritability", "Posterior density")
        for (label, draws), style in zip(curves.items(), LINES, strict=False):
            ax.plot(*smooth_density(draws), label=label, **style)
        ax.set(xlim=(0, max(1, ax.get_xlim()[1])), ylim=(0, None), yticks=[])
        if len(curves) > 1:
            legend(ax)
        return ax
    profile = _table(fit, "likelihood", "a heritability fit with one GRM").query("log_likelihood > -10")
    label = "Heritability on the observed scale" if "cases" in fit.details else "Heritability"
    ax = prepared(ax, label, "Log likelihood, less its maximum")
    ax.plot(profile["h2"], profile["log_likelihood"], color=BLUE, label="REML profile")
    ax.axhline(-HALF_CHI_SQUARE_95, color=ORANGE, linestyle="--", label="95% cut")
    legend(ax)
    return ax


def plot_liability(fit: Result, ax: Axes | None = None) -> Axes:
    """Liability in the population, and in a sample with cases oversampled (Lee 2011, Figures 1 and 2).

    Parameters
    ----------
    fit
        The heritability of a disease, fitted with a ``prevalence``.
    ax
        Where to draw. By default, in a new figure.

    Returns
    -------
    Axes
        The axes drawn on.

    Examples
    --------
    >>> cohort = bmr.simulate.simulate_cohort(200, 400, prevalence=0.1, random_seed=1)
    >>> fit = bmr.AnimalModel(bmr.compute_grm(cohort.genotypes), cohort.phenotype, prevalence=0.1).mle()
    >>> ax = bmr.plot_liability(fit)
    """
    _table(fit, "prevalence_sensitivity", "a disease with a prevalence")
    prevalence, share = fit.details["prevalence"], fit.details["case_share"]
    threshold = NormalDist().inv_cdf(1 - prevalence)
    ax = prepared(ax, "Liability, in population SDs", "Density")
    liability = np.sort([*np.linspace(-3.5, max(3.5, threshold + 1.5), 200), threshold - 1e-9, threshold + 1e-9])
    density, is_case = np.exp(-0.5 * liability**2) / np.sqrt(2 * np.pi), liability > threshold
    sampled = density * np.where(is_case, share / prevalence, (1 - share) / (1 - prevalence))
    band(ax, liability, sampled, 0, where=~is_case, label=f"Controls ({1 - share:.0%})")
    band(ax, liability, sampled, 0, where=is_case, color=ORANGE, label=f"Cases ({share:.0%})")
    ax.plot(liability, density, color=INK, label="Population")
    ax.axvline(threshold, color=INK, linewidth=0.8, linestyle=":")
    label = f"prevalence {100 * prevalence:.3g}% "
    ax.annotate(label, (threshold, 0.95), xycoords=("data", "axes fraction"), ha="right", fontsize=9)
    ax.set(ylim=(0, 1.12 * max(sampled.max(), density.max())), yticks=[])
    legend(ax)
    return ax


def plot_prevalence(fit: Result, ax: Axes | None = None) -> Axes:
    """Liability heritability had the prevalence been other than stated.

    Parameters
    ----------
    fit
        The heritability of a disease, fitted with a ``prevalence``.
    ax
        Where to draw. By default, in a new figure.

    Returns
    -------
    Axes
        The axes drawn on.

    Examples
    --------
    >>> cohort = bmr.simulate.simulate_cohort(200, 400, prevalence=0.1, random_seed=1)
    >>> fit = bmr.AnimalModel(bmr.compute_grm(cohort.genotypes), cohort.phenotype, prevalence=0.1).mle()
    >>> ax = bmr.plot_prevalence(fit)
    """
    table = _table(fit, "prevalence_sensitivity", "a disease with a prevalence")
    ax = prepared(ax, "Prevalence (%)", "Heritability of liability")
    percent = 100 * table.index.to_numpy()
    band(ax, percent, table["lower"], table["upper"])
    ax.plot(percent, table["h2_liability"], color=BLUE, marker="o", label="Recommended")
    ax.plot(percent, table["h2_liability_lee"], color=ORANGE, linestyle="--", marker="s", label="Eq. 23")
    guide(ax, 100 * fit.details["prevalence"])
    ax.set(xscale="log", ylim=(min(0, ax.get_ylim()[0]), None))
    ax.set_xticks(percent, [f"{value:.2g}" for value in percent])
    ax.xaxis.set_minor_locator(NullLocator())
    legend(ax)
    return ax


def plot_grm(fit: Result, ax: Axes | None = None, *, part: str = "off-diagonal") -> Axes:
    """Histograms of the GRM's ``"off-diagonal"`` or ``"diagonal"`` entries, within and between groups.

    Parameters
    ----------
    fit
        A heritability fit that was made from a GRM.
    ax
        Where to draw. By default, in a new figure.
    part
        ``"off-diagonal"`` for pairs of people, or ``"diagonal"`` for each person with themselves.

    Returns
    -------
    Axes
        The axes drawn on.

    Examples
    --------
    >>> cohort = bmr.simulate.simulate_cohort(200, 400, random_seed=1)
    >>> fit = bmr.AnimalModel(bmr.compute_grm(cohort.genotypes), cohort.phenotype).mle()
    >>> ax = bmr.plot_grm(fit, part="diagonal")
    """
    check_choice("part", part, ["off-diagonal", "diagonal"])
    table = _table(fit, "grm_histograms", "a fit made from a GRM").query("part == @part")
    ax = prepared(ax, "Relationship between two people" if part != "diagonal" else "Relationship with oneself", "Share")
    for (group, bins), style in zip(table.groupby("group", sort=False), LINES, strict=False):
        edges = [*bins["left"], bins["right"].iloc[-1]]
        ax.stairs(bins["share"], edges, linewidth=1.3, label=plain(group, 20), **style)
    legend(ax)
    return ax


def plot_partition(fit: Result, ax: Axes | None = None) -> Axes:
    """Each GRM's heritability, beside what its share of the SNPs would give it.

    Parameters
    ----------
    fit
        A posterior or MLE of `PartitionModel`.
    ax
        Where to draw. By default, in a new figure.

    Returns
    -------
    Axes
        The axes drawn on.

    Examples
    --------
    >>> cohort = bmr.simulate.simulate_cohort(200, 400, random_seed=1)
    >>> grms = bmr.partition_grms(cohort.genotypes, ["first"] * 200 + ["second"] * 200)
    >>> fit = bmr.PartitionModel(grms, cohort.phenotype).mle()
    >>> ax = bmr.plot_partition(fit)
    """
    table = _table(fit, "partition", "a fit with several GRMs")
    name = "h2_liability" if "h2_liability" in fit.estimates.index else "h2"
    table = table.loc[name]
    ax = tall(ax, len(table), "Heritability" if name == "h2" else "Heritability of liability")
    intervals(ax, table, list(table.index), label="Estimate")
    if table["snps"].notna().all():
        expected = fit.estimates["estimate"][name] * table["snps"] / table["snps"].sum()
        ax.plot(expected, range(len(table)), linestyle="none", marker="X", color=ORANGE, label="In proportion to SNPs")
    guide(ax, 0)
    legend(ax)
    return ax


def plot_dependence(fit: Result, ax: Axes | None = None) -> Axes:
    """The enrichment of each quarter of the SNPs, by minor allele frequency and by LD score, with 95% intervals.

    Parameters
    ----------
    fit
        A posterior of `AnimalModel` that learned its weights from genotypes.
    ax
        Where to draw. By default, in a new figure.

    Returns
    -------
    Axes
        The axes drawn on.

    Examples
    --------
    >>> cohort = bmr.simulate.simulate_cohort(200, 400, random_seed=1)
    >>> ax = bmr.plot_dependence(bmr.AnimalModel(cohort.genotypes, cohort.phenotype).sample())
    """
    table = _table(fit, "dependence", "a posterior from genotypes, with learned weights")
    ax = prepared(ax, "Quarter of the SNPs", "Enrichment")
    styles = {"maf": ("By minor allele frequency", -0.06, BLUE, "o"), "ld_score": ("By LD score", 0.06, ORANGE, "s")}
    for name, (label, shift, colour, marker) in styles.items():
        part = table.loc[name]
        errors = abs(part[["lower", "upper"]].to_numpy().T - part["estimate"].to_numpy())
        ax.errorbar(np.arange(len(part)) + shift, part["estimate"], errors, color=colour, marker=marker, label=label)
    ax.axhline(1, color=INK, linewidth=0.8, linestyle=":")
    ax.set_xticks(range(4), ["Lowest", "Second", "Third", "Highest"])
    legend(ax)
    return ax
