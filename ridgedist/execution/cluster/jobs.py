"""Keep as many batch jobs as the work left can use, and replace those that end.

Dask's own `adapt` sees only the tasks in flight, never replaces a job of several processes, and cannot tell a
job that waits in the queue from one that has failed.
"""

import logging
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from distributed.comm import get_address_host_port

from ridgedist.errors import RunError
from ridgedist.execution.cluster.batch import Batch, JobId, Listed, indented
from ridgedist.execution.cluster.clusterfile import Cluster
from ridgedist.execution.cluster.sizing import jobs_wanted
from ridgedist.wording import counted

log = logging.getLogger("ridgedist")

_MOST_FAILURES = 3  # times that jobs end before their workers join, with no join between
_TURN_SECONDS = 0.25
_LISTING_SECONDS = (1, 30)  # between looks at the queue: often just after a change, and then seldom
_EXPLAIN_SECONDS = 3  # with no job running, until the system is first asked why. The wait doubles each time
_RETRY_SECONDS = 30
_REACH_SECONDS = 10
_CLOSE_SECONDS = 5


@dataclass
class _Job:
    id: JobId
    listed: Listed = Listed("queued")  # noqa: RUF009
    has_joined: bool = False
    times_missing: int = 0  # looks at the queue, in a row, at which it was over or not listed

    @property
    def state(self) -> str:
        if self.has_joined:
            return "running"
        return {"queued": "queued", "held": "held"}.get(self.listed.state, "starting")

    @property
    def is_waiting(self) -> bool:
        return self.state in ("queued", "held")

    @property
    def is_over(self) -> bool:
        """A new job may not be listed at once, nor its log be seen here, so it takes two looks to give one up."""
        return self.times_missing > 1 or self.listed.state in ("failed", "impossible")


