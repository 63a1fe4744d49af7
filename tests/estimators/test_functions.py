"""Users' estimators that are Python functions."""

import pickle
import subprocess
import sys
from functools import partial
from textwrap import dedent

import numpy as np
import pytest
from click.testing import CliRunner

import ridgedist
from ridgedist.cli import main
from ridgedist.estimators.catalogue import select
from tests.estimators.batches import regressions, run

STUDY = """
replications = 100
estimators = ["HKB"]
grid = {n = 20, rho = 0.9, sigma2 = 1}
models.m.p = 4
"""
RULES = """
import numpy as np
from helper import scaled

POWER = 2

def spectral(s):
    return scaled(s.s2, s.p) / (s.alpha**POWER).sum(axis=0)

def on_rows(X, y):
    n, p = X.shape
    beta, (rss,) = np.linalg.lstsq(X, y)[:2]
    return np.linalg.solve(X.T @ X + scaled(rss / (n - p), p) / (beta @ beta) * np.eye(p), X.T @ y)

def picky(X, y):
    if y[0] > 2.5:
        raise ValueError("too large")
    return on_rows(X, y)
"""
HELPER = "def scaled(value, p):\n    return p * value\n"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The user's files, in another folder than the current one."""
    monkeypatch.chdir(tmp_path)
    home = tmp_path / "study"
    home.mkdir()
    (home / "rules.py").write_text(RULES)
    (home / "helper.py").write_text(HELPER)
    return home


def study_file(folder, function):
    (folder / "s.toml").write_text(f'{STUDY}define.mine.function = "{function}"')
    return str(folder / "s.toml")


def study(define, replications=100, **model):
    grid, models = {"n": 20, "rho": 0.9, "sigma2": 1}, {"m": {"p": 4} | model}
    return {"replications": replications, "estimators": ["HKB"], "grid": grid, "models": models, "define": define}


def hkb(s):
    return s.p * s.s2 / (s.alpha**2).sum(axis=0)


def ridge_on_rows(x, y, k=1.0):
    return np.linalg.solve(x.T @ x + k * np.eye(x.shape[1]), x.T @ y)


MODELS = {
    "plain": {},
    "fixed X": {"redraw": False, "intercept": True, "scale": "unit-length"},
    "t errors": {"errors": {"kind": "t", "df": 5}, "x_scale": 3},
    "restricted": {"restriction": {"R": [[1, 2, 0, 0]], "r": [1]}},
    "differenced": {"smooth": "doppler", "difference": 2},
}


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_every_form_gives_what_its_formula_gives(model):
    pairs = {
        "k": (hkb, "HKB"),
        "beta": (
            lambda s: s.vif.max(axis=0) * s.rss / s.df / s.n / s.beta.max(axis=0) ** 2,
            "max(vif) * s2 / n / max(beta)^2",
        ),
        "shrink": ({"function": lambda s: s.lam / (s.lam + hkb(s)), "returns": "shrink"}, "HKB"),
        "coefficients": ({"function": lambda s: s.beta, "returns": "coefficients"}, 0),
        "family": ({"function": hkb, "shrink": "1 - (k / (lam + k))^2"}, {"k": "HKB", "shrink": "1 - (k/(lam+k))^2"}),
        "rows": (partial(ridge_on_rows, k=2), 2),
        "rows_k": ({"function": lambda x, y: (x**2).sum() / len(y), "returns": "k"}, "sum(lam) / n"),
    }
    functions, formulas = (
        ridgedist.simulate(study({name: pair[side] for name, pair in pairs.items()}, **model)) for side in (0, 1)
    )
    np.testing.assert_allclose(functions.mse, formulas.mse, rtol=1e-8)
    with_k = {"estimator": ["k", "beta", "family", "rows_k"]}
    np.testing.assert_allclose(functions.k_mean.sel(with_k), formulas.k_mean.sel(with_k), rtol=1e-8)
    assert functions.k_mean.sel(estimator=["shrink", "rows"]).isnull().all() and not functions.failed.any()


@pytest.mark.parametrize("function", ["rules.py:spectral", "rules.py:on_rows", "rules:spectral"])
def test_named_in_a_file(folder, function):
    built_in, own = ridgedist.simulate(study_file(folder, function)).mse.values.ravel()
    assert own == pytest.approx(built_in, rel=1e-9)
    assert not {"rules", "helper"} & sys.modules.keys()


