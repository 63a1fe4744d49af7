"""Rerunning on a store computes only what is missing, and never mixes or discards results."""

import copy
import json

import numpy as np
import pytest
from click.testing import CliRunner

import ridgedist
from ridgedist.cli import main
from ridgedist.execution import chunk
from ridgedist.experiment import models
from ridgedist.results import growth
from tests.assertions import (
    assert_close,
    assert_close_results,
    assert_equal,
    assert_equal_results,
    assert_identical_results,
)

STUDY = {
    "seed": 3,
    "replications": 5000,
    "estimators": ["OLS", "HKB"],
    "grid": {"n": [20, 150], "rho": 0.9, "sigma2": [1]},
    "models": {"a": {"p": 4}},
    "define": {"mine": {"k": "2 * HKB"}, "child": {"k": "mine + 1"}},
}


def edited(study=STUDY, **changes):
    study = copy.deepcopy(study)
    for key, value in changes.items():
        study[key] = study[key] | value if isinstance(value, dict) else value
    return study


@pytest.fixture
def store(tmp_path):
    ridgedist.simulate(STUDY, tmp_path / "s.zarr")
    return tmp_path / "s.zarr"


@pytest.fixture
def computed(monkeypatch, store):
    """Replications computed since the store was made, by (cell, estimator, measure)."""
    counts, run = {}, chunk.run_chunk

    def counting(work):
        for level in work.cells:
            for estimator in work.analysis.estimators:
                for measure in (each.name for each in work.analysis.measures):
                    key = level.key, estimator.name, measure
                    counts[key] = counts.get(key, 0) + work.stop - work.start
        return run(work)

    monkeypatch.setattr(chunk, "run_chunk", counting)
    return counts


