"""What the Numba kernels share: cached compilation, and a few operations on 256-bit vectors.

Numba vectorises simple loops, but can't be made to keep a tile in registers or to pick a particular instruction.
Each operation here is one to three instructions on x86 with AVX2. All but `add_byte_products` and `add_scaled` also
compile elsewhere. Nothing is bounds-checked, and an ``at`` counts the array's own elements from its start.
In a kernel, an operation is called without its first argument, the builder.
"""

import threading
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite.binding
import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

from bayesmr.source import code_hash

_OPTIONS = {"nogil": True, "error_model": "numpy"}
_FIRST_USE = threading.Lock()
_INT32 = ir.IntType(32)
_INTEGERS = ir.VectorType(_INT32, 8)
_FLOATS = ir.VectorType(ir.FloatType(), 8)
_SHORTS = ir.VectorType(ir.IntType(16), 16)
_BYTES = ir.VectorType(ir.IntType(8), 32)


def has_avx2() -> bool:
    """Whether Numba compiles for a processor with AVX2."""
    features = numba.config.CPU_FEATURES
    if features is None:
        features = llvmlite.binding.get_host_cpu_features().flatten() if numba.config.ENABLE_AVX else ""
    return "+avx2" in features.split(",")


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, free of the interpreter lock, and keep the code wherever a cache can be written.

    Numba's own key is a function's name, line and file, and misses the helpers and constants of other files. So it is
    given a copy that is named for all of those, and placed in a file that doesn't change. Kernels can't call kernels.
    """

    @cache
    def compiled() -> Any:
        place = str(Path(__file__).with_name("__init__.py"))
        copy = FunctionType(function.__code__.replace(co_filename=place, co_firstlineno=1), function.__globals__)
        copy.__qualname__ = f"{function.__name__}_{code_hash(function, _OPTIONS)}"
        try:
            return numba.njit(**_OPTIONS, cache=True)(copy)
        except RuntimeError:  # Neither the package's folder nor the user's cache is writable.
            return numba.njit(**_OPTIONS)(copy)

    @wraps(function)
    def run(*arguments: Any) -> Any:
        with _FIRST_USE:
            dispatcher = compiled()
        return dispatcher(*arguments)

    return run


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__("Vector256")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _INTEGERS)


_VECTOR = _Vector()


def _operation(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a code generator callable from kernels. It gets the builder, then a pointer for an array or else a value.

    ``result`` and ``parameters`` are Numba types, where ``types.Array`` stands for any array.
    """

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            values = [
                context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
                for kind, value in zip(signature.args, values, strict=True)
            ]
            emitted = emit(builder, *values)
            return context.get_dummy_value() if result is types.void else emitted

        @wraps(emit)  # Numba reads the arguments' names from it.
        def typed(typing: Any, *given: Any) -> Any:
            kinds = (actual if kind is types.Array else kind for kind, actual in zip(parameters, given, strict=True))
            return result(*kinds), generate

        return intrinsic(typed)

    return define


def _address(builder: Any, data: Any, at: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(data, [at]), kind.as_pointer())


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@_operation(_VECTOR)
def zeros(builder: Any) -> Any:
    return _INTEGERS(None)


@_operation(_VECTOR, types.Array, types.intp)
def load(builder: Any, array: Any, at: Any) -> Any:
    return builder.load(_address(builder, array, at, _INTEGERS), align=1)


@_operation(types.void, types.Array, types.intp, _VECTOR)
def store(builder: Any, array: Any, at: Any, vector: Any) -> None:
    builder.store(vector, _address(builder, array, at, _INTEGERS), align=1)


@_operation(_VECTOR, types.Array, types.intp)
def repeat(builder: Any, array: Any, at: Any) -> Any:
    """One 32-bit element in all eight lanes."""
    value = builder.load(_address(builder, array, at, _INT32))
    lanes = builder.insert_element(_INTEGERS(ir.Undefined), value, _INT32(0))
    return builder.shuffle_vector(lanes, lanes, _INTEGERS(None))


@_operation(_VECTOR, types.Array, types.intp)
def load_table(builder: Any, array: Any, at: Any) -> Any:
    """Four 32-bit elements, one for each genotype code, ready for `look_up`."""
    table = builder.load(_address(builder, array, at, ir.VectorType(_INT32, 4)), align=1)
    return builder.shuffle_vector(table, table, _INTEGERS([0, 1, 2, 3] * 2))


@_operation(_VECTOR, _VECTOR, types.Array, types.intp)
def look_up(builder: Any, table: Any, packed: Any, at: Any) -> Any:
    """The table's entries for the eight two-bit codes in ``packed[at : at + 2]``."""
    pair = builder.load(_address(builder, packed, at, ir.IntType(16)), align=1)
    pairs = builder.insert_element(_SHORTS(ir.Undefined), pair, _INT32(0))
    pairs = builder.shuffle_vector(pairs, pairs, ir.VectorType(_INT32, 16)(None))
    codes = builder.lshr(builder.bitcast(pairs, _INTEGERS), _INTEGERS(list(range(0, 16, 2))))
    if has_avx2():
        found = _call(builder, "llvm.x86.avx.vpermilvar.ps.256", _FLOATS, builder.bitcast(table, _FLOATS), codes)
        return builder.bitcast(found, _INTEGERS)
    low, high = (builder.icmp_unsigned("!=", builder.and_(codes, _INTEGERS(bit)), _INTEGERS(0)) for bit in (1, 2))
    entry = [builder.shuffle_vector(table, table, _INTEGERS(code)) for code in range(4)]
    return builder.select(high, builder.select(low, entry[3], entry[2]), builder.select(low, entry[1], entry[0]))


@_operation(_VECTOR, _VECTOR, _VECTOR)
def bitwise_or(builder: Any, first: Any, second: Any) -> Any:
    return builder.or_(first, second)


@_operation(_VECTOR, _VECTOR, _VECTOR)
def add_floats(builder: Any, first: Any, second: Any) -> Any:
    return builder.bitcast(builder.fadd(builder.bitcast(first, _FLOATS), builder.bitcast(second, _FLOATS)), _INTEGERS)


@_operation(_VECTOR, _VECTOR, _VECTOR, _VECTOR)
def add_byte_products(builder: Any, totals: Any, unsigned: Any, signed: Any) -> Any:
    """Multiply 32 pairs of bytes, and add each two neighbouring products to one of sixteen 16-bit totals."""
    factors = (builder.bitcast(unsigned, _BYTES), builder.bitcast(signed, _BYTES))
    products = _call(builder, "llvm.x86.avx2.pmadd.ub.sw", _SHORTS, *factors)
    return builder.bitcast(builder.add(builder.bitcast(totals, _SHORTS), products), _INTEGERS)


@_operation(types.void, types.Array, types.intp, _VECTOR, _VECTOR)
def add_scaled(builder: Any, array: Any, at: Any, totals: Any, scale: Any) -> None:
    """Add each two neighbouring 16-bit totals, times the floats in ``scale``, to eight floats of ``array``."""
    sums = _call(builder, "llvm.x86.avx2.pmadd.wd", _INTEGERS, builder.bitcast(totals, _SHORTS), _SHORTS(1))
    place = _address(builder, array, at, _FLOATS)
    terms = (builder.sitofp(sums, _FLOATS), builder.bitcast(scale, _FLOATS), builder.load(place, align=1))
    builder.store(_call(builder, "llvm.fmuladd.v8f32", _FLOATS, *terms), place, align=1)


@_operation(types.int64, types.uint64)
def count_bits(builder: Any, word: Any) -> Any:
    return builder.ctpop(word)
