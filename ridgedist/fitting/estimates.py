"""Apply estimators to one data set, and judge each fit with its k taken as fixed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ridgedist.errors import InputError
from ridgedist.estimators.definition import NO_K, Estimator
from ridgedist.estimators.prepare import Prepared, prepare
from ridgedist.estimators.press import WeightedRows, press_of_estimates
from ridgedist.fitting.reduction import Reduction
from ridgedist.formula.evaluate import Evaluator
from ridgedist.spectrum import Rows

OK = "ok"


@dataclass(frozen=True)
class Estimates:
    """The first axis of each array counts the estimators."""

    k: np.ndarray  # NaN where there is no single k
    shrink: np.ndarray  # NaN where a function gives the coefficients
    alpha: np.ndarray
    coef: np.ndarray  # in the data's units
    intercept: np.ndarray
    status: list[str]  # OK, or why it is no ordinary fit
    note: list[str]  # what else a reader should know of an ordinary one


def evaluate_estimators(
    estimators: Sequence[Estimator], evaluate: Evaluator, rows: Rows | None, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, Prepared]:
    """k, the factor and the estimate, each (estimator, p, batch), on spectra whose `shape` is (p, batch)."""
    for estimator in estimators:
        if estimator.oracle:
            raise InputError(f"{estimator.name} is an oracle, and real data have no known truth. Leave it out")
    prepared = prepare(estimators, evaluate, rows)
    nodes = [node for each in estimators for node in (each.k, each.shrink or NO_K, each.estimate)]
    table = np.empty((len(nodes), *shape))
    for row, value in zip(table, evaluate(nodes, prepared.values), strict=True):
        row[:] = value
    return table[0::3], table[1::3], table[2::3], prepared


def apply_estimators(estimators: Sequence[Estimator], reduction: Reduction) -> Estimates:
    regression = reduction.regression
    rows = reduction.rows() if any(estimator.needs_rows for estimator in estimators) else None
    *tables, prepared = evaluate_estimators(estimators, reduction.evaluator(), rows, (regression.p, 1))
    ks, shrink, alpha = (table[..., 0] for table in tables)
    finite = np.asarray(np.isfinite(alpha).all(axis=1))
    alpha[~finite] = shrink[~finite] = np.nan
    status, note = [], []
    for estimator, k, defined in zip(estimators, ks, finite, strict=True):
        if estimator.name in prepared.errors:
            status.append(f"undefined: {prepared.errors[estimator.name][1]}")
        else:
            status.append("negative k" if k.min() < 0 else OK if defined else "undefined")
        at_edge = estimator.k.kind == "search" and k[0] in (0, np.inf)
        note.append("minimum at the edge" if at_edge else "")
    coef = (regression.space.origin + alpha @ reduction.vectors.T) / regression.x_scale
    intercept = (
        regression.y_centre - coef @ regression.x_centre if regression.intercept else np.where(finite, 0, np.nan)
    )
    single = [estimator.k.axis is NO_K.axis for estimator in estimators]
    return Estimates(np.where(single, ks[:, 0], np.nan), shrink, alpha, coef, intercept, status, note)


def statistics(estimates: Estimates, reduction: Reduction) -> dict[str, np.ndarray]:
    """Standard errors and measures of fit, by the names that they have in the result."""
    regression, shrink, s2 = reduction.regression, estimates.shrink, reduction.s2
    to_coef = reduction.vectors / regression.x_scale[:, None]
    linear = np.vstack([to_coef, regression.x_centre @ to_coef])
    if regression.differenced:
        variance = np.array([((linear * f) @ reduction.covariance * linear) @ f for f in shrink])
    else:
        variance = shrink**2 @ (linear**2 / reduction.lam).T
    removed = (reduction.alpha - estimates.alpha) ** 2
    rss = reduction.rss + removed @ reduction.lam
    weight = regression.n if regression.differenced else regression.total_weight
    effective_df = shrink.sum(axis=1)
    with np.errstate(all="ignore"):
        return {
            "coef_se": np.sqrt(s2 * variance[:, :-1]),
            "intercept_se": np.sqrt(s2 * (1 / regression.total_weight + variance[:, -1])) * regression.intercept,
            "effective_df": effective_df,
            "plugin_mse": s2 * shrink**2 @ reduction.covariance.diagonal() + removed.sum(axis=1),
            "r2": 1 - rss / (regression.total_squares() or np.nan),
            "gcv": rss / weight / (1 - (regression.intercept + effective_df) / regression.n) ** 2,
            "loo": _leave_one_out(estimates, reduction) / weight,
        }


def _leave_one_out(estimates: Estimates, reduction: Reduction) -> np.ndarray:
    """A block of rows at a time, so that X is not copied."""
    regression, weights = reduction.regression, reduction.regression.data.weights
    total = np.zeros(len(estimates.k))
    for start, stop in regression.spans():
        block = regression.rows(start, stop)[None]
        shares = (np.ones(stop - start) if weights is None else weights[start:stop]) / regression.total_weight
        rows = WeightedRows(block[..., :-1], block[..., -1], reduction.axes[None], shares[None])
        total += press_of_estimates(
            rows, reduction.lam, reduction.alpha, regression.intercept, estimates.shrink, estimates.alpha
        )
    return total