def snapshot(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


def test_a_study_grown_in_steps_equals_one_run_at_once(store, computed):
    steps = [
        {"grid": {"n": [20, 70, 150], "sigma2": [0.5, 1]}},
        {"estimators": ["OLS", "HKB", "LW", "GCV"]},
        {"replications": 5001},
        {"models": {"b": {"p": 3, "errors": {"kind": "t", "df": 5}, "redraw": False}}},
        {"measures": ["bias", "mse_exact", "beats_baseline"]},
        {"replications": 20_000},
    ]
    study = STUDY
    for step in steps:
        study = edited(study, **step)
        grown = ridgedist.simulate(study, store, workers=1)
    was_stored = {(("a", n, 0.9, 1), name, "loss") for n in (20, 150) for name in ("OLS", "HKB", "mine", "child")}
    assert len(computed) == 12 * 6 * 4
    assert computed == {key: 15_000 if key in was_stored else 20_000 for key in computed}
    at_once = ridgedist.simulate(study)
    for results in (grown, ridgedist.load(store).sel(estimator=at_once.estimator.values)):
        assert_close_results(results.drop_vars("ratio_se"), at_once.drop_vars("ratio_se"), rtol=1e-12, atol=1e-15)
        assert_close(results.ratio_se, at_once.ratio_se, rtol=1e-12, atol=1e-15)


def test_the_same_study_again_computes_nothing(store, computed):
    before = ridgedist.load(store)
    retyped = edited(define={"mine": {"k": "2*HKB", "about": "a note"}}, models={"a": {"p": 4.0, "redraw": True}})
    assert_equal(ridgedist.simulate(retyped, store).mse, before.mse)
    assert not computed


def test_asking_for_less_leaves_the_store_whole(store, computed, caplog):
    before = ridgedist.load(store)
    less = {**edited(grid={"n": 150}, replications=100), "define": {}}
    results = ridgedist.simulate(less, store)
    assert not computed
    assert results.mse.shape == (1, 1, 1, 1, 2)
    assert (results.replications == 5000).all()
    assert "5,000 replications, not 100" in caplog.text
    assert_equal_results(ridgedist.load(store), before)


def test_an_estimator_added_at_a_lower_count_catches_up(store):
    results = ridgedist.simulate(edited(estimators=["OLS", "LW"], replications=100), store)
    assert (results.replications == 5000).all()
    assert np.isfinite(results.ratio_se).all()


def test_cells_that_no_run_asked_for_are_empty(store):
    ridgedist.simulate(edited(grid={"n": 50, "rho": 0.5}), store)
    stored = ridgedist.load(store)
    empty = stored.sel(n=50, rho=0.9)
    assert stored.attrs["complete"]
    assert not empty.replications.any() and empty.mse.isnull().all() and not empty.tied_with_best.any()
    assert (stored.replications > 0).sum() == 3 * 4


@pytest.mark.parametrize(
    ("change", "named", "redone"),
    [
        ({"define": {"mine": {"k": "3 * HKB"}}}, r"mine, k was 2 \* HKB and is 3 \* HKB.*child", {"mine", "child"}),
        ({"define": {"HKB": {"k": 1}}}, "estimator HKB", {"HKB", "mine", "child"}),
        (
            {"models": {"a": {"p": 4, "df": "n"}}},
            "models.a, df was not given and is n",
            {"OLS", "HKB", "mine", "child"},
        ),
        ({"seed": 4}, "seed was 3 and is 4", {"OLS", "HKB", "mine", "child"}),
    ],
)
def test_a_change_is_refused_and_overwrite_recomputes_only_that(store, computed, change, named, redone):
    study, before = edited(**change), snapshot(store)
    with pytest.raises(ridgedist.InputError, match=named + ".*--out.*--overwrite"):
        ridgedist.simulate(study, store)
    assert snapshot(store) == before
    results = ridgedist.simulate(study, store, overwrite=True)
    assert {name for _, name, _ in computed} == redone
    assert_identical_results(results, ridgedist.simulate(study))


def test_an_edited_data_file_is_noticed(tmp_path):
    file = tmp_path / "x.csv"
    study = {**STUDY, "grid": {"sigma2": 1}, "models": {"a": {"predictors": {"kind": "file", "path": file}}}}
    file.write_text("u,v\n1,2\n3,5\n4,4\n0,1\n")
    ridgedist.simulate(study, tmp_path / "s.zarr")
    file.write_text("u,v\n1,2\n3,5\n4,4\n0,2\n")
    with pytest.raises(ridgedist.InputError, match="file's numbers changed"):
        ridgedist.simulate(study, tmp_path / "s.zarr")


def test_a_new_baseline_costs_nothing_unless_a_measure_counted_against_the_old(store, computed):
    results = ridgedist.simulate(edited(baseline="HKB"), store)
    assert not computed
    assert (results.ratio.sel(estimator="HKB") == 1).all()
    ridgedist.simulate(edited(baseline="HKB", measures=["beats_baseline"]), store)
    with pytest.raises(ridgedist.InputError, match="baseline was HKB and is OLS"):
        ridgedist.simulate(edited(measures=["beats_baseline"]), store)


def test_the_stored_experiment_reruns_to_the_same_results(tmp_path):
    study = edited(define={"ridge": {"k": [0, 0.5]}}, models={"b": {"p": {"each": [2, 3]}, "difference": 2}})
    first = ridgedist.simulate(study, tmp_path / "s.zarr")
    assert_equal_results(ridgedist.simulate(json.loads(first.attrs["experiment"])), first)


def test_precision_grows_as_it_runs(store):
    study = edited(precision=0.005, replications=10**6)
    ridgedist.simulate(edited(study, estimators=["HKB"], precision=0.01), store)
    assert_close_results(ridgedist.simulate(study, store), ridgedist.simulate(study), rtol=1e-11)


def test_the_stored_experiment_has_the_count_behind_the_results(store):
    for results in (ridgedist.simulate(STUDY, store, replications=100), ridgedist.load(store)):
        assert json.loads(results.attrs["experiment"])["replications"] == results.replications.min() == 5000


def test_prune_leaves_what_a_fresh_run_would_and_computes_nothing(store, computed):
    ridgedist.simulate(edited(measures=["bias"]), store)
    computed.clear()
    less = edited(estimators=["HKB"], grid={"n": [20]})
    ridgedist.simulate(less, store, prune=True)
    assert not computed
    assert_identical_results(ridgedist.load(store), ridgedist.simulate(less))
    assert not (store / "bias").exists()


def test_a_model_that_this_release_draws_differently(store, computed, monkeypatch):
    study = edited(models={"b": {"p": 3}})
    ridgedist.simulate(study, store)
    computed.clear()
    fingerprint = models.fingerprint
    monkeypatch.setattr(models, "fingerprint", lambda model: "new" if model.p == 3 else fingerprint(model))
    with pytest.raises(ridgedist.InputError, match=r"experiment: this release .* draws the data of models.b diff"):
        ridgedist.simulate(study, store)
    ridgedist.simulate(study, store, overwrite=True)
    assert {cell[0] for cell, _, _ in computed} == {"b"}


def test_a_key_that_a_later_release_adds_is_no_difference():
    old = {"p": 4}
    new = {key: value for key, value in models.DEFAULTS.items() if value is not None} | {"p": 5}
    assert growth._model_change("a", old, new, "old") == "in models.a, p was 4 and is 5"


@pytest.mark.parametrize(
    ("option", "lines", "said"),
    [
        ("--prune", "seed = 3", "6 of 8 stored results: n 150; estimator child, mine"),
        ("--overwrite", "seed = 4", "all 8 stored results"),
        ("--overwrite", "seed = 3\ndefine.mine = 1", "2 of 8 stored results: estimator mine"),
    ],
)
def test_what_is_deleted_is_said_also_in_a_dry_run(store, tmp_path, caplog, option, lines, said):
    file, before = tmp_path / "s.toml", snapshot(store)
    file.write_text(f"{lines}\nestimators = ['OLS', 'HKB']\ngrid = {{n = 20, rho = 0.9, sigma2 = 1}}\nmodels.a.p = 4")
    command = ["run", str(file), "--out", str(store), "--replications", "100", option]
    assert CliRunner().invoke(main, [*command, "--dry-run"]).exit_code == 0
    assert f"{option} would delete {said}." in caplog.text and snapshot(store) == before
    assert CliRunner().invoke(main, command).exit_code == 0
    assert f"{option} deletes {said}." in caplog.text


def test_more_replications_do_not_blank_a_variance_that_is_not_asked_for(store):
    study = edited(measures=["bias"])
    ridgedist.simulate(study, store)
    assert "variance" not in ridgedist.simulate(STUDY, store, replications=6000)
    assert_close(ridgedist.load(store).variance, ridgedist.simulate(study, replications=6000).variance, rtol=1e-10)
