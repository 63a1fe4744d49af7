"""The audit, and `ridgedist check` as a user sees it."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import ridgedist
from ridgedist import InputError
from ridgedist.cli import main
from ridgedist.estimators.audit import audit, audit_estimators
from ridgedist.estimators.catalogue import select

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
UNITS = {"units of X", "units of y"}


@cache
def whole_catalogue():
    return audit("all")


def kinds(report, name):
    return {each.kind for each in report.findings if each.estimator == name}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("OLS HK HKB AM GM MED GCV LOOCV MG KL Stein PCR", set()),
        ("LW KM2 KM3 KM4 KM5 KM6 KM7 KM8 KM9 KM10 KM11 KM12 fixed_k Liu", {"units of X"}),
        ("Liu_mm", {"unbounded", "units of X"}),
        ("KMS", UNITS),
        ("MI1", {"negative", "unbounded"}),
        ("MI2", {"negative", "unbounded", "units of X"}),
        ("MI1_tables MI2_tables", {"negative", "unbounded", "signs", *UNITS}),
    ],
)
def test_the_known_faults_of_published_rules(names, expected):
    for name in names.split():
        assert kinds(whole_catalogue(), name) == expected, name


def test_no_entry_is_counted_twice_or_undefined():
    assert len(whole_catalogue().estimators) >= 60
    assert not [each for each in whole_catalogue().findings if each.kind in ("duplicate", "undefined", "hides")]


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        ("1.01 * HKB", set()),
        ("HKB * sqrt(max(lam) / min(lam))", set()),
        ("s2 / sum(alpha)^2", {"signs"}),
        ("s2 / sum(abs(alpha))^2", set()),
        ("s2 / sum(beta)^2", set()),
        ("s2 * mean(lam)", {"units of y"}),
        ("sqrt(LW)", {"units of X"}),
        ("HKB - 2 * HK", {"negative", "unbounded"}),
        ("sqrt(HKB^2 - 4 * HK^2)", {"undefined"}),
        ({"k": "s2 / alpha^2 - HKB", "shrink": "lam / (lam + k)"}, {"negative", "unbounded"}),
        (lambda s: s.s2 / s.alpha.max(axis=0) ** 2, {"signs"}),
        (lambda s: np.random.default_rng().random(len(s.s2)), {"random"}),
        (lambda x, y: np.linalg.lstsq(x, y)[0].round(), UNITS),
    ],
)
def test_each_fault_is_found_and_no_other(definition, expected):
    assert kinds(audit(define={"mine": definition}), "mine") == expected


@pytest.mark.parametrize(
    ("definition", "entry"),
    [
        ("hmean(s2 / alpha^2)", "HKB"),
        ("p * rss / (n - p) / sum(beta^2)", "HKB"),
        ("s2 / prod(alpha^2)^(1 / p)", "GM"),
        ({"k": "HKB / 1.5", "d": 0.5, "shrink": "lam / (lam + k * (1 + d))"}, "HKB"),
        ({"k": "KL / 1.5", "d": 0.5, "shrink": "(lam - k * (1 + d)) / (lam + k * (1 + d))"}, "KL"),
        ({"minimize": "log(press)"}, "LOOCV"),
        ({"minimize": "(rss + sum(lam * (alpha * (1 - shrink))^2)) * exp(2 * sum(shrink) / n)"}, "AIC"),
        (lambda x, y: np.linalg.lstsq(x, y)[0], "OLS"),
    ],
)
def test_an_entry_under_another_name(definition, entry):
    (finding,) = audit(define={"new": definition}).findings
    assert (finding.kind, finding.detail) == ("duplicate", entry)


@pytest.mark.parametrize("name", ["alpha", "beta"])
def test_a_k_that_is_seldom_negative_is_found(name):
    report = audit(define={"high": f"max({name})", "low": f"-min({name})"}, p=20)
    assert "negative" in kinds(report, "high") & kinds(report, "low")


@pytest.mark.parametrize(
    ("shrink", "where"),
    [
        ("1 - s2 / sum(lam * alpha^2)", "as alpha nears 0"),
        ("1 - s2 / (lam * alpha^2)", "as alpha nears 0"),
        ("1 - mean(alpha^2) / alpha^2 / 100", "as one alpha nears 0"),
        ("1 - sum(lam * alpha^2) / s2", "as s2 nears 0"),
        ("1 + 1 / sqrt(lam)", "as an eigenvalue nears 0"),
        ("lam / (lam - 0.3)", "at a pole"),
        ("lam^2 / (lam - 40)^2", "at a pole"),
        ("sum(alpha^2) / (sum(alpha^2) - s2)", "at a pole"),
        ("maximum(0, 1 - s2 / sum(lam * alpha^2))", None),
        ("1 - sqrt(s2 / lam) / abs(alpha)", None),  # the estimate moves by only one standard error
        ("1000 * lam / (lam + 1)", None),
        ("1 / ((lam - 3)^2 + 1e-4)", None),
        ("where(lam > 3, 500, -500)", None),
    ],
)
def test_an_unbounded_factor(shrink, where):
    found = [
        each.detail for each in audit(define={"mine": {"shrink": shrink}}, p=2).findings if each.kind == "unbounded"
    ]
    assert found == ([where] if where else [])


def test_the_unbounded_entries_are_those_with_a_negative_k_and_one_that_divides_by_alpha():
    found = {each.estimator for each in whole_catalogue().findings if each.kind == "unbounded"}
    assert found == {"MI1", "MI2", "MI1_tables", "MI2_tables", "Liu_mm", "Liu_CL"}


def test_a_large_p_is_capped_and_n_stays_above_it():
    report = audit_estimators(select(["HKB"], {}, 8), [(50, 100_000), (8, 8), (503, 500)])
    assert (report.n, report.p, report.findings) == ((20, 103), (8, 100), ())


def test_rules_that_are_only_close_are_not_called_the_same():
    report = audit_estimators(select(["KM2", "KM8"], {}, 20), [(21, 20)])  # they differ by a term in n - p
    assert kinds(report, "KM2") == kinds(report, "KM8") == {"units of X"}


def test_a_coincidence_at_one_p_is_said_to_be_there():
    assert "mine (HKB, at p = 5)" in str(audit(define={"mine": "5 * DS"}, p=[5, 7]))


def test_a_retyped_entry_is_compared_with_the_original():
    assert not audit(define={"HKB": "hmean(s2 / alpha^2)"}).findings
    assert kinds(audit(define={"HKB": "3 * s2 / sum(alpha^2)"}), "HKB") == {"hides"}


@pytest.mark.parametrize("p", [0, 2.5, [], "six", 100_001])
def test_a_bad_p_is_refused(p):
    with pytest.raises(InputError, match="p: expected a whole number"):
        audit("HKB", p=p)


def check(*arguments):
    return CliRunner().invoke(main, ["check", *map(str, arguments)])


def written(tmp_path, define, n="[12, 40]", p=3):
    path = tmp_path / "study.toml"
    path.write_text(f"replications = 100\ngrid = {{n = {n}, rho = 0.9, sigma2 = 1}}\nmodels.m.p = {p}\n{define}")
    return path


def test_check_would_have_caught_the_first_papers_faults(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed, used = check(EXPERIMENTS / "iguernane2016-text.toml"), check(EXPERIMENTS / "iguernane2016.toml")
    assert printed.exit_code == used.exit_code == 0 and not list(tmp_path.iterdir())
    for line in (
        r"iguernane2016-text.toml is valid\.",
        r"Cells +96 \(2 models x 4 n x 4 rho x 3 sigma2\)",
        r"Time +about [\d.]+ s on one core",
        r"n = 10, p = 6; n = 10, p = 8",
        r"Negative k.*\n  MI1 \(in \d+ of 200 data sets\), MI2 ",
        r"Nothing found:\n  OLS, HK, HKB\n",
    ):
        assert re.search(line, printed.stdout), line
    for fault in ("signs of the eigenvectors", "units of y"):
        assert re.search(f"{fault}.*\n  .*MI1_tables, MI2_tables\n", used.stdout)


def test_the_function_returns_what_the_command_prints(tmp_path):
    path = written(tmp_path, 'define."<b>&".shrink = "lam / (lam - 0.3)"')
    report = ridgedist.check(path)
    assert re.sub("Time.*", "", f"{report}\n") == re.sub("Time.*", "", check(path).stdout)
    assert ("<b>&", "unbounded") in [finding[:2] for finding in report.findings]
    assert "&lt;b&gt;&amp; (at a pole)" in report._repr_html_() and "<b>" not in report._repr_html_()


def test_a_large_study_is_checked_without_a_trial(tmp_path, monkeypatch):
    monkeypatch.setattr("ridgedist.report.check.estimate", pytest.fail)
    result = check(written(tmp_path, 'estimators = ["HKB"]\nmeasures = ["bias"]', n=600, p=500))
    assert "very roughly" in result.stdout and "n = 200, p = 100" in result.stdout


@pytest.mark.parametrize(
    ("name", "advice"), [("HBK", "Did you mean 'HKB' or 'HK'"), ("lasso", "Choose from"), ("LW_MAS", "mean 'LW_MASS'")]
)
def test_a_mistyped_estimator(name, advice):
    with pytest.raises(InputError, match=advice):
        audit(name)


def test_check_audits_at_the_studys_own_n(tmp_path):
    define = 'define.mine = "HKB * sqrt(n - 13)"'
    assert "No finite estimate" in check(written(tmp_path, define)).stdout
    assert "Nothing found:\n  mine" in check(written(tmp_path, define, n=40)).stdout


def test_check_shows_a_functions_error(tmp_path):
    (tmp_path / "rules.py").write_text("def f(X, y):\n    return X @ y\n")
    result = check(written(tmp_path, 'define.mine.function = "rules.py:f"'))
    assert result.exit_code == 0
    assert re.search(r"mine \(in 200 of 200 data sets; rules.py:f: ValueError.*line\s+2\)", result.stdout, re.DOTALL)


@pytest.mark.parametrize(("n", "p"), [(2, 1), (4, 3), (10**6, 3), (45, 40)])
def test_check_at_the_edges_of_n_and_p(tmp_path, n, p):
    result = check(written(tmp_path, 'estimators = ["HKB", "GCV", "MG"]', n, p))
    assert result.exit_code == 0 and "depends" not in result.stdout and "No finite" not in result.stdout


@pytest.mark.parametrize(
    ("define", "p", "message"),
    [
        ('estimators = ["Thisted"]', 2, "estimators: Thisted needs at least 3 free coefficients, and there are 2"),
        ('define.mine = "2 * Thisted"', 2, "estimators: mine needs at least 3"),
        ('estimators = ["HKB"]', 12, "none of them"),
        ('define.mine = "sum(s2)"', 3, "define.mine: k: sum reduces over coefficients"),
    ],
)
def test_check_refuses_bad_input(tmp_path, define, p, message):
    result = check(written(tmp_path, define, p=p))
    assert result.exit_code == 2 and not result.stdout
    assert re.fullmatch(f"Error: .*study.toml: .*{message}.*\n", result.stderr)
