"""The tables, figures and words that go with a fit of the animal model, so that a report never needs the GRM."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats
from bayesmr.heritability import held_out, results
from bayesmr.heritability.animal.arrays import AnimalArrays, AnimalFit
from bayesmr.heritability.animal.mle import REML
from bayesmr.heritability.cohort.cohort import AnalysedTrait
from bayesmr.heritability.cohort.grm_summary import summarise_grm
from bayesmr.heritability.cohort.relatedness import relative_features
from bayesmr.heritability.liability.disease import Disease
from bayesmr.heritability.liability.pcgc import haseman_elston
from bayesmr.heritability.observations import Observations
from bayesmr.heritability.spectrum.departures import SHARED, SLOPES
from bayesmr.heritability.spectrum.lanczos_solver import MOST_ERROR
from bayesmr.heritability.spectrum.projected import Projected, Solution
from bayesmr.heritability.spectrum.quadrature import UNCONSTRAINED, Spectrum, grid_mass
from bayesmr.heritability.trait_model import EFFECTS_LEFT_OUT, TraitModel
from bayesmr.inference.results import estimate_table, summarise
from bayesmr.inference.sampling import Draws
from bayesmr.inference.verdict import Finding
from bayesmr.people.covariates import Design

_OTHER_PRIORS = {"Beta(1, 3)": (1, 3), "Beta(2, 2)": (2, 2), "Beta(3, 1)": (3, 1)}
_GRID_POINTS = 4001
_ERROR_WORTH_A_WARNING = 5 * MOST_ERROR
"""Without a GRM, where the number of probes is fixed."""
_DIAGONAL_WORTH_A_NOTE = 0.02
_EIGENVALUE_WORTH_A_NOTE = -0.01
_LIABILITY_WORTH_A_WARNING = 0.1
"""The share of it that covariates explain."""
_GROUPS_OF_DRAWS = 12
"""Effects change smoothly with h2, so they are solved once for each group of similar draws."""


def posterior(
    model: TraitModel, arrays: AnimalArrays, solution: Solution, found: AnimalFit[Draws]
) -> results.HeritabilityPosterior:
    draws = found.fit
    if draws.extension:
        fields = model.result_fields(found.rows, found.central, "credible", {}, [EFFECTS_LEFT_OUT])
        fields["tables"] |= _grm_tables(model.trait)
        fields["findings"] = _findings(model, arrays, found)
    else:
        fields = _result_fields(model, arrays, solution, found)
        fields["tables"]["prior_sensitivity"] = _prior_sensitivity(arrays, found)
        if "held_out" not in fields["tables"]:
            observed = Observations.of(model.trait)
            fields["held_out"] = held_out.without_eigenvectors(observed, model.trait.sample.grm, draws)
    return results.HeritabilityPosterior(draws=draws, **fields)


def maximum_likelihood(
    model: TraitModel, arrays: AnimalArrays, solution: Solution, found: AnimalFit[REML]
) -> results.HeritabilityMaximumLikelihood:
    fit, factor = found.fit, model.disease.factor if model.disease else None
    fields = _result_fields(model, arrays, solution, found)
    variances = np.array([fit.rows["vg"][0], fit.rows["ve"][0]])
    fields["tables"]["gcta"] = results.gcta_table(variances, fit.covariance, factor)
    fields["details"]["constrained"] = arrays.wanted != UNCONSTRAINED
    return results.HeritabilityMaximumLikelihood(**fields)


def _result_fields(model: TraitModel, arrays: AnimalArrays, solution: Solution, found: AnimalFit) -> dict[str, Any]:
    if isinstance(fit := found.fit, Draws):
        interval, h2, variance = "credible", fit["h2_lee"].ravel(), np.exp(fit["log_variance"]).ravel()
    else:
        interval, h2, variance = "confidence", np.array([fit.h2]), np.array([fit.variance])
    trait, sample, details = model.trait, model.trait.sample, _fit_details(model.trait, arrays)
    tables = effect_tables(trait.values, sample.design, sample.decomposition.projected, solution, h2, variance)
    tables["people"] = tables["people"].set_axis(sample.people.index)
    grid, profile = arrays.spectrum.grid(arrays.wanted)
    tables["likelihood"] = pd.DataFrame({"h2": grid, "log_likelihood": profile - profile.max()})
    if sample.grm.matrix is not None:
        tables |= _grm_tables(trait)
    if sample.related.choices.population != "related":
        details["close_pairs"] = sample.related.structure.relatives.close
    if isinstance(fit, Draws) and model.learns_weights:
        tables["dependence"] = dependence_table(sample.related.features, fit)
    if model.disease:
        details["pcgc"], details["pcgc_se"] = arrays.pcgc
    fields = model.result_fields(found.rows, found.central, interval, details, _fit_notes(details, found.rows))
    fields["tables"] |= tables
    return fields | {"findings": _findings(model, arrays, found)}


def _findings(model: TraitModel, arrays: AnimalArrays, found: AnimalFit) -> tuple[Finding, ...]:
    return *arrays.findings(found.rows["h2"]), *sample_findings(model, arrays)


def _grm_tables(trait: AnalysedTrait) -> dict[str, pd.DataFrame]:
    groups = {"cases": trait.values == 1, "controls": trait.values == 0}
    return summarise_grm(np.asarray(trait.sample.grm.matrix), groups) if trait.binary else trait.sample.related.summary


def _prior_sensitivity(arrays: AnimalArrays, found: AnimalFit[Draws]) -> pd.DataFrame:
    """The posterior of h2, or for a disease h2_liability, under other priors stretched over its range."""
    if arrays.departures:
        return _reweighted(arrays, found)
    if arrays.disease and found.central is not None:
        top, reported = arrays.disease.ceiling, found.central
        h2 = np.linspace(0, top, _GRID_POINTS)
        profile = -0.5 * ((h2 - arrays.pcgc[0]) / arrays.pcgc[1]) ** 2
    else:
        (h2, profile), top, reported = arrays.spectrum.grid(arrays.wanted), arrays.wanted[1], found.rows["h2"]
    return _under_other_priors(reported, h2, profile, top)


def _reweighted(arrays: AnimalArrays, found: AnimalFit[Draws]) -> pd.DataFrame:
    """With further components there is no closed form, so the draws stand for the likelihood."""
    name, top = ("h2_liability", arrays.disease.ceiling) if arrays.disease else ("h2", arrays.wanted[1])
    h2, prior = np.sort(found.fit[name], axis=None), arrays.program.priors[name]
    flattening = np.nan_to_num(-prior.log_density(h2), posinf=0)
    return _under_other_priors(found.rows[name], h2, flattening, top)


def _under_other_priors(reported: Floats, h2: Floats, profile: Floats, top: float) -> pd.DataFrame:
    share = np.clip(h2 / top, 1e-9, 1 - 1e-9)
    rows = {"as fitted": reported}
    for name, (alpha, beta) in _OTHER_PRIORS.items():
        mass = grid_mass(profile + (alpha - 1) * np.log(share) + (beta - 1) * np.log1p(-share))
        median, lower, upper = np.interp([0.5, 0.025, 0.975], np.cumsum(mass) - mass / 2, h2)
        rows[name] = np.array([median, np.sqrt(mass @ (h2 - mass @ h2) ** 2), lower, upper])
    return estimate_table(rows).rename_axis("prior")


def dependence_table(features: pd.DataFrame, draws: Draws) -> pd.DataFrame:
    """The enrichment of each quarter of the SNPs, by frequency and by LD score: its share of h2 over that of SNPs."""
    slopes, relative, parts = np.stack([draws[name] for name in SLOPES], -1), relative_features(features), {}
    for name, values in features.items():
        quarters = [some for some in np.array_split(np.argsort(values.to_numpy(), kind="stable"), 4) if len(some)]
        rows = {str(n): summarise(1 + slopes @ relative[:, some].mean(axis=1)) for n, some in enumerate(quarters, 1)}
        ends = {"from": [values[some[0]] for some in quarters], "to": [values[some[-1]] for some in quarters]}
        parts[name] = estimate_table(rows).assign(**ends)
    return pd.concat(parts, names=["by", "quarter"])


def _fit_details(trait: AnalysedTrait, arrays: AnimalArrays) -> dict[str, Any]:
    sample, spectrum, tests = trait.sample, arrays.spectrum, arrays.tests()
    regression = haseman_elston([sample.grm], trait.values, sample.design.basis).total
    details = {
        "spectrum": spectrum.method,
        "spectrum_error": spectrum.error,
        "from_grm": sample.grm.matrix is not None,
        "mean_diagonal": sample.grm.scale,
        "smallest_eigenvalue": float(spectrum.nodes.min() * sample.grm.scale),
        "null_se": spectrum.null_se,
        "haseman_elston": regression[0],
        "haseman_elston_se": regression[1],
        "log_likelihood": float(spectrum.profile(tests["h2_reml"])) - sample.design.log_determinant,
    }
    return details | tests


def _components_hold_status(trait: AnalysedTrait, disease: Disease, spectrum: Spectrum) -> bool:
    """Whether the user's covariates predict much of status along what is nearly an eigenvector of the GRM."""
    sample = trait.sample
    if sample.components is not None or disease.ceiling > 1 - _LIABILITY_WORTH_A_WARNING or not disease.oversampled:
        return False
    direction = sample.design.basis.T @ (trait.values - trait.values.mean())
    leaving = np.linalg.norm(sample.decomposition.projected.coupling @ direction) / np.linalg.norm(direction)
    # The GRM takes a random direction this far out of the covariates' span; an eigenvector, not at all.
    at_random = np.sqrt(2 / len(trait)) / spectrum.null_se
    return bool(leaving < at_random / 2)


