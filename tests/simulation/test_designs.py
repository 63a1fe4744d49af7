"""The laws of X, beta and the errors, as replayed data show them."""

import numpy as np
import pytest
from scipy import stats

import ridgedist
from tests.assertions import assert_below, assert_close
from tests.simulation import plain
from tests.simulation.models import LAWS, NORMAL
from tests.simulation.test_replay import check


def errors_of(model, n=4000, sigma2=4.0):
    x, y, beta = ridgedist.replay(plain.study({"p": 2} | model, n=n, sigma2=sigma2), 1)
    return y - x @ beta


@pytest.mark.parametrize("redraw", [True, False])
@pytest.mark.parametrize(
    ("law", "expected"),
    [
        ("cauchy", stats.cauchy(scale=2)),
        ("laplace", stats.laplace(scale=2**0.5)),
        ({"kind": "laplace", "standardise": False}, stats.laplace(scale=2)),
        ({"kind": "t", "df": 1.5}, stats.t(1.5, scale=2)),
        ({"kind": "t", "df": 3}, stats.t(3, scale=2 / 3**0.5)),
        ({"kind": "t", "df": 3, "standardise": False}, stats.t(3, scale=2)),
        (lambda rng, n: rng.uniform(-1, 1, n), stats.uniform(-2, 4)),
    ],
)
def test_each_law_of_errors(law, expected, redraw):
    assert stats.kstest(errors_of({"errors": law, "redraw": redraw}), expected.cdf).pvalue > 1e-4


def uniform_x(rng, n, p, rho):
    return rng.random((n, p)) + rho * rng.random((n, 1))


@pytest.mark.parametrize("redraw", [True, False])
@pytest.mark.parametrize(
    "model",
    [
        {"errors": "laplace"},
        {"errors": "laplace", "intercept": True, "predictors": NORMAL, "true_intercept": 5},
        {"errors": "laplace", "difference": 2, "smooth": "doppler"},
        {"errors": lambda rng, X: rng.standard_normal(len(X)) * X[:, 1]},
        {"predictors": uniform_x, "intercept": True, "coefficients": "smallest-eigenvector"},
        {"predictors": uniform_x, "errors": LAWS["heteroscedastic"], "restriction": {"R": [[1, 1, 0]], "r": [1]}},
        {"signal_to_noise": 3, "coefficients": "random", "restriction": {"R": [[1, 1, 0]]}},
        {"signal_to_noise": 3, "coefficients": {"kind": "eigenvectors", "weights": [1, 0, -2]}, "x_scale": 2},
        {"signal_to_noise": 3, "coefficients": "smallest-eigenvector", "difference": 1},
    ],
)
def test_replayed_data_give_the_same_results(model, redraw):
    check({"p": 3, "redraw": redraw} | model, 5)


@pytest.mark.parametrize(
    "keys", [{"redraw": False}, {"coefficients": "largest-eigenvector"}, {"predictors": uniform_x}]
)
def test_signal_to_noise_of_the_sample(keys):
    x, _, beta = ridgedist.replay(plain.study({"p": 3, "intercept": True, "signal_to_noise": 5, "x_scale": 3} | keys))
    assert_close((x @ beta).var(), 5 * 2.0)


def test_signal_to_noise_of_the_population_and_sparse_coefficients():
    model = {"p": 4, "predictors": "toeplitz", "signal_to_noise": 5, "coefficients": {"kind": "sparse", "nonzero": 2}}
    size = (5 * 2.0 / (2 + 2 * 0.8)) ** 0.5
    assert_close(ridgedist.replay(plain.study(model)).beta, [size, size, 0, 0])


@pytest.mark.parametrize("redraw", [True, False])
def test_a_shrunk_intercept_is_one_more_column(redraw):
    model = {"p": 3, "intercept": "shrunk", "true_intercept": 2, "errors": LAWS["t"], "redraw": redraw}
    study = plain.study(model, replications=5)
    expected = plain.losses({}, [ridgedist.replay(study, i) for i in range(5)]).mean(axis=0)
    assert_close(ridgedist.simulate(study).mse.squeeze(), expected)


