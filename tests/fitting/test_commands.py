import io
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import ridgedist
from ridgedist.cli import main
from ridgedist.fitting import predict, ridge_trace
from ridgedist.report.fit_plots import smooth_plot, trace_plot
from ridgedist.report.fits import fit_table
from tests.assertions import assert_close


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, hald_path):
    monkeypatch.chdir(tmp_path)
    Path("hald.csv").write_bytes(hald_path.read_bytes())


def run(line, *more, status=0):
    result = CliRunner().invoke(main, [*line.split(), *more], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def csv(line, *more):
    return pd.read_csv(io.StringIO(run(line, *more, "--format", "csv").stdout), index_col=0)


@pytest.mark.parametrize("format", ["text", "markdown", "latex"])
def test_tables_show_k_with_its_convention_and_no_fit_for_a_negative_k(format):
    result = run(f"fit hald.csv --response Y --estimators HKB,MI1 --define r=.01 --format {format}")
    for text in [
        "0.0130763",
        "unit length",
        "RSS / 8",
        "(10)",
        "7.23877",
        "leave-one-out",
        "take k as fixed",
        "254.423",
        "37.1063",
    ]:
        assert text in " ".join(result.stdout.split())
    line = next(line for line in result.stdout.splitlines() if line.lstrip("| ").startswith("MI1"))
    assert "negative k" in result.stdout and line.count(".") == 1
    assert result.output.count("MI1 gives no ordinary fit") == 1


def test_options_reach_the_fit(hald):
    table = csv(
        "fit hald.csv --response y --predictors X3,x1 --predictors x2 --estimators HKB",
        *["--scale", "unit-sd", "--df", "n-p"],
        *["--no-intercept", "--u", "x4", "--difference", ".8090,-.5,-.309", "--restrict", "1,-1,0=0.5"],
        *["--define", "liu.shrink=(lam + d) / (lam + 1)", "--define", "liu.d=[0.1, .5]"],
    )
    X, y = hald
    expected = ridgedist.fit(
        X[["x3", "x1", "x2"]], y, "HKB", "unit-sd", False, "n-p", u=X.x4, difference=[0.809, -0.5, -0.309],
        define={"liu": {"shrink": "(lam + d) / (lam + 1)", "d": [0.1, 0.5]}},
        restriction={"R": [[1, -1, 0]], "r": [0.5]},
    )  # fmt: skip
    assert table.index.tolist() == ["HKB", "liu(d=0.1)", "liu(d=0.5)"]
    assert_allclose(table.filter(like="coef("), expected.coef)
    assert_allclose(table.filter(like="coef_se("), expected.coef_se)


def test_a_file_as_saved_gives_the_same_fit(hald):
    frame = pd.concat(hald, axis=1)
    frame.to_excel("saved.xlsx", startrow=2)
    text = "Cement\r\n\r\n" + frame.to_csv(sep=";", decimal=",", lineterminator="\r\n") + "13;1;;3;4;5"
    Path("saved.csv").write_bytes(text.encode("utf-8-sig"))
    clean = csv("fit hald.csv --response y").filter(like="coef")
    assert_allclose(csv("fit saved.xlsx --response y").filter(like="coef"), clean)
    assert "column 'x2', row 17" in run("fit saved.csv --response y", status=2).stderr
    saved = csv("fit saved.csv --response y --drop-missing")
    assert_allclose(saved.filter(like="coef"), clean)
    assert set(saved.dropped) == {1}


def test_predictions(hald):
    hald[0][:2].iloc[:, ::-1].rename(columns=str.upper).assign(site="a").to_csv("new.csv", index=False)
    table = csv("fit hald.csv --response y --estimators HKB,MI1 --predict new.csv")
    assert table.index.tolist() == [2, 3]
    assert_allclose(table, predict(ridgedist.fit(*hald, ["HKB", "MI1"]), hald[0][:2]))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--response yy", "Did you mean 'y'"),
        ("--response y --predictors x1,Y", "only one of response"),
        ("--response y --predictors x1,X1", "given twice"),
        ("--response y --define 2*HKB", "NAME=FORMULA"),
        ("--response y --define r=0,5", "decimal point"),
        ("--response y --define r=1 --define r=2", "given twice"),
        ("--response y --restrict x1=0", "a row of R"),
        ("--response y --restrict 1,0=0", "4 numbers each"),
        ("--response y --difference three", "give an order"),
        ("--response y --trace hald.csv", "must end in .pdf"),
        ("--response y --smooth-plot f.png", "no f(u)"),
        ("--response y --experiment hald.csv", "must end in .toml"),
        ("--response y --experiment e.toml --truth MI1", "negative k"),
    ],
)
def test_bad_commands(line, message, hald_path):
    assert message in run(f"fit hald.csv {line}", status=2).stderr
    assert [path.read_bytes() for path in Path().iterdir()] == [hald_path.read_bytes()]