def test_it_runs_where_the_users_files_are_absent(folder):
    (function,) = select([], {"mine": {"function": "rules.py:on_rows"}}, 4, folder)[0].functions
    x, y, _ = regressions(0, 1, 20, 4)
    script = "import pickle, sys; f, x, y = pickle.load(sys.stdin.buffer); print(*pickle.loads(f)(x, y))"
    sent = pickle.dumps((function.pickled, x[0], y[0]))
    printed = subprocess.run([sys.executable, "-I", "-c", script], input=sent, capture_output=True, check=True).stdout
    np.testing.assert_allclose(list(map(float, printed.split())), run("HKB", {}, x, y)["HKB"].coef[0])


@pytest.mark.parametrize(
    ("file", "old", "new", "noticed"),
    [
        ("rules.py", "axis=0)", "axis=0) / 2", True),
        ("rules.py", "POWER = 2", "POWER = 4", True),
        ("rules.py", "s.alpha", "s.beta", True),
        ("helper.py", "p * value", "p + value", True),
        ("rules.py", "def spectral(s):", '\n\n# HKB\ndef spectral(s):  # again\n    """The harmonic mean."""', False),
        ("rules.py", "too large", "far too large", False),
    ],
)
def test_the_fingerprint_notices_edits_to_what_the_function_uses(folder, file, old, new, noticed):
    def fingerprint():
        return select([], {"mine": {"function": "rules.py:spectral"}}, 4, folder)[0].fingerprint

    before = fingerprint()
    (folder / file).write_text((folder / file).read_text().replace(old, new))
    assert (fingerprint() != before) == noticed


def notebook(source):
    cell = {"__name__": "__main__", "np": np, "partial": partial}
    exec(dedent(source), cell)
    return cell["rule"]


@pytest.mark.parametrize(
    "source",
    [
        "rule = lambda s: VALUE * s.s2",
        "rule = lambda s, c=VALUE: c * s.s2",
        "rule = (lambda c: lambda s: c * s.s2)(VALUE)",
        "rule = partial(lambda s, c: c * s.s2, c=VALUE)",
        "import functools\nf = lambda s, c: c * s.s2\nrule = functools.update_wrapper(partial(f, c=VALUE), f)",
        "table = {'c': np.array([VALUE])}\nrule = lambda s: sum(table['c'][0] * row for row in [s.s2])",
        "import functools\nc = functools.cache(lambda: VALUE)\nrule = lambda s: c() * s.s2",
        "class Rule:\n def __init__(self): self.c = VALUE\n def __call__(self, s): return self.c * s.s2\nrule = Rule()",
        "class Rule:\n c = VALUE\n def k(self, s): return self.c * s.s2\nrule = Rule().k",
    ],
)
def test_functions_from_a_notebook(source):
    two, again, three = (select([], {"f": notebook(source.replace("VALUE", c))}, 4)[0] for c in "223")
    assert two.fingerprint == again.fingerprint != three.fingerprint
    found = run([], {"f": notebook(source.replace("VALUE", "2")), "g": "2 * s2"}, *regressions(0, 9, 20, 4)[:2])
    np.testing.assert_allclose(found["f"].k, found["g"].k)


def test_an_edit_is_not_mixed_with_stored_results(folder):
    arguments = ["run", study_file(folder, "rules.py:spectral")]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    (folder / "helper.py").write_text(HELPER.replace("p * value", "0 * value"))
    refused = CliRunner().invoke(main, arguments)
    assert refused.exit_code == 2 and "mine" in refused.stderr and "--overwrite" in refused.stderr
    assert CliRunner().invoke(main, [*arguments, "--overwrite"]).exit_code == 0
    assert ridgedist.load("s.zarr").k_mean.sel(estimator="mine") == 0


def test_an_error_costs_only_its_replications_and_the_first_is_shown(folder):
    path = study_file(folder, "rules.py:picky")
    large = [number for number in range(100) if ridgedist.replay(path, number).y[0] > 2.5]
    shown = subprocess.run([sys.executable, "-m", "ridgedist", "run", path], capture_output=True, text=True, check=True)
    assert f"mine failed in replication {large[0]} of model=m, n=20, rho=0.9, sigma2=1" in shown.stderr
    assert "rules.py:picky: ValueError: too large (rules.py, line 17)\n" in shown.stderr
    assert shown.stderr.count("failed in") == 1 and "Traceback" not in shown.stderr
    results = ridgedist.load("s.zarr").squeeze()
    assert results.failed.values.tolist() == [0, len(large)] and 1 < len(large) < 50
    assert results.replications.values.tolist() == [100, 100 - len(large)]


