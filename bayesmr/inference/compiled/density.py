"""A program's log density as a C function of a point and one buffer that holds all the data."""

import ctypes
import functools
import inspect
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from bayesmr.arrays import Floats
from bayesmr.files import sha256
from bayesmr.inference.compiled.machine_code import Function, cached_function
from bayesmr.inference.specification.program import Program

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


class Density:
    """A program's log posterior density in unconstrained coordinates, bound to its data.

    With ``Flat`` priors there is no transform and no Jacobian, so it is the log likelihood.
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        self.dimension = sum(program.sizes)
        # A family's shape is compiled in, which saves computing its gamma functions at every point.
        arguments = {
            f"{name}.{key}": value
            for name, prior in program.priors.items()
            for key, value in prior.arguments.items()
            if key not in prior.shape
        }
        arrays = {name: np.asarray(value) for name, value in {**program.data, **arguments}.items()}
        self._inputs = {k: a.astype(np.int64 if a.dtype.kind in "iu" else np.float64) for k, a in arrays.items()}
        self.packed = self._pack()

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """The log density and its gradient."""
        point, gradient, value = np.ascontiguousarray(point, dtype=float), np.empty(self.dimension), np.empty(1)
        self._run(self.entry, self.dimension, point.reshape(self.dimension), gradient, value)
        return float(value[0]), gradient

    def at(self, points: Floats) -> Floats:
        """The log density alone at each row of ``points``. This is a second, quicker, compiled function."""
        points = np.ascontiguousarray(points, dtype=float).reshape(-1, self.dimension)
        values = np.full(len(points), np.nan)
        self._run(self._entry_without_gradient, len(points), points, values, values)
        return values

    @functools.cached_property
    def entry(self) -> Function:
        """The C function with the gradient."""
        return self._load(gradient=True)

    @functools.cached_property
    def _entry_without_gradient(self) -> Function:
        return self._load(gradient=False)

    def _run(self, entry: Function, count: int, *arrays: Floats) -> None:
        _callable(entry.address)(count, *(array.ctypes.data for array in arrays), self.packed.ctypes.data)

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

    def _load(self, gradient: bool) -> Function:
        program, source = self.program, self._source(gradient)
        functions = [function for function in (program.log_likelihood, program.coordinates) if function]
        structure = [(p.name, p.prior.family, p.prior.shape, p.dim) for p in program.parameters]
        identity = [source, structure, list(self._inputs), program.options, _compilers(), *map(_code, functions)]
        return cached_function(identity, functools.partial(_build, source, program, self._inputs, gradient))


def _build(source: str, program: Program, inputs: dict[str, Any], gradient: bool) -> Any:
    import numba

    from bayesmr.inference.compiled.graph import jit_density

    scope = {"density": jit_density(program, inputs, gradient)}
    exec(source, scope)
    return numba.cfunc(_SIGNATURE, error_model="numpy")(scope["entry"])


@functools.cache
def _compilers() -> list[str]:
    sources = [Path(__file__).with_name(name) for name in ("graph.py", "vector_math.py")]
    return [*map(sha256, sources), *map(version, ["pymc", "pytensor"])]


@functools.cache
def _code(function: Any) -> list[str]:
    """A function's name, and hashes of its module and of the package's modules whose functions that one imports."""
    imported = [item for item in function.__globals__.values() if inspect.isfunction(item)]
    files = {item.__code__.co_filename for item in imported if item.__module__.startswith("bayesmr")}
    files.add(function.__code__.co_filename)
    return [function.__qualname__, *map(sha256, sorted(files))]


@functools.cache
def _callable(address: int) -> Any:
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, *[ctypes.c_void_p] * 4)(address)
