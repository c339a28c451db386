"""Functions as machine code: compiled by Numba once a machine, and loaded afterwards by LLVM alone.

Numba's own cache needs Numba and PyTensor imported and set up, which takes longer than most fits.
"""

import builtins
import functools
import hashlib
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from importlib.machinery import PathFinder
from importlib.metadata import version
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from bayesmr.errors import FitError, InputError
from bayesmr.files import atomic_paths
from bayesmr.progress import progress_bar

_DIGEST_BYTES = 32
_loaded: dict[str, "Function"] = {}


@dataclass(frozen=True)
class Function:
    """A C function's address, which is good for as long as its engine lives."""

    address: int
    engine: Any


def cached_function(identity: object, build: Callable[[], Any]) -> Function:
    """The Numba ``cfunc`` that ``build`` returns, which must not call back into Python.

    The ``repr`` of ``identity`` must change whenever the code would.
    """
    key = hashlib.sha256(repr([identity, _toolchain()]).encode()).hexdigest()[:24]
    if key not in _loaded:
        path = cache_folder() / f"{key}.code"
        name, _, code = (_read(path) or _compile_once(path, build)).partition(b"\n")
        engine = _engine("")
        engine.add_object_file(_llvm().ObjectFileRef.from_data(code))
        _loaded.setdefault(key, _finished(engine, name.decode()))
    return _loaded[key]


def assembled_function(name: str, assembly: str) -> Function:
    """A function that is written in LLVM's own language."""
    return _finished(_engine(assembly), name)


def cache_folder() -> Path:
    return Path(os.environ.get("BAYESMR_CACHE") or user_cache_path("bayesmr"))


def extension_module(name: str) -> Any:
    """A package's compiled module, without the time that importing the package takes."""
    if name not in sys.modules:
        package, *folders, _ = name.split(".")
        found: Any = find_spec(package)
        spec: Any = PathFinder.find_spec(name, [str(Path(found.origin).parent.joinpath(*folders))])
        sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _read(path: Path) -> bytes | None:
    """None unless the file is there and whole: damaged machine code would crash, or compute something else."""
    with suppress(OSError):
        content = path.read_bytes()
        if hashlib.sha256(content[_DIGEST_BYTES:]).digest() == content[:_DIGEST_BYTES]:
            return content[_DIGEST_BYTES:]
    return None


def _compile_once(path: Path, build: Callable[[], Any]) -> bytes:
    """Processes that want the same code wait for the first. Where the cache can't be written, each compiles."""
    from filelock import FileLock

    with progress_bar("Compiling the model; later runs skip this", 0, delay=0), ExitStack() as held:
        with suppress(OSError, NotImplementedError):
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            held.enter_context(FileLock(path.with_suffix(".lock")))
        if code := _read(path):
            return code
        code = _compile_apart(build)
        with suppress(InputError, OSError), atomic_paths(path) as (draft,):
            draft.write_bytes(hashlib.sha256(code).digest() + code)
        return code


def _compile_apart(build: Callable[[], Any]) -> bytes:
    """In a fresh process, so that the code depends on nothing that this one has compiled or configured."""
    with tempfile.TemporaryDirectory(prefix="bayesmr-") as folder:
        flags = f"numba__cache=False,cxx=,base_compiledir={folder!r}"
        settings = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTENSOR_FLAGS": flags}
        command = [sys.executable, "-P", "-c", f"from {__name__} import _compile; _compile()", f"{folder}/code"]
        done = subprocess.run(command, input=pickle.dumps(build), env=os.environ | settings, capture_output=True)
        if done.returncode:
            reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise FitError(f"The model could not be compiled: {reason or 'the compiler was stopped'}")
        return Path(command[-1]).read_bytes()


def _compile() -> None:
    function = pickle.load(sys.stdin.buffer)()
    _, _, (code, _) = function._library.serialize_using_object_code()
    Path(sys.argv[1]).write_bytes(function.native_name.encode() + b"\n" + code)


@functools.cache
def _toolchain() -> list[object]:
    """A home folder may be shared by machines with different processors."""
    llvm, settings = _llvm(), sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_"))
    processor = llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    return [sys.version, version("numba"), llvm.llvm_version_info, processor, settings]


@functools.cache
def _llvm() -> Any:
    """LLVM, told where to find the helpers that Numba's code calls: its allocator and its reporting of errors."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    runtime = extension_module("numba.core.runtime._nrt_python")
    runtime.memsys_use_cpython_allocator()  # As Numba does, which may be imported while this code is running.
    # Freeing one large block makes glibc keep smaller ones (mallopt(3)). Otherwise it returns a large model's
    # working arrays to the system after every evaluation, which is five times slower.
    np.empty(31 * 2**20, np.uint8)
    for prefix, module in (("NRT_", runtime), ("numba_", extension_module("numba._helperlib"))):
        for name, address in module.c_helpers.items():
            llvm.add_symbol(name if name.startswith("_") else prefix + name, address)
    for name, value in vars(builtins).items():
        if isinstance(value, type) and issubclass(value, BaseException):
            llvm.add_symbol(f"PyExc_{name}", id(value))
    return llvm


def _engine(assembly: str) -> Any:
    llvm = _llvm()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    return llvm.create_mcjit_compiler(llvm.parse_assembly(assembly), machine)


def _finished(engine: Any, name: str) -> Function:
    engine.finalize_object()
    return Function(engine.get_function_address(name), engine)
