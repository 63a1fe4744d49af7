"""Work out what is missing from a ledger, as groups of cells that are simulated on the same draws."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from ridgedist.execution.chunk import Chunk, Outcome, extended
from ridgedist.experiment.cells import Cell
from ridgedist.experiment.load import Experiment
from ridgedist.measures.builtin import CRITERIA, LOSS
from ridgedist.models.design import Design
from ridgedist.moments import COUNT, Span, collapse
from ridgedist.results.dataset import criterion_of, imprecise
from ridgedist.results.journal import Record
from ridgedist.results.ledger import Accumulator, Ledger
from ridgedist.results.manifest import describe
from ridgedist.simulation.analysis import Analysis, Pace, pace

FIRST_CHECK = 1000  # of the precision, then each doubling. Checking sooner spoils the intervals' coverage


def next_check(replications: int) -> int:
    """The first count, from this one on, at which the precision is checked."""
    return FIRST_CHECK << (max(replications - 1, 0) // FIRST_CHECK).bit_length()


@dataclass(eq=False)
class CellGroup:
    """Cells of one design that lack the same replications of the same estimators, and so share their draws."""

    design: Design
    cells: tuple[Cell, ...]
    analysis: Analysis
    goal: int  # the number of replications to reach
    stacks: list[list[Span]]  # as in an Outcome
    issued: int  # replications handed out so far
    cost: float  # a guess at the seconds that a replication takes
    early: dict[int, Outcome] = field(default_factory=dict)  # by start: outcomes that wait for earlier ones

    def chunk(self, number: int, start: int, stop: int) -> Chunk:
        return Chunk(number, self.design, self.cells, self.analysis, start, stop, self.goal)

    @property
    def replications_done(self) -> int:
        return self.stacks[0][-1].stop if self.stacks[0] else 0

    def add(self, outcome: Outcome) -> list[Outcome]:
        """Returns the outcomes that could now be joined, in the order of their replications."""
        self.early[outcome.start], joined = outcome, []
        while following := self.early.pop(self.replications_done, None):
            stacks = extended(self.stacks, following.stacks)  # copies, so an interrupt never finds them half merged
            self.stacks = [[collapse(stack)] for stack in stacks] if following.stop == self.goal else stacks
            joined.append(following)
        return joined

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
        self.names_by_pace = [names for names in by_speed if names]
        self.measures = (LOSS, *experiment.measures)
        self.most_stored = 0
        self._called_on_rows = {
            name for name, each in self.estimators.items() if any(function.takes_rows for function in each.functions)
        }
        self._analysis = cache(self._new_analysis)

    def groups(self, design: Design, cells: Sequence[Cell]) -> list[CellGroup]:
        """What a design's cells need next. Their goals go into the ledger."""
        groups: dict[tuple, list[tuple[Cell, list[Accumulator]]]] = {}
        for cell in cells:
            accumulators = {
                measure: [
                    accumulator
                    for names in self.names_by_pace
                    for accumulator in self.ledger.get(cell.key, measure, names)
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
                # Each call of a function of X and y may take long, so each cell's calls are saved on their own.
                apart = cell.key if self._called_on_rows.intersection(state[0]) else None
                groups.setdefault((*state, apart, tuple(by_measure)), []).append((cell, list(by_measure.values())))
        return [
            self._group(design, names, goal, measures, members)
            for (names, goal, _, _, measures), members in groups.items()
        ]

    @cached_property
    def _criterion(self) -> str:
        return self.experiment.criterion or criterion_of(describe(self.experiment))

    def _goal(self, accumulators: dict[str, list[Accumulator]]) -> int:
        """One count for all of a cell's entries, so that they stay paired. It is never below what is stored."""
        every = [accumulator for found in accumulators.values() for accumulator in found]
        cap, precision = self.experiment.replications, self.experiment.precision
        most = max(accumulator.replications_done for accumulator in every)
        self.most_stored = max(self.most_stored, most)
        if precision is None or most >= cap:
            return max(most, cap)
        has_met_a_goal = any(accumulator.goal == accumulator.replications_done == most for accumulator in every)
        if most >= FIRST_CHECK and (has_met_a_goal or most == next_check(most)):
            if any(accumulator.replications_done < most for accumulator in every):
                return most
            watched = (collapse(each.spans).summary[None] for each in accumulators[CRITERIA[self._criterion]])
            if not any(imprecise(summary, precision, self._criterion).any() for summary in watched):
                return most
            most += 1
        return min(cap, next_check(most))

    def _new_analysis(self, names: tuple[str, ...], measures: tuple[str, ...]) -> Analysis:
        estimators = tuple(self.estimators[name] for name in names)
        return Analysis(
            estimators, tuple(map(self.experiment.measure, measures)), self.estimators[self.experiment.baseline]
        )

    def _group(
        self, design: Design, names: tuple[str, ...], goal: int, measures: tuple[str, ...], members: list
    ) -> CellGroup:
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
        return CellGroup(design, cells, analysis, goal, stacks, accumulators[0][0].replications_done, cost)


def forget_total_failures(experiment: Experiment, ledger: Ledger) -> None:
    """Clear the entries in which a user's function failed in every replication, so that they are tried again.

    They hold no result, and such a cause is seldom in the data: it may be a file that has since been corrected.
    """
    with_functions = {each.name for each in experiment.estimators if each.functions}
    if not with_functions:
        return
    everyone = tuple(each.name for each in experiment.estimators)
    for cell in (cell.key for _, cells in experiment.designs for cell in cells):
        failed = tuple(
            name
            for accumulator in ledger.get(cell, LOSS, everyone)
            if accumulator.spans
            for name, count in zip(
                accumulator.estimators, collapse(accumulator.spans).summary[:, 0, COUNT], strict=True
            )
            if name in with_functions and not count
        )
        if failed:
            ledger.put(cell, LOSS, Accumulator(failed, 0))
            for measure in experiment.measures:  # a measure may compare with the baseline
                ledger.put(cell, measure, Accumulator(everyone if experiment.baseline in failed else failed, 0))
