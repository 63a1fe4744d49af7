"""Cluster files, and the job scripts that come of them."""

import re
import signal
import sys
import tomllib

import dask.config
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import ridgedist
from ridgedist.cli import main
from ridgedist.execution.cluster.clusterfile import read_cluster
from ridgedist.execution.cluster.launch import job_script
from ridgedist.execution.cluster.sizing import jobs_wanted, task_seconds, tasks_in_flight
from ridgedist.execution.schedulers import Placement
from tests.cluster.site import HERE

ROOT = HERE.parents[1]
SLURM = {"system": "slurm", "host": "127.0.0.1"}
DIRECTIVES = {
    "slurm": ["#SBATCH --cpus-per-task=8", "#SBATCH -t 01:00:00", "#SBATCH -p short", "#SBATCH --constraint=skylake"],
    "pbs": ["#PBS -l nodes=1:ppn=8,mem=8gb", "#PBS -l walltime=01:00:00", "#PBS -A my-project"],
    "sge": ["#$ -pe smp 8", "#$ -l h_rt=01:00:00", "#$ -P my-project"],
    "lsf": ["#BSUB -n 8", "#BSUB -W 01:00", '#BSUB -P "my-project"'],
    "htcondor": ["MY.DaskWorkerCores = 1", "accounting_group = my-project"],
}


@pytest.mark.parametrize("system", DIRECTIVES)
def test_shipped_files_work_with_their_suggestions_too(system):
    text = (ROOT / "cluster" / f"{system}.toml").read_text()
    assert read_cluster(tomllib.loads(text)).system == system
    suggested = tomllib.loads(re.sub(r"(?m)^# (\w+ = )", r"\1", text)) | {"interface": None, "host": "127.0.0.1"}
    script = job_script(read_cluster(suggested))
    assert set(DIRECTIVES[system]) <= set(script.splitlines())
    assert " tls://127.0.0.1:" in script and "--tls-key" in script


def test_a_dry_run_tells_the_size_of_what_is_missing_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.toml").write_text('system = "pbs"\nhost = "127.0.0.1"\njobs = 7\ncores = 4\n')
    study = str(ROOT / "experiments" / "study.toml")
    said = CliRunner().invoke(main, ["run", study, "--cluster", "c.toml", "--replications", "1e10", "--dry-run"]).output
    assert said.startswith("#!/usr/bin/env bash") and "Jobs:      7 of 4 cores" in said
    tasks = int(re.search(r"Tasks: +about ([\d,]+) on a cluster, of 1.0 s each", said)[1].replace(",", ""))
    number, unit = re.search(r"CPU time: +about ([\d.]+) (min|h|d)", said).groups()
    assert tasks == pytest.approx(float(number) * {"min": 60, "h": 3600, "d": 86400}[unit], rel=0.06)
    assert [path.name for path in tmp_path.iterdir()] == ["c.toml"]
    ridgedist.simulate(study, "study.zarr")
    assert "Tasks:     0, as study.zarr has it all" in CliRunner().invoke(main, ["run", study, "--dry-run"]).output


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"system": None}, "system is missing"),
        ({"system": "slrum"}, "system: .*Did you mean 'slurm'"),
        ({"core": 4}, "Did you mean 'cores'"),
        ({"cores": 0}, "cores: expected a whole number"),
        ({"jobs": 10**9}, "jobs: expected a whole number from 1 to 10,000"),
        ({"memory": 4000}, "memory: expected a size with its unit"),
        ({"memory": "1GB", "cores": 8}, "memory: it is for the whole job"),
        ({"walltime": "1:30"}, "walltime: expected"),
        ({"walltime": 90}, "walltime: expected"),
        ({"queue": "a\n#SBATCH -N 9"}, "queue: expected one line"),
        ({"disk": "1GB"}, "disk: slurm has no such setting"),
        ({"interface": "lo"}, "host and interface"),
        ({"host": None, "interface": "absent0"}, "interface: .*absent0"),
        ({"system": "sge", "cores": 2}, "cores: each job would run 2 workers.* for 1.*-pe smp 2"),
        ({"system": "sge", "cores": 8, "job_extra_directives": ["-pe smp 4-8"]}, "ask sge for 4"),
        ({"system": "pbs", "cores": 8, "resource_spec": "nodes=1:ppn=4"}, "ask pbs for 4"),
        ({"system": "pbs", "cores": 8, "resource_spec": "mem=8gb"}, "ask pbs for 1"),
        ({"system": "pbs", "memory": "4GB", "resource_spec": "nodes=1"}, "memory: resource_spec"),
        ({"system": "lsf", "cores": 8, "job_extra_directives": ["-n 2"]}, "ask lsf for 2"),
        ({"system": "htcondor", "cores": 8, "job_extra_directives": ["RequestCpus = 2"]}, "ask htcondor for 2"),
        ({"cores": 8, "job_extra_directives": ["-c 2"]}, "ask slurm for 2"),
        ({"job_script_prologue": ["#SBATCH --qos=low"]}, "Move it to job_extra_directives"),
        ({"shebang": "#!/bin/tcsh"}, "shebang: expected the path of bash"),
        ({"system": "htcondor", "job_extra_directives": ["-x"]}, "name = value"),
    ],
)
def test_bad_files(keys, message):
    with pytest.raises(ridgedist.InputError, match=message):
        job_script(read_cluster(SLURM | keys))


