"""A program's log density as a C function of a point and one buffer that holds all the data."""

import ctypes
import functools
import threading
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from bayesmr.arrays import Floats
from bayesmr.inference.compiled import nuts
from bayesmr.inference.compiled.cache import apart, cache_key, cached, failing_as
from bayesmr.inference.compiled.check import check, points_to_check
from bayesmr.inference.compiled.machine_code import Function, loaded_function, object_code, toolchain
from bayesmr.inference.specification.program import Program
from bayesmr.inference.specification.structure import input_arrays, structure
from bayesmr.parallel import local_workers
from bayesmr.source import file_hash

_ENTRY = """\
import numpy as np
from numba import carray


def entry(count, points_pointer, gradient_pointer, density_pointer, packed):
    at = carray(packed, {header}, np.int64)
    floats, integers = carray(packed, at[0], np.float64), carray(packed, at[0], np.int64)
{data}
{body}
"""
# nutpie's calling convention: count is the dimension, and a positive status is a point to step back from. An
# exception can't leave a C function, so it leaves the density at NaN.
_WITH_GRADIENT = """\
    x, gradient = carray(points_pointer, count), carray(gradient_pointer, count)
    density_pointer[0] = np.nan
    out = density({arguments})
{copies}
    density_pointer[0] = out[0].item()
    return 0 if np.isfinite(density_pointer[0] + gradient.sum()) else 3"""
_MANY_POINTS = """\
    points = carray(points_pointer, (count, at[{dimension}]))
    for row in range(count):
        x = points[row]
        density_pointer[row] = density({arguments})[0].item()
    return 0"""
_SIGNATURE = "int64(int64, CPointer(float64), CPointer(float64), CPointer(float64), voidptr)"
_COMPILER_FILES = ("compiled/graph.py", "compiled/vector_math.py", "specification/log_density.py")
_COMPILING = threading.Lock()
_functions: dict[str, Function] = {}


