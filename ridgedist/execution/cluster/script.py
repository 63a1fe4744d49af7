"""A worker's job script, as dask-jobqueue writes it."""

import os
import shlex
import sys
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

import dask.config

from ridgedist.errors import InputError
from ridgedist.execution.cluster.clusterfile import Cluster
from ridgedist.execution.cluster.systems import SYSTEMS

# On import it would make Ctrl-C exit with 0, as if the run had succeeded, and fail off the main thread.
with patch("signal.signal"):
    from dask_jobqueue.core import Job

CERTIFICATE, KEY = "certificate.pem", "key.pem"

_MEMORY_PER_CORE = 10**9
_DISK = 10**9
_CONNECT_SECONDS = 30


def configured(cluster: Cluster, key: str) -> Any:
    """The file's value, or else the one in the user's or the site's jobqueue.yaml."""
    return getattr(cluster, key) or dask.config.get(f"jobqueue.{cluster.system}.{key}", None)


def shared_folder(cluster: Cluster) -> Path:
    """Where each run makes its private folder, for its keys and its jobs' logs."""
    return Path(os.path.expandvars(configured(cluster, "shared_temp_directory") or ".")).expanduser().resolve()


def make_job(cluster: Cluster, address: str, folder: Path, name: str) -> Job:
    system = SYSTEMS[cluster.system]
    own = {theirs: getattr(cluster, key) for key, theirs in system.keys.items()}
    if cluster.walltime:
        own["walltime"] = _clock(cluster.walltime, with_seconds=cluster.system != "lsf")
    directives: Any = configured(cluster, "job_extra_directives") or []
    if cluster.system == "htcondor":
        own["disk"] = configured(cluster, "disk") or _DISK
        if not isinstance(directives, dict):
            directives = {key.strip(): value.strip() for key, value in (line.split("=", 1) for line in directives)}
    else:
        directives = [*system.directives, *directives]
    arguments = {
        "--worker-class": "ridgedist.execution.cluster.servers.Worker",
        "--memory-limit": 0,  # near its limit a Dask worker would pause for ever. The batch system enforces one
        "--tls-ca-file": folder / CERTIFICATE,
        "--tls-cert": folder / CERTIFICATE,
        "--tls-key": folder / KEY,
    }
    # dask-jobqueue quotes nothing, so each path is quoted here.
    prologue = [
        f"exec >{shlex.quote(str(folder / name))}.log 2>&1",
        *(configured(cluster, "job_script_prologue") or []),
        "export OPENBLAS_NUM_THREADS=1",
    ]
    try:
        return getattr(import_module(f"dask_jobqueue.{cluster.system}"), system.job)(
            shlex.quote(address),
            name=name,
            job_name="ridgedist",
            cores=cluster.cores,
            processes=cluster.cores,
            nanny=cluster.cores > 1,
            interface="",  # a worker listens where it reaches the scheduler from
            memory=cluster.memory or cluster.cores * _MEMORY_PER_CORE,
            python=configured(cluster, "python") or shlex.quote(sys.executable),
            shebang=cluster.shebang,
            death_timeout=_CONNECT_SECONDS,
            worker_extra_args=[shlex.quote(str(part)) for pair in arguments.items() for part in pair],
            job_script_prologue=prologue,
            job_extra_directives=directives,
            job_directives_skip=cluster.job_directives_skip or None,
            **own,
        )
    except KeyError as error:
        raise InputError(f"job_directives_skip: the job script has no {error}. --dry-run prints it") from None


def _clock(seconds: int, with_seconds: bool) -> str:
    minutes = seconds // 60 if with_seconds else -(-seconds // 60)
    return f"{minutes // 60:02}:{minutes % 60:02}" + f":{seconds % 60:02}" * with_seconds