def _fit_notes(details: dict[str, Any], rows: dict[str, Floats]) -> list[str]:
    if details["null_se"] > results.UNIDENTIFIED_SE:
        return []
    regression = f"h2 = {details['haseman_elston']:.3f} (SE {details['haseman_elston_se']:.3f})"
    single = " on the GRM alone" if set(rows) & {*SLOPES, SHARED} else ""
    notes = [f"{results.ratio_note(details)} Haseman-Elston regression{single} gives {regression}."]
    if (free := details["h2_unconstrained"]) <= 0:
        peak, method = ("", "this model") if single else ("The likelihood is highest at h2 = 0. ", "REML")
        notes.append(
            f"{peak}Unconstrained, {method} gives h2 = {free:.3f}. Quote the upper limit, and pool that negative "
            "value, not zero, in a meta-analysis."
        )
    if abs(details["mean_diagonal"] - 1) > _DIAGONAL_WORTH_A_NOTE:
        vg, ve = rows["vg"][0], rows["ve"][0]
        notes.append(
            f"The GRM's mean diagonal m is {details['mean_diagonal']:.3g}. h2 is m vg / (m vg + ve), which doesn't "
            f"depend on that scale; GCTA's vg / (vg + ve) would be {vg / (vg + ve):.3f}."
        )
    if details["smallest_eigenvalue"] < _EIGENVALUE_WORTH_A_NOTE:
        notes.append(
            f"The GRM is indefinite (it has an eigenvalue near {details['smallest_eigenvalue']:.2f}), as missing calls "
            "can make it. It is used as it is, with h2 kept where the covariance is positive definite."
        )
    if details["spectrum"] == "lanczos":
        route = "" if details["from_grm"] else ", straight from the genotypes"
        error = max(details["spectrum_error"], 0.001)
        notes.append(f"Lanczos spectrum{route}: h2 is within about {error:.3f} standard errors of the exact fit.")
    return notes


