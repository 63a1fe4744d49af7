"""All that is used of dask-jobqueue, imported so that it leaves Ctrl-C alone."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from ridgedist.execution.cluster.systems import SYSTEMS


@contextmanager
def _no_new_signal_handlers() -> Iterator[None]:
    """On import, dask-jobqueue makes Ctrl-C exit with 0, as if the run had succeeded.

    Putting the old handler back afterwards is not enough: off the main thread, the import itself would fail.
    """
    install, importer = signal.signal, threading.current_thread()

    def install_for_others(number: Any, handler: Any) -> Any:
        return signal.getsignal(number) if threading.current_thread() is importer else install(number, handler)

    signal.signal = install_for_others  # type: ignore[assignment]
    try:
        yield
    finally:
        signal.signal = install


with _no_new_signal_handlers():
    from dask_jobqueue.core import Job
    from dask_jobqueue.htcondor import quote_arguments

__all__ = ["ShellJob", "job_class", "quote_arguments"]


def job_class(system: str) -> Any:
    return getattr(import_module(f"dask_jobqueue.{system}"), SYSTEMS[system].job)


class ShellJob(Job):
    """A job script with no directives."""

    config_name: Any = "local"

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.job_header: Any = ""
