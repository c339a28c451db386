"""An exponential that LLVM can vectorise. Numba's calls the C library once for each number, five times slower."""

import math
from typing import Any

import numba
import numpy as np
import pytensor.scalar.basic as ps
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key
from pytensor.tensor.elemwise import Elemwise

_LN2_HIGH, _LN2_LOW = 0.693145751953125, 1.42860682030941723212e-6
# Adding this leaves the nearest whole number, plus the exponent's bias, in a double's lowest bits.
_ROUNDER = 1.5 * 2**52 + 1023
_TAYLOR = tuple(1 / math.factorial(power) for power in range(11, -1, -1))


@numba.njit(fastmath={"contract"}, forceinline=True)
def vector_exp(x: float) -> float:
    """exp(x) = 2^k exp(r) with |r| < ln(2)/2, to about 1e-14. Below 1e-300 it gives 0."""
    held = -690.0 if x < -690.0 else x
    shifted = held * (1 / math.log(2)) + _ROUNDER
    whole = shifted - _ROUNDER
    rest = held - whole * _LN2_HIGH - whole * _LN2_LOW
    even, odd = 0.0, 0.0
    for power in range(0, len(_TAYLOR), 2):
        even, odd = even * (rest * rest) + _TAYLOR[power + 1], odd * (rest * rest) + _TAYLOR[power]
    series = even + odd * rest
    value = series * np.int64(np.float64(shifted).view(np.int64) << 52).view(np.float64)
    return 0.0 if x < -690.0 else np.inf if x > 709.0 else value


class VectorExp(ps.UnaryScalarOp):
    """Not a kind of Exp, which later rewrites would turn back into the plain one."""

    name = "vector_exp"
    resolve_dtypes = ps.Exp.resolve_dtypes
    impl = ps.Exp.impl


@register_funcify_and_cache_key(VectorExp)
def _to_numba(op: VectorExp, **_: Any) -> tuple[Any, str]:
    return vector_exp, "bayesmr_vector_exp_2"


@node_rewriter([Elemwise])
def _swap(graph: Any, node: Any) -> Any:
    if isinstance(node.op.scalar_op, ps.Exp) and not all(node.outputs[0].broadcastable):
        return [Elemwise(VectorExp())(*node.inputs)]
    return None


use_vector_exp = in2out(_swap)