class Density:
    """A program's log posterior density in unconstrained coordinates, bound to its data.

    With ``Flat`` priors there is no transform and no Jacobian, so it is the log likelihood.
    """

    sampler = "NUTS (nutpie)"

    def __init__(self, program: Program) -> None:
        self.program = program
        self.dimension = sum(program.sizes)
        self._inputs = input_arrays(program)
        self._entries: dict[bool, Function] = {}
        self.packed = self._pack()

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """The log density and its gradient."""
        point = np.ascontiguousarray(point, dtype=float).reshape(self.dimension)
        return _with_gradient(self._entry(point), self.packed, point)

    def at(self, points: Floats) -> Floats:
        """The log density alone at each row of ``points``. This is a second, quicker, compiled function."""
        points = np.ascontiguousarray(points, dtype=float).reshape(-1, self.dimension)
        return _without_gradient(self._entry(points[0], gradient=False), self.packed, points)

    def run_chains(
        self, starts: Floats, seeds: Sequence[int], tune: int, draws: int, target_accept: float, cores: int | None
    ) -> tuple[Floats, dict[str, Any]]:
        nuts.require_sampler()
        entry = self._entry(starts[0])
        return nuts.run_chains(entry, self.packed, starts, seeds, tune, draws, target_accept, local_workers(cores))

    def _entry(self, point: Floats, *, gradient: bool = True) -> Function:
        """The C function. If it has to be compiled, it is checked around ``point``."""
        if gradient not in self._entries:
            self._entries[gradient] = self._load(point, gradient)
        return self._entries[gradient]

    def _pack(self) -> Any:
        """One buffer: its length, where each parameter starts, each input's extent and shape, and then the inputs."""
        header = [0, 0, *np.cumsum(self.program.sizes)]
        start = len(header) + sum(2 + array.ndim for array in self._inputs.values())
        for array in self._inputs.values():
            header += [start, start + array.size, *array.shape]
            start += array.size
        header[0] = start
        bodies = [array.ravel().view(np.int64) for array in self._inputs.values()]
        return np.concatenate([np.array(header, dtype=np.int64), *bodies])

    def _source(self, gradient: bool) -> str:
        arguments, copies, data = [], [], []
        for slot, parameter in enumerate(self.program.parameters, 1):
            span = f"[at[{slot}]:at[{slot + 1}]]"
            arguments.append(f"x{span}" if parameter.dim else f"x{span}.reshape(())")
            if parameter.dim:
                copies.append(f"    for i in range(len(out[{slot}])): gradient[at[{slot}] + i] = out[{slot}][i]")
            else:
                copies.append(f"    gradient[at[{slot}]] = out[{slot}].item()")
        slot = len(arguments) + 2
        for number, array in enumerate(self._inputs.values()):
            shape = "".join(f"at[{slot + 2 + axis}], " for axis in range(array.ndim))
            buffer = "integers" if array.dtype.kind == "i" else "floats"
            data.append(f"    input{number} = {buffer}[at[{slot}]:at[{slot + 1}]].reshape(({shape}))")
            slot += 2 + array.ndim
        body = (_WITH_GRADIENT if gradient else _MANY_POINTS).format(
            arguments=", ".join([*arguments, *(f"input{number}" for number in range(len(data)))]),
            copies="\n".join(copies),
            dimension=len(arguments) + 1,
        )
        return _ENTRY.format(header=slot, data="\n".join(data), body=body)

    def _load(self, point: Floats, gradient: bool) -> Function:
        program, source = self.program, self._source(gradient)
        with failing_as("the likelihood holds an object that can't be hashed"):
            identity = structure(program, self._inputs)
        key = cache_key([source, _SIGNATURE, identity, _compilers(), toolchain()])

        def compile_and_check() -> bytes:
            points = points_to_check(program, point)
            code = apart(functools.partial(_compile, source, program, identity, gradient), "the model didn't compile")
            # In another process, which like this one has only what the loader gives it, and which may crash.
            trial = functools.partial(_try_out, code, self.packed, points, gradient)
            check(program, points, *apart(trial, "the compiled model didn't run"))
            return code

        with _COMPILING:
            if key not in _functions:
                _functions[key] = loaded_function(cached(key, compile_and_check))
            return _functions[key]


def _compile(source: str, program: Program, identity: str, gradient: bool) -> bytes:
    import numba

    from bayesmr.inference.compiled.graph import jit_density

    inputs = input_arrays(program)
    if structure(program, inputs) != identity:
        raise RuntimeError("The likelihood's files no longer match what is in memory. Restart Python.")
    scope = {"density": jit_density(program, inputs, gradient)}
    exec(source, scope)
    return object_code(numba.cfunc(_SIGNATURE, error_model="numpy")(scope["entry"]))


def _try_out(code: bytes, packed: Any, points: Floats, gradient: bool) -> tuple[Floats, Floats | None]:
    entry = loaded_function(code)
    if not gradient:
        return _without_gradient(entry, packed, points), None
    values, gradients = zip(*(_with_gradient(entry, packed, point) for point in points), strict=True)
    return np.array(values), np.array(gradients)


def _with_gradient(entry: Function, packed: Any, point: Floats) -> tuple[float, Floats]:
    gradient, value = np.empty(len(point)), np.empty(1)
    _callable(entry.address)(len(point), *(array.ctypes.data for array in (point, gradient, value, packed)))
    return float(value[0]), gradient


def _without_gradient(entry: Function, packed: Any, points: Floats) -> Floats:
    values = np.full(len(points), np.nan)
    _callable(entry.address)(len(points), *(array.ctypes.data for array in (points, values, values, packed)))
    return values


@functools.cache
def _compilers() -> list[str]:
    sources = [file_hash(Path(__file__).parents[1] / name) for name in _COMPILER_FILES]
    return [*sources, *map(version, ["numpy", "pymc", "pytensor"])]


@functools.cache
def _callable(address: int) -> Any:
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, *[ctypes.c_void_p] * 4)(address)
