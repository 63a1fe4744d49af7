"""The engine draws what the definitions say: against plain simulations, closed forms and drawing rows to fit them."""

import numpy as np
import pytest

import ridgedist
from ridgedist.shortcuts import choice
from tests.assertions import assert_below, assert_equal
from tests.simulation import plain
from tests.simulation.models import FALSE, MODELS, NORMAL


@pytest.fixture
def general(monkeypatch):
    def simulate(study):
        with monkeypatch.context() as patch:
            patch.setattr(choice, "SHORTCUTS", ())
            choice.shortcut_for.cache_clear()
            try:
                return ridgedist.simulate(study)
            finally:
                choice.shortcut_for.cache_clear()

    return simulate


def assert_same(first, second):
    assert_below(abs(first.mse - second.mse), 4 * np.hypot(first.mse_se, second.mse_se))


@pytest.mark.parametrize("name", MODELS)
def test_each_model_against_a_plain_simulation(name):
    model, rng = MODELS[name], np.random.default_rng(0)
    study = plain.study(model, n=20, replications=20_000)
    fixed = None if model.get("redraw", True) else ridgedist.replay(study).X
    data = (plain.draw(model, 20, 0.8, 2.0, rng, fixed) for _ in range(1200))
    plain.assert_agrees(ridgedist.simulate(study), plain.losses(model, data))


@pytest.mark.parametrize("name", MODELS)
def test_each_shortcut_against_drawing_and_fitting(name, general):
    study = plain.study(MODELS[name], n=15, replications=40_000)
    shortcut, drawn = ridgedist.simulate(study), general(study)
    assert not shortcut.mse.equals(drawn.mse)
    assert_same(shortcut, drawn)


@pytest.mark.parametrize("name", ["normal", "contaminated, intercept", "false restriction", "unit-sd, fixed X"])
def test_rows_built_for_a_shortcut_have_the_law_of_drawn_rows(name, general):
    def first_rows(x, y):
        return x[0] * y[0] + abs(x[1] * y[2])

    study = plain.study(MODELS[name], n=10, replications=6000, estimators=["LOOCV"], define={"rows": first_rows})
    assert_same(ridgedist.simulate(study), general(study))


@pytest.mark.parametrize("p", [1, 2, 3, 7, 16, 32, 64])
@pytest.mark.parametrize(("slack", "rho"), [(4, 0.9999), (4, 0.0), (30, 0.9), (None, 0.9999)])
def test_sizes_and_correlations(p, slack, rho, general):
    n, model = p + slack if slack else 2000, {"p": p, "predictors": "mcdonald-galarneau-last"}
    study = plain.study(model, n, rho, replications=4000)
    results = ridgedist.simulate(study)
    assert not results.failed.any()

    loadings = np.sqrt(1 - rho**2) * np.eye(p) + rho * np.eye(p)[-1]
    ols = results.sel(estimator="OLS")
    assert abs(ols.mse - 2.0 * (np.linalg.inv(loadings) ** 2).sum() / (n - p - 1)) < 4 * ols.mse_se
    assert_same(results, general(study | {"replications": 2000 if slack else 256}))
    rng = np.random.default_rng(0)
    data = (plain.draw(model, n, rho, 2.0, rng) for _ in range(400 if slack else 100))
    plain.assert_agrees(results, plain.losses(model, data))


def test_a_file_is_a_fixed_x(tmp_path):
    x = np.random.default_rng(0).normal(5, [1, 10, 100], size=(12, 3))
    np.savetxt(tmp_path / "x.csv", x, delimiter=",", header="a,b,c", comments="")
    model = {"predictors": {"kind": "file", "path": tmp_path / "x.csv", "columns": ["C", "a"]}, "intercept": True}
    study = plain.study(model, measures=["mse_exact"]) | {"grid": {"sigma2": 3}}
    assert_equal(ridgedist.replay(study).X, x[:, [2, 0]])
    results = ridgedist.simulate(study)
    assert results.mse.dims == ("model", "n", "sigma2", "estimator")
    expected = 3 * np.trace(np.linalg.inv(11 * np.cov(x[:, [2, 0]].T)))
    assert results.mse_exact.sel(estimator="OLS").item() == pytest.approx(expected, rel=1e-12)


def test_models_analysed_differently_share_a_fixed_x():
    shared = {"predictors": NORMAL, "redraw": False}
    others = {"a": {}, "b": {"difference": 2, "df": "n"}, "c": {"restriction": FALSE}}
    study = plain.study({}) | {"models": {name: shared | keys for name, keys in others.items()}}
    first, *rest = (ridgedist.replay(study, 3, model=name).X for name in others)
    assert_equal(rest, [first, first])
