import tomllib
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.optimize import minimize_scalar
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge

import ridgedist
from ridgedist.cli import main
from ridgedist.estimators.catalogue import catalogue, select
from ridgedist.formula.evaluate import evaluate
from ridgedist.formula.primitives import Op
from ridgedist.formula.tree import ordered
from tests.estimators import reference
from tests.estimators.batches import reduce, regressions, run

ROOT = Path(__file__).parents[2]
HALD = np.loadtxt(ROOT / "experiments/hald.csv", delimiter=",", skiprows=1)
X, Y = HALD[None, :, 1:] - HALD[:, 1:].mean(axis=0), HALD[None, :, 0]

# Ullah, Aslam and Altaf (2018). AM, KD and D4 are by their formulas, from which lmridge departs.
HALD_K = {
    "HKB": 0.011623, "Thisted": 0.005812, "DS": 0.002906, "LW": 0.007974, "LW_MASS": 0.051828,
    "GM": 0.077329, "MED": 0.017184, "KM2": 14.845744, "KM3": 5.326061, "KM4": 3.596064, "KM5": 0.278082,
    "KM6": 7.805318, "KM8": 14.980711, "KM9": 0.496241, "KM10": 6.633415, "KM11": 0.150752,
    "KM12": 8.062684, "AM": 7.101458, "KD": 0.011351, "D4": 0.010398,
}  # fmt: skip


@pytest.mark.parametrize(("name", "k"), HALD_K.items())
def test_hald_values(name, k):
    found = run(name, {}, X / np.linalg.norm(X, axis=1), Y, intercept=True, df=9)[name].k
    assert found == pytest.approx(k, abs=5e-7)
    assert (f"{k:.6f}" in catalogue().tables[name]["checked"]) == (name not in ("AM", "KD", "D4"))


@pytest.mark.parametrize(("r", "k"), [(1, 0.0067740812), (2, 0.014731622)])
def test_hald_values_of_cule(r, k):
    parts = {key: catalogue().tables["Cule"][key] for key in ("squares", "left", "k_r")}
    define = {"at_r": parts | {"k": f"sum(k_r * (index == {r}))"}}
    found = run("Cule", define, X / np.linalg.norm(X, axis=1), Y, intercept=True)
    assert found["at_r"].k == pytest.approx(k, rel=1e-7)
    assert found["Cule"].k == pytest.approx(0.014731622, rel=1e-7)


@pytest.mark.parametrize(("name", "d"), [("Liu", -1.472183), ("Liu_mm", -5.915243)])
def test_hald_values_of_liu(name, d):
    node = select([], {"d": {"k": catalogue().tables[name]["d"], "shrink": "k"}}, 4)[0].k
    assert evaluate([node], reduce(X, Y, True, df=9)[0])[0] == pytest.approx(d, abs=5e-7)


@pytest.mark.parametrize(
    ("name", "length", "df", "k"),
    [
        ("HKB", 1, 8, 0.013076),
        ("Thisted", 13**0.5, 8, 0.084996),
        ("HKB", 12**0.5, 9, 0.139481),
        ("HKB", None, 9, 7.886589),
    ],
)
def test_hald_values_under_other_conventions(name, length, df, k):
    x = X * length / np.linalg.norm(X, axis=1) if length else X
    assert run(name, {}, x, Y, intercept=True, df=df)[name].k == pytest.approx(k, abs=5e-7)


@pytest.mark.parametrize("name", catalogue().members)
def test_each_entry_against_a_scalar_calculation(name):
    tolerance = 1e-5 if "minimize" in catalogue().tables[name] else 1e-8
    designs = [(15, 1, 1, False), (9, 2, 3, True), (13, 3, 20, False), (30, 6, 1, True), (12, 7, 0.2, False)]
    for seed, (n, p, sigma, intercept) in enumerate(designs):
        if p < catalogue().find(name)[0].min_p:
            continue
        x, y, beta = regressions(seed, 1, n, p, sigma=sigma)
        found = run(name, {}, x, y, intercept=intercept, beta=beta, sigma2=sigma**2)[name]
        k, coef = reference.estimate(name, x[0], y[0], intercept, true_beta=beta, sigma2=sigma**2)
        if name != "GRR":
            np.testing.assert_allclose(found.k[0], k, rtol=tolerance)
        np.testing.assert_allclose(found.coef[0], coef, atol=tolerance * abs(coef).max())


def test_the_baselines_against_other_libraries():
    x, y, _ = regressions(0, 1, 20, 5)
    found = run(["OLS", "fixed_k"], {}, x, y)
    np.testing.assert_allclose(found["OLS"].coef[0], np.linalg.lstsq(x[0], y[0])[0])
    np.testing.assert_allclose(found["fixed_k"].coef[0], Ridge(fit_intercept=False).fit(x[0], y[0]).coef_)


