import subprocess
import sys
import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge, RidgeCV

from ridgedist import InputError, fit
from ridgedist.fitting import predict, ridge_trace
from tests.assertions import assert_close
from tests.fitting.dense import cases

quick = settings(derandomize=True, deadline=None, max_examples=30)

# From lmridge (Ullah, Aslam and Altaf, R Journal 2018).
LMRIDGE = {
    "HKB": 0.011623, "Thisted": 0.005812, "DS": 0.002906, "LW": 0.007974, "GM": 0.077329, "MED": 0.017184,
    "KM2": 14.845744, "KM3": 5.326061, "KM4": 3.596064, "KM5": 0.278082, "KM6": 7.805318, "KM8": 14.980711,
    "KM9": 0.496241, "KM10": 6.633415, "KM11": 0.150752, "KM12": 8.062684,
}  # fmt: skip


def ridge(X, y, k, **options):
    return fit(X, y, [], define={"ridge": k}, **options).isel(estimator=0)


@pytest.mark.parametrize(
    ("rule", "scale", "df", "k"),
    [
        ("HKB", "unit-length", "n - p", 0.011623),
        ("HKB", "unit-length", None, 0.013076),
        ("Thisted", "unit-sd-n", None, 0.084996),
        ("HKB", "unit-sd", 9, 0.139481),
        ("HKB", "none", "n - p", 7.886589),
    ],
)
def test_hald_under_five_conventions(hald, rule, scale, df, k):
    assert fit(*hald, rule, scale, df=df).k.item() == pytest.approx(k, abs=5e-7)


def test_hald_equals_lmridge(hald):
    assert_close(fit(*hald, list(LMRIDGE), df="n - p").k, list(LMRIDGE.values()), rtol=0, atol=5e-7)
    result = ridge(*hald, 0.01)
    assert_close([result.intercept, *result.coef], [82.67556, 1.31521, 0.30612, -0.12902, -0.34294], atol=5e-6)
    assert_close(result.vif, [38.49621, 254.42317, 46.86839, 282.51286], atol=5e-6)
    assert_close(ridge_trace(result, 0.01)[0] / result.x_scale, result.coef)
    assert "unit length" in result.k.attrs["convention"]


def test_the_whole_catalogue_fits_hald(hald):
    result = fit(*hald, "all")
    assert set(result.status.values) == {"ok", "negative k"}
    assert np.isfinite(result.coef).all()


def exact_least_squares(x, y):
    rows = np.array([[Fraction(value) for value in row] for row in np.column_stack([np.ones(len(y)), x, y])])
    system = rows[:, :-1].T @ rows
    for j in range(len(system)):
        pivot = system[j] / system[j, j]
        system -= np.outer(system[:, j], pivot)
        system[j] = pivot
    return system[:, -1].astype(float)


@pytest.mark.parametrize("scale", ["none", "unit-length", "unit-sd"])
@pytest.mark.parametrize("p", [3, 8])
@pytest.mark.parametrize("seed", range(3))
def test_ols_keeps_ten_digits_when_columns_differ_in_scale(scale, p, seed):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(40, p)) + rng.normal(size=(40, 1))
    x, y = z * rng.permutation(np.geomspace(1, 1e9, p)), 3 + z.sum(axis=1) + rng.normal(size=40)
    result = fit(x, y, "OLS", scale).squeeze()
    assert_close([result.intercept, *result.coef], exact_least_squares(x, y), rtol=1e-10)


@pytest.mark.parametrize("spread", [1e9, 1e12])
def test_many_columns_that_differ_in_scale(spread):
    rng = np.random.default_rng(0)
    z, units = rng.normal(size=(300, 60)), rng.permutation(np.geomspace(1, spread, 60))
    y = z.sum(axis=1) + rng.normal(size=300)
    result = fit(z * units, y, "OLS", "none", False).squeeze()
    assert_close(result.coef * units, np.linalg.lstsq(z, y)[0], rtol=1e-10)
    assert_close(result.coef_se * units, np.sqrt(result.s2.item() * np.linalg.inv(z.T @ z).diagonal()), rtol=1e-9)


@pytest.mark.parametrize("ordered", [False, True])
def test_many_blocks_of_collinear_rows_lose_no_more_than_the_condition_number(ordered):
    """Whole numbers, each row twice with opposite errors, make the least-squares solution known exactly."""
    rng = np.random.default_rng(0)
    x = np.repeat(rng.integers(-9, 10, (20_000, 20)) + rng.integers(-(10**7), 10**7, (20_000, 1)), 2, axis=0)
    x = x[np.argsort(x[:, 0] + x[:, 1] / 100, kind="stable")] if ordered else x
    beta = rng.integers(1, 10, 20)
    y = x @ beta + np.tile([1, -1], 20_000)
    result = fit(x, y, "OLS").squeeze()
    assert_close(result.coef, beta, rtol=0, atol=result.condition_number.item() * 1e-15 * 10)
    assert_close(result.s2, 40_000 / (40_000 - 21), rtol=1e-7)
    with pytest.raises(InputError, match="columns 'x1', 'x2' and 'x21' are exactly collinear"):
        fit(np.column_stack([x, x[:, 0] / 3 + x[:, 1]]), y)


