"""The worst case, against closed forms and theory."""

import pickle

import numpy as np
import pytest
import tomli_w
import xarray as xr

import ridgedist
from ridgedist import InputError, report
from ridgedist.models.rows import fixed_x
from ridgedist.report.plots.figures import COLOURS
from ridgedist.report.worst import verdict
from ridgedist.worstcase.studies import plan_confirmation, plan_search
from tests.assertions import assert_below, assert_close
from tests.report.made import command


def study(model=None, **keys):
    return {
        "seed": 1,
        "replications": 200,
        "estimators": ["OLS", "HKB"],
        "grid": {"n": 20, "rho": 0.9, "sigma2": 1},
        "models": {"m": {"p": 3} | (model or {})},
    } | keys


def ridge_risk(lam, k, alpha2):
    return (lam / (lam + k) ** 2 + k**2 * alpha2 / (lam + k) ** 2).sum(axis=-1)


@pytest.mark.parametrize(("k", "highest"), [(1, 1000), (0.3, 2), (10, 30)])
def test_a_fixed_k_on_a_fixed_x_meets_the_closed_form(k, highest):
    given = study({"p": 4, "redraw": False}, replications=10_000, estimators=["OLS"], define={"ridge": {"k": k}})
    x = fixed_x(ridgedist.Experiment.load(given).designs[0][0])[0]
    lam = np.linalg.eigvalsh(x.T @ x)[::-1]
    # The risk is linear in the squares of alpha, so under a bound on the signal it is greatest on an axis.
    ratios = ridge_risk(lam, k, np.diag(highest * 20 / lam)) / (1 / lam).sum()
    found = ridgedist.worst_case(given, signal_to_noise=(0.01, highest))
    assert found.worst_ratio.dims == ("model", "n", "rho", "estimator")
    worst = found.sel(estimator="ridge").squeeze()
    assert_close(worst.worst_ratio, ratios.max(), rtol=0.02)
    assert_below(abs(worst.worst_ratio - ratios.max()), 4 * worst.worst_ratio_se)
    assert (worst.worst_direction, worst.worst_signal_to_noise) == ("eigenvector 4 of 4", highest)

    signals = found.signal_to_noise.values
    alpha2 = signals[:, None, None, None] * np.diag(20 / lam)[:, None]
    own = ridge_risk(lam, k, alpha2)[..., 0]
    highest_ratio, beats = own.max(axis=1) / (1 / lam).sum(), worst.beats_baseline.values
    assert beats[highest_ratio < 0.8].all() and not beats[highest_ratio > 1].any() and beats.any()
    best = ridge_risk(lam, np.geomspace(1e-6, 1e6, 2000)[:, None], alpha2).min(axis=-1)
    assert_close(worst.regret, (own / best).max(), rtol=0.03)


def test_james_stein_is_never_worse_on_orthonormal_columns():
    x = np.linalg.qr(np.random.default_rng(0).normal(size=(20, 5)))[0]
    given = study(replications=4000, estimators=["OLS", "James_Stein", "fixed_k"], grid={"sigma2": 1})
    found = ridgedist.worst_case(given | {"models": {"m": {"predictors": x}}}).squeeze()
    stein = found.sel(estimator="James_Stein")
    assert_below(stein.worst_ratio, 1 + 3 * stein.worst_ratio_se)
    assert_below(0.99, stein.worst_ratio)
    assert found.loses.values.tolist() == [False, False, True]
    assert "Never found to be worse than OLS: James_Stein." in verdict(found.expand_dims("model"))


def test_the_confirmation_has_other_draws_and_the_same_x(tmp_path):
    given = study({"redraw": False})
    search = plan_search(ridgedist.Experiment.load(given))
    design, cells = search.experiment.designs[0]
    fresh = pickle.loads(pickle.dumps(plan_confirmation(search, {cells[0].key}).designs[0][0]))
    assert_close(fixed_x(fresh)[0], fixed_x(design)[0])
    assert fresh != design and fresh.streams.rng(0).random() != design.streams.rng(0).random()

    found = ridgedist.worst_case(given, tmp_path / "w").sel(estimator="HKB").squeeze()
    where = {"model": f"m, {found.worst_direction.item()}, at sigma2 = 1", "sigma2": found.worst_signal_to_noise.item()}
    confirmed = ridgedist.load(tmp_path / "w" / "confirmation.zarr").sel(estimator="HKB", **where).squeeze()
    assert (confirmed.ratio, confirmed.replications) == (found.worst_ratio, 2000)


