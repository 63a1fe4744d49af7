"""Keep a store up to date while a run goes on."""

import time

import xarray as xr

from ridgedist.execution.driver import Driver
from ridgedist.execution.signals import Signals
from ridgedist.results.contents import Contents
from ridgedist.results.store import Store

_CHECKPOINT_SECONDS = 1.5
_PUBLISHING_SHARE = 0.01  # of the time, at most


class Checkpoints:
    """Appends to the journal often, and publishes the whole store as often as is cheap."""

    def __init__(self, store: Store, held: Contents, driver: Driver, signals: Signals) -> None:
        self._store, self._held, self._driver, self._signals = store, held, driver, signals
        self._checkpoint_at = time.monotonic() + _CHECKPOINT_SECONDS
        self._publish_at = 0.0  # first of all, so that the journal has this run's manifest and no torn end

    def __call__(self, note: str) -> None:
        began = time.monotonic()
        # After a slow call the next chance to save may be as long in coming.
        is_due = began >= self._checkpoint_at or self._driver.has_costly_result
        if not is_due or self._driver.finished:
            return
        with self._signals.held():
            if began < self._publish_at:
                self._store.checkpoint(self._driver.changes())
            else:
                self.publish()
                self._publish_at = began + (time.monotonic() - began) / _PUBLISHING_SHARE
        self._checkpoint_at = time.monotonic() + _CHECKPOINT_SECONDS

    def publish(self) -> xr.Dataset:
        with self._signals.held():
            ledger, changes = self._driver.ledger, self._driver.changes()
            if self._publish_at:  # a large store takes seconds and twice its room, so save the work first
                self._store.checkpoint(changes)
            for _ in changes:
                pass
            complete = self._driver.finished and all(
                accumulator.replications_done >= accumulator.goal for _, _, accumulator in ledger
            )
            return self._store.publish(self._held, complete)
