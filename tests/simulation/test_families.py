"""Studies in other families, against one statsmodels fit for each replication."""

import warnings

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.optimize import linprog
from scipy.special import polygamma
from sklearn.linear_model import LogisticRegression
from statsmodels.othermod.betareg import BetaModel

import ridgedist
from tests.assertions import assert_below, assert_close, assert_identical_results
from tests.simulation import plain
from tests.simulation.models import NORMAL, OUTLIERS

LOG = sm.families.links.Log()
GLMS = {
    "logistic": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(LOG),
    "inverse-gaussian": sm.families.InverseGaussian(LOG),
}
FAMILIES = [*GLMS, "negative-binomial", "beta"]
RULES = ["ML", "HKB", "GM"]


def study(model, n=60, **keys):
    grid = {"n": n, "rho": 0.7, "sigma2": 0.3}
    return {"seed": 3, "estimators": RULES, "grid": grid, "models": {"m": {"p": 3} | model}} | keys


def fit_plainly(family, x, y):
    """The coefficients, the weights and s2."""
    with warnings.catch_warnings(action="ignore"):
        if family == "beta":
            model = BetaModel(y, x)
            *b, log_precision = model.fit(
                model.fit(np.zeros(x.shape[1] + 1), disp=0).params, method="newton", tol=1e-10, disp=0
            ).params
            mu, t = 1 / (1 + np.exp(-x @ b)), np.exp(log_precision)
            return np.array(b), t**2 * (polygamma(1, mu * t) + polygamma(1, t - mu * t)) * (mu * (1 - mu)) ** 2, 1
        if family == "negative-binomial":
            model = sm.NegativeBinomial(y, x)
            *b, dispersion = model.fit(model.fit(disp=0).params, method="newton", tol=1e-10, disp=0).params
            mu = np.exp(x @ b)
            return np.array(b), mu / (1 + dispersion * mu), 1
        fit = sm.GLM(y, x, GLMS[family]).fit(tol=1e-13)
    return fit.params, GLMS[family].weights(fit.mu), fit.scale


def shrink_plainly(family, x, y, intercept):
    """The estimates of RULES."""
    b, weights, s2 = fit_plainly(family, sm.add_constant(x) if intercept else x, y)
    if intercept:
        b, x = b[1:], x - np.average(x, axis=0, weights=weights)
    information = (x.T * weights) @ x
    alpha = np.linalg.eigh(information)[1].T @ b
    ks = [0, len(b) * s2 / (b @ b), s2 / np.exp(np.log(alpha**2).mean())]
    return np.array([np.linalg.solve(information + k * np.eye(len(b)), information @ b) for k in ks])


def check_replays(model, count=6, n=60):
    loaded = ridgedist.Experiment.load(study(model, n, replications=count, measures=["bias", "prediction_error"]))
    results = ridgedist.simulate(loaded).squeeze()
    data, intercept = [ridgedist.replay(loaded, i) for i in range(count)], model.get("intercept") is True
    errors = np.array([shrink_plainly(model["family"], x, y, intercept) - beta for x, y, beta in data])
    fitted = [(error @ (x - x.mean(axis=0) * intercept).T) ** 2 for error, (x, _, _) in zip(errors, data, strict=True)]
    assert_close(results.mse, (errors**2).sum(axis=-1).mean(axis=0), rtol=2e-5)
    assert_close(results.bias, errors.mean(axis=0), atol=1e-5)
    assert_close(results.prediction_error, np.mean(fitted, axis=(0, 2)), rtol=2e-5)
    return data


@pytest.mark.parametrize("intercept", [False, True, "shrunk"])
@pytest.mark.parametrize("family", FAMILIES)
def test_replayed_data_give_the_same_estimates(family, intercept):
    keys = {"true_intercept": 0.5} if intercept else {}
    check_replays({"family": family, "intercept": intercept, "x_scale": 0.7} | keys, n=300)


@pytest.mark.parametrize(
    "keys",
    [
        {"redraw": False, "scale": "unit-sd", "intercept": True},
        {"coefficients": "largest-eigenvector", "predictors": "toeplitz"},
        {"coefficients": "random", "x_outliers": OUTLIERS, "x_scale": 0.3},
        {"predictors": NORMAL, "x_scale": 0.2, "redraw": False},
    ],
)
def test_every_design(keys):
    first, second, *_ = check_replays({"family": "poisson"} | keys)
    assert (first.X == second.X).all() == (keys.get("redraw") is False)


