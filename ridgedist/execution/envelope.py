"""Tasks and results travel as bytes, which a worker opens only if it has the driver's code."""

import pickle
import platform
import traceback
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np

import ridgedist
import ridgedist.execution.chunk  # now, so that the digest is of the code that runs, whatever is installed later
from ridgedist.errors import InputError, RunError
from ridgedist.execution.work import Task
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


def run_sealed(versions: Versions, sealed: bytes) -> bytes | str:
    """On a worker. A failure comes back as text, which any driver and any scheduler can read."""
    where = f"a worker on {platform.node()}"
    for name, wanted in versions.items():
        if VERSIONS.get(name) != wanted:
            return (
                f"{where} has {name} {VERSIONS.get(name)}, and this machine has {wanted}. Its results are not used. "
                f"Install the same Python, ridgedist and NumPy on both (it has NumPy {np.__version__}), "
                "and restart the workers"
            )
    try:
        return pickle.dumps(pickle.loads(sealed)(), protocol=5)
    except InputError as error:
        return pickle.dumps(error)
    except RunError as error:
        return f"{where}: {error}"
    except ImportError as error:
        return f"{where} lacks a library that the study needs ({error}). Install it there"
    except Exception:
        return f"a task failed in {where}:\n{traceback.format_exc().rstrip()}"


def seal(task: Task) -> bytes:
    return pickle.dumps(task, protocol=5)


def unseal(reply: bytes | str) -> Any:
    """What the task returned."""
    result = RunError(reply) if isinstance(reply, str) else pickle.loads(reply)
    if isinstance(result, Exception):
        raise result
    return result
