"""From a `Program`, through PyMC's log density, to a Numba function."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import rewrite_graph
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.link.numba.dispatch import numba_funcify
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor.basic import ScalarFromTensor
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.extra_ops import CpuContiguous
from pytensor.tensor.math import Dot, Sum

from bayesmr.inference.compiled.vector_math import use_vector_math
from bayesmr.inference.specification.log_density import log_density
from bayesmr.inference.specification.program import Program

_AFTER_FUSION = 150
_REPEATED = (
    *(ps.Add, ps.Sub, ps.Mul, ps.TrueDiv, ps.Neg, ps.Sqr, ps.Reciprocal, ps.Switch),
    *(DimShuffle, CpuContiguous, ScalarFromTensor),
)
"""Operations whose code depends on nothing but the types of their inputs and outputs."""


def jit_density(program: Program, inputs: Mapping[str, Any], gradient: bool) -> Any:
    """The program's log density as a Numba function of the unconstrained parameters and then ``inputs``.

    ``inputs`` holds the data and the priors' arguments, all left symbolic so that one compilation serves any data.
    The function returns the log density, followed by its gradient in each parameter if asked.
    """
    symbols = {name: pt.tensor(name, dtype=x.dtype.name, shape=(None,) * x.ndim) for name, x in inputs.items()}
    free = {parameter.name: pt.dvector() if parameter.dim else pt.dscalar() for parameter in program.parameters}
    density = log_density(program, free, symbols)
    outputs = [density, *pt.grad(density, list(free.values()))] if gradient else [density]
    outputs = rewrite_graph(outputs, include=["canonicalize", "stabilize"], custom_rewrite=use_vector_math)
    outputs = rewrite_graph(outputs, include=[], custom_rewrite=in2out(_product_as_sum))
    mode = pytensor.compile.get_mode("NUMBA").register((in2out(_sum_as_vector, _contiguous_totals), _AFTER_FUSION))
    # Unless a C++ compiler is named, PyTensor fuses no loop with over 32 operands, even for Numba. Large models then
    # take three times as long to compile. Nothing here runs it.
    with pytensor.config.change_flags(cxx="unused"):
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


def _share_between_nodes(kind: type) -> None:
    """PyTensor makes a function for each node, and Numba would compile every product and sum in a model afresh."""
    make, made = numba_funcify.dispatch(kind), {}

    @numba_funcify.register(kind)
    def shared(op: Any, node: Any, **options: Any) -> Any:
        key = op, *(value.type for value in node.inputs + node.outputs)
        if key not in made:
            made[key] = make(op, node=node, **options)
        return made[key]


for _kind in _REPEATED:
    _share_between_nodes(_kind)
