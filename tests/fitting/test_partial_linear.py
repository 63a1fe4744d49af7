import numpy as np
import pytest
from hypothesis import given, settings

from ridgedist import InputError, fit, risk
from ridgedist.fitting import predict
from tests.assertions import assert_close
from tests.fitting.dense import cases

quick = settings(derandomize=True, deadline=None, max_examples=30)


@quick
@given(cases())
def test_fit_equals_the_dense_equations(c):
    u = np.random.default_rng(0).permutation(len(c.y))
    options = {"define": {"ridge": c.k}, "u": u, "difference": c.order}
    plain = fit(c.x[u], c.y[u], "OLS", "none", **options)
    restricted = fit(c.x[u], c.y[u], "OLS", "none", restriction={"R": c.R, "r": c.r}, **options)
    assert_close(plain.coef, [c.eq5(), c.eq6()], rtol=0, atol=1e-9)
    assert_close(restricted.coef, [c.eq8(), c.eq9()], rtol=0, atol=1e-9)
    assert_close(restricted.coef[1], c.eq10(), rtol=0, atol=1e-9)

    dx = c.D @ c.x
    divisor = np.trace(c.D.T @ (np.eye(len(dx)) - dx @ c.N(0) @ dx.T) @ c.D)
    s2 = np.sum((c.D @ c.y - dx @ c.eq8()) ** 2) / divisor
    assert_close(restricted.s2, s2, rtol=1e-9)
    assert_close(restricted.coef_se[1], s2**0.5 * np.linalg.norm(c.N(c.k) @ dx.T @ c.D, axis=1), rtol=1e-8)


@quick
@given(cases())
def test_restrictions_are_in_the_datas_units(c):
    restriction = {"R": c.R, "r": c.r}
    result = fit(c.x, c.y, ["OLS", "HKB"], restriction=restriction)
    assert_close(result.coef.values @ c.R.T, [c.r, c.r], rtol=0, atol=1e-9)
    unscaled = fit(c.x, c.y, "OLS", "none", restriction=restriction)
    assert_close(result.coef[0], unscaled.coef[0], rtol=0, atol=1e-9)
    assert result.attrs["df"] == len(c.y) - len(c.beta) + len(c.r) - 1


def test_a_restriction_on_columns_that_differ_in_scale():
    rng = np.random.default_rng(0)
    z, units = rng.normal(size=(30, 4)), np.array([1e-4, 1e5, 1, 1e5])
    y, restriction = z.sum(axis=1) + rng.normal(size=30), {"R": [[1, 1, 0, 0], [1, 0, 0, 1]], "r": [1e4, 1e4]}
    coef = fit(z * units, y, "OLS", intercept=False, restriction=restriction).coef.values[0]
    x = z * units
    free = np.linalg.lstsq(np.column_stack([(x[:, 1] + x[:, 3] - x[:, 0]) / 1e5, x[:, 2]]), y - 1e4 * x[:, 0])[0]
    assert_close(coef, [1e4 - free[0] / 1e5, free[0] / 1e5, free[1], free[0] / 1e5], rtol=1e-6)


def test_formulas_see_the_reduced_regression(hald):
    define = {"rows": "n", "free": "p", "level": "intercept", "divisor": "df"}
    restriction = {"R": [[1, -1, 0, 0]], "r": [0]}
    result = fit(*hald, [], df="n - p", define=define, difference=2, restriction=restriction)
    assert result.k.values.tolist() == [11, 3, 0, 8]


def test_standard_errors_across_blocks():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(4000, 40)), rng.normal(size=4000)
    result = fit(x, y, "OLS", "none", difference=7).squeeze()
    covariance = risk.mse_exact(x, np.zeros(40), result.s2.item(), difference=7)
    assert_close(result.coef_se, np.sqrt(covariance.diagonal()), rtol=1e-10)


@pytest.mark.parametrize(
    "spread", [lambda t: t, lambda t: 1e9 + 1e6 * t, lambda t: np.exp(3 * t), lambda t: t.round(1)]
)
def test_f_is_recovered(spread):
    rng = np.random.default_rng(0)
    n, t = 3000, rng.uniform(size=3000)
    u, x = spread(t), rng.normal(size=(n, 2)) + t[:, None]
    f = 5 + np.sin(7 * (u - u.min()) / np.ptp(u))
    result = fit(x, x @ [1, -2] + f + rng.normal(size=n), "OLS", u=u, difference=3).squeeze()
    error = predict(result, x, u).values - x @ [1, -2] - f
    assert np.mean(error**2) < 30 / n  # what 30 free parameters would cost; f itself has a variance of 0.5
    with pytest.raises(InputError, match="outside the data"):
        predict(result, x[:1], u.max() + 1)
    with pytest.raises(InputError, match="give u"):
        predict(result, x)


@pytest.mark.parametrize("levels", [[0, 1], [0, 0.3, 0.1 + 0.2], [0, 1, 5]])
def test_f_passes_through_a_straight_line_on_few_values(levels):
    u = np.repeat(levels, 10)
    rng = np.random.default_rng(0)
    x = np.zeros(len(u))
    x[3:6] = rng.normal(size=3)  # away from the steps in u, which differencing would not remove
    result = fit(x, 2 * x + 3 * u + 1, "OLS", u=u, difference=1)
    assert_close(result.smooth[0], 3 * result.u + 1, atol=1e-9)