def draw_plainly(family, eta, rng):
    mu, sigma2 = np.exp(eta), 0.3
    share = mu / (1 + mu)
    return {
        "logistic": lambda: rng.binomial(1, share),
        "poisson": lambda: rng.poisson(mu),
        "gamma": lambda: rng.gamma(1 / sigma2, mu * sigma2),
        "inverse-gaussian": lambda: rng.wald(mu, 1 / sigma2),
        "negative-binomial": lambda: rng.negative_binomial(1 / sigma2, 1 / (1 + sigma2 * mu)),
        "beta": lambda: rng.beta(share / sigma2, (1 - share) / sigma2),
    }[family]()


@pytest.mark.parametrize("family", FAMILIES)
def test_against_a_plain_simulation(family):
    rng, beta, losses = np.random.default_rng(0), np.full(3, 3**-0.5), []
    for _ in range(150):
        x = 0.5 * plain.predictors({"p": 3}, 250, 0.7, rng)[0]
        losses.append(((shrink_plainly(family, x, draw_plainly(family, 0.5 + x @ beta, rng), True) - beta) ** 2).sum(1))
    model = {"family": family, "x_scale": 0.5, "intercept": True, "true_intercept": 0.5}
    plain.assert_agrees(ridgedist.simulate(study(model, 250, replications=3000)), np.array(losses))


def test_a_shrunk_intercept_is_the_last_column_and_coefficient():
    x, _, beta = ridgedist.replay(study({"family": "poisson", "intercept": "shrunk", "true_intercept": -1}))
    assert x.shape == (60, 3) and (x[:, -1] == 1).all()
    assert_close(beta, [0.5**0.5, 0.5**0.5, -1])
    assert_close(ridgedist.replay(study({"intercept": "shrunk", "coefficients": [1, 2, 3]})).beta, [1, 2, 3])


def is_separated(x, y):
    signed = x * (2 * y - 1)[:, None]
    return -linprog(-signed.sum(axis=0), -signed, np.zeros(len(y)), bounds=(-1, 1)).fun > 1e-7


def test_separation_is_counted_and_the_rivals_that_survive_it_do():
    define = {"pen": {"k": 2, "penalised": True}, "tuned": {"k": "HKB", "penalised": True}}
    define["sklearn"] = LogisticRegression(C=1 / 2, fit_intercept=False, tol=1e-10)
    estimators = ["ML", "HKB", "ML@firth"]
    loaded = ridgedist.Experiment.load(
        study({"family": "logistic"}, n=12, replications=100, estimators=estimators, define=define)
    )
    results = ridgedist.simulate(loaded).squeeze()
    separated = sum(is_separated(*ridgedist.replay(loaded, i)[:2]) for i in range(100))
    assert separated > 5
    for name in ("separated", "no_base_fit", "failed"):
        assert list(results[name]) == [separated, separated, 0, 0, separated, 0]
    assert_close(results.mse.sel(estimator="pen"), results.mse.sel(estimator="sklearn"), rtol=1e-5)
    assert "conditional" in ridgedist.report.table(results)


def test_a_penalised_rule_takes_its_k_from_maximum_likelihood():
    define = {"tuned": {"k": "HKB", "penalised": True}}
    loaded = study({"family": "logistic", "intercept": True}, replications=2, estimators=[], define=define)
    losses = []
    for x, y, beta in (ridgedist.replay(loaded, i) for i in range(2)):
        b = fit_plainly("logistic", sm.add_constant(x), y)[0][1:]
        losses.append(((LogisticRegression(C=b @ b / 3, tol=1e-10).fit(x, y).coef_ - beta) ** 2).sum())
    assert_close(ridgedist.simulate(loaded).mse, np.mean(losses), rtol=1e-5)


