"""Hashes of what code does, by which compiled code is kept. Comments, docstrings and paths don't count."""

import ast
import dis
import functools
import hashlib
import importlib
import io
import pickle
import sys
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

_LIBRARIES = {"llvmlite", "numba", "numpy", "pandas", "pymc", "pytensor", "scipy", *sys.stdlib_module_names}
"""What these define is known by its name. Their versions are the caller's to add."""
_DIGITS = 24


def code_hash(*roots: object) -> str:
    """Of functions or values as they now are in memory, with every function, class and constant that they reach."""
    stream = io.BytesIO()
    walker = _Walker(stream)
    walker.dump(roots)
    # A module may be handed to another function, so any name that was met may be one of its attributes.
    done: set[tuple[int, str]] = set()
    while waiting := sorted(walker.attributes() - done):
        walker.dump([(name, vars(walker.modules[number])[name]) for number, name in waiting])
        done.update(waiting)
    return hashlib.sha256(stream.getvalue()).hexdigest()[:_DIGITS]


def file_hash(path: Path) -> str:
    """Of a whole module, without importing it."""
    tree = ast.parse(path.read_bytes())
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [x for x in body if not (isinstance(x, ast.Expr) and isinstance(x.value, ast.Constant))]
    return hashlib.sha256(ast.dump(tree).encode()).hexdigest()[:_DIGITS]


class _Walker(pickle.Pickler):
    """Pickle finds what a value holds. Here it writes code in full, where it would give only a name."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream, protocol=4)
        self.fast = True  # Equal values are written alike, whether or not they are one object.
        self.modules: list[ModuleType] = []
        self._names: set[str] = set()
        self._seen: dict[object, int] = {}

    def attributes(self) -> set[tuple[int, str]]:
        return {(number, name) for number, each in enumerate(self.modules) for name in self._names & vars(each).keys()}

    def persistent_id(self, value: Any) -> object:
        if isinstance(value, FunctionType | type | ModuleType):
            return self._definition(value)
        if isinstance(value, set | frozenset):
            return sorted(map(code_hash, value))
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, functools.cached_property):
            return [value.func]
        if hasattr(type(value), "__get__") or callable(value):
            return [value.__wrapped__] if hasattr(value, "__wrapped__") else None
        return str(value) if type(value).__module__.startswith(("numba.", "llvmlite.")) else None

    def _definition(self, value: Any) -> object:
        if isinstance(value, ModuleType):
            home = value.__name__
        else:
            home = value.__globals__.get("__name__", "") if isinstance(value, FunctionType) else value.__module__
        if home.partition(".")[0] in _LIBRARIES:
            return [home, value.__name__, vars(value).get("__wrapped__") if isinstance(value, FunctionType) else None]
        if value in self._seen:
            return [self._seen[value]]
        self._seen[value] = len(self._seen)
        if isinstance(value, ModuleType):
            self.modules.append(value)
            return []
        if isinstance(value, type):
            members = [(k, v) for k, v in vars(value).items() if not k.startswith(("__", "_abc")) or callable(v)]
            return [value.__bases__, sorted(members, key=lambda member: member[0])]
        code, scope = _read(value.__code__), value.__globals__
        self._names |= code.names
        imported = [
            importlib.import_module(name, scope.get("__package__"))
            for name in code.imports
            if name.partition(".")[0] not in _LIBRARIES
        ]
        used = [(name, scope[name]) for name in code.globals if name in scope]
        enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
        return [code.digest, used, imported, enclosed, value.__defaults__, value.__kwdefaults__]


class _Code(NamedTuple):
    digest: str
    globals: list[str]
    imports: list[str]
    names: set[str]
    """Its attributes' names, and its strings, which ``getattr`` might take."""


@functools.cache
def _read(code: CodeType) -> _Code:
    """A function's instructions, with those of the functions inside it."""
    steps: list[tuple[str, Any]] = []
    used, imports, names = set[str](), set[str](), set[str]()
    for step in dis.get_instructions(code):
        argument = step.argval
        if isinstance(argument, CodeType):
            inner = _read(argument)
            used, imports, names = used | {*inner.globals}, imports | {*inner.imports}, names | inner.names
            argument = inner.digest
        elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            used.add(argument)
        elif step.opname == "IMPORT_NAME":
            imports.add("." * steps[-2][1] + argument)
        elif isinstance(argument, str) and argument.isidentifier() and not step.opname.endswith("FAST"):
            names.add(argument)
        if step.opname not in ("NOP", "EXTENDED_ARG"):
            steps.append((step.opname, sorted(map(repr, argument)) if isinstance(argument, frozenset) else argument))
    signature = code.co_argcount, code.co_kwonlyargcount, code.co_varnames, code.co_freevars, code.co_exceptiontable
    digest = hashlib.sha256(repr([signature, steps]).encode()).hexdigest()
    return _Code(digest, sorted(used), sorted(imports), {name for name in names if not name.startswith("__")})
