"""A program's log posterior density as a PyTensor graph, which both backends compile."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import clone_replace, rewrite_graph

from bayesmr.inference.specification.program import Program


def log_density(program: Program, free: Mapping[str, Any], inputs: Mapping[str, Any]) -> Any:
    """PyMC's log density of the priors and the likelihood, in the sampler's coordinates.

    ``free`` has a tensor for each unconstrained parameter, and ``inputs`` one for each of `input_arrays`.
    """
    # Shared variables let PyMC build the model; the caller's tensors then take their place.
    shared = {name: pytensor.shared(np.zeros([1] * x.ndim, x.dtype), name=name) for name, x in inputs.items()}
    lengths = {dim: pytensor.shared(len(labels)) for dim, labels in program.coords.items()}
    with pm.Model(check_bounds=False, model=None) as model:
        values = dict(shared)
        for parameter in program.parameters:
            name, prior = parameter.name, parameter.prior
            arguments = {key: shared.get(f"{name}.{key}", value) for key, value in prior.arguments.items()}
            shape = (lengths[parameter.dim],) if parameter.dim else ()
            values[name] = getattr(pm, prior.family)(name, **arguments, shape=shape)
        pm.Potential("likelihood", program.log_likelihood(pt, values, **program.options).sum())

    moved: Mapping[str, Any] = {}
    log_jacobian = 0.0
    if program.coordinates:
        moved, log_jacobian = program.coordinates(pt, {**inputs, **free}, **program.options)
    swaps = {shared[name]: tensor for name, tensor in inputs.items()}
    swaps |= {lengths[p.dim]: free[p.name].shape[0] for p in program.parameters if p.dim}
    swaps |= {model.rvs_to_values[model[name]]: moved.get(name, value) for name, value in free.items()}
    density = clone_replace(model.logp(), swaps) + log_jacobian
    return rewrite_graph(density, include=["canonicalize", "stabilize", "local_remove_check_parameter"])
