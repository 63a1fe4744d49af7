"""Damage to a store is named, gives no wrong number, and costs no result that is still in one of its files."""

import json
import os
import shutil

import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner

import ridgedist
from ridgedist.cli import main
from ridgedist.results import arrays, journal
from tests.assertions import assert_identical_results
from tests.durability.damage import STUDY, VERDICTS, assert_same, format_1, trial

PART = STUDY | {"grid": STUDY["grid"] | {"n": 10}, "models": {"a": {"p": 3}}}


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    path = tmp_path_factory.mktemp("sound") / "s.zarr"
    ridgedist.simulate(STUDY, path)
    return path


@pytest.fixture
def store(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "s.zarr")


@pytest.fixture
def old(tmp_path):
    return format_1(tmp_path / "old.zarr")


def flip(file, place, bit=16):
    data = bytearray(file.read_bytes())
    data[place] ^= bit
    file.write_bytes(data)


@pytest.mark.parametrize("seed", range(4))
def test_random_damage(sound, old, tmp_path, seed):
    file, is_named = trial([sound, old][seed % 2], tmp_path / "spoilt.zarr", seed)
    assert is_named, file


def test_every_file_is_checked(store):
    files = [path for path in store.rglob("*") if path.is_file() and path.parent.name in ("s.zarr", "state", "mse")]
    assert len(files) == 8
    for file in files:
        whole = file.read_bytes()
        flip(file, len(whole) // 2)
        said = CliRunner().invoke(main, ["status", str(store)]).output
        assert f"damaged, in {file.relative_to(store)}." in said
        file.write_bytes(whole)


def test_a_flipped_bit_in_an_array_without_checksums(old, caplog):
    truth = ridgedist.load(old)
    assert not caplog.text
    flip(old / "mse" / "0.0.0.0.0", 16, bit=1)  # the last bit of the first number
    assert_identical_results(ridgedist.load(old), truth)
    assert "damaged, in mse." in caplog.text


def test_the_records_after_a_damaged_one_are_read(store):
    data = bytearray((store / "state" / "journal").read_bytes())
    whole = journal.parse(bytes(data)).records
    data[len(data) // 2] ^= 1
    found = journal.parse(bytes(data))
    assert found.is_damaged and len(found.records) == len(whole) - 1
    assert found.records[-1][:2] == whole[-1][:2]


@pytest.mark.parametrize(("ending", "is_damage"), [("cut", False), ("zeros", False), ("flip", True), ("length", True)])
def test_only_a_checkpoint_that_is_cut_short_is_no_damage(store, caplog, ending, is_damage):
    file = store / "state" / "journal"
    size = file.stat().st_size
    journal.append(file, journal.parse(file.read_bytes()).records[:1])
    if ending == "cut":
        os.truncate(file, size + 40)
    elif ending == "zeros":
        file.write_bytes(file.read_bytes()[:size] + bytes(500))
    else:
        flip(file, -1 if ending == "flip" else size + 2)
    assert (ridgedist.load(store).replications == 300).all()
    assert ("damaged" in caplog.text) == is_damage


def test_a_smaller_study_leaves_all_the_results_of_a_cut_journal(sound, store, caplog):
    truth, file = ridgedist.load(sound), store / "state" / "journal"
    os.truncate(file, file.stat().st_size // 4)
    ridgedist.simulate(PART, store)
    assert "damaged, in state/journal" in caplog.text
    assert_same(ridgedist.load(store), truth)
    assert_same(xr.open_zarr(store).load(), truth)
    assert "results are lost, but not the values" in caplog.text
    grown = ridgedist.simulate(STUDY, store, replications=400)
    assert_same(grown, ridgedist.simulate(STUDY, replications=400))


def test_salvaged_results_are_not_compared_with_newer_ones(sound, store):
    truth = ridgedist.load(sound)
    (store / "state" / "journal").unlink()
    ridgedist.simulate(PART | {"estimators": ["OLS"]}, store, replications=400)
    results = ridgedist.load(store)
    assert_same(results.sel(n=20), truth.sel(n=20))
    mixed = results.sel(model="a", n=10)
    assert (mixed.replications == [400, 300, 300]).all() and not mixed.tied_with_best.any()
    assert (mixed.ratio == mixed.mse / mixed.mse.sel(estimator="OLS")).all()


def test_overwrite_and_prune_delete_salvaged_results_too(store, caplog):
    (store / "state" / "journal").unlink()
    ridgedist.simulate(PART | {"models": {"a": {"p": 2}}}, store, overwrite=True)
    assert "--overwrite deletes 12 of 24 stored results: model a" in caplog.text
    assert ridgedist.load(store).mse.sel(model="a", n=20).isnull().all()
    ridgedist.simulate(PART | {"models": {"b": {"p": 2}}}, store, prune=True)
    assert "--prune deletes 12 of 18 stored results: model a; n 20" in caplog.text


def test_an_old_journal_that_is_cut_between_two_records(old, caplog):
    truth, file = ridgedist.load(old), old / "state" / "journal"
    os.truncate(file, journal.parse(file.read_bytes()[:-5000]).end)
    assert_same(ridgedist.load(old), truth, but=VERDICTS)
    assert "damaged, in state/journal." in caplog.text


def test_an_old_store_without_its_journal(old, caplog):
    truth = ridgedist.load(old)
    study = json.loads(truth.experiment)
    (old / "state" / "journal").unlink()
    assert_same(ridgedist.load(old), truth, but=VERDICTS)
    with pytest.raises(ridgedist.InputError, match=r"no longer describes t, fixed, partial.*--prune"):
        ridgedist.simulate(study | {"models": {"plain": {"p": 3}}}, old)
    with pytest.raises(ridgedist.InputError, match=r"experiment: the damage hides whether models.fixed had the same"):
        ridgedist.simulate(study, old)
    assert_same(ridgedist.simulate(study, old, overwrite=True), ridgedist.simulate(study))


def test_a_store_with_nothing_intact_is_left_alone(old):
    (old / "state" / "journal").unlink()
    os.truncate(old / "mse" / "0.0.0.0.0", 30)
    for use in (ridgedist.load, lambda path: ridgedist.simulate(STUDY, path, overwrite=True)):
        with pytest.raises(ridgedist.InputError, match="damaged, in state/journal, mse, and none"):
            use(old)


def test_a_finite_mean_that_is_now_known_to_be_infinite_is_no_damage():
    today = ridgedist.simulate(STUDY | {"grid": STUDY["grid"] | {"n": [4, 20]}})
    assert np.isinf(today.mse).any()
    finite = today.map(lambda values: values.where(np.isfinite(values), 7) if values.dtype == float else values)
    stored = today.assign({name: finite[name] for name in ("mse", "mse_se", "ratio", "ratio_se")})
    assert arrays.differing(stored, today) == []
    assert arrays.differing(stored.assign(mse=stored.mse * 2), today) == ["mse"]
