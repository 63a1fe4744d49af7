"""The verdict names the truly best rule, also under heavy tails, and however a rule is written."""

import json

import numpy as np
import pytest
import scipy.special
import scipy.stats
from hypothesis import example, given, settings
from hypothesis import strategies as st

import ridgedist
from ridgedist.distributions import histogram
from ridgedist.report import html, ranking, table
from tests.assertions import assert_below, assert_close

RULES = ["OLS", "HK", "HKB", "LW", "GM", "AM", "MED", "KM8", "Q95"]
T3 = {"kind": "t", "df": 3}


def study(model, n, **keys):
    return {"estimators": RULES, "grid": {"n": n, "rho": 0.9, "sigma2": [1, 10]}, "models": {"m": model}} | keys


@pytest.mark.parametrize(
    "experiment",
    [study({"p": 10}, 20), study({"p": 4}, [6, 7]), study({"p": 4, "errors": T3}, 30)],
    ids=["normal", "few df", "t(3)"],
)
def test_the_true_best_is_marked_and_a_much_worse_rule_is_not(experiment):
    truth = ridgedist.simulate(experiment | {"seed": 10**6}, replications=200_000).mse
    excess = (truth / truth.min("estimator")).values

    def share_marked(chosen, replications, seeds):
        runs = (ridgedist.simulate(experiment | {"seed": seed}, None, replications, workers=1) for seed in range(seeds))
        return np.mean([(run.tied_with_best.values & chosen).any(axis=-1) for run in runs])

    assert share_marked(excess == 1, 1000, 30) >= 0.95
    assert share_marked(excess >= 1.5, 10_000, 20) <= 0.05


def hkb(spectrum):
    return spectrum.p * spectrum.s2 / (spectrum.alpha**2).sum(axis=0)


@pytest.mark.parametrize(("model", "n"), [({"p": 4, "errors": T3}, 50), ({"p": 4}, [5, 6, 8, 9])])
def test_the_same_numbers_get_the_same_marks(model, n):
    define = {"function": hkb, "search": {"minimize": "(log(k) - log(GM))^2"}}
    results = ridgedist.simulate(study(model, n, estimators=["HKB", "GM"], define=define), replications=2000)
    assert_close(results.mse.sel(estimator="function"), results.mse.sel(estimator="HKB"))
    for name in ("heavy_tail", "tied_with_best"):
        assert (results[name].sel(estimator="function") == results[name].sel(estimator="HKB")).all()
    assert (results.heavy_tail.sel(estimator="search") == results.heavy_tail.sel(estimator="GM")).all()


def test_an_infinite_mse_is_said_so_and_the_geometric_mean_judges():
    experiment = study({"p": 4}, [5, 30], estimators=["OLS"], define={"one": 1}, measures=["geometric_mean_loss"])
    results = ridgedist.simulate(experiment).sel(sigma2=1)
    assert np.isinf(results.mse.squeeze()).values.tolist() == [[True, False], [False, False]]
    assert results.criterion == ranking(results).criterion == "geometric_mean_loss"
    assert results.tied_with_best.squeeze().values.tolist() == [[False, True]] * 2
    assert table(results).startswith("Geometric mean loss")
    assert "no finite mean, by theory" in table(results, "markdown", measure="mse")
    assert "judged by the geometric mean loss" in html(results)


def test_the_median_and_geometric_mean_of_a_chi_square_loss():
    # With one fixed predictor, the loss of OLS is its risk times a chi-square of 1 df.
    model, measures = {"p": 1, "redraw": False}, ["median_loss", "geometric_mean_loss", "mse_exact"]
    results = ridgedist.simulate(study(model, 20, estimators=["OLS"], measures=measures), replications=100_000)
    exact = {"median_loss": scipy.stats.chi2.median(1), "geometric_mean_loss": 2 * np.exp(scipy.special.digamma(0.5))}
    for name, value in exact.items():
        assert_below(abs(results[name] - value * results.mse_exact), 4 * results[f"{name}_se"])
    assert_close(results.geometric_mean_loss_se / results.geometric_mean_loss, np.pi / np.sqrt(2e5), rtol=0.03)


