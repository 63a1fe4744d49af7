"""`--dry-run`: what a run would do. It writes nothing, submits nothing and connects to nothing."""

import math
import os

from dask.system import cpu_count

from ridgedist.execution.cluster.sizing import jobs_wanted, task_seconds
from ridgedist.execution.estimate import estimate
from ridgedist.execution.progress import duration
from ridgedist.execution.schedulers import Placement
from ridgedist.experiment.load import Experiment
from ridgedist.results.growth import resume, with_stored_measures
from ridgedist.results.manifest import describe
from ridgedist.results.store import Store
from ridgedist.wording import counted


def rehearse(
    experiment: Experiment, placement: Placement, out: str | os.PathLike[str], overwrite: bool, prune: bool = False
) -> str:
    placement = placement.checked()
    cluster = None if placement.cluster is None else placement.batch_cluster()
    lines = []
    if cluster:
        from ridgedist.execution.cluster.launch import job_script

        lines += [job_script(cluster)]
    held = resume(Store(out), describe(experiment), overwrite, prune, dry_run=True)
    seconds = estimate(with_stored_measures(experiment, held.ledger), held.ledger)
    about = "at most about" if experiment.precision else "about"
    size = [
        counted(experiment.cells, "cell"),
        counted(len(experiment.estimators), "estimator"),
        ("up to " if experiment.precision else "") + counted(experiment.replications, "replication"),
    ]
    lines += [f"Study:     {', '.join(size)}"]
    if not seconds:
        return "\n".join([*lines, f"Tasks:     0, as {os.fspath(out)} has it all", "CPU time:  0 s"])
    jobs = jobs_wanted(cluster, seconds) if cluster else 0
    cores = jobs * cluster.cores if cluster else placement.workers or cpu_count()
    each = min(task_seconds(cores), seconds)
    lines += [
        f"Tasks:     {about} {math.ceil(seconds / each):,} on a cluster, of {duration(each)} each",
        f"CPU time:  {about} {duration(seconds)}, from a short trial on this machine",
    ]
    if cluster:
        lines += [f"Jobs:      {jobs:,} of {counted(cluster.cores, 'core')}"]
    if not placement.has_scheduler:
        lines += [f"Wall time: {about} {duration(seconds / cores)} on {counted(cores, 'core')}, once they have started"]
    return "\n".join(lines)
