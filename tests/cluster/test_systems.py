"""Batch systems as sites configure them, against stand-ins for their commands."""

import os
import shlex
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import dask.config
import pytest

import ridgedist
from ridgedist.execution.cluster import batch as batch_module
from ridgedist.execution.cluster import jobs
from ridgedist.execution.cluster.batch import Batch
from ridgedist.execution.cluster.clusterfile import read_cluster
from tests.cluster.site import assert_same_bits, eventually, study
from tests.cluster.standin import COMMANDS, QUEUED, RUNNING, StandIn

NO_MATCH = """
Step    Matched  Condition
-----  --------  ---------
[0]           4  TARGET.Arch == "X86_64"
[5]           0  TARGET.Memory >= RequestMemory

WARNING:  Be advised:
   No machines matched the jobs's constraints
"""


@pytest.fixture
def standin(tmp_path):
    standin = StandIn(tmp_path / "system")
    yield standin
    standin.kill_all()


@pytest.fixture
def start(tmp_path, monkeypatch, standin):
    """Given a cluster file's keys, it returns a Batch. With `workers`, it returns Jobs that use one."""
    for name, value in {"_TURN_SECONDS": 0.01, "_LISTING_SECONDS": (0, 0), "_EXPLAIN_SECONDS": 0.01}.items():
        monkeypatch.setattr(jobs, name, value)
    with ExitStack() as cleanup:

        def start(system, workers=None, **keys):
            monkeypatch.setenv("PATH", standin.install(system))
            (tmp_path / "keys").mkdir()
            cluster = read_cluster({"system": system, "jobs": 1} | keys)
            batch = Batch(cluster, "tls://127.0.0.1:1", tmp_path / "keys")
            cleanup.callback(batch.close)
            return cleanup.enter_context(closing(jobs.Jobs(cluster, batch, workers))) if workers else batch

        yield start


@pytest.mark.parametrize("system", COMMANDS)
def test_jobs_are_submitted_listed_and_cancelled(start, standin, tmp_path, monkeypatch, system):
    monkeypatch.setenv("LSB_BJOBS_FORMAT", "queue user jobid")
    batch, submit = start(system), COMMANDS[system][0]
    submitted = [batch.submit(f"job{number}") for number in range(4)]
    standin.write("home-501", state=RUNNING[submit])
    standin.write("home-503", state={"slurm": "CANCELLED", "pbs": "C", "lsf": "EXIT", "htcondor": "4"}[system])
    batch.cancel(submitted[3:])
    assert standin.read("home-502")["state"] == QUEUED[submit]
    states = {job: listed.state for job, listed in batch.listed(submitted).items()}
    assert states == dict(zip(submitted, ["running", "queued", "ended"], strict=False))
    batch.close()
    eventually(lambda: not (tmp_path / "keys").exists())
    assert not standin.live()


