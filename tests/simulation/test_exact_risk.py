"""Risk in closed form, and the second paper's model."""

import numpy as np
import pytest

import ridgedist
from tests.assertions import assert_below, assert_close
from tests.simulation import plain
from tests.simulation.models import FALSE, MODELS, NORMAL

RISKS = ["mse_exact", "mse_nominal"]
FIXED = ["OLS", "fixed"]


def assert_exact(study):
    results = ridgedist.simulate(study).sel(estimator=FIXED)
    assert_below(abs(results.mse - results.mse_exact), 4 * results.mse_se)
    return results


@pytest.mark.parametrize("name", MODELS)
def test_monte_carlo_agrees_with_the_exact_risk(name):
    assert_exact(plain.study(MODELS[name], n=20, replications=20_000, measures=RISKS))


@pytest.mark.parametrize("order", [1, 2, 3, 10])
@pytest.mark.parametrize("redraw", [True, False])
def test_small_n_where_the_bias_from_f_matters(order, redraw):
    model = {"p": 3, "smooth": "9 * sin(9 * u)", "difference": order, "redraw": redraw}
    results = assert_exact(plain.study(model, n=25, sigma2=0.5, replications=50_000, measures=RISKS))
    assert (results.mse - results.mse_nominal > 10 * results.mse_se).all()


@pytest.mark.parametrize("redraw", [True, False])
def test_both_risks_equal_the_dense_formulas(redraw):
    model = {"predictors": NORMAL, "p": 3, "smooth": "doppler", "difference": 2, "restriction": FALSE, "redraw": redraw}
    study = plain.study(model, replications=3, measures=RISKS)
    d, big_r, expected = plain.transform(model, 30), np.array(FALSE["R"], float), []
    for x, _, beta in (ridgedist.replay(study, i) for i in range(3)):
        c = x.T @ d.T @ d @ x + 2 * np.eye(3)
        inverse, origin = np.linalg.inv(c), np.linalg.pinv(big_r) @ FALSE["r"]
        n_k = inverse - inverse @ big_r.T @ np.linalg.solve(big_r @ inverse @ big_r.T, big_r @ inverse)
        to_estimate = n_k @ x.T @ d.T @ d  # Roozbeh's eq. 10
        bias = to_estimate @ (x @ beta + plain.smooth(model, 30)) - n_k @ c @ origin + origin - beta
        nominal = 2.0 * n_k - 2 * 2.0 * n_k @ n_k + 4 * n_k @ np.outer(beta, beta) @ n_k  # eq. 11
        expected.append([2.0 * (to_estimate**2).sum() + bias @ bias, np.trace(nominal)])
    results = ridgedist.simulate(study)
    assert [results[name].sel(estimator="fixed").item() for name in RISKS] == pytest.approx(
        np.mean(expected, axis=0), rel=1e-10
    )
    assert results.mse_exact.sel(estimator=["HKB", "LW"]).isnull().all()


def test_the_paper_understates_the_risk_by_the_known_factor():
    results = ridgedist.simulate("experiments/roozbeh.toml").sel(estimator="OLS").squeeze()
    factor = 1 + 1 / (2 * results.difference)
    assert_below(abs(results.mse - factor * results.mse_nominal), 4 * results.mse_se)
    assert_close(results.mse_exact / results.mse_nominal, factor, rtol=1e-3)


@pytest.mark.parametrize("redraw", [True, False])
def test_s2_is_unbiased_after_differencing(redraw):
    model = {"p": 5, "difference": 1, "redraw": redraw}
    study = plain.study(model, replications=100_000, estimators=[], define={"s2": {"k": "s2"}, "s4": {"k": "s2^2"}})
    first, second = ridgedist.simulate(study).k_mean.values.ravel()
    assert abs(first - 2.0) < 4 * np.sqrt((second - first**2) / 100_000)


def test_the_best_fixed_k_has_the_least_risk_and_the_best_k_beats_it():
    oracles = [name for name in ridgedist.Experiment.load("experiments/catalogue.toml").estimators if name.oracle]
    define = {"ridge": {"k": np.geomspace(0.5, 50, 40)}}
    study = plain.study(
        {"p": 4}, replications=20_000, estimators=[each.name for each in oracles], define=define, measures=RISKS
    )
    results = ridgedist.simulate(study).squeeze()
    pooled, each = (results.sel(estimator=o.name) for o in sorted(oracles, key=lambda o: o.fixed_shrink is None))
    assert pooled.mse_exact.item() == pytest.approx(results.mse_exact.where(~results.oracle).min().item(), rel=2e-3)
    assert each.mse < results.mse.where(~results.oracle).min()
    assert not results.tied_with_best.where(results.oracle, False).any()


@pytest.mark.parametrize("scales", [[1, 1e-3, 1e13, 1], [1, 1e-6, 1e12, 1, 1e-3]])
def test_columns_of_very_different_scales(scales, tmp_path):
    x = np.random.default_rng(0).standard_normal((40, len(scales)))
    np.savetxt(tmp_path / "x.csv", x * scales, delimiter=",", header=",".join("abcde"[: len(scales)]), comments="")
    study = plain.study({"predictors": {"kind": "file", "path": tmp_path / "x.csv"}}, measures=["mse_exact"])
    ols = ridgedist.simulate(study | {"grid": {"sigma2": 1}}).sel(estimator="OLS")
    expected = np.diag(np.linalg.inv(x.T @ x)) @ np.power(scales, -2.0)
    assert ols.mse_exact.item() == pytest.approx(expected, rel=1e-9)
    assert abs(ols.mse - expected) < 4 * ols.mse_se


def test_the_exact_risk_over_draws_of_x_has_its_own_error():
    ols = ridgedist.simulate(plain.study({"p": 4}, 14, 0.0, measures=["mse_exact"])).sel(estimator="OLS")
    assert abs(ols.mse_exact - 2.0 * 4 / 9) < 4 * ols.mse_exact_se < 4 * ols.mse_se
