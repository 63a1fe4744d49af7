"""What a crash or a user can leave at a store's path."""

import shutil

import pytest
import xarray as xr
from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import ridgedist
from ridgedist.cli import main
from ridgedist.results import contents, journal
from ridgedist.results.status import status
from ridgedist.results.store import Store
from tests.assertions import assert_close_results, assert_identical_results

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
    assert_close_results(grown, ridgedist.simulate(STUDY, replications=600), rtol=1e-12, atol=1e-15)
    assert not store.new.exists() and not store.old.exists()


@pytest.mark.parametrize("moment", ["writing", "between the renames", "after them"])
def test_a_kill_while_publishing(store, caplog, moment):
    before = ridgedist.load(store.path)
    shutil.copytree(store.path, store.old if moment == "after them" else store.new)
    if moment == "writing":
        shutil.rmtree(store.new / "mse")
    elif moment == "between the renames":
        store.path.rename(store.old)
    assert_identical_results(ridgedist.load(store.path), before)
    assert_grows(store)
    assert "computing only what it lacks" in caplog.text


def test_a_reader_never_joins_two_versions(store, monkeypatch, caplog):
    parse = journal.parse

    def overtaken(content):
        monkeypatch.undo()
        ridgedist.simulate(STUDY, store.path, replications=600)
        return parse(content)

    monkeypatch.setattr(journal, "parse", overtaken)
    assert (ridgedist.load(store.path).replications == 600).all()
    assert "damaged" not in caplog.text


@settings(derandomize=True, deadline=None, max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.floats(0, 1, exclude_max=True), st.sampled_from([b"", b"\0" * 64, b"\xff" * 64]))
def test_a_torn_journal_is_an_earlier_one(store, share, garbage):
    data = (store.path / "state" / "journal").read_bytes()

    def records(content):
        return [(cell, each.spans[0].summary.tobytes()) for cell, _, each in journal.parse(content).records]

    kept = records(data[: int(share * len(data))] + garbage)
    assert kept == records(data)[: len(kept)]
    assert len(kept) >= 6 * share - 2


@pytest.mark.filterwarnings("ignore:Object at")
def test_what_the_user_put_in_a_store_stays(store, caplog):
    (store.path / "notes.txt").write_text("mine")
    (store.path / "link").symlink_to("nowhere")
    xr.Dataset({"extra": ("z", [1, 2])}).to_zarr(store.path, mode="a", zarr_format=2)
    store.path.chmod(0o700)
    assert_grows(store)
    assert "damaged" not in caplog.text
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


def test_an_array_that_this_release_does_not_know_is_not_taken_for_the_users(store, monkeypatch):
    build = contents.to_dataset
    with monkeypatch.context() as later_release:
        later_release.setattr(contents, "to_dataset", lambda *args: build(*args).assign(novel=lambda own: own.mse))
        ridgedist.simulate(STUDY, store.path)
    assert (store.path / "novel").exists()
    assert_grows(store)
    assert not (store.path / "novel").exists()


def test_a_path_with_two_colons_is_a_path(tmp_path):
    results = ridgedist.simulate(STUDY, tmp_path / "a::b" / "c::d.zarr")
    assert_identical_results(ridgedist.load(tmp_path / "a::b" / "c::d.zarr"), results)
    assert (tmp_path / "a::b" / "c::d.zarr" / "mse" / ".zarray").exists()


@pytest.mark.parametrize("out", ["loop", "loop/s.zarr"])
def test_a_loop_of_links_is_named(tmp_path, out):
    (tmp_path / "loop").symlink_to("loop")
    for use in (ridgedist.load, status, lambda path: ridgedist.simulate(STUDY, path)):
        with pytest.raises(ridgedist.InputError, match="symbolic links form a loop"):
            use(tmp_path / out)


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
