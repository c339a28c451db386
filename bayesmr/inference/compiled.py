"""A program's log density as machine code, compiled once a machine.

PyTensor's Numba function is wrapped in a small generated module with a C entry point, which Numba caches on disk.
A later process loads that entry point without importing PyMC or PyTensor, or building a graph.
"""

import ctypes
import functools
import hashlib
import inspect
import os
import pickle
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib.metadata import version
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from bayesmr import __version__
from bayesmr.arrays import Floats
from bayesmr.errors import FitError
from bayesmr.files import atomic_paths
from bayesmr.inference.program import Program
from bayesmr.progress import progress_bar

_ENTRY = """\
import numpy as np
from numba import carray


def entry(count, points_pointer, gradient_pointer, density_pointer, packed):
    at = carray(packed, {header}, np.int64)
    floats, integers = carray(packed, at[0], np.float64), carray(packed, at[0], np.int64)
{data}
{body}
"""
# nutpie's calling convention: count is the dimension, and a positive status is a point to step back from.
_WITH_GRADIENT = """\
    x, gradient = carray(points_pointer, count), carray(gradient_pointer, count)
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
_COPY = """\
def entry(count, _, point_pointer, stored_pointer, packed):
    for index in range(count):
        stored_pointer[index] = point_pointer[index]
    return 0
"""
_POINTER = "CPointer(float64)"
_loaded: dict[str, Any] = {}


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
        values = np.empty(len(points))
        self._run(self._entry_without_gradient, len(points), points, values, values)
        return values

    @functools.cached_property
    def entry(self) -> Any:
        """The Numba ``cfunc`` with the gradient."""
        return self._load(gradient=True)

    @functools.cached_property
    def _entry_without_gradient(self) -> Any:
        return self._load(gradient=False)

    def _run(self, entry: Any, count: int, *arrays: Floats) -> None:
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

    def _load(self, gradient: bool) -> Any:
        program, source = self.program, self._source(gradient)
        functions = [function for function in (program.log_likelihood, program.coordinates) if function]
        structure = [(p.name, p.prior.family, p.prior.shape, p.dim) for p in program.parameters]
        identity = [source, structure, list(self._inputs), program.options, _environment(), *map(_code, functions)]
        key = hashlib.sha256(repr(identity).encode()).hexdigest()[:24]
        if key not in _loaded:
            name = f"bayesmr_density_{key}"
            try:
                _loaded[key] = _entry(name, source, _POINTER)
            except Exception:  # Nothing is cached, so Numba looked for ``density`` in vain; or the cache is damaged.
                _compile_apart(name, source, program, self._inputs, gradient)
                _loaded[key] = _entry(name, source, _POINTER)
        return _loaded[key]


@functools.cache
def copy_point() -> Any:
    """The ``cfunc`` that tells nutpie what to store of each draw: the point as it is."""
    try:
        return _entry("bayesmr_copy_point", _COPY, "int64")
    except Exception:
        _forget("bayesmr_copy_point")
        return _entry("bayesmr_copy_point", _COPY, "int64")


def _entry(name: str, source: str, second_argument: str, density: Any = None) -> Any:
    """The module's entry point from Numba's cache, or else compiled against ``density`` and cached."""
    import numba

    path = cache_folder() / f"{name}.py"
    if not path.exists() or path.read_text() != source:
        with atomic_paths(path) as (draft,):
            draft.write_text(source)
            # Numba checks the file's date, so processes that race to write it must agree on one.
            os.utime(draft, (0, 0))
    spec: Any = spec_from_file_location(name, path)
    module: Any = module_from_spec(spec)
    sys.modules[name] = module
    spec.loader.exec_module(module)
    if density:
        module.density = density
    signature = f"int64(int64, {second_argument}, {_POINTER}, {_POINTER}, voidptr)"
    return numba.cfunc(signature, cache=True, error_model="numpy")(module.entry)


def _forget(name: str) -> None:
    for index in cache_folder().glob(f"__pycache__/{name}.*.nbi"):
        index.unlink(missing_ok=True)


def _compile_apart(*job: Any) -> None:
    """Fill the cache from another process. Code compiled in this one would round differently from the cached copy,
    and a seed would then give other draws on the first run than on later ones."""
    paths = {"BAYESMR_CACHE": str(cache_folder()), "PYTHONPATH": os.pathsep.join(sys.path)}
    paths["PYTENSOR_FLAGS"] = f"numba__cache=False,base_compiledir={cache_folder() / 'pytensor'}"
    command = [sys.executable, "-c", f"from {__name__} import _compile; _compile()"]
    with progress_bar("Compiling the model; later runs skip this", 0, delay=0):
        done = subprocess.run(command, input=pickle.dumps(job), env=os.environ | paths, capture_output=True)
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise FitError(f"The model could not be compiled into {cache_folder()}: {reason}")


def _compile() -> None:
    from filelock import FileLock

    from bayesmr.inference.graph import jit_density

    name, source, program, inputs, gradient = pickle.load(sys.stdin.buffer)
    with FileLock(cache_folder() / f"{name}.lock"):
        with suppress(Exception):
            _entry(name, source, _POINTER)
            return  # Another process got there first.
        _forget(name)
        _entry(name, source, _POINTER, jit_density(program, inputs, gradient))


@functools.cache
def cache_folder() -> Path:
    """``$BAYESMR_CACHE`` or the user's cache folder; where that can't be written, a folder that lasts one process."""
    folder = Path(os.environ.get("BAYESMR_CACHE") or user_cache_path("bayesmr"))
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        scratch = _loaded["scratch folder"] = tempfile.TemporaryDirectory(prefix="bayesmr-")
        folder = Path(scratch.name)
        os.environ.setdefault("PYTENSOR_FLAGS", f"base_compiledir={folder}")
    return folder


@functools.cache
def _environment() -> list[str]:
    compilers = [Path(__file__).with_name(name).read_text(encoding="utf-8") for name in ("graph.py", "vector_math.py")]
    return [__version__, *compilers, sys.version, *map(version, ["pymc", "pytensor", "numba"])]


@functools.cache
def _code(function: Any) -> list[str]:
    """A function's name, the source of its module, and that of the package's functions which the module imports."""
    imported = [item for item in function.__globals__.values() if inspect.isfunction(item)]
    files = {item.__code__.co_filename for item in imported if item.__module__.startswith("bayesmr")}
    files.add(function.__code__.co_filename)
    return [function.__qualname__, *(Path(file).read_text(encoding="utf-8") for file in sorted(files))]


@functools.cache
def _callable(address: int) -> Any:
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, *[ctypes.c_void_p] * 4)(address)
