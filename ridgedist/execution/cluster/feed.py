"""Feed a Dask client with task graphs: a bounded number at a time, each fetched and released as soon as it is done."""

import concurrent.futures
import math
import queue
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile

from dask.task_spec import Task
from distributed import Client, Future, KilledWorker

from ridgedist.errors import InputError, RunError
from ridgedist.execution.cluster.client_calls import Reply, check_connection, in_background
from ridgedist.execution.cluster.monitor import MOST_LOSSES, WorkerMonitor, lost_workers
from ridgedist.execution.cluster.sizing import chunks_per_graph, task_seconds, tasks_in_flight
from ridgedist.execution.envelope import Sealed, sealed
from ridgedist.execution.graph import Graph, Key
from ridgedist.execution.progress import duration
from ridgedist.execution.work import Work

_MOST_BYTES = 256_000_000  # of tasks that are out, beyond one for each thread
_TURN_SECONDS = 0.25
_REVIEW_SECONDS = 0.5
_SILENT_WORKERS_SECONDS = 30
_PATIENCE = 2.5  # usual tasks' lengths, from when a later graph has finished until one is overdue


def run_on_client(work: Work, client: Client, most: int | None = None, watch: Callable[[], str] | None = None) -> None:
    """Use `most` threads at most. `watch` is called on every turn, and gives the note on the workers."""
    monitor = WorkerMonitor(client)
    feed = _Feed(work, client, monitor)
    try:
        while not work.finished:
            monitor.update(feed.results)
            feed.fill(most)
            feed.collect()
            notes = watch() if watch else monitor.note(), feed.note() if monitor.threads else ""
            work.tick(", ".join(filter(None, notes)))
        monitor.warn_of_differences()
    finally:
        feed.release()
        monitor.close()


@dataclass
class _PendingGraph:
    """A graph whose result is not in yet. It has two attempts at once if the first is overdue."""

    number: int
    graph: Graph
    attempts: dict[Reply, Future] = field(default_factory=dict)
    submissions: int = 0
    size: int = 0  # in bytes
    allowed: list[str] | None = None  # the workers that its last attempt may use
    losses: int = 0
    refused_at: float = 0.0  # when a worker with other code last refused one of its tasks
    overtaken_at: float = math.inf  # since when a later graph has been done


