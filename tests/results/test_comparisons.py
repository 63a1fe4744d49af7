"""Standard errors, ratios, ties, flags and `precision` hold what they promise."""

import numpy as np
import pytest

import ridgedist
from ridgedist.moments import BATCHES, COUNT, SUMS, WIDE
from ridgedist.results.comparisons import pairing_groups, ties
from tests.assertions import assert_close

PAPER = ["OLS", "HK", "HKB", "LW", "MI1_tables", "MI2_tables"]
MODEL = {"predictors": "mcdonald-galarneau-last", "coefficients": "ones", "p": 6}


def study(**keys):
    grid = {"n": [10, 70], "rho": 0.94, "sigma2": [1, 25]}
    return {"replications": 2000, "estimators": PAPER, "grid": grid, "models": {"m": MODEL}} | keys


def repeated(experiment, count):
    """Independent runs along rho. Each value has its own streams, and one study costs far less than one per seed."""
    grid = experiment["grid"]
    return ridgedist.simulate(experiment | {"grid": grid | {"rho": grid["rho"] + 1e-9 * np.arange(count)}}, workers=1)


@pytest.fixture(scope="module")
def truth():
    return ridgedist.simulate(study(seed=10**6, replications=2_000_000))


@pytest.mark.parametrize("keys", [{}, {"precision": 0.03, "replications": 8000}], ids=["fixed", "precision"])
def test_intervals_cover_and_the_best_is_among_the_ties(keys, truth):
    runs = repeated(study(**keys), 1000)
    names = "mse", "mse_se", "ratio", "ratio_se", "heavy_tail", "tied_with_best", "k_negative"
    mse, mse_se, ratio, ratio_se, heavy, tied, negative = (runs[name].values for name in names)
    assert 0.93 <= (abs(mse - truth.mse.values) <= 1.96 * mse_se)[~heavy].mean() <= 0.97
    paired = ~(heavy | heavy[..., :1]) & (np.arange(6) > 0)
    assert 0.93 <= (abs(ratio - truth.ratio.values) <= 1.96 * ratio_se)[paired].mean() <= 0.97
    best = truth.mse == truth.mse.min("estimator")
    # In one cell, the k of MI1 is negative once in 20,000 data sets. A run that meets one rightly leaves it out.
    is_compared = ~((negative > 0) & best.values).any(axis=-1)
    assert (tied & best.values).any(axis=-1)[is_compared].mean() >= 0.95


def test_the_best_of_sixty_close_rivals_is_among_the_ties():
    define = {"ridge": {"k": np.linspace(0.8, 1.25, 60)}}
    experiment = study(estimators=[], define=define, grid={"n": 30, "rho": 0.5, "sigma2": 1}, replications=1000)
    experiment["models"] = {
        "m": MODEL | {"redraw": False, "coefficients": "random", "x_scale": 0.2, "error_variance": 1 / 6}
    }
    kept = []
    for seed in range(30):  # a fixed X changes only with the seed
        runs = repeated(experiment | {"seed": seed}, 10)
        # Averaged over beta, the risk is least at k = p sigma^2 = 1, whatever X is.
        kept.append(runs.tied_with_best[..., abs(runs.fixed_k.values - 1).argmin()])
    assert np.mean(kept) >= 0.93


def tied(sums, tail_index=np.inf, failed=0, fits=None):
    """From batch sums (cell, estimator, batch) of 6,400 replications, of which `failed` had no base fit."""
    shape = sums.shape[:2]
    summary, failed = np.zeros((*shape, WIDE)), np.broadcast_to(failed, shape)
    summary[..., SUMS:], summary[..., COUNT] = sums, 6400 - failed
    groups = pairing_groups(np.full(shape, 6400), failed, failed, fits or [""] * shape[1])
    means = sums.sum(axis=-1) / summary[..., COUNT]
    errors = sums.std(axis=-1, ddof=1) * 8 / summary[..., COUNT]
    return ties(summary, means, errors, np.ones(shape, bool), groups, np.full(shape, tail_index))


@pytest.mark.parametrize("rivals", [6, 60])
def test_one_of_many_independent_equals_is_among_the_ties(rivals):
    sums = np.random.default_rng(0).gamma(100, size=(2000, rivals, BATCHES))
    assert tied(sums)[:, 0].mean() >= 0.95
    sums[:, 0] += 10  # eight standard errors worse
    assert tied(sums)[:, 0].mean() < 0.01


def test_one_huge_loss_does_not_hide_a_gap():
    sums = np.random.default_rng(0).gamma(100, size=(1, 2, BATCHES)) * [[1], [2]]
    sums[0, 1, 7] = 1e30
    assert tied(sums).tolist() == [[True, False]]


def test_a_constant_is_tied_with_a_pareto_loss_of_the_same_mean():
    pareto = (1 + np.random.default_rng(0).pareto(1.5, (1000, BATCHES, 100))).sum(axis=-1)
    sums = np.stack([np.full(pareto.shape, 300.0), pareto], axis=1)
    assert tied(sums, tail_index=1.5)[:, 0].mean() >= 0.95
    assert tied(sums)[:, 0].mean() < 0.85  # so the allowance is needed


