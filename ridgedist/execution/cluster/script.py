"""A worker's job script. dask-jobqueue writes it, and it is checked to ask for what the cluster file does."""

import math
import os
import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask.config

from ridgedist.errors import InputError
from ridgedist.execution.cluster.clusterfile import Cluster
from ridgedist.execution.cluster.jobqueue import ShellJob, job_class, quote_arguments
from ridgedist.execution.cluster.keys import CERTIFICATE, KEY
from ridgedist.execution.cluster.systems import SYSTEMS

_BASH = "#!/usr/bin/env bash"
_MEMORY_PER_CORE = 10**9
_DISK = 10**9
_CONNECT_SECONDS = 30


@dataclass(frozen=True)
class Script:
    text: str  # for the submit command's input
    files: dict[Path, str]  # to be written first: the shell script, where the text only points to it
    submit_command: list[str]
    cancel_command: list[str]

    def __str__(self) -> str:
        return "\n".join([self.text, *(f"# In {path}:\n{text}" for path, text in self.files.items())])


def configured(cluster: Cluster, key: str) -> Any:
    """The file's value, or else the one in the user's or the site's jobqueue.yaml."""
    return getattr(cluster, key) or dask.config.get(f"jobqueue.{cluster.system}.{key}", None)


def shared_folder(cluster: Cluster) -> Path:
    """Where each run makes its private folder, for its keys and its jobs' logs."""
    return Path(os.path.expandvars(configured(cluster, "shared_temp_directory") or ".")).expanduser().resolve()


def make_script(cluster: Cluster, address: str, folder: Path, name: str) -> Script:
    worker = _worker_options(cluster, address, folder, name)
    try:
        job = job_class(cluster.system)(**worker, **_system_options(cluster))
    except KeyError as error:
        raise InputError(f"job_directives_skip: the job script has no {error}. --dry-run prints it") from None
    if cluster.system == "htcondor":
        header = "\n".join(f"{key} = {value}" for key, value in job.job_header_dict.items())
    else:
        header = job.job_header
    _check_resources(cluster, header)

    # HTCondor's description holds no script, and Grid Engine ignores a script's first line. So these run a file.
    text, files = job.job_script(), {}
    if cluster.system == "htcondor" or (cluster.system == "sge" and worker["shebang"] != _BASH):
        path = folder / f"{name}.sh"
        files[path] = ShellJob(**worker, config_name=cluster.system).job_script()
        command = [*worker["shebang"].removeprefix("#!").split(), str(path)]
        if cluster.system == "sge":
            text = f"{_BASH}\n\n{header}\nexec {shlex.join(command)}\n"
        else:
            arguments = quote_arguments(command[1:]).replace("$", "$(DOLLAR)")
            runs = f'Executable = {command[0]}\nTransfer_Executable = False\nArguments = "{arguments}"'
            text = f"{header}\n\n{runs}\n\nQueue\n"
    return Script(text, files, shlex.split(job.submit_command), shlex.split(job.cancel_command))


