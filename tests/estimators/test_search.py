import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import RidgeCV

import ridgedist
from ridgedist import spectrum
from ridgedist.estimators.catalogue import catalogue, select
from ridgedist.estimators.prepare import prepare
from ridgedist.estimators.press import add_press
from ridgedist.estimators.search import minimise
from ridgedist.formula.evaluate import evaluate, evaluator
from ridgedist.kernels import search as kernels
from ridgedist.spectrum import ALPHA, DF, LAM, RSS, TRUE_ALPHA, K
from tests.estimators.batches import apply, reduce, regressions, run
from tests.estimators.reference import Data

SEARCHES = [name for name, table in catalogue().tables.items() if "minimize" in table]
OVER_THE_SPECTRUM = [name for name in SEARCHES if name not in ("LOOCV", "oracle_fixed_k", "EM")]  # EM is local


def spectra(seed, batch, p, n):
    """Condition numbers up to 1e12, any units, and signals from none to overwhelming, in any direction."""
    random = np.random.default_rng(seed)
    decades = random.uniform(0, 1, (p, batch)) * random.uniform(0.3, 12, batch) + random.uniform(-15, 15, batch)
    lam, sigma = 10 ** np.sort(decades, axis=0)[::-1], 10 ** random.uniform(-10, 10, batch)
    signal = 10 ** (random.uniform(-2, 4, batch) + random.uniform(-2, 1, (p, batch)))
    truth = signal * sigma / np.where(random.random(batch) < 0.5, lam, lam[p // 2]) ** 0.5
    return spectrum.sizes(n, p, p, False) | {
        LAM: lam,
        ALPHA: truth + sigma * random.standard_normal((p, batch)) / lam**0.5,
        TRUE_ALPHA: truth,
        RSS: sigma**2 * random.chisquare(n - p, (1, batch)),
        DF: np.full((1, 1), float(n - p)),
    }


def search(name, values, define=None):
    (estimator,) = select([name], define or {}, len(values[LAM]))
    return estimator.k.args[0], prepare([estimator], evaluator(values)).values[estimator.k][0]


def assert_as_low_as_a_dense_grid(criterion, k, lam, points=1500):
    low, high = lam[-1] * 1e-25, lam[0] * 1e25
    found = criterion(np.clip(k, low, high)[None])[0]
    grid = np.vstack([np.geomspace(lam[-1] / 1e4, lam[0] * 1e4, points), np.geomspace(low, high, points // 5)])
    least = np.min([criterion(part).min(axis=0) for part in np.array_split(grid, 100)], axis=0)
    assert (found <= least + 1e-11 * abs(least)).all()


def check_against_a_dense_grid(name, values):
    criterion, k = search(name, values)
    assert_as_low_as_a_dense_grid(lambda k: evaluate([criterion], values | {K: k[:, None]})[0][:, 0], k, values[LAM])


@pytest.mark.parametrize("name", OVER_THE_SPECTRUM)
def test_finds_the_minimum_of_a_dense_grid_on_1000_spectra(name):
    for p, n in ((2, 4), (4, 13), (8, 10), (12, 200)):
        check_against_a_dense_grid(name, spectra(p, 250, p, n))


def test_two_valleys_close_together_are_told_apart():
    for p, n, seed, column in ((3, 5, 101, 993), (8, 10, 103, 1462)):  # a coarser grid took the higher of these
        values = {node: value[:, [column % value.shape[1]]] for node, value in spectra(seed, 5000, p, n).items()}
        check_against_a_dense_grid("ISRM", values)


@pytest.mark.parametrize("ratios", [add_press, kernels.add_press], ids=["NumPy", "kernel"])
@pytest.mark.parametrize("intercept", [False, True])
def test_loocv_finds_the_minimum_of_a_dense_grid(intercept, ratios):
    x, y, _ = regressions(1, 1000, 10, 4, sigma=2)
    x *= 10 ** np.random.default_rng(2).uniform(-2, 2, (1000, 1, 4))
    values, rows = reduce(x, y, intercept)
    u = np.linalg.svd(rows.x, full_matrices=False)[0]

    def press(k):
        f = values[LAM].T[..., None] / (values[LAM].T[..., None] + k.T[:, None])
        errors = rows.y[..., None] - u @ (f * (u.mT @ rows.y[..., None]))
        return ((errors / (1 - intercept / 10 - u**2 @ f)) ** 2).sum(axis=1).T

    k = apply(select("LOOCV", {}, 4), values, rows, ratios)["LOOCV"].k
    assert_as_low_as_a_dense_grid(press, k, values[LAM])


def test_k_is_accurate_where_it_has_a_closed_form():
    values = spectra(0, 2000, 1, 20)
    lam, exact = values[LAM][0], (values[RSS] / values[DF] / values[ALPHA] ** 2)[0]
    felt = exact > 1e-6 * lam  # below that the valley is shallower than rounding can measure
    np.testing.assert_allclose(search("plugin_MSE", values)[1][felt], exact[felt], rtol=1e-6)
    with np.errstate(divide="ignore"):
        mallows = lam / np.maximum(lam / exact - 1, 0)
    assert np.isinf(mallows).any()
    np.testing.assert_allclose(search("Cp", values)[1][felt], mallows[felt], rtol=1e-6)


def test_root_finding_rules_find_their_roots():
    values = spectra(3, 2000, 6, 20)
    lam, squares, s2 = values[LAM], values[ALPHA] ** 2, values[RSS][0] / 14
    k, excess = search("MG", values)[1], (s2 / lam).sum(axis=0)
    solvable = squares.sum(axis=0) > excess
    assert not solvable.all() and (k[~solvable] == 0).all()
    lost = (squares * k * (k + 2 * lam) / (lam + k) ** 2).sum(axis=0)
    np.testing.assert_allclose(lost[solvable], excess[solvable], rtol=1e-6)

    k, solvable = search("RIDGM", values)[1], (lam * squares).sum(axis=0) > 6 * s2
    assert not solvable.all() and np.isinf(k[~solvable]).all()
    np.testing.assert_allclose((squares / (1 / k + 1 / lam)).sum(axis=0)[solvable], 6 * s2[solvable], rtol=1e-6)


@pytest.mark.parametrize(
    ("criterion", "expected"),
    [
        ("k", 0),
        ("-k", np.inf),
        ("log(k)", 0),
        ("0 * k", 0),
        ("sum(shrink)", np.inf),
        ("sum(1 - shrink) + 100", 0),
        ("(k - 5)^2", 5),
        ("(k - 5)^4", 5),
        ("(k - 1e-20)^2", 1e-20),
        ("(k - 1e20)^2", 1e20),
        ("abs(k - 5) + 1", 5),
        ("maximum(3 / k, k)", 3**0.5),
        ("(k - 5)^2 + abs(k - 5.001) / 100", 5.001),
        ("where(k < 5, 100, k)", 5),
        ("sqrt(k - 5)", 5),
        ("(k - 5)^2 * k / k", 5),
        ("minimum(log(k / 0.3)^2 + 1e-6, 9 * log(k / 50)^2)", 50),
        ("minimum(log(k / 0.3)^2, 9 * log(k / 50)^2 + 1e-6)", 0.3),
        ("sqrt(-1 - k)", np.nan),
    ],
)
def test_edges_kinks_and_undefined_values(criterion, expected):
    x, y, _ = regressions(0, 200, 20, 3)
    np.testing.assert_allclose(run([], {"mine": {"minimize": criterion}}, x, y)["mine"].k, expected, rtol=2e-6)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.floats(-18, 18), st.floats(0, 14), st.floats(1, 3), st.floats(0.1, 10))
def test_any_single_valley_is_found(decade, spread, power, tilt):
    def criterion(k):
        distance = np.log10(k) - decade
        return abs(distance) ** power * np.where(distance > 0, tilt, 1)

    assert minimise(criterion, np.ones(1), np.array([10**spread])) == pytest.approx(10**decade, rel=1e-5, abs=0)


def test_no_bit_depends_on_the_other_replications_or_estimators():
    x, y, beta = regressions(4, 40, 14, 9)
    x[::3, :, 0] *= 1e-4
    values, rows = reduce(x, y, True, beta=beta)
    values[ALPHA][:, 7] = values[LAM][:, 8] = np.nan
    estimators = select([*OVER_THE_SPECTRUM, "LOOCV"], {}, 9)
    together = apply(estimators, values, rows, kernels.add_press)
    assert np.isnan(together["GCV"].k).nonzero()[0].tolist() == [7, 8]
    for part in ([1], [3], [20, 2, 5], range(20, 40)):
        some = {node: value[:, part] if value.shape[1] > 1 else value for node, value in values.items()}
        for estimator in estimators:
            their_rows = spectrum.Rows(rows.x[part], rows.y[part], rows.axes[part])
            alone = apply([estimator], some, their_rows, kernels.add_press)
            np.testing.assert_array_equal(alone[estimator.name].k, together[estimator.name].k[part])


@pytest.mark.parametrize("redraw", [True, False])
def test_no_bit_of_a_simulation_depends_on_the_schedule_or_the_other_searches(redraw):
    grid, model = {"n": 40, "rho": 0.99, "sigma2": [0.1, 30]}, {"p": 5, "redraw": redraw}
    study = {"estimators": SEARCHES, "replications": 2500, "grid": grid, "models": {"m": model}}
    together = ridgedist.simulate(study, workers=2)
    for name in ("MG", "LOOCV", "oracle_fixed_k"):
        alone = ridgedist.simulate(study | {"estimators": name}, workers=1)
        for variable in ("mse", "k_mean"):
            np.testing.assert_array_equal(alone[variable], together[variable].sel(estimator=[name]))


def test_a_fixed_x_may_have_one_column_of_eigenvalues():
    x, y, _ = regressions(5, 6, 20, 3)
    values, rows = reduce(x[:1].repeat(6, axis=0), y)
    estimators = select(["GCV", "ISRM", "LOOCV"], {"f": lambda s: s.lam[0] * s.s2}, 3)
    shared = spectrum.Rows(np.broadcast_to(x[0], x.shape), y, np.broadcast_to(rows.axes[0], rows.axes.shape))
    narrow = apply(estimators, values | {LAM: values[LAM][:, :1]}, shared, kernels.add_press)
    for name, result in apply(estimators, values, rows, kernels.add_press).items():
        np.testing.assert_array_equal(narrow[name].k, result.k)


def test_searches_and_functions_can_be_nested():
    define = {
        "half": "GCV / 2",
        "function": lambda s: s.s2,
        "near": {"minimize": "(k - half - LOOCV - function)^2"},
        "mixed": {"minimize": "log(press) + 0 * GCV"},
    }
    results = run(["GCV", "LOOCV"], define, *regressions(6, 30, 20, 3, sigma=0.5)[:2])
    k = {name: result.k for name, result in results.items()}
    np.testing.assert_allclose(k["near"], k["GCV"] / 2 + k["LOOCV"] + k["function"], rtol=1e-6)
    np.testing.assert_allclose(k["mixed"], k["LOOCV"], rtol=1e-5)


def test_the_best_fixed_k_minimises_the_mean_risk():
    x, y, beta = regressions(7, 50, 20, 3)
    each = [Data(*pair, False, None, beta, 2.0) for pair in zip(x, y, strict=True)]
    expected = each[0].least(lambda k: sum(data.risk(k) for data in each))
    assert run("oracle_fixed_k", {}, x, y, beta=beta, sigma2=2.0)["oracle_fixed_k"].k == pytest.approx(
        expected, rel=1e-6
    )


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(("n", "p"), [(13, 4), (200, 8), (3000, 20)])
def test_loocv_agrees_with_scikit_learn(n, p, intercept):
    x, y, _ = regressions(8, 1, n, p)
    found = run("LOOCV", {}, x, y, intercept=intercept)["LOOCV"]
    compiled = apply(select("LOOCV", {}, p), *reduce(x, y, intercept), kernels.add_press)["LOOCV"]
    assert compiled.k == pytest.approx(found.k, rel=1e-6)
    k = min(found.k[0], 1e12)  # theirs must be finite
    others = np.r_[np.geomspace(1e-4, 1e4, 50), [k * 0.999, k * 1.001] if k < 1e12 else [], k]
    theirs = RidgeCV(others, fit_intercept=intercept).fit(x[0], y[0])
    assert theirs.alpha_ == k
    np.testing.assert_allclose(found.coef[0], theirs.coef_, rtol=1e-7, atol=1e-9 * (k == 1e12))


def test_loocv_with_a_row_of_leverage_one():
    x, y, _ = regressions(9, 8, 12, 3)
    x[:, :, 0] = np.eye(12)[0]
    for k, pair in zip(run("LOOCV", {}, x, y, intercept=True)["LOOCV"].k, zip(x, y, strict=True), strict=True):
        data = Data(*pair, True, None, None, None)
        assert data.press(np.clip(k, 1e-9, 1e12)) <= min(map(data.press, np.geomspace(1e-6, 1e6, 100))) * (1 + 1e-8)


def test_loocv_holds_no_copy_of_a_large_x(monkeypatch):
    values, rows = reduce(*regressions(10, 1, 60_000, 10)[:2])
    estimators = select("LOOCV", {}, 10)
    kept = apply(estimators, values, rows)["LOOCV"].k
    monkeypatch.setattr("ridgedist.estimators.press._KEPT", 1000)
    tracemalloc.start()
    streamed = apply(estimators, values, rows)["LOOCV"].k
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert streamed == kept and peak < rows.x.nbytes
