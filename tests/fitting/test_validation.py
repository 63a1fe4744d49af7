"""The refitted error, against a plain loop over the folds."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ridgedist import InputError, fit
from ridgedist.fitting import predict
from ridgedist.fitting.validation import make_folds
from tests.assertions import assert_close

FUNCTIONS = {
    "of_rows": {"function": lambda X, y: np.linalg.solve(X.T @ X + X.var() * np.eye(X.shape[1]), X.T @ y)},
    "of_spectrum": {"function": lambda s: s.s2 * s.n / (s.beta**2 * s.vif).sum(axis=0)},
}


def sample(seed, n, p=3):
    rng = np.random.default_rng(seed)
    x = (rng.normal(size=(n, p)) + rng.normal(size=(n, 1)) + 2) * rng.uniform(0.5, 9, p)
    return x, x @ rng.normal(size=p) / 3 + rng.normal(size=n), rng.uniform(0.3, 3, n)


def losses_by_loop(x, y, folds, weights=None, **options):
    losses = {}
    for rows in folds:
        rest = np.setdiff1d(range(len(y)), rows)
        result = fit(x[rest], y[rest], weights=None if weights is None else weights[rest], folds=0, **options)
        losses |= dict(zip(rows, (y[rows, None] - predict(result, x[rows]).values) ** 2, strict=True))
    return np.array([losses[i] for i in sorted(losses)])


def test_choosing_k_again_reverses_the_verdict_on_hald(hald):
    result = fit(*hald, ["OLS", "GM"])
    assert_close([result.loo, result.cv_error], [[8.49, 8.94], [8.49, 7.44]], rtol=0, atol=0.005)
    assert result.attrs["validation"] == "leave-one-out"


def test_the_whole_catalogue_equals_a_plain_loop(hald):
    x, y = (each.to_numpy() for each in hald)
    result, losses = fit(x, y, "all"), losses_by_loop(x, y, np.arange(13)[:, None], estimators="all")
    assert result.cv_failed.values.tolist() == np.isnan(losses).sum(axis=0).tolist()
    good = result.cv_failed.values == 0
    assert good.sum() > 50 and np.isnan(result.cv_error[~good]).all()
    losses, result = losses[:, good], result.isel(estimator=good)
    excess = losses - losses[:, [losses.mean(axis=0).argmin()]]
    for name, values in {"cv_error": losses, "cv_excess": excess}.items():
        assert_close(result[name], values.mean(axis=0), atol=1e-6)
        assert_close(result[f"{name}_se"], values.std(axis=0, ddof=1) / 13**0.5, atol=1e-6)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    st.integers(0, 1000),
    st.sampled_from(["none", "unit-length", "unit-sd", "unit-sd-n"]),
    st.sampled_from([{}, {"intercept": False}, {"df": "n - p"}, {"restriction": {"R": [[1, -1, 0]], "r": [0.2]}}]),
    st.booleans(),
    st.sampled_from([("loo", 9), (3, 23)]),
)
def test_every_convention_equals_a_plain_loop(seed, scale, options, is_weighted, size):
    count, n = size
    x, y, weights = sample(seed, n)
    options = {**options, "scale": scale, "weights": weights if is_weighted else None}
    options |= {"estimators": ["OLS", "HKB", "GCV", "LOOCV"], "define": FUNCTIONS | {"ridge": 0.3}}
    expected = np.average(losses_by_loop(x, y, make_folds(n, count), **options), axis=0, weights=options["weights"])
    assert_close(fit(x, y, folds=count, **options).cv_error, expected, rtol=1e-6)


def test_many_rows_are_validated_in_ten_seeded_folds():
    x, y, _ = sample(0, 3003, 40)
    result, folds = fit(x, y, ["OLS", "HKB"]), make_folds(3003, 10)
    assert "10-fold" in result.attrs["validation"]
    assert sorted(np.concatenate(folds)) == list(range(3003))
    assert_close(result.cv_error, losses_by_loop(x, y, folds, estimators=["OLS", "HKB"]).mean(axis=0), rtol=1e-9)
    assert "cv_error" not in fit(x, y, "HKB")


def test_a_row_that_cannot_be_left_out_is_left_out_of_every_score():
    x, y, _ = sample(1, 12)
    x[:, 2] = np.arange(12) == 0
    result = fit(x, y)
    assert "11 of 12 rows" in result.attrs["validation"]
    assert_close(result.cv_error, losses_by_loop(x, y, np.arange(1, 12)[:, None]).mean(axis=0))
    assert "too few rows" in fit(x[:5], y[:5]).attrs["validation"]


def test_a_smooth_term_is_estimated_again_in_each_fold():
    x, y, _ = sample(2, 24)
    u, errors = np.repeat(np.arange(4.0), 6), []
    y += u**2
    for rows in make_folds(24, 6):
        rest = np.setdiff1d(range(24), rows)
        errors += list(
            y[rows, None] - predict(fit(x[rest], y[rest], u=u[rest], difference=1, folds=0), x[rows], u[rows]).values
        )
    assert_close(fit(x, y, u=u, difference=1, folds=6).cv_error, np.mean(np.square(errors), axis=0))


@pytest.mark.parametrize("folds", [1, -2, 2.5, "ten", True])
def test_bad_folds(hald, folds):
    with pytest.raises(InputError, match="folds: expected"):
        fit(*hald, folds=folds)


@pytest.mark.parametrize(("x_size", "y_size"), [(1e100, 1), (1e-100, 1), (1, 1e100), (1e100, 1e100)])
def test_values_at_the_stated_limits_are_fitted(x_size, y_size):
    x, y, _ = sample(3, 30)
    x, y = np.sign(x - x.mean(axis=0)), y / abs(y).max()
    plain, result = fit(x, y), fit(x * x_size, y * y_size)
    assert_close(result.coef, plain.coef * y_size / x_size, rtol=1e-6)
    assert_close(result.cv_error_se, plain.cv_error_se * y_size**2, rtol=1e-6)
