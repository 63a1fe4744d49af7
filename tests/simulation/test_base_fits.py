"""Rules on robust, restricted, mixed and users' base fits, against dense calculations on replayed data."""

import json

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import ridgedist
from ridgedist.fits import robust
from tests.assertions import assert_below, assert_close, assert_identical_results
from tests.simulation import plain
from tests.simulation.models import FALSE, LAWS, MODELS, TRUE

PRIOR = {"kind": "mixed", "R": [[1, -1, 0], [0, 1, 1]], "covariance": [[0.5, 0.1], [0.1, 0.2]]}
SOME = ["toeplitz", "unit-sd", "random", "contaminated, intercept", "heteroscedastic", "partial linear"]
SOME += ["ar1, differenced", "largest-eigenvector", "ar1, differenced, fixed X", "contaminated, mean, fixed X"]
OWN = ["mse", "k_mean", "bias", "prediction_error", "mse_exact"]


@pytest.mark.parametrize("restriction", [TRUE, FALSE], ids=["true", "false"])
@pytest.mark.parametrize("name", SOME)
def test_the_restricted_fit_equals_a_dense_calculation(name, restriction):
    model, fits = MODELS[name], {"held": {"kind": "restricted"} | restriction}
    estimators = ["OLS", *(f"{rule}@held" for rule in plain.ESTIMATORS)]
    study = plain.study(model, replications=5, estimators=estimators, fits=fits, measures=["bias", "beats_baseline"])
    results = ridgedist.simulate(study).squeeze().sel(estimator=estimators[1:])
    data = [ridgedist.replay(study, i) for i in range(5)]
    estimates = np.array([plain.analyse(model | {"restriction": restriction}, *each)[1] - each.beta for each in data])
    losses = (estimates**2).sum(axis=-1)
    assert_close(results.mse, losses.mean(axis=0))
    assert_close(results.bias, estimates.mean(axis=0), atol=1e-9)
    assert_close(results.beats_baseline, (losses < plain.losses(model, data)[:, :1]).mean(axis=0))


@pytest.mark.parametrize("name", ["toeplitz, fixed X", "ar1, differenced, fixed X", "partial linear, fixed X"])
def test_the_restricted_fit_has_the_exact_risk_of_the_model_key(name):
    keys = {"replications": 2, "measures": ["mse_exact", "prediction_error"], "define": {"fixed": 2}}
    fitted = plain.study(MODELS[name], estimators=["fixed@r"], fits={"r": {"kind": "restricted"} | FALSE}, **keys)
    restricted = plain.study(MODELS[name] | {"restriction": FALSE}, estimators=["fixed"], **keys)
    first, second = (ridgedist.simulate(each).mse_exact.values.flat[0] for each in (fitted, restricted))
    assert_close(first, second, rtol=1e-9)


@pytest.mark.parametrize("bias", [0, [0.7, -0.2]])
@pytest.mark.parametrize("name", [*SOME, "false restriction"])
def test_the_mixed_fits_risk_is_its_exact_risk(name, bias):
    keys = {"estimators": ["OLS@prior", "fixed@prior"], "define": {"fixed": 2}, "measures": ["mse_exact"]}
    study = plain.study(MODELS[name], n=15, replications=6000, fits={"prior": PRIOR | {"bias": bias}}, **keys)
    results = ridgedist.simulate(study).sel(estimator=keys["estimators"])
    assert_below(abs(results.mse - results.mse_exact), 4 * np.hypot(results.mse_se, results.mse_exact_se))


@pytest.mark.parametrize("name", ["toeplitz, fixed X", "partial linear, fixed X"])
def test_the_mixed_fits_exact_risk_equals_its_dense_formula(name):
    model, delta = MODELS[name], np.array([0.7, -0.2])
    keys = {"estimators": ["fixed@prior"], "define": {"fixed": 2}, "measures": ["mse_exact"]}
    study = plain.study(model, replications=2, fits={"prior": PRIOR | {"bias": delta}}, **keys)
    x, _, beta = ridgedist.replay(study)
    d, r, v = plain.transform(model, 30), np.array(PRIOR["R"]), np.array(PRIOR["covariance"])
    inverse = np.linalg.inv(x.T @ d.T @ d @ x + r.T @ np.linalg.solve(v, r) + 2 * np.eye(3))
    a, b = inverse @ x.T @ d.T @ d, inverse @ r.T @ np.linalg.inv(v)
    bias = a @ (x @ beta + plain.smooth(model, 30)) + b @ (r @ beta + delta) - beta
    expected = 2.0 * np.trace(a @ a.T + b @ v @ b.T) + bias @ bias
    assert_close(ridgedist.simulate(study).mse_exact.values.flat[0], expected, rtol=1e-9)


