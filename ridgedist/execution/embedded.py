"""Run on Dask's embedded scheduler: threads in this process, and no socket."""

from typing import Any

import dask.local
import dask.threaded

from ridgedist.execution.work import Task, Work

# A graph holds about a second of work, so that each is sized by measured times and little waits on its turn.
_TASK_SECONDS = 0.025
_TASKS_PER_WORKER = 48


def run_embedded(work: Work, workers: int) -> None:
    def hand_in(key: Any, result: Any, *_: Any) -> None:
        work.give(result)
        result.clear()  # Dask would keep it until the whole graph is done
        work.tick()

    per_worker = 4
    while not work.finished:
        graph: dict[Any, tuple[Task]] = {}
        seconds = min(_TASK_SECONDS, max(work.seconds_left / (4 * workers), _TASK_SECONDS / 5))
        while len(graph) < workers * per_worker and (task := work.take(seconds)):
            graph["chunk", -len(graph)] = (task,)
        get: Any = dask.threaded.get if min(workers, len(graph)) > 1 else dask.local.get_sync
        threads = {"num_workers": workers} if get is dask.threaded.get else {}
        get(graph, list(graph), callbacks=[(None, None, None, hand_in, None)], **threads)
        per_worker = _TASKS_PER_WORKER