def test_a_rule_with_units_is_tried_at_each_error_variance():
    grid = {"n": 20, "rho": 0.9, "sigma2": [1, 9]}
    define = {"units": {"k": "s2"}, "three": {"k": "3"}}
    both = ridgedist.worst_case(study(grid=grid, define=define)).squeeze()
    alone = ridgedist.worst_case(study(grid=grid | {"sigma2": 9}, define=define)).squeeze()
    assert both.worst_sigma2.sel(estimator="units") == 9
    assert_close(both.worst_ratio, alone.worst_ratio, rtol=1e-9)
    assert len(plan_search(ridgedist.Experiment.load(study(grid=grid))).variants["m"]) == 6


def test_the_search_is_the_study_that_a_user_would_write():
    grid = {"n": 20, "rho": 0.9, "sigma2": 4}
    model = {"x_scale": "sigma2", "error_variance": "2 * sigma2", "intercept": True}
    given = study(model, grid=grid, define={"units": {"k": "s2"}})
    found = ridgedist.worst_case(given, signal_to_noise=(5, 5))
    by_hand = study(model | {"coefficients": "smallest-eigenvector", "signal_to_noise": 5})["models"]
    expected = ridgedist.simulate(given | {"models": by_hand}).ratio.sel(estimator="units")
    assert_close(found.highest_ratio.sel(estimator="units").item(), expected.item(), rtol=1e-9)


def test_models_that_differ_only_in_beta_are_searched_once():
    given = study({"coefficients": {"each": ["equal", "smallest-eigenvector"]}})
    assert len(plan_search(ridgedist.Experiment.load(given)).experiment.models) == 6
    ratios = ridgedist.worst_case(given).worst_ratio.values
    assert_close(ratios[0], ratios[1])


def test_a_function_has_the_worst_case_of_its_formula():
    def ridge(X, y):
        return np.linalg.solve(X.T @ X + np.eye(3), X.T @ y)

    given = study(replications=20, estimators=["OLS", "fixed_k"], define={"mine": ridge})
    ratios = ridgedist.worst_case(given, signal_to_noise=(100, 200), workers=1).worst_ratio.squeeze()
    assert_close(ratios.sel(estimator="mine"), ratios.sel(estimator="fixed_k"))


def test_a_family_counts_only_points_that_mostly_have_a_fit(tmp_path):
    given = study({"p": 2, "family": "logistic"}, grid={"n": 20, "rho": 0.9}, replications=100)
    assert ridgedist.worst_case(given).signal_to_noise.max() == 10
    found = ridgedist.worst_case(given, signal_to_noise=(1, 1e5)).sel(estimator="HKB").squeeze()
    assert found.highest_ratio[0].notnull() and found.highest_ratio[-1].isnull() and "worst_sigma2" not in found
    assert_below(found.worst_signal_to_noise, 1000)


def test_a_cell_does_not_depend_on_a_wide_one_beside_it():
    def worst(n):
        given = study({"p": 12}, grid={"n": n, "rho": 0.5, "sigma2": 1}, estimators=["OLS", "HKB", "fixed_k"])
        return ridgedist.worst_case(given, signal_to_noise=(0.5, 2))

    both = worst([6, 24])
    for n in (6, 24):
        xr.testing.assert_equal(both.sel(n=[n]), worst(n))
    assert both.worst_direction.sel(n=24, estimator="HKB") == "eigenvector 12 of 12"
    assert "not in this table: HKB at model = m, n = 6" in " ".join(report.table(both).split())


def test_a_wide_cell_is_searched_where_x_cannot_see(tmp_path):
    given = study({"p": 12}, grid={"n": 6, "rho": 0, "sigma2": 1}, estimators=["OLS", "fixed_k"], replications=1000)
    ridgedist.worst_case(given, tmp_path / "w", signal_to_noise=(1e8, 1e8))
    ols = ridgedist.load(tmp_path / "w" / "search.zarr").sel(estimator="OLS").squeeze()
    for direction in ("equal beta", "x1 alone", "x1 - x2", "random beta"):
        cell = ols.sel(model=f"m, {direction}, at rank 6, at sigma2 = 1")
        # Spherical rows miss 1 - n / p of any beta's squared length, which is here about the signal.
        assert_below(0.4e8, cell.mse)
    assert_below(ols.mse.sel(model="m, all equally, at rank 6, at sigma2 = 1"), 100)


