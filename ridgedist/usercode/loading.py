"""Load a user's function from a file, a module or an object."""

import inspect
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial, reduce
from importlib import import_module, invalidate_caches
from pathlib import Path
from types import ModuleType
from typing import Any

from ridgedist.errors import InputError, unknown
from ridgedist.usercode.faults import failure
from ridgedist.usercode.snapshot import is_users, snapshot

unpickle = lru_cache(maxsize=64)(pickle.loads)


class UserFunction:
    """A function as it stood when it was loaded, with all of the user's code that it needs. Equal code is equal."""

    def __init__(self, name: str, digest: str, pickled: bytes, parameters: tuple[str, ...] | None) -> None:
        self.name, self.digest, self.pickled = name, digest, pickled
        self.parameters = parameters  # the required ones; None if it cannot be called with those alone

    def __eq__(self, other: object) -> bool:
        return isinstance(other, UserFunction) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def load(self) -> Callable[..., Any]:
        return unpickle(self.pickled)


def load(given: Any, folder: Path, adapt: Callable[[Any], Any] = lambda found: found) -> UserFunction:
    """Take a callable, "file.py:name" (relative to `folder`) or "module:name". `adapt` makes a function of it."""
    if not (isinstance(given, str) or callable(given) or hasattr(given, "fit")):
        raise InputError(f'expected a function, "file.py:name" or "module:name", not {given!r:.60}')
    name = name_of(given)
    with _beside(given, folder):
        function = adapt(_imported(given, folder) if isinstance(given, str) else given)
        try:
            digest, pickled = snapshot(function)
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"{name} uses something that cannot be sent to a worker ({error}). Create that inside the function"
            ) from None
    return UserFunction(name, digest, pickled, _required(function))


def name_of(given: Any) -> str:
    return given if isinstance(given, str) else getattr(given, "__name__", type(given).__name__)


def _required(function: Any) -> tuple[str, ...] | None:
    if isinstance(function, partial):  # after update_wrapper, its signature would ignore what it has bound
        function = partial(function.func, *function.args, **function.keywords)
    try:
        signature = inspect.signature(function)
        names = tuple(
            each.name
            for each in signature.parameters.values()
            if each.default is each.empty and each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
        )
        signature.bind(*names)
    except (TypeError, ValueError):
        return None
    return names


@contextmanager
def _beside(given: object, folder: Path) -> Iterator[None]:
    """Let a named function import the files beside it, and forget them after, so that edits are seen."""
    if not isinstance(given, str):
        yield
        return
    place = given.rpartition(":")[0].strip()
    home = ((folder / place).parent if place.endswith(".py") else folder).resolve()
    loaded, setting = set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(home))
    sys.dont_write_bytecode = True  # cached bytecode misses an edit made within the same second
    invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(home))
        sys.dont_write_bytecode = setting
        for name in [name for name in sys.modules.keys() - loaded if is_users(name)]:
            del sys.modules[name]


def _imported(given: str, folder: Path) -> Any:
    place, _, name = (part.strip() for part in given.rpartition(":"))
    if not place or not name:
        raise InputError(f'expected "file.py:name" or "module:name", not {given!r}')
    if place.endswith(".py") and not (folder / place).is_file():
        raise InputError(f"there is no file {folder / place}. Give its path from the experiment file's folder")
    try:
        module = _executed(folder / place) if place.endswith(".py") else import_module(place)
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot import {place}: {failure(error)}") from None
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        functions = [key for key, value in vars(module).items() if callable(value)]
        raise InputError(f"{place}: {unknown('function', name, functions)}") from None


def _executed(path: Path) -> ModuleType:
    module = sys.modules["_rules"] = ModuleType("_rules")
    module.__file__ = str(path.resolve())
    exec(compile(path.read_bytes(), module.__file__, "exec"), vars(module))
    return module
