"""What a genetic correlation says of its diseases: how they were sampled, and what was assumed."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesmr.errors import figure
from bayesmr.heritability.bivariate.arrays import UNIDENTIFIED
from bayesmr.heritability.bivariate.pair import Pair
from bayesmr.heritability.bivariate.regression import PairRegression
from bayesmr.heritability.liability.disease import Disease
from bayesmr.heritability.results import UNIDENTIFIED_SE
from bayesmr.inference.verdict import Finding

_FAR_BEYOND = 3
"""Standard errors by which a heritability may pass its limit."""
_MOSTLY = 0.5
_MAYBE_OVERSAMPLED, _CORRELATED = 0.2, 0.1
"""A share of cases, and a correlation between the traits, at which oversampling them would move rg."""


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def details(regression: PairRegression) -> dict[str, Any]:
    recruitment, traits = regression.recruitment, regression.pair.traits
    found = {
        "prevalences": list(recruitment.prevalences),
        "prevalence_priors": [prior and prior.text(6) for prior in recruitment.priors],
        "prevalences_assumed": recruitment.assumed,
        "case_counts": [int(trait.values.sum()) if trait.binary else None for trait in traits],
        "pcgc": regression.slopes.estimates.tolist(),
        "pcgc_covariance": regression.slopes.covariance.tolist(),
    }
    return found | ({"liability_correlation": regression.correlation[0]} if regression.pair.overlap else {})


def notes(regression: PairRegression) -> list[str]:
    recruitment, found = regression.recruitment, []
    for side in regression.liabilities.risks:
        trait, name = regression.pair.traits[side], regression.heritability_names[side]
        cases, prior = int(trait.values.sum()), recruitment.priors[side]
        prevalence = f"K ~ {prior}" if prior else _percent(recruitment.prevalences[side] or 0)
        scale = "observed 0/1 scale" if recruitment.assumed else f"liability scale, at a prevalence of {prevalence}"
        found.append(
            f"{trait.name} has {cases:,} cases and {len(trait.values) - cases:,} controls; {name} is on the {scale}."
        )
    if regression.pair.overlap:
        correlation, se = regression.correlation
        if regression.liabilities.correlation():
            found.append(f"In the population, the liabilities' correlation is {correlation:.2f} (SE {se:.2f}).")
        else:
            found.append(
                f"This design can't show the liabilities' correlation. It is taken as their genetic covariance, "
                f"{correlation:.2f}, give or take {se:g}, and the interval allows for that."
            )
    return found


def findings(regression: PairRegression) -> list[Finding]:
    recruitment, slopes, traits = regression.recruitment, regression.slopes, regression.pair.traits
    method = "comes from PCGC regression, which holds however cases and controls were sampled."
    found = [Finding("Sampling", "note", f"{recruitment.sign}, so rg {method}" if recruitment.sign else f"rg {method}")]
    errors = np.sqrt(slopes.covariance.diagonal())
    if errors.max() > UNIDENTIFIED_SE:
        return [*found, Finding("Identification", "failed", UNIDENTIFIED)]
    if recruitment.assumed:
        table = regression.other_prevalences
        shares = table.filter(like="prevalence").max(axis=1).map(_percent)
        rarer, commoner = (f"{table.rg.iloc[row]:.2f} at {shares.iloc[row]}" for row in (0, -1))
        moves = f" rg would be {rarer}, and {commoner}." if table.rg.notna().all() else ""
        text = f"None was given, so {shares[1]} is assumed.{moves}"
        found.append(Finding("Prevalence", "warning", f"{text} Give each disease's with --prevalence."))
    if regression.share_from_correlation > _MOSTLY and not regression.liabilities.correlation():
        text = (
            "rg rests more on the liabilities' correlation, which this design can't show, than on the genotypes. "
            "Both traits' values in cases and in controls would show it."
        )
        found.append(Finding("Sampling", "warning", text))
    for side, (trait, most) in enumerate(zip(traits, regression.scales["most_variance"], strict=True)):
        if slopes.estimates[side] - _FAR_BEYOND * errors[side] > most:
            text = (
                f"The SNPs tell more of {trait.name} than any heritability could: "
                f"{figure(slopes.estimates[side] / most)} times the limit. Check the prevalence, and whether cases "
                "differ from controls in ancestry or genotyping batch."
            )
            found.append(Finding("Heritability", "failed", text))
    for side, risk in regression.liabilities.risks.items():
        trait = traits[side]
        disease = Disease(trait.values, trait.design.basis, recruitment.prevalences[side] or 0, None, risk)
        found += [replace(each, text=f"For {trait.name}: {each.text}") for each in disease.findings()]
    return found


def observed_scale_notes(pair: Pair) -> list[str]:
    return [
        f"{trait.name} has two values, so h2_{number} is on the observed 0/1 scale. In a random sample rg is about the "
        "same on the liability scale; if cases were oversampled, give --prevalence."
        for number, trait in enumerate(pair.traits, 1)
        if trait.on_observed_scale
    ]


def unstated_sampling_findings(pair: Pair) -> list[Finding]:
    """Cases bring their values of the other trait with them, so oversampling them makes it follow their genes."""
    common = [trait.name for trait in pair.traits if trait.binary and trait.values.mean() > _MAYBE_OVERSAMPLED]
    if not common or abs(pair.phenotypic_correlation) < _CORRELATED:
        return []
    text = (
        f"This fit takes the sample as random. If cases of {' or '.join(common)} were oversampled, rg is biased, as "
        "the traits are correlated: give --prevalence. In a random sample, that is the share of cases."
    )
    return [Finding("Sampling", "warning", text)]
