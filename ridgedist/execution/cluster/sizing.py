"""How long tasks on a distributed scheduler are, how many are out at once, and how many jobs they need."""

import math

from ridgedist.execution.cluster.clusterfile import Cluster

_USUAL_TASK = 1.0  # longer ones would lose more to a kill, and gain next to nothing
_TASKS_PER_SECOND = 100  # that one driver and scheduler handle with time to spare
_BACKLOG_SECONDS = 8  # an adaptive cluster grows only while each thread has over 5 s of work waiting
_WORTH_SECONDS = 10  # of work for each core, or a job is not worth starting


def task_seconds(threads: int) -> float:
    return max(_USUAL_TASK, threads / _TASKS_PER_SECOND)


def chunks_per_graph(threads: int) -> int:
    """The workers merge them. They run side by side, so that their result is not long delayed."""
    return 2 if threads < 8 else 4


def tasks_in_flight(threads: int) -> int:
    return threads * max(3, math.ceil(_BACKLOG_SECONDS / task_seconds(threads)))


def jobs_wanted(cluster: Cluster, seconds_left: float) -> int:
    return max(1, min(cluster.jobs, math.ceil(seconds_left / (cluster.cores * _WORTH_SECONDS))))