class Jobs:
    """It works on a thread of its own, as the system's commands can be slow."""

    def __init__(self, cluster: Cluster, batch: Batch, workers: Callable[[], Mapping[str, str]]) -> None:
        """`workers` gives the addresses of the workers that have joined, by their names."""
        self._cluster, self._batch, self._workers = cluster, batch, workers
        self._jobs: dict[str, _Job] = {}  # by name, with which the names of its workers begin
        self._departed: list[JobId] = []  # jobs whose workers have left. They are cancelled after one more look
        self._submitted = self._wanted = self._failures = 0
        self._has_worked = False
        self._failure = self._note = ""
        self._warned: set[str] = set()
        self._changed_at = self._listed_at = self._retry_at = self._explained_at = time.monotonic()
        self._explain_seconds: float = _EXPLAIN_SECONDS
        self._error: BaseException | None = None
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._manage, name="ridgedist-jobs", daemon=True)
        self._thread.start()

    def watch(self, seconds_left: float) -> str:
        """Take the CPU time that is still needed, and return a note on the jobs. Raise if no job can run."""
        if self._error:
            raise self._error
        self._wanted = jobs_wanted(self._cluster, seconds_left)
        return self._note

    def close(self) -> None:
        self._stop.set()
        self._thread.join(_CLOSE_SECONDS)

    def _manage(self) -> None:
        try:
            while not self._stop.wait(_TURN_SECONDS):
                self._follow_workers()
                self._follow_queue()
                self._scale()
                self._note = self._describe()
        except BaseException as error:
            self._error = error

    def _follow_workers(self) -> None:
        present = {name.partition("-")[0]: address for name, address in self._workers().items()}
        for name, job in list(self._jobs.items()):
            if name in present and not job.has_joined:
                if not self._has_worked and (problem := _unreachable(present[name])):
                    self._failure, self._failures = problem, self._failures + 1
                    self._warn_once("firewall", f"Job {job.id.id} is replaced, as {problem}.")
                    self._cancel([name])
                    return
                job.has_joined = self._has_worked = True
                self._failures = 0
            elif name not in present and job.has_joined:
                if not self._departed:  # give the system a moment to record why
                    self._changed_at = self._listed_at = time.monotonic()
                self._departed.append(self._jobs.pop(name).id)

    def _follow_queue(self) -> None:
        awaited = {name: job for name, job in self._jobs.items() if not job.has_joined}
        now, (often, seldom) = time.monotonic(), _LISTING_SECONDS
        is_due = now - self._listed_at >= min(max((now - self._changed_at) / 10, often), seldom)
        if not is_due or not (awaited or self._departed):
            return
        listed = self._batch.listed([*self._departed, *(job.id for job in awaited.values())])
        self._listed_at = time.monotonic()
        self._cancel_departed(listed or {})
        if listed is None:
            return
        for job in awaited.values():
            before, job.listed = job.listed, listed.get(job.id, job.listed)
            is_missing = job.id not in listed or job.listed.state == "ended"
            job.times_missing = job.times_missing + 1 if is_missing else 0
            if is_missing or job.listed.state != before.state:
                self._changed_at = now
        if over := [name for name, job in awaited.items() if job.is_over]:
            self._record_failure(over)
            self._cancel(over)
        self._explain_wait()

    def _cancel_departed(self, listed: dict[JobId, Listed]) -> None:
        if failed := [job for job in self._departed if job in listed and listed[job].state == "failed"]:
            self._warn_of_failure(failed[0], self._batch.explain(failed[0], listed[failed[0]]))
        self._batch.cancel(self._departed)
        self._departed = []

    def _record_failure(self, names: list[str]) -> None:
        """Keep the most informative account of why these jobs ended before their workers joined."""
        logs = {name: self._batch.log(name) for name in names}
        name = max(names, key=lambda name: (self._jobs[name].listed.state in ("failed", "impossible"), len(logs[name])))
        job = self._jobs[name]
        has_stopped = job.listed.state in ("impossible", "failed", "ended")
        reason = self._batch.explain(job.id, job.listed) if has_stopped else ""
        self._failure = _failure(self._cluster.system, job, reason, logs[name])
        would_recur = job.listed.state == "impossible" or ("Error" in logs[name] and not self._has_worked)
        self._failures += _MOST_FAILURES if would_recur else 1
        if job.listed.state == "failed" and self._failures < _MOST_FAILURES:
            self._warn_of_failure(job.id, reason)

    def _warn_of_failure(self, job: JobId, reason: str) -> None:
        self._warn_once("failure", f"Job {job.id} failed, and is replaced.{_says(self._cluster.system, reason)}")

    def _explain_wait(self) -> None:
        """Where the listing gives no reason, ask for one while no job runs."""
        jobs, now = list(self._jobs.values()), time.monotonic()
        if not jobs or not all(job.is_waiting and not job.listed.reason for job in jobs):
            self._explained_at = now
        elif "wait" not in self._warned and now > self._explained_at + self._explain_seconds:
            self._explained_at, self._explain_seconds = now, 2 * self._explain_seconds
            if reason := self._batch.explain(jobs[0].id, jobs[0].listed):
                self._warn_once(
                    "wait",
                    f"Job {jobs[0].id.id} cannot start yet.{_says(self._cluster.system, reason)}\n"
                    "The run waits. If that will not change, stop it and correct the cluster file.",
                )

    def _scale(self) -> None:
        if self._failures >= _MOST_FAILURES:
            # One bad node should not end a run, so wait for the jobs that have started elsewhere.
            if all(job.is_waiting for job in self._jobs.values()):
                raise RunError(self._failure)
            return
        # The estimate varies, so a queued job keeps its place until it is clearly not needed.
        newest_waiting = [name for name, job in reversed(self._jobs.items()) if job.is_waiting]
        self._cancel(newest_waiting[: max(0, len(self._jobs) - 2 * self._wanted)])
        deadline = time.monotonic() + 1
        while len(self._jobs) < self._wanted and self._retry_at < time.monotonic() < deadline:
            if self._stop.is_set():
                break
            self._submit()

    def _submit(self) -> None:
        name = f"job{self._submitted + 1}"
        try:
            self._jobs[name] = _Job(self._batch.submit(name))
        except RunError as refusal:
            # After the first job it is a limit on the user's jobs or a busy system, not the script.
            if not self._jobs:
                self._failures += 1
                if not self._submitted or self._failures >= _MOST_FAILURES:
                    raise
            without_remedy = str(refusal).rpartition("\n")[0]
            self._warn_once("refusal", f"{without_remedy}\nThe run goes on, and will try again.")
            self._retry_at = time.monotonic() + _RETRY_SECONDS
        else:
            self._submitted += 1
            self._changed_at = time.monotonic()

    def _cancel(self, names: list[str]) -> None:
        self._batch.cancel([self._jobs.pop(name).id for name in names])

    def _warn_once(self, kind: str, message: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            log.warning("%s", message)

    def _describe(self) -> str:
        counts = Counter(job.state for job in self._jobs.values())
        states = [state for state in ("running", "starting", "queued", "held") if counts[state]]
        note = ", ".join(f"{counted(counts[state], 'job')} {state}" for state in states)
        reasons = Counter(job.listed.reason for job in self._jobs.values() if job.is_waiting and job.listed.reason)
        return f"{note} ({reasons.most_common(1)[0][0]})" if reasons else note


def _unreachable(address: str) -> str:
    """A worker behind a firewall can join, but its results could never be fetched. Empty if it can be reached."""
    try:
        socket.create_connection(get_address_host_port(address), _REACH_SECONDS).close()
    except OSError as error:
        return (
            f"this machine cannot connect to the worker at {address} ({error}). If a firewall is in the way, give "
            'ports that it leaves open in the cluster file, as in worker_extra_args = ["--worker-port", "9000:9100"]'
        )
    return ""


def _says(system: str, reason: str) -> str:
    return f" The reason, from {system}:\n{indented(reason)}" if reason else ""


def _failure(system: str, job: _Job, reason: str, text: str) -> str:
    """The message for a job that ended before its worker joined, from the system's reason and the job's log."""
    number, says = job.id.id, _says(system, reason)
    ending = f"\nIts log ends:\n{indented(text)}" if text else ""
    remedy = "Correct the cluster file. --dry-run prints the job script"
    if job.listed.state == "impossible":
        return f"job {number} can never start.{says}\n{remedy}"
    if job.listed.state == "failed":
        return f"job {number} failed before its worker joined.{says}{ending}\n{remedy}"
    if not text:
        return (
            f"jobs ended before their workers joined, and job {number} left no log.{says}\nIf nobody cancelled them, "
            "the nodes may not see this folder: set shared_temp_directory in the cluster file to one that they do"
        )
    if "No module named" in text or "No such file" in text or "not found" in text:
        remedy = "The nodes need a Python with ridgedist: set python or job_script_prologue in the cluster file"
    elif "Could not start Worker" in text or "Not enough ports" in text or "already in use" in text:
        remedy = "Each worker on a node needs a free port: give --worker-port a wider range in worker_extra_args"
    elif "Timed out" in text or "failed to start" in text or "End worker" in text:
        remedy = (
            "If it could not reach the scheduler, set interface or host in the cluster file to a network of the nodes"
        )
    return f"job {number} ended before its worker joined.{says}{ending}\n{remedy}"
