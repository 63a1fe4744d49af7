"""Studies with at least as many predictors as rows."""

import tracemalloc

import numpy as np
import pytest

import ridgedist
from ridgedist.results.status import status
from tests.assertions import assert_below, assert_close, assert_close_results
from tests.estimators import reference


def study(model, n, estimators, replications, rho=0.7, sigma2=2, **keys):
    grid = {"n": n, "rho": rho, "sigma2": sigma2}
    return {"estimators": estimators, "replications": replications, "grid": grid, "models": {"m": model}} | keys


def soft_threshold(x, y):
    """Like the lasso's, its coefficients leave the span of the rows."""
    slopes = x.T @ y / (x**2).sum(axis=0)
    return np.sign(slopes) * np.maximum(abs(slopes) - 0.5, 0) / 4


def mean_eigenvalue(s):
    return s.lam.mean(axis=0) * abs(s.beta).max(axis=0)


def uniform(rng, n, p):
    return rng.uniform(-1, 2, (n, p))


def squares(rng, n):
    return rng.standard_normal(n) ** 2 - 1


X = np.random.default_rng(0).standard_normal((9, 14))
MODELS = {
    "plain": {},
    "intercept": {"intercept": True, "true_intercept": 3, "x_scale": 3, "signal_to_noise": 4},
    "square": {"p": 9},
    "square when centred": {"p": 8, "intercept": True},
    "least room": {"p": 12, "coefficients": "random", "predictors": "mcdonald-galarneau-last"},
    "random": {"coefficients": "random", "intercept": True, "signal_to_noise": 2, "errors": "laplace"},
    "eigenvector": {"coefficients": "largest-eigenvector", "errors": {"kind": "ar1", "phi": 0.6}, "intercept": True},
    "sparse": {"coefficients": {"kind": "sparse", "nonzero": 2}, "predictors": "equicorrelated", "errors": squares},
    "toeplitz": {"predictors": "toeplitz", "coefficients": "smallest-eigenvector", "signal_to_noise": 3},
    "scaled": {"scale": "unit-sd", "intercept": True, "coefficients": "random", "errors": "heteroscedastic"},
    "outliers": {"x_outliers": {"fraction": 0.2}, "errors": {"kind": "contaminated", "shift": 2}},
    "shrunk": {"intercept": "shrunk", "true_intercept": 2, "coefficients": "largest-eigenvector"},
    "differenced": {"difference": 2, "smooth": "doppler", "coefficients": "largest-eigenvector"},
    "function": {"predictors": uniform, "intercept": True},
    "normal": {"predictors": {"kind": "normal", "covariance": np.eye(14) + 1, "mean": np.arange(14)}},
    "fixed": {"redraw": False, "coefficients": "random", "intercept": True, "errors": "heteroscedastic"},
    "fixed eigenvector": {"redraw": False, "coefficients": "largest-eigenvector", "predictors": "toeplitz"},
    "given": {"predictors": X, "scale": "unit-length", "errors": "skewed"},
    "given with a repeated row": {"predictors": X[[0, *range(8)]], "intercept": True},
}


def reduced(model, x, y):
    if "difference" in model:
        weights = ridgedist.transforms.optimal_weights(model["difference"])
        return ridgedist.transforms.difference(x, weights), ridgedist.transforms.difference(y, weights)
    return (x - x.mean(axis=0), y - y.mean()) if model.get("intercept") is True else (x, y)


@pytest.mark.parametrize("name", MODELS)
def test_each_replication_against_a_dense_calculation_on_its_replayed_data(name):
    model, names = {"p": 14} | MODELS[name], ["OLS", "fixed_k", "Cule", "LOOCV"]
    define = {"soft": soft_threshold, "mean": mean_eigenvalue, "signed": "exp(sum(alpha * (index == 2)))"}
    experiment = study(model, 9, names, 3, define=define, measures=["bias", "prediction_error"])
    errors, fitted = np.empty((7, 3, model["p"])), np.empty((7, 3))
    for i in range(3):
        x, y, beta = ridgedist.replay(experiment, i)
        x, y = reduced(model, x, y)
        intercept = model.get("intercept") is True
        estimates = [reference.estimate(each, x, y, intercept)[1] for each in names]
        data = reference.Data(x, y, intercept, None, None, None)
        ks = np.mean(data.lam) * abs(data.beta).max(), np.exp(data.alpha[1])
        estimates += [soft_threshold(x, y), *(np.linalg.solve(x.T @ x + k * np.eye(len(beta)), x.T @ y) for k in ks)]
        errors[:, i] = np.array(estimates) - beta
        fitted[:, i] = ((errors[:, i] @ x.T) ** 2).mean(axis=1)
    results = ridgedist.simulate(experiment).squeeze()
    is_finite = np.isfinite(results.mse.values)
    assert is_finite[[1, 2, 4, 5, 6]].all()
    assert_close(results.mse[is_finite], (errors**2).sum(axis=2).mean(axis=1)[is_finite], rtol=1e-4)
    assert_close(results.prediction_error, fitted.mean(axis=1), rtol=1e-4)
    assert_close(results.bias, errors.mean(axis=1), atol=1e-4 * abs(errors).max())


