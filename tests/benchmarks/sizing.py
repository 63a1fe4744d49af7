"""The costs behind the sizing model of docs/clusters.md, with real worker processes and TLS, as `--cluster` has them.

`python -m tests.benchmarks.sizing [WORKERS ...]` prints them. They are CPU times, so workers may outnumber cores.
"""

import asyncio
import logging
import multiprocessing
import sys
import time

import psutil
from distributed import SpecCluster
from distributed.utils import silence_logging_cmgr

import ridgedist
from ridgedist.execution.cluster import servers
from ridgedist.execution.cluster.connect import connected
from ridgedist.execution.cluster.feed import run_on_client
from ridgedist.execution.cluster.keys import temporary_security
from ridgedist.results.ledger import Ledger
from tests.benchmarks.scaling import Shortest
from tests.benchmarks.simulation import paper

IDLE_SECONDS = 3
REPLICATIONS = 400_000


def work(addresses, security):
    async def serve():
        options = {"security": security, "nthreads": 1, "memory_limit": 0, "silence_logs": logging.CRITICAL}
        async with servers.Worker(addresses.get(), **options) as worker:
            await worker.finished()

    asyncio.run(serve())


def measure(client, processes):
    client.wait_for_workers(len(processes), timeout=120)
    began = time.process_time()
    time.sleep(IDLE_SECONDS)
    idle = (time.process_time() - began) / IDLE_SECONDS

    tasks, began = Shortest(ridgedist.Experiment.load(paper(), REPLICATIONS), Ledger()), time.process_time()
    run_on_client(tasks, client)
    each = (time.process_time() - began) / tasks.tasks
    memory = max(psutil.Process(process.pid).memory_info().rss for process in processes)
    return (
        f"{len(processes)} workers: the driver and scheduler take {1000 * each:.1f} ms for each of {tasks.tasks:,} "
        f"chunk tasks, and {idle:.1%} of a core when idle. A worker takes {memory / 1e6:.0f} MB"
    )


def main(counts):
    # Forked once the kernels are loaded and before the scheduler's threads start, a worker starts at once.
    ridgedist.simulate(paper(), replications=100, workers=1)
    security, forking = temporary_security(), multiprocessing.get_context("fork")
    addresses = [forking.SimpleQueue() for _ in range(max(counts))]
    processes = [forking.Process(target=work, args=(queue, security), daemon=True) for queue in addresses]
    for process in processes:
        process.start()
    options = {"host": "127.0.0.1", "port": 0, "protocol": "tls", "security": security}
    with (
        silence_logging_cmgr(logging.CRITICAL),
        SpecCluster({}, {"cls": servers.Scheduler, "options": options}, security=security) as cluster,
        connected(cluster.scheduler_address, security) as client,
    ):
        for started, count in zip([0, *counts], counts, strict=False):
            for queue in addresses[started:count]:
                queue.put(cluster.scheduler_address)
            print(measure(client, processes[:count]), flush=True)


if __name__ == "__main__":
    main(sorted(map(int, sys.argv[1:])) or [2, 16, 64])