def test_a_text_column_is_never_dropped_in_silence(hald):
    pd.concat(hald, axis=1).assign(site="a").to_csv("text.csv", index=False)
    assert "column 'site', row 2" in run("fit text.csv --response y --drop-missing", status=2).stderr


def test_plots(hald):
    run("fit hald.csv --response y --u x4 --difference 1 --trace t.svg --smooth-plot f.pdf")
    assert b"<svg" in Path("t.svg").read_bytes() and Path("f.pdf").read_bytes().startswith(b"%PDF")
    X, y = hald
    fit = ridgedist.fit(X[["x1", "x2"]], y, ["OLS", "HKB", "LW"], u=X.x4, difference=1, define={"bad": -1})
    (axes,) = trace_plot(fit).axes
    assert {text.get_text() for text in axes.texts} == {"HKB", "LW"}
    low, high = axes.get_xlim()
    marks = [low * (high / low) ** line.get_xdata()[0] for line in axes.lines[-2:]]
    assert_allclose(marks, np.sort(fit.k[1:3]))
    ks, drawn = axes.get_legend_handles_labels()[0][1].get_data()
    assert_allclose(drawn, ridge_trace(fit, ks)[:, 1])
    lines, names = smooth_plot(fit).axes[0].get_legend_handles_labels()
    assert names == ["OLS", "HKB", "LW"]
    assert_allclose(lines[1].get_ydata(), fit.smooth[1])


@pytest.mark.parametrize(
    "options",
    ["", "--u x4 --difference 2 --restrict 1,-1,0=0.5 --scale unit-sd", "--no-intercept --scale none"],
)
def test_the_experiment_keeps_x_beta_and_sigma2(options):
    """With least squares as the truth, the exact risk of a fixed k is the fit's plug-in MSE."""
    line = f"fit hald.csv --response y --estimators OLS --define r=0.05 {options} --experiment out/e.toml"
    fitted = csv(line)
    assert "exists" in run(line, status=2).stderr
    Path("hald.csv").unlink()
    path = Path("out/e.toml")
    path.write_text('measures = ["mse_exact"]\n' + path.read_text())
    assert tomllib.loads(path.read_text())["grid"]["n"] == 13
    results = ridgedist.simulate(path).squeeze()
    assert_allclose(results.mse_exact, fitted.plugin_mse, rtol=1e-9)
    assert (abs(results.mse - results.mse_exact) < 4 * results.mse_se).all()


def test_roozbehs_table_1(hald_path):
    table = csv("roozbeh --order 2 --seed 5")
    printed = pd.read_csv(hald_path.with_name("roozbeh-table1.csv"), index_col=0).T
    assert table.columns.tolist() == [str(k) for k in range(12)]
    # Two data sets differ by their sampling error, but shrinking moves both alike.
    assert_allclose(table[:5], printed[:5], atol=4 * np.sqrt(2 * table.loc["true tr(MSE)", "0"]))
    assert_allclose(table["11"][:5] - table["0"][:5], printed[11][:5] - printed[0][:5], rtol=0.15)
    assert table.loc["Delta"].idxmax() == "4"
    assert_allclose(table.loc["true tr(MSE)"] / table.loc["tr(MSE)"], 1.25, atol=3 / 5000**0.5)
    text = run("roozbeh --order 2 --seed 5").stdout
    assert "4.1696" in text and f"{table.loc['beta2', '7']:.6f}" in text
    assert f"{table.loc['beta2', '7']:.6f}" not in run("roozbeh --order 2").stdout
    assert "order" in run("roozbeh --order 0", status=2).stderr


def test_rules_from_a_study_and_columns_left_out():
    Path("sub").mkdir()
    Path("sub/rules.py").write_text("def rule(s):\n    return s.s2\n")
    Path("sub/s.toml").write_text('[define]\nmine = "2 * HKB"\n[define.own]\nfunction = "rules.py:rule"\n')
    found = csv("fit hald.csv --response y --define sub/s.toml --exclude X3")
    typed = csv("fit hald.csv --response y --define mine=2*HKB --define own=s2 --predictors x1,x2,x4")
    pd.testing.assert_frame_equal(found, typed)


def test_factors_and_weights_from_a_file(hald):
    frame = pd.concat(hald, axis=1).assign(site=[*"ab"] * 6 + ["a"], lot=[10, 2, 2] * 4 + [2], w=np.arange(1, 14))
    frame.assign(who="me").to_csv("f.csv", index=False)
    refusal = run("fit f.csv --response y", status=2).stderr
    assert "--exclude site,who" in refusal and "--factors site,who" in refusal
    line = "fit f.csv --response y --exclude who --factors Site,lot"
    expected = ridgedist.fit(frame.drop(columns=["y", "w"]), frame.y, weights=frame.w, factors=["site", "lot"])
    table = csv(f"{line} --weights w")
    assert_close(table.filter(like="coef("), expected.coef)
    assert_close(table[["coef(lot[10])", "cv_error"]].T, [expected.coef[:, -1], expected.cv_error])
    frame[1:2].astype({"lot": float}).to_csv("new.csv", index=False)
    assert_close(csv(f"{line} --weights w --predict new.csv"), predict(expected, frame[1:2]))
    assert "no case weights" in run(f"{line} --weights w --experiment e.toml", status=2).stderr

    fitted = csv(f"{line} --estimators OLS --experiment e.toml")
    Path("e.toml").write_text('measures = ["mse_exact"]\n' + Path("e.toml").read_text())
    assert_close(ridgedist.simulate("e.toml").mse_exact.item(), fitted.plugin_mse.item(), rtol=1e-9)


