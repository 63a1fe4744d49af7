"""Run graphs on Dask's embedded scheduler, which opens no socket."""

from collections.abc import Callable
from typing import Any

import dask.local
import dask.threaded

from ridgedist.execution.graph import MERGED_AT_ONCE, Graph, Key
from ridgedist.execution.work import Work

TASK_SECONDS = 0.025
# Work is taken in rounds of about a second, so that its memory is bounded and each is sized by measured times.
_TASKS_PER_WORKER = 48
_LEAST_PER_WORKER = 4  # or the workers would often wait for the last task of a round

Round = dict[Key, Graph]  # by output, oldest first


def take_round(work: Work, workers: int, task_seconds: float, is_first: bool) -> Round:
    """The first is short, as its times are guesses."""
    seconds = min(task_seconds, max(work.seconds_left / (4 * workers), task_seconds / 5))
    graphs: Round = {}
    tasks = trials = 0
    seconds_left = 0.0 if is_first else workers * _TASKS_PER_WORKER * seconds
    while trials < workers and (tasks < workers * _LEAST_PER_WORKER or seconds_left > 0):
        if not (graph := work.take(seconds, MERGED_AT_ONCE)):
            break
        graphs[graph.output] = graph
        tasks += graph.chunk_tasks
        trials += graph.is_trial
        seconds_left -= max(graph.seconds, seconds * graph.chunk_tasks)
    return graphs


def run_on_threads(graphs: Round, work: Work, workers: int) -> None:
    tasks = {key: task for graph in graphs.values() for key, task in graph.tasks.items()}
    if min(workers, len(tasks)) > 1:
        run_round(dask.threaded.get, tasks, graphs, work, num_workers=workers)
    else:
        run_round(dask.local.get_sync, tasks, graphs, work)


def run_round(get: Callable[..., Any], tasks: dict, graphs: Round, work: Work, **options: Any) -> None:
    """Compute the graphs' tasks with one of Dask's `get` functions. A graph leaves `graphs` as it is handed in."""

    def oldest_first(_: Any, state: dict[str, Any]) -> None:
        # Dask has an order of its own, but a cell can be saved only from its first replication on.
        ready = set(state["ready"])
        state["ready"] = [key for key in reversed(tasks) if key in ready]

    def hand_in(key: Key, result: Any, _: Any, state: dict[str, Any], __: Any) -> None:
        if graphs.pop(key, None):
            state["cache"][key] = None  # Dask would keep it until the round is over
            work.give(result)
        work.tick()

    get(tasks, list(graphs), callbacks=[(None, oldest_first, None, hand_in, None)], **options)
