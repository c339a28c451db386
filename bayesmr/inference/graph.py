"""From a `Program`, through PyMC's log density, to a Numba function."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import clone_replace, rewrite_graph

from bayesmr.inference.program import Program
from bayesmr.inference.vector_math import use_vector_math


def jit_density(program: Program, inputs: Mapping[str, Any], gradient: bool) -> Any:
    """The same model's log density as a Numba function of the unconstrained parameters and then ``inputs``.

    ``inputs`` holds the data and the priors' arguments, all left symbolic so that one compilation serves any data.
    The function returns the log density, followed by its gradient in each parameter if asked.
    """
    # Shared variables let PyMC build the model; plain inputs then take their place.
    shared = {name: pytensor.shared(np.asarray(array), name=name) for name, array in inputs.items()}
    lengths = {dim: pytensor.shared(len(labels)) for dim, labels in program.coords.items()}
    with pm.Model(check_bounds=False) as model:
        values = dict(shared)
        for parameter in program.parameters:
            name, prior = parameter.name, parameter.prior
            arguments = {key: shared.get(f"{name}.{key}", value) for key, value in prior.arguments.items()}
            shape = (lengths[parameter.dim],) if parameter.dim else ()
            values[name] = getattr(pm, prior.family)(name, **arguments, shape=shape)
        pm.Potential("likelihood", program.log_likelihood(pt, values, **program.options).sum())

    symbols = {name: variable.type(name) for name, variable in shared.items()}
    free = {parameter.name: pt.dvector() if parameter.dim else pt.dscalar() for parameter in program.parameters}
    moved: Mapping[str, Any] = {}
    log_jacobian = 0.0
    if program.coordinates:
        moved, log_jacobian = program.coordinates(pt, symbols | free, **program.options)
    swaps = {shared[name]: symbol for name, symbol in symbols.items()}
    swaps |= {lengths[p.dim]: free[p.name].shape[0] for p in program.parameters if p.dim}
    swaps |= {model.rvs_to_values[model[name]]: moved.get(name, value) for name, value in free.items()}
    density = clone_replace(model.logp(), swaps) + log_jacobian
    density = rewrite_graph(density, include=["canonicalize", "stabilize", "local_remove_check_parameter"])
    outputs = [density, *pt.grad(density, list(free.values()))] if gradient else [density]
    outputs = rewrite_graph(outputs, include=["canonicalize", "stabilize"], custom_rewrite=use_vector_math)
    with model:
        function = pm.compile([*free.values(), *symbols.values()], outputs, mode="NUMBA", on_unused_input="ignore")
    return function.vm.jit_fn
