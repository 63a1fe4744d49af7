"""A store of format 1, kept as it was written, opens whole and grows into what a fresh run gives."""

import json

import pytest
import xarray as xr
import zarr

import ridgedist
from ridgedist import report
from tests.assertions import assert_close_results, assert_identical_results
from tests.durability.damage import format_1


@pytest.fixture
def store(tmp_path):
    return format_1(tmp_path / "old.zarr")


def test_it_opens(store, caplog):
    results = ridgedist.load(store)
    assert results.mse.shape == (4, 1, 1, 2, 4) and (results.replications == 100).all()
    assert "mine" in report.table(results, measure="ratio")
    assert not caplog.text


def test_it_grows(store):
    """This fails if what a seed draws has changed, or a fingerprint has."""
    study = json.loads(ridgedist.load(store).experiment)
    study["estimators"].append("LW")
    del study["models"]["fixed"]  # releases differ in how they draw a fixed X
    before = ridgedist.load(store).mse.sel(model="fixed")
    grown, fresh = ridgedist.simulate(study, store, 300), ridgedist.simulate(study, replications=300)
    assert grown.mse.notnull().all()
    assert_close_results(grown, fresh, rtol=1e-5)  # a search gives six digits, and CPUs differ in rounding
    stored = xr.open_zarr(store)
    assert stored.format_version == 2
    assert (stored.mse.sel(model="fixed", estimator=before.estimator).values == before.values).all()


def test_its_verdicts_are_not_taken_from_its_arrays(store, caplog):
    truth = ridgedist.load(store)
    flags = zarr.open_array(store / "tied_with_best", mode="r+")
    flags[...] = ~truth.tied_with_best.values
    assert_identical_results(ridgedist.load(store), truth)
    assert not caplog.text
