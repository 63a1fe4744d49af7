"""Freeze a user's function, with the code and values that it uses: a fingerprint, and a pickle by value."""

import copyreg
import dis
import io
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import cache, partial
from hashlib import blake2b
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ridgedist.errors import InputError

_CACHED = type(cache(abs))
_ATOMS = (type(None), type(...), bool, int, float, complex, str, bytes)
# What Python keeps in a class or module for its own use. It names paths and lines, or varies by process.
_BOOKKEEPING = {"_abc_impl"} | {
    f"__{name}__"
    for name in "annotations builtins cached dataclass_fields dataclass_params dict doc file firstlineno "  # noqa: SIM905
    "loader module path slotnames spec warningregistry weakref".split()
}


def is_users(module: str | None) -> bool:
    """Whether a module is the user's own, which a worker may lack, and not an installed library."""
    if module is None or module.partition(".")[0] in (*sys.stdlib_module_names, "ridgedist"):
        return False
    if module == "__main__" or module not in sys.modules:
        return True
    return _is_users_file(getattr(sys.modules[module], "__file__", None))


def _is_users_file(file: str | None) -> bool:
    path = Path(file or "")
    installed = {"site-packages", "dist-packages"} & set(path.parts)
    return path.suffix == ".py" and not installed and not path.is_relative_to(sysconfig.get_path("stdlib"))


def snapshot(function: Any) -> tuple[str, bytes]:
    """A digest that ignores comments, layout and paths, and a pickle that needs only installed libraries."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            # A cached function would go by its name.
            if isinstance(value, _CACHED) and is_users(value.__module__):
                return cache, (value.__wrapped__,)
            return super().reducer_override(value)

    walk = _Walk()
    walk.visit(function)
    names = (walk.modules & sys.modules.keys()) - cloudpickle.list_registry_pickle_by_value()
    stream = io.BytesIO()
    for name in names:
        cloudpickle.register_pickle_by_value(sys.modules[name])
    try:
        Pickler(stream).dump(function)
    finally:
        for name in names:
            cloudpickle.unregister_pickle_by_value(sys.modules[name])
    return walk.digest.hexdigest(), stream.getvalue()


class _Walk:
    """Digest all that a value reaches, and note the user's modules on the way. Libraries count by name."""

    def __init__(self) -> None:
        self.digest = blake2b(digest_size=12)
        self.modules: set[str] = set()
        self._seen: dict[int, tuple[int, Any]] = {}  # holds each value, so that its id is not used again

    def visit(self, value: Any) -> None:
        if type(value) in _ATOMS:
            self.digest.update(ascii(value).encode() + b",")
        elif id(value) in self._seen:
            self.digest.update(b"@%d," % self._seen[id(value)][0])
        else:
            if not isinstance(value, tuple | frozenset):  # whether equal constants are shared is an accident
                self._seen[id(value)] = len(self._seen), value
            self.digest.update(type(value).__name__.encode() + b"(")
            for part in self._parts(value):
                self.visit(part)
            self.digest.update(b")")

    def _own(self, module: str | None) -> bool:
        if own := is_users(module):
            self.modules.add(str(module))
        return own

    def _parts(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return value
        if type(value) in (dict, type(type.__dict__)):
            return value.items()
        if type(value) in (set, frozenset):
            return sorted(value, key=repr)
        if type(value) is np.ndarray and not value.dtype.hasobject:
            return str(value.dtype), value.shape, blake2b(value.tobytes()).digest()
        if isinstance(value, CodeType):
            steps = [(step.opname, step.argval) for step in dis.get_instructions(value)]
            return value.co_argcount, value.co_varnames, steps
        if isinstance(value, ModuleType):
            return _members(vars(value)) if self._own(value.__name__) else [value.__name__]
        if isinstance(value, type | FunctionType):
            if not self._own(value.__module__) and "<locals>" not in value.__qualname__:
                return value.__module__, value.__qualname__
            return (value.__bases__, _members(vars(value))) if isinstance(value, type) else _function(value)
        if isinstance(value, property):
            return value.fget, value.fset
        if hasattr(value, "__wrapped__") and not isinstance(value, partial) and not self._own(type(value).__module__):
            return [value.__wrapped__]  # cached, compiled, static and class methods
        if hasattr(value, "__objclass__") and hasattr(value, "__get__"):
            return [value.__name__]  # a slot
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(reduced, str):
            return [reduced]
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _members(namespace: Mapping[str, Any]) -> list[tuple[str, Any]]:
    return [(name, namespace[name]) for name in sorted(namespace.keys() - _BOOKKEEPING)]


def _function(function: FunctionType) -> tuple[Any, ...]:
    used = {}
    for step in _instructions(function.__code__):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in function.__globals__:
            used[step.argval] = function.__globals__[step.argval]
        elif step.opname == "IMPORT_NAME" and is_users(function.__globals__.get("__name__")):
            _check_import(function, step.argval.partition(".")[0])
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    return function.__code__, function.__defaults__, function.__kwdefaults__, vars(function), closure, used


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    for step in dis.get_instructions(code):
        yield from _instructions(step.argval) if isinstance(step.argval, CodeType) else [step]


def _check_import(function: FunctionType, module: str) -> None:
    if not module or module in sys.modules:
        own = is_users(module)
    else:
        own = _is_users_file(getattr(find_spec(module), "origin", None))
    if own:
        raise InputError(
            f"{function.__name__} imports your module {module!r} as it runs, and a worker may not have it. "
            "Move the import to the top of the file"
        )
