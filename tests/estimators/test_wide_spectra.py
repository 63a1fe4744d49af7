"""The rules on spectra whose rank is below the number of predictors."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge, RidgeCV

from ridgedist.errors import InputError
from ridgedist.estimators.applicability import why_not_applicable
from ridgedist.estimators.catalogue import catalogue, entries, select
from ridgedist.estimators.press import add_press, press, press_of_estimates
from ridgedist.spectrum import ALPHA, LAM
from tests.assertions import assert_close
from tests.estimators import reference
from tests.estimators.batches import reduce, regressions, run

WITHOUT_S2 = {
    *("OLS", "fixed_k", "GCV", "LOOCV", "ISRM", "Cule", "REML", "EM"),
    *("PCR", "PCR_Kaiser", "oracle_k", "oracle_fixed_k"),
}


def data(shape, seed=0):
    n, p = {"wide": (12, 30), "square": (10, 10), "collinear": (20, 4)}[shape]
    x, y, beta = regressions(seed, 1, n, p, rho=0.6, sigma=3)
    if shape == "collinear":
        x, beta = np.concatenate([x, x[..., :2] - x[..., 2:]], axis=-1), np.append(beta, [0, 0])
    return x, y, beta


def test_which_entries_exist_without_residuals():
    exist = {each.name for each in entries() if not why_not_applicable(each, has_residuals=False, has_full_rank=False)}
    assert exist == WITHOUT_S2
    lost = {each.name for each in entries() if why_not_applicable(each, has_residuals=True, has_full_rank=False)}
    assert lost == {"KD"}
    with_s2 = {"has_residuals": False, "has_full_rank": False, "has_other_s2": True}
    assert {each.name for each in entries() if why_not_applicable(each, **with_s2)} == {
        "KD",
        "AIC",
        "BIC",
        "James_Stein",
    }


def test_an_s2_that_is_spelled_out_does_not_exist_either():
    (rule,) = select([], {"mine": "rss / (n - p) / max(alpha^2)"}, 5)
    assert "residuals" in why_not_applicable(rule, has_residuals=False, has_full_rank=False)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("shape", ["wide", "square", "collinear"])
@pytest.mark.parametrize("name", sorted(WITHOUT_S2))
def test_against_a_scalar_calculation(name, shape, intercept):
    x, y, beta = data(shape)
    found = run(name, {}, x, y, intercept=intercept, beta=beta, sigma2=9)[name]
    coef = reference.estimate(name, x[0], y[0], intercept, true_beta=beta, sigma2=9)[1]
    assert_close(found.coef[0], coef, atol=1e-4 * abs(beta).max())


@pytest.mark.parametrize("shape", ["wide", "collinear"])
def test_against_scikit_learn(shape):
    x, y, _ = data(shape, seed=3)
    found = run(["fixed_k", "LOOCV"], {}, x, y, intercept=True)
    assert_close(found["fixed_k"].coef[0], Ridge().fit(x[0], y[0]).coef_)
    theirs = RidgeCV(np.geomspace(1e-3, 1e4, 3000)).fit(x[0], y[0])
    assert found["LOOCV"].k[0] == pytest.approx(theirs.alpha_, rel=0.005, abs=1e-3)


def test_gcv_takes_k_of_0_where_its_limit_is_least():
    x, y, _ = regressions(0, 200, 12, 30, sigma=0.1)
    values, _ = reduce(x, y)
    lam, squares = values[LAM], values[LAM] * values[ALPHA] ** 2
    ks = np.append(0, np.geomspace(1e-3, 1e5, 2000))[:, None, None]
    gcv = (squares / (lam + ks) ** 2).sum(axis=1) / (1 / (lam + ks)).sum(axis=1) ** 2  # with k^2 cancelled
    k = run("GCV", {}, x, y)["GCV"].k
    assert 20 < (k == 0).sum() < 200
    assert_close(k, ks.ravel()[gcv.argmin(axis=0)], rtol=0.01, atol=1e-3)


def test_the_leave_one_out_error_of_the_minimum_norm_fit():
    x, y, _ = data("wide")
    values, rows = reduce(x, y)
    errors = [y[0, i] - x[0, i] @ np.linalg.lstsq(np.delete(x[0], i, 0), np.delete(y[0], i))[0] for i in range(12)]
    lam, alpha = values[LAM], values[ALPHA]
    assert_close(
        press_of_estimates(rows, lam[:, 0], alpha[:, 0], False, np.ones((1, 12)), alpha.T), np.vdot(errors, errors)
    )
    assert_close(press(rows, lam, alpha, False, add_press)(np.full((1, 1), 1e-20)), np.vdot(errors, errors))


def test_em_ends_where_the_iteration_does_though_k_of_1_lies_in_another_valley():
    x, y, _ = regressions(1, 10, 15, 40, rho=0.5, sigma=10)
    x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
    from_1 = {key: catalogue().tables["EM"][key] for key in ("lost", "minimize")} | {"downhill_from": 1}
    found = run("EM", {"from_1": from_1}, x, y, intercept=True)
    expected = [reference.estimate("EM", *each, intercept=True)[0] for each in zip(x, y, strict=True)]
    assert_close(found["EM"].k, expected, rtol=1e-4)
    assert (found["from_1"].k != found["EM"].k).any()


def test_downhill_from_takes_the_nearest_valley():
    two_valleys = "minimum((log(k) - log(2))^2 + 1, (log(k) - log(60))^2)"
    define = {str(start): {"minimize": two_valleys, "downhill_from": start} for start in (0.01, 4, 20, 1e6)}
    x, y, _ = regressions(0, 1, 40, 8)
    assert_close([each.k[0] for each in run([], define, x, y).values()], [2, 2, 60, 60], rtol=1e-5)
    with pytest.raises(InputError, match="downhill_from: expected a number above 0"):
        select([], {"mine": {"minimize": two_valleys, "downhill_from": "HKB"}}, 4)
