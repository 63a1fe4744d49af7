"""Run graphs in loky's process pool, where Python's global lock holds threads back.

The pool talks over pipes, so no socket is opened. Unlike `multiprocessing`, it never imports the user's script again.
"""

import os
import threading
import time
from functools import partial

import dask.local
from loky import BrokenProcessPool, ProcessPoolExecutor

from ridgedist.errors import RunError
from ridgedist.execution.embedded import Round, run_round
from ridgedist.execution.envelope import sealed
from ridgedist.execution.work import Work

_MOST_DEATHS = 5  # with no result between them
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "PYTHONSAFEPATH": "1"}  # so a file of the user's hides no library


class Processes:
    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._pool: ProcessPoolExecutor | None = None

    def run(self, graphs: Round, work: Work) -> None:
        """If a process dies, the graphs that are left run in a new pool."""
        deaths = 0
        while before := len(graphs):
            tasks = {key: sealed(task, key) for graph in graphs.values() for key, task in graph.tasks.items()}
            try:
                run_round(partial(dask.local.get_async, self._submit, self._workers), tasks, graphs, work, chunksize=1)
            except ImportError as error:  # ridgedist was changed on the disk during the run
                raise RunError(str(error)) from None
            except BrokenProcessPool:
                self.close()
                deaths = deaths + 1 if len(graphs) == before else 1
                if deaths >= _MOST_DEATHS:
                    raise RunError(
                        f"worker processes died {_MOST_DEATHS} times in a row. If memory ran out, "
                        "give fewer --workers. Otherwise look for a crash in your own functions"
                    ) from None

    def _submit(self, *call: object) -> object:
        try:
            if not self._pool:
                self._pool = ProcessPoolExecutor(
                    self._workers, initializer=_start_worker, initargs=(os.getpid(),), env=_ENVIRONMENT
                )
            return self._pool.submit(*call)
        except OSError as error:
            raise RunError(f"cannot start a worker process ({error.strerror}). Give fewer --workers") from None

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=True)
            self._pool = None


def _start_worker(driver: int) -> None:
    def exit_with_driver() -> None:
        while os.getppid() == driver:
            time.sleep(0.2)
        os._exit(0)

    os.setsid()  # Ctrl-C is for the driver alone
    threading.Thread(target=exit_with_driver, daemon=True).start()
