"""A program in two parts: what is compiled, and the arrays that the compiled function is given."""

from typing import Any

import numpy as np

from bayesmr.inference.specification.program import Program
from bayesmr.source import code_hash


def input_arrays(program: Program) -> dict[str, Any]:
    """The data and the priors' arguments, but for their shapes: compiling those in saves their gamma functions."""
    arguments = {
        f"{name}.{key}": value
        for name, prior in program.priors.items()
        for key, value in prior.arguments.items()
        if key not in prior.shape
    }
    arrays = {name: np.asarray(value) for name, value in {**program.data, **arguments}.items()}
    return {name: x.astype(np.int64 if x.dtype.kind in "iu" else np.float64) for name, x in arrays.items()}


def structure(program: Program, inputs: dict[str, Any]) -> str:
    """Text that is the same for programs that one compiled function can serve."""
    parameters = [(p.name, p.prior.family, p.prior.shape, p.dim) for p in program.parameters]
    arrays = [(name, array.dtype.kind, array.ndim) for name, array in inputs.items()]
    return repr([parameters, arrays, code_hash(program.log_likelihood, program.coordinates, dict(program.options))])
