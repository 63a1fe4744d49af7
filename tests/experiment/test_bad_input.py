"""Bad input exits with 2 before any work, naming the file, the key and the remedy."""

import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import ridgedist
from ridgedist.cli import main

GOOD = {
    "top": 'estimators = ["OLS"]',
    "n": "n = 20",
    "rho": "rho = 0.5",
    "sigma2": "sigma2 = 1",
    "p": "p = 3",
    "model": "",
    "rest": "",
}
LAYOUT = "{top}\n[grid]\n{n}\n{rho}\n{sigma2}\n[models.m]\n{p}\n{model}\n{rest}\n"

CASES = [
    ("top", "replicatons = 5", "unknown key 'replicatons'. Did you mean 'replications'"),
    ("top", 'estimators = ["HKBB"]', "estimators: unknown estimator 'HKBB'. Did you mean 'HKB'"),
    ("top", "", "estimators: name from 1"),
    ("top", 'estimators = "OLS"\nreplications = 0', "replications: expected a whole number from 1"),
    ("top", 'estimators = "OLS"\nreplications = 2.5', "replications: expected a whole number"),
    ("top", 'estimators = "OLS"\nseed = true', "seed: expected a whole number"),
    ("top", f'estimators = "OLS"\nseed = {2**64}', "seed: expected a whole number from 0 to 2"),
    ("model", 'errors = "t(5)"', 'errors: .*kind = "t", df = 5'),
    ("model", 'predictors = "x.csv"', 'predictors: .*kind = "file"'),
    ("sigma2", "sigma2 = 1e-30", "rounding would swamp the loss"),
    ("model", 'errors = {kind = "t", df = {each = [3, 5]}}', "errors: df: .* goes around the whole table"),
    ("model", "restriction = {R = [1, 1, 0]}", "restriction: R.*list of rows"),
    ("p", 'predictors = {kind = "normal", mean = [5e7, 0], covariance = [[1, 0], [0, 1]]}', "Set intercept = true"),
    ("top", 'estimators = "OLS"\nprecision = 5', "precision: expected a number between 0 and 1"),
    ("top", 'estimators = "OLS"\nbaseline = "HKB"', "baseline: it must be among"),
    ("top", 'estimators = "OLS"\nmeasures = ["mse_exakt"]', "measures: .*Did you mean 'mse_exact'"),
    ("top", "estimators = [", "not valid TOML"),
    ("top", "estimators = " + "[" * 5000 + "]" * 5000, "nested 8 deep"),
    ("n", "n = [20, 30, 20]", "grid.n: 20 is listed twice"),
    ("top", 'estimators = ["HKB"]\nmodels.big.p = 20', "models.big: cell n=20, p=20: estimators: none of them"),
    ("n", "n = 20.5", "grid.n: expected whole numbers"),
    ("n", "", "grid.n: it is missing"),
    ("n", "N = 20", "grid: unknown key 'N'. Did you mean 'n'"),
    ("n", "n = 20\np = [4, 8]", r"grid: p is a model's key.*each"),
    ("n", f"n = {list(range(5, 200_010))}", "200,005 cells, and the limit is 200,000"),
    ("rho", "rho = 1", r"grid.rho: expected numbers in \[0, 1\), not 1"),
    ("rho", "rho = [0.5, -0.1]", "grid.rho: .* not -0.1"),
    ("rho", "rho = nan", "grid.rho: expected finite"),
    ("rho", "", "uses rho, which the grid lacks"),
    ("sigma2", "sigma2 = [1, 0]", "grid.sigma2: expected numbers above 0"),
    ("sigma2", "sigma2 = [1, 1.0]", "listed twice"),
    ("p", "", "models.m: p is missing"),
    ("p", "p = 100001", "p: expected a whole number from 1 to 100,000"),
    ("p", "p = [4, 8]", r"\{each = \[..\]\}"),
    ("p", "p = {each = [4, 4]}", "repeat a value"),
    ("model", "seed = 1", "seed belongs at the top"),
    ("model", 'predictors = "toepliz"', "models.m: predictors: .*Did you mean 'toeplitz'"),
    ("model", "coefficients = [1, 2]", "coefficients: there are 2 numbers, but p is 3"),
    ("model", 'df = "n - p - 17"', "cell n=20, p=3: df is 0"),
    ("model", 'x_scale = "sigma"', "x_scale: unknown name 'sigma'. Did you mean 'sigma2'"),
    ("model", 'error_variance = "sigma2 - 1"', "error_variance: it is 0 at model=m, n=20"),
    ("model", 'errors = {kind = "t", df = 0}', "errors: df: .*>= 0.05"),
    ("model", 'errors = "t"', "errors: .*df"),
    ("model", 'errors = {kind = "ar1", rho = 0.5}', "errors: unknown key 'rho'.*phi"),
    ("model", 'smooth = "doppler"', "smooth needs difference"),
    ("model", 'smooth = "log(u - 0.5)"\ndifference = 1', "smooth is not finite at u = 0.025"),
    ("model", "difference = 20", "n = 20 leaves no row after differencing of order 20"),
    ("model", "difference = [0.6, -0.8]", "difference: the weights must sum to 0"),
    ("model", "restriction = {R = [[1, 2]]}", "restriction: R must be .* 3 numbers each"),
    ("model", "restriction = {R = [[1, 2, 0], [2, 4, 0]], r = [1, 3]}", "inconsistent"),
    ("model", "restriction = {R = [[1, 0, 0], [0, 1, 0], [1, 1, 1]]}", "no coefficient free"),
    ("model", 'predictors = {kind = "normal", covariance = [[1, 0], [0, 1]]}', "p is 3, but the predictors have 2"),
    ("model", 'predictors = {kind = "normal", covariance = [[1, 0.5], [0, 1]]}', "must be symmetric"),
    ("model", 'predictors = {kind = "normal", covariance = [[1, 2], [2, 1]]}', "positive definite"),
    ("model", 'predictors = {kind = "file", path = "none.csv"}', "none.csv: there is no such file"),
    ("model", 'predictors = {kind = "file", path = "x.csv"}', "file has 5 rows, so the grid's n must be 5"),
    ("rest", '[define.a]\nk = "s3"', "define.a: k: unknown name 's3'. Did you mean 's2'"),
    ("rest", '[define.a]\nk = "b"\n[define.b]\nk = "a"', "cycle: a -> b -> a"),
    ("rest", '[define.a]\nk = "s2 / alpha^2"', "Is a sum missing"),
    ("rest", "[define.a]\nk = \"__import__('os').mkdir('ran')\"", "not allowed in a formula"),
    ("rest", '[define.a]\nfunction = "absent.py:rule"', "define.a: function: .*absent.py"),
    ("top", 'estimators = ["Thisted"]\nmodels.small.p = 2', "Thisted needs at least 3"),
]


