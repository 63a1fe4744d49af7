"""What likelihoods and robust losses share: an objective as row formulas, and the call of the compiled loop."""

import copy
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from ridgedist.fits.interface import DataSets, Failure, Fitted
from ridgedist.formula.calculus import ONE, ZERO, derivative, replaced, simplified
from ridgedist.formula.rows import CASES, SIGMA2, row_formula, varies_by_row
from ridgedist.formula.tree import Node, ordered, symbol
from ridgedist.kernels import reweighting
from ridgedist.kernels.layout import aligned
from ridgedist.kernels.normal_equations import CASES as CASES_ROW
from ridgedist.kernels.normal_equations import (
    CURVATURE,
    VARIABLES,
    WEIGHT,
    X,
    gram_shape,
    prediction,
    unrolled_products,
)
from ridgedist.kernels.reweighting import NUMBERS, Plan, reweight
from ridgedist.kernels.rowwise import STRIP, compile_formulas

MOVE, LEVERAGE = symbol("move"), symbol("spare")  # a row's last change in eta, and its x'(X'WX)^-1 x
MAX_STEPS = 1000

_FAILURES = {
    reweighting.CONVERGED: Failure.NONE,
    reweighting.NOT_CONVERGED: Failure.NOT_CONVERGED,
    reweighting.UNDEFINED: Failure.UNDEFINED,
    reweighting.ZERO_SCALE: Failure.ZERO_SCALE,
    reweighting.SEPARATED_BY_FIT: Failure.SEPARATED,
    reweighting.SEPARATED_BY_STEP: Failure.SEPARATED,
}
_FAILURE_OF_OUTCOME = np.array([_FAILURES[outcome] for outcome in sorted(_FAILURES)])


@dataclass(frozen=True, eq=False)
class Objective:
    """What is maximised, as formulas in y, eta, sigma2, n and p with no special function left in them."""

    score: Node  # a row's derivative in eta
    weight: Node  # a stand-in for the curvature that is never negative
    curvature: Node  # minus the score's derivative
    unit: Node = ONE  # against which a row's change in eta is measured
    separation: Node | None = None  # one of the loop's outcomes, or 0 if the data are not seen to be separated
    dispersion: Node | None = None  # the next sigma2, given eta
    is_dispersion_a_newton_step: bool = False  # if so, its error is the square of its last change
    rounding: Node = ZERO  # a change in eta or sigma2 that means nothing
    s2: Node = ONE
    adjustment: tuple[Node, Node] | None = None  # what to add to the score and the curvature, given the LEVERAGE
    newton_below: float = np.inf  # the change below which Newton's steps are safe
    is_monotone: bool = False  # whether a step by the weights always improves the objective


def dispersion_step(score: Node, least: Node = ZERO) -> Node:
    """Newton's step towards the sigma2 at which the rows' `score` adds up to 0. Below `least`, sigma2 is 0."""
    slope = derivative(score, {SIGMA2: ONE})
    now = row_formula("maximum(least, sigma2)", least=least)
    total, slope = (replaced(row_formula("sum(part)", part=part), {SIGMA2: now}) for part in (score, slope))
    newton = row_formula(
        "where(slope < 0, maximum(now / 10, minimum(now * 10, now - total / slope)), where(total > 0, 3, 1/3) * now)",
        now=now,
        total=total,
        slope=slope,
    )
    # Near `least`, a step that is far smaller is only rounding.
    return row_formula(
        "where(newton <= least, 0, where(abs(newton - sigma2) < least / 100, sigma2, newton))",
        newton=newton,
        least=least,
    )


