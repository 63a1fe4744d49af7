"""Talk to a batch system: submit, list and cancel jobs, and ask why one does not run."""

import getpass
import os
import re
import shlex
import shutil
import subprocess
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple

from ridgedist.errors import InputError, RunError
from ridgedist.execution.cluster.clusterfile import Cluster
from ridgedist.execution.cluster.script import make_script
from ridgedist.execution.cluster.systems import SYSTEMS

_COMMAND_SECONDS = 60
_CLOSE_SECONDS = 10
_LINES_SHOWN = 8
# A shell that waits for its input to end, as it does however the driver ends, by kill -9 too. It then runs the last
# whole line, which cancels the live jobs. A line that was cut short could end in half an id, which is another job's.
_CLEANER = 'trap "" HUP INT TERM; eval "$(grep " #end$" | tail -n 1)"; rm -rf "$1"'
_CONDOR_PLACES = {
    "-name": "-name",
    "-n": "-name",
    "-remote": "-name",
    "-r": "-name",
    "-pool": "-pool",
    "-addr": "-addr",
}

State = Literal["impossible", "failed", "ended", "running", "held", "queued"]
_STATES: tuple[State, ...] = ("impossible", "failed", "ended", "running", "held")


class JobId(NamedTuple):
    """The same number on another cluster is another job, so the two are kept together."""

    id: str
    place: tuple[str, ...] = ()  # the options that send a command to where the job was submitted


class Listed(NamedTuple):
    state: State
    reason: str = ""  # in the system's own words


def check_installed(cluster: Cluster) -> None:
    script = make_script(cluster, "", Path(), "")
    for program, *_ in (script.submit_command, script.cancel_command, SYSTEMS[cluster.system].listing):
        if not shutil.which(program):
            raise InputError(
                f'system = "{cluster.system}" needs {program}, which is not on the PATH. '
                "Run this on the cluster's login node, or correct system in the cluster file"
            )


