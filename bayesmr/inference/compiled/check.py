"""Holding new machine code to the same density in NumPy, and its gradient to differences of that."""

from collections.abc import Iterator

import numpy as np

from bayesmr.arrays import Floats
from bayesmr.inference.compiled.cache import AcceleratorError, failing_as
from bayesmr.inference.specification.numpy_density import numpy_log_density
from bayesmr.inference.specification.program import Program

_SPREADS = np.array([0, 0.01, 0.1, 0.1, 0.3])
"""How far each point of the check is from the first that a fit asks for."""
_STEPS = 10.0 ** -np.arange(1, 15)
_MOST_CHANGE, _MOST_RELATIVE_CHANGE = 0.1, 1e-6
"""A step that changes the density by more may have leapt a narrow peak, and seem to have found a steady slope."""
_ROUNDING = 1e-14
_VALUE_TOLERANCE, _GRADIENT_TOLERANCE = 1e-9, 1e-4
"""Both relative."""
_CONSTANT_TOLERANCE = 1e-5
"""Absolute, for each unit of the priors' shapes, whose gamma functions PyMC may take in single precision."""


def points_to_check(program: Program, first: Floats) -> Floats:
    """That point and some around it, where the density is finite."""
    noise = np.random.default_rng(0).standard_normal((len(_SPREADS), len(first)))
    points = first + _SPREADS[:, None] * (np.abs(first) + 0.1) * noise
    with failing_as("NumPy can't evaluate the likelihood, to check it"), np.errstate(all="ignore"):
        points = points[np.isfinite(numpy_log_density(program, points))]
    if not len(points):
        raise AcceleratorError("the density is not finite where it would be checked")
    return points


def check(program: Program, points: Floats, values: Floats, gradients: Floats | None) -> None:
    """Refuse compiled values or gradients that are not NumPy's."""
    shapes = sum(sum(prior.shape.values()) for prior in program.priors.values())
    for number, point in enumerate(points):
        with np.errstate(all="ignore"):
            (value,) = numpy_log_density(program, point[None])
            slopes = [] if gradients is None else list(_slopes(program, point, value, gradients[number]))
        allowed = _VALUE_TOLERANCE * abs(value) + _CONSTANT_TOLERANCE * (1 + shapes)
        for what, found, expected, tolerance in [("value", values[number], value, allowed), *slopes]:
            if not abs(found - expected) <= tolerance:
                error = AcceleratorError(f"the compiled density's {what} is not NumPy's")
                error.add_note(f"It is {found}, not {expected} within {tolerance}, at {point}.")
                raise error


def _slopes(
    program: Program, point: Floats, value: float, gradient: Floats
) -> Iterator[tuple[str, float, float, float]]:
    """Along one direction for each parameter: the compiled slope, NumPy's at its best step, and a tolerance."""
    owners = np.repeat(np.arange(len(program.sizes)), program.sizes)
    weights = np.random.default_rng(0).uniform(0.5, 1.5, len(point)) * (np.abs(point) + 1)
    for number, parameter in enumerate(program.parameters):
        direction = np.where(owners == number, weights, 0)
        ends = np.column_stack([numpy_log_density(program, point + np.outer(h, direction)) for h in (_STEPS, -_STEPS)])
        slopes = (ends[:, 0] - ends[:, 1]) / (2 * _STEPS)
        errors = np.abs(np.diff(slopes)) + _ROUNDING * (abs(value) + 1) / _STEPS[1:]
        errors[np.abs(ends[:-1] - value).max(axis=1) > _MOST_CHANGE + _MOST_RELATIVE_CHANGE * abs(value)] = np.nan
        if np.isfinite(errors).any():
            best = np.nanargmin(errors)
            tolerance = 10 * errors[best] + _GRADIENT_TOLERANCE * np.abs(gradient * direction).sum()
            yield f"gradient in {parameter.name}", float(gradient @ direction), slopes[best + 1], tolerance