@pytest.mark.parametrize("p", [1, 2, 7])
@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("intercept", [True, False])
def test_least_squares_with_one_spare_row(p, noise, intercept):
    rng = np.random.default_rng(p)
    x = rng.normal(size=(p + 1 + intercept, p))
    y = x.sum(axis=1) + noise * rng.normal(size=len(x))
    expected = np.linalg.lstsq(np.column_stack([x, np.full(len(x), intercept)]), y)[0]
    for k in (0, 1e-15):
        result = ridge(x, y, k, intercept=intercept)
        assert_close([*result.coef, result.intercept], expected, atol=1e-10)


@quick
@given(cases(), st.booleans())
def test_fixed_k_equals_scikit_learn(c, intercept):
    theirs = Ridge(c.k, fit_intercept=intercept, solver="svd").fit(c.x, c.y)
    result = ridge(c.x, c.y, c.k, scale="none", intercept=intercept)
    assert_close([result.intercept, *result.coef], [theirs.intercept_, *theirs.coef_], rtol=1e-9)
    assert_close(predict(result, c.x[:3] + 1), theirs.predict(c.x[:3] + 1), rtol=1e-9)


@quick
@given(cases(), st.booleans())
def test_statistics_equal_their_definitions(c, intercept):
    n, p = c.x.shape
    lengths = np.linalg.norm(c.x - intercept * c.x.mean(axis=0), axis=0)
    a = np.column_stack([c.x, np.ones(n)])[:, : p + intercept]
    penalty = np.diag(np.append(c.k * lengths**2, 0)[: p + intercept])
    linear = np.linalg.solve(a.T @ a + penalty, a.T)
    ols, (rss,), *_ = np.linalg.lstsq(a, c.y)
    s2, hat = rss / (n - p - intercept), a @ linear
    se, bias, residuals = np.sqrt(s2 * (linear**2).sum(axis=1)), linear @ c.y - ols, c.y - hat @ c.y
    left_out = [
        c.y[i] - a[i] @ np.linalg.solve(a[rest].T @ a[rest] + penalty, a[rest].T @ c.y[rest])
        for i, rest in enumerate(~np.eye(n, dtype=bool))
    ]
    expected = {
        "s2": s2,
        "coef_se": se[:p],
        "intercept_se": se[p:].sum(),
        "effective_df": np.trace(hat) - intercept,
        "plugin_mse": (se**2 + bias**2)[:p] @ lengths**2,
        "r2": 1 - residuals @ residuals / np.sum((c.y - intercept * c.y.mean()) ** 2),
        "gcv": np.mean(residuals**2) / (1 - np.trace(hat) / n) ** 2,
        "loo": np.mean(np.square(left_out)),
        "condition_number": np.linalg.cond((c.x - intercept * c.x.mean(axis=0)) / lengths),
    }
    result = ridge(c.x, c.y, c.k, intercept=intercept)
    for name, value in expected.items():
        assert_close(result[name], value, rtol=1e-8)


def test_leave_one_out_selection_over_many_blocks_is_as_good_as_ridgecv():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(5000, 30)) + 5 * rng.normal(size=(5000, 1))
    y = x @ rng.normal(size=30) / 30 + rng.normal(size=5000)
    theirs = RidgeCV(np.geomspace(1e-2, 1e5, 100)).fit(x, y)
    result = fit(x, y, "LOOCV", "none", define={"theirs": theirs.alpha_})
    assert result.loo[1] == pytest.approx(-theirs.best_score_, rel=1e-9)
    assert result.loo[0] <= result.loo[1]
    assert result.k[0] == pytest.approx(theirs.alpha_, rel=0.18)  # one step of their grid


def test_functions_of_the_rows_have_no_standard_errors(hald):
    define = {"own": {"function": lambda X, y: np.linalg.lstsq(X, y)[0], "returns": "coefficients"}}
    result = fit(*hald, "OLS", define=define)
    assert_close(result.coef[1], result.coef[0])
    assert_close(result.r2[1], result.r2[0])
    assert np.isnan(result.coef_se[1]).all() and result.status[1] == "ok"


def test_a_sweep_and_a_minimum_at_the_edge(hald):
    result = fit(*hald, "GCV", define={"ridge": np.array([0.5, 2]), "edge": {"minimize": "sum(shrink)"}})
    assert result.estimator.values.tolist() == ["GCV", "ridge(k=0.5)", "ridge(k=2)", "edge"]
    assert result.k.values[1:].tolist() == [0.5, 2, np.inf]
    assert result.note.values.tolist() == ["", "", "", "minimum at the edge"]


