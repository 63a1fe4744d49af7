import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings

from ridgedist import InputError, risk
from tests.assertions import assert_close
from tests.fitting.dense import cases

BETA = np.array([-1.5, -2, -3, 5, -4])
R = np.array([[1, -2, 1, 4, 5], [-1, 2, -1, -3, 0], [1, 2, -1, -2, 3], [2, -1, 3, -2, 0]])
quick = settings(derandomize=True, deadline=None, max_examples=60)


def close(actual, expected):
    assert_close(actual, expected, rtol=0, atol=1e-9 * np.abs(expected).max())


@pytest.fixture(scope="module")
def printed_x():
    """An X with the c = v'C v that the printed table implies, v spanning the null space of R."""
    x = np.random.default_rng(0).normal(size=(5000, 5))
    v = np.linalg.svd(R)[2][-1]
    return x * np.sqrt(20880.1 / (np.sum(np.diff(x @ v) ** 2) / 2))


@quick
@given(cases())
def test_estimates_equal_the_dense_equations(c):
    plain = risk.estimate(c.x, c.y, [0, c.k], difference=c.order)
    restricted = risk.estimate(c.x, c.y, [0, c.k], difference=c.order, R=c.R, r=c.r)
    close(plain, [c.eq5(), c.eq6()])
    close(restricted, [c.eq8(), c.eq9()])
    close(restricted[1], c.eq10())
    close(restricted @ c.R.T, [c.r, c.r])


@quick
@given(cases())
def test_nominal_matrices_equal_the_dense_equations(c):
    arguments = {"difference": c.order, "R": c.R}
    close(risk.mse_nominal(c.x, c.beta, c.sigma2, **arguments), c.sigma2 * c.N(0))
    close(risk.mse_nominal(c.x, c.beta, c.sigma2, c.k, **arguments), c.eq11(c.k))
    gain = c.eq11(0) - c.eq11(c.k)
    assert_close(risk.dm(c.x, c.beta, c.sigma2, c.k, **arguments), gain, atol=1e-11)
    assert_close(risk.delta(c.x, c.beta, c.sigma2, c.k, **arguments), np.trace(gain), atol=1e-11)


@quick
@given(cases())
def test_exact_matrix_equals_the_dense_sandwich_and_bias(c):
    linear = c.N(c.k) @ c.x.T @ c.D.T @ c.D
    for r, case in [(c.r, c), (None, replace(c, r=c.R @ c.beta))]:
        bias = case.eq10(c.x @ c.beta + c.f) - c.beta
        exact = risk.mse_exact(c.x, c.beta, c.sigma2, c.k, difference=c.order, R=c.R, r=r, f=c.f)
        close(exact, c.sigma2 * linear @ linear.T + np.outer(bias, bias))


@quick
@given(cases())
def test_both_risks_are_hoerl_and_kennards_in_the_linear_model(c):
    inverse = np.linalg.inv(c.x.T @ c.x + c.k * np.eye(len(c.beta)))
    expected = inverse @ (c.sigma2 * c.x.T @ c.x + c.k**2 * np.outer(c.beta, c.beta)) @ inverse
    close(risk.mse_exact(c.x, c.beta, c.sigma2, c.k), expected)
    close(risk.mse_nominal(c.x, c.beta, c.sigma2, c.k), expected)


def least_gain(c, k):
    """The least eigenvalue of the dense DM on the null space of R, relative to the largest in size."""
    free = np.linalg.svd(c.R)[2][len(c.R) :]
    eigenvalues = np.linalg.eigvalsh(free @ (c.eq11(0) - c.eq11(k)) @ free.T)
    return eigenvalues[0] / np.abs(eigenvalues).max()


@quick
@given(cases())
def test_theorem_1_some_positive_k_gains(c):
    k = risk.best_k(c.x, c.beta, c.sigma2, difference=c.order, R=c.R)
    assert k > 0
    assert risk.delta(c.x, c.beta, c.sigma2, k, difference=c.order, R=c.R) > 0
    assert least_gain(c, min(1, risk.k_bound(c.beta, c.sigma2, R=c.R) / 2)) > 0


