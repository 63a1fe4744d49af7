"""Run formulas on a block of replications, one tile at a time so that their values stay in cache."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numba import float64, int64

from ridgedist.formula import primitives
from ridgedist.formula.evaluate import Evaluator, Values
from ridgedist.formula.primitives import Op
from ridgedist.formula.program import Stage, Step, lower
from ridgedist.formula.tree import Node
from ridgedist.kernels.eigen import sort
from ridgedist.kernels.jit import inlined, kernel, step
from ridgedist.kernels.lanes import splat, tile
from ridgedist.kernels.layout import LANES, aligned, padded

_apply = inlined(primitives.apply)


@step
def _run(code: np.ndarray, begin: int, end: int, r: Any, source: Any, out: Any) -> None:
    for i in range(begin, end):
        kind, op, length, target = code[i, 0], code[i, 1], code[i, 2], code[i, 3]
        x, dx, y, dy, z, dz = code[i, 4], code[i, 5], code[i, 6], code[i, 7], code[i, 8], code[i, 9]
        if kind == Step.MAP:
            # Naming the commonest operations gives each a loop of its own, with nothing to decide inside it.
            if op == Op.MULTIPLY:
                _map(Op.MULTIPLY, r, length, target, x, dx, y, dy, z, dz)
            elif op == Op.ADD:
                _map(Op.ADD, r, length, target, x, dx, y, dy, z, dz)
            elif op == Op.DIVIDE:
                _map(Op.DIVIDE, r, length, target, x, dx, y, dy, z, dz)
            elif op == Op.MULTIPLY_ADD:
                _map(Op.MULTIPLY_ADD, r, length, target, x, dx, y, dy, z, dz)
            else:
                _map(op, r, length, target, x, dx, y, dy, z, dz)
        elif kind == Step.RIDGE_LOSS:
            w, dw, value = code[i, 10], code[i, 11], splat(0.0)
            for j in range(length):
                share = _apply(Op.SHARE, r[x + j * dx], r[y + j * dy], value)
                error = share * r[z + j * dz] - r[w + j * dw]
                value += error * error
            r[target] = value
        elif kind == Step.DOT:
            value = r[x] * r[y]
            for j in range(1, length):
                value += r[x + j * dx] * r[y + j * dy]
            r[target] = value
        elif kind == Step.FOLD:
            if op == Op.MAXIMUM:
                r[target] = _fold(Op.MAXIMUM, r, length, x)
            elif op == Op.MINIMUM:
                r[target] = _fold(Op.MINIMUM, r, length, x)
            else:
                r[target] = _fold(Op.ADD, r, length, x) if op == Op.ADD else _fold(Op.MULTIPLY, r, length, x)
        elif kind == Step.LOAD:
            for j in range(length):
                r[target + j] = source[x + j]
        elif kind == Step.STORE:
            for j in range(length):
                out[target + j] = r[x + j]
        else:
            largest = _fold(Op.MAXIMUM, r, length, target)
            sort(r, target, length, r, 0)
            for j in range(length):  # one NaN spoils every quantile
                r[target + j] = np.where(largest != largest, largest, r[target + j])


@inlined
def _map(op: int, r: Any, length: int, target: int, x: int, dx: int, y: int, dy: int, z: int, dz: int) -> None:
    for j in range(length):
        r[target + j] = _apply(op, r[x + j * dx], r[y + j * dy], r[z + j * dz])


@inlined
def _fold(op: int, r: Any, length: int, x: int) -> Any:
    value = r[x]
    for j in range(1, length):
        value = _apply(op, value, r[x + j], value)
    return value


@kernel(int64[:, ::1], int64[::1], *[float64[:, ::1]] * 3, *[float64[:, :, ::1]] * 2)
def execute(
    code: np.ndarray,
    sections: np.ndarray,
    registers: np.ndarray,
    constants: np.ndarray,
    data: np.ndarray,
    swept: np.ndarray,
    out: np.ndarray,
) -> None:
    """registers and constants (row, LANES); data (row, batch); out (point, row, batch); swept alike, or LANES wide."""
    r = tile(registers, 0)
    replication, sweep = sections[Stage.REPLICATION.value], sections[Stage.SWEEP.value]
    _run(code, 0, replication, r, tile(constants, 0), r)
    for start in range(0, data.shape[1], LANES):
        _run(code, replication, sweep, r, tile(data, start), r)
        for i in range(len(out)):
            _run(code, sweep, len(code), r, tile(swept[i], start % swept.shape[2]), tile(out[i], start))


def _stack(values: Sequence[np.ndarray], points: int, batch: int) -> np.ndarray:
    stacked = aligned(points, sum(value.shape[-2] for value in values), padded(batch))
    row = 0
    for value in values:
        stacked[:, row : row + value.shape[-2], :batch] = value
        row += value.shape[-2]
    if batch % LANES:
        stacked[:, :, batch:] = 1
    return stacked


class Machine:
    """Formulas on one batch. Arrays follow the conventions of `formula.evaluate`, and give the same values."""

    def __init__(self, data: Values, meanings: Mapping[Node, Node], p: int, predictors: int, batch: int) -> None:
        varying = {node: value for node, value in data.items() if value.shape[-1] > 1}
        constant = {node: value for node, value in data.items() if value.shape[-1] == 1}
        self._constant_nodes, self._constants = tuple(constant), np.concatenate(list(constant.values()))[:, 0]
        self._data_nodes, self._data = tuple(varying), _stack(list(varying.values()), 1, batch)[0]
        self._rest = (tuple(meanings.items()), p, predictors)
        self._batch = batch

    def run(
        self, numbers: Mapping[Node, float], outputs: tuple[Node, ...], extra: Values
    ) -> tuple[np.ndarray, tuple[int, ...]]:
        """All the outputs' rows as one (point, row, padded batch) array, and where each output starts."""
        inputs = ((*self._constant_nodes, *numbers), self._data_nodes, tuple(extra))
        program = lower(outputs, inputs, *self._rest)
        column = np.concatenate((self._constants, tuple(numbers.values()), program.numbers))
        points = max((len(value) for value in extra.values() if value.ndim == 3), default=1)
        width = self._batch if any(value.shape[-1] > 1 for value in extra.values()) else LANES
        swept = _stack(list(extra.values()), points, width)
        out = aligned(points, program.offsets[-1], padded(self._batch))
        constants = column.repeat(LANES).reshape(-1, LANES)
        execute(
            program.code,
            program.sections,
            aligned(program.registers, LANES),
            constants,
            self._data,
            swept,
            out,
        )
        return out, program.offsets

    def evaluator(self, numbers: Mapping[Node, float]) -> Evaluator:
        def evaluate(outputs: Sequence[Node], extra: Values) -> list[np.ndarray]:
            out, offsets = self.run(numbers, tuple(outputs), extra)
            values = out if any(value.ndim == 3 for value in extra.values()) else out[0]
            return [values[..., start:stop, : self._batch] for start, stop in pairwise(offsets)]

        return evaluate
