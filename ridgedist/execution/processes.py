"""Child processes for the embedded scheduler, where Python's global lock holds its threads back.

They talk over pipes, so no socket is opened, and a child exits when the driver dies. Unlike `multiprocessing`,
this never imports the user's script again.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

from ridgedist.errors import RunError
from ridgedist.execution.envelope import VERSIONS, run_sealed, seal, unseal
from ridgedist.execution.work import Task

_MOST_DEATHS = 5  # under one task


class Children:
    """As many as there are threads that call `run` at once."""

    def __init__(self) -> None:
        self._all: list[subprocess.Popen[bytes]] = []
        self._idle: list[subprocess.Popen[bytes]] = []
        self._lock, self._is_closed = threading.Lock(), False

    def run(self, task: Task) -> Any:
        sealed = seal(task)
        for _ in range(_MOST_DEATHS):
            child = self._free_child()
            assert child.stdin and child.stdout
            try:
                pickle.dump((VERSIONS, sealed), child.stdin)
                child.stdin.flush()
                reply = pickle.load(child.stdout)
            except (OSError, EOFError, pickle.UnpicklingError):
                child.kill()
                continue
            self._idle.append(child)
            return unseal(reply)
        raise RunError(
            f"{_MOST_DEATHS} worker processes in a row died under one task, the last with status {child.wait()}. "
            "If memory ran out, give fewer --workers. Otherwise look for a crash in your own functions"
        )

    def _free_child(self) -> "subprocess.Popen[bytes]":
        with self._lock:
            if self._is_closed:
                raise RunError("the run has ended")
            while self._idle:
                if (child := self._idle.pop()).poll() is None:
                    return child
            settings = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
            try:
                child = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=os.environ | settings,
                    start_new_session=True,  # Ctrl-C is for the driver alone
                )
            except OSError as error:
                raise RunError(f"cannot start a worker process ({error.strerror}). Give fewer --workers") from None
            self._all.append(child)
            return child

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for child in self._all:
            child.kill()
        for child in self._all:
            with suppress(OSError), child:  # this closes its pipes, and waits
                pass


def _serve() -> None:
    requests: queue.SimpleQueue[tuple[Any, bytes]] = queue.SimpleQueue()
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what users' functions print must not get among the replies

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)  # the driver is gone, so stop even in the middle of a task

    threading.Thread(target=listen, daemon=True).start()
    with suppress(BrokenPipeError):
        while True:
            pickle.dump(run_sealed(*requests.get()), replies)
            sys.stdout.flush()
            replies.flush()
    os._exit(0)


if __name__ == "__main__":
    _serve()
