"""The tables, figures and words that go with a fit of the animal model, so that a report never needs the GRM."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesmr.heritability import remarks
from bayesmr.heritability.animal.arrays import AnimalArrays, Estimates
from bayesmr.heritability.animal.effects import effect_tables
from bayesmr.heritability.cohort.cohort import AnalysedTrait
from bayesmr.heritability.cohort.grm_summary import GRMSummary, summarise_grm
from bayesmr.heritability.liability.disease import Disease
from bayesmr.heritability.liability.pcgc import haseman_elston
from bayesmr.heritability.spectrum.lanczos_solver import MOST_ERROR
from bayesmr.heritability.spectrum.projected import Solution
from bayesmr.heritability.spectrum.quadrature import Spectrum, grid_mass
from bayesmr.inference.results import estimate_table

_OTHER_PRIORS = {"Beta(1, 3)": (1, 3), "Beta(2, 2)": (2, 2), "Beta(3, 1)": (3, 1)}
_ERROR_WORTH_A_WARNING = 5 * MOST_ERROR


def describe_fit(
    observed: AnalysedTrait,
    model: AnimalArrays,
    solution: Solution,
    found: Estimates[Any],
    h2: ArrayLike,
    variance: ArrayLike,
    interval: str,
) -> dict[str, Any]:
    """The fields of a result, given its estimates and its draws (or one value) of h2 and the total variance."""
    sample, spectrum, disease, estimates = observed.sample, model.spectrum, model.disease, estimate_table(found.rows)
    details = remarks.trait_details(observed, disease) | _fit_details(observed, model)
    fixed_effects, people = effect_tables(
        observed.values, sample.design, sample.decomposition.projected, solution, np.array(h2), np.array(variance)
    )
    grid, profile = spectrum.grid(model.wanted)
    tables = observed.ledger_tables | {
        "fixed_effects": fixed_effects,
        "people": people.set_axis(sample.people.index),
        "likelihood": pd.DataFrame({"h2": grid, "log_likelihood": profile - profile.max()}),
    }
    if summary := _grm_summary(observed):
        tables |= {"grm_summary": summary.moments, "grm_histograms": summary.histograms}
        details["close_pairs"] = sample.close_pairs
    if disease and found.central is not None:
        tables["prevalence_sensitivity"] = disease.sensitivity(found.rows["h2"], found.central)
        details["pcgc"], details["pcgc_se"] = model.pcgc
    return observed.provenance | {
        "title": remarks.title("SNP heritability", details, len(observed)),
        "headline": remarks.headline(estimates, details, interval),
        "estimates": estimates,
        "warnings": (*model.warnings(found.rows["h2"]), *sample_warnings(observed, model)),
        "notes": (*_fit_notes(details, estimates), *remarks.trait_notes(observed, disease, details)),
        "tables": tables,
        "details": details,
    }


def prior_sensitivity(model: AnimalArrays, found: Estimates[Any]) -> pd.DataFrame:
    """The posterior of h2, or for a disease h2_liability, under other priors stretched over its range."""
    if model.disease and found.central is not None:
        top, reported = model.disease.ceiling, found.central
        h2 = np.linspace(0, top, 4001)
        profile = -0.5 * ((h2 - model.pcgc[0]) / model.pcgc[1]) ** 2
    else:
        (h2, profile), top, reported = model.spectrum.grid(model.wanted), model.wanted[1], found.rows["h2"]
    share = np.clip(h2 / top, 1e-9, 1 - 1e-9)
    rows = {"as fitted": reported}
    for name, (alpha, beta) in _OTHER_PRIORS.items():
        mass = grid_mass(profile + (alpha - 1) * np.log(share) + (beta - 1) * np.log1p(-share))
        median, lower, upper = np.interp([0.5, 0.025, 0.975], np.cumsum(mass) - mass / 2, h2)
        rows[name] = np.array([median, np.sqrt(mass @ (h2 - mass @ h2) ** 2), lower, upper])
    return estimate_table(rows).rename_axis("prior")


def _fit_details(observed: AnalysedTrait, model: AnimalArrays) -> dict[str, Any]:
    sample, spectrum, tests = observed.sample, model.spectrum, model.tests()
    regression = haseman_elston([sample.grm], observed.values, sample.design.basis).total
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


def _grm_summary(observed: AnalysedTrait) -> GRMSummary | None:
    matrix = observed.sample.grm.matrix
    if matrix is None or not observed.binary:
        return observed.sample.grm_summary
    return summarise_grm(matrix, {"cases": observed.values == 1, "controls": observed.values == 0})


def _components_hold_status(observed: AnalysedTrait, disease: Disease, spectrum: Spectrum) -> bool:
    """Whether the user's covariates predict much of status along what is nearly an eigenvector of the GRM."""
    sample = observed.sample
    if sample.cohort.pcs or disease.ceiling > 0.9 or disease.case_share < 2 * disease.prevalence:
        return False
    direction = sample.design.basis.T @ (observed.values - observed.values.mean())
    leaving = np.linalg.norm(sample.decomposition.projected.coupling @ direction) / np.linalg.norm(direction)
    return bool(leaving < 0.5 * np.sqrt(2 / len(observed)) / spectrum.null_se)


