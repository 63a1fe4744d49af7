"""Tasks travel to other processes as bytes, which a worker unpickles only if it has the driver's code."""

import operator
import pickle
import pkgutil
import platform
import traceback
from collections.abc import Callable
from functools import cached_property
from hashlib import blake2b
from pathlib import Path
from typing import Any

from dask.task_spec import Task
from dask.typing import Key

import ridgedist
import ridgedist.execution.chunk  # now, so that the digest is of the code that runs, whatever is installed later
from ridgedist.errors import InputError, RunError
from ridgedist.results.manifest import draws_fingerprint

Versions = dict[str, str]


def _versions() -> Versions:
    sources = sorted(Path(ridgedist.__file__).parent.rglob("*.py"))
    code = "".join(path.read_text("utf-8") for path in sources if "/." not in f"/{path.parent.name}/{path.name}")
    return {
        "ridgedist": f"{ridgedist.__version__} (code {blake2b(code.encode(), digest_size=6).hexdigest()})",
        "Python": ".".join(platform.python_version_tuple()[:2]),  # users' functions travel as bytecode
        "NumPy's generators": draws_fingerprint(),
    }


VERSIONS = _versions()


class Sealed:
    """A task's function and arguments. Once pickled it is plain bytes, so a scheduler needs no ridgedist to hold it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    @cached_property
    def pickled(self) -> bytes:
        return pickle.dumps(self.function, protocol=5)

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return bytes, (self.pickled,)


def sealed(task: Task, key: Key) -> Task:
    """The same task under this key, in a form that any worker can read, and only one with our code will run."""
    # By name, so that a worker without ridgedist raises an error, where it would otherwise exit.
    run = Task(None, pkgutil.resolve_name, f"{__name__}:{run_sealed.__name__}")
    return Task(key, operator.call, run, VERSIONS, Sealed(task.func), *task.args)


def differences(theirs: Versions, ours: Versions) -> str:
    """What a worker has that the driver has not. Empty if they agree."""
    return " and ".join(
        f"{name} {theirs.get(name)}, not {wanted}" for name, wanted in ours.items() if theirs.get(name) != wanted
    )


def run_sealed(versions: Versions, function: Sealed | bytes, *inputs: Any) -> Any:
    """Run a sealed task. ImportError means that this worker lacks the driver's code, and nothing else."""
    if isinstance(function, Sealed):  # it never left the driver's process
        return function.function(*inputs)
    where = f"a worker on {platform.node()}"
    if found := differences(VERSIONS, versions):
        raise ImportError(f"{where} has {found}. Install the same Python, ridgedist and NumPy there, and restart it")
    try:
        return pickle.loads(function)(*inputs)
    except InputError:
        raise
    except RunError as error:
        raise RunError(f"{where}: {error}") from None
    except ImportError as error:
        raise RunError(f"{where} lacks a library that the study needs ({error}). Install it there") from None
    except Exception:  # as text, since the driver may not be able to unpickle it
        raise RunError(f"a task failed in {where}:\n{traceback.format_exc().rstrip()}") from None
