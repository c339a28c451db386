"""Functions as machine code: compiled by Numba once a machine, and loaded afterwards by LLVM alone.

Numba's own cache needs Numba and PyTensor imported and set up, which takes longer than most fits.
"""

import builtins
import functools
import os
import sys
import threading
from dataclasses import dataclass
from importlib.machinery import PathFinder
from importlib.metadata import version
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any

import numpy as np

from bayesmr.inference.compiled.cache import PROCESSOR_SETTINGS, failing_as

_LOADING = threading.RLock()
"""One thread loads at a time: another would find a module half made, or free an engine that is in use."""
_loaded: dict[bytes | str, "Function"] = {}


@dataclass(frozen=True)
class Function:
    """A C function's address, which is good for as long as its engine lives."""

    address: int
    engine: Any


def object_code(function: Any) -> bytes:
    """A Numba ``cfunc``, which must not call back into Python, as `loaded_function` takes it."""
    _, _, (code, _) = function._library.serialize_using_object_code()
    return function.native_name.encode() + b"\n" + code


def loaded_function(content: bytes) -> Function:
    with _LOADING, failing_as("Numba's machine code could not be loaded"):
        if content not in _loaded:
            name, _, code = content.partition(b"\n")
            engine = _engine("")
            engine.add_object_file(_llvm().ObjectFileRef.from_data(code))
            _loaded[content] = _finished(engine, name.decode())
        return _loaded[content]


def assembled_function(name: str, assembly: str) -> Function:
    """A function that is written in LLVM's own language."""
    with _LOADING:
        if assembly not in _loaded:
            _loaded[assembly] = _finished(_engine(assembly), name)
        return _loaded[assembly]


def extension_module(name: str) -> Any:
    """A package's compiled module, without the time that importing the package takes."""
    with _LOADING:
        if name not in sys.modules:
            package, *folders, _ = name.split(".")
            found: Any = find_spec(package)
            spec: Any = PathFinder.find_spec(name, [str(Path(found.origin).parent.joinpath(*folders))])
            module = module_from_spec(spec)
            spec.loader.exec_module(module)
            sys.modules[name] = module
        return sys.modules[name]


@functools.cache
def toolchain() -> list[object]:
    """What machine code depends on beside its source. A home folder may be shared by different processors."""
    with _LOADING, failing_as("LLVM can't describe this processor"):
        import llvmlite.binding as llvm

        processor = llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
        settings = [os.environ.get(name) for name in PROCESSOR_SETTINGS]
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
