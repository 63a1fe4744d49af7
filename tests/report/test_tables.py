"""Digits, marks, layout and rankings, against hand calculations."""

import io
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import ridgedist
from ridgedist.report import ranking, table
from ridgedist.report.summary import after_run
from ridgedist.report.tables.blocks import rounded
from tests.report.made import by_hand


def rows(results, **options):
    """The cells of every row of the Markdown table, headers included."""
    lines = table(results, "markdown", **options).replace("\\*", "!").splitlines()
    return [line[2:-2].split(" | ") for line in lines if line.startswith("|") and "---" not in line]


def tidy(results, **options):
    return pd.read_csv(io.StringIO(table(results, "csv", **options)))


@pytest.mark.parametrize(
    ("value", "error", "written"),
    [
        (1.23456, 0.04, ("1.23", "0.04")),
        (1.23456, 0.0123, ("1.235", "0.012")),
        (1.23456, 0.0296, ("1.235", "0.030")),
        (1.23456, 0.096, ("1.23", "0.10")),
        (3791.4, 104, ("3790", "100")),
        (648.3, 27.6, ("648", "28")),
        (-0.0004, 0.04, ("0.00", "0.04")),
        (1.234e9, 5e7, ("1.23e9", "5e7")),
        (2.3456e-7, 1.2e-9, ("2.346e-7", "1.2e-9")),
        (1.0, 0.0, ("1", "0")),
        (0.123456, np.nan, ("0.1235", "")),
        (np.nan, np.nan, ("-", "")),
        (np.inf, np.nan, ("inf", "")),
    ],
)
def test_the_error_decides_the_digits(value, error, written):
    assert rounded(value, error) == written


@given(st.floats(1, 10), st.integers(-100, 100), st.floats(-8, 1), st.sampled_from([-1, 1]))
def test_rounding_costs_at_most_a_sixth_of_the_error(digits, power, precision, sign):
    value = sign * digits * 10.0**power
    error = abs(value) * 10**precision
    for written, exact in zip(rounded(value, error), (value, error), strict=True):
        assert abs(float(written) - exact) <= error / 6 * (1 + 1e-6)


def test_marks():
    assert rows(by_hand()) == [
        ["n", "A", "B", "C"],
        ["10", "4.00 (0.04)", "**1.00** (0.04) !", "2.00 (0.04)"],
        ["20", "**1.00** (0.04) !", "**1.02** (0.04) =", "3.00 (0.04)"],
        ["30", "5.00 (0.04)", "**2.00** (0.04) !", "0.50 (0.04) ?k"],
        ["40", "**2.00** (0.04) !", "0.10 (0.04) f", "8.00 (0.04)"],
    ]
    assert re.findall(r"^\((.)\) ", table(by_hand()), re.M) == list("*=?kf")
    assert re.findall(r"^\((.)\) ", table(by_hand(), where={"n": 10}), re.M) == ["*"]


def test_leaving_out_the_best_crowns_no_other():
    assert [row[1:] for row in rows(by_hand(), estimators="A,C", where="n=10,20")[1:]] == [
        ["4.00 (0.04)", "2.00 (0.04)"],
        ["**1.00** (0.04) !", "3.00 (0.04)"],
    ]
    # A slice has lost A, so it cannot know whether B was the best at n = 20 or only tied.
    sliced = by_hand().sel(estimator=["B", "C"])
    assert rows(sliced)[2][1] == "**1.02** (0.04) ="
    assert "wins" not in ranking(sliced)


def test_a_heavy_tail_does_not_keep_an_entry_from_winning():
    results = by_hand()
    results.heavy_tail[0, 1] = True
    assert rows(results)[1][2] == "**1.00** (0.04) !?"
    assert ranking(results).wins.sel(estimator="B") == 2


def test_rules_whose_base_fit_fails_are_ranked_and_said_to_be_conditional():
    results = by_hand().assign_coords(fit=("estimator", ["", "", "firth"]))
    results["no_base_fit"] = results["separated"] = results.failed
    results.tied_with_best[3] = [False, True, False]
    assert rows(results)[4][2] == "**0.10** (0.04) !"
    assert ranking(results).mean_rank.sel(estimator="B") == 1.25
    for options in ({}, {"summary": True}, {"measure": "ratio"}):
        text = table(results, "markdown", **options)
        assert "(separation)" in text and "conditional" in text and "99.5% of them" in text and "unpaired" in text
    assert "conditional" not in table(results, where={"n": 10})