@pytest.mark.parametrize(
    ("keys", "settings", "present", "absent"),
    [
        ({"system": "sge", "cores": 4, "job_extra_directives": ["-pe smp 4"]}, {}, "#$ -l mem_free=512M", "h_vmem"),
        ({"system": "sge", "resource_spec": "h_vmem=4G"}, {}, "#$ -l h_vmem=4G", "mem_free"),
        ({"system": "slurm"}, {"job-mem": "100M"}, "--mem=2048M", "100M"),
        ({"system": "slurm", "cores": 4}, {"job-cpu": 1}, "--cpus-per-task=4", "--cpus-per-task=1"),
        ({"system": "slurm", "cores": 4, "job_directives_skip": ["--cpus", "--mem="]}, {}, "--nworkers 4", "--cpus"),
        ({"system": "lsf"}, {"mem": 10**6, "lsf-units": "mb"}, "#BSUB -M 2148", "-M 1\n"),
        ({"system": "pbs"}, {"worker-extra-args": ["--worker-port 9000:9100"]}, " --worker-port 9000:9100 ", "9200"),
        ({"system": "pbs", "worker_extra_args": ["--worker-port", 9200]}, {}, " --worker-port 9200 ", "9000"),
        ({"system": "htcondor"}, {"scheduler-options": {"port": 8786}}, "tls://127.0.0.1:8786 ", "PORT"),
    ],
)
def test_the_script_asks_for_what_the_file_and_the_site_say(keys, settings, present, absent):
    with dask.config.set({f"jobqueue.{keys['system']}.{name}": value for name, value in settings.items()}):
        script = job_script(read_cluster(SLURM | {"memory": "2GiB"} | keys))
    assert present in script and absent not in script


def test_values_as_people_write_them(tmp_path):
    file = tmp_path / "c.toml"
    text = 'system = "Slurm"\r\nwalltime = 01:30:00\r\nmemory = "4 gb"\r\naccount = 123\r\ncores = 2.0\r\n'
    file.write_text(text + 'job_extra_directives = "#SBATCH --qos=low"', encoding="utf-8-sig")
    clean = {"walltime": "90min", "memory": "4G", "account": "123", "cores": 2, "job_extra_directives": ["--qos=low"]}
    assert read_cluster(file) == read_cluster({"system": "slurm"} | clean)
    assert (read_cluster(file).walltime, read_cluster(file).memory) == (5400, 4 * 10**9)
    assert read_cluster(SLURM | {"walltime": "1-12:00:00"}).walltime == 36 * 3600


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 5000), st.integers(1, 128), st.floats(0, 1e9))
def test_no_more_is_asked_for_than_workers_allows_or_one_driver_can_feed(workers, cores, seconds):
    cluster = Placement(workers=workers, cluster=SLURM | {"cores": cores}).batch_cluster()
    assert workers - cores < cluster.jobs * cluster.cores <= workers
    assert 1 <= jobs_wanted(cluster, seconds) <= cluster.jobs
    assert workers / task_seconds(workers) <= 100.001 and tasks_in_flight(workers) >= 3 * workers


def test_dask_jobqueue_does_not_take_over_ctrl_c(site):
    script = "import signal, ridgedist.execution.cluster.script; print(signal.getsignal(signal.SIGINT))"
    assert "lambda" not in site.start(sys.executable, "-c", script).ends()
    in_thread = "import concurrent.futures as f; f.ThreadPoolExecutor().submit(__import__, %r).result()"
    site.start(sys.executable, "-c", in_thread % "ridgedist.execution.cluster.script").ends()
    assert getattr(signal.getsignal(signal.SIGINT), "__module__", "") != "dask_jobqueue.runner"
