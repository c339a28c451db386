"""What the bivariate model returns."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from bayesmr.arrays import Floats
from bayesmr.heritability import held_out
from bayesmr.heritability.bivariate.arrays import UNIDENTIFIED, BivariateArrays
from bayesmr.heritability.cohort.cohort import outlier_findings
from bayesmr.heritability.components.anchoring import approximation_findings
from bayesmr.heritability.results import MixedModelPosterior, p_text
from bayesmr.inference.results import MaximumLikelihood, Result, estimate_table, summarise
from bayesmr.inference.sampling import Draws
from bayesmr.inference.verdict import Finding, two_modes, unnamed

_CLEARLY_ABOVE_ZERO = 2
"""In standard errors."""


class Correlation(Result):
    """The genetic correlation of two traits.

    Attributes
    ----------
    estimates
        ``rg`` and ``genetic_covariance``; ``h2``, ``vg`` and ``ve`` with ``_1`` and ``_2`` for the two traits; and, if
        anyone has both, ``re`` and ``residual_covariance``.
    tables
        ``ledger`` and ``dropped`` for who has neither trait, and ``missing_one_trait``.
    details
        ``traits``, ``people`` and ``in_both``; and ``probability_positive``, or the test of rg = 0.
    """

    kind = "genetic_correlation"


class CorrelationPosterior(Correlation, MixedModelPosterior):
    """The posterior of the bivariate model."""


class CorrelationMaximumLikelihood(Correlation, MaximumLikelihood):
    """The REML fit of the bivariate model."""


def title(arrays: BivariateArrays) -> str:
    first, second = (f"{trait.name} ({len(trait.members):,} people)" for trait in arrays.traits)
    return f"Genetic correlation of {first} and {second}, with {arrays.overlap:,} in both"


def posterior(arrays: BivariateArrays, draws: Draws, error: float) -> CorrelationPosterior:
    """From draws, and the ``error`` of the expansion behind them."""
    rows = {name: summarise(values) for name, values in arrays.reported(draws.values).items()}
    fields = _result_fields(arrays, rows, "credible")
    anchored = arrays.anchors.behind(draws)
    identified = anchored.expansion.is_identified(unused=0 if arrays.overlap else 1)
    doubts = approximation_findings(error) + ([] if identified else [Finding("Identification", "failed", UNIDENTIFIED)])
    fields["findings"] = (*doubts, *two_modes(draws["rg"]), *fields["findings"])
    fields["details"] |= {"expansion_error": error, "probability_positive": float((draws["rg"] > 0).mean())}
    if not draws.extension:
        fields["held_out"] = held_out.of_components(arrays.observations, arrays.spreads, anchored, draws)
    return CorrelationPosterior(draws=draws, **fields)


def maximum_likelihood(arrays: BivariateArrays, rows: dict[str, Floats], ratio: float) -> CorrelationMaximumLikelihood:
    """From what `fit_reml` returns."""
    fields, p_value = _result_fields(arrays, rows, "confidence"), float(chdtrc(1, ratio))
    fields["details"] |= {"likelihood_ratio": ratio, "p_value": p_value}
    fields["notes"] = (f"Likelihood ratio against rg = 0: {ratio:.2f} (two-sided {p_text(p_value)}).", *fields["notes"])
    return CorrelationMaximumLikelihood(**fields)


def _result_fields(arrays: BivariateArrays, rows: dict[str, Floats], interval: str) -> dict[str, Any]:
    estimates, either, names = estimate_table(rows), arrays.either, [trait.name for trait in arrays.traits]
    notes = [f"Names that end in _1 are for {names[0]}, and those in _2 for {names[1]}."]
    warnings = [warning for trait in arrays.traits for warning in trait.design.warnings]
    findings = [*unnamed([*warnings, *either.reading_warnings]), *either.sample.relative_findings()]
    lacking = []
    for number, trait in enumerate(arrays.traits, 1):
        lacking.append(pd.DataFrame({"trait": trait.name, "id": np.delete(either.sample.people.labels, trait.members)}))
        findings += outlier_findings(trait.name, trait.values)
        if trait.on_observed_scale:
            notes.append(
                f"{trait.name} has two values, so h2_{number} is on the observed 0/1 scale; rg is about the same on "
                "the liability scale."
            )
        if (h2 := estimates.loc[f"h2_{number}"]).estimate < _CLEARLY_ABOVE_ZERO * h2.se:
            text = f"The heritability of {trait.name} is not clearly above zero, so rg means little."
            findings.append(Finding("Heritability", "warning", text))
        else:
            findings.append(Finding("Heritability", "passed", f"That of {trait.name} is clearly above zero."))
    fields, rg = either.result_fields(), estimates.loc["rg"]
    fields["tables"]["missing_one_trait"] = pd.concat(lacking, ignore_index=True)
    return fields | {
        "title": title(arrays),
        "headline": f"The genetic correlation of {names[0]} and {names[1]} is {rg.estimate:.3f} (95% {interval} "
        f"interval {rg.lower:.3f} to {rg.upper:.3f}).",
        "estimates": estimates,
        "notes": (*notes, *either.notes),
        "findings": tuple(findings),
        "details": {"traits": names, "people": [len(x.members) for x in arrays.traits], "in_both": arrays.overlap},
    }