def test_the_rows_and_the_header_may_be_given(hald):
    table = csv("fit hald.csv --response 1 --header 0 --rows 3-9,11-")
    assert_close(table.filter(like="coef("), ridgedist.fit(*(each.drop([0, 8]) for each in hald)).coef)
    assert "--rows: expected" in run("fit hald.csv --response y --rows all", status=2).stderr


def test_a_study_with_another_scaling_is_remarked_on():
    Path("s.toml").write_text('[define]\nmine = "2 * HKB"\n[models.m]\np = 4\n')
    assert "scale = none where this fit has unit-length" in run("fit hald.csv --response y --define s.toml").stderr
    assert not run("fit hald.csv --response y --define s.toml --scale none --no-intercept").stderr


def test_a_study_of_another_family_is_remarked_on_and_one_with_both_settings_is_not():
    text = '[define]\nm = "2 * HKB"\n[models.m]\np = 4\nfamily = "gamma"\nintercept = {each = [true, false]}\n'
    Path("s.toml").write_text(text)
    notes = run("fit hald.csv --response y --define s.toml").stderr
    assert "has family = gamma, and this fit has normal" in notes and "--family gamma" in notes
    assert "intercept =" not in notes
    assert not run("fit hald.csv --response y --define s.toml --family gamma --scale none").stderr


@pytest.mark.parametrize(
    ("name", "values", "is_id"),
    [
        ("ID", range(1, 14), True),
        ("patient_id", range(100, 139, 3), True),
        ("SampleID", range(13, 0, -1), True),
        ("year", range(2000, 2013), False),
        ("acid", range(13), False),
        ("ID", [1, *range(1, 13)], False),
        ("index", np.arange(13) / 2, False),
    ],
)
def test_a_column_that_numbers_the_rows_is_remarked_on(name, values, is_id):
    pd.read_csv("hald.csv").assign(**{name: values}).to_csv("ids.csv", index=False)
    assert (f"--exclude {name}" in run("fit ids.csv --response y").stderr) == is_id
    assert not run(f"fit ids.csv --response y --exclude {name}").stderr
    assert not run(f"fit ids.csv --response y --predictors x1,{name}").stderr


def test_a_wide_fit_prints_its_largest_coefficients_and_each_cause_once():
    x = np.random.default_rng(0).normal(size=(30, 120))
    y = 5 * x[:, 7]
    x[:, 7] *= 1e4  # its coefficient is then the least in the data's units
    pd.DataFrame(x).add_prefix("g").assign(y=y).to_csv("wide.csv", index=False)
    line = "fit wide.csv --response y --estimators GCV,HKB --folds 0"
    lines = run(line).stdout.splitlines()
    terms = [each.split()[0] for each in lines if each.startswith("g")]
    assert len(lines) < 60 and len(terms) == 20 and terms[0] == "g7"
    assert lines[5].startswith("HKB gives no ordinary fit: it needs the residuals")
    assert run(line, "--all-terms").stdout.count("\ng") == 120
    assert "HKB gives no ordinary fit" in run(line, "--out", "all.txt").stderr
    assert Path("all.txt").read_text().count("\ng") == 120
    output = run("fit wide.csv --response y --define m=2*HKB --predict wide.csv").output
    assert output.count("needs the residuals") == 1 and "m gives no prediction: it needs" in output


def test_out_takes_its_format_from_the_ending_and_spares_the_data():
    assert not run("fit hald.csv --response y --out t.tex").stdout
    assert Path("t.tex").read_text() == run("fit hald.csv --response y --format latex").stdout
    assert "would overwrite the data" in run("fit hald.csv --response y --out ./hald.csv", status=2).stderr


def test_many_coefficients_fit_a_page():
    z = np.random.default_rng(0).normal(size=(60, 21))
    assert "(part " not in fit_table(ridgedist.fit(z[:, 1:], z[:, 0]), "latex")


def test_the_trace_marks_only_ridge_estimators(hald):
    figure = trace_plot(ridgedist.fit(*hald, ["HKB", "KL"]))
    assert [text.get_text() for text in figure.axes[0].texts] == ["HKB"]
    assert "KL (not ridge)" in " ".join(figure.get_supxlabel().split())