def test_points_without_a_base_fit_are_no_wins_and_leave_a_worst_ratio():
    model = {"p": 4, "family": "logistic", "intercept": True}
    given = study(model, grid={"n": [12, 20], "rho": 0.9}, estimators=["ML", "GM"], replications=100)
    found = ridgedist.worst_case(given)
    gm = found.sel(estimator="GM")
    assert gm.worst_ratio.notnull().all() and gm.left_out.any("signal_to_noise").all()
    assert not (gm.left_out & gm.beats_baseline).any()
    row = report.table(found).splitlines()[3]
    assert row.startswith("GM") and not row.endswith("all") and "Never found" not in verdict(found)
    assert ",all," not in report.table(found, format="csv")


def test_an_infinite_mse_gives_way_to_the_studys_criterion():
    given = study({"errors": "cauchy"}, estimators=["OLS", "OLS@huber", "fixed_k"], replications=100)
    found = ridgedist.worst_case(given, signal_to_noise=(500, 1000))
    assert "geometric mean loss over that of OLS" in report.table(found)
    assert found.loses.values.ravel().tolist() == [False, False, True]
    assert_below(found.worst_ratio.sel(estimator="OLS@huber"), 0.5)


def test_a_pole_is_never_called_safe():
    found = ridgedist.worst_case(study(define={"pole": {"k": "s2 / min(alpha)"}}))
    assert found.k_negative.values.ravel().tolist() == [False, False, True]
    assert "Never found" not in verdict(found.sel(estimator=["OLS", "pole"]))


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (study(estimators=["OLS"]), {}, "Add another estimator"),
        (study(), {"signal_to_noise": (5, 1)}, "least ratio first"),
        (study(), {"signal_to_noise": (0, 1)}, "from 1e-12"),
        (study(), {"out": __file__}, "folder of its own"),
        (study({"restriction": {"R": [[1, 0, 0]], "r": [1]}}), {}, "restriction that gives r"),
        (study(grid={"n": list(range(10, 3000)), "rho": 0.9, "sigma2": 1}), {}, "the limits are"),
    ],
)
def test_bad_input(given, options, message):
    with pytest.raises(InputError, match=message):
        ridgedist.worst_case(given, **options)


def test_the_commands(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    given = study(define={"flat": {"k": "max(lam) / 20"}})
    (tmp_path / "s.toml").write_text(tomli_w.dumps(given))
    assert "try ridgedist worst-case s.toml\n" in command("run", "s.toml").stdout
    assert "Give the study's .toml file" in command("worst-case", "s.zarr").stderr
    first = command("worst-case", "s.toml").stdout
    assert "2 of 2 estimators, and flat by up to" in first
    caplog.clear()
    assert command("worst-case", "s.toml").stdout == first
    assert caplog.text.count("nothing is left to compute") == 2
    xr.testing.assert_identical(xr.load_dataset("s-worst-case/summary.zarr"), ridgedist.worst_case(given))
    assert first.startswith(command("table", "s-worst-case").stdout)
    assert command("table", "s-worst-case", "-f", "csv", "-e", "flat").stdout.count("\n") == 2
    assert command("report", "s.zarr", "--worst-case", "s-worst-case").exit_code == 0
    assert "and flat by up to" in (tmp_path / "s.html").read_text()

    drawn = report.plot("s-worst-case").legends[0].get_lines()
    assert [(line.get_label(), line.get_color()) for line in drawn[:2]] == [("HKB", COLOURS[1]), ("flat", COLOURS[2])]

    edited = ridgedist.simulate(study(define={"flat": {"k": "max(lam) / 30"}}))
    with pytest.raises(InputError, match=r"another define\.flat"):
        report.html(edited, worst_case="s-worst-case")


def test_a_short_search_does_not_settle_for_a_ratio_that_is_merely_precise():
    found = ridgedist.worst_case(study(replications=40)).sel(estimator="HKB").squeeze()
    assert_below(1.1, found.worst_ratio)


def test_regret_on_an_iterative_fit_is_against_its_best_fixed_k(tmp_path):
    given = study(estimators=["OLS", "HKB@huber"], replications=50)
    found = ridgedist.worst_case(given, tmp_path / "w", signal_to_noise=(1, 1)).sel(estimator="HKB@huber").squeeze()
    assert "oracle_fixed_k@huber" not in ridgedist.load(tmp_path / "w" / "search.zarr").estimator
    model = f"m, {found.regret_direction.item()}, at sigma2 = 1"
    mse = ridgedist.load(tmp_path / "w" / "confirmation.zarr").mse.sel(model=model).squeeze()
    assert_close(found.regret, mse.sel(estimator="HKB@huber") / mse.sel(estimator="oracle_fixed_k@huber"))
