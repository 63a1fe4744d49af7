"""Feed a Dask client with tasks: a bounded number at a time, each fetched and released as soon as it is done."""

import asyncio
import concurrent.futures
import logging
import math
import operator
import pkgutil
import queue
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from dask.task_spec import Task as Call
from distributed import Client, Future, KilledWorker

from ridgedist import __version__
from ridgedist.errors import RunError
from ridgedist.execution.cluster.sizing import task_seconds, tasks_in_flight
from ridgedist.execution.envelope import VERSIONS, run_sealed, seal, unseal
from ridgedist.execution.progress import duration
from ridgedist.execution.work import Work
from ridgedist.wording import counted

log = logging.getLogger("ridgedist")

MOST_LOSSES = 16  # of workers, under one task or with no result between them
_MOST_BYTES = 256_000_000  # of tasks in flight, beyond one for each thread
_TURN_SECONDS = 0.25
_CENSUS_SECONDS = 0.5
_SILENT_SCHEDULER_SECONDS = 60
_SILENT_WORKERS_SECONDS = 30
_PATIENCE = 2.5  # usual tasks' lengths, from when a later task has finished until one is overdue

_Fetch = concurrent.futures.Future[Any]


def run_on_client(work: Work, client: Client, most: int | None = None, watch: Callable[[], str] | None = None) -> None:
    """Use `most` threads at most. `watch` is called on every turn, and gives the note on the workers."""
    feed, census = _Feed(work, client), _Census(client)
    try:
        while not work.finished:
            census.update(feed.results)
            feed.fill(census.threads, most)
            feed.collect()
            notes = watch() if watch else census.note(), feed.note() if census.threads else ""
            work.tick(", ".join(filter(None, notes)))
    finally:
        feed.release()
        census.close()


def _in_background(client: Client, call: Callable[[], Awaitable[Any]]) -> _Fetch:
    """The driver's own thread never waits for the network, so it can always checkpoint and show progress."""

    async def wait() -> Any:
        return await call()

    loop: Any = client.loop
    return asyncio.run_coroutine_threadsafe(wait(), loop.asyncio_loop)


def _lost_scheduler(how: str) -> RunError:
    return RunError(f"the Dask scheduler {how}. Start it again, and run the same command")


def _lost_workers(how: str) -> RunError:
    return RunError(
        f"workers died or left {MOST_LOSSES} times {how}. Give them more memory or a longer life, "
        "and look in their logs for a crash in your own functions"
    )


@dataclass
class _Flight:
    """A task that is out. It has two attempts at once if the first is overdue."""

    number: int
    sealed: bytes
    seconds: float
    attempts: dict[_Fetch, Future] = field(default_factory=dict)
    losses: int = 0
    overtaken_at: float = math.inf


