"""Maximum likelihood for two traits, with profile intervals and the test of rg = 0."""

from functools import partial

import numpy as np

from bayesmr.arrays import Z_95, Floats
from bayesmr.errors import InputError
from bayesmr.heritability.bivariate import likelihood
from bayesmr.heritability.bivariate.arrays import UNIDENTIFIED, BivariateArrays
from bayesmr.heritability.bivariate.regression import PairRegression
from bayesmr.heritability.components.anchoring import FIRST_STEP, ComponentREML, find_maximum, jacobian
from bayesmr.heritability.spectrum.quadrature import INSIDE
from bayesmr.inference.optimise import Objective, maximise, profile_interval

# A point holds each trait's h2, each trait's log variance, rg and re.
_RG, _RE = 4, 5
_PROFILED = {"h2_1": 0, "h2_2": 1, "rg": _RG, "re": _RE}
_BOUNDS = np.array([(1 - INSIDE, INSIDE)] * 2 + [(-20, 20)] * 2 + [(-1, 1), (-INSIDE, INSIDE)])
_LIMIT_TOLERANCE = 1e-5
_PROFILE_STEPS = (1e-3, 0.2)
"""Limits on the standard error as the profile's step: at a boundary it can be nothing, or vast."""


def _reml_maximum(arrays: BivariateArrays, backend: str) -> tuple[ComponentREML, Floats]:
    """With the bounds that it was sought in."""
    bounds = _BOUNDS.copy()
    if not arrays.pair.overlap:
        bounds[_RE] = 0
    start = np.repeat(list(arrays.start.values()), [2, 2, 1, 1])
    return find_maximum(arrays.mixed_model, _to_variances, start, bounds.tolist(), backend), bounds


def _reported(arrays: BivariateArrays, point: Floats) -> dict[str, Floats]:
    values = _named(point) | {"units": arrays.units}
    return arrays.reported(values | likelihood.derived(np, values))


def reml_estimates(arrays: BivariateArrays, backend: str) -> dict[str, Floats]:
    """With no errors or tests."""
    return _reported(arrays, _reml_maximum(arrays, backend)[0].point)


def fit_reml(arrays: BivariateArrays, backend: str) -> tuple[dict[str, Floats], float]:
    """The rows of estimates, and the likelihood ratio against rg = 0."""
    (found, bounds), reported = _reml_maximum(arrays, backend), partial(_reported, arrays)
    if not found.expansion.is_identified(unused=0 if arrays.pair.overlap else 1):
        raise InputError(f"{UNIDENTIFIED} Check that it is the right GRM.")
    through = jacobian(_to_variances, found.point)
    covariance = np.linalg.pinv(through.T @ found.expansion.information @ through, rcond=1e-15, hermitian=True)
    gradients = jacobian(lambda point: np.stack(list(reported(point).values()), axis=-1), found.point)
    errors, rows = np.sqrt(np.abs(np.vecdot(gradients @ covariance, gradients))), {}
    for (name, value), se in zip(reported(found.point).items(), errors, strict=True):
        lowest = 0 if name.startswith(("vg", "ve")) else -np.inf
        wald = max(value - Z_95 * se, lowest), value + Z_95 * se
        limits = _profile(found.objective, found.point, _PROFILED[name], se, bounds) if name in _PROFILED else wald
        rows[name] = np.array([value, se, *limits])

    # Halved heritabilities keep the covariance positive definite once the genetic covariance is gone.
    bounds[_RG] = 0
    start = np.clip(found.point * [0.5, 0.5, 1, 1, 0, 1], *bounds.T)
    null = find_maximum(arrays.mixed_model, _to_variances, start, bounds.tolist(), backend)
    return rows, max(2 * (found.log_likelihood - null.log_likelihood), 0.0)


def fit_regression(regression: PairRegression, backend: str) -> tuple[dict[str, Floats], float]:
    """The same from the normal likelihood of PCGC's estimates. A point holds each trait's h2, and rg."""
    data, bounds = regression.program.data, _BOUNDS[[0, 1, _RG]]

    def white(point: Floats) -> Floats:
        moments = likelihood.genetic_moments(np, {**data, "h2": point[..., :2], "rg": point[..., 2]})
        return (moments - data["pcgc"]) @ data["pcgc_whitening"]

    def objective(point: Floats) -> tuple[float, Floats]:
        errors = white(point)
        return -0.5 * float(errors @ errors), -errors @ jacobian(white, point)

    start, steps = np.hstack(list(regression.start.values())), np.full(len(bounds), FIRST_STEP)
    best, height = maximise(objective, start, steps, bounds.tolist(), backend=backend)
    errors = np.linalg.norm(np.linalg.inv(jacobian(white, best)), axis=1)
    rows = np.array([[best[k], se, *_profile(objective, best, k, se, bounds)] for k, se in enumerate(errors)])
    bounds[-1] = 0
    null = maximise(objective, best, steps, bounds.tolist(), backend=backend)[1]
    values = {**data, "h2": rows[:2].T, "rg": rows[2]}
    return regression.reported(values | likelihood.regression_derived(np, values)), max(2 * (height - null), 0.0)


def _named(point: Floats) -> dict[str, Floats]:
    return {"h2": point[..., 0:2], "log_variance": point[..., 2:4], "rg": point[..., _RG], "re": point[..., _RE]}


def _to_variances(point: Floats) -> Floats:
    return likelihood.variances(np, _named(point))


def _profile(objective: Objective, best: Floats, coordinate: int, se: float, bounds: Floats) -> tuple[float, float]:
    def profile(value: float) -> float:
        fixed = bounds.copy()
        fixed[coordinate] = value
        if not np.isfinite(objective(np.clip(best, *fixed.T))[0]):
            return -np.inf
        return maximise(objective, best, np.full(len(bounds), FIRST_STEP), fixed.tolist())[1]

    step = float(np.clip(se, *_PROFILE_STEPS))
    return profile_interval(profile, best[coordinate], step, tuple(bounds[coordinate]), tolerance=_LIMIT_TOLERANCE)