def test_a_negative_or_undefined_k_is_no_ordinary_fit(hald):
    result = fit(*hald, "MI1", define={"nan": "sqrt(-s2)", "pole": "-min(lam)", "limit": "inf"})
    assert result.status.values.tolist() == ["negative k", "undefined", "negative k", "ok"]
    assert np.isnan(predict(result, hald[0])).all("row").values.tolist() == [True, True, True, False]
    assert_close([result.intercept[3], *result.coef[3]], [hald[1].mean(), 0, 0, 0, 0])


def test_predictions_find_columns_by_name(hald):
    X, y = hald
    result = fit(X, y)
    assert_close(predict(result, X.assign(note="a").iloc[:, ::-1]), predict(result, X.to_numpy()))
    assert_close(predict(result, X.iloc[0].tolist()), predict(result, X[:1]))
    with pytest.raises(InputError, match="unknown column 'x4'"):
        predict(result, X.iloc[:, :3])
    with pytest.raises(InputError, match="4 columns"):
        predict(result, np.ones((2, 3)))


@pytest.mark.parametrize("kind", ["Int64", "float32", object])
def test_rows_are_dropped_on_request_and_counted(hald, kind):
    X, y = hald
    holed = X.astype(kind).mask(X == 7)
    with pytest.raises(InputError, match="column 'x1', row 0: the value is missing"):
        fit(holed, y)
    result = fit(holed, y.mask(y.index == 1), drop_missing=True)
    assert (result.attrs["n"], result.attrs["dropped"]) == (10, 3)
    assert_close(result.coef, fit(X.drop([0, 1, 4]), y.drop([0, 1, 4])).coef)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X.assign(site="a"), "column 'site', row 0: 'a' is not a number"),
        (lambda X: X.astype(str).replace("55", "?"), r"column 'x2', row 5: '\?' is not a number"),
        (lambda X: X.astype({"x1": "category"}), "column 'x1' is categorical"),
        (lambda X: X.assign(day=pd.Timestamp(0)), "column 'day', row 0"),
        (lambda X: X.to_numpy() * 1j, "not a number"),
        (lambda X: X.replace(55, np.inf), "column 'x2', row 5: the value is infinite"),
        (
            lambda X: np.ma.masked_equal(np.asarray(X), 55),
            r"column 'x2', row 5 \(counting from 0\): the value is missing",
        ),
        (lambda X: X.assign(one=0.1), "column 'one' is constant"),
        (lambda X: X.assign(one=X.x2 / 10 * (3 / X.x2)), "column 'one' is constant but for rounding"),
        (lambda X: X.assign(copy=X.x2), "columns 'x2' and 'copy' are duplicates"),
        (lambda X: X.assign(kelvin=X.x2 / 1.8 + 255.37), "columns 'x2' and 'kelvin' are duplicates"),
        (lambda X: X.assign(sum=X.x1 / 7 + X.x3 + 1e6), "columns 'x1', 'x3' and 'sum' are exactly collinear"),
        (lambda X: X[["x1", "x1"]], "'x1' is given twice"),
        (lambda X: X * 1e200, "Change its units"),
        (lambda X: X[::-1], "indexes of X and y differ"),
        (lambda X: X[[]], "from 1 to"),
        (lambda X: X[:5], "one number for each of the 5 rows"),
        (lambda X: [[1, 2], [3]], "differ in length"),
    ],
)
def test_bad_data(hald, change, message):
    with pytest.raises(InputError, match=message):
        fit(change(hald[0]), hald[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": "unit-lenght"}, "Did you mean 'unit-length'"),
        ({"intercept": "no"}, "True or False"),
        ({"df": "n - 13"}, "df: it must be positive"),
        ({"estimators": ["HBK"]}, "unknown estimator"),
        ({"define": {"truth": {"k": "sigma2", "oracle": True}}}, "oracle"),
        ({"u": np.arange(13)}, "u needs difference"),
        ({"u": np.ones(13), "difference": 1}, "constant"),
        ({"difference": 9}, "too small.*order 9"),
        ({"restriction": {"R": [[1, 0, 0, 0]]}}, "both R and r"),
        ({"restriction": {"R": [[1, 0]], "r": [0]}}, "restriction: R must"),
    ],
)
def test_bad_options(hald, options, message):
    with pytest.raises(InputError, match=message):
        fit(*hald, **options)


@pytest.mark.parametrize(("options", "copies"), [({}, 0.5), ({"estimators": "LOOCV"}, 2), ({"difference": 3}, 0.5)])
def test_memory(options, copies):
    x = np.random.default_rng(0).normal(size=(170_000, 50))  # past the size that LOOCV caches
    y = x[:, 0] + x[::-1, 1]
    tracemalloc.start()
    fit(x, y, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < copies * x.nbytes


def test_fitting_imports_no_compiler():
    script = (
        "import sys, ridgedist, numpy as np; z = np.random.default_rng(0).normal(size=(20, 5)); "
        "ridgedist.fit(z[:, 1:], z[:, 0], 'all'); print(sorted({'numba', 'sklearn'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