class _Feed:
    def __init__(self, work: Work, client: Client, monitor: WorkerMonitor) -> None:
        self._work, self._client, self._monitor = work, client, monitor
        self._pending: dict[int, _PendingGraph] = {}  # by number, oldest first
        self._replies: queue.SimpleQueue[tuple[_PendingGraph, Reply]] = queue.SimpleQueue()
        self._taken = self._newest_done = 0
        self._tasks = self._bytes = 0  # of the pending graphs' chunk tasks
        self._seconds = 0.0  # and their expected CPU time
        self._last_result_at = self._reviewed_at = time.monotonic()
        self._patience = _PATIENCE
        self.results = 0

    def fill(self, most: int | None) -> None:
        if self._monitor.allowed == []:
            return
        is_capped = most is not None and most < self._monitor.threads
        threads = max(1, min(self._monitor.threads, most or self._monitor.threads))
        usual = task_seconds(threads)
        window = threads if is_capped else tasks_in_flight(threads)
        left = self._work.seconds_left
        deadline = time.monotonic() + _TURN_SECONDS
        while self._tasks < (window if self._bytes < _MOST_BYTES else threads) and time.monotonic() < deadline:
            # Short tasks first, while their cost is a guess, and last, so that the workers finish together.
            seconds = max(usual / 4, min(usual, usual * self.results / 8, (left - self._seconds) / threads))
            # Under a cap, a thread would idle while the other chunks of its graph finish.
            if (graph := self._work.take(seconds, 1 if is_capped else chunks_per_graph(threads))) is None:
                break
            pending = self._pending[self._taken] = _PendingGraph(self._taken, graph)
            self._taken += 1
            self._tasks += graph.chunk_tasks
            self._seconds += graph.seconds
            self._submit(pending)
            self._bytes += pending.size
        if time.monotonic() > self._reviewed_at + _REVIEW_SECONDS:
            self._reviewed_at = time.monotonic()
            self._resubmit_stranded()
            self._resubmit_overdue(self._patience * usual, max(2, threads // 8))

    def _resubmit_stranded(self) -> None:
        """Send again what a worker with other code refused, once it is known, and what has lost all of its workers."""
        for pending in self._pending.values():
            if pending.allowed and not any(address in self._monitor.workers for address in pending.allowed):
                self._cancel_attempts(pending)
            if not pending.attempts and pending.refused_at < self._monitor.checked_at:
                self._submit(pending)

    def _resubmit_overdue(self, seconds: float, most: int) -> None:
        """Send the oldest graphs again if later ones are long done.

        Dask waits five minutes by default before it gives up on a worker that is frozen or cut off. A cell is saved
        in order, so nothing of it could be saved in that time, and a run could not end.
        """
        now = time.monotonic()
        for pending in takewhile(lambda each: each.number < self._newest_done, self._pending.values()):
            pending.overtaken_at = min(pending.overtaken_at, now)
            if most and pending.attempts and now > pending.overtaken_at + seconds:
                most -= 1
                # The second attempt may have gone to the same worker. The wait doubles, as it may only be long.
                if now > pending.overtaken_at + seconds * (2**pending.submissions - 1):
                    self._cancel_attempts(pending, keep=1)
                    self._submit(pending)

    def _submit(self, pending: _PendingGraph) -> None:
        if self._monitor.allowed == []:
            return
        graph, attempt = pending.graph, pending.submissions
        # Dask takes a key that it knows for the same task, so each further attempt has keys of its own.
        keys = {key: (*key, f"attempt {attempt + 1}") if attempt else key for key in graph.tasks}
        renamed: dict = {old: new for old, new in keys.items() if old != new}
        tasks: dict[Key, Task] = {
            keys[key]: sealed(task.substitute(renamed), keys[key]) for key, task in graph.tasks.items()
        }
        try:
            future = self._client.get(
                tasks,
                keys[graph.output],
                sync=False,
                workers=self._monitor.allowed,
                priority=1 if attempt else 0,
                fifo_timeout=0,  # results can be saved only in order
            )
        except Exception:
            check_connection(self._client)
            raise
        if not attempt:
            pending.size = sum(len(arg.pickled) for task in tasks.values() for arg in task.args if type(arg) is Sealed)
        pending.submissions, pending.allowed = attempt + 1, self._monitor.allowed
        reply = in_background(self._client, lambda: future)
        pending.attempts[reply] = future
        reply.add_done_callback(lambda _: self._replies.put((pending, reply)))

    def collect(self) -> None:
        deadline = time.monotonic() + _TURN_SECONDS
        with suppress(queue.Empty):
            self._handle_reply(*self._replies.get(timeout=_TURN_SECONDS))
            while time.monotonic() < deadline:
                self._handle_reply(*self._replies.get_nowait())

    def _handle_reply(self, pending: _PendingGraph, reply: Reply) -> None:
        if reply not in pending.attempts:
            return
        try:
            result = reply.result()
        except (KilledWorker, concurrent.futures.CancelledError, OSError) as loss:
            check_connection(self._client)
            pending.attempts.pop(reply).release()
            # Dask gives up on a task when four workers have died under it, though expiring jobs are no fault of its.
            pending.losses += loss.allowed_failures + 1 if isinstance(loss, KilledWorker) else 1
            if pending.losses >= MOST_LOSSES:
                raise lost_workers("under one task") from None
            if not pending.attempts:
                self._submit(pending)
        except (ImportError, AttributeError) as error:  # a worker with other code, which the monitor will leave out
            pending.attempts.pop(reply).release()
            pending.refused_at = time.monotonic()
            pending.losses += 1
            if pending.losses >= MOST_LOSSES:
                raise RunError(f"workers refused one task {MOST_LOSSES} times: {error}") from None
        except (InputError, RunError) as error:
            raise type(error)(str(error)) from None
        except Exception as error:
            check_connection(self._client)
            raise RunError(f"Dask could not run a task: {type(error).__name__}: {error}") from None
        else:
            if len(pending.attempts) > 1:  # if the first has won it was only long, so wait longer next time
                self._patience = 2 * self._patience if reply is next(iter(pending.attempts)) else _PATIENCE
            self._forget(pending)
            self._work.give(result)
            self.results += 1
            self._last_result_at, self._newest_done = time.monotonic(), max(self._newest_done, pending.number)

    def _forget(self, pending: _PendingGraph) -> None:
        del self._pending[pending.number]
        self._tasks -= pending.graph.chunk_tasks
        self._bytes -= pending.size
        self._seconds -= pending.graph.seconds
        self._cancel_attempts(pending)

    @staticmethod
    def _cancel_attempts(pending: _PendingGraph, keep: int = 0) -> None:
        """All but the `keep` oldest."""
        while len(pending.attempts) > keep:
            reply, future = pending.attempts.popitem()
            reply.cancel()
            future.release()

    def note(self) -> str:
        steps = math.floor((time.monotonic() - self._last_result_at) / _SILENT_WORKERS_SECONDS)
        return f"no result for {duration(steps * _SILENT_WORKERS_SECONDS)}" if steps else ""

    def release(self) -> None:
        for pending in list(self._pending.values()):
            self._forget(pending)