def sample_findings(model: TraitModel, arrays: AnimalArrays) -> list[Finding]:
    """Reasons for doubt that are known before the fit."""
    disease, error, findings = model.disease, arrays.spectrum.error, model.findings
    if error > (_ERROR_WORTH_A_WARNING if model.trait.sample.grm.matrix is None else MOST_ERROR):
        text = (
            f"The Lanczos spectrum is accurate only to {error:.2f} standard errors here. Where memory allows, fit a "
            "GRM with --spectrum exact."
        )
        findings.append(Finding("Spectrum", "warning", text, "computation"))
    if disease and _components_hold_status(model.trait, disease, arrays.spectrum):
        text = (
            f"Principal components among the covariates explain {1 - disease.ceiling:.0%} of liability, which "
            "h2_liability leaves out. That is right if it is ancestry; but in a large study, oversampled cases make "
            "the disease's own genetic signal a component. --pcs, in place of ready-made components, tells them apart."
        )
        findings.append(Finding("Principal components", "warning", text))
    return findings


def effect_tables(
    trait: Floats, design: Design, projected: Projected, solution: Solution, h2: Floats, variance: Floats
) -> dict[str, pd.DataFrame]:
    """The fixed effects and a row for each person, averaged over draws (or one value) of h2 and the total variance.

    Given those, each effect is normal. Its variance here adds that of its mean over the draws.
    """
    groups = np.array_split(np.argsort(h2), min(_GROUPS_OF_DRAWS, len(h2)))
    points = np.array([(h2[group].mean(), variance[group].mean()) for group in groups])
    parts = [_given(trait, design, projected, solution, *point) for point in points]
    fixed, genetic, predicted = (_mixture(moments) for moments in zip(*parts, strict=True))
    people = {
        "phenotype": trait,
        "genetic_value": genetic[0],
        "genetic_value_se": genetic[1],
        "residual": trait - design.matrix @ fixed[0] - genetic[0],
        "loo_prediction": predicted[0],
        "loo_z": (trait - predicted[0]) / predicted[1],
    }
    tables = {"fixed_effects": design.table(*fixed), "people": pd.DataFrame(people)}
    if len(groups) > 1 and solution.spectrum.method == "exact":
        means, variances = np.swapaxes([part[-1] for part in parts], 0, 1)
        errors = (trait - means) / held_out.typical_sd(variance)
        tables["held_out"] = held_out.coefficient_table(h2, points[:, 0], errors, variances / points[:, 1:])
    return tables


