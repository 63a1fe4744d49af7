"""Maximum likelihood in a generalised linear model: plain, with Firth's correction, or with a ridge penalty."""

from dataclasses import replace
from functools import cache

import numpy as np

from ridgedist.fits.interface import DataSets, Failure, Fitted
from ridgedist.fits.reweighted import LEVERAGE, MOVE, Objective, Problem, Solutions, dispersion_step
from ridgedist.formula.calculus import ONE, ZERO, derivative, expanded, simplified
from ridgedist.formula.evaluate import evaluate
from ridgedist.formula.rows import ETA, MU, row_formula
from ridgedist.formula.tree import Node
from ridgedist.kernels.reweighting import SEPARATED_BY_FIT, SEPARATED_BY_STEP
from ridgedist.models.families import Family


def maximise(
    family: Family,
    data: DataSets,
    *,
    firth: bool = False,
    penalty: np.ndarray | None = None,
    tolerance: float | None = None,
) -> Fitted:
    """Fit each data set. `firth` adds half of log det(X'WX) to the log-likelihood.

    `penalty` is each data set's k: k/2 times the squared slopes is subtracted, on the scale of the family's score, so
    that k is comparable with the eigenvalues of X'WX. `tolerance` is the change in eta that is left, at most. It is
    1e-6 in a simulation and 1e-10 on real data, and the coefficients are then far closer than that.
    """
    problem = Problem(data, penalty)
    solutions = _solve(family, data, problem, firth, tolerance)
    if penalty is not None and data.intercept and not firth:
        # The penalty holds the slopes, but a free intercept still runs off if every response is at one edge.
        for edge in _edges(family).values():
            solutions.values[(problem.y == edge).all(axis=1), 0, -1] = SEPARATED_BY_STEP
    return problem.fitted(solutions, solutions.factors)


def separating_direction(family: Family, data: DataSets) -> np.ndarray:
    """Slopes (predictor, batch) along which the likelihood rises for ever, or NaN for a data set that has none."""
    problem = Problem(data)
    solutions = _solve(family, data, problem, False, None)
    return np.where(solutions.failure == Failure.SEPARATED, problem.slopes(solutions.coefficients[:, 0]), np.nan).T


def separating_columns(family: Family, data: DataSets) -> list[int]:
    """For one separated data set, predictors that separate it, of which none can be left out.

    The list is empty if the intercept does so alone, as when all the responses are 0.
    """

    def is_separated(columns: list[int]) -> bool:
        if not columns:
            return data.intercept and any((data.y == edge).all() for edge in _edges(family).values())
        return maximise(family, replace(data, x=data.x[:, columns], true_beta=None)).failure[0] == Failure.SEPARATED

    x = data.x[0]
    sizes = abs(separating_direction(family, data)[:, 0]) * (
        np.ptp(x, axis=1) if data.intercept else abs(x).max(axis=1)
    )
    by_size, count = np.argsort(-sizes).tolist(), 1
    while count < len(x) and not is_separated(by_size[:count]):
        count *= 2
    needed = by_size[:count]
    for column in needed[::-1]:
        if is_separated(others := [other for other in needed if other != column]):
            needed = others
    return sorted(needed)


def _solve(family: Family, data: DataSets, problem: Problem, firth: bool, tolerance: float | None) -> Solutions:
    def solve(start: np.ndarray) -> Solutions:
        dispersion = data.true_dispersion if family.uses_dispersion else 1.0
        return problem.solve(_objective(family, firth), start, dispersion, tolerance, with_factors=True)

    if data.true_beta is not None:
        start = np.zeros((data.true_beta.shape[1], 1, problem.q))
        if not firth:  # Firth's objective can have several maxima, and the truth must not choose among them
            start[:, 0, : problem.first], start[:, 0, problem.first :] = data.true_intercept, data.true_beta.T
        return solve(start)

    # The responses, drawn halfway to their mean, are possible means. If their fit is not, that of the mean may be.
    mean = np.average(problem.y, axis=1, weights=problem.cases, keepdims=True)
    solutions = solve(_start(family, problem, (problem.y + mean) / 2) * (0 if firth else 1))
    again = np.isin(solutions.failure[:, 0], (Failure.UNDEFINED, Failure.NOT_CONVERGED))
    if again.any():
        second = solve(_start(family, problem, np.broadcast_to(mean, problem.y.shape)))
        solutions.values[again], solutions.factors[again] = second.values[again], second.factors[again]
    return solutions


