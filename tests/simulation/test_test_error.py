"""The error on new rows. Wide cells and normal designs are also compared with a plain simulation in test_wide.py."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, PoissonRegressor

import ridgedist
from tests.assertions import assert_below, assert_close
from tests.simulation.test_wide import covariance, study, uniform

MEAN = np.array([2.0, -1, 3])
SHIFTED = {"kind": "normal", "covariance": covariance("toeplitz", 3, 0.7), "mean": MEAN}


def errors_on_new_rows(model, n, estimators, replications, **keys):
    results = ridgedist.simulate(study(model, n, estimators, replications, criterion="test_error", **keys)).squeeze()
    assert results.attrs["criterion"] == "test_error" and results.tied_with_best.any()
    return results


@pytest.mark.parametrize("intercept", [False, True, "shrunk"])
def test_the_closed_form_for_least_squares(intercept):
    n, slopes = 15, 3
    results = errors_on_new_rows({"p": slopes + (intercept == "shrunk"), "intercept": intercept}, n, ["OLS"], 20_000)
    factor = (1 + 1 / n) * (n - 2) / (n - slopes - 2) if intercept else (n - 1) / (n - slopes - 1)
    assert_below(abs(results.test_error - 2 * factor), 4 * results.test_error_se)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("fit", ["", "@huber", "@equal"])
def test_each_replication_is_exact_under_the_law_of_the_rows(fit, intercept):
    model = {
        "predictors": SHIFTED,
        "redraw": False,
        "intercept": intercept,
        "x_scale": 2,
        "true_intercept": 4 * intercept,
    }
    fits = {"equal": {"kind": "restricted", "R": [[1, 1, 0]], "r": [0]}}
    experiment, expected = study(model, 20, [f"HKB{fit}"], 4, measures=["test_error"], fits=fits), []
    for i in range(4):
        x, y, beta = ridgedist.replay(experiment, i)
        found = ridgedist.fit(x, y, [f"HKB{fit}"], intercept=intercept, scale="none", fits=fits).squeeze()
        error = found.coef.values - beta
        level = found.intercept.item() - 4 * intercept + 2 * MEAN @ error
        expected.append(2 + level**2 + 4 * error @ SHIFTED["covariance"] @ error)
    assert_close(ridgedist.simulate(experiment).test_error, np.mean(expected), rtol=1e-5)


@pytest.mark.parametrize("shape", [(12, 3), (6, 10)])
def test_a_given_x_gets_new_responses_at_the_same_rows(shape):
    model = {"predictors": np.random.default_rng(0).normal(1, size=shape)}
    results = errors_on_new_rows(model, shape[0], ["OLS", "GCV"], 50, measures=["prediction_error"])
    assert_close(results.test_error, results.prediction_error + 2)


@pytest.mark.parametrize("p", [3, 20])
def test_a_function_draws_the_new_rows(p):
    experiment = study({"p": p, "predictors": uniform}, 10, ["fixed_k"], 1000, measures=["test_error"])
    results, rng = ridgedist.simulate(experiment), np.random.default_rng(1)
    x = rng.uniform(-1, 2, (4000, 10, p))
    noise, beta = 2**0.5 * rng.standard_normal((4000, 10, 1)), np.full((p, 1), p**-0.5)
    errors = (np.linalg.solve(x.mT @ x + np.eye(p), x.mT @ (x @ beta + noise)) - beta)[..., 0]
    plain = 2 + 0.75 * (errors**2).sum(axis=1) + 0.25 * errors.sum(axis=1) ** 2
    assert_below(abs(results.test_error - plain.mean()), 4 * np.hypot(results.test_error_se, plain.std() / 4000**0.5))


@pytest.mark.parametrize("family", ["logistic", "poisson"])
def test_a_family_against_scikit_learn_on_new_responses(family):
    n, count, rng, beta = 60, 150, np.random.default_rng(2), np.array([0.4, 0.4])
    model = {"family": family, "coefficients": beta, "intercept": True, "true_intercept": 0.5}
    results = errors_on_new_rows(model, n, [], 4000, rho=0, define={"ridge": {"k": 30, "penalised": True}})
    plain = []
    for _ in range(count):
        x = rng.standard_normal((n + 2000, 2))
        if family == "logistic":
            y = rng.random(len(x)) < expit(0.5 + x @ beta)
            predicted = LogisticRegression(C=1 / 30).fit(x[:n], y[:n]).predict_proba(x[n:])[:, 1]
        else:
            y = rng.poisson(np.exp(0.5 + x @ beta))
            predicted = PoissonRegressor(alpha=30 / n).fit(x[:n], y[:n]).predict(x[n:])
        plain.append(np.mean((y[n:] - predicted) ** 2))
    error = np.hypot(results.test_error_se, np.std(plain) / count**0.5)
    assert_below(abs(results.test_error - np.mean(plain)), 4 * error)


def test_a_shrunk_family_fit_predicts_with_the_intercept_that_fit_gives():
    x = np.random.default_rng(3).normal(0.5, size=(40, 2))
    model = {"family": "poisson", "predictors": x, "intercept": True, "true_intercept": 0.3}
    experiment, expected = study(model, 40, [], 4, define={"k": 40}, measures=["test_error"]), []
    for i in range(4):
        _, y, beta = ridgedist.replay(experiment, i)
        found = ridgedist.fit(x, y, [], define={"k": 40}, family="poisson", scale="none").sel(estimator="k")
        mean, predicted = np.exp(0.3 + x @ beta), np.exp(found.intercept.item() + x @ found.coef.values)
        expected.append(np.mean(mean + (predicted - mean) ** 2))
    assert_close(ridgedist.simulate(experiment).test_error, np.mean(expected), rtol=1e-4)