@cache
def _plan(objective: Objective, q: int) -> Plan:
    compiled = partial(compile_formulas, variables=VARIABLES, numbers=NUMBERS)
    change = "maximum(0, max(abs(move)) - 10 * rounding) / unit"
    if varies_by_row(objective.unit):
        change = "max(abs(move) / unit)"
    terms = {
        "score": objective.score,
        "weight": objective.weight * CASES,
        "change": simplified(row_formula(change, move=MOVE, unit=objective.unit, rounding=objective.rounding)),
        "rounding": objective.rounding,
    }
    plan = Plan(curvature=WEIGHT, newton_below=objective.newton_below, is_monotone=objective.is_monotone)
    if objective.curvature != objective.weight or objective.adjustment:
        terms["curvature"] = objective.curvature * CASES
        plan = plan._replace(curvature=CURVATURE)
    if objective.adjustment:
        score, curvature = objective.adjustment
        changes = {"score": symbol("score") + score, "curvature": symbol("curvature") + curvature * CASES}
        plan = plan._replace(adjustment=compiled(changes))
    if objective.separation:
        plan = plan._replace(separation=compiled({"outcome": objective.separation}))
    summary = {"s2": objective.s2}
    if dispersion := objective.dispersion:
        medians = [node for node in ordered([dispersion]) if node.kind == "quantile"]
        if medians:
            (median,) = medians
            dispersion = replaced(dispersion, {median: symbol("median")})
            plan = plan._replace(ranked=compiled({"spare": median.args[0]}))
        if medians or any("sigma2" in formula.inputs for formula in (dispersion, *terms.values())):
            plan = plan._replace(dispersion=compiled({"estimate": dispersion}))
        else:  # the fit does not need it, so once at the end will do
            summary = {"sigma2": dispersion, "s2": replaced(objective.s2, {SIGMA2: dispersion})}
    return plan._replace(
        prediction=prediction(q),
        weighted_products=unrolled_products(q, WEIGHT),
        newton_products=unrolled_products(q, plan.curvature),
        # Far from the solution, a likelihood may have no maximum in sigma2.
        dispersion_below=0.9 if objective.is_dispersion_a_newton_step and not objective.is_monotone else np.inf,
        terms=compiled(terms),
        summary=compiled(summary),
    )


@dataclass(frozen=True)
class Solutions:
    """Where the loop ended. The q coefficients, with any intercept first, are those of the `Problem`'s columns."""

    values: np.ndarray  # (batch, start, q + 3): the coefficients, sigma2, s2 and the outcome
    factors: np.ndarray  # (batch or 0, q, q)

    @property
    def coefficients(self) -> np.ndarray:
        return self.values[..., :-3]

    @property
    def dispersion(self) -> np.ndarray:
        return self.values[..., -3]

    @property
    def failure(self) -> np.ndarray:
        return _FAILURE_OF_OUTCOME[self.values[..., -1].astype(np.intp)]


