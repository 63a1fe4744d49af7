"""What to measure, of which estimators, and what that is likely to cost."""

import pickle
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ridgedist import spectrum
from ridgedist.estimators.bases import base_of, setting_of
from ridgedist.estimators.definition import Estimator
from ridgedist.fits.kinds import BaseFit, FromFunction
from ridgedist.formula.tree import ordered
from ridgedist.kernels.layout import LANES
from ridgedist.measures.measure import Measure, Subject
from ridgedist.models.design import Design
from ridgedist.models.model import Model


class Pace(IntEnum):
    """How fast an estimator is. Those of one pace are computed together, so that slow ones hold back no others."""

    FORMULA = 0
    FUNCTION = 1  # of the spectrum
    ROWS = 2  # LOOCV, or a function of X and y
    REFIT = 3  # a formula on a base fit that needs the rows


def pace(estimator: Estimator) -> Pace:
    needs_refit = estimator.base is not None and not estimator.base.is_linear
    if estimator.needs_rows or (needs_refit and estimator.functions) or isinstance(estimator.base, FromFunction):
        return Pace.ROWS
    if needs_refit:
        return Pace.REFIT
    return Pace.FUNCTION if estimator.functions else Pace.FORMULA


@dataclass(frozen=True, eq=False)
class Analysis:
    estimators: tuple[Estimator, ...]  # of one pace
    measures: tuple[Measure, ...]
    baseline: Estimator

    @cached_property
    def refers_to_baseline(self) -> bool:
        subject = Subject(self.baseline, False)
        return any(spectrum.BASELINE_LOSS.value in measure.formula(subject).inputs for measure in self.measures)

    @cached_property
    def evaluated(self) -> tuple[Estimator, ...]:
        """The estimators, and the baseline too if a measure refers to it."""
        return tuple(dict.fromkeys([*self.estimators, self.baseline])) if self.refers_to_baseline else self.estimators

    @cached_property
    def calls_functions(self) -> bool:
        return any(each.functions or isinstance(each.base, FromFunction) for each in self.evaluated)

    def empty_summaries(self, design: Design, cells: int) -> list[np.ndarray]:
        """For each measure, zeros shaped (cell, estimator, component, field)."""
        return [
            np.zeros((cells, len(self.estimators), design.model.p if measure.per_coefficient else 1, measure.fields))
            for measure in self.measures
        ]

    def unit(self, design: Design) -> int:
        """How many replications are summarised together. Slow estimators go in short steps."""
        if design.is_wide and any(measure.per_coefficient for measure in self.measures):
            return max(design.slab, LANES)
        if design.is_wide and not self.calls_functions:
            return design.block if self._pace is Pace.FORMULA else design.piece
        if self._pace in (Pace.ROWS, Pace.REFIT) or design.model.fit:
            return min(design.block, max(design.slab, LANES))
        return min(design.block, 4096) if self._pace is Pace.FUNCTION else design.block

    def guess_seconds(self, design: Design, cells: int, replications: int) -> float:
        """For one replication of so many cells. It only sizes the first tasks; measured times then take over."""
        p, (searches, calls, over_rows) = design.p, self._slow_steps
        shared = 4 * design.numbers_drawn + design.model.redraw * (6 * p**2 + p**3 / 7) * (2 if over_rows else 1)
        if design.is_wide and (self.calls_functions or any(measure.per_coefficient for measure in self.measures)):
            shared += design.n**2 * design.model.p / 2  # for the rows
        formulas = len(self.estimators) * len(self.measures) * (1 + 0.7 * p)
        each = formulas + searches * 150 * p + calls * 30_000 + over_rows * 40 * design.n * p
        refits = _refits(self, design.model)
        each += sum(20 * p**2 if base.is_linear else base.steps * design.n * (p + 3) ** 2 / 20 for base in refits)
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


@lru_cache(maxsize=64)
def _refits(analysis: Analysis, model: Model) -> set[BaseFit]:
    setting = setting_of(model)
    return {base_of(each, setting) for each in analysis.estimators} - {setting.linear}


@lru_cache(maxsize=16)
def _unpickled(data: bytes) -> Analysis:
    return Analysis(*pickle.loads(data))
