"""Maximum likelihood against statsmodels, scikit-learn, published values and plain calculations."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.optimize
import scipy.special
import scipy.stats
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import GammaRegressor, LogisticRegression, PoissonRegressor
from statsmodels.othermod.betareg import BetaModel

from ridgedist.fits.interface import DataSets, Failure
from ridgedist.fits.likelihood import maximise
from ridgedist.models.families import resolve_family
from tests.assertions import assert_below, assert_close
from tests.fits.samples import (
    assert_same_bits_alone,
    assert_same_fits,
    centred_products,
    coefficients,
    design,
    predictors,
    products,
    real,
    simulated,
)

HERE = Path(__file__).parent
LOGISTIC, POISSON = resolve_family("logistic"), resolve_family("poisson")
LINKS = {
    "logit": sm.families.links.Logit,
    "probit": sm.families.links.Probit,
    "cloglog": sm.families.links.CLogLog,
    "log": sm.families.links.Log,
    "identity": sm.families.links.Identity,
    "inverse": sm.families.links.InversePower,
    "1/mu^2": sm.families.links.InverseSquared,
    "sqrt": sm.families.links.Sqrt,
}
FAMILIES = {
    "normal": (sm.families.Gaussian, ["identity", "log", "inverse", "sqrt"]),
    "logistic": (sm.families.Binomial, ["logit", "probit", "cloglog"]),
    "poisson": (sm.families.Poisson, ["log", "identity", "sqrt"]),
    "negative-binomial": (sm.families.NegativeBinomial, ["log", "identity", "sqrt"]),
    "gamma": (sm.families.Gamma, ["log", "inverse", "identity", "sqrt"]),
    "inverse-gaussian": (sm.families.InverseGaussian, ["log", "1/mu^2", "inverse", "identity", "sqrt"]),
}


def real_and_simulated(family, data):
    """The fits from no start and from the truth, each with the tolerance for what is not a coefficient."""
    return (maximise(family, replace(data, true_beta=None)), 1e-7), (maximise(family, data), 1e-5)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("name", "link"), [(name, link) for name in FAMILIES for link in FAMILIES[name][1]])
def test_fits_agree_with_statsmodels(name, link, intercept):
    family, is_mixture = resolve_family(name, link), name == "negative-binomial"
    data = simulated(family, 2, 203, 3, intercept, dispersion=0.6 if is_mixture else 0.01)
    for fit, rtol in real_and_simulated(family, data):
        for i, y in enumerate(data.y):
            options = {"alpha": fit.dispersion[i]} if is_mixture else {}
            start = np.append([data.true_intercept] if intercept else [], data.true_beta)
            with warnings.catch_warnings(action="ignore"):
                theirs = FAMILIES[name][0](LINKS[link](), check_link=False, **options)
                model = sm.GLM(y, design(data, i), theirs).fit(start, tol=1e-13, tol_criterion="params")
            assert_close(coefficients(fit, data, i), model.params, 1e-7, 1e-7 * abs(model.params).max())
            assert_close(fit.s2[i], model.scale, rtol)
            assert_close(products(fit, i), centred_products(data, i, theirs.weights(model.mu)), rtol)
            assert_close(family.deviance(y, model.mu, fit.dispersion[i]).sum(), model.deviance)
            assert_close(family.variance(model.mu, fit.dispersion[i]), theirs.variance(model.mu) * model.scale, rtol)
            assert_close(family.mean(design(data, i) @ model.params), model.mu)


def newton(model, start):
    return model.fit(start, method="newton", tol=1e-13, disp=False).params


def test_the_negative_binomial_dispersion_is_that_of_maximum_likelihood():
    family = resolve_family("negative-binomial")
    data = simulated(family, 3, 150, 3, dispersion=0.7, size=1)
    for fit, rtol in real_and_simulated(family, data):
        for i, y in enumerate(data.y):
            found = np.append(coefficients(fit, data, i), fit.dispersion[i])
            assert_close(found, newton(sm.NegativeBinomial(y, design(data, i)), found * 1.02), rtol)


def test_counts_that_vary_less_than_poissons_give_the_poisson_fit():
    data, family = simulated(POISSON, 400, 60, 2, size=1), resolve_family("negative-binomial")
    poisson = maximise(POISSON, replace(data, true_beta=None))
    mu = np.exp(poisson.intercept[:, None] + np.einsum("pb,bpn->bn", poisson.coefficients, data.x))
    is_under = ((data.y - mu) ** 2 - data.y).sum(axis=1) < 0  # the score at a dispersion of 0
    assert 100 < is_under.sum() < 380
    for fit, rtol in real_and_simulated(family, data):
        assert not fit.failure.any()
        assert (fit.dispersion[~is_under] > 0).all()
        is_zero = fit.dispersion == 0
        assert is_zero[is_under].mean() > 0.97  # the likelihood can have a second maximum
        assert_close(fit.coefficients[:, is_zero], poisson.coefficients[:, is_zero], rtol, rtol)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_beta_regression_agrees_with_statsmodels(link):
    family = resolve_family("beta", link)
    data = simulated(family, 2, 120, 2, dispersion=0.05, size=0.3)
    for fit, rtol in real_and_simulated(family, data):
        for i, y in enumerate(data.y):
            found, x = np.append(coefficients(fit, data, i), -np.log(fit.dispersion[i])), design(data, i)
            model = BetaModel(y, x, link=LINKS[link]())
            assert_close(found, newton(model, found * 1.02), rtol)
            eta, t = x @ found[:-1], 1 / fit.dispersion[i]
            mu, slope = LINKS[link]().inverse(eta), LINKS[link]().inverse_deriv(eta)
            weights = (t * slope) ** 2 * scipy.special.polygamma(1, [mu * t, (1 - mu) * t]).sum(axis=0)
            assert_close(products(fit, i), centred_products(data, i, weights), rtol)
            at_y, at_mu = (scipy.stats.beta.logpdf(y, mean * t, (1 - mean) * t) for mean in (y, mu))
            assert_close(family.deviance(y, mu, 1 / t), 2 * abs(at_y - at_mu), atol=1e-11)


@pytest.mark.parametrize(
    ("file", "columns", "family", "expected", "k", "condition"),
    [
        (
            "../../experiments/mine.csv",
            [1, 2, 3, 4],
            POISSON,
            [-3.5930896, -0.0014065881, 0.062345761, -0.0020803419, -0.030813493],
            0.077434982,
            2093.32,
        ),
        ("data/remission.csv", [1, 4, 6], LOGISTIC, [67.633906, 9.6521522, 3.8671003, -82.073774], 8.8118125e-05, 0),
        (
            "data/nitrogen.csv",
            [1, 2, 3, 4],
            resolve_family("gamma", "inverse"),
            [0.029920585, 0.019664837, -0.0010243493, 5.2711527e-05, -0.001055957],
            130.30267,
            0,
        ),
    ],
    ids=["mine", "remission", "nitrogen"],
)
def test_the_values_of_r_on_published_data(file, columns, family, expected, k, condition):
    table = np.loadtxt(HERE / file, delimiter=",", skiprows=1)
    data = real(table[:, columns], table[:, 0])
    assert_close(coefficients(maximise(family, data), data), expected)
    fit = maximise(family, real(design(data, 0), table[:, 0], intercept=False))
    vectors, roots, _ = np.linalg.svd(fit.factor[..., 0])
    assert_close(fit.coefficients[:, 0], expected)
    assert_close(fit.s2[0] / np.max((fit.coefficients[:, 0] @ vectors) ** 2), k)
    if condition:
        assert_close(roots[0] / roots[-1], condition, 0, 0.005)


def test_columns_of_any_size_and_almost_collinear_lose_no_digits():
    data = simulated(LOGISTIC, 1, 500, 3)
    plain = maximise(LOGISTIC, replace(data, true_beta=None))
    mixing = np.array([[1e9, 0, 0], [1, 1e-7, 0], [0, 0, 1e-9]])
    fit = maximise(LOGISTIC, DataSets(mixing @ data.x + np.array([[1e12], [0], [0]]), data.y, True))
    assert_close(mixing.T @ fit.coefficients, plain.coefficients, 1e-6)
    assert_close(np.linalg.solve(mixing, fit.factor[..., 0]), plain.factor[..., 0], 1e-6)


@settings(max_examples=40)
@given(st.integers(1, 20), st.integers(2, 70), st.booleans(), st.sampled_from([1, 1, 40]))
def test_any_size_solves_the_likelihood_equations(p, spare, intercept, times):
    family = resolve_family("gamma")
    data = simulated(family, 2, (p + spare) * times, p, intercept)
    fit, x = maximise(family, data), design(data, 1)
    assert_close(x.T @ (data.y[1] * np.exp(-x @ coefficients(fit, data, 1)) - 1), 0, atol=1e-7)
    assert_close(products(fit, 1), centred_products(data, 1, np.ones(len(x))), atol=1e-9)


@pytest.mark.parametrize("is_real", [True, False])
@pytest.mark.parametrize("name", ["logistic", "poisson", "gamma"])
@pytest.mark.parametrize(("n", "p", "intercept"), [(60, 3, True), (60, 3, False), (12, 20, True)])
def test_penalised_fits_agree_with_scikit_learn(name, n, p, intercept, is_real):
    family, ks = resolve_family(name), np.array([0.01, 1, 300])
    data = simulated(family, 3, n, p, intercept)
    fit = maximise(family, replace(data, true_beta=None) if is_real else data, penalty=ks)
    for i, k in enumerate(ks):
        options = {"fit_intercept": intercept, "solver": "newton-cholesky", "tol": 1e-12}
        if name == "logistic":
            model = LogisticRegression(C=1 / k, **options)
        else:
            model = {"poisson": PoissonRegressor, "gamma": GammaRegressor}[name](alpha=k / n, **options)
        model.fit(data.x[i].T, data.y[i])
        assert_close(fit.coefficients[:, i], model.coef_.ravel(), atol=1e-7)
        assert_close(fit.intercept[i], model.intercept_, atol=1e-7)
        mu = family.mean(design(data, i) @ coefficients(fit, data, i))
        weights = {"logistic": mu * (1 - mu), "poisson": mu, "gamma": np.ones(n)}[name]
        assert_close(products(fit, i), centred_products(data, i, weights), 1e-5, 1e-5)


def test_a_penalty_gives_separated_data_a_fit_unless_the_intercept_alone_separates():
    x, y = np.arange(6.0)[None, None], np.array([[0.0, 0, 0, 1, 1, 1]] * 4 + [[1] * 6])
    fit = maximise(LOGISTIC, DataSets(x, y, True), penalty=np.array([1e-6, np.inf, 0, np.nan, 1]))
    assert fit.failure.tolist() == [0, 0, Failure.SEPARATED, Failure.UNDEFINED, Failure.SEPARATED]
    assert_close(fit.intercept[:2], -2.5 * fit.coefficients[0, :2], atol=1e-9)


def test_firths_fit_of_a_two_by_two_table_adds_a_half_to_each_cell():
    counts = np.array([7.0, 0, 2, 5])
    fit = maximise(LOGISTIC, real([[0], [0], [1], [1]], [0, 1, 0, 1], weights=counts), firth=True)
    assert_close([fit.intercept[0], fit.coefficients[0, 0]], np.log([0.5 / 7.5, 5.5 / 2.5 * 7.5 / 0.5]), 1e-9)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_firths_fit_maximises_the_likelihood_times_jeffreys_prior(link):
    family = resolve_family("logistic", link)
    data = simulated(family, 2000, 20, 3, size=2)
    fit, is_separated = maximise(family, data, firth=True), maximise(family, data).failure == Failure.SEPARATED
    assert not fit.failure.any()
    for i in [*np.flatnonzero(is_separated)[:2], *np.flatnonzero(~is_separated)[:2]]:
        x, theirs = design(data, i), sm.families.Binomial(LINKS[link]())

        def loss(b, x=x, y=data.y[i], theirs=theirs):
            mu = theirs.fitted(x @ b)
            return -theirs.loglike(y, mu) - np.linalg.slogdet(x.T * theirs.weights(mu) @ x)[1] / 2

        found = coefficients(fit, data, i)
        assert_close(found, scipy.optimize.minimize(loss, found * 0.9, jac="3-point", tol=1e-9).x, 1e-5, 1e-5)


SIMPLEX = {
    "link": "logit",
    "score": "(y - mu) * (d + 1 / v^2)",
    "weight": "(3 * sigma2 / v + 1 / v^3) * v^2",
    "dispersion": "sum(d) / (n - p)",
    "d": "(y - mu)^2 / (y * (1 - y) * v^2)",
    "v": "mu * (1 - mu)",
    "range": "(0, 1)",
}


def test_a_users_simplex_family_minimises_its_deviance():
    data = simulated(resolve_family("beta"), 2, 50, 4, intercept=False, dispersion=0.03)
    for fit, rtol in real_and_simulated(resolve_family(SIMPLEX), data):
        for i, y in enumerate(data.y):

            def residuals(b, x=data.x[i], y=y):
                mu = 1 / (1 + np.exp(-b @ x))
                return (y - mu) / (np.sqrt(y * (1 - y)) * mu * (1 - mu))

            best = scipy.optimize.root(
                lambda b: gradient(lambda b: (residuals(b) ** 2).sum(), b), np.zeros(4), tol=1e-13
            )
            phi, mu = (residuals(best.x) ** 2).sum() / (50 - 4), scipy.special.expit(best.x @ data.x[i])
            assert_close(fit.coefficients[:, i], best.x)
            assert_close([fit.s2[i], fit.dispersion[i]], phi, rtol)
            v = mu * (1 - mu)
            assert_close(products(fit, i), centred_products(data, i, 3 * phi * v + 1 / v), rtol)


def test_a_family_at_the_limits_of_depth_and_parts_is_fitted():
    """Written out, its dispersion would have 2^60 terms."""
    table = {"link": "log", "score": "(y - mu)" + " / (1 + 1e-300 * eta)" * 90, "weight": "mu"}
    table |= {"dispersion": "a60", "a0": "mean(y)"} | {f"a{i + 1}": f"(a{i} + a{i}) / 2" for i in range(60)}
    data = simulated(POISSON, 1, 30, 2)
    fit = maximise(resolve_family(table), data)
    assert_close(fit.coefficients, maximise(POISSON, data).coefficients)
    assert_close(fit.s2, data.y.mean())


def gradient(function, b):
    """By a complex step, which is exact."""
    return np.array([function(b + 1e-30j * unit).imag / 1e-30 for unit in np.eye(len(b))])


def test_a_users_dispersion_score_is_solved():
    normal = {
        "score": "(y - mu) / sigma2",
        "weight": "1 / sigma2",
        "dispersion_score": "(y - mu)^2 / sigma2^2 - 1 / sigma2",
    }
    rng = np.random.default_rng(0)
    for size in (1e-6, 1, 1e6):
        data = real(rng.standard_normal((30, 2)), size * rng.standard_normal(30))
        fit, (b, rss, *_) = maximise(resolve_family(normal), data), np.linalg.lstsq(design(data, 0), data.y[0])
        assert_close([*coefficients(fit, data), fit.dispersion[0], fit.s2[0]], [*b, rss[0] / 30, 1])


@pytest.mark.parametrize(
    ("name", "options"),
    [("poisson", {}), ("gamma", {}), ("negative-binomial", {}), ("beta", {}), ("logistic", {"firth": True})],
)
def test_case_weights_equal_repeated_rows(name, options):
    family, counts = resolve_family(name), np.random.default_rng(0).integers(0, 4, 45)
    data = replace(simulated(family, 3, 45, 2, dispersion=0.3), true_beta=None)
    repeated = replace(data, x=data.x.repeat(counts, axis=2), y=data.y.repeat(counts, axis=1))
    weighted = maximise(family, replace(data, weights=counts.astype(float)), **options)
    assert_same_fits(weighted, maximise(family, repeated, **options), 1e-8)


def test_a_shared_x_is_as_good_as_copies():
    data = simulated(POISSON, 3, 40, 2)
    for truth in (data.true_beta, None):
        shared = replace(data, x=data.x[:1], true_beta=truth)
        assert_same_fits(maximise(POISSON, shared), maximise(POISSON, replace(shared, x=data.x[[0, 0, 0]])), 1e-13)


@pytest.mark.parametrize("name", ["logistic", "negative-binomial", "beta"])
def test_no_bit_depends_on_the_other_data_sets(name):
    family = resolve_family(name)
    data = simulated(family, 40, 13, 3, size=1)
    data.x[5, 0, 3], data.y[9, 0], data.x[12, 1] = np.inf, np.nan, data.x[12, 0]
    fit = assert_same_bits_alone(lambda part: maximise(family, part), data)
    assert fit.failure[[5, 9, 12]].tolist() == [Failure.UNDEFINED] * 3
    failed = fit.failure != Failure.NONE
    for values in (fit.coefficients, fit.intercept, fit.factor, fit.s2, fit.dispersion):
        assert (np.isnan(values) == failed).all()


def test_real_data_with_a_constant_or_repeated_column_or_too_few_rows_have_no_fit():
    x, y = predictors(np.random.default_rng(0), 1, 2, 30)[0], np.arange(30.0)
    for extra in (np.full(30, 0.1), x[0] / 3 - x[1], np.zeros(30), np.full(30, np.nan)):
        assert maximise(POISSON, real(np.vstack([x, extra]).T, y)).failure == Failure.UNDEFINED
    assert maximise(POISSON, real(x, [1, 2])).failure == Failure.UNDEFINED


def test_a_maximum_at_an_impossible_mean_is_a_failure():
    data = real(np.arange(8.0)[:, None], [0, 0, 0, 0, 1, 5, 9, 14])
    assert maximise(resolve_family("poisson", "identity"), data).failure == Failure.NOT_CONVERGED


@pytest.mark.parametrize(
    ("name", "link", "dispersion"),
    [("poisson", "log", 1), ("gamma", "log", 3), ("negative-binomial", "log", 2), ("inverse-gaussian", "log", 0.5)],
)
def test_hard_data_converge_from_a_poor_start(name, link, dispersion):
    family = resolve_family(name, link)
    data = simulated(family, 500, 40, 3, dispersion=dispersion, size=1)
    good, poor = maximise(family, data), maximise(family, replace(data, true_beta=-data.true_beta, true_intercept=-2))
    assert not good.failure.any()
    assert_below(np.mean(~(abs(poor.coefficients - good.coefficients).max(axis=0) < 1e-5)), 0.02)
