"""A worst case in batch jobs, against stand-ins for the batch system's commands."""

import shlex
import sys

import xarray as xr

import ridgedist
from tests.cluster.site import study
from tests.cluster.standin import StandIn


def test_both_studies_run_in_jobs_and_give_the_local_bits(site, tmp_path):
    standin = StandIn(tmp_path / "system")
    try:
        path = standin.install("htcondor")
        standin.set_new_jobs(runs=True)
        exports = [f"export {name}={shlex.quote(site.environment[name])}" for name in ("PYTHONPATH", "PACE")]
        cluster = site.cluster("htcondor", job_script_prologue=exports)
        options = "--replications", 20, "--signal-to-noise", 1, 1
        driver = site.start(
            sys.executable, "-m", "ridgedist", "worst-case", "study.toml", *options, *cluster, PATH=path
        )
        driver.ends()
    finally:
        standin.kill_all()
    assert site.pids() and driver.pid not in site.pids()
    local = ridgedist.worst_case(study(), replications=20, signal_to_noise=(1, 1), workers=1)
    xr.testing.assert_equal(xr.load_dataset(site.folder / "study-worst-case" / "summary.zarr"), local)
