"""A program's log posterior density in NumPy, with no use of PyMC."""

import math

import numpy as np

from bayesmr.arrays import Floats
from bayesmr.inference.specification.program import Program, logistic_log


def numpy_log_density(program: Program, points: Floats, at_once: int = 0) -> Floats:
    """At each row of ``points``, in the sampler's coordinates.

    The likelihood is given one point with no leading axis, or else ``at_once`` of them along one.
    """
    step, free_parts = max(at_once, 1), []
    totals = np.zeros(len(points))
    for start in range(0, len(points), step):
        rows = slice(start, start + step) if at_once else start
        free, log_jacobian = program.unconstrained(points[rows])
        values = {p.name: np.asarray(p.constrain(free[p.name])) for p in program.parameters}
        terms = program.call(program.log_likelihood, values)
        totals[rows] = log_jacobian + np.reshape(terms, (*np.shape(totals[rows]), -1)).sum(axis=-1)
        free_parts.append(free)
    for parameter, size in zip(program.parameters, program.sizes, strict=True):
        x = np.concatenate([np.reshape(free[parameter.name], (-1, size)) for free in free_parts])
        lower, upper = parameter.prior.support
        if parameter.prior.family != "Flat":
            totals += parameter.prior.log_density(parameter.constrain(x)).sum(axis=1)
        if math.isfinite(upper):
            totals += (np.log(upper - lower) + logistic_log(np, x) + logistic_log(np, -x)).sum(axis=1)
        elif math.isfinite(lower):
            totals += x.sum(axis=1)
    return totals
