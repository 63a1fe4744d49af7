"""Lower trees to a straight-line program, which one compiled kernel runs. No formula needs compiling."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from itertools import accumulate, chain

import numpy as np

from ridgedist.formula.primitives import Op
from ridgedist.formula.tree import Axis, Node, mapped, ordered, quantile_position


class Step(IntEnum):
    MAP = 0
    FOLD = 1
    DOT = 2
    SORT = 3
    LOAD = 4
    STORE = 5
    RIDGE_LOSS = 6


class Stage(IntEnum):
    """How often a value changes, and so which section of the program computes it."""

    CONSTANT = 0
    REPLICATION = 1
    SWEEP = 2


Inputs = tuple[tuple[Node, ...], tuple[Node, ...], tuple[Node, ...]]  # the rows of each Stage's array, in order


@dataclass(frozen=True)
class Program:
    """`code` has a row per instruction: step, op, length, target, then (first row, stride) for four operands."""

    code: np.ndarray
    sections: np.ndarray  # where each Stage's instructions start, and the last one's end
    numbers: np.ndarray  # these follow the CONSTANT inputs
    registers: int
    offsets: tuple[int, ...]  # where each output's rows start, and the last one's end


@lru_cache(maxsize=256)
def lower(
    outputs: tuple[Node, ...],
    inputs: Inputs,
    meanings: tuple[tuple[Node, Node], ...],
    p: int,
    predictors: int,
) -> Program:
    """The program for `outputs`, in which each symbol in `meanings` stands for the tree beside it."""
    lengths = {Axis.NONE: 1, Axis.EIGEN: p, Axis.PREDICTOR: predictors, Axis.BOTH: p * predictors}
    return _Lowering(outputs, inputs, dict(meanings), lengths).program()


class _Lowering:
    def __init__(
        self,
        outputs: tuple[Node, ...],
        inputs: Inputs,
        meanings: dict[Node, Node],
        lengths: Mapping[Axis, int],
    ) -> None:
        self.lengths, self.meanings = lengths, meanings
        self.sources = {
            node: (stage, row)
            for stage, nodes in zip(Stage, inputs, strict=True)
            for node, row in zip(nodes, self._offsets(nodes), strict=False)
        }
        self.first_number = self._offsets(inputs[Stage.CONSTANT])[-1]
        self.outputs = tuple(map(self._meaning, outputs))
        self.numbers: list[float] = []
        self.code: list[tuple[int, ...]] = []
        self.places: dict[Node, int] = {}
        self.free: dict[tuple[Stage, int], list[int]] = {}
        self.registers = 0

    def _offsets(self, nodes: tuple[Node, ...]) -> tuple[int, ...]:
        return (0, *accumulate(self.lengths[node.axis] for node in nodes))

    def _meaning(self, node: Node) -> Node:
        while node in self.meanings:
            node = self.meanings[node]
        return node

    def _args(self, node: Node) -> tuple[Node, ...]:
        if node in self.sources:
            return ()
        if node.kind == "quantile":
            return (self._interpolation(node),)
        return tuple(map(self._meaning, _fused(node)[1]))

    def _interpolation(self, node: Node) -> Node:
        (values,) = node.args
        ranked = Node("sort", None, (values,), values.axis)
        length = self.lengths[values.axis]
        below, weight = quantile_position(node.value, length)
        low, high = (Node("pick", length - 1 - rank, (ranked,)) for rank in (below, below + 1))
        return mapped(Op.MULTIPLY_ADD, low, 1 - weight, high * weight) if weight else low

    def program(self) -> Program:
        nodes = ordered(self.outputs, args=self._args)
        args = {node: self._args(node) for node in nodes}
        stages: dict[Node, Stage] = {}
        for node in nodes:
            inherited = max((stages[arg] for arg in args[node]), default=Stage.CONSTANT)
            stages[node] = self.sources[node][0] if node in self.sources else inherited
        nodes.sort(key=stages.__getitem__)
        last_use = {arg: node for node in nodes for arg in args[node]}
        offsets = self._offsets(self.outputs)
        stores: dict[Node, list[int]] = {}
        for node, row in zip(self.outputs, offsets, strict=False):
            stores.setdefault(node, []).append(row)

        sections = [0]
        for stage in Stage:
            for node in nodes:
                if stages[node] == stage:
                    self._emit(node, args[node], stage)
                # Outputs are written in the last section, however early they are known.
                if stage == Stage.SWEEP:
                    for row in stores.get(node, ()):
                        self._add(Step.STORE, Op.COPY, self.lengths[node.axis], row, self._operand(node))
                if stages[node] == stage:
                    for done in dict.fromkeys((*args[node], node)):
                        is_over = last_use.get(done, done) == node and stages[done] == stage
                        if is_over and (stage == Stage.SWEEP or done not in stores):
                            self.free.setdefault((stage, self.lengths[done.axis]), []).append(self.places[done])
            sections.append(len(self.code))
        code = np.array(self.code, dtype=np.int64).reshape(-1, 12)
        return Program(code, np.array(sections, dtype=np.int64), np.array(self.numbers), self.registers, offsets)

    def _operand(self, node: Node) -> tuple[int, int]:
        return self.places[node], int(node.axis is not Axis.NONE)

    def _add(self, step: Step, op: int, length: int, target: int, *operands: tuple[int, int]) -> None:
        self.code.append((step, op, length, target, *chain(*operands, *operands[:1] * (4 - len(operands)))))

    def _emit(self, node: Node, args: tuple[Node, ...], stage: Stage) -> None:
        length = self.lengths[node.axis]
        if spare := self.free.get((stage, length)):
            target = spare.pop()
        else:
            target, self.registers = self.registers, self.registers + length
        self.places[node] = target
        operands = [self._operand(arg) for arg in args]
        reduced = max((self.lengths[arg.axis] for arg in args), default=0)
        if node in self.sources:
            self._add(Step.LOAD, stage, length, target, (self.sources[node][1], 1))
        elif node.kind == "number":
            self._add(Step.LOAD, stage, 1, target, (self.first_number + len(self.numbers), 1))
            self.numbers.append(node.value)
        elif node.kind == "map":
            self._add(Step.MAP, node.value, length, target, *operands)
        elif node.kind == "fold":
            self._add(_fused(node)[0], node.value, reduced, target, *operands)
        elif node.kind == "combine":
            for row in range(length):
                column = (operands[0][0] + row, length)
                self._add(Step.DOT, Op.ADD, self.lengths[Axis.EIGEN], target + row, column, operands[1])
        elif node.kind == "cumsum":  # a map goes row by row, so it can read the row that it has just written
            self._add(Step.MAP, Op.COPY, 1, target, operands[0])
            self._add(Step.MAP, Op.ADD, length - 1, target + 1, (target, 1), (operands[0][0] + 1, 1))
        elif node.kind == "trace":
            shares, self.registers = self.registers, self.registers + reduced
            for row in range(length):
                self._add(Step.MAP, Op.SHARE, reduced, shares, operands[0], (operands[1][0] + row, 0))
                self._add(Step.DOT, Op.ADD, reduced, target + row, (shares, 1), (shares, 1))
        elif node.kind in ("sort", "pick", "quantile"):
            row = node.value if node.kind == "pick" else 0
            self._add(Step.MAP, Op.COPY, length, target, (operands[0][0] + row, 1))
            if node.kind == "sort":
                self._add(Step.SORT, Op.COPY, length, target, (target, 1))
        else:
            raise KeyError(f"no value was given for {node}")


def _fused(node: Node) -> tuple[Step, tuple[Node, ...]]:
    """A node's operands. A sum takes in what it can of the tree below it, so as to stay in registers."""
    if not (node.kind == "fold" and node.value == Op.ADD and node.args[0].is_map(Op.MULTIPLY)):
        return Step.FOLD, node.args
    error, other = node.args[0].args
    if error == other and error.is_map(Op.SUBTRACT) and error.args[0].is_map(Op.MULTIPLY):
        (shrink, alpha), truth = error.args[0].args, error.args[1]
        if shrink.is_map(Op.SHARE):
            return Step.RIDGE_LOSS, (*shrink.args, alpha, truth)
    return Step.DOT, (error, other)