def test_a_rule_that_does_not_apply_is_neither_unfinished_nor_failed():
    results = by_hand().isel(n=[0, 1])
    results["applicable"] = results.mse != 4
    results.mse[0, 0], results.replications[0, 0] = np.nan, 0
    assert rows(results)[1][1] == "n/a"
    text = after_run(results, "s.zarr")
    assert "Not applicable: 1 of 6" in text
    assert not re.search("[Uu]nfinished|Failed|not been computed|Not asked", text)
    assert ranking(results).cells == 2 and ranking(results).mean_rank.sel(estimator="A") == 2


def test_results_under_a_fixed_x_are_said_to_hold_for_one_draw():
    models = {"held": {"p": 2, "redraw": False}, "drawn": {"p": 2}}
    grid = {"n": 20, "rho": 0.5, "sigma2": 1}
    results = ridgedist.simulate({"estimators": ["OLS", "HKB"], "grid": grid, "models": models}, replications=99)
    for options in ({}, {"summary": True}):
        assert "X is fixed in held, so the results hold for one draw of X" in table(results, "markdown", **options)
    assert "one draw" not in table(results.sel(model="drawn"), "markdown")


def test_a_ratio_is_flagged_where_its_baseline_is():
    results = by_hand()
    results.heavy_tail[0, 0] = True
    assert rows(results, measure="ratio", estimators="C")[1] == ["10", "0.500 (0.004) ?"]
    assert "baseline is not in this slice" in table(results.sel(estimator="C"), measure="ratio")


def test_entries_that_print_alike_but_differ_are_explained():
    results = by_hand()
    assert "print alike" not in table(results)
    results.mse[0, 2] = 1.001
    assert "print alike" in table(results)


def test_ranking():
    # Ranks by cell. A: 3, 1, 3, 1. B: 1, 2, 1, and 3 for failing. C: 2, 3, 2 as it stays behind the best, and 2.
    found = ranking(by_hand())
    assert found.estimator.values.tolist() == ["B", "A", "C"]
    assert {name: values.values.tolist() for name, values in found.items()} == {
        "wins": [2, 2, 0],
        "best_or_tied": [3, 2, 0],
        "mean_rank": [1.75, 2, 2.25],
        "median_ratio": [1.01, 1.75, 2.5],
        "worst_ratio": [np.inf, 4, 4],
        "failed": [1, 0, 0],
    }
    assert rows(by_hand(), summary=True)[1:3] == [
        ["B", "2", "3", "1.75", "-", "1"],
        ["A", "2", "2", "2.00", "4.00", "0"],
    ]


def test_ranking_agrees_with_pandas_where_nothing_is_flagged(paper):
    results = ridgedist.load(paper).sel(n=[70, 150], sigma2=[0.6, 1])
    assert not results.heavy_tail.any()
    wide = results.mse.to_series().unstack()
    found = ranking(results).to_dataframe().loc[wide.columns]
    np.testing.assert_allclose(found.mean_rank, wide.rank(axis=1).mean())
    np.testing.assert_allclose(found.worst_ratio, wide.div(wide.min(axis=1), axis=0).max())
    assert found.wins.to_dict() == {name: (wide.idxmin(axis=1) == name).sum() for name in wide}


def test_equal_estimators_share_their_rank_and_oracles_have_none():
    results = by_hand().isel(n=[0]).assign_coords(oracle=("estimator", [False, True, False]))
    results.mse[0] = [2, 1, 2]
    assert ranking(results).mean_rank.to_series().to_dict() == {"A": 1.5, "C": 1.5}


def test_the_default_layout_is_the_fields(paper):
    text, results = table(paper, "markdown"), ridgedist.load(paper)
    assert text.count("**MSE (standard error): model = ") == 2 * 4
    header, *block = rows(paper)[-17:]
    assert header[2:] == ["OLS", "HK", "HKB", "LW", "MI1\\_tables", "MI2\\_tables"]
    assert len({(n, rho) for n, rho, *_ in block}) == 16
    for n, rho, *entries in block:
        cell = results.sel(model="eight", sigma2=1, n=int(n), rho=float(rho))
        printed = [float(entry.split()[0].strip("*")) for entry in entries]
        assert (abs(printed - cell.mse) <= cell.mse_se / 6).all()


def test_csv_holds_every_digit(paper):
    found, expected = tidy(paper), ridgedist.load(paper).to_dataframe(["model", "n", "rho", "sigma2", "estimator"])
    expected = expected.reset_index()
    names = ["model", "p", "n", "rho", "sigma2", "estimator", "mse", "mse_se", "ratio", "k_mean", "heavy_tail"]
    pd.testing.assert_frame_equal(found[names], expected[names], rtol=1e-12, atol=0, check_dtype=False)
    flags = tidy(by_hand())
    assert flags[flags.best].estimator.tolist() == ["B", "A", "B", "A"]