def test_a_grown_median_has_the_same_bits(tmp_path):
    experiment = study({"p": 3}, 20, estimators=["OLS", "HKB"], measures=["median_loss"])
    for replications in (7, 900, 1500, 40_000):
        grown = ridgedist.simulate(experiment, tmp_path / "s.zarr", replications)
    direct = ridgedist.simulate(experiment, replications=40_000, workers=1)
    assert_close(grown.median_loss, direct.median_loss, rtol=0)
    assert_close(grown.median_loss_se, direct.median_loss_se, rtol=0)


def in_pieces(values, size):
    record = histogram.record_of(values[:0])
    for start in range(0, len(values), size):
        record = histogram.join(record, histogram.record_of(values[start : start + size]))
    return record


@settings(derandomize=True, max_examples=60, deadline=None)
@example(6000, 1100, 0, 0.0)  # several windows, which differ
@given(st.integers(1, 6000), st.integers(30, 3000), st.integers(-250, 250), st.floats(0, 0.9))
def test_the_median_is_the_samples_at_any_scale_however_it_is_cut(count, size, power, share_constant):
    rng = np.random.default_rng(count)
    values = np.where(rng.random(count) < share_constant, 1.3, rng.standard_cauchy(count) ** 2) * 10.0**power
    found = histogram.median(in_pieces(values, size))[0]
    assert_close(found, np.median(values), rtol=0.005)
    assert found == histogram.median(histogram.record_of(values))[0]


@pytest.mark.parametrize("count", [200, 1000, 20_000])
def test_the_medians_interval_covers(count):
    rng = np.random.default_rng(0)
    found = np.array([histogram.median(histogram.record_of(rng.standard_cauchy(count) ** 2)) for _ in range(2000)])
    assert 0.93 <= np.mean(abs(found[:, 0] - 1) <= 1.96 * found[:, 1]) <= 0.97


def test_a_median_that_the_window_lost_is_not_guessed():
    assert np.isnan(histogram.median(in_pieces(np.repeat([1.0, 1e9], [2000, 4000]), 2000))[0])
    assert histogram.median(histogram.record_of(np.zeros(5000))) == (0, 0)


@pytest.mark.parametrize("criterion", [None, "mse", "median_loss", "prediction_error"])
def test_under_cauchy_errors_a_robust_rule_wins_by_any_criterion(criterion):
    experiment = study({"p": 4, "errors": "cauchy"}, 60, estimators=["OLS", "HKB", "OLS@huber", "HKB@huber"])
    results = ridgedist.simulate(experiment | ({"criterion": criterion} if criterion else {}), replications=2000)
    assert results.criterion == (criterion or "geometric_mean_loss")
    assert (np.isinf(results.mse) == [True, True, False, False]).all()
    assert (results.tied_with_best == [False, False, False, True]).all()
    again = ridgedist.Experiment.load(json.loads(results.experiment))
    assert (again.criterion, len(again.estimators)) == (criterion, 4)


def test_a_bounded_loss_or_a_robust_model_has_a_finite_mse_under_cauchy_errors():
    models = {"plain": {"p": 2, "errors": "cauchy"}, "robust": {"p": 2, "errors": "cauchy", "fit": "huber"}}
    experiment = study({}, 60, estimators=["OLS"], define={"bounded": "100 * s2"}, models=models)
    results = ridgedist.simulate(experiment, replications=2000).sel(sigma2=1).squeeze()
    assert np.isinf(results.mse).values.tolist() == [[True, False], [False, False]]
    assert ranking(results, where="fit=huber").cells == 1


def test_rules_are_compared_where_their_base_fit_is_sometimes_separated():
    define = {"patchy": "where(HKB > 0.3, HKB, 0 / 0)"}
    experiment = study({"p": 3, "family": "logistic"}, 15, estimators=["OLS", "HKB"], define=define)
    results = ridgedist.simulate(experiment | {"grid": {"n": 15, "rho": 0.9}}, replications=2000).squeeze()
    assert results.separated.all() and (results.failed > results.no_base_fit).values.tolist() == [False, False, True]
    assert results.tied_with_best.values.tolist() == [False, True, False]
    assert np.isfinite(results.ratio_se).values.tolist() == [True, True, False]
    assert "are conditional on the replications" in table(results, "markdown")
    assert " ?" not in table(results, measure="separated")
