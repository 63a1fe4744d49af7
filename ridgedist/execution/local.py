"""Use this machine's cores: threads, which start at once, and then processes if the threads leave cores idle."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any

from dask.system import cpu_count

from ridgedist.execution.embedded import run_embedded
from ridgedist.execution.work import Task, Work

_TRIAL_SECONDS = 1.0
_BUSY_ENOUGH = 0.92  # of the cores
_WORTH_SECONDS = 2.0  # that processes must save, as they take about half of this to start
_WORKERS_PER_STRETCH = 4  # in processes, tasks lengthen with the workers, so that the driver keeps up


def run_locally(work: Work, workers: int) -> None:
    with ExitStack() as cleanup:
        run_embedded(_Local(work, workers, cleanup), workers)


class _Local:
    """The same work, done in order, and by child processes from when they would finish it sooner.

    How far threads scale depends on the study as well as the machine: kernels release the GIL, but the steps
    between them hold it, and so do users' functions. So it is measured.
    """

    def __init__(self, work: Work, workers: int, cleanup: ExitStack) -> None:
        self._work, self._workers, self._cleanup = work, workers, cleanup
        self.tick = work.tick
        self._cores = min(workers, cpu_count())
        self._waiting: deque[Task] = deque()
        self._in_child: Callable[[Task], Any] | None = None
        self._stretch = 1.0
        self._since: tuple[float, float] | None = None  # wall and CPU time; from the first result, after compiling

    @property
    def finished(self) -> bool:
        return self._work.finished

    @property
    def seconds_left(self) -> float:
        return self._work.seconds_left / self._stretch

    def take(self, seconds: float) -> Task | None:
        if task := self._work.take(seconds * self._stretch):
            self._waiting.append(task)
        return task and self._run_oldest

    def _run_oldest(self) -> Any:
        """Dask runs a graph in an order of its own, but a cell can be checkpointed only from its start."""
        task = self._waiting.popleft()
        return self._in_child(task) if self._in_child else task()

    def give(self, result: Any) -> None:
        self._work.give(result)
        if self._cores > 1 and not self._in_child and self._has_stalled():
            from ridgedist.execution.processes import Children

            self._in_child = self._cleanup.enter_context(closing(Children())).run
            self._stretch = max(4, self._workers / _WORKERS_PER_STRETCH)

    def _has_stalled(self) -> bool:
        now = time.monotonic(), time.process_time()
        self._since = self._since or now
        if (wall := now[0] - self._since[0]) <= _TRIAL_SECONDS:
            return False
        busy, self._since = (now[1] - self._since[1]) / wall / self._cores, now
        return busy < _BUSY_ENOUGH and (1 - busy) * self.seconds_left / self._workers > _WORTH_SECONDS