def huber_plainly(x, y):
    """The coefficients and Silvapulle's A^2."""
    b = np.linalg.lstsq(x, y)[0]
    for _ in range(150):
        residuals = y - x @ b
        cut = 1.345 * np.median(abs(residuals)) / 0.6745
        root = np.sqrt(np.minimum(1, cut / abs(residuals)))
        b, last = np.linalg.lstsq(x * root[:, None], y * root)[0], b
        if abs(b - last).max() < 1e-9:
            break
    return b, (residuals.clip(-cut, cut) ** 2).sum() / (len(y) - len(b)) / (abs(residuals) <= cut).mean() ** 2


def robust_losses(model, x, y, beta):
    """Of Huber's fit, and of HKB on it."""
    if model.get("difference"):
        x, y = (plain.transform(model, len(y)) @ each for each in (x, y))
    intercept = model.get("intercept", False)
    b, s2 = huber_plainly(np.column_stack([x, np.ones(len(y))]) if intercept else x, y)
    b, x = b[:3], x - x.mean(axis=0) * intercept
    ridge = np.linalg.solve(x.T @ x + 3 * s2 / (b @ b) * np.eye(3), x.T @ x @ b)
    return ((np.array([b, ridge]) - beta) ** 2).sum(axis=1)


@pytest.mark.parametrize("name", [*SOME, "outliers in X", "false restriction", "unit-sd, fixed X"])
def test_huber_on_replayed_data(name):
    study = plain.study(MODELS[name], replications=5, estimators=["OLS@huber", "HKB@huber"], define={})
    losses = [robust_losses(MODELS[name], *ridgedist.replay(study, i)) for i in range(5)]
    assert_close(ridgedist.simulate(study).mse.squeeze(), np.mean(losses, axis=0), rtol=1e-4)


@pytest.mark.parametrize("name", ["contaminated, intercept", "t, fixed X"])
def test_huber_against_a_plain_simulation(name):
    model, rng = MODELS[name], np.random.default_rng(0)
    study = plain.study(model, replications=5000, estimators=["OLS@huber", "HKB@huber"], define={})
    fixed = None if model.get("redraw", True) else ridgedist.replay(study).X
    losses = [robust_losses(model, *plain.draw(model, 30, 0.8, 2.0, rng, fixed)) for _ in range(400)]
    plain.assert_agrees(ridgedist.simulate(study), np.array(losses))


def test_a_fit_is_computed_once_for_all_its_rules_and_changes_no_other_entry(monkeypatch):
    fitted, huber = [], robust.huber
    monkeypatch.setattr(robust, "huber", lambda data, c: fitted.append(len(data.y)) or huber(data, c))
    study = plain.study(MODELS["t"], sigma2=[1, 4], replications=512, estimators=["HKB", "all@huber"], define={})
    results = ridgedist.simulate(study)
    assert sum(fitted) == 512 and "GCV@huber" in results.estimator and "LOOCV@huber" not in results.estimator
    alone = ridgedist.simulate(study | {"estimators": ["HKB"]})
    assert_close(results.mse.sel(estimator=["HKB"]), alone.mse, rtol=0)


def test_the_three_ways_to_name_a_fit_agree():
    named = plain.study(MODELS["t"], estimators=["HKB@Huber"], define={"own": {"k": "HKB", "fit": "same"}})
    first, second = ridgedist.simulate(named | {"fits": {"same": {"kind": "huber", "c": 1.345}}}).mse.values.ravel()
    third = ridgedist.simulate(plain.study(MODELS["t"] | {"fit": "huber"}, estimators=["HKB"], define={})).mse.item()
    assert_close([second, third], first, rtol=1e-12)


def test_the_bits_do_not_depend_on_the_workers_and_a_stored_study_can_be_rerun_from_itself():
    estimators = ["OLS", "HKB@mm", "HKB@bisquare", "fixed@prior"]
    study = plain.study(MODELS["contaminated"], replications=1100, estimators=estimators, fits={"prior": PRIOR})
    one = ridgedist.simulate(study, workers=1)
    assert_identical_results(one, ridgedist.simulate(study, workers=2))
    assert_close(ridgedist.simulate(json.loads(one.experiment)).mse, one.mse, rtol=0)


def test_under_cauchy_errors_the_robust_rule_wins():
    estimators = ["OLS", "HKB", "HKB@huber"]
    results = ridgedist.simulate(
        plain.study({"p": 3, "errors": "cauchy"}, replications=2000, estimators=estimators, define={})
    ).squeeze()
    assert list(results.tied_with_best) == [False, False, True]
    assert list(np.isinf(results.mse)) == [True, True, False]