def _start(family: Family, problem: Problem, means: np.ndarray) -> np.ndarray:
    """Least squares of these means' eta on the orthonormal columns."""
    eta = evaluate([expanded(family.link_formulas.eta)], {MU: means})[0]
    eta = np.where(np.isfinite(eta), eta, 0)
    start = np.empty((problem.batch, 1, problem.q))
    start[:, 0, : problem.first] = eta.mean(axis=1, keepdims=True)
    start[:, 0, problem.first :] = (problem.x @ eta[..., None])[..., 0]
    return start


@cache
def _objective(family: Family, firth: bool) -> Objective:
    link = family.link_formulas
    rates = {ETA: ONE, MU: link.dmu}
    curvature = simplified(derivative(family.score, rates) * -1)
    dispersion, adjustment = family.dispersion, None
    if family.dispersion_score:
        dispersion = dispersion_step(family.dispersion_score, family.least_dispersion or ZERO)
    if firth:
        slope = derivative(family.weight, rates)
        parts = {"h": LEVERAGE, "slope": slope, "bend": derivative(slope, rates), "w": family.weight}
        score = row_formula("0.5 * slope * h", **parts)
        # The exact curvature is no sum over rows. This bounds it from above, so that no step goes too far.
        bend = row_formula("0.5 * h * (slope^2 / (w + 1e-300) - bend)", **parts)
        adjustment = link.in_eta(score), link.in_eta(bend)
    return Objective(
        score=link.in_eta(family.where_possible(family.score)),
        weight=link.in_eta(family.weight),
        curvature=link.in_eta(curvature),
        unit=_unit(family),
        separation=None if firth else _separation(family),
        dispersion=link.in_eta(dispersion) if dispersion else None,
        is_dispersion_a_newton_step=family.dispersion_score is not None,
        s2=link.in_eta(family.s2),
        adjustment=adjustment,
        newton_below=1.0,
    )


def _unit(family: Family) -> Node:
    if not family.link_formulas.relative:
        return ONE
    return row_formula("abs(eta)" if family.range.lower == 0 else "max(abs(eta)) + 1e-300")


def _edges(family: Family) -> dict[int, float]:
    """The values of y that a mean approaches only as eta goes to infinity, each under the sign of that infinity."""
    link, edges = family.link_formulas, {}
    if not link.relative and family.range.has_lower and family.range.lower == link.range.lower:
        edges[-1] = family.range.lower
    if not link.relative and family.range.has_upper and family.range.upper == link.range.upper:
        edges[1] = family.range.upper
    return edges


def _separation(family: Family) -> Node | None:
    """The loop's outcome if eta, or its last move, takes rows towards their edges and leaves all other rows still."""
    side = ZERO
    for sign, edge in _edges(family).items():
        side = row_formula(f"where(y == {edge}, {sign}, side)", side=side)
    if side == ZERO:
        return None
    parts = {"side": side, "move": MOVE}
    against = row_formula("max(where(side, -side * move, abs(move)))", **parts)
    by_step = row_formula("against <= 1e-8 * max(abs(move))", against=against, **parts)
    return row_formula(
        f"where(min(side * eta) > 1e-8, {SEPARATED_BY_FIT}, where(by_step, {SEPARATED_BY_STEP}, 0))",
        by_step=by_step,
        **parts,
    )
