"""Use this machine's cores: threads, which start at once, and then processes if the threads leave cores idle.

How far threads scale depends on the study as well as the machine: kernels release the GIL, but the steps between
them hold it, and so do users' functions. So it is measured.
"""

import time
from contextlib import closing

from dask.system import cpu_count

from ridgedist.execution.embedded import TASK_SECONDS, run_on_threads, take_round
from ridgedist.execution.work import Work

_TRIAL_SECONDS = 1.0
_BUSY_ENOUGH = 0.92  # of the cores
_WORTH_SECONDS = 2.0  # that processes must save, as they take about half of this to start
_PROCESS_TASK_SECONDS = 0.06
_PROCESS_TASKS_PER_SECOND = 160  # with many workers, tasks lengthen so that the driver keeps up


def run_locally(work: Work, workers: int) -> None:
    if not work.finished:
        run_on_threads(take_round(work, workers, TASK_SECONDS, is_first=True), work, workers)
    if work.finished:
        return
    cores = min(workers, cpu_count())
    wall, cpu = time.monotonic(), time.process_time()  # from now on, as any compiling is over
    while not work.finished:
        run_on_threads(take_round(work, workers, TASK_SECONDS, is_first=False), work, workers)
        if cores > 1 and (elapsed := time.monotonic() - wall) > _TRIAL_SECONDS:
            busy = (time.process_time() - cpu) / elapsed / cores
            if busy < _BUSY_ENOUGH and (1 - busy) * work.seconds_left / workers > _WORTH_SECONDS:
                run_in_processes(work, workers)
            wall, cpu = time.monotonic(), time.process_time()


def run_in_processes(work: Work, workers: int) -> None:
    from ridgedist.execution.processes import Processes

    seconds = max(_PROCESS_TASK_SECONDS, workers / _PROCESS_TASKS_PER_SECOND)
    with closing(Processes(workers)) as processes:
        while not work.finished:
            processes.run(take_round(work, workers, seconds, is_first=False), work)