@pytest.mark.parametrize("name", ["PCR", "PCR_Kaiser", "r_k"])
def test_principal_components_against_scikit_learn(name):
    x, y, _ = regressions(2, 1, 20, 6, rho=0.3)
    found = run(name, {}, x, y, intercept=True)[name]
    variances = PCA().fit(x[0]).explained_variance_
    pca = PCA((variances >= variances.mean()).sum() if name == "PCR_Kaiser" else 5).fit(x[0])
    theirs = Ridge(found.k[0] if name == "r_k" else 0).fit(pca.transform(x[0]), y[0])
    np.testing.assert_allclose(found.coef[0], theirs.coef_ @ pca.components_)


def test_kibria_lukman_takes_each_components_best_k():
    x, y, _ = regressions(3, 1, 20, 4)
    data = reference.Data(x[0], y[0], False, None, None, None)

    def best(lam, alpha):
        def mse(k):
            factor = (lam - k) / (lam + k)
            return factor**2 * data.s2 / lam + ((1 - factor) * alpha) ** 2

        return minimize_scalar(mse, bounds=(0, lam), options={"xatol": 1e-10}).x

    ks, found = np.array(data.each(best)), run(["KL", "KL_HM"], {}, x, y)
    assert (found["KL"].k[0], found["KL_HM"].k[0]) == pytest.approx((ks.min(), 1 / np.mean(1 / ks)), rel=1e-6)


def test_the_shipped_experiment_runs_the_whole_catalogue():
    results = ridgedist.simulate(ROOT / "experiments/catalogue.toml", replications=200)
    assert sorted(results.estimator.values) == sorted(catalogue().members)
    assert np.isfinite(results.mse).all() and not results.failed.any()
    ridge = results.sel(estimator=list(reference.RIDGE))
    assert (ridge.mse >= ridge.mse.sel(estimator="oracle_k") * (1 - 1e-12)).where(ridge.k_negative == 0, True).all()
    along_largest, along_smallest = results.mse.sel(estimator="PCR")
    assert (along_smallest >= 1).all() and (along_largest < 1).any()  # the dropped component is all of beta


@pytest.mark.parametrize("model", [{}, {"redraw": False, "intercept": True}])
def test_a_simulation_gives_each_entry_as_a_scalar_calculation_does(model):
    names = [name for name in reference.NAMES if name != "oracle_fixed_k"]
    grid = {"n": 15, "rho": 0.9, "sigma2": 2}
    study = {"estimators": names, "replications": 3, "grid": grid, "models": {"m": {"p": 4} | model}}
    data = [ridgedist.replay(study, replication) for replication in range(3)]
    for name, mse in zip(names, ridgedist.simulate(study).mse.values.ravel(), strict=True):
        errors = [reference.estimate(name, x, y, bool(model), true_beta=beta)[1] - beta for x, y, beta in data]
        assert mse == pytest.approx(np.sum(np.square(errors)) / 3, rel=1e-5), name


def test_no_ridge_rule_beats_the_oracle():
    x, y, beta = regressions(1, 100, 15, 4)
    results = run(list(reference.RIDGE), {}, x, y, beta=beta)
    loss = {name: ((each.coef - beta) ** 2).sum(axis=1) for name, each in results.items()}
    for name, result in results.items():
        assert (loss["oracle_k"] <= loss[name] * (1 + 1e-12))[result.k >= 0].all(), name


def test_the_catalogue_is_complete_and_described():
    assert sorted(reference.NAMES) == sorted(catalogue().members)
    assert len(select("all", {}, 5)) >= 60
    assert all(table.keys() >= {"about", "source", "checked", "family"} for table in catalogue().tables.values())
    assert len({name.casefold() for name in catalogue().names()}) == len(catalogue().names())


def test_the_first_papers_rules_need_no_dear_operation():
    estimators = select(["OLS", "HK", "HKB", "LW", "MI1_tables", "MI2_tables"], {}, 6)
    nodes = ordered(each.estimate for each in estimators)
    assert not [node for node in nodes for op in (Op.POWER, Op.LOG, Op.EXP) if node.is_map(op)]


def command(*arguments):
    return CliRunner().invoke(main, ["estimators", *arguments])


def test_the_docs_page_is_current():
    assert (ROOT / "docs/estimators.md").read_text(encoding="utf-8") == command("--format", "markdown").stdout


def test_the_command_lists_and_explains():
    assert set(catalogue().members) <= set(command().stdout.split())
    assert "Hoerl, Kennard and Baldwin" in command("hm").stdout
    assert "| `k = p * s2 / sum(alpha^2)` |" in command("HKB", "--format", "markdown").stdout
    wrong = command("HKBB")
    assert wrong.exit_code == 2 and "Did you mean 'HKB'" in wrong.stderr


def test_each_printed_definition_can_be_copied():
    for name in catalogue().members:
        define = tomllib.loads(command(name).stdout.split("\n\n")[1])["define"]
        original, copy = select(name, define, 5)
        assert copy.fingerprint == original.fingerprint
