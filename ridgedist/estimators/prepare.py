"""Work out what formulas take as given: the k of each search, and what each function returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from ridgedist.estimators.calls import Error, call
from ridgedist.estimators.definition import Estimator, own_nodes
from ridgedist.estimators.em import em_steps
from ridgedist.estimators.functions import Function
from ridgedist.estimators.press import AddPress, add_press, press
from ridgedist.estimators.search import minimise, minimise_without_residuals
from ridgedist.formula.evaluate import Evaluator
from ridgedist.formula.parse import FUNCTIONS
from ridgedist.formula.tree import Node, ordered
from ridgedist.spectrum import ALPHA, EM_STEPS, INTERCEPT, LAM, PREDICTORS, PRESS, RSS, K, N, P, Rows

# RSS is there for its shape: a fixed X may have one column of eigenvalues for the whole batch.
_EXTREMES = (FUNCTIONS["min"](LAM), FUNCTIONS["max"](LAM), RSS)
_SPARE_ROWS = N - INTERCEPT - P


@dataclass
class Prepared:
    """Values, each (row, batch), and by estimator the place in the batch and text of its first error."""

    values: dict[Node, np.ndarray] = field(default_factory=dict)
    errors: dict[str, tuple[int, str]] = field(default_factory=dict)


def prepare(
    estimators: Sequence[Estimator],
    evaluate: Evaluator,
    rows: Rows | None = None,
    pooled: dict[Node, np.ndarray] | None = None,
    add: AddPress = add_press,
    wanted: slice = slice(None),
    called: Mapping[Function, tuple[np.ndarray, Error | None]] | None = None,
) -> Prepared:
    """The `extra` values with which `evaluate` can give each estimator's k and estimate.

    `rows` must be given if an estimator needs them, and `pooled` (from `pool`) if one pools a cell.
    Functions are called only on the `wanted` replications. `called` has what any of them has already returned.
    """
    prepared = Prepared()
    errors = {}
    for function in dict.fromkeys(function for each in estimators for function in each.functions):
        returned = called[function] if called and function in called else call(function, evaluate, rows, wanted)
        prepared.values[function.node], errors[function] = returned
    for node in _searches(tuple(estimators)):
        if node.value:
            assert pooled is not None
            prepared.values[node] = pooled[node]
        else:
            prepared.values[node] = _search(node, evaluate, rows, prepared.values, add)
    for estimator in estimators:
        if met := [error for function in estimator.functions if (error := errors[function])]:
            prepared.errors[estimator.name] = min(met)
    return prepared


def pool(estimators: Sequence[Estimator], evaluate: Evaluator) -> dict[Node, np.ndarray]:
    """For each pooled search, the one k, shaped (1, 1), that minimises its mean criterion over the batch."""
    return {node: _pool(node.args[0], evaluate) for node in _searches(tuple(estimators)) if node.value}


@lru_cache(maxsize=16)
def _searches(estimators: tuple[Estimator, ...]) -> list[Node]:
    """Every search once, each after those that its criterion refers to."""
    roots = [node for each in estimators for node in (each.k, each.estimate) if "search" in node.inputs]
    return [node for node in ordered(roots) if node.kind == "search"]


def _extremes(evaluate: Evaluator) -> np.ndarray:
    return np.vstack(np.broadcast_arrays(*evaluate(_EXTREMES, {}))[:2])


def _start(search: Node, evaluate: Evaluator) -> np.ndarray | float | None:
    if EM_STEPS not in search.args:
        return search.args[1].value if search.args[1:] else None
    lam, alpha, rss, n, predictors = evaluate([LAM, ALPHA, RSS, N, PREDICTORS], {})
    lam, rss = np.broadcast_to(lam, alpha.shape), np.broadcast_to(rss[0], alpha.shape[1])
    return em_steps(lam, alpha, rss, n.flat[0], predictors.flat[0])


def _search(
    search: Node, evaluate: Evaluator, rows: Rows | None, known: Mapping[Node, np.ndarray], add: AddPress
) -> np.ndarray:
    criterion, start = search.args[0], _start(search, evaluate)
    needed = own_nodes(criterion)
    given = {node: known[node] for node in needed if node in known}
    leave_one_out = None
    if PRESS in needed:
        assert rows is not None
        lam, alpha, intercept = evaluate([LAM, ALPHA, INTERCEPT], {})
        leave_one_out = press(rows, np.broadcast_to(lam, alpha.shape), alpha.copy(), bool(intercept.flat[0]), add)

    def values(k: np.ndarray) -> np.ndarray:
        swept = {K: k[:, None]}
        if leave_one_out:
            swept[PRESS] = leave_one_out(k)[:, None]
        return (swept[PRESS] if criterion == PRESS else evaluate([criterion], given | swept)[0])[:, 0]

    smallest, largest = _extremes(evaluate)
    if evaluate([_SPARE_ROWS], {})[0].flat[0] > 0:
        return minimise(values, smallest, largest, start)[None]
    return minimise_without_residuals(values, smallest, largest, start)[None]


def _pool(criterion: Node, evaluate: Evaluator) -> np.ndarray:
    smallest, largest = _extremes(evaluate)
    usable = (smallest > 0) & (largest < np.inf)
    if not usable.any():
        return np.full((1, 1), np.nan)

    def mean(k: np.ndarray) -> np.ndarray:
        (values,) = evaluate([criterion], {K: k[:, None].repeat(len(usable), axis=2)})
        return values[:, 0].compress(usable, axis=1).mean(axis=1, keepdims=True)

    return minimise(mean, smallest[usable].min(keepdims=True), largest[usable].max(keepdims=True))[None]
