"""Batch systems other than Slurm, against stand-ins for their commands, and the dashboard."""

import os
import re
import urllib.request
from contextlib import closing

import psutil
import pytest

import ridgedist
from ridgedist.execution.cluster import jobs
from ridgedist.execution.cluster.batch import Batch, Listed
from ridgedist.execution.cluster.clusterfile import read_cluster
from tests.cluster.site import assert_same_bits, eventually, is_gone, study

# The commands that submit, list and cancel; what the first prints; and a list with 41 running, 42 queued and 43 over.
ANSWERS = {
    "pbs": (
        "qsub qstat qdel",
        "42.head",
        "head:\nJob ID Username Queue Jobname SessID NDS TSK Memory Time S Time\n"
        "41.head me q ridgedist 9 1 8 8gb 01:00 R 00:01\n42.head me q ridgedist -- 1 8 8gb 01:00 Q --\n"
        "43.head me q ridgedist 9 1 8 8gb 01:00 C --",
    ),
    "sge": (
        "qsub qstat qdel",
        'Your job 42 ("ridgedist") has been submitted',
        "job-ID prior name user state submit/start at queue slots\n-----\n"
        "41 0.5 ridgedist me r 01/04/2027 12:00:00 q@n 1\n42 0.0 ridgedist me qw 01/04/2027 12:00:00 1\n"
        "43 0.0 ridgedist me Eqw 01/04/2027 12:00:00 1",
    ),
    "lsf": (
        "bsub bjobs bkill",
        "Job <42> is submitted to default queue <normal>.",
        "JOBID USER STAT QUEUE\n41 me RUN normal\n42 me PEND normal\n43 me EXIT normal",
    ),
    "htcondor": (
        "condor_submit condor_q condor_rm",
        "Submitting job(s).\n1 job(s) submitted to cluster 42.",
        "41 2\n42 1\n43 5",
    ),
}


@pytest.mark.parametrize("system", ANSWERS)
def test_jobs_are_submitted_listed_and_cancelled(tmp_path, monkeypatch, system):
    commands, submitted, listing = ANSWERS[system]
    bodies = f"cat >{tmp_path}/script; echo '{submitted}'", f"echo '{listing}'", f'echo "$@" >{tmp_path}/cancelled'
    for name, body in zip(commands.split(), bodies, strict=True):
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    (tmp_path / "keys").mkdir()
    with closing(Batch(read_cluster({"system": system}), "tls://127.0.0.1:1", tmp_path / "keys")) as batch:
        assert batch.submit("job1") == "42"
        listed = batch.listed()
    assert {job: each.is_running for job, each in listed.items() if job.isdigit()} == {"41": True, "42": False}
    assert "tls://127.0.0.1:1 --name job1" in (tmp_path / "script").read_text()
    eventually(lambda: not (tmp_path / "keys").exists())
    assert (tmp_path / "cancelled").read_text() == "42\n"


def test_a_system_that_is_not_installed_is_named(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ridgedist.InputError, match="needs bsub, which is not on the PATH"):
        ridgedist.simulate(study(), cluster={"system": "lsf", "host": "127.0.0.1"})


class Queue:
    """A batch system in which jobs wait for ever."""

    def __init__(self, limit):
        self.jobs, self.limit = set(), limit

    def submit(self, name):
        if len(self.jobs) == self.limit:
            raise ridgedist.RunError("too many jobs\nremedy")
        self.jobs.add(name)
        return name

    def listed(self):
        return dict.fromkeys(self.jobs, Listed(False, "Priority"))

    def cancel(self, ids):
        self.jobs.difference_update(ids)

    def log(self, name):
        return None


def test_jobs_follow_the_work_left_and_a_limit_on_them_is_no_failure(monkeypatch, caplog):
    monkeypatch.setattr(jobs, "_TURN_SECONDS", 0.01)
    monkeypatch.setattr(jobs, "_LISTING_SECONDS", (0, 0))
    queue = Queue(limit=8)
    with closing(jobs.Jobs(read_cluster({"system": "slurm", "jobs": 20}), queue, list)) as kept:
        eventually(lambda: kept.watch(50) == "5 jobs queued (Priority)")
        eventually(lambda: kept.watch(1e6) == "8 jobs queued (Priority)" and "too many jobs" in caplog.text)
        eventually(lambda: kept.watch(1) == "2 jobs queued (Priority)")
        assert queue.jobs == {"job1", "job2"}


def test_jobs_that_keep_vanishing_end_the_run(monkeypatch):
    monkeypatch.setattr(jobs, "_TURN_SECONDS", 0.01)
    monkeypatch.setattr(jobs, "_LISTING_SECONDS", (0, 0))
    queue = Queue(limit=8)
    queue.listed = dict
    kept = jobs.Jobs(read_cluster({"system": "slurm"}), queue, list)
    with closing(kept), pytest.raises(ridgedist.RunError, match=r"job3 left no log.*shared_temp_directory"):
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
