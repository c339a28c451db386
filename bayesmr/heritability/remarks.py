"""What a heritability estimate means, and when to doubt it, in words."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import binom, chdtrc

from bayesmr.arrays import Floats
from bayesmr.errors import counted
from bayesmr.formatting import figure
from bayesmr.heritability.cohort.cohort import AnalysedTrait, Sample
from bayesmr.heritability.liability.disease import Disease

UNIDENTIFIED_SE = 100.0
UNIDENTIFIED = "h2 is not identified: everyone is equally related in this GRM, so genes can't be told from environment"
_IMPRECISE_SE = 0.25
_FAR_OUT = 1.25  # Times the width of the central 98%, beyond it: 8 SDs from the mean of a normal trait.


def likelihood_ratio_test(ratio: float, variances: int = 1) -> dict[str, Any]:
    """The test that variances are zero, their boundary: a binomial mixture of chi-squares (Self and Liang 1987).

    For one variance that is the paper's 50:50 mixture of zero and chi-squared(1).
    """
    ratio, degrees = max(ratio, 0.0), np.arange(1, variances + 1)
    p_value = float(binom(variances, degrees) @ chdtrc(degrees, ratio)) / 2**variances
    return {"likelihood_ratio": ratio, "degrees_of_freedom": variances, "p_value": p_value}


def ratio_note(test: dict[str, Any]) -> str:
    return f"Likelihood ratio against h2 = 0: {test['likelihood_ratio']:.2f} ({p_text(test['p_value'])})."


def p_text(p_value: float) -> str:
    return "p < 1e-300" if p_value < 1e-300 else f"p = {p_value:.2g}"


def trait_details(observed: AnalysedTrait, disease: Disease | None) -> dict[str, Any]:
    scale = "liability" if disease else "observed" if len(np.unique(observed.values)) == 2 else "quantitative"
    details: dict[str, Any] = {"trait": observed.name, "scale": scale, "covariates": observed.sample.design.names[1:]}
    details |= {"adjusted": True} if observed.sample.cohort.adjust else {}
    if observed.binary:
        cases = int(observed.values.sum())
        details |= {"cases": cases, "controls": len(observed) - cases, "case_share": cases / len(observed)}
    return details | (disease.details() if disease else {})


def title(what: str, details: dict[str, Any], people: int) -> str:
    split = f" ({details['cases']:,} cases, {details['controls']:,} controls)" if "cases" in details else ""
    return f"{what} of {details['trait']}: {people:,} people{split}"


def headline(estimates: pd.DataFrame, details: dict[str, Any], interval: str) -> str:
    """The answer in a sentence. ``interval`` is "credible" or "confidence"."""
    if details.get("null_se", 0) > UNIDENTIFIED_SE:
        return f"The heritability of {details['trait']} is not identified by this GRM: the posterior is the prior."
    row = estimates.loc["h2_liability" if details["scale"] == "liability" else "h2"]
    scale = {"quantitative": "", "observed": " on the observed 0/1 scale"}.get(details["scale"])
    if scale is None:
        scale = f" on the liability scale, at a prevalence of {100 * details['prevalence']:.3g}%,"
    answer = (
        f"The SNP heritability of {details['trait']}{scale} is {row.estimate:.3f} (95% {interval} interval "
        f"{row.lower:.3f} to {row.upper:.3f})"
    )
    if details.get("p_value", 0) > 0.05:
        return f"{answer}: no evidence that it is above zero ({p_text(details['p_value'])})."
    return f"{answer}."


def trait_notes(observed: AnalysedTrait, disease: Disease | None, details: dict[str, Any]) -> list[str]:
    notes = disease.notes() if disease else []
    if details["scale"] == "observed":
        notes.append(
            f"{observed.name} has two values and no prevalence was given, so h2 is on the observed 0/1 scale, which "
            "depends on the share of cases. Give the prevalence (--prevalence) for the liability scale."
        )
    if count := len(details["covariates"]):
        notes.append(f"h2 is a share of the variance that is left after {counted(count, 'covariate')}.")
    return [*notes, *observed.notes]


def trait_warnings(observed: AnalysedTrait, disease: Disease | None) -> list[str]:
    return [
        *observed.reading_warnings,
        *observed.sample.design.warnings,
        *(disease.warnings() if disease else []),
        *outlier_warnings(observed.name, observed.values),
        *relative_warnings(observed.sample, liability=disease is not None),
    ]


def outlier_warnings(name: str, values: Floats) -> list[str]:
    """The person isn't named, since reports are shared."""
    extreme = values[np.argmax(np.abs(values - np.median(values)))]
    lower, upper = np.quantile(values[values != extreme], [0.01, 0.99])
    common = np.mean(values == extreme) > 0.1
    if common or upper == lower or max(extreme - upper, lower - extreme) <= _FAR_OUT * (upper - lower):
        return []
    return [
        f"Someone has {name} = {extreme:g}, where 98% of other values lie between {figure(lower)} and {figure(upper)}. "
        "Such values can swamp the estimate: check for a code that means missing, or transform the trait."
    ]


def relative_warnings(sample: Sample, *, liability: bool = False) -> list[str]:
    if not sample.close_pairs or sample.close_pairs <= 0.005 * len(sample.people):
        return []
    further = " The liability scale also assumes distant relatives." if liability else ""
    return [
        f"The sample has {counted(sample.close_pairs, 'pair')} of close relatives, so h2 also reflects untyped "
        f"variants and shared environment.{further} For SNP heritability, prune them with bayesmr qc."
    ]


def precision_warnings(null_se: float, h2: Floats, highest: float) -> list[str]:
    """``h2`` is its row of estimates, and ``highest`` the most that the model allowed."""
    estimate, se = h2[:2]
    if null_se > UNIDENTIFIED_SE:
        return [f"{UNIDENTIFIED} and the posterior is the prior. Check that it is the right GRM."]
    if null_se > _IMPRECISE_SE:
        return [
            f"These people say little about h2: their relationships alone forecast a standard error of {null_se:.2f}. "
            "It falls in proportion to the number of people."
        ]
    if highest < 0.99 and estimate > highest - 4 * se:
        return [
            f"This GRM is indefinite and allows no h2 above {highest:.3g}, which may hold the estimate down. Remove "
            "people and SNPs with many missing calls (bayesmr qc), and compute it again."
        ]
    if estimate > highest - 1.5 * se:
        return [
            f"h2 is at or near its upper limit of {highest:.3g}, so only the lower end of its interval is "
            "informative. That is rarely genetic: look for confounding by batch, ancestry or shared environment."
        ]
    return []
