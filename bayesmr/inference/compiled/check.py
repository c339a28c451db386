"""Holding new machine code to the same density in NumPy, and its gradient to differences of that."""

import math
from collections.abc import Iterator

import numpy as np

from bayesmr.arrays import Floats
from bayesmr.inference.compiled.cache import AcceleratorError, failing_as
from bayesmr.inference.specification.program import Program, logistic_log

_SPREADS = np.array([0, 0.01, 0.1, 0.1, 0.3])
"""How far each point of the check is from the first that a fit asks for."""
_STEPS = 10.0 ** -np.arange(1, 11)
_ROUNDING = 1e-14
_VALUE_TOLERANCE, _GRADIENT_TOLERANCE = 1e-9, 1e-4
"""Both relative."""
_CONSTANT_TOLERANCE = 1e-5
"""Absolute, for each unit of the priors' shapes, whose gamma functions PyMC may take in single precision."""


def numpy_log_density(program: Program, point: Floats) -> float:
    """The log posterior density in the sampler's coordinates, with no use of PyMC."""
    parts = np.split(point, np.cumsum(program.sizes)[:-1])
    free = {p.name: part if p.dim else part.reshape(()) for p, part in zip(program.parameters, parts, strict=True)}
    moved, total = program.call(program.coordinates, free) if program.coordinates else (free, 0.0)
    values = {}
    for parameter in program.parameters:
        x, (lower, upper) = np.asarray(moved.get(parameter.name, free[parameter.name])), parameter.prior.support
        values[parameter.name] = np.asarray(parameter.constrain(x))
        if parameter.prior.family != "Flat":
            total = total + np.sum(parameter.prior.log_density(values[parameter.name]))
        if math.isfinite(upper):
            total = total + np.sum(np.log(upper - lower) + logistic_log(np, x) + logistic_log(np, -x))
        elif math.isfinite(lower):
            total = total + np.sum(x)
    return float(total + np.sum(program.call(program.log_likelihood, values)))


def points_to_check(program: Program, first: Floats) -> Floats:
    """That point and some around it, where the density is finite."""
    noise = np.random.default_rng(0).standard_normal((len(_SPREADS), len(first)))
    points = first + _SPREADS[:, None] * (np.abs(first) + 0.1) * noise
    with failing_as("NumPy can't evaluate the likelihood, to check it"), np.errstate(all="ignore"):
        points = points[np.isfinite([numpy_log_density(program, point) for point in points])]
    if not len(points):
        raise AcceleratorError("the density is not finite where it would be checked")
    return points


def check(program: Program, points: Floats, values: Floats, gradients: Floats | None) -> None:
    """Refuse compiled values or gradients that are not NumPy's."""
    shapes = sum(sum(prior.shape.values()) for prior in program.priors.values())
    for number, point in enumerate(points):
        with np.errstate(all="ignore"):
            value = numpy_log_density(program, point)
            slopes = [] if gradients is None else list(_slopes(program, point, gradients[number]))
        allowed = _VALUE_TOLERANCE * abs(value) + _CONSTANT_TOLERANCE * (1 + shapes)
        for what, found, expected, tolerance in [("value", values[number], value, allowed), *slopes]:
            if not abs(found - expected) <= tolerance:
                error = AcceleratorError(f"the compiled density's {what} is not NumPy's")
                error.add_note(f"It is {found}, not {expected} within {tolerance}, at {point}.")
                raise error


def _slopes(program: Program, point: Floats, gradient: Floats) -> Iterator[tuple[str, float, float, float]]:
    """Along one direction for each parameter: the compiled slope, NumPy's at its best step, and a tolerance."""
    owners = np.repeat(np.arange(len(program.sizes)), program.sizes)
    weights = np.random.default_rng(0).uniform(0.5, 1.5, len(point)) * (np.abs(point) + 1)
    for number, parameter in enumerate(program.parameters):
        direction = np.where(owners == number, weights, 0)
        ends = np.array([[numpy_log_density(program, point + s * direction) for s in (h, -h)] for h in _STEPS])
        slopes = (ends[:, 0] - ends[:, 1]) / (2 * _STEPS)
        errors = np.abs(np.diff(slopes)) + (_ROUNDING * (np.abs(ends[:, 0]) + 1) / _STEPS)[1:]
        if np.isfinite(errors).any():
            best = np.nanargmin(errors)
            tolerance = 10 * errors[best] + _GRADIENT_TOLERANCE * np.abs(gradient * direction).sum()
            yield f"gradient in {parameter.name}", float(gradient @ direction), slopes[best + 1], tolerance