def _mixture(moments: Sequence[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    means, variances = np.array(moments).swapaxes(0, 1)
    return means.mean(axis=0), np.sqrt(np.maximum(variances, 0).mean(axis=0) + means.var(axis=0))


def _given(
    trait: Floats, design: Design, projected: Projected, solution: Solution, h2: float, variance: float
) -> tuple[tuple[Floats, Floats], ...]:
    """Means and variances from the mixed-model equations, in the terms of `Projected`.

    With G the GRM and P = (h A + (1 - h) I)^-1, the genetic values are h G P y, of variance s (h G - h^2 G P G), and
    Q'X b is Q'y - h C'P y, of variance s (h M + (1 - h) I - h^2 C'P C). Leaving person i out predicts
    y_i - (P y)_i / P_ii, with variance s / P_ii.
    """

    def inverse(nodes: Floats) -> Floats:
        return 1 / np.maximum(1 + h2 * (nodes - 1), 1e-7)

    basis, coupling = projected.basis, projected.coupling
    weighted, on_coupling = solution.on_trait(inverse), solution.on_coupling(inverse)
    explained, overlap = h2 * coupling.T @ weighted, coupling.T @ on_coupling

    spread = h2 * projected.corner + (1 - h2) * np.eye(len(overlap)) - h2**2 * overlap
    to_effects = design.to_effects
    fixed = to_effects @ (basis.T @ trait - explained), variance * np.vecdot(to_effects @ spread, to_effects)

    # h A P is I - (1 - h) P, which spares every product but the three with P.
    precision, unit = solution.diagonal(inverse), projected.unit_diagonal
    genetic = trait - basis @ (basis.T @ trait - explained) - (1 - h2) * weighted
    known = h2 * projected.diagonal - (1 - h2) * unit + (1 - h2) ** 2 * precision
    known += h2 * np.vecdot(basis, 2 * (coupling - (1 - h2) * on_coupling) + h2 * basis @ overlap)
    uncertainty = variance * (h2 * projected.grm.diagonal - known)

    # Someone alone in a covariate's level can't be predicted from the others.
    precision = np.where((unit > held_out.ALONE) & (precision > 0), precision, np.nan)
    return fixed, (genetic, uncertainty), (trait - weighted / precision, variance / precision)
