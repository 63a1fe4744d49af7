"""The task graphs of a run, and the lazy Dataset on them."""

import dask
import numpy as np
import pytest
import xarray as xr
from dask.callbacks import Callback

import ridgedist
from ridgedist.execution import chunk, lazy
from ridgedist.execution.driver import Driver
from ridgedist.results.ledger import Ledger


def hkb(s):
    return s.p * s.s2 / (s.alpha**2).sum(axis=0)


STUDY = {
    "replications": 3000,
    "estimators": ["OLS", "HKB"],
    "grid": {"n": [12, 30], "rho": [0.5, 0.9], "sigma2": [1, 9]},
    "models": {"a": {"p": 3}, "b": {"p": 5}},
}
ONE = STUDY | {"grid": {"n": 30, "rho": 0.9, "sigma2": 1}, "models": {"a": {"p": 3}}}
NORMAL = {"kind": "normal", "covariance": [[1, 0.5], [0.5, 1]]}
MEDIANS = ["median_loss", "geometric_mean_loss"]
RIVALS = ["OLS", "HKB", "HK", "GM", "MED", "AM", "GCV"]  # whose order depends on the criterion
FUNCTIONS = {"mine": hkb, "rows": lambda x, y: x.T @ y / len(y)}
CASES = {
    "measures": STUDY | {"measures": ["bias", "beats_baseline"]},
    "long": ONE | {"replications": 200_001},
    "precision": STUDY | {"precision": 0.02, "replications": 70_000},
    "functions": STUDY | {"define": FUNCTIONS, "precision": 0.04, "replications": 2500, "models": {"a": {"p": 3}}},
    "no rho": STUDY | {"grid": {"n": 9, "sigma2": [1, 2]}, "models": {"a": {"p": 2, "predictors": NORMAL}}},
    "rho unused": STUDY | {"models": {"a": {"p": 2, "predictors": NORMAL}}},
    "an infinite MSE in some cells": STUDY
    | {"grid": {"n": [6, 30], "rho": 0.5, "sigma2": 1}, "measures": MEDIANS, "estimators": RIVALS},
}


@pytest.fixture
def ran(monkeypatch):
    """The replications that have been run, by cell."""
    counts, run = {}, chunk.run_chunk

    def counting(work):
        for cell in work.cells:
            counts[cell.key] = counts.get(cell.key, 0) + work.stop - work.start
        return run(work)

    monkeypatch.setattr(chunk, "run_chunk", counting)
    return counts


def assert_identical(found, expected):
    assert expected.replications.min() > 0 and expected.mse.notnull().all()
    xr.testing.assert_identical(found, expected)
    assert dict(found.dtypes) == dict(expected.dtypes)


@pytest.mark.parametrize("study", CASES.values(), ids=CASES)
def test_computed_it_is_identical_to_a_run(monkeypatch, study):
    monkeypatch.setattr(lazy, "_TASK_SECONDS", 0.003)
    results = ridgedist.simulate(study, compute=False)
    assert all(dask.is_dask_collection(each) for each in results.data_vars.values())
    assert_identical(results.compute(), ridgedist.simulate(study))


def test_quick_cells_of_a_large_grid_share_tasks(monkeypatch):
    monkeypatch.setattr(lazy, "_SMALL_GRID", 4)
    study = ONE | {"replications": 40, "grid": {"n": [9, 10, 11, 12, 13], "rho": np.arange(7) / 10, "sigma2": 1}}
    results = ridgedist.simulate(study, compute=False)
    assert results.mse.data.npartitions == 5
    assert_identical(results.compute(), ridgedist.simulate(study))


@pytest.mark.parametrize("name", ["measures", "precision"])
def test_a_selection_runs_only_its_cells_and_no_further_than_a_run(ran, name):
    where = {"model": "b", "n": 30, "rho": 0.9}
    results = ridgedist.simulate(CASES[name], compute=False).sel(where)
    assert not ran
    results = results.compute(scheduler="sync")
    assert ran == {("b", 30, 0.9, sigma2): results.requested.sel(sigma2=sigma2).max() for sigma2 in (1, 9)}
    assert len(set(ran.values())) == (2 if name == "precision" else 1)
    assert_identical(results, ridgedist.simulate(CASES[name]).sel(where))


def test_tasks_keep_their_names_when_dask_optimises():
    keys = []
    with Callback(pretask=lambda key, *_: keys.append(key)):
        ridgedist.simulate(STUDY, compute=False).mse.sel(model="a", n=12, rho=0.5).compute()
    (key,) = (key for key in keys if key[0].startswith("chunk-"))
    assert key[1:3] == ("model=a, n=12, rho=0.5, sigma2=1.0 to 9.0", "replications 0-3000")


def test_a_run_merges_a_cells_chunks_in_a_task():
    experiment = ridgedist.Experiment.load(ONE, 10**6)
    block, graph = experiment.designs[0][0].block, Driver(experiment, Ledger()).take(1e-9, 3)
    *chunks, merge = graph.tasks
    assert [key[1:3] for key in chunks] == [
        ("model=a, n=30, rho=0.9, sigma2=1.0", f"replications {i * block}-{(i + 1) * block}") for i in range(3)
    ]
    assert merge == graph.output and graph.tasks[merge].dependencies == set(chunks)
    (outcome,) = dask.get(graph.tasks, merge)
    assert [span[:2] for span in outcome.stacks[0]] == [(0, 2 * block), (2 * block, 3 * block)]


@pytest.mark.parametrize("option", [{"out": "s.zarr"}, {"prune": True}, {"workers": 2}, {"cluster": "slurm.toml"}])
def test_options_of_a_run_are_refused(option):
    with pytest.raises(ridgedist.InputError, match=f"compute=False .*{next(iter(option))}"):
        ridgedist.simulate(ONE, compute=False, **option)


def test_a_run_that_stops_just_after_a_check_of_the_precision_goes_on():
    experiment, ledger = ridgedist.Experiment.load(ONE | {"precision": 0.001}), Ledger()
    driver = Driver(experiment, ledger)
    graph = driver.take(1)
    driver.give(dask.get(graph.tasks, graph.output))
    assert Driver(experiment, ledger).take(1).output[2] == "replications 1000-2000"
