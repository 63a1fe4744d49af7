"""More predictors than rows, and exactly collinear ones."""

import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Lasso, Ridge, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, SplineTransformer

from ridgedist import InputError, RidgeRegressor, fit
from ridgedist.fitting import predict, ridge_trace
from ridgedist.fitting.validation import make_folds
from tests.assertions import assert_below, assert_close


def sample(n, p, rank=None, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, rank or p)) + rng.normal(size=(n, 1))
    x = x @ rng.normal(size=(rank, p)) if rank else x
    return x, x[:, :3].sum(axis=1) + rng.normal(size=n), rng.uniform(0.3, 3, n)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.sampled_from([(10, 9, None), (10, 10, None), (10, 50, None), (10, 50, 4), (30, 8, 5), (3, 7, None)]),
    st.booleans(),
    st.booleans(),
    st.integers(0, 99),
)
def test_fixed_k_and_leave_one_out_equal_scikit_learn(shape, intercept, is_weighted, seed):
    x, y, weights = sample(*shape, seed)
    weights, grid = weights if is_weighted else None, np.geomspace(1e-2, 1e4, 100)
    best = RidgeCV(grid, fit_intercept=intercept).fit(x, y, weights)
    theirs = Ridge(best.alpha_, fit_intercept=intercept, solver="svd").fit(x, y, weights)
    result = fit(x, y, "LOOCV", "none", intercept, define={"ridge": best.alpha_}, weights=weights, folds=0)
    assert_close([result.intercept[1], *result.coef[1]], [theirs.intercept_, *theirs.coef_], atol=1e-11)
    assert_close(ridge_trace(result, best.alpha_)[0], theirs.coef_, atol=1e-11)
    assert_close(result.loo[1] * (weights.mean() if is_weighted else 1), -best.best_score_, rtol=1e-6)
    assert_below(result.loo[0], result.loo[1] * (1 + 1e-6))


@pytest.mark.parametrize("spread", [1, 1e5])
def test_least_squares_is_the_minimum_norm_fit(spread):
    x, y, _ = sample(12, 40)
    x[:, :3] *= spread
    result = fit(x, y, scale="none")
    assert result.estimator.values.tolist() == ["OLS", "Cule", "REML", "LOOCV"]
    assert_close(result.coef[0], np.linalg.pinv(x - x.mean(axis=0), 1e-12) @ y, rtol=1e-7, atol=1e-12)
    assert result.note[0] == "minimum norm" and np.isnan(result.s2) and np.isnan(result.coef_se).all()
    vectors = pickle.loads(pickle.dumps(result)).eigenvector.values
    assert_close(vectors.T @ vectors, np.eye(11), atol=1e-10)
    assert_close(vectors @ result.alpha.values, result.coef[0], atol=1e-12)


def test_rules_that_need_s2_are_left_out_or_refused():
    x, y, _ = sample(12, 40)
    everything = fit(x, y, "all", folds=0)
    assert {"OLS", "GCV", "PCR", "EM"} <= set(everything.estimator.values) and "HKB" not in everything.estimator
    assert set(everything.status.values) == {"ok"}
    assert "needs the residuals" in fit(x, y, ["HKB", "GCV"]).status[0].item()
    assert "needs the residuals" in fit(x, y, "all", define={"own": "s2"}, folds=0).status[-1].item()
    for rule, message in (("HKB", "HKB does not exist.*REML"), ("GCV@huber", "more rows than coefficients")):
        with pytest.raises(InputError, match=message):
            fit(x, y, rule)
    assert np.isfinite(fit(x, y, [], define={"ridge": 1}, test="cule").p_value).all()


def test_collinear_columns_give_what_their_scores_give():
    x, y, _ = sample(30, 8, rank=5)
    scores, names = x @ np.linalg.svd(x)[2][:5].T, ["HKB", "GCV", "LW@huber"]
    result, plain = fit(x, y, ["OLS", *names], "none", folds=3), fit(scores, y, names, "none", folds=3)
    assert "exactly collinear" in result.status[0].item()
    assert_close(predict(result, x)[:, 1:], predict(plain, scores), rtol=1e-6)
    assert_close([result.cv_error[1:], result.intercept_se[1:]], [plain.cv_error, plain.intercept_se], rtol=1e-6)
    counts = np.round(np.abs(y))
    result, plain = (fit(each, counts, "HKB", "none", family="poisson", folds=0) for each in (x, scores))
    assert_close(predict(result, x), predict(plain, scores))
    with pytest.raises(InputError, match="exactly collinear"):
        RidgeRegressor("OLS").fit(x, y)


def test_a_rival_keeps_the_part_that_x_cannot_see():
    x, y, _ = sample(12, 40)
    lasso = Lasso(0.3, tol=1e-13, max_iter=100_000)
    result, errors = fit(x, y, "GCV", "none", define={"lasso": lasso}, folds=3), []
    assert_close(result.coef[1], lasso.fit(x, y).coef_, atol=1e-10)
    for rows in make_folds(12, 3):
        errors += list(y[rows] - lasso.fit(np.delete(x, rows, 0), np.delete(y, rows)).predict(x[rows]))
    assert_close(result.cv_error[1], np.mean(np.square(errors)))


@pytest.mark.parametrize("step", [OneHotEncoder(), PolynomialFeatures(3), SplineTransformer()], ids=repr)
@pytest.mark.parametrize("n", [12, 80])
def test_after_transformers_and_with_several_responses(step, n):
    x, y, weights = sample(n, 3)
    x, ys = x.round(), np.column_stack([y, weights])
    ours = make_pipeline(step, RidgeRegressor(2.0, "none")).fit(x, ys)
    dense = step.transform(x).toarray() if isinstance(step, OneHotEncoder) else step.transform(x)
    assert_close(ours[-1].coef_, Ridge(2.0, solver="svd").fit(dense, ys).coef_, atol=1e-10)
    both, alone = (make_pipeline(step, RidgeRegressor()).fit(x, each).predict(x) for each in (ys, y))
    assert_close(both[:, 0], alone)
    assert_below(np.mean((y - alone) ** 2), y.var())


def test_a_hundred_thousand_columns_take_a_few_copies_of_x():
    x, y, _ = sample(20, 100_000)
    tracemalloc.start()
    result = fit(x, y, ["LOOCV", "REML"], folds=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * x.nbytes and np.isfinite(result.coef).all()


def test_the_last_block_of_rows_is_never_taken_for_a_wide_one():
    x, y, _ = sample(2**16 // 40 + 3, 40)
    assert_close(fit(x, y, [], "none", define={"ridge": 5}).loo, -RidgeCV([5]).fit(x, y).best_score_, rtol=1e-9)
