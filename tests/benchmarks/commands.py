"""Whole commands, start-up included, against a script that does the same with batched NumPy or scikit-learn.

`python -m tests.benchmarks.commands` prints the figures that are no ratio of times.
"""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import tomli_w

from ridgedist.estimators.catalogue import entries
from tests.benchmarks import scaling
from tests.benchmarks.simulation import EXPERIMENTS, paper, shipped, study
from tests.benchmarks.timing import Wall, user_environment

NUMPY = """
import sys, ridgedist
from tests.benchmarks import batched
study = ridgedist.Experiment.load(sys.argv[1])
for design, levels in study.designs:
    for level in levels:
        print(level.key, batched.cell(design, level, study.replications))
"""
SKLEARN = """
import sys, numpy, pandas
from sklearn.linear_model import RidgeCV
data = pandas.read_csv(sys.argv[1])
print(RidgeCV(numpy.geomspace(1e-3, 1e6, 100)).fit(data.drop(columns="y"), data.y).coef_)
"""


def python(folder, *arguments, **variables):
    """In a new directory, so that no store is there to be resumed."""
    environment = user_environment(Path(folder, "bytecode")) | {"PYTHONPATH": str(EXPERIMENTS.parent)} | variables
    with tempfile.TemporaryDirectory(dir=folder) as here:
        subprocess.run([sys.executable, *arguments], cwd=here, env=environment, check=True, capture_output=True)


def twenty_rules():
    names = [each.name for each in entries(8) if not each.oracle and "search" not in each.inputs][:20]
    grid = {"n": [20, 50, 100], "rho": [0.8, 0.9, 0.99], "sigma2": 1}
    return {"seed": 1, "estimators": names, "grid": grid, "models": {"eight": {"p": 8}}}


def cases(quick=False):
    with tempfile.TemporaryDirectory() as folder:

        def timed(*arguments):
            return Wall(partial(python, folder, *arguments))

        yield "--help", timed("-m", "ridgedist", "--help")
        yield "init", timed("-m", "ridgedist", "init", "study.toml")
        yield "estimators", timed("-m", "ridgedist", "estimators")
        yield "check, the first paper", timed("-m", "ridgedist", "check", EXPERIMENTS / "iguernane2016.toml")
        yield "roozbeh", timed("-m", "ridgedist", "roozbeh")
        file = Path(folder, "study.toml")
        file.write_text(
            tomli_w.dumps(
                twenty_rules() | ({"grid": {"n": 20, "rho": 0.9, "sigma2": 1}, "replications": 32} if quick else {})
            )
        )
        yield "worst-case, 20 rules at p = 8, 9 pairs of n and rho", timed("-m", "ridgedist", "worst-case", file)
        for name, experiment in {"the first paper": paper(), "one cell of 1,000": study(1000)}.items():
            file.write_text(tomli_w.dumps(experiment | ({"replications": 32} if quick else {})))
            script, imports = timed("-c", NUMPY, file), timed("-c", "import numba, xarray, zarr, dask")
            yield f"run, {name}", timed("-m", "ridgedist.run", file), "a NumPy script", script, "imports", imports
        python(folder, "-m", "ridgedist.run", file, "--out", store := Path(folder, "study.zarr"))
        yield "status", timed("-m", "ridgedist", "status", store)
        for n, p in [(200, 8)] if quick else [(200, 8), (100_000, 50)]:
            data, names = Path(folder, "data.csv"), ",".join(["y", *(f"x{j}" for j in range(p))])
            np.savetxt(data, np.random.default_rng(0).normal(size=(n, p + 1)), "%.6f", ",", header=names, comments="")
            ours = timed("-m", "ridgedist", "fit", data, "--response", "y", "--estimators", "LOOCV")
            yield f"fit, LOOCV, {n:,} by {p}", ours, "pandas and RidgeCV", timed("-c", SKLEARN, data)


def figures():
    with scaling.scratch() as site:
        yield f"the first paper: {scaling.command(site, paper())[2]:.0f} MB"
        wide = shipped("roozbeh", replications=64, grid={"n": 10**6, "sigma2": 4})
        yield f"the second paper at n = 1,000,000: {scaling.command(site, wide)[2]:.0f} MB"
    with tempfile.TemporaryDirectory() as folder:
        times, arguments = [], ("-m", "ridgedist.run", EXPERIMENTS / "iguernane2016.toml")
        for cache in ("first", "second", "second"):  # the very first run also writes bytecode
            began = time.perf_counter()
            python(folder, *arguments, NUMBA_CACHE_DIR=str(Path(folder, cache)))
            times.append(time.perf_counter() - began)
        yield f"compiling adds {times[1] - times[2]:.1f} s to the first run"


if __name__ == "__main__":
    print(*figures(), sep="\n")
