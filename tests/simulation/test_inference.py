"""Intervals and tests in studies, against closed forms, a plain simulation and `fit`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ridgedist
from ridgedist import inference, report, spectrum
from ridgedist.distributions import normal_cdf, student_cdf, student_quantile
from ridgedist.errors import InputError
from ridgedist.formula.evaluate import evaluate
from tests.assertions import assert_below, assert_close, assert_equal
from tests.benchmarks import batched, simulation

MEASURES = ["coverage", "interval_length", "rejection_rate"]
BETA = [0.8, 0.0, 0.4]
T_9 = 2.262157162798  # the published 97.5% point of Student's t with 9 degrees of freedom


def study(model=(), **keys):
    models = {"m": {"p": 3, "coefficients": BETA} | dict(model)}
    grid = {"n": 12, "rho": 0.7, "sigma2": 1}
    return {"replications": 40_000, "estimators": ["OLS"], "measures": MEASURES, "grid": grid, "models": models} | keys


def run(experiment):
    return ridgedist.simulate(experiment).squeeze(["model", "n", "rho", "sigma2"])


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.floats(-1.5, 9))
def test_the_critical_value_leaves_five_percent_at_any_df(power):
    df = 10**power
    (t,) = evaluate([inference.critical_value(spectrum.DF)], {spectrum.DF: np.full((1, 1), df)})
    assert_close(2 * student_cdf(-t.item(), df), 0.05, rtol=1e-8)


@pytest.mark.parametrize(("n", "model"), [(4, {}), (12, {"intercept": True}), (12, {"redraw": False})])
def test_ols_covers_95_percent_and_holds_its_size(n, model):
    found = run(study(model, grid={"n": n, "rho": 0.7, "sigma2": 1})).sel(estimator="OLS")
    assert_below(abs(found.coverage - 0.95), 4 * found.coverage_se)
    assert_close(found.rejection_rate[1], 1 - found.coverage[1])
    assert_equal(found.true_zero, [0, 1, 0])
    assert not found.exceeds_size


def test_the_power_of_ols_is_the_noncentral_ts():
    experiment = study({"redraw": False})
    x, found = ridgedist.replay(experiment).X, run(experiment).sel(estimator="OLS")
    sd = np.sqrt(np.diag(np.linalg.inv(x.T @ x)))
    s = np.linspace(0, 4, 2001)
    density = s**8 * np.exp(-9 * s**2 / 2)  # of the root of a chi-square over its 9 degrees of freedom
    cdf = np.vectorize(normal_cdf)
    power = [np.average(cdf(shift - T_9 * s) + cdf(-shift - T_9 * s), weights=density) for shift in BETA / sd]
    assert_below(abs(found.rejection_rate - power), 4 * found.rejection_rate_se)
    length = 2 * T_9 * sd * np.average(s, weights=density)
    assert_below(abs(found.interval_length - length), 4 * found.interval_length_se)


@pytest.mark.parametrize("test", inference.TESTS)
def test_a_fixed_k_agrees_with_a_plain_simulation(test):
    experiment = study({"redraw": False}, define={"ridge": {"k": 3}}, test=test)
    x, found = ridgedist.replay(experiment).X, run(experiment).sel(estimator="ridge")
    y = x @ BETA + np.random.default_rng(1).standard_normal((40_000, 12))
    weights = np.linalg.solve(x.T @ x + 3 * np.eye(3), x.T)
    hat, b = x @ weights, y @ weights.T
    residuals = y - y @ (x @ np.linalg.pinv(x) if test == "sandwich" else hat)
    divisor, critical = (12 - np.trace(2 * hat - hat @ hat), 1.959964) if test == "cule" else (9, T_9)
    half = critical * np.sqrt((residuals**2).sum(axis=1, keepdims=True) / divisor * (weights**2).sum(axis=1))
    for name, values in zip(MEASURES, [abs(b - BETA) <= half, 2 * half, abs(b) > half], strict=True):
        error = np.hypot(found[f"{name}_se"], values.std(axis=0) / 200)
        assert_below(abs(found[name] - values.mean(axis=0)), 4 * error)


@pytest.mark.parametrize(
    ("model", "options", "rules"),
    [
        ({}, {"test": "halawa"}, ["OLS", "HKB", "GCV", "HKB@huber"]),
        ({"intercept": True}, {"test": "cule"}, ["HKB", "James_Stein"]),
        ({"family": "logistic", "intercept": True}, {"family": "logistic"}, ["ML", "HKB"]),
        ({"family": "gamma", "intercept": True}, {"family": "gamma", "test": "halawa"}, ["ML", "HKB"]),
    ],
)
def test_fit_decides_the_same_on_replayed_data(model, options, rules):
    grid, count = {"n": 60 if "family" in model else 12, "rho": 0.7, "sigma2": 1}, 12
    experiment = study(model, grid=grid, estimators=rules, replications=count, test=options.get("test"))
    options = options | {"scale": "none", "intercept": model.get("intercept", False)}
    fits = [ridgedist.fit(*ridgedist.replay(experiment, i)[:2], rules, **options) for i in range(count)]
    found = run(experiment)
    assert_close(found.rejection_rate, np.mean([each.p_value < 0.05 for each in fits], axis=0), atol=1e-12)
    assert_equal(found.true_zero, [[0, 1, 0]] * len(rules))
    # A length over its standard error is twice the critical value, whatever the rule and the coefficient.
    critical = (found.interval_length / 2).values / np.mean([each.coef_se for each in fits], axis=0)
    is_normal = options.get("test") == "cule" or options.get("family") == "logistic"
    df = np.inf if is_normal else grid["n"] - 3 - options["intercept"]
    assert_close([student_cdf(-t, df) for t in critical.ravel()], 0.025, rtol=1e-4)


def test_a_fixed_coefficient_and_a_function_of_coefficients_have_no_interval():
    define = {"own": {"function": lambda X, y: np.linalg.lstsq(X, y)[0]}}
    model = {"restriction": {"R": [[0, 0, 1]], "r": [0.4]}}
    found = run(study(model, define=define, replications=2000))
    for name in MEASURES:
        assert found[name].isnull().values.tolist() == [[False, False, True], [True] * 3]
    assert_below(abs(found.coverage - 0.95)[0, :2], 4 * found.coverage_se[0, :2])
    assert_equal(found.true_zero[0], [0, 1, 0])


def test_shrinking_to_nothing_covers_only_a_true_zero():
    found = run(study(define={"none": {"shrink": 0}}, replications=100)).sel(estimator="none")
    assert_equal(found.coverage, [0, 1, 0])
    assert_equal(found.rejection_rate + found.interval_length, 0)


def test_wide_cells_refuse_them_by_name():
    with pytest.raises(InputError, match="coverage needs more rows"):
        ridgedist.Experiment.load(study({"p": 20, "coefficients": "equal"}))


def test_a_store_never_mixes_two_tests(tmp_path):
    out, first = tmp_path / "s.zarr", study(estimators=["HKB"], replications=64, test="cule")
    ridgedist.simulate(first, out=out)
    ridgedist.simulate(first | {"measures": [], "test": None}, out=out)
    second = first | {"test": "halawa", "measures": ["coverage"]}
    with pytest.raises(InputError, match="test was cule and is halawa"):
        ridgedist.simulate(second, out=out)
    ridgedist.simulate(second, out=out, overwrite=True)
    stored = ridgedist.load(out)
    assert_equal(stored.coverage, ridgedist.simulate(second).coverage)
    assert stored.interval_length.isnull().all()


def test_tables_part_size_from_power_and_mark_a_test_that_fails(tmp_path):
    grid = {"n": 20, "rho": [0.9, 0.95], "sigma2": 1}
    results = ridgedist.simulate(study(grid=grid, define={"ridge": {"k": 20}}, replications=2000))
    size, power = report.table(results, measure="rejection_rate").split("\n\n")
    assert ": size" in size and ": power" in power and "does not hold its size" in power
    rows = [line for line in size.splitlines() if line.lstrip().startswith("0.9")]
    assert [(row.split()[1], row.count("s"), row[-1]) for row in rows] == [("2", 1, "s")] * 2
    assert "0.9 " in report.table(results, measure="rejection_rate", where={"coefficient": 1})
    figure = report.plot(results, measure="coverage", where={"coefficient": 2})
    assert "coefficient 2" in " ".join(figure.axes[0].get_ylabel().split() + figure.get_supylabel().split())
    with pytest.raises(InputError, match="coefficient=1"):
        report.plot(results, measure="coverage")
    report.html(results, out=tmp_path / "r.html")
    assert "does not hold its size" in (tmp_path / "r.html").read_text()


def test_the_benchmarks_baseline_does_the_same_job():
    keys = {"measure": {"absolute_error": "sum(abs(error))"}}
    experiment = ridgedist.Experiment.load(simulation.study(4000, measures=MEASURES) | keys)
    ((design, (level,)),) = experiment.designs
    ours, theirs = run(experiment), batched.cell(design, level, 4000, measures=experiment.measures)
    for name in [*MEASURES, "absolute_error"]:
        assert_below(abs(ours[name][:4].values - theirs[name][:4]), 4 * np.sqrt(2) * ours[f"{name}_se"][:4])


@pytest.mark.parametrize("model", [{}, {"redraw": False}, {"restriction": {"R": [[1, 1, 1]], "r": [1.2]}}])
def test_after_differencing_each_data_set_has_its_own_errors_and_df(model):
    rules, count = ["OLS", "HKB", "GCV"] if "restriction" in model else ["OLS", "HKB", "HKB@huber"], 7
    experiment = study({"smooth": "doppler", "difference": 2} | model, estimators=rules, replications=count)
    options = {"scale": "none", "intercept": False, "difference": 2, "restriction": model.get("restriction")}
    fits = [ridgedist.fit(*ridgedist.replay(experiment, i)[:2], rules, **options) for i in range(count)]
    found = run(experiment)
    # At an infinite k, `fit` has no p value, and the interval is the one point that the restriction leaves.
    rejects = [(each.p_value < 0.05) | (np.isinf(each.k) & (each.coef != 0)) for each in fits]
    assert_close(found.rejection_rate, np.mean(rejects, axis=0), atol=1e-12)
    lengths = [2 * student_quantile(0.975, each.attrs["df"]) * each.coef_se[:2] for each in fits]
    assert_close(found.interval_length[:2], np.mean(lengths, axis=0))


def test_ols_covers_after_differencing():
    found = run(
        study({"difference": 1, "smooth": "0 * u"}, grid={"n": 200, "rho": 0.7, "sigma2": 1}, replications=8000)
    )
    assert_below(abs(found.coverage - 0.95), 4 * found.coverage_se)
