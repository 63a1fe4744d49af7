"""Formulas over rows as machine code: exp and log, the special functions, derivatives, reductions and the median."""

import math

import numba
import numpy as np
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st

from ridgedist.formula.calculus import ONE, derivative, expanded
from ridgedist.formula.evaluate import evaluate
from ridgedist.formula.rows import ETA, row_formula
from ridgedist.kernels.lanes import call_rowwise, entries, strip
from ridgedist.kernels.median import median
from ridgedist.kernels.normal_equations import CASES, SPARE
from ridgedist.kernels.rowwise import STRIP, compile_formulas
from tests.assertions import assert_below, assert_close


@numba.njit
def run(function, table, numbers):
    call_rowwise(function, strip(table, 0), table.shape[1], entries(numbers, 0))


def compiled(text, eta):
    table = np.resize(np.asarray(eta, float), (1, len(eta) * STRIP))[:, : -(-len(eta) // STRIP) * STRIP].copy()
    run(compile_formulas({"eta": expanded(row_formula(text))}, ["eta"], []), table, np.zeros(1))
    return table[0, : len(eta)]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("exp", lambda rng: [rng.uniform(-745, 709.7, 20_000), rng.normal(size=20_000)]),
        ("log", lambda rng: [np.exp(rng.uniform(-744, 709, 20_000)), rng.uniform(0.5, 2, 20_000)]),
    ],
)
def test_exp_and_log_are_good_to_the_last_place(name, values):
    x = np.concatenate(values(np.random.default_rng(0)))
    expected = np.array([getattr(math, name)(value) for value in x])
    assert_below(abs(compiled(f"{name}(eta)", x) - expected), 1.5 * np.spacing(abs(expected)))


@pytest.mark.parametrize("name", ["exp", "log"])
def test_exp_and_log_at_their_limits(name):
    x = np.array(
        [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 5e-324, 2e-308, 1.79e308, -1e308, 709.78, 709.79, -745, -746]
    )
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(compiled(f"{name}(eta)", x), getattr(np, name)(x), rtol=3e-16)


POSITIVE = np.geomspace(1e-12, 1e12, 999)


@pytest.mark.parametrize(
    ("name", "reference", "x", "atol"),
    [
        ("log1p", np.log1p, np.r_[POSITIVE, -POSITIVE[:499], 0, -1, np.inf], 0),
        ("pnorm", scipy.special.ndtr, np.r_[np.linspace(-20, 9, 999), np.inf, -np.inf], 0),
        ("lgamma", scipy.special.gammaln, POSITIVE, 2e-14),
        ("digamma", scipy.special.digamma, POSITIVE, 2e-15),
        ("trigamma", lambda x: scipy.special.polygamma(1, x), POSITIVE, 0),
        ("digamma_less_log", lambda x: scipy.special.digamma(x) - np.log(x), POSITIVE[:530], 0),
        ("digamma_less_log", lambda x: -1 / (2 * x) - 1 / (12 * x**2), POSITIVE[700:], 0),
    ],
)
def test_special_functions(name, reference, x, atol):
    with np.errstate(all="ignore"):
        expected = reference(x)
    assert_close(compiled(f"{name}(eta)", x), expected, 2e-13, atol)
    assert_close(evaluate([expanded(row_formula(f"{name}(eta)"))], {ETA: x[None]})[0][0], expected, 2e-13, atol)


@st.composite
def smooth_formulas(draw, depth=3):
    """Positive, so that every function is defined."""
    if not depth:
        return draw(st.sampled_from(["eta", "(eta + 0.31)", "1.7"]))
    forms = ["(%s + %s)", "(%s * %s)", "(%s / %s)", "(eta / (eta + %s))", "((1 + pnorm(%s))^pnorm(%s))", "(%s^-1.5)"]
    forms += ["minimum(%s, %s)", "maximum(%s, %s)", "where(eta > 1, %s, %s)", "abs(-%s)", "sqrt(%s)", "exp(-pnorm(%s))"]
    forms += ["log(1 + %s)", "log1p(%s)", "(2 - sin(%s))", "(2 + cos(%s))", "(1 + dnorm(%s))", "(1 + lgamma(%s))"]
    forms += ["digamma(2 + %s)", "(-digamma_less_log(%s))", "trigamma(%s)"]
    form = draw(st.sampled_from(forms))
    return form % tuple(draw(smooth_formulas(depth - 1)) for _ in range(form.count("%s")))


@settings(max_examples=40)
@given(smooth_formulas())
def test_a_derivative_is_the_limit_of_differences(text):
    formula, x = row_formula(text), np.array([[0.613, 1.259]])
    below, above = (evaluate([expanded(formula)], {ETA: x + h})[0] + 0 * x for h in (-1e-6, 1e-6))
    slope = evaluate([expanded(derivative(formula, {ETA: ONE}))], {ETA: x})[0] + 0 * x
    assert_close(slope, (above - below) / 2e-6, 1e-5, 1e-7 * (1 + abs(above).max()))


def test_reductions_nest_and_count_each_row_by_its_weight():
    rng = np.random.default_rng(0)
    table, numbers = np.array([rng.normal(size=24), rng.integers(1, 4, 24), np.zeros(24)]), np.zeros(3)
    y, numbers[0] = table[0].repeat(table[1].astype(int)), table[1].sum()
    texts = {"sigma2": "sum((y - mean(y))^2) / n", "p": "max(y) - min(y)", "eta": "y / mean(abs(y - mean(y)))"}
    outputs = {name: row_formula(text) for name, text in texts.items()}
    run(compile_formulas(outputs, ["y", "cases", "eta"], ["n", "sigma2", "p"]), table, numbers)
    assert_close(numbers[1:], [y.var(), np.ptp(y)], 1e-14)
    assert_close(table[2], table[0] / abs(y - y.mean()).mean(), 1e-14)


@numba.njit
def run_median(table, n, guess):
    return median(strip(table, 0), table.shape[1], n, guess)


NUMBERS = st.floats(-1e300, 1e300) | st.integers(-2, 2).map(float) | st.just(np.inf)


@given(st.lists(st.tuples(NUMBERS, st.integers(1, 3)), min_size=1, max_size=40), NUMBERS | st.just(np.nan))
def test_the_median_is_exact_from_any_guess(rows, guess):
    values, counts = np.array(rows).T
    table = np.zeros((SPARE + 1, 40))
    table[SPARE] = values[0]
    table[SPARE, : len(rows)], table[CASES, : len(rows)] = values, counts
    assert run_median(table, counts.sum(), guess) == np.median(values.repeat(counts.astype(int)))