@pytest.mark.parametrize("width", [80, 132])
def test_many_estimators_go_down_the_page_and_fit_it(catalogue, width):
    text, results = table(catalogue, width=width), ridgedist.load(catalogue)
    assert results.sizes["estimator"] > 60
    assert max(map(len, text.splitlines())) <= width
    assert len(re.findall(r"\d \(\d", text)) == results.mse.size


def test_top_keeps_the_baseline_and_the_leaders():
    assert rows(by_hand(), top=1)[0] == ["n", "A", "B"]
    assert tidy(by_hand(), summary=True, top=2).estimator.tolist() == ["B", "A"]


def test_one_estimator_wins_nothing(lone):
    assert "*" not in table(lone)


def test_capped_entries_and_failures_are_marked(troubled):
    results = ridgedist.load(troubled)
    entries = [entry for row in rows(troubled) if row[0] != "n" for entry in row[2:]]
    marks = np.array([re.sub(r"^\S+( \(.*\))?", "", entry) for entry in entries])
    for mark, name in {"c": "capped", "f": "failed", "?": "heavy_tail", "k": "k_negative"}.items():
        expected = results[name].values.ravel() > 0
        assert 0 < expected.sum() < expected.size
        np.testing.assert_array_equal(np.char.count(marks, mark), expected)


def test_bias_has_a_row_for_each_coefficient_of_its_model(swept):
    found = rows(swept, measure="bias", where=["errors=normal", "n=20"], estimators="HKB")
    assert [row[0] for row in found] == ["coefficient", *"123", "coefficient", *"12345"]


@pytest.mark.parametrize(
    ("where", "estimators", "expected"),
    [
        (["N = 20", "p=5", "errors=NORMAL"], "hkb, ols", [(5, 20, "HKB"), (5, 20, "OLS")]),
        ({"n": [50, 20], "model": "m(p=3, errors=normal)"}, ["OLS"], [(3, 50, "OLS"), (3, 20, "OLS")]),
        (["n=20", "model=m(p=3, errors=normal)"], "ridge", [(3, 20, f"ridge(k={k})") for k in (0, 0.1, 1, 10)]),
    ],
)
def test_selection_as_users_type_it(swept, where, estimators, expected):
    found = tidy(swept, where=where, estimators=estimators)
    assert list(zip(found.p, found.n, found.estimator, strict=True)) == expected


def test_every_way_of_giving_results_gives_the_same_table(paper):
    results = ridgedist.load(paper)
    expected = table(paper, where={"p": 6, "sigma2": 1})
    for part in (results, xr.open_zarr(paper), results.transpose("estimator", "rho", ...)):
        assert table(part.sel(model="six", sigma2=1)) == expected


@pytest.mark.parametrize("name", ["paper", "catalogue", "troubled", "swept", "lone"])
def test_a_run_ends_with_a_screenful(name, request):
    text = after_run(ridgedist.load(request.getfixturevalue(name)), "my study.zarr")
    is_large = name in ("paper", "catalogue")
    assert len(text.splitlines()) <= (30 if is_large else 60)
    assert ("(standard error)" not in text) == ("has the lowest mean rank" in text) == is_large
    assert ("ridgedist table 'my study.zarr'" in text) == is_large
    assert "Next: ridgedist report 'my study.zarr'" in text


def test_a_run_ends_by_counting_what_is_doubtful():
    text = after_run(by_hand(), "s.zarr")
    assert "cannot be trusted: 1 of 12 entries (C 1)." in text
    assert "Failed in some replications: 1 of 12 entries (B 1)." in text
    assert "In 1 of 4 cells the best has ties" in text


def test_your_rule_is_shown_however_it_ranks_and_sweeps_are_chosen_by_name():
    model = {"p": 3, "errors": {"each": ["normal", {"kind": "t", "df": 9}]}}
    study = {
        "estimators": ["OLS", "HK", "HKB", "GM"],
        "define": {"poor": 1e6},
        "grid": {"n": 99, "rho": 0, "sigma2": 1},
    }
    results = ridgedist.simulate(study | {"models": {"base": model, "other": {"p": 2}}})
    assert ranking(results).estimator[-1] == "poor"
    assert "poor" in table(results, top=1) and "poor" in table(results, top=1, summary=True)
    assert [ranking(results, where=where).cells for where in ("model=base", "errors=t")] == [2, 1]
