"""REML for two traits, with profile intervals and the test of rg = 0."""

import numpy as np

from bayesmr.arrays import Z_95, Floats
from bayesmr.errors import InputError
from bayesmr.heritability.bivariate import likelihood
from bayesmr.heritability.bivariate.arrays import UNIDENTIFIED, BivariateArrays
from bayesmr.heritability.components.anchoring import FIRST_STEP, ComponentREML, find_maximum, jacobian
from bayesmr.heritability.spectrum.quadrature import INSIDE
from bayesmr.inference.optimise import maximise, profile_interval

# A point holds each trait's h2, each trait's log variance, rg and re.
_RG, _RE = 4, 5
_PROFILED = {"h2_1": 0, "h2_2": 1, "rg": _RG, "re": _RE}
_BOUNDS = np.array([(1 - INSIDE, INSIDE)] * 2 + [(-20, 20)] * 2 + [(-1, 1), (-INSIDE, INSIDE)])
_PROFILE_STEPS = (1e-3, 0.2)
"""Limits on the standard error as the profile's step: at a boundary it can be nothing, or vast."""


def fit_reml(arrays: BivariateArrays, backend: str) -> tuple[dict[str, Floats], float]:
    """The rows of estimates, and the likelihood ratio against rg = 0."""
    bounds = _BOUNDS.copy()
    if not arrays.overlap:
        bounds[_RE] = 0
    start = np.repeat(list(arrays.start.values()), [2, 2, 1, 1])
    found = find_maximum(arrays.mixed_model, _to_variances, start, bounds.tolist(), backend)
    if not found.expansion.is_identified(unused=0 if arrays.overlap else 1):
        raise InputError(f"{UNIDENTIFIED} Check that it is the right GRM.")

    def reported(point: Floats) -> dict[str, Floats]:
        values = _named(point) | {"units": arrays.units}
        return arrays.reported(values | likelihood.derived(np, values))

    through = jacobian(_to_variances, found.point)
    covariance = np.linalg.pinv(through.T @ found.expansion.information @ through, rcond=1e-15, hermitian=True)
    gradients = jacobian(lambda point: np.stack(list(reported(point).values()), axis=-1), found.point)
    errors, rows = np.sqrt(np.abs(np.vecdot(gradients @ covariance, gradients))), {}
    for (name, value), se in zip(reported(found.point).items(), errors, strict=True):
        lowest = 0 if name.startswith(("vg", "ve")) else -np.inf
        wald = max(value - Z_95 * se, lowest), value + Z_95 * se
        limits = _profile(found, _PROFILED[name], se, bounds) if name in _PROFILED else wald
        rows[name] = np.array([value, se, *limits])

    # Halved heritabilities keep the covariance positive definite once the genetic covariance is gone.
    bounds[_RG] = 0
    start = np.clip(found.point * [0.5, 0.5, 1, 1, 0, 1], *bounds.T)
    null = find_maximum(arrays.mixed_model, _to_variances, start, bounds.tolist(), backend)
    return rows, max(2 * (found.log_likelihood - null.log_likelihood), 0.0)


def _named(point: Floats) -> dict[str, Floats]:
    return {"h2": point[..., 0:2], "log_variance": point[..., 2:4], "rg": point[..., _RG], "re": point[..., _RE]}


def _to_variances(point: Floats) -> Floats:
    return likelihood.variances(np, _named(point))


def _profile(found: ComponentREML, coordinate: int, se: float, bounds: Floats) -> tuple[float, float]:
    def profile(value: float) -> float:
        fixed = bounds.copy()
        fixed[coordinate] = value
        if not np.isfinite(found.objective(np.clip(found.point, *fixed.T))[0]):
            return -np.inf
        return maximise(found.objective, found.point, np.full(len(bounds), FIRST_STEP), fixed.tolist())[1]

    step = float(np.clip(se, *_PROFILE_STEPS))
    return profile_interval(profile, found.point[coordinate], step, tuple(bounds[coordinate]))
