"""Robust fits, defined as in R's MASS::rlm but run to convergence.

Their `factor` is that of the unweighted X'X, and their `s2` is Silvapulle's (1991) A^2.
"""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from ridgedist.fits.interface import DataSets, Failure, Fitted
from ridgedist.fits.reweighted import Objective, Problem, Solutions, dispersion_step
from ridgedist.formula.calculus import ONE, derivative, replaced, simplified
from ridgedist.formula.rows import ETA, SIGMA2, row_formula
from ridgedist.formula.tree import Node, number
from ridgedist.kernels.reweighting import UNDEFINED
from ridgedist.kernels.subsamples import elemental_fits

# In these formulas sigma2 stands for the scale, and the score is the scale times psi(e / scale).
_RESIDUAL = row_formula("y - eta")
_MEDIAN_SCALE = row_formula("median(abs(y - eta)) / 0.6745")
_LEAST_SQUARES = Objective(score=_RESIDUAL, weight=ONE, curvature=ONE)

_S_CUT = 1.548  # gives the S-estimate a breakdown point of one half
_REFINED = 5  # the starts that are followed to their end
_ROWS_TO_RANK = 2000  # the starts are compared on a sample of a large data set's rows
_STARTS_AT_ONCE = 20_000  # bounds the memory


def huber(data: DataSets, c: float = 1.345) -> Fitted:
    return _from_least_squares(data, _huber(c))


def bisquare(data: DataSets, c: float = 4.685) -> Fitted:
    return _from_least_squares(data, _bisquare(c, _MEDIAN_SCALE))


def mm(data: DataSets, c: float = 4.685) -> Fitted:
    """The bisquare fit from an S-estimate, at that estimate's scale (Yohai 1987)."""
    problem = Problem(data)
    plain = _least_squares(problem)
    seeds = np.zeros(problem.batch, np.uint64) if data.seeds is None else np.ascontiguousarray(data.seeds, np.uint64)
    size = max(_STARTS_AT_ONCE // _subsample_count(problem.q), 1)
    parts = [slice(start, start + size) for start in range(0, problem.batch, size)]
    s = Solutions(np.concatenate([_s_estimate(problem.part(sets=part), seeds[part]) for part in parts]), plain.factors)
    solutions = problem.solve(_bisquare(c, None), s.coefficients, s.dispersion)
    solutions.values[..., -1] = np.where(s.failure == Failure.NONE, solutions.values[..., -1], s.values[..., -1])
    return _fitted(problem, solutions, plain)


def _from_least_squares(data: DataSets, objective: Objective) -> Fitted:
    problem = Problem(data)
    plain = _least_squares(problem)
    return _fitted(problem, problem.solve(objective, plain.coefficients, 1.0), plain)


def _least_squares(problem: Problem) -> Solutions:
    return problem.solve(_LEAST_SQUARES, 0.0, 1.0, steps=1, with_factors=True)


def _fitted(problem: Problem, solutions: Solutions, plain: Solutions) -> Fitted:
    solutions.values[plain.failure == Failure.UNDEFINED, -1] = UNDEFINED
    return problem.fitted(solutions, plain.factors)


def _objective(score: Node, weight: Node, scale: Node | None, newton_below: float) -> Objective:
    curvature = simplified(derivative(score, {ETA: ONE}) * -1)
    rounding = row_formula("1e-14 * mean(abs(eta)) + 1e-250")  # of a residual
    return Objective(
        score=score,
        weight=weight,
        curvature=curvature,
        unit=SIGMA2,
        rounding=rounding,
        dispersion=scale,
        s2=row_formula("sum(score^2) / (n - p) / mean(curvature)^2", score=score, curvature=curvature),
        newton_below=newton_below,
        is_monotone=True,
    )


@cache
def _huber(c: float) -> Objective:
    parts = {"e": _RESIDUAL, "cut": SIGMA2 * c}
    score = row_formula("where(abs(e) <= cut, e, where(e > 0, cut, -cut))", **parts)
    return _objective(score, row_formula("minimum(1, cut / abs(e))", **parts), _MEDIAN_SCALE, math.inf)


def _inside(c: float) -> Node:
    return row_formula("maximum(0, 1 - (e * (1 / (c * sigma2)))^2)", e=_RESIDUAL, c=number(c))


@cache
def _bisquare(c: float, scale: Node | None) -> Objective:
    """It can have several solutions. Reweighting chooses among them, and Newton's steps only finish the work."""
    weight = _inside(c) ** 2
    return _objective(_RESIDUAL * weight, weight, scale, 0.01)


@cache
def _s_objectives() -> tuple[Objective, Objective]:
    """The S-estimate's scale makes the sum of rho half of n - p. The first objective finds it only roughly."""
    rho = ONE - _inside(_S_CUT) ** 3
    excess = row_formula("rho - 0.5 * (n - p) / n", rho=rho)
    nearer = row_formula("sigma2 * sqrt(2 * sum(rho) / (n - p)) + 1e-300", rho=rho)
    rough = replaced(nearer, {SIGMA2: replaced(nearer, {SIGMA2: _MEDIAN_SCALE + 1e-300})})
    exact = replace(_bisquare(_S_CUT, dispersion_step(excess)), is_dispersion_a_newton_step=True)
    return replace(_bisquare(_S_CUT, rough), newton_below=0.0), exact


def _subsample_count(q: int) -> int:
    """Enough that, with 40% of the rows bad, a clean subsample is missed once in 100,000 times. At most 1,000."""
    return int(min(max(math.log(1e-5) / math.log1p(-(0.6 ** min(q, 50))), 200), 1000))


def _s_estimate(problem: Problem, seeds: np.ndarray) -> np.ndarray:
    """Salibian-Barrera and Yohai's (2006) search: improve each subsample's fit a little, and the best few fully."""
    rough, exact = _s_objectives()
    starts = np.zeros((problem.batch, _subsample_count(problem.q), problem.q))
    elemental_fits(seeds, problem.x, problem.y, np.empty((problem.q, problem.q + 1)), starts)
    sample, n, size = problem, len(problem.cases), _ROWS_TO_RANK + 20 * problem.q
    if n > size:
        sample = problem.part(rows=np.random.default_rng(0).choice(n, size, replace=False))
    improved = sample.solve(rough, starts, 1.0, steps=2)
    best = _least_scales(improved, improved.dispersion, _REFINED)
    refined = problem.solve(exact, best.coefficients, best.dispersion)
    return _least_scales(refined, np.where(refined.failure == Failure.UNDEFINED, np.inf, refined.dispersion), 1).values


def _least_scales(solutions: Solutions, scales: np.ndarray, count: int) -> Solutions:
    order = np.argsort(scales, axis=1, kind="stable")[:, :count, None]
    return Solutions(np.take_along_axis(solutions.values, order, axis=1), solutions.factors)