def _worker_options(cluster: Cluster, address: str, folder: Path, name: str) -> dict[str, Any]:
    """What the job runs. dask-jobqueue quotes nothing, so each path is quoted here."""
    arguments = {
        "--worker-class": "ridgedist.execution.cluster.servers.Worker",
        "--memory-limit": 0,  # near its limit a Dask worker would pause for ever. The batch system enforces one
        "--tls-ca-file": folder / CERTIFICATE,
        "--tls-cert": folder / CERTIFICATE,
        "--tls-key": folder / KEY,
    }
    users_arguments = configured(cluster, "worker_extra_args") or []
    if users_arguments:
        arguments["--name"] = name  # the last one counts, and the run knows a job's workers by their names
    prologue = [f"exec >{shlex.quote(str(folder / name))}.log 2>&1"]
    if cluster.system == "htcondor":  # it starts a job with none of these
        for variable in filter(os.environ.get, ("PATH", "HOME", "USER")):
            prologue.append(f"printenv {variable} >/dev/null || export {variable}={shlex.quote(os.environ[variable])}")
    prologue += [*(configured(cluster, "job_script_prologue") or []), "export OPENBLAS_NUM_THREADS=1"]
    shebang = configured(cluster, "shebang") or _BASH
    return {
        "scheduler": shlex.quote(address),
        "name": name,
        "job_name": "ridgedist",
        "cores": cluster.cores,
        "processes": cluster.cores,
        "nanny": cluster.cores > 1,
        "interface": "",  # a worker listens where it reaches the scheduler from
        "memory": _memory(cluster),
        "python": configured(cluster, "python") or shlex.quote(sys.executable),
        "shebang": _BASH if "condor_submit" in shebang else shebang,
        "death_timeout": _CONNECT_SECONDS,
        "worker_extra_args": [*users_arguments, *(shlex.quote(str(w)) for pair in arguments.items() for w in pair)],
        "job_script_prologue": prologue,
    }


def _system_options(cluster: Cluster) -> dict[str, Any]:
    """What the job asks of the batch system."""
    system = SYSTEMS[cluster.system]
    options = {theirs: getattr(cluster, key) for key, theirs in system.keys.items()}
    if cluster.walltime:
        options["walltime"] = _clock(cluster.walltime, with_seconds=cluster.system != "lsf")
    directives: Any = configured(cluster, "job_extra_directives") or []
    if cluster.system == "htcondor":
        options["disk"] = configured(cluster, "disk") or _DISK
        if not isinstance(directives, dict):
            directives = {key.strip(): value.strip() for key, value in (line.split("=", 1) for line in directives)}
    else:
        directives = [*system.directives, *directives]

    # Left out, these would be taken from jobqueue.yaml, whatever the cluster file says.
    if cores_key := {"slurm": "job_cpu", "lsf": "ncpus"}.get(cluster.system):
        options[cores_key] = max(cluster.cores, dask.config.get(f"jobqueue.{cluster.system}.{cores_key}", None) or 1)
    if cluster.memory and cluster.system == "slurm":
        options["job_mem"] = f"{math.ceil(cluster.memory / 2**20)}M"
    if cluster.memory and cluster.system == "lsf":
        options["mem"] = cluster.memory
    if cluster.memory and cluster.system == "sge":
        requests = "\n".join([f"-l {configured(cluster, 'resource_spec')}", *directives])
        if not re.search(system.memory_asked, requests):
            directives.append(f"-l mem_free={math.ceil(cluster.memory / cluster.cores / 2**20)}M")  # for each slot
    return options | {"job_extra_directives": directives, "job_directives_skip": cluster.job_directives_skip or None}


def _check_resources(cluster: Cluster, header: str) -> None:
    """Refuse a job that would get less than its workers use. Only job_directives_skip may leave a request out."""
    system = SYSTEMS[cluster.system]
    may_omit = bool(configured(cluster, "job_directives_skip")) and cluster.system != "sge"
    asked = [int(count) for count in re.findall(system.cores_asked, header, re.M)]
    cores = min(asked, default=1)
    if cores < cluster.cores and (asked or not may_omit):
        example = system.cores_example.format(cores=cluster.cores)
        raise InputError(
            f"cores: each job would run {cluster.cores} workers, but its directives ask {cluster.system} for {cores}. "
            f"Set cores = {cores}, or correct them{example}"
        )
    if cluster.memory and not may_omit and not re.search(system.memory_asked, header, re.M):
        raise InputError(
            "memory: resource_spec takes the place of the request for it, and asks for none. "
            "Add mem= to resource_spec, or remove memory"
        )


def _memory(cluster: Cluster) -> int:
    return cluster.memory or cluster.cores * _MEMORY_PER_CORE


def _clock(seconds: int, with_seconds: bool) -> str:
    if with_seconds:
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    minutes = math.ceil(seconds / 60)
    return f"{minutes // 60:02}:{minutes % 60:02}"
