"""An exp and a log that LLVM can vectorise. Numba's call the C library for each number, several times slower."""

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
_ATANH = tuple(2 / power for power in range(19, 0, -2))
_ONE_BITS, _ROOT_HALF_BITS, _ROUNDER_BITS = np.array([1, math.sqrt(0.5), _ROUNDER]).view(np.int64).tolist()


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


@numba.njit(fastmath={"contract"}, forceinline=True, error_model="numpy")
def vector_log(x: float) -> float:
    """log(x) = k ln(2) + 2 atanh((m - 1) / (m + 1)), where x = 2^k m and m is within a factor of sqrt(2) of 1."""
    bits = np.float64(x).view(np.int64) + (_ONE_BITS - _ROOT_HALF_BITS)
    whole = np.int64((bits >> 52) + _ROUNDER_BITS - 1023).view(np.float64) - _ROUNDER
    mantissa = np.int64((bits & (2**52 - 1)) + _ROOT_HALF_BITS).view(np.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = 0.0
    for coefficient in _ATANH:
        series = series * (ratio * ratio) + coefficient
    value = whole * math.log(2) + ratio * series
    return value if (x > 1e-307) & (x < np.inf) else x if x > 1 else -np.inf if x >= 0 else np.nan


# Not kinds of Exp and Log, which later rewrites would turn back into the plain ones.
class VectorExp(ps.UnaryScalarOp):
    name, function = "vector_exp", staticmethod(vector_exp)
    resolve_dtypes, impl = ps.Exp.resolve_dtypes, ps.Exp.impl


class VectorLog(ps.UnaryScalarOp):
    name, function = "vector_log", staticmethod(vector_log)
    resolve_dtypes, impl = ps.Log.resolve_dtypes, ps.Log.impl


@register_funcify_and_cache_key(VectorExp)
@register_funcify_and_cache_key(VectorLog)
def _to_numba(op: Any, **_: Any) -> tuple[Any, str]:
    """The key need not cover the source, as PyTensor's cache is off wherever a model is compiled."""
    return op.function, op.name


@node_rewriter([Elemwise])
def _swap(graph: Any, node: Any) -> Any:
    replacement = {ps.Exp: VectorExp, ps.Log: VectorLog}.get(type(node.op.scalar_op))
    if replacement and node.inputs[0].dtype == "float64" and not all(node.outputs[0].broadcastable):
        return [Elemwise(replacement())(node.inputs[0])]
    return None


use_vector_math = in2out(_swap)