@quick
@given(cases())
def test_theorem_2_is_necessary_and_sufficient(c):
    ks = np.geomspace(0.05, 500, 15)
    verdicts = risk.dominates(c.x, c.beta, c.sigma2, ks, difference=c.order, R=c.R)
    assert verdicts.tolist() == [least_gain(c, k) > 0 for k in ks]
    P = np.eye(len(c.beta)) - c.R.T @ np.linalg.inv(c.R @ c.R.T) @ c.R
    inner = P @ np.outer(c.beta, c.beta) @ P / c.sigma2 - np.linalg.pinv(P @ c.C() @ P, 1e-10)
    assert verdicts.tolist() == [np.linalg.eigvalsh(2 * P - k * inner)[0] > -1e-9 for k in ks]


@quick
@given(cases())
def test_theorem_3_holds_and_is_sharp(c):
    bound = risk.k_bound(c.beta, c.sigma2, R=c.R)
    assert all(least_gain(c, bound * share) > 0 for share in (0.1, 0.5, 1))
    assert not risk.dominates(1e6 * c.x, c.beta, c.sigma2, 1.01 * bound, difference=c.order, R=c.R)


@quick
@given(cases())
def test_no_k_beats_the_best(c):
    nominal = {"difference": c.order, "R": c.R}
    exact = nominal | {"r": c.r, "f": c.f}
    for best, mse, arguments in [
        (risk.best_k, risk.mse_nominal, nominal),
        (risk.best_k_exact, risk.mse_exact, exact),
    ]:
        ks = [best(c.x, c.beta, c.sigma2, **arguments), 0, *np.geomspace(1e-4, 1e6, 500), np.inf]
        traces = np.trace(mse(c.x, c.beta, c.sigma2, ks, **arguments), axis1=1, axis2=2)
        assert traces[0] <= traces.min() * (1 + 1e-12)


def test_best_k_at_the_edges(printed_x):
    assert risk.best_k(printed_x, np.zeros(5), 1) == np.inf == risk.k_bound(np.zeros(5), 1)
    assert risk.best_k(printed_x, BETA, 0) == pytest.approx(0, abs=1e-12)


def test_the_papers_best_k(printed_x):
    assert risk.best_k(printed_x, BETA, 4, difference=1, R=R) == pytest.approx(4.1696, abs=5e-5)
    assert risk.k_bound(BETA, 4, R=R) / 2 == pytest.approx(4.1696, abs=5e-5)


def test_the_printed_delta_row_but_for_its_misprint(printed_x):
    path = Path(__file__).parents[1] / "experiments/roozbeh-table1.csv"
    k, printed = np.loadtxt(path, delimiter=",", skiprows=1, usecols=(0, 7)).T
    assert printed[11] == -5.428e-08
    printed[11] = -6.428e-08
    last_digit = np.where(np.abs(printed) < 1e-8, 1e-12, 1e-11)
    assert (np.abs(risk.delta(printed_x, BETA, 4, k, difference=1, R=R) - printed) <= last_digit).all()


@pytest.mark.parametrize("order", [1, 2, 3, 10])
def test_eq_12_understates_the_risk_by_1_over_2m(order):
    n = 200_000
    x = np.random.default_rng(order).normal(size=(n, 5))
    tracemalloc.start()
    exact, nominal = (np.trace(mse(x, BETA, 4, difference=order)) for mse in (risk.mse_exact, risk.mse_nominal))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert exact / nominal == pytest.approx(1 + 1 / (2 * order), abs=3 / n**0.5)
    assert peak < 5 * x.nbytes


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"k": -1}, "k must be 0 or more"),
        ({"y": np.ones(3)}, "y must be 8 finite numbers"),
        ({"R": [[1, 0]]}, "needs r"),
        ({"r": [1]}, "needs R"),
        ({"difference": 7}, "too few"),
        ({"x": np.ones((8, 2))}, "collinear"),
        ({"x": np.vander(np.arange(8.0), 2), "difference": 2}, "differencing removes"),
        ({"x": np.full((8, 2), np.nan)}, "finite"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(InputError, match=message):
        risk.estimate(**{"x": np.eye(8, 2), "y": np.ones(8)} | change)
