"""From a `Program`, through PyMC's log density, to a Numba function."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import clone_replace, rewrite_graph
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor.extra_ops import CpuContiguous
from pytensor.tensor.math import Dot, Sum

from bayesmr.inference.compiled.vector_math import use_vector_math
from bayesmr.inference.specification.program import Program

_AFTER_FUSION = 150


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
    outputs = rewrite_graph(outputs, include=[], custom_rewrite=in2out(_product_as_sum))
    mode = pytensor.compile.get_mode("NUMBA").register((in2out(_sum_as_vector, _contiguous_totals), _AFTER_FUSION))
    with model:
        function = pm.compile([*free.values(), *symbols.values()], outputs, mode=mode, on_unused_input="ignore")
    return function.vm.jit_fn


@node_rewriter([Dot])
def _product_as_sum(graph: Any, node: Any) -> Any:
    """PyTensor finds BLAS through Python objects, which saved machine code can't hold."""
    left, right = node.inputs
    if left.broadcastable[0]:
        return [(left.T * right).sum(axis=0, keepdims=True)]
    if right.broadcastable[1]:
        return [(left * right.T).sum(axis=1, keepdims=True)]
    return [(left[:, :, None] * right).sum(axis=1)]


@node_rewriter([Sum])
def _sum_as_vector(graph: Any, node: Any) -> Any:
    """Numba takes seconds to compile the sum of a matrix, so one with a single row or column is summed as a vector."""
    (terms,), (total,) = node.inputs, node.outputs
    if terms.ndim > 1 and terms.squeeze().ndim == 1 and all(total.broadcastable):
        return [pt.shape_padleft(terms.squeeze().sum(), total.ndim)]
    return None


@node_rewriter(None)
def _contiguous_totals(graph: Any, node: Any) -> Any:
    """Numba isn't told that sums along an axis are contiguous, and so wouldn't vectorise the loops that use them."""

    def is_total(value: Any) -> bool:
        source = value.owner
        return bool(source and not source.op.view_map and 0 < value.ndim < max(x.ndim for x in source.inputs))

    if isinstance(node.op, CpuContiguous) or not any(map(is_total, node.inputs)):
        return None
    return node.clone_with_new_inputs([CpuContiguous()(x) if is_total(x) else x for x in node.inputs]).outputs


@register_funcify_default_op_cache_key(CpuContiguous)
def _contiguous_in_numba(op: Any, **_: Any) -> Any:
    return numba_njit(lambda array: np.ascontiguousarray(array))
