"""Generalised linear models on real data, against statsmodels, scikit-learn and published values."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.linear_model import GammaRegressor, LogisticRegression, PoissonRegressor

from ridgedist import InputError, RidgeClassifier, RidgeRegressor, fit
from ridgedist.fitting import predict, ridge_trace
from ridgedist.fitting.validation import make_folds
from tests.assertions import assert_close

ROOT = Path(__file__).parents[2]
LINKS = sm.families.links
THEIRS = {
    ("logistic", "logit"): sm.families.Binomial(),
    ("logistic", "probit"): sm.families.Binomial(LINKS.Probit()),
    ("logistic", "cloglog"): sm.families.Binomial(LINKS.CLogLog()),
    ("poisson", "log"): sm.families.Poisson(),
    ("poisson", "sqrt"): sm.families.Poisson(LINKS.Sqrt()),
    ("gamma", "log"): sm.families.Gamma(LINKS.Log()),
    ("gamma", "inverse"): sm.families.Gamma(),
    ("inverse-gaussian", "log"): sm.families.InverseGaussian(LINKS.Log()),
}


def sample(family, n=60, p=3, seed=0):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    eta = z.mean(axis=1) / 3
    y = {
        "logistic": lambda: 1.0 * (rng.logistic(size=n) < 2 * eta),
        "poisson": lambda: 1.0 * rng.poisson(4 * np.exp(eta)),
        "negative-binomial": lambda: 1.0 * rng.poisson(4 * np.exp(eta) * rng.gamma(2, 0.5, n)),
        "beta": lambda: rng.beta(3 * np.exp(eta), 3),
    }.get(family, lambda: np.exp(eta) * rng.gamma(8, 1 / 8, n))()
    return (z + 2) * rng.uniform(0.5, 20, p), y, rng.uniform(0.01, 0.2, n)


def glm(x, y, family, start=None, **options):
    with warnings.catch_warnings(action="ignore"):
        return sm.GLM(y, x, family, **options).fit(start, tol=1e-14, tol_criterion="params")


def with_intercept(result, name="coef"):
    return np.append(result[name.replace("coef", "intercept")], result[name])


@pytest.mark.parametrize(("family", "link"), THEIRS)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_maximum_likelihood_and_ridge_agree_with_statsmodels(family, link, is_weighted):
    x, y, weights = sample(family)
    weights, ones = weights if is_weighted else None, sm.add_constant(x)
    result = fit(x, y, ["ML", "HKB"], family=family, link=link, weights=weights, folds=0)
    ml, ridge = result.sel(estimator="ML"), result.sel(estimator="HKB")
    # Under the inverse link statsmodels ends at negative means, unless it starts nearby.
    start = 1.1 * with_intercept(ml) if link == "inverse" else None
    theirs = glm(ones, y, THEIRS[family, link], start, var_weights=weights)
    assert_close(with_intercept(ml), theirs.params)
    assert_close(with_intercept(ml, "coef_se"), theirs.bse)
    assert_close([ml.deviance, ml.null_deviance, ml.s2], [theirs.deviance, theirs.null_deviance, theirs.scale])
    assert_close(ml.p_value, theirs.t_test(np.eye(4)[1:], use_t=family not in ("logistic", "poisson")).pvalue, 1e-6)
    assert_close(predict(result, x)[:, 0], theirs.mu)
    assert_close(predict(result, x, scale="link")[:, 0], ones @ theirs.params, atol=1e-9)

    information, scales = np.linalg.inv(theirs.normalized_cov_params), result.x_scale.values
    k = 3 * theirs.scale / np.sum((theirs.params[1:] * scales) ** 2)
    shrink = np.linalg.solve(information + np.diag([0, *k * scales**2]), information)
    assert_close(ridge.k, k)
    assert_close(with_intercept(ridge), shrink @ theirs.params, rtol=1e-6)
    assert_close(with_intercept(ridge, "coef_se") ** 2, np.diag(shrink @ theirs.cov_params() @ shrink.T), rtol=1e-6)
    assert_close(ridge_trace(result, k)[0] / scales, ridge.coef)


def test_the_families_with_an_estimated_shape():
    x, y, _ = sample("negative-binomial")
    result = fit(x, y, "ML", family="negative-binomial", folds=0).squeeze()
    theirs = glm(sm.add_constant(x), y, sm.families.NegativeBinomial(alpha=result.dispersion.item()))
    assert_close(with_intercept(result), theirs.params)
    assert_close([*with_intercept(result, "coef_se"), result.deviance], [*theirs.bse, theirs.deviance])
    x, y, _ = sample("beta")
    from statsmodels.othermod.betareg import BetaModel

    theirs = BetaModel(y, sm.add_constant(x)).fit(method="newton", disp=0)
    result = fit(x, y, "ML", family="beta", folds=0).squeeze()
    assert_close([*with_intercept(result), -np.log(result.dispersion)], theirs.params)


@pytest.mark.parametrize(
    ("file", "columns", "family", "link", "coefficients", "k"),
    [
        ("experiments/mine.csv", "x1 x2 x3 x4", "poisson", None, [-3.5930896, -0.0014065881, 0.062345761], 0.077434982),
        ("tests/fits/data/remission.csv", "cell li temp", "logistic", None, [67.633906, 9.6521522], 8.8118125e-05),
        ("tests/fits/data/nitrogen.csv", "x1 x2 x3 x4", "gamma", "inverse", [0.029920585, 0.019664837], 130.30267),
    ],
)
def test_values_from_r(file, columns, family, link, coefficients, k):
    data = pd.read_csv(ROOT / file).assign(one=1)
    result = fit(
        data[["one", *columns.split()]], data.y, ["ML", "HK"], "none", False, family=family, link=link, folds=0
    )
    assert_close([*result.coef[0, : len(coefficients)], result.k[1]], [*coefficients, k], rtol=1e-5)


def test_a_family_of_ones_own():
    x, y, _ = sample("poisson")
    own = {"link": "log", "score": "y - mu", "weight": "mu", "dispersion": "sum((y - mu)^2 / mu) / (n - p)"}
    result, plain = fit(x, y, "ML", family=own, folds=3), glm(sm.add_constant(x), y, sm.families.Poisson())
    assert_close(with_intercept(result, "coef_se"), plain.bse * np.sqrt(plain.pearson_chi2 / 56))
    assert_close(result.r2, 1 - np.sum((y - plain.mu) ** 2) / np.sum((y - y.mean()) ** 2))
    assert "deviance" not in result and np.isfinite(result.cv_error).all()


@pytest.mark.parametrize("family", ["logistic", "poisson", "gamma"])
@pytest.mark.parametrize(("n", "p"), [(60, 3), (12, 30)])
def test_penalised_fits_agree_with_scikit_learn(family, n, p):
    x, y, weights = sample(family, n, p)
    x, k, options = x / 10, 0.3, {"tol": 1e-12, "solver": "newton-cholesky"}
    theirs = {
        "logistic": LogisticRegression(C=1 / k, **options),
        "poisson": PoissonRegressor(alpha=k / weights.sum(), **options),
        "gamma": GammaRegressor(alpha=k / weights.sum(), **options),
    }[family].fit(x, y, weights)
    define = {"own": {"k": k, "penalised": True}}
    result = fit(x, y, [], "none", define=define, family=family, weights=weights, folds=0)
    assert_close(with_intercept(result), np.append(theirs.intercept_, theirs.coef_), rtol=1e-6, atol=1e-9)
    if family == "logistic":
        assert_close(RidgeClassifier(k, "none").fit(x, y, weights).predict_proba(x), theirs.predict_proba(x), 1e-6)
    else:
        assert_close(RidgeRegressor(k, "none", family=family).fit(x, y, weights).predict(x), theirs.predict(x), 1e-6)


def test_a_penalised_rule_takes_its_k_from_the_base_fit():
    x, y, weights = sample("gamma")
    options = {"family": "gamma", "weights": weights, "folds": 0}
    result = fit(x, y, "KM2", define={"own": {"k": "KM2", "penalised": True}}, **options)
    fixed = fit(x, y, [], define={"own": {"k": result.k[0].item(), "penalised": True}}, **options)
    assert_close([result.k[1], *result.coef[1]], [result.k[0], *fixed.coef[0]])


def test_a_classifier_as_a_rival_gets_its_intercept_back():
    x, y, _ = sample("logistic")
    theirs = LogisticRegression(C=0.01, tol=1e-12, solver="newton-cholesky")
    result = fit(x, y, [], "none", define={"rival": theirs}, family="logistic", folds=0)
    assert_close(predict(result, x)[:, 0], theirs.fit(x, y).predict_proba(x)[:, 1], rtol=1e-6)


def test_validation_refits_and_scores_by_deviance():
    x, y, _ = sample("poisson")
    total, options = 0, {"estimators": ["ML", "HKB"], "family": "poisson"}
    for rows in make_folds(60, 4):
        means = predict(fit(np.delete(x, rows, 0), np.delete(y, rows), folds=0, **options), x[rows]).values
        total += np.array([sm.families.Poisson().deviance(y[rows], mu) for mu in means.T])
    assert_close(fit(x, y, folds=4, **options).cv_error, total / 60)


@pytest.mark.parametrize(
    ("coded", "event"),
    [
        (lambda y: y == 1, None),
        (lambda y: np.where(y, "TRUE", "false"), "TRUE"),
        (lambda y: pd.Series(np.where(y, "well", "ill")), "well"),
        (lambda y: pd.Series(pd.Categorical(np.where(y, "case", "control"), ["control", "case"])), "case"),
    ],
)
def test_a_binary_response_may_be_labels(coded, event):
    x, y, _ = sample("logistic")
    result = fit(x, coded(y), family="logistic", folds=0)
    assert_close(result.coef, fit(x, y, family="logistic", folds=0).coef)
    assert result.attrs.get("event") == event


def test_separation_is_named_and_firth_still_fits():
    x, _, _ = sample("logistic")
    y = x[:, 0] / x[:, 0].std() > x[:, 2] / x[:, 2].std()
    for columns in (x, np.column_stack([x, x[:, 1]])):
        with pytest.raises(InputError, match=r"separated by columns 'x1', 'x3' together.*ML@firth"):
            fit(columns, y, "HKB", family="logistic")
    result = fit(x, y, ["ML", "ML@firth"], family="logistic", folds=0)
    assert "separated" in result.status[0].item() and result.attrs["base_fit"] == "firth"
    ones, mu = sm.add_constant(x), predict(result, x).values[:, 1]
    weighted = ones * np.sqrt(mu * (1 - mu))[:, None]
    leverage = np.diag(weighted @ np.linalg.pinv(weighted))
    assert_close(ones.T @ (y - mu + leverage * (0.5 - mu)), 0, atol=1e-6)
    assert RidgeClassifier().fit(x, y).score(x, y) > 0.9


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda y: y - 1, {}, r"column 'y': the poisson family needs a response in \[0, inf\)"),
        (lambda y: y * 0, {}, "same value in every row"),
        (lambda y: np.resize(["a", "b", "c"], 60), {"family": "logistic"}, "needs two labels, and it has 3"),
        (np.copy, {"family": "poison"}, "Did you mean 'poisson'"),
        (np.copy, {"link": "logit"}, "no logit link"),
        (np.copy, {"family": "normal", "link": "log"}, "only the identity link"),
        (np.copy, {"difference": 1}, "difference applies to least squares"),
        (np.copy, {"estimators": "LOOCV"}, "not exact for the poisson family"),
        (np.copy, {"estimators": "HKB@huber"}, "huber fit is for the normal family"),
        (np.copy, {"estimators": "HKB@firth"}, "firth fit is for the logistic family"),
        (np.copy, {"test": "kule"}, "Did you mean 'cule'"),
    ],
)
def test_bad_input(change, options, message):
    x, y, _ = sample("poisson")
    with pytest.raises(InputError, match=message):
        fit(x, change(y), **{"family": "poisson"} | options)
