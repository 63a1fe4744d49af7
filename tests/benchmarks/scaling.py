"""More workers, a distributed scheduler, more replications and more cells.

`python -m tests.benchmarks.scaling [WORD ...]` prints the figures that are no ratio of times, such as memory.
"""

import json
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import tomli_w
from dask.task_spec import Task, TaskRef

import ridgedist
from ridgedist.execution.cluster.feed import run_on_client
from ridgedist.execution.driver import Driver
from ridgedist.execution.graph import Graph
from ridgedist.results.ledger import Ledger
from tests.benchmarks.simulation import paper, study
from tests.benchmarks.timing import Wall
from tests.cluster import rules
from tests.cluster.daskcluster import DaskCluster
from tests.cluster.site import Site

# The command, which then says when its first chunk began and how much memory it took.
WATCHED = """
import json, psutil, re, sys, time
from ridgedist.cli import main
from ridgedist.execution import chunk
began, run = [], chunk.run_chunk
chunk.run_chunk = lambda work: (began or began.append(time.time()), run(work))[1]
main(["run", *sys.argv[1:]], standalone_mode=False)
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(json.dumps({"began": began, "megabytes": peak / 1000}))
"""


def by_loop(x, y):
    """It holds the GIL, so only processes can share it out."""
    return [sum(a * b for a, b in zip(column, y.tolist(), strict=True)) for column in x.T.tolist()]


def grid(cells, replications=1000):
    return study(replications, p=4, n=list(range(20, 20 + cells // 100)), rho=np.linspace(0, 0.99, 100).tolist())


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder, closing(Site(Path(folder), Path(folder, "bytecode"))) as site:
        site.environment["PYTHONPATH"] = str(Path(ridgedist.__file__).parents[1])  # the tests' guard costs time
        yield site


@contextmanager
def scheduler(site, workers, *options):
    cluster = DaskCluster(site)
    for _ in range(workers):
        cluster.worker(*options)
    with cluster.client() as client:
        client.wait_for_workers(workers)
        ridgedist.simulate(paper(), client=client)  # the workers load their kernels
        yield cluster, client


def command(site, experiment, *options):
    """Its wall time, the time until it began to compute, and its peak memory in MB."""
    (site.folder / "study.toml").write_text(tomli_w.dumps(experiment))
    with tempfile.TemporaryDirectory(dir=site.folder) as out:
        began = time.time()
        process = site.start(sys.executable, "-c", WATCHED, "study.toml", "--out", out, *options)
        assert process.wait() == 0, process.text()
        taken = time.time() - began
    said = json.loads(process.text().splitlines()[-1])
    return taken, min(said["began"], default=np.nan) - began, said["megabytes"]


def cases(quick=False):
    def sized(experiment, replications):
        return experiment | {"replications": 64 if quick else replications}

    function = study(1) | {"estimators": [], "define": {"loop": {"function": by_loop}}}
    for name, experiment in {
        "the first paper's grid": sized(paper(), 400_000),
        "one cell": sized(study(1), 10**7),
        "a Python function": sized(function, 700_000),
    }.items():
        one, two = (Wall(partial(ridgedist.simulate, experiment, workers=count)) for count in (1, 2))
        yield f"2 workers: {name}", two, "1 worker", one
    with scratch() as site:
        small, large = (
            Wall(partial(command, site, grid(cells))) for cells in ((100, 200) if quick else (2000, 20_000))
        )
        yield "the command on 2,000 cells of 1,000", small, "20,000 cells", large
        with scheduler(site, 2) as (cluster, _):
            run = partial(command, site, sized(paper(), 5_000_000))
            remote = Wall(partial(run, "--scheduler", cluster.address))
            yield "a long run on a scheduler with 2 workers", remote, "embedded", Wall(partial(run, "--workers", 2))


def memory():
    with scratch() as site:
        command(site, study(100))
        for count in (10**6, 10**8):
            yield f"one cell of {count:,}, embedded: {command(site, study(count, p=4))[2]:.0f} MB"
        for cells in (2000, 20_000):
            taken, began, megabytes = command(site, grid(cells))
            yield f"{cells:,} cells of 1,000: begins at {began:.1f} s, takes {taken:.1f} s and {megabytes:.0f} MB"
        with scheduler(site, 2) as (cluster, _):
            for count in (10**6, 10**8):
                megabytes = command(site, study(count, p=4), "--scheduler", cluster.address)[2]
                yield f"one cell of {count:,}, on a scheduler: {megabytes:.0f} MB in the driver"


class Shortest(Driver):
    tasks = 0

    def take(self, seconds, most=1):
        if graph := super().take(1e-9, most):
            self.tasks += graph.chunk_tasks
        return graph


def task_cost():
    with scratch() as site, scheduler(site, 2) as (cluster, client):

        def used():
            return np.array([time.process_time(), sum(cluster.scheduler.cpu_times()[:2])])

        work, before = Shortest(ridgedist.Experiment.load(paper(), 500_000), Ledger()), used()
        run_on_client(work, client)
        driver, scheduling = (used() - before) / work.tasks * 1000
        yield f"CPU time for a chunk task: {driver:.1f} ms in the driver and {scheduling:.1f} ms in the scheduler"


class Sleep:
    """Work that takes time and no CPU, so that two cores can stand in for a thousand."""

    def __init__(self, seconds):
        self.seconds_left = self.unsent = seconds

    @property
    def finished(self):
        return self.seconds_left < 1e-3

    def take(self, seconds, most=1):
        tasks, before = {}, self.unsent
        while len(tasks) < most and (length := min(seconds, self.unsent)) > 0:
            key = "nap", self.unsent
            tasks[key] = Task(key, partial(rules.nap, length))
            self.unsent -= length
        if not tasks:
            return None
        output = "total", before
        tasks[output] = Task(output, rules.total, *map(TaskRef, tasks))
        return Graph(tasks, output, before - self.unsent)

    def give(self, seconds):
        self.seconds_left -= seconds

    def tick(self, note):
        pass


def thousand():
    with scratch() as site, scheduler(site, 4, "--nthreads", 250) as (_, client):
        began = time.perf_counter()
        run_on_client(Sleep(60_000), client)
        yield f"1,000 threads sleep through 60 s of work each in {time.perf_counter() - began:.1f} s"


if __name__ == "__main__":
    for figures in (memory, task_cost, thousand):
        if not sys.argv[1:] or figures.__name__ in sys.argv:
            print(*figures(), sep="\n", flush=True)
