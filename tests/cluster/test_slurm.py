"""Runs in the jobs of a real Slurm, which `.ci/slurm` starts. Each test knows its own jobs by their folder."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import ridgedist
from tests.cluster.site import THREE_MODELS, assert_same_bits, assert_true, eventually

pytestmark = pytest.mark.system


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def jobs(site, states="PD,R"):
    rows = slurm("squeue", "--noheader", f"--states={states}", "--format=%i %Z").splitlines()
    return [row.split()[0] for row in rows if row.partition(" ")[2] == str(site.folder)]


def cluster(site, **keys):
    return site.cluster("slurm", walltime="10min", **keys)


def assert_nothing_is_left(site):
    eventually(lambda: not jobs(site) and not list(site.folder.glob(".ridgedist-*")))


def listening(process):
    return [each.laddr for each in process.net_connections() if each.status == psutil.CONN_LISTEN]


def test_jobs_are_private_follow_the_work_outlive_scancel_and_give_the_embedded_bits(site):
    site.use(THREE_MODELS)
    site.set("slow")
    (site.folder / "a b's").mkdir()
    driver = site.run(*cluster(site, jobs=2, cores=2, shared_temp_directory=str(site.folder / "a b's")))
    eventually(lambda: len(jobs(site)) == 2)
    site.set("hold")
    eventually(lambda: len(site.pids("begun")) == 4)

    (keys,) = (site.folder / "a b's").iterdir()
    assert (keys.stat().st_mode & 0o777, (keys / "key.pem").stat().st_mode & 0o777) == (0o700, 0o600)
    script = slurm("scontrol", "write", "batch_script", jobs(site)[0], "-")
    assert "PRIVATE KEY" not in script
    (scheduler,) = listening(driver)  # so there is no HTTP server beside it
    assert f"tls://127.0.0.1:{scheduler.port}" in script
    assert [len(listening(psutil.Process(pid))) for pid in site.pids("begun")] == [1] * 4

    slurm("scancel", *jobs(site))
    eventually(lambda: len(site.pids("begun")) > 4)
    site.clear("slow")
    site.clear("hold")
    assert "running" in driver.ends()
    assert_same_bits(ridgedist.load(site.store), text=THREE_MODELS)
    assert not jobs(site) and not keys.exists()


def test_ten_jobs_expire_in_a_row_under_one_task(site):
    """Slurm's shortest limit is a minute. So each job is sent early what Slurm sends at the limit: SIGTERM."""
    site.set("hold")
    driver = site.run(*cluster(site), "--replications", 3000)
    for expired in range(10):
        eventually(lambda: len(site.pids("begun")) > expired or driver.poll() is not None)  # noqa: B023
        slurm("scancel", "--full", "--signal=TERM", *jobs(site, "R"))
    eventually(lambda: len(site.pids("begun")) > 10)
    site.clear("hold")
    driver.ends()
    assert_same_bits(ridgedist.load(site.store), 3000)
    assert not jobs(site)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_queued_jobs_are_shown_and_are_cancelled_however_the_driver_ends(site, number):
    habits = {
        "SQUEUE_STATES": "R",
        "SQUEUE_PARTITION": "other",
        "SCANCEL_STATE": "RUNNING",
        "SBATCH_PARTITION": "other",
    }
    options = cluster(site, jobs=3, queue="debug", job_extra_directives=["--hold"])
    driver = site.run(*options, "--replications", 10**9, **habits)
    driver.says("3 jobs queued (JobHeld")
    assert len(jobs(site, "PD")) == 3
    driver.send_signal(number)
    driver.ends(130 if number == signal.SIGINT else -number)
    assert_nothing_is_left(site)


def test_a_rejected_job_ends_the_run_with_slurms_own_words(site):
    said = site.run(*cluster(site, queue="absent")).ends(1)
    assert "sbatch did not take the job" in said and "invalid partition" in said and "--dry-run" in said
    assert_nothing_is_left(site)


def test_a_job_that_can_never_start_ends_the_run_with_slurms_reason(site):
    said = site.run(*site.cluster("slurm", walltime="2d")).ends(1)
    assert "can never start" in said and "PartitionTimeLimit" in said
    assert_nothing_is_left(site)


def test_a_job_without_the_package_ends_the_run_with_its_log(site):
    (site.folder / "bare").mkdir()
    (site.folder / "bare" / "ridgedist.py").write_text("raise ModuleNotFoundError(\"No module named 'ridgedist'\")")
    driver = site.run(*cluster(site, job_script_prologue=["export PYTHONPATH=$PWD/bare:$PYTHONPATH"]))
    assert driver.wait(120) == 1
    assert "No module named 'ridgedist'" in driver.text() and "set python or job_script_prologue" in driver.text()
    assert_nothing_is_left(site)


def test_the_driver_as_a_job_requeues_itself_before_its_limit_and_resumes(site):
    site.start(sys.executable, "-m", "ridgedist", "init", "driver").ends()
    command = site.folder / "ridgedist"
    command.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m ridgedist "$@"\n')
    command.chmod(0o755)
    site.set("slow")
    path = f"{site.folder}:{Path(shutil.which('sbatch')).parent}:{site.environment['PATH']}"
    options = "--parsable", "--cpus-per-task=1", "--output=driver.log"
    job = site.start("sbatch", *options, "driver.sh", "study.toml", "--workers", 1, PATH=path).ends().strip()
    try:
        site.saves_more()
        slurm("scancel", "--batch", "--signal=USR1", job)
        eventually(lambda: jobs(site, "PD"))
        assert_true(site.store)
        site.clear("slow")
        eventually(lambda: jobs(site, "CD"))
    finally:
        subprocess.run(["scancel", job], capture_output=True)
    assert "computing only what it lacks" in (site.folder / "driver.log").read_text()
    assert_same_bits(ridgedist.load(site.store))
