"""Work out what is missing from a ledger, as lots: cells of one design that go forward together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from ridgedist.execution.chunk import Outcome
from ridgedist.experiment.cells import Cell
from ridgedist.experiment.load import Experiment
from ridgedist.measures.builtin import LOSS, MEASURES
from ridgedist.models.design import Design
from ridgedist.moments import Span, collapse, push
from ridgedist.results.dataset import imprecise
from ridgedist.results.journal import Record
from ridgedist.results.ledger import Accumulator, Ledger
from ridgedist.simulation.analysis import Analysis, Pace, pace

FIRST_CHECK = 1000  # of the precision, then each doubling. Checking sooner spoils the intervals' coverage


@dataclass(eq=False)
class Lot:
    design: Design
    cells: tuple[Cell, ...]
    analysis: Analysis
    goal: int
    stacks: list[list[Span]]  # as in an Outcome
    issued: int  # replications handed out so far
    cost: float  # a guess at the seconds that a replication takes
    slowness: float | None = None  # the measured time over that guess
    early: dict[int, Outcome] = field(default_factory=dict)  # by start: those that came before their turn

    @property
    def replications_done(self) -> int:
        return self.stacks[0][-1].stop if self.stacks[0] else 0

    def add(self, outcome: Outcome) -> None:
        self.early[outcome.start] = outcome
        while turn := self.early.pop(self.replications_done, None):
            stacks = [list(stack) for stack in self.stacks]  # an interrupt must not find them half merged
            for stack, spans in zip(stacks, turn.stacks, strict=True):
                for span in spans:
                    push(stack, span)
            self.stacks = [[collapse(stack)] for stack in stacks] if turn.stop == self.goal else stacks

    def records(self) -> Iterator[Record]:
        names = tuple(estimator.name for estimator in self.analysis.estimators)
        for measure, stack in zip(self.analysis.measures, self.stacks, strict=True):
            for i, cell in enumerate(self.cells):
                spans = tuple(Span(start, stop, summary[i]) for start, stop, summary in stack)
                yield cell.key, measure.name, Accumulator(names, self.goal, spans)


class Planner:
    def __init__(self, experiment: Experiment, ledger: Ledger) -> None:
        self.experiment, self.ledger = experiment, ledger
        self.estimators = {estimator.name: estimator for estimator in experiment.estimators}
        by_speed = (tuple(name for name, each in self.estimators.items() if pace(each) == kind) for kind in Pace)
        self.groups = [names for names in by_speed if names]
        self.measures = (LOSS, *experiment.measures)
        self.most_stored = 0
        self._analysis = cache(self._new_analysis)

    def lots(self, design: Design, cells: Sequence[Cell]) -> list[Lot]:
        """What a design's cells need next. Their goals go into the ledger."""
        groups: dict[tuple, list[tuple[Cell, list[Accumulator]]]] = {}
        for cell in cells:
            accumulators = {
                measure: [
                    accumulator for names in self.groups for accumulator in self.ledger.get(cell.key, measure, names)
                ]
                for measure in self.measures
            }
            goal = self._goal(accumulators)
            alike: dict[tuple, dict[str, Accumulator]] = {}
            for measure, found in accumulators.items():
                for accumulator in found:
                    self.ledger.put(cell.key, measure, Accumulator(accumulator.estimators, goal, accumulator.spans))
                    if accumulator.replications_done < goal:
                        state = (accumulator.estimators, goal, tuple(span.stop for span in accumulator.spans))
                        alike.setdefault(state, {})[measure] = accumulator
            for state, by_measure in alike.items():
                groups.setdefault((*state, tuple(by_measure)), []).append((cell, list(by_measure.values())))
        return [
            self._lot(design, names, goal, measures, members) for (names, goal, _, measures), members in groups.items()
        ]

    def _goal(self, accumulators: dict[str, list[Accumulator]]) -> int:
        """One count for all of a cell's entries, so that they stay paired. It is never below what is stored."""
        every = [accumulator for found in accumulators.values() for accumulator in found]
        cap, precision = self.experiment.replications, self.experiment.precision
        most = max(accumulator.replications_done for accumulator in every)
        self.most_stored = max(self.most_stored, most)
        if precision is None or most >= cap:
            return max(most, cap)
        if most >= FIRST_CHECK and any(
            accumulator.goal == accumulator.replications_done == most for accumulator in every
        ):
            if any(accumulator.replications_done < most for accumulator in every):
                return most
            if not any(
                imprecise(collapse(accumulator.spans).summary, precision).any() for accumulator in accumulators[LOSS]
            ):
                return most
            most += 1
        return min(cap, FIRST_CHECK << (max(most - 1, 0) // FIRST_CHECK).bit_length())

    def _new_analysis(self, names: tuple[str, ...], measures: tuple[str, ...]) -> Analysis:
        estimators = tuple(self.estimators[name] for name in names)
        return Analysis(
            estimators, tuple(MEASURES[name] for name in measures), self.estimators[self.experiment.baseline]
        )

    def _lot(self, design: Design, names: tuple[str, ...], goal: int, measures: tuple[str, ...], members: list) -> Lot:
        analysis = self._analysis(names, measures)
        cells, accumulators = zip(*members, strict=True)
        stacks = [
            [
                Span(spans[0].start, spans[0].stop, np.stack([span.summary for span in spans]))
                for spans in zip(*(accumulator.spans for accumulator in of_measure), strict=True)
            ]
            for of_measure in zip(*accumulators, strict=True)
        ]
        cost = analysis.guess_seconds(design, len(cells), goal)
        return Lot(design, cells, analysis, goal, stacks, accumulators[0][0].replications_done, cost)
