"""Which workers a scheduler has, whether they have the driver's code, and whether the scheduler still answers."""

import concurrent.futures
import logging
import pkgutil
import platform
import time
from functools import partial

import numpy as np
from distributed import Client

from ridgedist import __version__
from ridgedist.errors import RunError
from ridgedist.execution import envelope
from ridgedist.execution.cluster import client_calls
from ridgedist.execution.cluster.client_calls import Reply
from ridgedist.wording import counted

log = logging.getLogger("ridgedist")

MOST_LOSSES = 16  # of workers, under one task or with no result between them
_POLL_SECONDS = 0.5
_SILENT_SCHEDULER_SECONDS = 60
_CHECK_SECONDS = 10  # that others wait for one worker to say what it has
_QUIET_SECONDS = 2  # workers often start together, so wait for more before naming those that differ
_MOST_NAMED = 10


def lost_workers(how: str) -> RunError:
    return RunError(
        f"workers died or left {MOST_LOSSES} times {how}. Give them more memory or a longer life, "
        "and look in their logs for a crash in your own functions"
    )


class WorkerMonitor:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.workers: dict[str, int] = {}  # threads, by address
        self._differences: dict[str, str] = {}  # by address, for those that have answered; empty if there is none
        self._checks: dict[str, Reply] = {}  # the questions that are out to the others
        self._joined_at: dict[str, float] = {}
        self._to_name: dict[str, str] = {}  # the differences that the user has not been told
        self._last_difference_at = 0.0
        self._results = self._losses = 0
        self._has_had_a_match = self._has_warned = False
        self._listed_at = 0.0
        self.checked_at = 0.0  # every worker that had joined by this time has been checked
        self.threads = 0  # of the workers that are not left out
        self.allowed: list[str] | None = None  # where tasks may run; None for anywhere, while no worker differs
        self._ask()
        concurrent.futures.wait([self._answer], timeout=_POLL_SECONDS / 2)

    def _ask(self) -> None:
        client_calls.check_connection(self._client)
        self._asked = time.monotonic()
        self._answer, self._is_read = client_calls.running_workers(self._client), False

    def update(self, results: int) -> None:
        """`results` is how many have come in so far."""
        client_calls.check_connection(self._client)
        waited = time.monotonic() - self._asked
        if not self._answer.done():
            if waited > _SILENT_SCHEDULER_SECONDS:
                raise client_calls.lost_scheduler(f"has not answered for {_SILENT_SCHEDULER_SECONDS} s")
            return
        if not self._is_read and not self._answer.exception():
            self._is_read = True
            self._set_workers(self._answer.result(), results)
            self._check_code()
            self._name_differences(results)
        if waited > _POLL_SECONDS:
            self._ask()

    def _set_workers(self, workers: dict[str, int], results: int) -> None:
        # A worker that retires gracefully counts against no task, so one that outlasts them would restart for ever.
        if results != self._results:
            self._losses = 0
        elif any(not self._differences.get(address) for address in self.workers.keys() - workers.keys()):
            self._losses += 1
        if self._losses >= MOST_LOSSES * max(1, len(workers)):
            raise lost_workers("or more with no task finished between")
        self.workers, self._results, self._listed_at = workers, results, self._asked
        # One that comes back at the same address may have been mended.
        self._differences = {address: text for address, text in self._differences.items() if address in workers}

    def _check_code(self) -> None:
        """Read the workers' answers, and ask those that are new. Every task checks too, so none is used unchecked."""
        now = time.monotonic()
        self._joined_at = {address: self._joined_at.get(address, now) for address in self.workers}
        for address, reply in list(self._checks.items()):
            if address not in self.workers:
                self._checks.pop(address).cancel()
            elif reply.done():
                del self._checks[address]
                self._read_check(address, reply)
        for address in self.workers.keys() - self._differences.keys() - self._checks.keys():
            # Only names from the standard library travel, which a worker with any Python can load.
            name = f"{envelope.__name__}:VERSIONS"
            ask = partial(self._client.run, pkgutil.resolve_name, name, workers=[address], on_error="return")
            self._checks[address] = client_calls.in_background(self._client, ask)
        if all(now > self._joined_at[address] + _CHECK_SECONDS for address in self._checks):
            self.checked_at = self._listed_at
        self.threads = sum(count for address, count in self.workers.items() if not self._differences.get(address))
        matching = [address for address, text in self._differences.items() if not text]
        self.allowed = matching if len(matching) < len(self._differences) else None

    def _read_check(self, address: str, reply: Reply) -> None:
        answer = reply.exception() or reply.result().get(address)
        if answer is None or reply.exception() or isinstance(answer, OSError):
            return  # it could not be reached, and is asked again
        if isinstance(answer, BaseException):
            text = f"cannot load ridgedist {__version__} ({type(answer).__name__}: {answer})"
        elif text := envelope.differences(answer, envelope.VERSIONS):
            text = f"has {text}"
        self._differences[address] = text
        if text:
            self._to_name[address], self._last_difference_at = text, time.monotonic()
        else:
            self._has_had_a_match = True

    def _name_differences(self, results: int) -> None:
        if not self._to_name or self.checked_at < self._last_difference_at + _QUIET_SECONDS:
            return
        if not (self._has_had_a_match or results or self._checks):
            raise RunError(self._describe_differences("no worker can run this study"))
        self.warn_of_differences()

    def warn_of_differences(self) -> None:
        if self._to_name:
            log.warning(
                "%s.", self._describe_differences(f"The run leaves out {counted(len(self._to_name), 'worker')}")
            )

    def _describe_differences(self, outcome: str) -> str:
        alike: dict[str, list[str]] = {}
        for address, text in sorted(self._to_name.items()):
            alike.setdefault(text, []).append(address)
        self._to_name = {}
        lines = [f"{outcome}, as a worker needs the same code as this machine:"]
        for text, addresses in alike.items():
            more = f" and {len(addresses) - _MOST_NAMED:,} more" if len(addresses) > _MOST_NAMED else ""
            lines.append(f"  {', '.join(addresses[:_MOST_NAMED])}{more}: {text}")
        python = ".".join(platform.python_version_tuple()[:2])
        lines.append(
            f"Install the same ridgedist there, from the same wheel or commit, with Python {python} and "
            f"NumPy {np.__version__}, and restart those workers"
        )
        return "\n".join(lines)

    def note(self) -> str:
        if not self._listed_at:
            return "waiting for the scheduler"
        if left_out := sum(map(bool, self._differences.values())):
            return f"{counted(len(self.workers) - left_out, 'worker')}, and {left_out} left out"
        if self.workers:
            return counted(len(self.workers), "worker")
        if not self._has_warned:
            self._has_warned = True
            address = client_calls.scheduler_address(self._client)
            log.warning("The scheduler has no workers, so the run waits. Start some with: dask worker %s", address)
        return "waiting for workers"

    def close(self) -> None:
        self._answer.cancel()
        for reply in self._checks.values():
            reply.cancel()
