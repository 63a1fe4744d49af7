"""Talk to a batch system: submit, list and cancel jobs."""

import getpass
import re
import shlex
import shutil
import subprocess
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ridgedist.errors import InputError, RunError
from ridgedist.execution.cluster.clusterfile import Cluster
from ridgedist.execution.cluster.script import make_job
from ridgedist.execution.cluster.systems import SYSTEMS

_COMMAND_SECONDS = 60
_CLOSE_SECONDS = 10
# The last line that it was sent lists the live jobs. Its input ends however the driver does, by kill -9 too.
_JANITOR = 'trap "" HUP INT TERM; folder=$1; shift; ids=$(tail -n 1); [ -z "$ids" ] || "$@" $ids; rm -rf "$folder"'


class Listed(NamedTuple):
    is_running: bool
    reason: str  # why it waits, where the system says


def check_installed(cluster: Cluster) -> None:
    job = make_job(cluster, "", Path(), "")
    for command in (job.submit_command, job.cancel_command, SYSTEMS[cluster.system].listing[0]):
        if not shutil.which(program := shlex.split(command)[0]):
            raise InputError(
                f'system = "{cluster.system}" needs {program}, which is not on the PATH. '
                "Run this on the cluster's login node, or correct system in the cluster file"
            )


class Batch:
    """One run's jobs. When this is closed or its process dies, they are cancelled and `folder` is removed."""

    def __init__(self, cluster: Cluster, address: str, folder: Path) -> None:
        self._cluster, self._address, self._folder = cluster, address, folder
        self._system = SYSTEMS[cluster.system]
        self._cancel = shlex.split(make_job(cluster, address, folder, "").cancel_command)
        self._live: set[str] = set()
        self._janitor = subprocess.Popen(
            ["sh", "-c", _JANITOR, "ridgedist-janitor", folder, *self._cancel],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def submit(self, name: str) -> str:
        """The new job's id."""
        job = make_job(self._cluster, self._address, self._folder, name)
        command = shlex.split(job.submit_command)
        done = _call(command, job.job_script())
        if done.returncode or not (found := re.search(self._system.submitted, done.stdout)):
            raise RunError(
                f"{command[0]} did not take the job:\n{indented(done.stderr + done.stdout)}\n"
                "Correct the cluster file. --dry-run prints the job script"
            )
        self._live.add(found[1])
        self._tell_janitor()
        return found[1]

    def listed(self) -> dict[str, Listed] | None:
        """The user's queued and running jobs by id, or None if the system does not say just now."""
        system = self._system
        done = _call([part.format(user=getpass.getuser()) for part in system.listing])
        if done.returncode and not (done.stderr + done.stdout).startswith("No job found"):
            return None
        jobs = {}
        for words in map(str.split, done.stdout.splitlines()):
            if len(words) > max(system.column, 1) and (state := words[system.column]) not in system.ended:
                reason = " ".join(words[2:]) if self._cluster.system == "slurm" else ""
                jobs[words[0].partition(".")[0]] = Listed(state in system.running, reason.removeprefix("None"))
        return jobs

    def cancel(self, ids: Collection[str]) -> None:
        if ids:
            _call([*self._cancel, *ids])  # it fails for jobs that are over already, which is no matter
            self._live.difference_update(ids)
            self._tell_janitor()

    def log(self, name: str) -> str | None:
        """The last lines that a job wrote. None if it never began to."""
        try:
            return "\n".join((self._folder / f"{name}.log").read_text(errors="replace").splitlines()[-8:])
        except OSError:
            return None

    def _tell_janitor(self) -> None:
        assert self._janitor.stdin
        self._janitor.stdin.write(" ".join(self._live).encode() + b"\n")
        self._janitor.stdin.flush()

    def close(self) -> None:
        with suppress(subprocess.TimeoutExpired):  # it goes on by itself
            self._janitor.communicate(timeout=_CLOSE_SECONDS)


def indented(text: str) -> str:
    return "\n".join(f"    {line:.300}" for line in text.strip().splitlines())


def _call(command: list[str], script: str = "") -> subprocess.CompletedProcess[str]:
    """In a session of its own: Ctrl-C must not stop a submission between its success and its answer."""
    try:
        return subprocess.run(
            command,
            input=script,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_COMMAND_SECONDS,
            start_new_session=True,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(command, 1, "", str(error))
