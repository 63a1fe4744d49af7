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
)

# The single numbers that the formulas read and set. `change` is the largest move of eta, in the fit's own unit.
# `rounding` is a change in sigma2 that means nothing, and a sigma2 near that size is a scale of 0.
NUMBERS = ("n", "p", "sigma2", "median", "estimate", "s2", "change", "rounding", "outcome")
N, P, SIGMA2, MEDIAN, ESTIMATE, S2, CHANGE, ROUNDING, OUTCOME = range(len(NUMBERS))

# How a fit ends. The formulas themselves report the last two, as `outcome`.
CONVERGED, NOT_CONVERGED, UNDEFINED, ZERO_SCALE, SEPARATED_BY_FIT, SEPARATED_BY_STEP = range(6)

_SMALL_CHANGE, _TINY_CHANGE = 0.05, 1e-3
_PATIENCE = 40  # the steps after which a fit is probably cycling


class Plan(NamedTuple):
    """The addresses of the compiled formulas, with 0 for those that a fit has not, and its settings."""

    prediction: int = 0  # sets eta and move
    weighted_products: int = 0  # see `unrolled_products`
    newton_products: int = 0
    terms: int = 0  # sets score, weight, curvature, change and rounding
    separation: int = 0  # sets outcome
    ranked: int = 0  # sets spare, whose median `dispersion` needs
    dispersion: int = 0  # sets estimate, the next sigma2
    adjustment: int = 0  # changes score and curvature, given the leverages in spare
    summary: int = 0  # sets sigma2 and s2 at the end
    curvature: int = CURVATURE  # or WEIGHT, if they are the same
    steps: int = 0
    newton_below: float = 0.0  # the change below which the curvature takes over from the weight
    dispersion_below: float = 0.0  # and that below which the dispersion is estimated
    is_monotone: bool = False  # whether a step by the weights always improves the objective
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
    """Where estimate = value, on the line through the last two pairs."""
    gap = estimate - value
    stretch = (value - last_value) / (last_estimate - last_value - gap)
    guess = value + min(stretch, 10.0) * gap
    return min(max(guess, 0.5 * estimate), 2 * estimate) if stretch > 0 else estimate


@inlined
def _estimate_dispersion(plan: Plan, table: Any, length: int, numbers: Any) -> float:
    if plan.ranked:
        call_rowwise(plan.ranked, table, length, numbers)
        numbers[MEDIAN] = median(table, length, numbers[N], numbers[MEDIAN])
    call_rowwise(plan.dispersion, table, length, numbers)
    return numbers[ESTIMATE]


@inlined
def _has_overshot(slope: float, first_slope: float, change: float) -> bool:
    """Whether a step may have lowered the objective, by its slopes at both ends. A long one leaves more doubt."""
    return slope * max(1.0, change * change / 16) < -0.7 * first_slope


@step
def _iterate(
    plan: Plan, table: Any, length: int, q: int, penalty: Any, is_penalised: bool, work: Any, numbers: Any, b: Any
) -> int:
    """Move the coefficients `b` from their start to the solution, or to a direction of separation."""
    gram, inverses, move, solved = work
    decrement = reach = last_value = last_estimate = np.nan
    change, weight = np.inf, WEIGHT
    is_halved, is_settled, damping = False, not plan.dispersion, 0.5
    for count in range(plan.steps):
        call_rowwise(plan.prediction, table, length, b)
        value = numbers[SIGMA2]
        # A dispersion that cycles waits for the coefficients to catch up, and its steps halve whenever they turn.
        is_cycling = count > _PATIENCE
        if change > (_TINY_CHANGE if is_cycling else plan.dispersion_below) or is_halved:
            is_settled = not plan.dispersion
        elif plan.dispersion:
            estimate = numbers[SIGMA2] = _estimate_dispersion(plan, table, length, numbers)
            gap = abs(estimate - value)
            is_settled = count > 0 and gap <= plan.dispersion_tolerance * estimate + numbers[ROUNDING]
            if is_cycling and gap > _TINY_CHANGE * estimate:
                damping *= 0.5 if (estimate - value) * (last_estimate - last_value) < 0 else 1.1
                numbers[SIGMA2] = value + (estimate - value) * min(damping, 1.0)
            elif count > 1 and change < plan.newton_below and not is_settled:
                numbers[SIGMA2] = _secant(value, estimate, last_value, last_estimate)
            last_value, last_estimate = value, estimate

        call_rowwise(plan.terms, table, length, numbers)
        if numbers[ROUNDING] and numbers[SIGMA2] <= 300 * numbers[ROUNDING] and not is_halved:
            return ZERO_SCALE
        if count:
            change = numbers[CHANGE]
            reach = reach if is_halved else change * change / decrement
        if plan.separation and count > 2 and change > 0.01 and not (is_halved or is_penalised):
            call_rowwise(plan.separation, table, length, numbers)
            if numbers[OUTCOME]:
                for j in range(q if numbers[OUTCOME] == SEPARATED_BY_STEP else 0):
                    b[j] = move[j]
                return int(numbers[OUTCOME])

        is_possible = True
        if plan.adjustment:
            cross_products(table, length, q, WEIGHT, gram, plan.weighted_products)
            is_possible = eliminate(gram, q, inverses)
            leverages(table, length, q, gram, inverses, solved)
            call_rowwise(plan.adjustment, table, length, numbers)

        # A new dispersion changes the objective, which a short step would mistake for having gone too far.
        shift = abs(numbers[SIGMA2] - value) / (numbers[SIGMA2] + value + 1e-300)
        is_doubtful = change > min(10 * max(shift, plan.tolerance), _SMALL_CHANGE)
        is_doubtful &= is_halved or weight != WEIGHT or not plan.is_monotone

        # Newton's matrix may be indefinite away from the solution. The weights then stand in for the curvature.
        weight = plan.curvature if change <= plan.newton_below else WEIGHT
        while True:
            unrolled = plan.weighted_products if weight == WEIGHT else plan.newton_products
            cross_products(table, length, q, weight, gram, unrolled)
            if is_penalised:
                _penalise(gram, q, penalty, b)
            slope = 0.0  # of the objective along the last move, at whose start it was `decrement`
            for j in range(q):
                slope += gram[j, q] * (move[j] if count else 0.0)
            is_definite = eliminate(gram, q, inverses)
            if is_definite or weight == WEIGHT:
                break
            weight = WEIGHT

        is_possible = is_possible and is_definite and abs(slope) < np.inf
        if not is_possible and not count:
            return UNDEFINED
        if not is_possible or (is_doubtful and _has_overshot(slope, decrement, change)):
            if change < plan.tolerance:
                break
            for j in range(q):
                move[j] *= 0.5
                b[j] -= move[j]
            numbers[SIGMA2], decrement, is_halved = value, 0.5 * decrement, True
            continue

        decrement = back_substitute(gram, q, inverses, move)
        for j in range(q):
            b[j] += move[j]
        # A step's squared change is about `reach` times its decrement. Foreseeing it saves a pass over the rows.
        is_near = reach * decrement <= plan.tolerance**2 and change < _SMALL_CHANGE
        if is_settled and (is_near or (change <= 0.01 * plan.tolerance and not is_halved)):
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
                cross_products(rows, length, q, WEIGHT, matrix, plan.weighted_products)
                eliminate(matrix, q, inverses)
            factor = entries(factors[i], 0)
            for j in range(q):
                scale = np.sqrt(inverses[j])
                for k in range(j, q):
                    factor[k, j] = matrix[j, k] * scale
