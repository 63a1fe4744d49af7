"""Evaluate trees with NumPy.

Every value is shaped (row, replication): one row for a single number, else one per place on its axis.
A matrix holds one eigenvector after another. An input may have a further axis in front, along which the
formula is swept, and any axis may have length 1.
"""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from ridgedist.formula.primitives import Op, apply
from ridgedist.formula.tree import Node, ordered, quantile_position, symbol

Values = Mapping[Node, np.ndarray]

_FOLDS: dict[Op, np.ufunc] = {
    Op.ADD: np.add,
    Op.MULTIPLY: np.multiply,
    Op.MINIMUM: np.minimum,
    Op.MAXIMUM: np.maximum,
}


class Evaluator(Protocol):
    """Formulas on one batch of data sets, given the values of some further nodes."""

    def __call__(self, outputs: Sequence[Node], extra: Values, /) -> Sequence[np.ndarray]: ...


def evaluate(outputs: Sequence[Node], given: Values) -> list[np.ndarray]:
    """The value of each output. NaN and infinity come out as they arise."""
    values = dict(given)
    with np.errstate(all="ignore"):
        for node in ordered(outputs, given):
            values[node] = _step(node, [values[arg] for arg in node.args])
    return [values[node] for node in outputs]


def evaluator(data: Values) -> Evaluator:
    return lambda outputs, extra: evaluate(outputs, {**data, **extra})


def evaluate_number(node: Node, **names: float) -> float:
    """The value of a formula in plain numbers."""
    if node.kind == "number":
        return node.value
    given = {symbol(name): np.full((1, 1), float(names[name])) for name in node.inputs}
    return evaluate([node], given)[0].item()


def _step(node: Node, args: list[np.ndarray]) -> np.ndarray:
    match node.kind:
        case "number":
            return np.full((1, 1), node.value)
        case "map":
            return apply(node.value, *args)
        case "fold":
            return _fold(node.value, args[0])
        case "quantile":
            below, weight = quantile_position(node.value, args[0].shape[-2])
            rows = np.sort(args[0], axis=-2)
            value = rows[..., [below], :]
            if weight:
                value = value * (1 - weight) + rows[..., [below + 1], :] * weight
            return np.where(np.isnan(rows[..., -1:, :]), np.nan, value)
        case "cumsum":
            return np.cumsum(args[0], axis=-2)
        case "trace":
            lam, k = args
            sums = [_fold(Op.ADD, apply(Op.SHARE, lam, k[..., [row], :]) ** 2) for row in range(k.shape[-2])]
            return np.concatenate(sums, axis=-2)
        case "combine":
            matrix, vector = args
            columns = matrix.reshape(vector.shape[-2], -1, matrix.shape[-1])
            return (columns * vector[..., None, :]).sum(axis=-3)
    raise KeyError(f"no value was given for {node}")


def _fold(op: Op, values: np.ndarray) -> np.ndarray:
    """Row after row: `reduce` would add a batch of one in another order, and so round it differently."""
    if values.shape[-1] == 1:
        return _FOLDS[op].accumulate(values, axis=-2)[..., -1:, :]
    return _FOLDS[op].reduce(np.ascontiguousarray(values), axis=-2, keepdims=True)
