"""What to measure, of which estimators, and what that is likely to cost."""

import pickle
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ridgedist import spectrum
from ridgedist.estimators.definition import Estimator
from ridgedist.formula.primitives import Op
from ridgedist.formula.tree import Axis, Node, ordered, substituted
from ridgedist.kernels.layout import LANES
from ridgedist.measures.builtin import LOSS
from ridgedist.measures.measure import Measure, Subject
from ridgedist.models.design import Design


class Pace(IntEnum):
    """How fast an estimator is. Those of one pace are computed together, so that slow ones hold back no others."""

    FORMULA = 0
    FUNCTION = 1  # of the spectrum
    ROWS = 2


def pace(estimator: Estimator) -> Pace:
    return Pace.ROWS if estimator.needs_rows else Pace.FUNCTION if estimator.functions else Pace.FORMULA


@dataclass(frozen=True, eq=False)
class Analysis:
    estimators: tuple[Estimator, ...]  # of one pace
    measures: tuple[Measure, ...]
    baseline: Estimator

    def outputs(self, has_outside: bool) -> tuple[tuple[Node, ...], list[int]]:
        """Every formula, and where each measure's begin. Those of the loss are followed by each one's least k."""
        return _outputs(self, has_outside)

    @cached_property
    def evaluated(self) -> tuple[Estimator, ...]:
        """The estimators, and the baseline too if a measure refers to it."""
        subject = Subject(self.baseline, False)
        if any(spectrum.BASELINE_LOSS.value in measure.formula(subject).inputs for measure in self.measures):
            return tuple(dict.fromkeys([*self.estimators, self.baseline]))
        return self.estimators

    @cached_property
    def calls_functions(self) -> bool:
        return any(each.functions for each in self.evaluated)

    def empty_summaries(self, design: Design, cells: int) -> list[np.ndarray]:
        """For each measure, zeros shaped (cell, estimator, component, field)."""
        return [
            np.zeros((cells, len(self.estimators), design.model.p if measure.per_coefficient else 1, measure.fields))
            for measure in self.measures
        ]

    def unit(self, design: Design) -> int:
        """How many replications are summarised together. Slow estimators go in short steps."""
        most = {Pace.FORMULA: design.block, Pace.FUNCTION: 4096, Pace.ROWS: max(design.slab, LANES)}
        return min(design.block, most[self._pace])

    def guess_seconds(self, design: Design, cells: int, replications: int) -> float:
        """For one replication of so many cells. It only sizes the first tasks; measured times then take over."""
        p, (searches, calls, over_rows) = design.p, self._slow_steps
        shared = 4 * design.numbers_drawn + design.model.redraw * (6 * p**2 + p**3 / 7) * (2 if over_rows else 1)
        formulas = len(self.estimators) * len(self.measures) * (1 + 0.7 * p)
        each = formulas + searches * 150 * p + calls * 30_000 + over_rows * 40 * design.n * p
        overhead = (100_000 + 30_000 * cells) / min(self.unit(design), replications)
        return float(shared + cells * each + overhead) * 1e-9

    @cached_property
    def _slow_steps(self) -> tuple[int, int, int]:
        """The numbers of searches, of functions of X and y, and of estimators that need the rows."""
        searches = sum(node.kind == "search" for node in ordered(each.estimate for each in self.evaluated))
        calls = sum(function.takes_rows for each in self.evaluated for function in each.functions)
        return searches, calls, sum(each.needs_rows for each in self.evaluated)

    @cached_property
    def _pace(self) -> Pace:
        return pace(self.estimators[0])

    @cached_property
    def _pickled(self) -> bytes:
        return pickle.dumps((self.estimators, self.measures, self.baseline))

    def __reduce__(self) -> tuple[Any, ...]:
        # Many tasks carry one analysis: the driver packs its trees once, and each worker unpacks them once.
        return _unpickled, (self._pickled,)


@lru_cache(maxsize=16)
def _unpickled(data: bytes) -> Analysis:
    return Analysis(*pickle.loads(data))


@lru_cache(maxsize=64)
def _outputs(analysis: Analysis, has_outside: bool) -> tuple[tuple[Node, ...], list[int]]:
    baseline = {spectrum.BASELINE_LOSS: Subject(analysis.baseline, has_outside).loss}
    nodes: list[Node] = []
    starts = []
    for measure in analysis.measures:
        starts.append(len(nodes))
        nodes += [substituted(measure.formula(Subject(each, has_outside)), baseline) for each in analysis.estimators]
        if measure.name == LOSS:
            nodes += [_least(each.k) for each in analysis.estimators]
    return tuple(nodes), starts


def _least(k: Node) -> Node:
    return k if k.axis is Axis.NONE else Node("fold", Op.MINIMUM, (k,))
