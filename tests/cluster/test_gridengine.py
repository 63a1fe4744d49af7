"""Runs in the jobs of a real Grid Engine, which `.ci/gridengine` starts. Each test's jobs have a name of their own."""

import os
import re
import signal
import subprocess
import uuid
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest

import ridgedist
from tests.cluster.site import THREE_MODELS, assert_same_bits, eventually, is_gone, listening

pytestmark = pytest.mark.system


class GridEngine:
    def __init__(self, site):
        self.site, self.name = site, f"test{uuid.uuid4().hex}"
        self.enter = str(Path(os.environ["GRID_ENGINE"], "enter"))

    def call(self, *command, check=True):
        return subprocess.run([self.enter, *command], capture_output=True, text=True, check=check).stdout

    def run(self, *directives, **keys):
        directives = ["-V", f"-N {self.name}", *directives]
        options = self.site.cluster("sge", job_extra_directives=directives, **keys)
        return self.site.run(*options, before=[self.enter])

    def jobs(self):
        """The slots of each job, by its id."""
        listed = ElementTree.fromstring(self.call("qstat", "-xml", "-s", "a")).iter("job_list")
        ours = [job for job in listed if job.findtext("JB_name") == self.name]
        return {job.findtext("JB_job_number"): int(job.findtext("slots")) for job in ours}

    def assert_nothing_is_left(self):
        eventually(lambda: not self.jobs() and not list(self.site.folder.glob(".ridgedist-*")))

    def close(self):
        self.call("qdel", self.name, check=False)


@pytest.fixture
def engine(site):
    with closing(GridEngine(site)) as engine:
        yield engine


def test_a_job_gets_what_the_file_asks_for_outlives_qdel_and_gives_the_embedded_bits(site, engine):
    site.use(THREE_MODELS)
    site.set("slow")
    driver = engine.run(
        "-pe smp 2",
        cores=2,
        memory="1GiB",
        shebang="#!/bin/bash -a",
        job_script_prologue=['echo "$- $NSLOTS" >seen'],
        worker_extra_args=["--worker-port 9000:9019"],
    )
    eventually(lambda: len(site.pids()) == 2)
    workers = [psutil.Process(pid) for pid in site.pids()]
    ((job, slots),) = engine.jobs().items()
    assert slots == 2 and "mem_free=512M" in engine.call("qstat", "-j", job)
    assert re.fullmatch(r"a\w* 2\n", (site.folder / "seen").read_text())
    assert [9000 <= port <= 9019 for worker in workers for _, port in listening(worker)] == [True] * 2

    site.saves_more()
    engine.call("qdel", job)
    eventually(lambda: len(site.pids()) > 2)
    site.clear("slow")
    driver.ends()
    assert_same_bits(ridgedist.load(site.store), text=THREE_MODELS)
    engine.assert_nothing_is_left()
    eventually(lambda: all(map(is_gone, workers)))


def test_a_job_in_the_error_state_ends_the_run_with_grid_engines_reason(engine):
    said = engine.run("-wd /absent").ends(1)
    assert "can't chdir to /absent" in said and "shared_temp_directory" not in said
    engine.assert_nothing_is_left()


def test_a_job_that_fits_no_host_shows_why_and_is_cancelled_when_the_driver_is_killed(site, engine):
    (site.folder / ".sge_qstat").write_text("-s r -ext\n")  # the user's defaults, which would hide the job
    site.environment["HOME"] = str(site.folder)
    driver = engine.run(memory="900TB")
    driver.says("because it offers only hl:mem_free=")
    assert len(engine.jobs()) == 1
    driver.kill()
    driver.ends(-signal.SIGKILL)
    engine.assert_nothing_is_left()
