"""The one loop behind every iterative fit: Newton's method, or reweighted least squares, on given row formulas.

It takes one data set at a time, so none waits for another or depends on it. `fits/reweighted.py` writes the formulas.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import float64, int64, typeof, types

from ridgedist.kernels.jit import inlined, kernel, step
from ridgedist.kernels.lanes import call_rowwise, entries, strip
from ridgedist.kernels.median import median
from ridgedist.kernels.normal_equations import (
    CURVATURE,
    WEIGHT,
    X,
    Y,
    back_substitute,
    cross_products,
    eliminate,
    leverages,
    load,
    predict,
)

# The single numbers that the formulas read and set. `change` is the largest move of eta, in the fit's own unit.
NUMBERS = ("n", "p", "sigma2", "median", "estimate", "s2", "change", "outcome")
N, P, SIGMA2, MEDIAN, ESTIMATE, S2, CHANGE, OUTCOME = range(len(NUMBERS))

# How a fit ends. The formulas themselves report the last three, as `outcome`.
CONVERGED, NOT_CONVERGED, UNDEFINED, ZERO_SCALE, SEPARATED_BY_FIT, SEPARATED_BY_STEP = range(6)

_SMALL_CHANGE = 0.05  # a shorter step is never taken for an overshoot
_PATIENCE = 40  # the steps after which a fit is probably cycling


class Plan(NamedTuple):
    """The addresses of the compiled formulas, with 0 for those that a fit has not, and its settings."""

    terms: int = 0  # sets score, weight, curvature, change and outcome
    ranked: int = 0  # sets spare, whose median `dispersion` needs
    dispersion: int = 0  # sets estimate, the next sigma2
    adjustment: int = 0  # changes score and curvature, given the leverages in spare
    summary: int = 0  # sets sigma2 and s2 at the end
    curvature: int = CURVATURE  # or WEIGHT, if they are the same
    steps: int = 0
    newton_below: float = 0.0  # the change below which the curvature takes over from the weight
    tolerance: float = 0.0  # of the change
    dispersion_tolerance: float = 0.0  # relative


@inlined
def _penalise(gram: Any, q: int, penalty: Any, coefficients: Any) -> None:
    for i in range(q):
        for j in range(q):
            gram[i, j] += penalty[i, j]
            gram[i, q] -= penalty[i, j] * coefficients[j]


@inlined
def _secant(value: float, estimate: float, last_value: float, last_estimate: float) -> float:
    """Where estimate = value, on the line through the last two pairs. That also damps a dispersion that cycles."""
    gap = estimate - value
    stretch = (value - last_value) / (last_estimate - last_value - gap)
    guess = value + min(stretch, 4.0) * gap
    return guess if stretch > 0 and 0.5 * estimate < guess < 2 * estimate else estimate


@step
def _iterate(
    plan: Plan, table: Any, length: int, q: int, penalty: Any, is_penalised: bool, work: Any, numbers: Any, b: Any
) -> int:
    """Move the coefficients `b` from their start to the solution, or to a direction of separation."""
    gram, inverses, move, solved = work
    decrement = last_value = last_estimate = np.nan
    change, is_halved, is_settled = np.inf, False, True
    for count in range(plan.steps):
        predict(table, length, q, b)
        kept = numbers[SIGMA2]
        if plan.dispersion and not is_halved:
            if plan.ranked:
                call_rowwise(plan.ranked, table, length, numbers)
                numbers[MEDIAN] = median(table, length, numbers[N], numbers[MEDIAN])
            call_rowwise(plan.dispersion, table, length, numbers)
            estimate = numbers[SIGMA2] = numbers[ESTIMATE]
            is_settled = abs(estimate - kept) <= plan.dispersion_tolerance * estimate
            if count > _PATIENCE and change < plan.newton_below:
                numbers[SIGMA2] = 0.5 * (estimate + kept)
            elif count > 1 and change < plan.newton_below and not is_settled:
                numbers[SIGMA2] = _secant(kept, estimate, last_value, last_estimate)
            last_value, last_estimate = kept, estimate

        call_rowwise(plan.terms, table, length, numbers)
        outcome = int(numbers[OUTCOME])
        if count:
            change = numbers[CHANGE]
        if outcome == ZERO_SCALE or (outcome and count and not is_halved and not is_penalised):
            for j in range(q if outcome == SEPARATED_BY_STEP else 0):
                b[j] = move[j]
            return outcome

        is_possible = True
        if plan.adjustment:
            cross_products(table, length, q, WEIGHT, gram)
            is_possible = eliminate(gram, q, inverses)
            leverages(table, length, q, gram, inverses, solved)
            call_rowwise(plan.adjustment, table, length, numbers)

        # Newton's matrix may be indefinite away from the solution. The weights then stand in for the curvature.
        weight = plan.curvature if change <= plan.newton_below and (count < _PATIENCE or count % 4 == 0) else WEIGHT
        while True:
            cross_products(table, length, q, weight, gram)
            if is_penalised:
                _penalise(gram, q, penalty, b)
            slope = 0.0  # of the objective along the last move, which began at `decrement`
            for j in range(q):
                slope += gram[j, q] * (move[j] if count else 0.0)
            is_definite = eliminate(gram, q, inverses)
            if is_definite or weight == WEIGHT:
                break
            weight = WEIGHT

        is_possible = is_possible and is_definite and abs(slope) < np.inf
        if not is_possible and not count:
            return UNDEFINED
        if not is_possible or (slope < -0.7 * decrement and change > _SMALL_CHANGE):
            if change < plan.tolerance:
                break
            for j in range(q):
                move[j] *= 0.5
                b[j] -= move[j]
            numbers[SIGMA2], decrement, is_halved = kept, 0.5 * decrement, True
            continue

        last_decrement, decrement = decrement, back_substitute(gram, q, inverses, move)
        for j in range(q):
            b[j] += move[j]
        # The decrements foretell the next change, which saves a pass over the rows.
        is_near = change * change * decrement <= plan.tolerance**2 * last_decrement and change < _SMALL_CHANGE
        if (is_near or change <= 0.01 * plan.tolerance) and is_settled and not is_halved:
            return CONVERGED
        is_halved = False
    return NOT_CONVERGED


def _given(axes: int) -> types.Array:
    return types.Array(float64, axes, "C", readonly=True)


@kernel(typeof(Plan()), _given(3), _given(2), _given(3), int64, *[float64[:, ::1]] * 4, *[float64[:, :, ::1]] * 2)
def reweight(
    plan: Plan,
    x: np.ndarray,
    y: np.ndarray,
    penalties: np.ndarray,
    length: int,
    table: np.ndarray,
    gram: np.ndarray,
    solved: np.ndarray,
    vectors: np.ndarray,
    fits: np.ndarray,
    factors: np.ndarray,
) -> None:
    """Fit each data set from each of its starts.

    x is (set or 1, predictor, row), y (set, row) and penalties (set or 0, q, q). The table already has the case
    weights and any column of ones, and the first of the three vectors has n and p. fits is (set, start, q + 3): it
    takes coefficients and sigma2, and gives them back with s2 and the outcome. factors (set or 0, q, q) gets the
    lower triangle of the Cholesky factor of X'WX.
    """
    sets, n = y.shape
    predictors, q = x.shape[1], fits.shape[2] - 3
    rows, matrix, numbers = strip(table, 0), entries(gram, 0), entries(vectors[0], 0)
    inverses = entries(vectors[1], 0)
    work = matrix, inverses, entries(vectors[2], 0), strip(solved, 0)
    for i in range(sets):
        for j in range(predictors if i < len(x) else 0):
            load(entries(x[i, j], 0), n, entries(table[X + q - predictors + j], 0))
        load(entries(y[i], 0), n, entries(table[Y], 0))
        penalty = entries(penalties[i], 0)
        is_penalised = len(penalties) > 0 and penalty[q - 1, q - 1] != 0
        for start in range(fits.shape[1]):
            fit = entries(fits[i, start], 0)
            numbers[SIGMA2], numbers[MEDIAN] = fit[q], 0.6745 * fit[q]
            outcome = _iterate(plan, rows, length, q, penalty, is_penalised, work, numbers, fit)
            if plan.summary and outcome == CONVERGED:
                call_rowwise(plan.summary, rows, length, numbers)
            fit[q], fit[q + 1], fit[q + 2] = numbers[SIGMA2], numbers[S2], outcome
        if len(factors):
            if is_penalised or plan.curvature != WEIGHT:
                cross_products(rows, length, q, WEIGHT, matrix)
                eliminate(matrix, q, inverses)
            factor = entries(factors[i], 0)
            for j in range(q):
                scale = np.sqrt(inverses[j])
                for k in range(j, q):
                    factor[k, j] = matrix[j, k] * scale