def test_the_whole_catalogue_and_the_oracles_run_on_a_family():
    estimators = ["all", "oracle_k", "oracle_fixed_k"]
    ridge = {"ridge": {"k": [3, 10, 30]}, "batched": lambda s: s.p * s.s2 / (s.alpha**2).sum(axis=0)}
    results = ridgedist.simulate(
        study({"family": "logistic"}, 20, replications=600, estimators=estimators, define=ridge)
    )
    mse = results.mse.squeeze()
    assert "LOOCV" not in results.estimator and results.separated.min() > 0
    assert_close(mse.sel(estimator="batched"), mse.sel(estimator="HKB"), rtol=1e-9)
    assert_below(mse.sel(estimator="oracle_k"), mse.sel(estimator=["HKB", "GM", "GCV", "oracle_fixed_k"]))
    assert_below(mse.sel(estimator="oracle_fixed_k"), 1.02 * mse.sel(estimator=mse.family == "ridge"))


def test_a_users_family_equals_the_built_in_one_in_law():
    family = {"link": "log", "score": "y - mu", "weight": "mu", "draw": lambda rng, mu: rng.poisson(mu)}
    own, built_in = (ridgedist.simulate(study({"family": each})) for each in (family, "poisson"))
    assert_below(abs(own.mse - built_in.mse), 4 * np.hypot(own.mse_se, built_in.mse_se))
    loaded = study({"family": family}, replications=1)
    x, y, beta = ridgedist.replay(loaded)
    assert_close(
        ridgedist.simulate(loaded).mse.squeeze(), ((shrink_plainly("poisson", x, y, False) - beta) ** 2).sum(1), 1e-5
    )


def test_a_dispersion_that_only_the_draw_names_comes_from_the_grid():
    family = {"score": "y - mu", "weight": "1", "draw": lambda rng, mu, sigma2: rng.normal(mu, sigma2**0.5)}
    loaded = study({"family": family}, replications=50) | {"grid": {"n": 30, "rho": 0.5, "sigma2": [1, 9]}}
    one, nine = ridgedist.simulate(loaded).mse.sel(estimator="ML").values.ravel()
    assert_close(nine, 9 * one)


def test_the_bits_depend_on_no_schedule_and_no_other_estimator():
    wide = study({"family": "logistic"}, n=15, replications=9001, estimators=[*RULES, "HKB@firth"])
    one, two = (ridgedist.simulate(wide, workers=count) for count in (1, 2))
    assert_identical_results(one, two)
    alone = ridgedist.simulate(wide | {"estimators": ["HKB"]})
    assert_close(alone.mse, one.mse.sel(estimator=["HKB"]), rtol=0)


def test_sigma2_is_no_dimension_unless_a_model_uses_it():
    loaded = study({"family": "poisson"}, replications=50) | {"grid": {"n": 30, "rho": 0.5}}
    assert ridgedist.simulate(loaded).mse.dims == ("model", "n", "rho", "estimator")
    with pytest.raises(ridgedist.InputError, match="uses sigma2, which the grid lacks"):
        ridgedist.simulate(loaded | {"models": {"m": {"p": 2, "family": "gamma"}}})


@pytest.mark.parametrize(
    ("model", "keys", "message"),
    [
        ({"family": "poisson", "errors": "normal"}, {}, "errors is for the normal family"),
        ({"family": "gamma", "link": "inverse"}, {}, "n=60, rho=0.7.*inverse link gives a mean of -"),
        ({"family": "poisson", "x_scale": 50}, {}, "n=60.*overflow"),
        ({"family": "poison"}, {}, "Did you mean 'poisson'"),
        ({"link": "log"}, {}, "normal family has only the identity link"),
        ({"family": "poisson", "true_intercept": 1}, {}, "true_intercept needs an intercept"),
        ({"family": "poisson"}, {"estimators": ["LOOCV"]}, "LOOCV: .*not exact for the poisson family"),
        ({"family": "poisson"}, {"estimators": ["ML@firth"]}, "firth fit is for the logistic family"),
        ({"family": "logistic"}, {"estimators": ["HKB@huber"]}, "huber fit is for the normal family"),
        ({"family": "logistic"}, {"measures": ["mse_exact"]}, "mse_exact is known only"),
        ({"family": "logistic"}, {"define": {"a": {"k": "GCV", "penalised": True}}}, "number or a closed form"),
        ({"family": {"score": "y - mu", "weight": "1"}}, {}, "draw is missing"),
        ({"family": {"score": "y - mu", "weight": "1", "draw": lambda rng, mu: 1.0}}, {}, "must return an array"),
    ],
)
def test_bad_input(model, keys, message):
    with pytest.raises(ridgedist.InputError, match=message):
        ridgedist.simulate(study(model, replications=100, **keys))
