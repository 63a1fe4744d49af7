"""Compile each kernel on first use, with one signature, into a cache that cannot go stale.

Every option and setting of Numba's that its manual does not promise is in this file, and test_cache.py checks each.
"""

import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, wraps
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding
from numba.core.compiler_lock import global_compiler_lock

from ridgedist.errors import InputError

# `_nrt` turns off reference counts, which kernels never need as they allocate nothing. The wrappers, through which C
# and Python could call a function, only cost time to compile.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_STEP_OPTIONS: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
_config: Any = numba.config  # its attributes are made at run time, from the environment
_lock = threading.Lock()


@cache
def cache_folder() -> Path | None:
    """Where compiled kernels are kept, or None if it cannot be written.

    Numba notices no change in a callee's file, and processes that compile for different CPUs at once can
    poison its index. So the folder's name depends on all the source that is compiled, and on the CPU. It also
    depends on what Numba does notice, the files' paths and times, so that compiling is always foreseen and announced.
    """
    here = Path(__file__).parent
    sources = [
        *sorted(here.glob("*.py")),
        here.parent / "formula" / "primitives.py",
        here.parent / "moments.py",
    ]
    machine = (
        [(str(path), path.stat().st_mtime) for path in sources],
        sys.version,
        numba.__version__,
        binding.get_host_cpu_name(),
        binding.get_host_cpu_features().flatten(),
    )
    key = blake2b(b"".join(map(Path.read_bytes, sources)) + repr(machine).encode(), digest_size=8).hexdigest()
    with suppress(OSError, RuntimeError):
        home = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        folder = Path(home, "ridgedist", key)
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    return None


@cache
def _announce() -> None:
    if cache_folder():
        afterwards = "They are kept for later runs"
    else:
        afterwards = "Every run will do so, as no cache can be written (set NUMBA_CACHE_DIR)"
    logging.getLogger("ridgedist").warning("Compiling the kernels that this needs, for a few seconds. %s.", afterwards)


def step(function: Callable[..., Any]) -> Callable[..., Any]:
    """A part of a kernel, for other compiled code to call."""
    return numba.njit(**_STEP_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A step that is copied into each caller, where constant arguments can simplify it."""
    return numba.njit(forceinline=True, **_STEP_OPTIONS)(function)


def kernel(*signature: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A kernel that Python calls. It releases the GIL, and leaves parallelism to Dask."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        compiled: list[Callable[..., Any]] = []

        @wraps(function)
        def call(*args: Any) -> Any:
            if not compiled:
                with _lock:
                    if not compiled:
                        compiled.append(_compile(function, signature))
            return compiled[0](*args)

        return call

    return decorate


def _is_cached(function: Callable[..., Any], folder: Path) -> bool:
    """Whether Numba has written its index file for this kernel."""
    module = function.__module__.rpartition(".")[2]
    return any(folder.glob(f"*/{module}.{function.__name__}-*.nbi"))


@contextmanager
def _caching_in(folder: Path | None) -> Iterator[None]:
    """Numba has one setting for the folder, which it reads when a function is decorated."""
    usual, _config.CACHE_DIR = _config.CACHE_DIR, str(folder)
    try:
        yield
    finally:
        _config.CACHE_DIR = usual


def _load(dispatcher: Any, signature: tuple[Any, ...]) -> bool:
    """Take a kernel from the cache, if it is there. `compile` would first spend 0.2 s on setting up the compiler."""
    with global_compiler_lock:
        if loaded := dispatcher._cache._load_overload(signature, dispatcher.targetctx):
            dispatcher.add_overload(loaded)
    return bool(loaded)


def _compile(function: Callable[..., Any], signature: tuple[Any, ...]) -> Callable[..., Any]:
    if _config.DISABLE_JIT:
        raise InputError("NUMBA_DISABLE_JIT is set, but ridgedist's kernels can only run compiled. Unset it")
    folder = cache_folder()
    if not folder or not _is_cached(function, folder):
        _announce()
    with _caching_in(folder):
        dispatcher = numba.njit(cache=folder is not None, **_OPTIONS)(function)
    try:
        if not (folder and _load(dispatcher, signature)):
            dispatcher.compile(signature)
    except OSError:  # a full disk: the code is compiled, though it could not be kept
        dispatcher = numba.njit(signature, **_OPTIONS)(function)
    dispatcher.disable_compile()
    return dispatcher
