"""What a crash or a user can leave at a store's path."""

import os
import shutil

import pytest
import xarray as xr
from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import ridgedist
from ridgedist.cli import main
from ridgedist.results import journal
from ridgedist.results.status import status
from ridgedist.results.store import Store

STUDY = {
    "replications": 500,
    "estimators": ["OLS", "HKB"],
    "grid": {"n": [10, 20, 30], "rho": 0.9, "sigma2": 1},
    "models": {"a": {"p": 3}, "b": {"p": 2}},
}


@pytest.fixture
def store(tmp_path):
    ridgedist.simulate(STUDY, tmp_path / "s.zarr")
    return Store(tmp_path / "s.zarr")


def assert_grows(store):
    grown = ridgedist.simulate(STUDY, store.path, replications=600)
    xr.testing.assert_allclose(grown, ridgedist.simulate(STUDY, replications=600), rtol=1e-12, atol=1e-15)
    assert not store.new.exists() and not store.old.exists()


@pytest.mark.parametrize("moment", ["writing", "between the renames", "after them"])
def test_a_kill_while_publishing(store, caplog, moment):
    before = ridgedist.load(store.path)
    shutil.copytree(store.path, store.old if moment == "after them" else store.new)
    if moment == "writing":
        shutil.rmtree(store.new / "mse")
    elif moment == "between the renames":
        store.path.rename(store.old)
    xr.testing.assert_identical(ridgedist.load(store.path), before)
    assert_grows(store)
    assert "computing only what it lacks" in caplog.text


def test_a_reader_never_joins_two_versions(store, monkeypatch):
    read = xr.Dataset.load

    def overtaken(results):
        monkeypatch.undo()
        results.replications.load()
        ridgedist.simulate(STUDY, store.path, replications=600)
        return read(results)

    monkeypatch.setattr(xr.Dataset, "load", overtaken)
    assert (ridgedist.load(store.path).replications == 600).all()


@settings(derandomize=True, deadline=None, max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.floats(0, 1, exclude_max=True), st.sampled_from([b"", b"\0" * 64, b"\xff" * 64]))
def test_a_torn_journal_is_an_earlier_one(store, tmp_path, share, garbage):
    whole = store.path / "state" / "journal"
    data = whole.read_bytes()
    (tmp_path / "torn").write_bytes(data[: int(share * len(data))] + garbage)

    def records(state):
        return (
            [
                (cell, accumulator.replications_done, accumulator.spans[0].summary.tobytes())
                for cell, _, accumulator in state[1]
            ]
            if state
            else []
        )

    kept = records(journal.read(tmp_path / "torn"))
    assert kept == records(journal.read(whole))[: len(kept)]
    assert len(kept) >= 6 * share - 2


@pytest.mark.parametrize("emptied", ["mse/0.0.0.0.0", ".zattrs"])
def test_the_journal_mends_files_that_a_power_cut_has_emptied(store, caplog, emptied):
    before = ridgedist.load(store.path)
    os.truncate(store.path / emptied, 0)
    if emptied != ".zattrs":
        with pytest.raises(ridgedist.InputError, match=r"damaged.*Run its study again"):
            ridgedist.load(store.path)
    ridgedist.simulate(STUDY, store.path)
    assert "nothing is left to compute" in caplog.text
    xr.testing.assert_identical(ridgedist.load(store.path), before)


def test_a_lost_array_is_not_read_as_blanks(store):
    (store.path / "failed/0.0.0.0.0").unlink()
    with pytest.raises(ridgedist.InputError, match=r"damaged \(failed is missing"):
        ridgedist.load(store.path)


@pytest.mark.filterwarnings("ignore:Object at")
def test_what_the_user_put_in_a_store_stays(store):
    (store.path / "notes.txt").write_text("mine")
    (store.path / "link").symlink_to("nowhere")
    xr.Dataset({"extra": ("z", [1, 2])}).to_zarr(store.path, mode="a", zarr_format=2)
    store.path.chmod(0o700)
    assert_grows(store)
    assert (store.path / "notes.txt").read_text() == "mine"
    assert (store.path / "link").is_symlink() and (store.path / "extra" / "0").exists()
    assert store.path.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("out", ["folder", "folder/thesis.tex", "folder/thesis.tex/s.zarr", "."])
def test_what_is_no_store_is_never_replaced(tmp_path, monkeypatch, out):
    monkeypatch.chdir(tmp_path)
    thesis = tmp_path / "folder" / "thesis.tex"
    thesis.parent.mkdir()
    thesis.write_text("mine")
    with pytest.raises(ridgedist.InputError, match="--out"):
        ridgedist.simulate(STUDY, out, overwrite=True)
    assert sorted(tmp_path.rglob("*")) == [thesis.parent, thesis]
    assert thesis.read_text() == "mine"


def test_status(store, tmp_path):
    assert CliRunner().invoke(main, ["status", str(store.path)]).output.splitlines() == [
        f"{store.path}: complete.",
        "Cells:         6 of 6 done",
        "Replications:  3,000 of 3,000 over all cells",
        "Estimators:    2",
        "  a: 3 of 3 cells",
        "  b: 3 of 3 cells",
    ]
    absent = CliRunner().invoke(main, ["status", str(tmp_path / "new.zarr")])
    assert (absent.exit_code, "there is no such store" in absent.output) == (2, True)
    with Store(tmp_path / "new.zarr").locked():
        assert "a run has just begun" in status(tmp_path / "new.zarr")