def test_an_array_is_a_fixed_x():
    x = np.random.default_rng(0).normal(size=(9, 2))
    study = plain.study({"predictors": x}, measures=["mse_exact"]) | {"grid": {"sigma2": 3}}
    assert_close(ridgedist.simulate(study).mse_exact.values.flat[0], 3 * np.trace(np.linalg.inv(x.T @ x)))


def test_an_edit_to_a_generator_is_noticed(tmp_path):
    ridgedist.simulate(plain.study({"p": 2, "errors": lambda rng, n: rng.random(n)}), tmp_path / "s.zarr")
    with pytest.raises(ridgedist.InputError, match="another experiment"):
        ridgedist.simulate(plain.study({"p": 2, "errors": lambda rng, n: -rng.random(n)}), tmp_path / "s.zarr")


def test_a_fixed_x_keeps_its_normals_as_rho_changes():
    study = plain.study({"p": 4, "redraw": False}, n=20, rho=[0, 0.7, 0.75, 0.8], measures=["mse_exact"])
    normals, x = (ridgedist.replay(study, rho=rho).X for rho in (0, 0.8))
    assert_close(x, normals @ np.linalg.cholesky(0.36 * np.eye(4) + 0.64).T)
    assert_below(0, np.diff(ridgedist.simulate(study).mse_exact.sel(estimator="OLS").values.ravel()))


@pytest.mark.parametrize("keys", [{}, {"redraw": False}, {"intercept": "shrunk"}])
def test_heteroscedastic_errors_have_variance_1_with_outliers_in_x(keys):
    model = {"errors": "heteroscedastic", "x_outliers": {"fraction": 0.1, "scale": 10}} | keys
    squares = errors_of(model, n=40_000, sigma2=1) ** 2
    assert_below(abs(squares.mean() - 1), 4 * stats.sem(squares))


def test_a_fraction_that_rounds_to_no_rows_is_remarked(caplog):
    ridgedist.Experiment.load(plain.study({"p": 2, "errors": {"kind": "contaminated", "fraction": 0.02}}, n=[20, 50]))
    assert "rounds to no rows at n = 20" in caplog.text and "n = 50" not in caplog.text


@pytest.mark.parametrize("size", [1e100, 1e-100])
def test_the_stated_limits_are_accepted(size):
    results = ridgedist.simulate(plain.study({"p": 2, "x_scale": size**0.5}, sigma2=size))
    assert_close(results.mse.values.flat[0], ridgedist.simulate(plain.study({"p": 2}, sigma2=1)).mse.values.flat[0])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"errors": lambda rng, n: rng.random(n - 1)}, r"must return an array of shape \(30,\)"),
        ({"predictors": lambda rng, n, p: rng.random((p, n))}, r"shape \(30, 2\), but returned \(2, 30\)"),
        ({"errors": lambda rng, n: np.full(n, np.nan)}, "not finite"),
        ({"errors": lambda: 1}, "must take a random generator"),
        ({"errors": {"kind": "cauchy", "standardise": True}}, "no known variance"),
        ({"coefficients": [0, 0], "signal_to_noise": 1}, "does not vary"),
    ],
)
def test_bad_input(model, message):
    with pytest.raises(ridgedist.InputError, match=message):
        ridgedist.simulate(plain.study({"p": 2} | model))


def test_a_singular_x_is_a_counted_failure():
    study = plain.study({"p": 2, "predictors": lambda rng, n, p: rng.random((n, p)) < 0.2}, n=6, replications=64)
    loaded = ridgedist.Experiment.load(study)
    singular = sum(np.linalg.matrix_rank(ridgedist.replay(loaded, i).X) < 2 for i in range(64))
    assert singular and (ridgedist.simulate(loaded).failed == singular).all()
