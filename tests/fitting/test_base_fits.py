"""Robust, restricted and mixed base fits on real data, and the t tests."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from scipy import stats
from sklearn.linear_model import Lasso

from ridgedist import InputError, RidgeRegressor, fit
from ridgedist.fitting import predict
from tests.assertions import assert_close
from tests.fitting.dense import cases

quick = settings(derandomize=True, deadline=None, max_examples=12)
ROW = [[1, -1, 0, 0]]


def test_the_stack_loss_values_from_r():
    data = sm.datasets.stackloss.load()
    result = fit(data.exog, data.endog, ["OLS@huber", "OLS@bisquare", "HKB@huber"], folds=0)
    expected = [[-41.026485, 0.82938577, 0.92605942, -0.12784632], [-42.285322, 0.92755899, 0.6507112, -0.11233312]]
    assert_close(np.column_stack([result.intercept, result.coef])[:2], expected, rtol=1e-6)
    assert_close([result.dispersion, result.s2], [2.440489, 6.6952969], rtol=1e-6)
    k = 3 * 6.6952969 / np.sum((expected[0][1:] * result.x_scale) ** 2)
    assert_close([result.k[2], RidgeRegressor("HKB@huber").fit(data.exog, data.endog).k_], k, rtol=1e-6)


def test_a_weighted_robust_fit_is_that_of_the_weighted_rows(hald):
    x, y = (each.to_numpy() for each in hald)
    weights = np.linspace(0.01, 0.1, 13)
    root = np.sqrt(weights)
    result = fit(x, y, "OLS@huber", weights=weights, folds=0).squeeze()
    plain = fit(sm.add_constant(x) * root[:, None], y * root, "OLS@huber", intercept=False, folds=0).squeeze()
    assert_close([result.intercept, *result.coef], plain.coef, rtol=1e-6)
    assert_close([result.intercept_se, *result.coef_se], plain.coef_se, rtol=1e-6)


@quick
@given(cases())
def test_the_mixed_estimator_equals_its_dense_formula(c):
    n = len(c.y)
    weights, covariance = np.linspace(0.5, 2, n), np.eye(len(c.r)) + 0.3
    fits = {"prior": {"kind": "mixed", "R": c.R, "r": c.r, "covariance": covariance}}
    define = {"ridge": {"k": c.k, "fit": "prior"}}
    result = fit(c.x, c.y, ["OLS@prior", "OLS"], define=define, fits=fits, weights=weights, folds=0)
    x, rows = sm.add_constant(c.x), np.column_stack([np.zeros(len(c.r)), c.R])
    information = x.T * weights @ x + rows.T @ np.linalg.solve(covariance, rows)
    right = x.T * weights @ c.y + rows.T @ np.linalg.solve(covariance, c.r)
    for i, k in ((0, 0), (2, c.k)):
        inverse = np.linalg.inv(information + np.diag([0, *k * result.x_scale.values**2]))
        assert_close([result.intercept[i], *result.coef[i]], inverse @ right, rtol=1e-9, atol=1e-11)
        variances = result.s2.item() * np.diag(inverse @ information @ inverse)
        assert_close(np.append(result.intercept_se[i], result.coef_se[i]) ** 2, variances, rtol=1e-9)


@quick
@given(cases())
def test_restricted_and_mixed_fits_after_differencing(c):
    covariance = np.eye(len(c.r))
    fits = {
        "exact": {"kind": "restricted", "R": c.R, "r": c.r},
        "prior": {"kind": "mixed", "R": c.R, "r": c.r, "covariance": covariance},
    }
    result = fit(c.x, c.y, ["OLS", "OLS@exact", "OLS@prior"], "none", fits=fits, difference=c.order)
    inverse, x = np.linalg.inv(c.C() + c.R.T @ c.R), c.D @ c.x
    assert_close(result.coef, [c.eq5(), c.eq8(), inverse @ (x.T @ c.D @ c.y + c.R.T @ c.r)], rtol=1e-8, atol=1e-10)
    middle = x.T @ c.D @ c.D.T @ x + c.R.T @ c.R
    assert_close(result.coef_se[2] ** 2, result.s2.item() * np.diag(inverse @ middle @ inverse), rtol=1e-8)


def test_a_restricted_fit_is_the_restriction_and_is_validated_alike(hald):
    restriction = {"R": ROW, "r": [0.5]}
    named = fit(*hald, ["HKB@own", "LOOCV@own", "HKB"], fits={"own": {"kind": "restricted", **restriction}})
    whole = fit(*hald, ["HKB", "LOOCV", "HKB@least-squares"], restriction=restriction)
    for name in ("coef", "coef_se", "cv_error", "loo"):
        assert_close(named[name], whole[name])
    assert_close(named.coef.values[:2] @ ROW[0], 0.5)


def test_a_function_as_the_base_fit_and_a_regressor_as_a_rival(hald):
    lasso = Lasso(0.5, tol=1e-13, max_iter=100_000)
    fits = {"own": lambda X, y: np.linalg.lstsq(X, y)[0]}
    result = fit(*hald, ["HKB", "HKB@own"], "none", fits=fits, define={"lasso": lasso}, folds=3)
    for name in ("coef", "intercept", "coef_se", "r2", "cv_error"):
        assert_close(result[name][1], result[name][0])
    assert_close(predict(result, hald[0])[:, 2], lasso.fit(*hald).predict(hald[0]))
    assert_close(result.r2[2], lasso.score(*hald))


def test_a_robust_scale_of_zero():
    x = np.arange(20.0)
    y = np.where(x == 7, 50, 2 * x)
    with pytest.raises(InputError, match="bisquare fit has a scale of 0"):
        fit(x, y, "HKB@bisquare")
    result = fit(x, y, ["OLS", "OLS@bisquare"], folds=0)
    assert result.status[0] == "ok" and "scale of 0" in result.status[1].item()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"kind": "restricted", "R": ROW}, "fits.own: r is missing"),
        ({"kind": "restricted", "R": [[1, 0]], "r": [0]}, "fits.own: .*4 numbers each"),
        ({"kind": "mixed", "R": ROW, "r": [0], "covariance": [[-1]]}, "positive definite"),
        ({"kind": "mixed", "R": ROW, "r": [0], "covariance": np.eye(2)}, "must be 1 by 1"),
        ({"kind": "mixed", "R": ROW, "r": [0], "covariance": [[1]], "bias": 1}, "bias"),
        (lambda X, y: [1, 2], "a coefficient for each of the 5 columns"),
        (None, "unknown fit 'own'"),
    ],
)
def test_bad_fits(hald, table, message):
    with pytest.raises(InputError, match=message):
        fit(*hald, "HKB@own", fits={"own": table})


@pytest.mark.parametrize("test", ["sandwich", "halawa", "cule"])
def test_t_and_p_values(hald, test):
    result = fit(*hald, ["OLS", "HKB"], test=test, folds=0)
    x, y = ((each - each.mean()).to_numpy() for each in hald)
    x = x / np.linalg.norm(x, axis=0)
    linear = np.linalg.solve(x.T @ x + result.k[1].item() * np.eye(4), x.T)
    hat, ols = x @ linear, sm.OLS(hald[1], sm.add_constant(hald[0])).fit()
    rss = np.sum((y - hat @ y) ** 2)
    s2 = {"sandwich": ols.scale, "halawa": rss / 8, "cule": rss / (13 - np.trace(2 * hat - hat @ hat))}[test]
    t = linear @ y / np.sqrt(s2 * (linear**2).sum(axis=1))
    assert_close([result.t[1], (result.coef / result.coef_se)[1]], [t, t])
    assert_close(result.p_value[1], 2 * (stats.norm() if test == "cule" else stats.t(8)).sf(abs(t)))
    if test != "cule":
        assert_close(result.p_value[0], ols.pvalues[1:])


def test_a_coefficient_that_a_restriction_fixes_has_no_test(hald):
    result = fit(*hald, "OLS", restriction={"R": [[1, 0, 0, 0]], "r": [2]}, folds=0)
    assert np.isnan(result.t[0]).values.tolist() == [True, False, False, False]
