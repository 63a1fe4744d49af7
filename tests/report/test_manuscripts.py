"""What a manuscript and its referee need of tables, figures and the report."""

import html as html_text
import pickle
import re
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ridgedist
from ridgedist import InputError
from ridgedist.estimators.audit import audit
from ridgedist.estimators.catalogue import entries
from ridgedist.report import findings, html, plot, table
from ridgedist.report.summary import after_run
from ridgedist.report.tables.grid import Grid, Number
from ridgedist.report.tables.render import render
from ridgedist.templates import write_template
from tests.assertions import assert_close
from tests.report.made import EXPERIMENTS, SWEPT, by_hand, command

SMALL = {"seed": 1, "replications": 100, "estimators": ["OLS", "HKB"], "grid": {"n": 20, "rho": 0.9, "sigma2": 1}}


def test_fixed_decimals_with_and_without_errors():
    assert "1.020 (0.040)=" in table(by_hand(), decimals=3)
    text = table(by_hand(), decimals=1, errors=False)
    assert re.search(r"^10 +4\.0 +1\.0 \* +2\.0$", text, re.M) and "standard error)" not in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"decimals": -1}, "from 0 to 15"),
        ({"format": "csv", "errors": False}, "CSV has every digit"),
        ({"label": "tab:a"}, "for LaTeX"),
        ({"format": "latex", "label": r"a}\input{b"}, "only letters"),
        ({"baseline": "D"}, "unknown baseline"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        table(by_hand(), **options)


def test_another_baseline_gives_what_a_study_with_it_gives(swept):
    expected = ridgedist.simulate(SWEPT | {"baseline": "HKB"})
    assert table(swept, baseline="hkb") == table(expected, measure="ratio")
    assert command("table", swept, "--baseline", "HKB").stdout.startswith("MSE relative to HKB (standard error)")
    without_store = table(ridgedist.load(swept), "csv", baseline="HKB", measure="ratio").splitlines()
    column = without_store[0].split(",").index("ratio") - len(without_store[0].split(","))
    assert_close([float(line.split(",")[column]) for line in without_store[1:]], expected.ratio.values.ravel())
    assert "ratio_se" not in without_store[0]
    with pytest.raises(InputError, match="no beats_baseline"):
        table(swept, baseline="HKB", measure="beats_baseline")


def test_a_caption_makes_one_long_table_that_breaks_only_between_blocks(paper):
    text = table(paper, "latex", caption="All of it & more", label="tab:all", errors=False)
    assert (text.count(r"\begin{longtable}"), text.count(r"\label"), r"\begin{table}" in text) == (1, 1, False)
    assert r"\caption{All of it \& more}\label{tab:all}" in text
    rows = [line for line in text.partition(r"\endfoot")[2].splitlines() if re.match(r"\d", line)]
    assert [i for i, row in enumerate(rows, 1) if not row.endswith("*")] == list(range(16, 129, 16))
    floats = table(paper, "latex", label="t", long=False)
    assert re.findall(r"\\label\{(.*)\}", floats) == ["t", *(f"t-{i}" for i in range(2, 9))]


@given(st.lists(st.integers(1, 40), min_size=1, max_size=8))
def test_floats_are_cut_between_groups(sizes):
    rows = [[Number(str(group)), Number(str(i)), 1.5] for group, size in enumerate(sizes) for i in range(size)]
    floats = render(Grid(["n", "rho", "A"], rows, labels=2), "latex").split(r"\end{table}")[:-1]
    groups = [re.findall(r"^(\d+) &", part, re.M) for part in floats]
    assert sum(map(len, groups)) == len(rows) and all(0 < len(part) <= 40 for part in groups)
    assert all(before[-1] != after[0] for before, after in pairwise(groups))


def test_swept_values_go_by_their_labels():
    errors = {"each": ["normal", {"kind": "t", "df": 5}], "labels": ["light", "heavy"]}
    define = {"r": {"k": {"each": ["HKB / 2", "HKB"], "labels": ["half", "whole"]}}}
    results = ridgedist.simulate(SMALL | {"models": {"m": {"p": 3, "errors": errors}}, "define": define})
    assert results.model.values.tolist() == ["m(errors=light)", "m(errors=heavy)"]
    assert_close(results.mse.sel(estimator="r(k=whole)"), results.mse.sel(estimator="HKB"))
    expected = table(results.isel(model=[1]))
    assert table(results, where="errors=heavy") == table(results, where="errors=t") == expected
    for labels in (["a"], ["a", "a"], ["a", 1], ["a", "b, c"], "ab"):
        with pytest.raises(InputError, match="errors: labels"):
            ridgedist.Experiment.load(SMALL | {"models": {"m": {"p": 3, "errors": errors | {"labels": labels}}}})


def looks(figure):
    return {line.get_label(): (line.get_color(), line.get_marker()) for line in figure.legends[0].get_lines()}


@pytest.mark.parametrize("name", ["paper", "catalogue"])
def test_an_estimator_keeps_its_look(name, request):
    results = ridgedist.load(request.getfixturevalue(name)).isel(model=[0], n=[0], sigma2=[0])
    first = looks(plot(results, estimators=["OLS", "HK", "HKB", "LW"]))
    assert len({first[name] for name in ("OLS", "HK", "HKB", "LW")}) == 4
    for figure in (plot(results.sel(estimator=["LW", "HKB"])), plot(results, "nested", estimators="LW,OLS,HKB")):
        assert [looks(figure)[name] for name in ("HKB", "LW")] == [first["HKB"], first["LW"]]


def test_the_report_names_unconfirmed_formulas_and_the_audits_findings():
    rules = [each for each in entries() if not each.oracle]
    doubted = [each.name for each in rules if each.definition["checked"].startswith("Not confirmed")]
    calls = []

    def mine(X, y):
        calls.append(1)
        return np.linalg.lstsq(X, y)[0]

    define = {"odd": {"k": "s2 / max(alpha)"}, "mine": mine}
    study = SMALL | {"estimators": ["OLS", "HKB", doubted[0]], "models": {"m": {"p": 4}}, "define": define}
    results = ridgedist.simulate(study, workers=1)
    calls.clear()
    page = html_text.unescape(html(results))
    assert f"the formulas of {doubted[0]}. That holds for {len(doubted)} of the catalogue's {len(rules)}" in page
    assert re.search(r"Is a square missing\? <b>[^<]*odd", page) and re.search(r"Not audited.*<b>mine</b>", page)
    assert not calls and "Not confirmed" not in html(results, estimators="OLS,HKB")


def test_notebooks_show_html(troubled):
    for shown in (table(troubled), table(troubled, summary=True), findings(troubled, estimators=["OLS", "<b>"])):
        assert "&lt;b&gt;" in shown._repr_html_() and "<b>" in shown
        assert pickle.loads(pickle.dumps(shown)) == shown
    assert "<table>" in table(troubled)._repr_html_()
    assert "&lt;i&gt;" in audit(define={"<i>": {"k": 1}})._repr_html_()


@pytest.mark.parametrize(
    ("models", "is_easy"),
    [
        ([{}], True),
        ([{"coefficients": "largest-eigenvector"}, {"coefficients": [2, 2, 2]}], True),
        ([{"coefficients": {"kind": "eigenvectors", "weights": [1, 0]}}], True),
        ([{}, {"coefficients": "smallest-eigenvector"}], False),
        ([{"coefficients": [1, -1, 0]}], False),
        ([{"predictors": {"kind": "normal", "mean": [0, 0, 0], "covariance": np.diag([1, 2, 3])}}], False),
    ],
)
def test_a_run_says_if_every_beta_is_easy(models, is_easy):
    results = ridgedist.simulate(SMALL | {"models": {f"m{i}": {"p": 3} | keys for i, keys in enumerate(models)}})
    assert ("try ridgedist worst-case 'a b.toml'\n" in after_run(results, "s.zarr", "a b.toml")) == is_easy


def test_families_and_fits_can_be_selected_and_failures_go_by_cause():
    models = {"binary": {"p": 3, "family": "logistic"}, "robust": {"p": 3, "fit": "huber"}, "plain": {"p": 3}}
    results = ridgedist.simulate(SMALL | {"grid": SMALL["grid"] | {"n": 12}, "models": models})
    for where, names in {
        "family=logistic": ["binary"],
        "fit=huber": ["robust"],
        "family=normal": ["robust", "plain"],
    }.items():
        assert table(results, where=where) == table(results.sel(model=names))
    text = " ".join(after_run(results, "s.zarr").split())
    separated = results.separated.sel(estimator="OLS").sum().item()
    assert separated and f"of 300 replications: separation in {separated}" in text and "no_base_fit" not in text


def test_a_shipped_study_comes_with_its_code(tmp_path):
    assert [path.name for path in write_template(tmp_path / "simplex")] == ["simplex.toml", "simplex.py"]
    assert (tmp_path / "simplex.py").read_bytes() == (EXPERIMENTS / "simplex.py").read_bytes()
    assert write_template(tmp_path / "again.toml", "simplex") == [tmp_path / "again.toml"]
    (tmp_path / "simplex.py").write_text("mine")
    with pytest.raises(InputError, match=r"simplex\.py exists"):
        write_template(tmp_path / "third.toml", "simplex")
    assert (tmp_path / "simplex.py").read_text() == "mine" and not (tmp_path / "third.toml").exists()