class Batch:
    """One run's jobs. When this is closed or its process dies, they are cancelled and `folder` is removed."""

    def __init__(self, cluster: Cluster, address: str, folder: Path) -> None:
        self._cluster, self._address, self._folder = cluster, address, folder
        self._system = SYSTEMS[cluster.system]
        self._environment = _environment(cluster)
        script = make_script(cluster, address, folder, "")
        # HTCondor's queue is named on the command line. Every command gets the place that condor_submit was given.
        self._place = _condor_place(script.submit_command) or _condor_place(script.cancel_command)
        self._cancel = _without_condor_place(script.cancel_command)
        self._live: set[JobId] = set()
        self._submitting = threading.Lock()
        self._cleaner = subprocess.Popen(
            ["sh", "-c", _CLEANER, "ridgedist-janitor", folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=self._environment,
            start_new_session=True,
        )

    def submit(self, name: str) -> JobId:
        with self._submitting:
            return self._submit(name)

    def _submit(self, name: str) -> JobId:
        script = make_script(self._cluster, self._address, self._folder, name)
        program = script.submit_command[0]
        try:
            for path, text in script.files.items():
                path.write_text(text)
        except OSError as error:
            raise RunError(f"cannot write the job's script ({error}).\nMake room there") from None
        done = self._call(script.submit_command, script.text)
        if done.returncode or not (found := re.search(self._system.submitted, done.stdout, re.M)):
            raise RunError(
                f"{program} did not take the job:\n{indented(done.stderr + done.stdout)}\n"
                "Correct the cluster file. --dry-run prints the job script"
            )
        other_cluster = found.groupdict().get("cluster")
        job = JobId(found["id"], (f"--clusters={other_cluster}",) if other_cluster else self._place)
        self._live.add(job)
        self._tell_cleaner()
        return job

    def listed(self, jobs: Collection[JobId]) -> dict[JobId, Listed] | None:
        """Those of these jobs that the system knows, or None if it does not answer just now."""
        listed = {}
        for group, command in _commands(self._system.listing, jobs):
            if not self._succeeded(done := self._call(command)):
                return None
            by_number = {_number(job.id): job for job in group}
            # PBS continues a long line on the next, after a tab.
            for found in re.finditer(self._system.listed, done.stdout.replace("\n\t", ""), re.M):
                if job := by_number.get(_number(found["id"])):
                    listed[job] = self._classify(found["state"], (found.groupdict().get("reason") or "").strip())
        return listed

    def _classify(self, word: str, reason: str) -> Listed:
        for state in _STATES:
            if re.match(getattr(self._system, state), f"{word} {reason}"):
                if state in ("failed", "ended") and len(word) > 3 and word.isupper():  # such as OUT_OF_MEMORY
                    reason = f"{word} {reason}".strip()
                return Listed(state, reason)
        return Listed("queued", reason)

    def explain(self, job: JobId, listed: Listed) -> str:
        """The system's own words on why the job waits or has stopped. Empty if it has none."""
        is_waiting = listed.state in ("queued", "held")
        if question := self._system.why_waiting if is_waiting else self._system.why_stopped:
            ((_, command),) = _commands(question.command, [job])
            answer = "\n".join(re.findall(question.answer, self._call(command).stdout, re.M))
            if lines := [line.strip() for line in answer.splitlines() if line.strip()]:
                return "\n".join(lines[:_LINES_SHOWN])
        return listed.reason

    def cancel(self, jobs: Collection[JobId]) -> None:
        """A job that the system fails to cancel now is cancelled again at the end."""
        for group, command in _commands([*self._cancel, "{ids}"], jobs):
            if self._succeeded(self._call(command)):
                self._live.difference_update(group)
                self._tell_cleaner()

    def log(self, name: str) -> str:
        """The last lines that a job wrote."""
        try:
            return "\n".join((self._folder / f"{name}.log").read_text(errors="replace").splitlines()[-_LINES_SHOWN:])
        except OSError:
            return ""

    def close(self) -> None:
        """A submission that is under way is waited for, however slow the system is, so that it is cancelled too."""
        with self._submitting, suppress(subprocess.TimeoutExpired):  # the cleaner goes on by itself
            self._cleaner.communicate(timeout=_CLOSE_SECONDS)

    def _tell_cleaner(self) -> None:
        assert self._cleaner.stdin
        commands = [shlex.join(command) for _, command in _commands([*self._cancel, "{ids}"], self._live)]
        self._cleaner.stdin.write(f"{'; '.join(commands)} #end\n".encode())
        self._cleaner.stdin.flush()

    def _succeeded(self, done: subprocess.CompletedProcess[str]) -> bool:
        """A command also fails when one of its jobs is over, which is no failure here."""
        if not done.returncode:
            return True
        is_unknown = re.compile(self._system.unknown_job).search
        if errors := done.stderr.strip():
            return all(map(is_unknown, errors.splitlines()))
        return bool(is_unknown(done.stdout))

    def _call(self, command: list[str], script: str = "") -> subprocess.CompletedProcess[str]:
        """In a session of its own: Ctrl-C must not stop a submission between its success and its answer."""
        try:
            return subprocess.run(
                command,
                input=script,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_COMMAND_SECONDS,
                env=self._environment,
                start_new_session=True,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return subprocess.CompletedProcess(command, 1, "", str(error))


def indented(text: str) -> str:
    return "\n".join(f"    {line:.500}" for line in text.strip().splitlines())


def _commands(template: Iterable[str], jobs: Collection[JobId]) -> Iterator[tuple[list[JobId], list[str]]]:
    """For each place that has some of the jobs: those jobs, and the command for them."""
    program, *arguments = template
    for place in sorted({job.place for job in jobs}):
        group = sorted(job for job in jobs if job.place == place)
        command = [program, *place]
        for argument in arguments:
            if argument == "{ids}":
                command += [job.id for job in group]
            else:
                command.append(argument.replace("{user}", getpass.getuser()))
        yield group, command


def _number(job_id: str) -> str:
    """PBS may print the server's name in full in one place, and short in another."""
    return job_id.partition(".")[0]


def _condor_place(command: list[str]) -> tuple[str, ...]:
    options = [(_CONDOR_PLACES[option], value) for option, value in pairwise(command) if option in _CONDOR_PLACES]
    return tuple(word for pair in options for word in pair)


def _without_condor_place(command: list[str]) -> list[str]:
    return [word for before, word in pairwise(["", *command]) if not {before, word} & _CONDOR_PLACES.keys()]


def _environment(cluster: Cluster) -> dict[str, str]:
    """The user's, without the variables that would hide jobs or override the cluster file."""
    system = SYSTEMS[cluster.system]
    overriding = [names for key, names in system.overriding_variables.items() if getattr(cluster, key)]
    unwanted = re.compile("|".join([system.ignored_variables, *overriding]))
    return {name: value for name, value in os.environ.items() if not unwanted.fullmatch(name)}
