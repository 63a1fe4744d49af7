"""A built wheel works away from the checkout, and its store opens without ridgedist."""

import os
import subprocess
import sys
import zipfile
from configparser import ConfigParser
from pathlib import Path

ROOT = Path(__file__).parents[1]

WITHOUT_RIDGEDIST = """
import sys
sys.modules["ridgedist"] = None  # importing it now fails
import warnings, xarray, zarr, dask.array
warnings.simplefilter("error")
results = xarray.open_zarr("study.zarr").load()
assert results.mse.dims == ("model", "n", "rho", "sigma2", "estimator")
assert (results.mse.sel(model="five", estimator="mine") > 0).all() and results.complete
assert results.heavy_tail.dtype == bool and results.replications.dtype == int
assert all(variable.long_name for variable in results.data_vars.values())
"""


def test_a_wheel_runs_a_study_whose_store_needs_only_xarray(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        done = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    scripts = ConfigParser()
    scripts.read(next(site.glob("*.dist-info/entry_points.txt")))
    module, function = scripts["console_scripts"]["ridgedist"].split(":")
    command = f"import {module} as m; assert m.__file__.startswith({str(site)!r}); m.{function}()"
    python("-c", command, "init", "study.toml")
    python("-c", command, "init", "slurm")
    assert "Ranking over 24 cells" in python("-m", "ridgedist.run", "study.toml")
    python("-c", command, "report", "study.zarr", "-o", "report.html")
    python("-c", WITHOUT_RIDGEDIST)