def _fit_notes(details: dict[str, Any], estimates: pd.DataFrame) -> list[str]:
    if details["null_se"] > remarks.UNIDENTIFIED_SE:
        return []
    notes = [
        f"{remarks.ratio_note(details)} Haseman-Elston regression gives h2 = {details['haseman_elston']:.3f} "
        f"(SE {details['haseman_elston_se']:.3f})."
    ]
    if details["h2_reml"] == 0:
        notes.append(
            f"The likelihood is highest at h2 = 0, so quote the upper limit. Unconstrained, REML gives "
            f"{details['h2_unconstrained']:.3f}: pool that value, not zero, in a meta-analysis."
        )
    if abs(details["mean_diagonal"] - 1) > 0.02:
        vg, ve = estimates.estimate[["vg", "ve"]]
        notes.append(
            f"The GRM's mean diagonal m is {details['mean_diagonal']:.3g}. h2 is m vg / (m vg + ve), which doesn't "
            f"depend on that scale; GCTA's vg / (vg + ve) would be {vg / (vg + ve):.3f}."
        )
    if details["smallest_eigenvalue"] < -0.01:
        notes.append(
            f"The GRM is indefinite (it has an eigenvalue near {details['smallest_eigenvalue']:.2f}), as missing calls "
            "can make it. It is used as it is, with h2 kept where the covariance is positive definite."
        )
    if details["spectrum"] == "lanczos":
        route = "" if details["from_grm"] else ", straight from the genotypes"
        error = max(details["spectrum_error"], 0.001)
        notes.append(f"Lanczos spectrum{route}: h2 is within about {error:.3f} standard errors of the exact fit.")
    if not details["from_grm"]:
        notes.append("With no GRM, close relatives could not be looked for. They raise h2: remove them beforehand.")
    return notes


def sample_warnings(observed: AnalysedTrait, model: AnimalArrays) -> list[str]:
    """Reasons for doubt that are known before the fit."""
    disease, error, in_memory = model.disease, model.spectrum.error, observed.sample.grm.matrix is not None
    warnings = remarks.trait_warnings(observed, disease)
    if error > (MOST_ERROR if in_memory else _ERROR_WORTH_A_WARNING):
        warnings.append(
            f"The Lanczos spectrum is accurate only to {error:.2f} standard errors here. Where memory allows, fit a "
            "GRM with --spectrum exact."
        )
    if disease and _components_hold_status(observed, disease, model.spectrum):
        warnings.append(
            f"Principal components among the covariates explain {1 - disease.ceiling:.0%} of liability, which "
            "h2_liability leaves out. That is right if it is ancestry; but in a large study, oversampled cases make "
            "the disease's own genetic signal a component. --pcs, in place of ready-made components, tells them apart."
        )
    return warnings
