"""Stop a run in good order on Ctrl-C, on the SIGTERM of a batch system, or when the terminal goes."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP")
_REPEAT_SECONDS = 3  # batch systems and people send a signal twice, and the second must not spoil the saving


class Stopped(KeyboardInterrupt):
    """Its argument is the signal that came."""


class Signals:
    def __init__(self) -> None:
        self._received: signal.Signals | None = None
        self._raised_at = -math.inf
        self._is_held = False

    @contextmanager
    def caught(self) -> Iterator[None]:
        """Each unwinds as Ctrl-C does, unless the program ignores it (as under nohup) or has a handler of its own."""
        with ExitStack() as restore:
            if threading.current_thread() is threading.main_thread():
                for number in (each for each in signal.Signals if each.name in _NAMES):
                    if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                        restore.callback(signal.signal, number, signal.signal(number, self._handle))
            yield

    @contextmanager
    def held(self) -> Iterator[None]:
        """A signal waits for the next `check`. Zarr writes on threads of its own, which an exception would not stop."""
        was_held, self._is_held = self._is_held, True
        try:
            yield
        finally:
            self._is_held = was_held

    def check(self) -> None:
        """Raise for a signal that was held, or whose exception was lost, as one is in a finaliser."""
        if self._received:
            self._raised_at = time.monotonic()
            raise Stopped(self._received)

    def _handle(self, number: int, _: object) -> None:
        self._received = self._received or signal.Signals(number)
        if not self._is_held and time.monotonic() > self._raised_at + _REPEAT_SECONDS:
            self.check()
