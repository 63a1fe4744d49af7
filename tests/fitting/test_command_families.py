"""`ridgedist fit` with families and base fits, and the experiments that it writes for them."""

import io
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.linear_model import Ridge

import ridgedist
from ridgedist.cli import main
from tests.assertions import assert_close
from tests.fitting.test_families import ROOT, sample

OWN = """
[family]
link = "log"
score = "y - mu"
weight = "mu"
draw = "own.py:draw"
"""
STUDY = """
[fits.prior]
kind = "mixed"
R = [[1, -1, 0, 0]]
r = [1]
covariance = [[0.01]]

[fits.exact]
kind = "restricted"
R = [[1, -1, 0, 0]]
r = [1]
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("hald.csv", "mine.csv"):
        Path(name).write_bytes((ROOT / "experiments" / name).read_bytes())


def run(line, status=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def csv(line):
    return pd.read_csv(io.StringIO(run(f"{line} --format csv").stdout), index_col=0, dtype={"event": str})


@pytest.mark.parametrize("format", ["text", "markdown", "latex"])
def test_the_mine_data(format):
    text = " ".join(run(f"fit mine.csv --response y --family poisson --trace t.svg -f {format}").stdout.split())
    for part in ("poisson family with the log link", "37.856", "74.9837", "mean deviance", "0.092"):
        assert part in text


def test_predictions_on_both_scales():
    table = csv("fit mine.csv --response y --family poisson --predict mine.csv")
    assert_close(np.log(table["HKB"]), table["HKB (log)"])
    assert_close(table["ML"].sum(), pd.read_csv("mine.csv").y.sum())


@pytest.mark.parametrize("labels", [("FALSE", "TRUE"), ("dead", "living"), ("no", "Yes")])
@pytest.mark.parametrize("place", [0, 3])
def test_a_response_of_labels(labels, place):
    x, y, _ = sample("logistic")
    frame = pd.DataFrame(x, columns=list("abc"))
    frame.insert(place, "y", np.where(y, labels[1], labels[0]))
    frame.loc[5, "y"] = None
    frame.to_csv("data.csv", index=False)
    line = "fit data.csv --response y --family logistic --folds 0"
    assert "column 'y', row 7: the value is missing" in run(line, status=2).stderr
    assert "--family logistic" in run("fit data.csv --response y", status=2).stderr
    table = csv(f"{line} --drop-missing")
    expected = ridgedist.fit(np.delete(x, 5, 0), np.delete(y, 5), family="logistic", folds=0)
    assert_close(table.filter(like="coef(").to_numpy(), expected.coef)
    assert set(table.event) == {labels[1]}


def test_separated_data():
    Path("data.csv").write_text("y,dose,age\n0,1,30\n0,2,55\n0,3,41\n1,4,38\n1,5,60\n1,6,33\n")
    line = "fit data.csv --response y --family logistic"
    assert "separated by column 'dose'" in (message := run(line, status=2).stderr) and "ML@firth" in message
    assert csv(f"{line} --estimators ML@firth,HKB@firth").cv_error.notna().all()
    assert csv(f"{line} --define own=0.1 --define own.penalised=true").status["own"] == "ok"


@pytest.mark.parametrize("scale", ["none", "unit-sd"])
@pytest.mark.parametrize("family", ["poisson", "sub/own.toml"])
def test_an_experiment_draws_from_the_fitted_means(family, scale):
    Path("sub").mkdir()
    Path("sub/own.toml").write_text(OWN)
    Path("sub/own.py").write_text("def draw(rng, mu):\n    return rng.poisson(mu)\n")
    line = f"fit mine.csv --response y --family {family} --scale {scale} --estimators ML"
    fitted = csv(f"{line} --predict mine.csv --experiment out/study.toml")["ML (log)"]
    model = tomllib.loads(Path("out/study.toml").read_text())["models"]["data"]
    x = pd.read_csv("out/study-design.csv")
    x = x if scale == "none" else (x - x.mean()) / x.std()
    assert_close(model["true_intercept"] + x.to_numpy() @ model["coefficients"], fitted)
    ridgedist.Experiment.load("out/study.toml")


def test_base_fits_come_from_a_study_and_go_into_an_experiment():
    Path("fits.toml").write_text(STUDY)
    table = csv("fit hald.csv --response y --define fits.toml --estimators OLS@exact,HKB@prior --experiment e.toml")
    assert_close((table["coef(x1)"] - table["coef(x2)"])["OLS@exact"], 1)
    fits, lengths = tomllib.loads(Path("e.toml").read_text())["fits"], pd.read_csv("hald.csv").std() * 12**0.5
    assert_close(fits["exact"]["R"][0], [1 / lengths.x1, -1 / lengths.x2, 0, 0])
    assert "r" not in fits["prior"]
    ridgedist.Experiment.load("e.toml")


def test_a_full_set_of_dummies():
    x, y, _ = sample("gamma", 9, 2)
    frame = pd.DataFrame(x, columns=["a", "b"]).assign(g1=np.arange(9) % 2, g2=1 - np.arange(9) % 2)
    frame.assign(y=y).to_csv("data.csv", index=False)
    table = csv("fit data.csv --response y --scale none --define ridge=1")
    assert_close(table.filter(like="coef(").loc["ridge"], Ridge(1).fit(frame, y).coef_)
    for message in (table.status["OLS"], run("fit data.csv --response y", status=2).stderr):
        assert "'g1' and 'g2'" in message