def test_rules_on_one_base_fit_are_paired_despite_its_failures():
    rng = np.random.default_rng(0)
    sums = rng.gamma(100, size=(1, 1, BATCHES)) + rng.normal([[0], [1]], 0.1, (1, 2, BATCHES))
    assert tied(sums, failed=500).tolist() == [[True, False]]
    assert tied(sums, failed=500, fits=["", "firth"]).tolist() == [[True, True]]
    assert tied(sums, fits=["", "firth"]).tolist() == [[True, False]]


def test_ols_is_flagged_by_theory_when_n_is_close_to_p_and_rarely_otherwise():
    experiment = study(estimators=["OLS"], replications=9000, grid={"n": [10, 70], "rho": 0.8, "sigma2": 1})
    experiment["models"] = {"m": MODEL | {"p": 8}}
    heavy = repeated(experiment, 200).heavy_tail
    assert heavy.sel(n=10).all()
    assert heavy.sel(n=70).mean() <= 0.01


def test_four_degrees_of_freedom_are_flagged_until_the_run_is_long():
    grid = {"n": 10, "rho": np.linspace(0.5, 0.9, 20), "sigma2": 1}
    short, long = (ridgedist.simulate(study(estimators=["OLS"], grid=grid, replications=r)) for r in (9000, 32_000))
    assert short.heavy_tail.all()
    assert not long.heavy_tail.all()


def test_theory_spares_a_fixed_x_and_a_bounded_loss():
    models = {"redrawn": MODEL | {"p": 8}, "fixed": MODEL | {"p": 8, "redraw": False}}
    experiment = study(estimators=["OLS"], define={"one": 1}, models=models, grid={"n": 10, "rho": 0.5, "sigma2": 1})
    heavy = ridgedist.simulate(experiment, replications=9000).heavy_tail.squeeze()
    assert heavy.values.tolist() == [[True, False], [False, False]]


def test_failures_and_negative_k_never_win():
    define = {"lucky": {"k": "where(abs(sum(beta^2) - 6) < 0.3, 0, 0 / 0)"}, "negative": "where(s2 < 0.7, -1e-9, HKB)"}
    experiment = study(estimators=["OLS"], define=define, grid={"n": 70, "rho": 0.94, "sigma2": 1})
    results = ridgedist.simulate(experiment).squeeze()
    assert (results.mse[1:] < results.mse[0]).all()
    assert results.tied_with_best.values.tolist() == [True, False, False]
    assert results.heavy_tail.values.tolist() == [False, False, True]
    assert np.isnan(results.ratio_se[1])


def test_one_estimator_under_two_names_ties_with_itself():
    results = ridgedist.simulate(
        study(estimators=["HKB"], define={"same": "hmean(s2 / alpha^2)"}, grid={"n": 70, "rho": 0.9, "sigma2": 1})
    )
    assert results.tied_with_best.all()


def test_precision_stops_each_cell_at_its_first_precise_check():
    experiment = study(
        precision=0.01, replications=20_000, estimators=["OLS", "HKB"], grid={"n": [9, 200], "rho": 0.5, "sigma2": 1}
    )
    results = ridgedist.simulate(experiment).squeeze()
    assert results.replications.values.tolist() == [[20_000] * 2, [8000] * 2]
    assert results.capped.values.tolist() == [[True] * 2, [False] * 2]
    sooner, then = (
        ridgedist.simulate(experiment | {"precision": None}, replications=r).squeeze().sel(n=200) for r in (4000, 8000)
    )
    assert (sooner.mse_se / sooner.mse).max() > 0.01 >= (then.mse_se / then.mse).max()
    assert_close(then.mse, results.mse.sel(n=200), rtol=1e-12)


def test_an_estimator_left_at_a_lower_count_is_still_compared(tmp_path):
    experiment = study(estimators=["OLS", "HKB", "LW"], grid={"n": 30, "rho": 0.99, "sigma2": 1})
    ridgedist.simulate(experiment, tmp_path / "s.zarr")
    ridgedist.simulate(experiment | {"estimators": ["OLS", "LW"]}, tmp_path / "s.zarr", 8000)
    grown = ridgedist.load(tmp_path / "s.zarr").squeeze()
    assert grown.replications.values.tolist() == [8000, 2000, 8000]
    assert grown.mse.idxmin() == "HKB" and grown.tied_with_best.values.tolist() == [False, True, False]


def test_t_errors_with_no_fourth_moment_are_flagged_by_theory():
    model = MODEL | {"errors": {"each": [{"kind": "t", "df": df} for df in (3, 4, 8)]}}
    experiment = study(estimators=["OLS", "HKB"], define={"null": "inf"}, models={"m": model}, replications=20_000)
    heavy = ridgedist.simulate(experiment | {"grid": {"n": 70, "rho": 0.5, "sigma2": 1}}).heavy_tail.squeeze()
    assert heavy.values.tolist() == [[True, True, False], [True, True, False], [False] * 3]


def test_a_failure_on_either_side_is_no_defeat():
    define = {"patchy": "where(s2 > 1, 0, 0 / 0)", "null": "inf", "never": "log(-1)"}
    experiment = study(estimators=["OLS"], define=define, grid={"n": 70, "rho": 0.5, "sigma2": 1})
    beats = ridgedist.simulate(experiment | {"baseline": "null", "measures": "beats_baseline"}).beats_baseline.squeeze()
    np.testing.assert_array_equal(beats, [1, 1, 0, np.nan])