@pytest.mark.parametrize(
    ("system", "keys", "settings", "variables"),
    [
        ("slurm", {"job_extra_directives": ["--clusters=other"]}, {}, {}),
        ("slurm", {}, {}, {"SLURM_CLUSTERS": "other"}),
        ("pbs", {"queue": "short@other"}, {}, {}),
        ("htcondor", {}, {"submit-command-extra": ["-name", "other"], "cancel-command-extra": ["-name", "other"]}, {}),
        ("htcondor", {}, {"submit-command-extra": ["-remote", "other"]}, {}),
    ],
)
def test_jobs_are_listed_and_cancelled_where_they_went(start, standin, monkeypatch, system, keys, settings, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with dask.config.set({f"jobqueue.{system}.{name}": value for name, value in settings.items()}):
        batch = start(system, **keys)
        for unrelated in ("home-501", "home-502"):
            standin.write(unrelated, state=RUNNING[COMMANDS[system][0]])
        submitted = [batch.submit("job1"), batch.submit("job2")]
    assert [listed.state for listed in batch.listed(submitted).values()] == ["queued"] * 2
    batch.cancel(submitted[:1])
    assert standin.live() == ["home-501", "home-502", "other-502"]
    batch.close()  # this one is left to the process that outlives the driver
    eventually(lambda: "other-502" not in standin.live())
    assert standin.live() == ["home-501", "home-502"]


def test_a_job_that_could_not_be_cancelled_is_cancelled_at_the_end(start, standin):
    batch = start("pbs")
    standin.write("faults", cancel=True)
    batch.cancel([batch.submit("job1")])
    assert standin.live()
    standin.write("faults", cancel=False)
    batch.close()
    eventually(lambda: not standin.live())


def test_a_job_whose_submission_is_still_under_way_at_the_end_is_cancelled(start, standin):
    batch = start("slurm")
    standin.write("faults", delay=1)
    with ThreadPoolExecutor() as threads:
        threads.submit(batch.submit, "job1")
        eventually(standin.live)
        batch.close()
    eventually(lambda: not standin.live())


def test_half_a_line_from_a_killed_driver_cancels_no_other_job(tmp_path):
    sent = "echo 501 #end\necho 501 50"
    command = ["sh", "-c", batch_module._CLEANER, "sh", tmp_path / "keys"]
    assert subprocess.run(command, input=sent, capture_output=True, text=True).stdout == "501\n"


@pytest.mark.parametrize(
    ("system", "job", "submissions"),
    [
        ("slurm", {"state": "PENDING", "reason": "QOSMaxWallDurationPerJobLimit"}, 1),
        ("slurm", {"state": "FAILED", "reason": "JobLaunchFailure"}, 3),
        ("pbs", {"state": "Q", "reason": "Can Never Run: Insufficient amount of resource: ncpus (R: 8 A: 4 T: 4)"}, 1),
        ("pbs", {"state": "H", "reason": "job held, too many failed attempts to run"}, 3),
        ("lsf", {"state": "EXIT", "reason": "job killed after reaching LSF memory usage limit"}, 3),
        ("htcondor", {"state": "5", "code": 6, "reason": "Error from slot1@node: Failed to execute '/bin/zsh'"}, 3),
    ],
)
def test_jobs_that_cannot_run_end_the_run_with_the_systems_reason(start, standin, system, job, submissions):
    kept = start(system, workers=dict)
    standin.set_new_jobs(**job)
    with pytest.raises(ridgedist.RunError) as raised:
        eventually(lambda: kept.watch(1) is None)
    assert job["reason"] in str(raised.value)
    assert system == "lsf" or "shared_temp_directory" not in str(raised.value)
    assert len(standin.jobs()) == submissions and not standin.live()


@pytest.mark.parametrize(
    ("system", "job", "note", "warning"),
    [
        ("pbs", {"state": "H", "reason": "Job held by me"}, "held (Job held by me)", ""),
        ("pbs", {"reason": "Not Running: Queue not started"}, "queued (Not Running: Queue not started)", ""),
        ("lsf", {"state": "PSUSP", "reason": "Job was suspended by the user"}, "held", "suspended by the user"),
        ("lsf", {"reason": "Job's requirements not satisfied: 4 hosts;"}, "queued", "not satisfied: 4 hosts"),
        ("htcondor", {"state": "5", "code": 1, "reason": "via condor_hold"}, "held (via condor_hold)", ""),
        ("htcondor", {"analysis": NO_MATCH}, "queued", "0  TARGET.Memory >= RequestMemory\n    No machines matched"),
    ],
)
def test_a_job_that_waits_keeps_its_place_and_shows_why(start, standin, caplog, system, job, note, warning):
    kept = start(system, workers=dict)
    standin.set_new_jobs(**job)
    eventually(lambda: kept.watch(1) == f"1 job {note}" and warning in caplog.text)
    assert standin.live() == ["home-501"]


def test_a_job_that_is_held_in_mid_run_is_replaced_and_its_reason_is_shown(start, standin, caplog):
    workers = {}
    kept = start("htcondor", workers=workers.copy)
    eventually(lambda: kept.watch(1) == "1 job queued")
    with socket.create_server(("127.0.0.1", 0)) as worker:
        workers["job1"] = f"tls://127.0.0.1:{worker.getsockname()[1]}"
        eventually(lambda: kept.watch(1) == "1 job running")
    standin.write("home-501", state="5", code=34, reason="Job has gone over memory limit of 954 megabytes")
    workers.clear()
    eventually(lambda: standin.live() == ["home-502"])
    assert "Job 501 failed" in caplog.text and "over memory limit of 954" in caplog.text


def test_workers_that_join_but_cannot_be_reached_end_the_run_with_advice_on_ports(start, standin):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # and it does not listen
        address = f"tls://127.0.0.1:{closed.getsockname()[1]}"
        kept = start("pbs", workers=lambda: {f"job{number}-0": address for number in range(9)})
        with pytest.raises(ridgedist.RunError, match=f"cannot connect to the worker at {address}.*--worker-port"):
            eventually(lambda: kept.watch(1) is None)
    assert len(standin.jobs()) == 3 and not standin.live()


def test_htcondor_runs_a_prologue_as_the_shell_script_that_it_is(site, standin):
    (site.folder / "setup.sh").write_text("SOURCED=yes\n")
    (shared := site.folder / "it's $(here)").mkdir()
    exports = [f"export {name}={shlex.quote(site.environment[name])}" for name in ("PYTHONPATH", "PACE")]
    prologue = [
        "# A comment",
        "source setup.sh",
        "if [[ $SOURCED ]]; then",
        '    printf "%s\\n" "$(uname)" "$HOME" "$(printenv PATH)" >seen',
        "fi",
    ]
    path = standin.install("htcondor")
    standin.set_new_jobs(runs=True)
    options = site.cluster("htcondor", job_script_prologue=prologue + exports, shared_temp_directory=str(shared))
    site.run(*options, "--replications", 3000, PATH=path, HOME=str(site.folder)).ends()
    assert (site.folder / "seen").read_text().splitlines() == [os.uname().sysname, str(site.folder), path]
    assert_same_bits(ridgedist.load(site.store), 3000)
    eventually(lambda: not standin.live() and not list(shared.iterdir()))


def test_a_system_that_is_not_installed_is_named(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ridgedist.InputError, match="needs bsub, which is not on the PATH"):
        ridgedist.simulate(study(), cluster={"system": "lsf", "host": "127.0.0.1"})
