"""Show how far a long run has come, on stderr."""

import sys
import time
from contextlib import suppress
from typing import Any

from ridgedist.execution.driver import Driver

_QUIET_SECONDS = 2
_LOG_SECONDS = 10  # between lines, where stderr is a file
_LOG_SHARE = 0.02  # of the time so far, if that is longer


def duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.{int(seconds < 10 * size)}f} {unit}"
    return f"{seconds:.{int(seconds < 10)}f} s"


class Progress:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._shown = time.monotonic() + _QUIET_SECONDS - _LOG_SECONDS
        self._quiet_until = time.monotonic() + _QUIET_SECONDS
        self._first: tuple[float, float] | None = None  # when work first came in, and how much
        self._note = ""
        self._bar: Any = None

    def __call__(self, note: str) -> None:
        now, done, planned = time.monotonic(), self._driver.done, self._driver.planned
        if self._first is None and done:
            self._first = now, done
        is_live = sys.stderr.isatty() or "ipykernel" in sys.modules
        usual = max(_LOG_SECONDS, _LOG_SHARE * (now - self._quiet_until))
        pause = 0.2 if is_live else usual / 10 if note != self._note else usual
        if now < self._quiet_until or now < self._shown + pause or self._driver.finished:
            return
        self._shown, self._note = now, note
        parts = [f"{min(done / planned, 0.99):.0%} done"]
        if self._first and done > self._first[1]:
            left = (planned - done) * (now - self._first[0]) / (done - self._first[1])
            parts.append(f"{'at least' if self._driver.experiment.precision else 'about'} {duration(left)} left")
        text = ", ".join([*parts, note] if note else parts)
        with suppress(OSError):  # a full or closed log is no reason to stop
            if is_live:
                self._draw(text, done / planned)
            else:
                print(text, file=sys.stderr, flush=True)

    def _draw(self, text: str, share: float) -> None:
        if self._bar is None:
            from rich import console, progress

            columns = progress.BarColumn(), progress.TextColumn("{task.description}", markup=False)
            self._bar = progress.Progress(
                *columns, console=console.Console(stderr=True), transient=True, auto_refresh=False
            )
            self._bar.add_task("", total=1)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], description=text, completed=share, refresh=True)

    def close(self) -> None:
        if self._bar:
            with suppress(OSError):
                self._bar.stop()