def raises_if_any_is_large(s):
    if (s.s2 > 2.7).any():
        raise ArithmeticError("no")
    return hkb(s)


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (raises_if_any_is_large, "raises_if_any_is_large: ArithmeticError: no"),
        (lambda s: np.where(s.s2 > 2.7, np.nan, hkb(s)), "it returned NaN"),
    ],
)
def test_a_batch_loses_only_the_replications_that_fail(function, text, caplog):
    settings = study({"mine": function, "twin": "where(s2 > 2.7, 0 / 0, HKB)", "twice": "2 * mine"}, 20_000)
    results = ridgedist.simulate(settings, workers=1).squeeze()
    failed = results.failed.values.tolist()
    assert failed[0] == 0 < failed[1] == failed[2] == failed[3]
    assert results.mse[1].item() == pytest.approx(results.mse[2].item(), rel=1e-12)
    (message,) = (each for each in caplog.messages if each.startswith("mine failed in replication "))
    first = int(message.split()[4])
    x, y, _ = ridgedist.replay(settings, first)
    assert text in message and np.linalg.lstsq(x, y)[1] / 16 > 2.7
    assert not ridgedist.simulate(settings, replications=first).failed.any()


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (lambda s: s.lam, 'it returned 4 numbers for one data set, not 1 (returns = "k")'),
        (lambda x, y: 1.0, 'it returned 1 numbers for one data set, not 4 (returns = "coefficients")'),
        (lambda s: None, "it returned None, not real numbers"),
        (lambda s: s.s2 * 1j, "not real numbers"),
        (lambda s: s.sigma2, "AttributeError"),
        (lambda s: s.lam.sort(axis=0), "read-only"),
        (lambda x, y: sys.exit(3), "SystemExit: 3"),
    ],
)
def test_a_function_that_never_works_says_why(function, text):
    found = run([], {"mine": function}, *regressions(0, 12, 20, 4)[:2])["mine"]
    assert np.isnan(found.coef).all() and found.error[0] == 0 and text in found.error[1]


@pytest.mark.parametrize(
    "function",
    [
        lambda s: s.p * s.s2 / np.sum(s.alpha**2),
        lambda s: s.p * s.s2.item() / sum(value.item() ** 2 for value in s.alpha),
        lambda s: hkb(s) if s.s2 > 0 else 0,
    ],
)
def test_a_function_written_for_one_data_set_never_mixes_replications(function):
    found = run("HKB", {"mine": function}, *regressions(0, 50, 20, 4)[:2])
    np.testing.assert_allclose(found["mine"].k, found["HKB"].k, rtol=1e-12)


def test_changing_x_and_y_in_place_harms_no_other_estimator():
    def spoils(x, y):
        x[:], y[:] = 0, 0
        return x[0]

    found = run("fixed_k", {"spoils": spoils, "mine": ridge_on_rows}, *regressions(0, 5, 20, 4)[:2])
    np.testing.assert_allclose(found["mine"].coef, found["fixed_k"].coef)


@pytest.mark.parametrize(
    ("source", "function", "message"),
    [
        ("", "absent.py:f", "there is no file"),
        ("", "absent:f", "cannot import absent: ModuleNotFoundError"),
        ("", "bad.py", 'expected "file.py:name" or "module:name"'),
        ("def rule(s): pass", "bad.py:rlue", "unknown function 'rlue'. Did you mean 'rule'?"),
        ("def f(s) pass", "bad.py:f", "cannot import bad.py: SyntaxError"),
        ("x = 1\n1 / 0", "bad.py:f", "ZeroDivisionError: division by zero (bad.py, line 2)"),
        ("raise SystemExit", "bad.py:f", "cannot import bad.py: SystemExit"),
        ("f = 3", "bad.py:f", "must be a function of one argument"),
        ("def f(x, y, k): pass", "bad.py:f", "Give any further ones a default"),
        ("def f(s):\n import helper", "bad.py:f", "Move the import to the top"),
        ("import threading\nlock = threading.Lock()\nf = lambda s: lock", "bad.py:f", "cannot be sent to a worker"),
    ],
)
def test_a_function_that_cannot_be_used_is_named_before_the_run(folder, source, function, message):
    (folder / "bad.py").write_text(source)
    result = CliRunner().invoke(main, ["run", study_file(folder, function)])
    assert result.exit_code == 2 and "s.toml: define.mine: function: " in result.stderr and message in result.stderr
    assert [path.name for path in folder.parent.iterdir()] == ["study"]


def test_a_missing_library_stops_the_run_and_is_not_stored_as_failures():
    def needy(s):
        from not_installed_here import rule

        return rule(s)

    study = {"define": {"needy": needy}, "grid": {"n": 9, "rho": 0, "sigma2": 1}, "models": {"m": {"p": 2}}}
    with pytest.raises(ridgedist.RunError, match="needy: ModuleNotFoundError"):
        ridgedist.simulate(study)
