"""Published tables against results."""

import math

import numpy as np
import pytest

import ridgedist
from ridgedist import InputError
from ridgedist.report import compare, table
from tests.report.made import EXPERIMENTS, by_hand, command

PRINTED = EXPERIMENTS / "iguernane2016-printed.csv"


@pytest.fixture
def against(tmp_path):
    def against(text, *arguments, results=None, **options):
        (path := tmp_path / "printed.csv").write_text(text, encoding="utf-8")
        return compare(results or by_hand(), path, *arguments, **options)

    return against


def test_the_first_paper_is_reproduced(paper):
    found = compare(paper, PRINTED, 9000)
    assert found.sizes["entry"] == 576
    assert found.attrs["within"] >= 550
    assert found.attrs["median_gap"] <= 2


def test_another_design_does_not_pass_for_it(paper):
    swapped = ridgedist.load(paper).assign_coords(p=("model", [8, 6]))
    assert compare(swapped, PRINTED, 9000).attrs["within"] < 50


def test_gaps(against):
    # With 1,000 replications against 125, the combined error is 0.04 sqrt(1 + 8) = 0.12.
    found = against("n,A,C\n10,5,2.40\n20,1.36,3.00\n", 125)
    assert list(zip(found.n.values, found.estimator.values, strict=True)) == [
        (10, "C"),
        (10, "A"),
        (20, "A"),
        (20, "C"),
    ]
    assert found.combined_se.values == pytest.approx(0.12)
    assert found.last_digit.values == pytest.approx([0.01, 1, 0.01, 0.01])
    assert found.gap_se.values == pytest.approx([-0.4 / 0.12, -1 / 0.12, -3, 0])
    assert found.gap_percent.values == pytest.approx([-100 / 6, -20, -36 / 1.36, 0])
    assert found.within.values.tolist() == [False, True, True, True]
    assert found.attrs["median_gap"] == pytest.approx((100 / 6 + 20) / 2)
    assert against("n,A\n10,5\n").combined_se.item() == pytest.approx(0.04 * math.sqrt(2))


@pytest.mark.parametrize(
    ("printed", "unit"), [("4.10", 0.01), ("400", 1), ("0.0040", 1e-4), ("4.1e-3", 1e-4), ("4E+2", 100), ("0.00", 0.01)]
)
def test_the_last_digit(against, printed, unit):
    assert against(f"n,A\n10,{printed}\n").last_digit.item() == pytest.approx(unit)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffTable 1\r\n\r\nN;a;b\r\n10;4,10;1,10\r\n20;1,20;1,30\r\n",
        "\u03c3²\tn\tA\tB\n1\t10\t4.10\t1.10\n1\t20\t1.20\t1.30\n",
        "n,estimator,mse\n10,A,4.10\n10,b,1.10\n20,A,1.20\n20,B,1.30\n",
    ],
)
def test_tables_as_people_save_them(against, text):
    clean = against("n,A,B\n10,4.10,1.10\n20,1.20,1.30\n")
    assert against(text).drop_vars("row").equals(clean.drop_vars("row"))


def test_names_match_whatever_their_underscores(against):
    results = by_hand().assign_coords(estimator=["MI1_tables", "B", "C"])
    assert against("n,Mi1 Tables\n10,4\n", results=results).estimator.item() == "MI1_tables"


def test_a_blank_factor_is_the_one_above(against):
    with pytest.warns(UserWarning, match="value above"):
        assert against("n,estimator,mse\n20,A,1\n,C,3\n").n.values.tolist() == [20, 20]


def test_nothing_is_left_out_in_silence(against):
    with pytest.warns(UserWarning, match=r"match nothing: 'D'.*n = 15: row 3.*1 value blank in the table: row 4"):
        assert against("n,A,B,D\n10,4,1,1\n15,1,1,1\n20,,1,1\n").sizes["entry"] == 3


def test_our_own_csv_matches_exactly(against, troubled):
    with pytest.warns(UserWarning):
        found = against(table(troubled, "csv"), results=troubled)
    assert "=1+1" in found.estimator and not found.gap_percent.any()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sigma2,A\n1,4\n", "row 2: it does not say which n"),
        ("n,A\n10,4\n10,5\n", "rows 2 and 3 both give A"),
        ("n,X\n10,4\n", "none of its columns"),
        ("n,A\n11,4\n", "no value matches a result. No cell has n = 11"),
        ("n,A\n10,4\n20,many\n30,5\n", "row 3"),
    ],
)
def test_bad_tables(against, text, message):
    with pytest.raises(InputError, match=f"printed.csv.*{message}"):
        against(text)


def test_the_command(paper):
    lines = command("compare", paper, PRINTED).stdout.splitlines()
    verdicts = [line.split()[-1] for line in lines[3:23]]
    assert verdicts == sorted(verdicts) and verdicts[0] == "no"
    assert "of 576 printed values lie within" in " ".join(lines)
    result = command("compare", paper, PRINTED, "--format", "csv")
    assert len(result.stdout.splitlines()) == 1 + 576 and "median gap" in result.stderr


def test_a_fixed_x_is_compared_with_the_spread_between_draws(tmp_path):
    grid = {"n": [20, 50], "rho": [0.7, 0.95], "sigma2": 1}
    study = {"estimators": ["OLS", "HKB"], "replications": 1000, "grid": grid}
    ours = ridgedist.simulate(study | {"models": {"m": {"p": 4, "redraw": False}}})

    def within(seeds, **keys):
        for seed in seeds:
            theirs = ridgedist.simulate(study | {"seed": seed, "models": {"m": {"p": 4, "redraw": False, **keys}}})
            theirs.mse.to_series().to_csv(tmp_path / "table.csv")
            yield compare(ours, tmp_path / "table.csv").within.values

    assert np.mean(list(within(range(1000, 1004)))) >= 0.95
    assert np.mean(list(within([1000], error_variance="4 * sigma2"))) <= 0.25


def test_compare_runs_no_function_that_a_store_names(tmp_path):
    (tmp_path / "rule.py").write_text("def rule(spectrum):\n    return spectrum.s2\n")
    define = {"mine": {"function": f"{tmp_path}/rule.py:rule"}, "twice": "2 * mine"}
    model, grid = {"p": 4, "redraw": False}, {"n": 20, "rho": 0.9, "sigma2": 1}
    ours = ridgedist.simulate({"define": define, "grid": grid, "models": {"m": model}}, replications=500)
    (tmp_path / "rule.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()\n")
    (tmp_path / "table.csv").write_text(f"mine,twice\n{1.5 * ours.mse.values.flat[0]},100\n")
    found = compare(ours, tmp_path / "table.csv")
    assert found.within.values.tolist() == [False, True]
    assert not (tmp_path / "ran").exists()