@pytest.mark.parametrize("intercept", [False, True])
def test_a_function_as_a_base_fit(intercept):
    fits = {"own": lambda x, y: np.linalg.lstsq(x, y)[0], "pair": {"function": huber_plainly, "robust": True}}
    estimators = ["HKB", "HKB@own", "HKB@huber", "HKB@pair"]
    model = {"p": 3, "intercept": intercept, "errors": LAWS["t"]}
    mse = ridgedist.simulate(plain.study(model, replications=7, estimators=estimators, fits=fits, define={})).mse
    assert_close(mse.values.ravel()[1::2], mse.values.ravel()[::2], rtol=1e-4)


def least_squares(x, y):
    return np.linalg.lstsq(x, y)[0]


def test_a_function_as_a_base_fit_has_the_unbiased_divisor_after_differencing():
    fits, estimators = {"own": least_squares}, ["HKB", "HKB@own"]
    study = plain.study(MODELS["partial linear"], replications=7, estimators=estimators, fits=fits, define={})
    assert_close(*ridgedist.simulate(study).k_mean.values.ravel())


def test_a_function_of_the_rows_is_not_made_robust_by_the_models_fit():
    model = {"p": 3, "errors": "cauchy", "fit": "huber"}
    study = plain.study(model, replications=2000, estimators=["OLS"], define={"own": least_squares})
    assert list(np.isinf(ridgedist.simulate(study).mse.squeeze())) == [False, True]


def test_a_rule_can_refer_to_one_on_the_same_fit():
    define = {"first": {"k": "HKB", "fit": "huber"}, "second": {"k": "2 * first", "fit": "huber"}}
    k = ridgedist.simulate(plain.study({"p": 3}, replications=7, estimators=[], define=define)).k_mean.values.ravel()
    assert_close(k[1], 2 * k[0])


def test_an_error_in_a_base_fit_is_counted_unless_it_comes_from_outside_the_data(caplog):
    def picky(x, y):
        return np.zeros(3) if y[0] < 0 else 1 // 0

    study = plain.study({"p": 3}, replications=20, estimators=["OLS@f"], define={}, fits={"f": picky})
    positive = sum(ridgedist.replay(study, i).y[0] >= 0 for i in range(20))
    assert ridgedist.simulate(study).no_base_fit == positive > 0 and "ZeroDivisionError" in caplog.text
    with pytest.raises(ridgedist.RunError, match="absent"):
        ridgedist.simulate(study | {"fits": {"f": lambda x, y: np.loadtxt("absent.txt")}})


def test_a_scikit_learn_regressor_as_a_rival():
    define = {
        "fixed": 2,
        "object": Ridge(alpha=2),
        "named": {"function": "sklearn.linear_model:Ridge", "arguments": {"alpha": 2}},
        "pipeline": make_pipeline(FunctionTransformer(), Ridge(alpha=2)),
    }
    study = plain.study({"p": 3, "intercept": True}, replications=9, estimators=[], define=define)
    first, *others = ridgedist.simulate(study).mse.values.ravel()
    assert_close(others, first)
    with pytest.raises(ridgedist.InputError, match="not linear in X"):
        ridgedist.Experiment.load(study | {"define": {"trees": RandomForestRegressor(3)}})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"estimators": ["HKB@hubre"]}, "unknown fit 'hubre'. Did you mean 'huber'"),
        ({"estimators": ["Huber"]}, "'Huber' is a base fit.*OLS@Huber"),
        ({"estimators": ["own@huber"], "define": {"own": least_squares}}, "own computes its own coefficients"),
        ({"estimators": [], "define": {"a": {"k": "HKB", "fit": "mm"}, "b": "2 * a"}}, "a is computed on the mm fit"),
        ({"fits": {"f": {"kind": "hampel"}}}, "fits.f: unknown value 'hampel'"),
        ({"fits": {"f": PRIOR | {"covariance": [[1]]}}}, "covariance must be 2 by 2"),
        ({"fits": {"f": PRIOR | {"covariance": [[1, 2], [2, 1]]}}}, "positive definite"),
        ({"fits": {"f": PRIOR | {"bias": [1]}}}, "bias must be a list with one number for each of the 2 rows"),
        ({"fits": {"f": PRIOR | {"r": [0, 0]}}}, "draws r anew"),
        ({"fits": {"f": {"kind": "restricted", "R": [[1, 2]]}}}, "fits.f, in models.m: R must be .* 3 numbers"),
        ({"fits": {"f": lambda x, y: [1, 2]}}, "must return a coefficient for each of the 3 columns"),
        ({"fits": {"f": lambda x: 1}}, "must be a function of X and y"),
        ({"fits": {"f": PRIOR}, "estimators": ["LOOCV@f"]}, "LOOCV@f: .*not exact"),
    ],
)
def test_bad_input(keys, message):
    with pytest.raises(ridgedist.InputError, match=message):
        ridgedist.simulate(plain.study({"p": 3}, estimators=["HKB@f"]) | keys)