@pytest.mark.parametrize(("part", "text", "message"), CASES, ids=[text[:40] for _, text, _ in CASES])
def test_one_message_and_no_store(part, text, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "x.csv").write_text("a,b,c\n1,2,3\n2,1,0\n0,0,1\n5,1,1\n3,3,2\n")
    (tmp_path / "bad.toml").write_text(LAYOUT.format(**GOOD | {part: text}))
    result = CliRunner().invoke(main, ["run", "bad.toml"])
    assert result.exit_code == 2, result.output
    assert re.fullmatch(f"Error: bad.toml: .*{message}.*\n", result.stderr)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad.toml", "x.csv"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,2,1\n2,1,1\n0,0,1\n5,1,1\n3,3,1", "'c' is constant"),
        ("1,2,3\n2,1,3\n0,0,0\n5,1,6\n3,4,7", "'c' is a combination"),
    ],
)
def test_a_useless_column_in_a_file_is_named(rows, message, tmp_path):
    (tmp_path / "x.csv").write_text("a,b,c\n" + rows)
    model = {"predictors": {"kind": "file", "path": tmp_path / "x.csv"}, "intercept": True}
    with pytest.raises(ridgedist.InputError, match=message):
        ridgedist.simulate({"estimators": "OLS", "grid": {"sigma2": 1}, "models": {"m": model}})


def test_files_as_people_save_and_type_them(tmp_path):
    clean = 'predictors = "toeplitz"\ndifference = 2\nrestriction = {R = [[1, 1, 0]], r = [1]}'
    typed = 'predictors = "Toeplitz"\ndifference = [0.8090, -0.5, -0.3090]\n'
    typed += "restriction = {R = [[1, 1, 0], [2, 2, 0]], r = [1, 2]}"
    (tmp_path / "clean.toml").write_text(LAYOUT.format(**GOOD | {"model": clean}))
    text = LAYOUT.format(**GOOD | {"model": typed, "n": "n = [2e1]", "top": 'estimators = "OLS"\nreplications = 1e4'})
    (tmp_path / "typed.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    first, second = (ridgedist.simulate(tmp_path / name).mse.item() for name in ("clean.toml", "typed.toml"))
    assert second == pytest.approx(first, rel=1e-4)


def test_what_python_users_type():
    study = {"estimators": ["OLS", "HKB"], "baseline": "hkb", "models": {"m": {"coefficients": pd.Series([1, 2])}}}
    study["grid"] = {"n": 20, "rho": np.arange(0.7, 0.95, 0.1), "sigma2": 1}
    loaded = ridgedist.Experiment.load(study)
    assert (loaded.grid["rho"], loaded.baseline, loaded.models["m"].model.p) == ((0.7, 0.8, 0.9), "HKB", 2)
    with pytest.raises(ridgedist.InputError, match=r"given X and y, and not lam.*s\.lam"):
        ridgedist.Experiment.load(study | {"define": {"f": lambda lam, alpha: 1}})
