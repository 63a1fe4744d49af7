"""Measures that a user writes as formulas, and what a study gives where its MSE can be infinite."""

import numpy as np
import pytest

import ridgedist
from ridgedist import report
from ridgedist.errors import InputError
from ridgedist.results.checksums import CHECKSUMS, JOURNAL
from tests.assertions import assert_below, assert_close, assert_equal, assert_identical_results

OWN = {"l1": {"formula": "sum(abs(error))", "about": "absolute error"}, "wrong_sign": "estimate * true_beta < 0"}


def study(model=(), **keys):
    models = {"m": {"p": 3, "coefficients": [1, -0.2, 0]} | dict(model)}
    grid = {"n": 12, "rho": 0.9, "sigma2": 2}
    return {"replications": 16, "estimators": ["OLS", "HKB"], "measure": OWN, "grid": grid, "models": models} | keys


def test_formulas_agree_with_a_plain_calculation():
    experiment = study(estimators=[], define={"r": {"k": 2}}, measure=OWN | {"trace": "sum(shrink) + k * sigma2"})
    plain = []
    for x, y, beta in (ridgedist.replay(experiment, i) for i in range(16)):
        weights = np.linalg.solve(x.T @ x + 2 * np.eye(3), x.T)
        plain.append([abs(weights @ y - beta).sum(), np.trace(weights @ x) + 4, *(weights @ y * beta < 0)])
    found = ridgedist.simulate(experiment).squeeze()
    assert_close([found.l1, found.trace, *found.wrong_sign], np.mean(plain, axis=0), atol=1e-12)
    assert_close(found.l1_se, np.std(plain, axis=0, ddof=1)[0] / 4)


@pytest.mark.parametrize(
    "keys",
    [
        {"estimators": ["GCV", "OLS@huber"]},
        {"model": {"restriction": {"R": [[1, 1, 1]], "r": [5]}}},
        {"model": {"family": "logistic"}},
        {"model": {"p": 30, "coefficients": "equal"}, "estimators": ["OLS"]},
    ],
)
def test_the_squared_errors_are_the_mse(keys):
    formulas = {"a": "sum(error^2)", "b": "loss"}
    if keys.get("model", {}).get("p") != 30:
        formulas["c"] = "sum((estimate - true_beta)^2)"
    found = ridgedist.simulate(study(measure=formulas, **keys))
    for name in formulas:
        assert_close(found[name], found.mse)


def test_a_rule_without_k_has_no_measure_of_it():
    found = ridgedist.simulate(study(estimators=["HKB", "James_Stein"], measure={"large": "k > 1", "one": "1"}))
    assert found.large.isnull().values.ravel().tolist() == [False, True]
    assert_equal(found.one, 1)


@pytest.mark.parametrize(
    ("measure", "message"),
    [
        *(({name: "k"}, "already use") for name in ("mse", "coverage", "loss", "rho", "p", "fit", "true_zero")),
        ({"a_se": "k"}, "standard errors"),
        ({"../a": "k"}, "small letters"),
        ({"a": "shrink"}, "sum missing"),
        ({"a": "eror"}, "error"),
        ({"a": {}}, "needs a formula"),
        (["bias"], "write measures"),
    ],
)
def test_bad_measures_are_refused(measure, message):
    with pytest.raises(InputError, match=message):
        ridgedist.Experiment.load(study(measure=measure))


def test_they_are_stored_grown_and_never_mixed(tmp_path):
    out = tmp_path / "s.zarr"
    ridgedist.simulate(study(), out=out)
    grown = study(replications=64, estimators=["OLS", "HKB", "LW"], measure=OWN | {"l1": "sum( abs(error) )"})
    assert_close(ridgedist.simulate(grown, out=out).l1, ridgedist.simulate(grown).l1)
    ridgedist.simulate(grown | {"measure": {}}, out=out)
    assert "L1 (standard error)" in report.table(out, measure="l1")
    assert report.plot(out, measure="l1").axes
    changed = grown | {"measure": {"l1": "abs(error)"}}
    with pytest.raises(InputError, match=r"measure\.l1, formula was"):
        ridgedist.simulate(changed, out=out)
    assert_close(ridgedist.simulate(changed, out=out, overwrite=True).l1, ridgedist.simulate(changed).l1)
    assert ridgedist.load(out).wrong_sign.notnull().all()


@pytest.mark.parametrize("lost", [[CHECKSUMS], [JOURNAL], [CHECKSUMS, JOURNAL]])
def test_they_outlive_damage(tmp_path, lost):
    out = tmp_path / "s.zarr"
    whole = ridgedist.simulate(study(), out=out)
    for name in lost:
        (out / name).unlink()
    assert_equal(ridgedist.load(out).data_vars["wrong_sign"], whole.wrong_sign)
    with pytest.raises(InputError, match="formula was"):
        ridgedist.simulate(study(measure={"l1": "k"}), out=out)
    assert_identical_results(ridgedist.simulate(study(), out=out), whole)


def test_the_simulated_mean_stays_where_the_mse_is_infinite():
    experiment = study(grid={"n": [4, 12], "rho": 0.9, "sigma2": 1}, measure=OWN | {"mean_loss": "loss"})
    found = ridgedist.simulate(experiment)
    assert np.isinf(found.mse.sel(n=4)).all()
    assert_close(found.sample_mse, found.mean_loss)
    assert_close(found.sample_mse_se, found.mean_loss_se)
    assert_identical_results(ridgedist.simulate(experiment, compute=False).compute(), found)
    assert "sample_mse" not in ridgedist.simulate(study())


@pytest.mark.parametrize("criterion", [None, "median_loss"])
def test_precision_watches_the_criterion(criterion):
    experiment = study({"errors": "cauchy"}, precision=0.04, replications=32_000, criterion=criterion, measure={})
    found = ridgedist.simulate(experiment)
    name = found.attrs["criterion"]
    assert_below(found.replications, 32_000)
    assert_below(found[f"{name}_se"] / found[name], 0.04)
    assert not found.capped.any()
    half = ridgedist.simulate(experiment | {"replications": int(found.replications.max()) // 2})
    assert half.capped.any()
    assert_identical_results(ridgedist.simulate(experiment, compute=False).compute(), found)
