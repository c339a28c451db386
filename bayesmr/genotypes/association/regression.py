"""One linear or logistic regression for each variant, on the people in whom it was called."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from bayesmr.arrays import Floats, Texts, project_out

_CONSTANT = "constant, or explained by the covariates"
_LEAST_VARIANCE_LEFT, _ROUNDING = 1e-8, 1e-6
"""A variant is constant if the covariates leave under this share of its sum of squares, which rounding alone gives."""
_RIDGE = 1e-12
"""Keeps a system solvable where a covariate varies only among the uncalled."""
_MOST_STEPS, _MOST_FIRTH_STEPS = 15, 60
"""Newton's method converges in a few steps unless the estimate is infinite. Firth's is finite, but slower to find."""
_LARGEST_STEP, _STEP_TOLERANCE = 2, 1e-5
"""In log odds. A longer step is cut short, as it may overshoot."""


class Regressions(NamedTuple):
    """For each variant. ``fit`` names the method or, where beta is NaN, says why there is none."""

    beta: Floats
    se: Floats
    fit: Texts


def linear_fits(dosages: Floats, trait: Floats, basis: Floats) -> Regressions:
    """Least squares on a variant and the covariates. Dosages are variants by people; ``basis`` is orthonormal.

    Everything follows from sums of products, from which each variant's uncalled people are subtracted.
    """
    others = np.column_stack([basis, project_out(basis, trait)])
    missing = np.isnan(dosages)
    centred = np.where(missing, 0, dosages)
    called = len(trait) - missing.sum(axis=1)
    centred -= (centred.sum(axis=1) / np.maximum(called, 1))[:, None]
    centred[missing] = 0
    cross, squares = centred @ others, np.vecdot(centred, centred)
    gg, gy = squares - np.vecdot(cross[:, :-1], cross[:, :-1]), cross[:, -1].copy()
    products = others.T @ others
    yy = np.full(len(dosages), products[-1, -1])
    if len(incomplete := np.flatnonzero(missing.any(axis=1))):
        own = np.array([products - (lost := others[missing[variant]]).T @ lost for variant in incomplete])
        sides = np.stack([cross[incomplete, :-1], own[:, :-1, -1]], axis=2)
        explained = sides.mT @ np.linalg.solve(own[:, :-1, :-1] + _RIDGE * np.eye(basis.shape[1]), sides)
        gg[incomplete] = squares[incomplete] - explained[:, 0, 0]
        gy[incomplete] -= explained[:, 0, 1]
        yy[incomplete] = own[:, -1, -1] - explained[:, 1, 1]
    freedom = called - basis.shape[1] - 1
    usable = (gg > _LEAST_VARIANCE_LEFT * (squares + _ROUNDING)) & (freedom > 0)
    gg = np.where(usable, gg, np.nan)
    se = np.sqrt(np.maximum(yy - gy**2 / gg, 0) / (np.maximum(freedom, 1) * gg))
    return Regressions(gy / gg, se, np.where(usable, "linear", _CONSTANT).astype(object))


def logistic_fits(dosages: Floats, trait: Floats, basis: Floats) -> Regressions:
    """Logistic regression, and Firth's penalised form where a variant separates cases from controls."""
    covariates = np.ascontiguousarray(basis.T) * np.sqrt(len(trait))
    start = np.append(_null_coefficients(trait, covariates), 0)
    usable = ~np.isnan(linear_fits(dosages, trait, basis).beta)
    beta, se = np.full((2, len(dosages)), np.nan)
    fit = np.where(usable, "did not converge", _CONSTANT).astype(object)
    for variant in np.flatnonzero(usable):
        called = ~np.isnan(dosages[variant])
        design, outcome = np.vstack([covariates, dosages[variant]]), trait
        if not called.all():
            design, outcome = design[:, called], trait[called]
        design[-1] -= design[-1].mean()
        for method in "logistic", "Firth":
            if found := _newton(design, outcome, start, firth=method == "Firth"):
                beta[variant], se[variant], fit[variant] = found[0][-1], np.sqrt(found[1][-1, -1]), method
                break
    return Regressions(beta, se, fit)


def _null_coefficients(trait: Floats, covariates: Floats) -> Floats:
    """The logistic model without any variant; one row of ``covariates`` each."""
    start = np.zeros(len(covariates))
    found = _newton(covariates, trait, start, firth=False) or _newton(covariates, trait, start, firth=True)
    return found[0] if found else start


def _newton(design: Floats, trait: Floats, start: Floats, *, firth: bool) -> tuple[Floats, Floats] | None:
    """Coefficients and their covariance, or None if they run off to infinity."""
    coefficients = start
    for _ in range(_MOST_FIRTH_STEPS if firth else _MOST_STEPS):
        probability = expit(coefficients @ design)
        weighted, residual = design * (probability * (1 - probability)), trait - probability
        try:
            covariance = np.linalg.inv(weighted @ design.T)
            if firth:  # As if each person were joined by half a case and half a control, weighted by leverage.
                leverage = np.einsum("ij,ij->j", covariance @ design, weighted)
                residual += leverage * (0.5 - probability)
                covariance = np.linalg.inv((weighted * (1 + leverage)) @ design.T)
        except np.linalg.LinAlgError:
            return None
        step = covariance @ (design @ residual)
        size = np.abs(step).max()
        if size < _STEP_TOLERANCE:
            return (coefficients + step, covariance) if covariance[-1, -1] > 0 else None
        coefficients = coefficients + step / max(1, size / _LARGEST_STEP)
    return None