def covariance(kind, p, rho):
    if kind == "toeplitz":
        return rho ** abs(np.subtract.outer(np.arange(p), np.arange(p)))
    if kind == "mcdonald-galarneau-last":
        loadings = (1 - rho**2) ** 0.5 * np.eye(p) + rho * (np.arange(p) == p - 1)
        return loadings @ loadings.T
    shared = rho if kind == "equicorrelated" else rho**2
    return (1 - shared) * np.eye(p) + shared


def plain_study(n, p, kind, coefficients, intercept, ks, replications=4000, rho=0.7, sigma2=2):
    """The loss, and the error on 20 new rows, of ridge regression at each k: (2, k, replication)."""
    rng = np.random.default_rng(1)
    x = rng.standard_normal((replications, n + 20, p)) @ np.linalg.cholesky(covariance(kind, p, rho)).T
    centred = x[:, :n] - x[:, :n].mean(axis=1, keepdims=True) if intercept else x[:, :n]
    beta = {"random": rng.standard_normal((replications, p)), "last": np.arange(p)[None] // (p - 2)}.get(coefficients)
    if beta is None:
        beta = (np.linalg.eigh(centred @ centred.mT)[1][:, None, :, -1] @ centred)[:, 0]
    beta = beta / np.linalg.norm(beta, axis=1, keepdims=True)
    y = np.vecdot(x, beta[:, None]) + sigma2**0.5 * rng.standard_normal((replications, n + 20))
    found = []
    for k in ks:
        dual = np.linalg.solve(centred @ centred.mT + k * np.eye(n), y[:, :n, None])
        estimate = (centred.mT @ dual)[..., 0]
        residuals = y - np.vecdot(x, estimate[:, None])
        new = residuals[:, n:] - residuals[:, :n].mean(axis=1, keepdims=True) * intercept
        found.append([((estimate - beta) ** 2).sum(axis=1), (new**2).mean(axis=1)])
    return np.swapaxes(found, 0, 1)


@pytest.mark.parametrize(
    ("p", "kind", "coefficients", "intercept"),
    [
        (3, "toeplitz", "random", True),
        (7, "mcdonald-galarneau", "last", True),
        (7, "equicorrelated", "random", False),
        (8, "equicorrelated", "random", False),
        (9, "mcdonald-galarneau-last", "last", False),
        (11, "mcdonald-galarneau-last", "last", False),
        (16, "mcdonald-galarneau", "largest-eigenvector", True),
        (16, "toeplitz", "last", True),
        (24, "equicorrelated", "random", True),
        (160, "mcdonald-galarneau", "last", False),
    ],
)
def test_against_a_plain_simulation(p, kind, coefficients, intercept):
    listed = (np.arange(p) // (p - 2)) / 2**0.5 if coefficients == "last" else coefficients
    model = {"p": p, "predictors": kind, "coefficients": listed, "intercept": intercept}
    ours = ridgedist.simulate(study(model, 8, [], 20_000, define={"k": {"k": [1, 20]}}, measures=["test_error"]))
    plain = plain_study(8, p, kind, coefficients, intercept, [1, 20])
    for name, values in zip(("mse", "test_error"), plain, strict=True):
        error = np.hypot(ours[f"{name}_se"].values.ravel(), values.std(axis=1) / values.shape[1] ** 0.5)
        assert_below(abs(ours[name].values.ravel() - values.mean(axis=1)), 4 * error)


@pytest.mark.parametrize(("p", "kind"), [(18, "toeplitz"), (30, "equicorrelated"), (100_000, "mcdonald-galarneau")])
def test_the_exact_risk_of_the_minimum_norm_fit(p, kind):
    n, model = 10, {"p": p, "predictors": kind, "signal_to_noise": 1.5}
    results = ridgedist.simulate(study(model, n, ["OLS"], 20_000, rho=0, measures=["mse_exact", "test_error"]))
    risk = 3 * (1 - n / p) + 2 * n / (p - n - 1)
    for name, expected in {"mse": risk, "mse_exact": risk, "test_error": risk + 2}.items():
        assert_below(abs(results[name] - expected), 4 * results[f"{name}_se"])


def test_the_limiting_risk_of_ridge_regression():
    """Dobriban and Wager (2018). At this size the limit is itself off by up to 0.3%."""
    model = {"p": 400, "signal_to_noise": 2, "coefficients": "random"}
    results = ridgedist.simulate(study(model, 200, [], 128, rho=0, sigma2=1, define={"k": {"k": [20, 200, 1000]}}))
    assert_below(abs(results.mse - [1.7338, 1.4142, 1.6036]), 4 * results.mse_se + 0.005)


def test_the_minimum_norm_risk_is_infinite_within_one_of_n():
    results = ridgedist.simulate(study({"p": 10}, list(range(7, 14)), ["OLS", "fixed_k"], 500, measures=["test_error"]))
    for name in ("mse", "test_error"):
        assert np.isinf(results[name].sel(estimator="OLS")).values.ravel().tolist() == [0, 0, 1, 1, 1, 0, 0]
        assert np.isfinite(results[name].sel(estimator="fixed_k")).all()
    assert not results.failed.any()


@pytest.mark.parametrize(
    "name", ["eigenvector", "scaled", "outliers", "differenced", "fixed", "given with a repeated row"]
)
def test_mse_exact_is_the_mean_of_the_loss(name):
    results = ridgedist.simulate(study({"p": 14} | MODELS[name], 9, ["fixed_k"], 8000, measures=["mse_exact"]))
    assert_below(abs(results.mse - results.mse_exact), 4 * results.mse_se)


def hkb(s):
    return s.p * s.s2 / (s.alpha**2).sum(axis=0)


def test_a_rule_that_needs_s2_is_not_applicable_and_the_others_are_ranked():
    names = ["HKB", "AIC", "GCV", "fixed_k", "REML", "EM", "oracle_fixed_k"]
    experiment = study({"p": 12}, [8, 30], names, 300, define={"own": hkb}, measures=["beats_baseline"])
    results = ridgedist.simulate(experiment).squeeze()
    wide = results.sel(n=8)
    assert wide.applicable.values.tolist() == [False, False, True, True, True, True, True, False]
    assert (wide.replications == 300 * wide.applicable).all() and not results.failed.any()
    assert (np.isnan(wide.mse) == ~wide.applicable).all() and np.isnan(wide.beats_baseline).all()
    assert wide.tied_with_best.any() and not wide.tied_with_best[~wide.applicable].any()
    assert results.sel(n=30).applicable.all()


@pytest.mark.parametrize("s2", ["REML", "cule", "sigma2"])
def test_another_estimate_of_the_variance(s2):
    experiment = study({"p": 14, "wide_s2": s2}, 9, ["HKB", "MI1"], 4, rho=0.3, sigma2=9, define={"own": hkb})
    ks = []
    for i in range(4):
        x, y, _ = ridgedist.replay(experiment, i)
        variance = 9.0
        if s2 != "sigma2":
            k = np.clip(reference.estimate({"cule": "Cule"}.get(s2, s2), x, y)[0], 1e-12, 1e12)
            variance = y @ np.linalg.solve(np.eye(9) + x @ x.T / k, y) / 9
        beta = np.linalg.lstsq(x, y)[0]
        ks.append(9 * variance / (beta @ beta) * np.array([1, beta.max() / beta.min(), 1]))
    assert_close(ridgedist.simulate(experiment).k_mean.squeeze(), np.mean(ks, axis=0), rtol=1e-4)


@pytest.mark.parametrize("name", ["random", "toeplitz", "fixed"])
def test_a_store_grows_to_the_same_numbers_as_one_run(name, tmp_path):
    model, out = {"p": 14} | MODELS[name], tmp_path / "results.zarr"
    ridgedist.simulate(study(model, 9, ["GCV", "HKB"], 70, measures=["test_error"]), out=out)
    whole = study(
        model, [9, 20], ["GCV", "HKB", "LOOCV"], 150, measures=["test_error"], define={"soft": soft_threshold}
    )
    grown, direct = ridgedist.simulate(whole, out=out), ridgedist.simulate(whole)
    assert_close_results(grown, direct, rtol=1e-9)
    assert (np.isfinite(grown.test_error) == grown.applicable).all() and not grown.applicable.all()
    assert "Not asked for" not in status(out)


@pytest.mark.parametrize("min_ps", [(1, 12), (12, 1)])
def test_a_changed_min_p_is_not_mixed_with_stored_results(min_ps, tmp_path):
    first, second = (study({"p": 14}, 9, ["GCV"], 50, define={"own": {"k": 2, "min_p": each}}) for each in min_ps)
    ridgedist.simulate(first, out=tmp_path / "s.zarr")
    with pytest.raises(ridgedist.InputError, match="min_p was"):
        ridgedist.simulate(second, out=tmp_path / "s.zarr")
    recomputed = ridgedist.simulate(second, out=tmp_path / "s.zarr", overwrite=True)
    assert_close_results(recomputed, ridgedist.simulate(second), rtol=1e-9)


def binary(rng, n, p):
    return rng.integers(0, 2, (n, p))


def test_dependent_rows_from_a_function_have_no_base_fit():
    experiment = study({"p": 6, "predictors": binary}, 5, ["fixed_k"], 60)
    dependent = sum(np.linalg.matrix_rank(ridgedist.replay(experiment, i).X) < 5 for i in range(60))
    results = ridgedist.simulate(experiment)
    assert 0 < dependent == results.failed.item() == results.no_base_fit.item()


@pytest.mark.parametrize("name", ["random", "scaled"])
def test_lapack_gives_what_the_tiles_give(name, monkeypatch):
    experiment = study({"p": 14} | MODELS[name], 9, ["OLS", "LOOCV"], 40, measures=["test_error"])
    by_tiles = ridgedist.simulate(experiment)
    monkeypatch.setattr("ridgedist.kernels.spectra._LARGEST_IN_TILES", 0)
    by_lapack = ridgedist.simulate(experiment, workers=1)
    assert_close(by_lapack.test_error, by_tiles.test_error, rtol=1e-5)
    assert not by_lapack.test_error.equals(by_tiles.test_error)


@pytest.mark.parametrize("kind", ["mcdonald-galarneau", "toeplitz"])
def test_a_large_p_forms_no_square_matrix(kind):
    model = {"p": 30_000, "predictors": kind, "signal_to_noise": 2, "intercept": True, "coefficients": "random"}
    experiment = study(model, 4, ["GCV", "LOOCV"], 2, measures=["test_error", "bias"], define={"soft": soft_threshold})
    tracemalloc.start()
    results = ridgedist.simulate(experiment, workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30_000**2 and np.isfinite(results.test_error).all()  # an eighth of such a matrix


@pytest.mark.parametrize(
    ("model", "n", "keys", "message"),
    [
        ({}, 9, {"estimators": ["HKB", "AIC"]}, r"cell n=9, p=14: estimators: none of them.*GCV, LOOCV.*wide_s2"),
        ({"family": "poisson"}, 9, {}, "cell n=9, p=14: the poisson family needs more rows.*n of 15"),
        ({}, 9, {"estimators": ["OLS@huber"]}, "the base fit of OLS@huber needs more rows"),
        ({"restriction": {"R": [[1] * 14]}}, 9, {}, "restriction needs more rows"),
        ({"p": 100_001}, 9, {}, "from 1 to 100,000"),
        ({"p": 501}, 600, {}, "cell n=600, p=501: with more rows than predictors, p may be 500"),
        ({"p": 2000}, 1001, {}, "n may be 1,000 at most"),
        ({"p": 100_000, "predictors": "toeplitz"}, 201, {}, "n p may be 20,000,000"),
        ({"p": 100_000}, 201, {"define": {"soft": soft_threshold}}, "soft needs all of X"),
        ({"p": 100_000}, 9, {"estimators": "all", "measures": ["bias"]}, "p times the number of estimators"),
        ({"wide_s2": "HKB"}, 9, {}, "wide_s2: it needs s2 itself"),
        ({"wide_s2": "RELM"}, 9, {}, "wide_s2: .*Did you mean 'REML'"),
        ({"coefficients": {"kind": "eigenvectors", "weights": [1] * 10}}, 9, {}, "only 9 eigenvectors"),
        (
            {"errors": "cauchy"},
            20,
            {"criterion": "test_error"},
            "test_error, in models.m: these errors have no variance",
        ),
    ],
)
def test_bad_input(model, n, keys, message):
    with pytest.raises(ridgedist.InputError, match=message):
        ridgedist.Experiment.load(study({"p": 14} | model, n, ["OLS"], 10) | keys)