class Problem:
    """Data sets as the loop takes them, with a penalty k on each one's squared slopes.

    Real data, whose truth is not known, may have columns of any size and almost collinear. They are replaced by
    centred orthonormal ones, so that no digits are lost to the normal equations.
    """

    def __init__(self, data: DataSets, penalty: np.ndarray | None = None) -> None:
        x, y, cases = np.asarray(data.x, float), np.asarray(data.y, float), data.weights
        if cases is not None and not np.all(cases):
            x, y, cases = x[..., cases != 0], y[:, cases != 0], cases[cases != 0]
        self.batch, predictors = len(y), x.shape[1]
        self.first = 1 if data.intercept else 0  # the first slope's place among the coefficients
        self.q = self.first + predictors
        self.cases = np.ones(y.shape[1]) if cases is None else np.asarray(cases, float)
        self.is_real = data.true_beta is None
        self.penalties = np.zeros((0 if penalty is None else self.batch, self.q, self.q))
        k = None if penalty is None else np.broadcast_to(np.minimum(penalty, 1e200), self.batch)[:, None, None]
        if self.is_real:
            x = self._orthonormalise(x, k)
        if k is not None:
            shape = self._inverse.mT @ self._inverse if self.is_real else np.eye(predictors)
            self.penalties[:, self.first :, self.first :] = k * shape
        self.x, self.y = np.ascontiguousarray(x), np.ascontiguousarray(y)

    def _orthonormalise(self, x: np.ndarray, k: np.ndarray | None) -> np.ndarray:
        predictors, n = x.shape[1:]
        self._means = x.mean(axis=2) if self.first else np.zeros(x.shape[:2])
        columns = (x - self._means[..., None]).mT
        if k is not None:  # the penalty's rows make up for any rank that X lacks
            rows = np.sqrt(abs(k)) * np.eye(predictors)
            columns = np.concatenate((np.broadcast_to(columns, (self.batch, n, predictors)), rows), axis=1)
        elif n < predictors:
            columns = np.pad(columns, ((0, 0), (0, predictors - n), (0, 0)))
        basis, triangle = np.linalg.qr(columns)
        diagonal = np.diagonal(triangle, axis1=1, axis2=2)
        is_singular = ~(abs(diagonal) > 1e-13 * np.sqrt(n) * abs(x).max(axis=2)).all(axis=1)
        signs = np.sign(diagonal)
        self._triangle = np.where(is_singular[:, None, None], np.eye(predictors), triangle * signs[..., None])
        self._inverse = np.linalg.inv(self._triangle)
        signs[is_singular] = np.nan
        return np.multiply(basis[:, :n].mT, signs[..., None], order="C")

    def part(self, sets: slice = slice(None), rows: np.ndarray | slice = slice(None)) -> "Problem":
        """Some of the data sets or rows, to `solve` in the same columns. The case weights keep their sum."""
        part = copy.copy(self)
        part.x = np.ascontiguousarray((self.x[sets] if len(self.x) > 1 else self.x)[..., rows])
        part.y = np.ascontiguousarray(self.y[sets][:, rows])
        part.cases = self.cases[rows] * (self.cases.sum() / self.cases[rows].sum())
        part.batch, part.penalties = len(part.y), self.penalties[sets]
        return part

    def solve(
        self,
        objective: Objective,
        coefficients: np.ndarray | float,
        dispersion: np.ndarray | float,
        tolerance: float | None = None,
        *,
        steps: int = MAX_STEPS,
        with_factors: bool = False,
    ) -> Solutions:
        """Iterate from starts that broadcast to (batch, start, q) and (batch, start), until eta changes no more."""
        if tolerance is None:
            tolerance = 1e-10 if self.is_real else 1e-6
        relative = 0.1 * tolerance**0.5 if objective.is_dispersion_a_newton_step else tolerance
        plan = _plan(objective, self.q)._replace(
            steps=steps, tolerance=float(tolerance), dispersion_tolerance=float(relative)
        )
        q, n = self.q, len(self.cases)
        values = np.empty((self.batch, np.shape(coefficients)[1] if np.ndim(coefficients) == 3 else 1, q + 3))
        values[..., :q], values[..., q] = coefficients, dispersion
        factors = np.zeros((self.batch if with_factors else 0, q, q))

        strips = -(-n // STRIP)
        # Blocks of three run two places over. An odd number of strips keeps the columns apart in the cache.
        table = aligned(X + q + 2, (strips | 1) * STRIP, value=0)
        table[CASES_ROW, :n], table[X : X + self.first] = self.cases, 1
        vectors = np.zeros((3, max(q, len(NUMBERS))))
        vectors[0, reweighting.N], vectors[0, reweighting.P] = self.cases.sum(), q
        scratch = table, aligned(*gram_shape(q), value=0), aligned(q, STRIP), vectors
        reweight(plan, self.x, self.y, self.penalties, strips * STRIP, *scratch, values, factors)
        return Solutions(values, factors)

    def slopes(self, coefficients: np.ndarray) -> np.ndarray:
        """Those of the data's own columns, (batch, predictor), from coefficients (batch, q)."""
        slopes = coefficients[:, self.first :]
        return (self._inverse @ slopes[..., None])[..., 0] if self.is_real else slopes

    def fitted(self, solutions: Solutions, factors: np.ndarray) -> Fitted:
        """The fit of the data's own columns, from each data set's only solution."""
        failure = solutions.failure[:, 0]
        failure[(failure == Failure.NONE) & ~np.isfinite(solutions.values[:, 0, -2])] = Failure.UNDEFINED  # no s2
        values = np.where(failure[:, None] == Failure.NONE, solutions.values[:, 0], np.nan)
        slopes, factors = self.slopes(values[:, : self.q]), factors[:, self.first :, self.first :]
        intercept = values[:, 0] if self.first else 0 * values[:, -1]
        if self.is_real:
            intercept, factors = intercept - (self._means * slopes).sum(axis=1), self._triangle.mT @ factors
        factor = factors.transpose(1, 2, 0).copy()
        factor[..., failure != Failure.NONE] = np.nan
        return Fitted(slopes.T.copy(), intercept, factor, values[:, -2], failure, values[:, -3])
