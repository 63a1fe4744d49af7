"""How many jobs a run keeps, and the dashboard."""

import re
import urllib.request
from contextlib import closing

import psutil
import pytest

import ridgedist
from ridgedist.execution.cluster import jobs
from ridgedist.execution.cluster.batch import JobId, Listed
from ridgedist.execution.cluster.clusterfile import read_cluster
from tests.cluster.site import assert_same_bits, eventually, is_gone


class Queue:
    """A batch system in which jobs wait for ever."""

    def __init__(self, limit):
        self.jobs, self.limit = set(), limit

    def submit(self, name):
        if len(self.jobs) == self.limit:
            raise ridgedist.RunError("too many jobs\nremedy")
        self.jobs.add(name)
        return JobId(name)

    def listed(self, jobs):
        return dict.fromkeys(map(JobId, self.jobs), Listed("queued", "Priority"))

    def cancel(self, ids):
        self.jobs.difference_update(job.id for job in ids)

    def log(self, name):
        return ""


def test_jobs_follow_the_work_left_and_a_limit_on_them_is_no_failure(monkeypatch, caplog):
    monkeypatch.setattr(jobs, "_TURN_SECONDS", 0.01)
    monkeypatch.setattr(jobs, "_LISTING_SECONDS", (0, 0))
    queue = Queue(limit=8)
    with closing(jobs.Jobs(read_cluster({"system": "slurm", "jobs": 20}), queue, dict)) as kept:
        eventually(lambda: kept.watch(50) == "5 jobs queued (Priority)")
        eventually(lambda: kept.watch(1e6) == "8 jobs queued (Priority)" and "too many jobs" in caplog.text)
        eventually(lambda: kept.watch(1) == "2 jobs queued (Priority)")
        assert queue.jobs == {"job1", "job2"}


def test_jobs_that_keep_vanishing_end_the_run(monkeypatch):
    monkeypatch.setattr(jobs, "_TURN_SECONDS", 0.01)
    monkeypatch.setattr(jobs, "_LISTING_SECONDS", (0, 0))
    queue = Queue(limit=8)
    queue.listed = lambda jobs: {}
    kept = jobs.Jobs(read_cluster({"system": "slurm"}), queue, dict)
    with closing(kept), pytest.raises(ridgedist.RunError, match=r"job3 left no log.\n.*shared_temp_directory"):
        eventually(lambda: kept.watch(1) is None)


def test_the_dashboard_is_served_only_on_this_machine(site):
    site.set("hold")
    driver = site.run("--dashboard", "--workers", 1, "--replications", 3000)
    driver.says("/status")
    link = re.search(r"http://127.0.0.1:\d+/status", driver.text())[0]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(link) as page:
        assert b"Dask" in page.read()
    (worker,) = map(psutil.Process, eventually(lambda: site.pids("begun")))
    assert [each.laddr.ip for each in worker.net_connections() if each.status == "LISTEN"] == ["127.0.0.1"]
    site.clear("hold")
    driver.ends()
    assert_same_bits(ridgedist.load(site.store), 3000)
    eventually(lambda: is_gone(worker))