class _Feed:
    def __init__(self, work: Work, client: Client) -> None:
        self._work, self._client = work, client
        self._name, self._sent = f"ridgedist-{uuid.uuid4().hex}", 0
        self._flights: dict[int, _Flight] = {}  # by number, oldest first
        self._landed: queue.SimpleQueue[tuple[_Flight, _Fetch]] = queue.SimpleQueue()
        self._bytes = self._newest_done = 0
        self._seconds = 0.0  # of the tasks that are out
        self._heard = self._chased = time.monotonic()
        self._patience = _PATIENCE
        self.results = 0

    def fill(self, threads: int, most: int | None) -> None:
        is_capped = most is not None and most < threads
        threads = max(1, min(threads, most or threads))
        usual = task_seconds(threads)
        window = threads if is_capped else tasks_in_flight(threads)
        left = self._work.seconds_left
        deadline = time.monotonic() + _TURN_SECONDS
        while len(self._flights) < (window if self._bytes < _MOST_BYTES else threads) and time.monotonic() < deadline:
            # Short tasks first, while their cost is a guess, and last, so that the workers finish together.
            seconds = max(usual / 4, min(usual, usual * self.results / 8, (left - self._seconds) / threads))
            if (task := self._work.take(seconds)) is None:
                break
            flight = self._flights[self._sent] = _Flight(self._sent, seal(task), seconds)
            self._bytes += len(flight.sealed)
            self._seconds += seconds
            self._send(flight)
        if time.monotonic() > self._chased + _CENSUS_SECONDS:
            self._chase(self._patience * usual, max(2, threads // 8))

    def _chase(self, seconds: float, most: int) -> None:
        """Send overdue tasks again. A cell is saved in order, so a frozen worker would keep later work unsaved."""
        self._chased = now = time.monotonic()
        for flight in takewhile(lambda flight: flight.number < self._newest_done, self._flights.values()):
            flight.overtaken_at = min(flight.overtaken_at, now)
            if most and now > flight.overtaken_at + seconds:
                most -= 1
                if len(flight.attempts) == 1:
                    self._send(flight)

    def _send(self, flight: _Flight) -> None:
        # By name, so that the scheduler needs no ridgedist, and a worker without it raises rather than exits.
        run = Call(None, pkgutil.resolve_name, f"{run_sealed.__module__}:{run_sealed.__name__}")
        self._sent += 1
        try:
            future = self._client.submit(
                operator.call,
                run,
                VERSIONS,
                flight.sealed,
                key=(self._name, self._sent),
                priority=int(flight.number < self._sent - 1),  # one that is sent again goes first
                fifo_timeout=0,  # results can be checkpointed only in order
            )
        except Exception:
            _check_connection(self._client)
            raise
        fetch = _in_background(self._client, lambda: future)
        flight.attempts[fetch] = future
        fetch.add_done_callback(lambda _: self._landed.put((flight, fetch)))

    def collect(self) -> None:
        deadline = time.monotonic() + _TURN_SECONDS
        with suppress(queue.Empty):
            self._land(*self._landed.get(timeout=_TURN_SECONDS))
            while time.monotonic() < deadline:
                self._land(*self._landed.get_nowait())

    def _land(self, flight: _Flight, fetch: _Fetch) -> None:
        if fetch not in flight.attempts:
            return
        try:
            reply = fetch.result()
        except (KilledWorker, concurrent.futures.CancelledError, OSError) as loss:
            _check_connection(self._client)
            flight.attempts.pop(fetch).release()
            # Dask gives up on a task when four workers have died under it, though expiring jobs are no fault of its.
            flight.losses += loss.allowed_failures + 1 if isinstance(loss, KilledWorker) else 1
            if flight.losses >= MOST_LOSSES:
                raise _lost_workers("under one task") from None
            if not flight.attempts:
                self._send(flight)
        except (ImportError, AttributeError) as error:
            raise RunError(
                f"a worker cannot load ridgedist ({error}). "
                f"Install ridgedist {__version__}, as on this machine, for every worker, and restart them"
            ) from None
        except Exception as error:
            _check_connection(self._client)
            raise RunError(f"Dask could not run a task: {type(error).__name__}: {error}") from None
        else:
            if len(flight.attempts) > 1:  # if the first has won it was only long, so wait longer next time
                self._patience = 2 * self._patience if fetch is next(iter(flight.attempts)) else _PATIENCE
            self._drop(flight)
            self._work.give(unseal(reply))
            self.results += 1
            self._heard, self._newest_done = time.monotonic(), max(self._newest_done, flight.number)

    def _drop(self, flight: _Flight) -> None:
        del self._flights[flight.number]
        self._bytes -= len(flight.sealed)
        self._seconds -= flight.seconds
        while flight.attempts:
            fetch, future = flight.attempts.popitem()
            fetch.cancel()
            future.release()

    def note(self) -> str:
        steps = math.floor((time.monotonic() - self._heard) / _SILENT_WORKERS_SECONDS)
        return f"no result for {duration(steps * _SILENT_WORKERS_SECONDS)}" if steps else ""

    def release(self) -> None:
        for flight in list(self._flights.values()):
            self._drop(flight)


def _check_connection(client: Client) -> None:
    if client.status != "running":
        raise _lost_scheduler("has stopped, or the connection to it broke")


class _Census:
    """Who the workers are, and whether the scheduler still answers."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._workers: dict[str, int] = {}
        self._results = self._losses = 0
        self._is_known = self._has_warned = False
        self._ask()
        concurrent.futures.wait([self._answer], timeout=_TURN_SECONDS)

    @property
    def threads(self) -> int:
        return sum(self._workers.values())

    def _ask(self) -> None:
        _check_connection(self._client)
        self._asked = time.monotonic()
        self._answer = _in_background(self._client, self._client.scheduler.ncores_running)

    def update(self, results: int) -> None:
        _check_connection(self._client)
        waited = time.monotonic() - self._asked
        if not self._answer.done():
            if waited > _SILENT_SCHEDULER_SECONDS:
                raise _lost_scheduler(f"has not answered for {_SILENT_SCHEDULER_SECONDS} s")
            return
        if not self._answer.exception() and (workers := self._answer.result()) is not self._workers:
            # A worker that retires gracefully counts against no task, so one that outlasts them would restart for ever.
            has_left = not self._workers.keys() <= workers.keys()
            self._losses = self._losses + has_left if results == self._results else 0
            if self._losses >= MOST_LOSSES * max(1, len(workers)):
                raise _lost_workers("or more with no task finished between")
            self._workers, self._results, self._is_known = workers, results, True
        if waited > _CENSUS_SECONDS:
            self._ask()

    def note(self) -> str:
        if self._workers or not self._is_known:
            return counted(len(self._workers), "worker") if self._workers else "waiting for the scheduler"
        if not self._has_warned:
            self._has_warned = True
            address = self._client.scheduler.address
            log.warning("The scheduler has no workers, so the run waits. Start some with: dask worker %s", address)
        return "waiting for workers"

    def close(self) -> None:
        self._answer.cancel()
