"""Keep as many batch jobs as the work left can use, and replace those that end.

Dask's own `adapt` sees only the tasks in flight, never replaces a job of several processes, and cannot tell a
job that waits in the queue from one that has failed.
"""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass

from ridgedist.errors import RunError
from ridgedist.execution.cluster.batch import Batch, Listed, indented
from ridgedist.execution.cluster.clusterfile import Cluster
from ridgedist.execution.cluster.sizing import jobs_wanted
from ridgedist.wording import counted

log = logging.getLogger("ridgedist")

_MOST_STRIKES = 3  # times that jobs end before their workers join, with no join between
_TURN_SECONDS = 0.25
_LISTING_SECONDS = (1, 30)  # between looks at the queue: often just after a change, and then seldom
_RETRY_SECONDS = 30
_CLOSE_SECONDS = 5


@dataclass
class _Job:
    id: str
    listed: Listed = Listed(False, "")  # noqa: RUF009
    has_joined: bool = False
    absences: int = 0


class Jobs:
    """It works on a thread of its own, as the system's commands can be slow."""

    def __init__(self, cluster: Cluster, batch: Batch, workers: Callable[[], Collection[str]]) -> None:
        self._cluster, self._batch, self._workers = cluster, batch, workers
        self._jobs: dict[str, _Job] = {}  # by name, with which the names of its workers begin
        self._made = self._wanted = self._strikes = 0
        self._has_worked = False
        self._failure = self._refusal = self._note = ""
        self._changed_at = self._listed_at = self._retry_at = time.monotonic()
        self._error: BaseException | None = None
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._keep, name="ridgedist-jobs", daemon=True)
        self._thread.start()

    def watch(self, seconds_left: float) -> str:
        """Say how much work is left, and hear how the jobs are."""
        if self._error:
            raise self._error
        self._wanted = jobs_wanted(self._cluster, seconds_left)
        return self._note

    def close(self) -> None:
        self._stop.set()
        self._thread.join(_CLOSE_SECONDS)  # a submission under way must be cancelled too

    def _keep(self) -> None:
        try:
            while not self._stop.wait(_TURN_SECONDS):
                self._follow_workers()
                self._follow_queue()
                self._scale()
                self._note = self._describe()
        except BaseException as error:
            self._error = error

    def _follow_workers(self) -> None:
        present = {name.partition("-")[0] for name in self._workers()}
        for name in present & self._jobs.keys():
            if not self._jobs[name].has_joined:
                self._jobs[name].has_joined = self._has_worked = True
                self._strikes = 0
        self._drop([name for name, job in self._jobs.items() if job.has_joined and name not in present])

    def _follow_queue(self) -> None:
        awaited = {name: job for name, job in self._jobs.items() if not job.has_joined}
        now, (often, seldom) = time.monotonic(), _LISTING_SECONDS
        if not awaited or now - self._listed_at < min(max((now - self._changed_at) / 10, often), seldom):
            return
        listed, self._listed_at = self._batch.listed(), time.monotonic()
        if listed is None:
            return
        for job in awaited.values():
            job.absences = 0 if job.id in listed else job.absences + 1
            if listed.get(job.id, job.listed).is_running != job.listed.is_running or job.absences:
                self._changed_at = now
            job.listed = listed.get(job.id, job.listed)
        # A new job may not be listed at once, so it takes two looks to give one up.
        if ended := [name for name, job in awaited.items() if job.absences > 1]:
            text, name = max((self._batch.log(name) or "", name) for name in ended)
            self._failure = _failure(awaited[name].id, text)
            self._strikes += _MOST_STRIKES if "Error" in text and not self._has_worked else 1
            self._drop(ended)

    def _scale(self) -> None:
        if self._strikes >= _MOST_STRIKES:
            # One bad node should not end a run, so wait for the jobs that have started elsewhere.
            if not any(job.has_joined or job.listed.is_running for job in self._jobs.values()):
                raise RunError(self._failure)
            return
        # The estimate wavers, so a queued job keeps its place until it is clearly not needed.
        queued = [name for name, job in self._jobs.items() if not job.has_joined and not job.listed.is_running]
        self._drop(queued[::-1][: max(0, len(self._jobs) - 2 * self._wanted)])
        deadline = time.monotonic() + 1
        while len(self._jobs) < self._wanted and self._retry_at < time.monotonic() < deadline:
            if self._stop.is_set():
                break
            self._submit()

    def _submit(self) -> None:
        name = f"job{self._made + 1}"
        try:
            self._jobs[name] = _Job(self._batch.submit(name))
        except RunError as refusal:
            # After the first job it is a limit on the user's jobs or a busy system, not the script.
            self._strikes += not self._jobs
            if not self._made or (not self._jobs and self._strikes >= _MOST_STRIKES):
                raise
            if not self._refusal:
                self._refusal = str(refusal).rpartition("\n")[0]
                log.warning("%s\nThe run goes on, and will try again.", self._refusal)
            self._retry_at = time.monotonic() + _RETRY_SECONDS
        else:
            self._made += 1
            self._changed_at = time.monotonic()

    def _drop(self, names: list[str]) -> None:
        self._batch.cancel([self._jobs.pop(name).id for name in names])

    def _describe(self) -> str:
        states = Counter(
            "running" if job.has_joined else "starting" if job.listed.is_running else "queued"
            for job in self._jobs.values()
        )
        parts = [
            f"{counted(states[state], 'job')} {state}" for state in ("running", "starting", "queued") if states[state]
        ]
        reasons = Counter(job.listed.reason for job in self._jobs.values() if not job.has_joined and job.listed.reason)
        because = f" ({reasons.most_common(1)[0][0]})" if reasons and states["queued"] else ""
        return ", ".join(parts) + because


def _failure(job: str, text: str) -> str:
    if not text:
        return (
            f"jobs ended before their workers joined, and job {job} left no log. If nobody cancelled them, the "
            "nodes may not see this folder: set shared_temp_directory in the cluster file to one that they do"
        )
    is_network = "Timed out" in text or "failed to start" in text or "End worker" in text
    remedy = (
        "If it could not reach the scheduler, set interface or host in the cluster file to a network of the nodes"
        if is_network and "No module named" not in text
        else "The nodes need a Python with ridgedist: set python or job_script_prologue in the cluster file"
    )
    return f"job {job} ended before its worker joined. Its log ends:\n{indented(text)}\n{remedy}"
