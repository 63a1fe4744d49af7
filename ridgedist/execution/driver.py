"""The driver's side of a run: hand out task graphs, and add their results to the ledger."""

import logging
import uuid
from collections import deque
from collections.abc import Callable, Iterator

from ridgedist.execution.chunk import Chunk, Outcome
from ridgedist.execution.graph import Graph, build_graph
from ridgedist.execution.plan import CellGroup, Planner, forget_total_failures
from ridgedist.execution.timings import Timings
from ridgedist.experiment.cells import describe
from ridgedist.experiment.load import Experiment
from ridgedist.results.journal import Record
from ridgedist.results.ledger import Ledger

log = logging.getLogger("ridgedist")

_COSTLY_SECONDS = 1.0


class Driver:
    """The `Work` of bringing a ledger up to an experiment."""

    def __init__(self, experiment: Experiment, ledger: Ledger) -> None:
        self.experiment, self.ledger = experiment, ledger
        forget_total_failures(experiment, ledger)
        self.planner = Planner(experiment, ledger)
        self.watchers: list[Callable[[str], None]] = []
        self.done = self.planned = 0.0  # in the groups' guessed seconds
        self.has_costly_result = False  # one replication that is worth a checkpoint of its own has come in
        self._token = uuid.uuid4().hex  # keeps this run's keys apart from another's on the same scheduler
        self._unfinished: dict[int, tuple[CellGroup, int]] = {}  # by number, each with the index of its design
        self._unfinished_by_design = [0] * len(experiment.designs)
        self._waiting: deque[int] = deque()  # the groups with replications that are not yet handed out
        self._groups_made = 0
        self._changed: dict[CellGroup, None] = {}
        self._timings = Timings()
        self._reported: set[str] = set()
        for design in range(len(experiment.designs)):
            self._plan(design)

    def _plan(self, design: int) -> None:
        for group in self.planner.groups(*self.experiment.designs[design]):
            self._unfinished[self._groups_made] = group, design
            self._waiting.append(self._groups_made)
            self._groups_made += 1
            self._unfinished_by_design[design] += 1
            self.planned += (group.goal - group.issued) * group.cost

    @property
    def finished(self) -> bool:
        return not self._unfinished

    @property
    def seconds_left(self) -> float:
        return max(self.planned - self.done, 0) * self._timings.usual_slowness

    def take(self, seconds: float, most: int = 1) -> Graph | None:
        """Either several chunks of one group with their merge, or one task that several small groups share."""
        if not self._waiting:
            return None
        group = self._next_group()
        is_trial = self._timings.needs_trial(group)
        if is_trial or self._timings.is_slow(group):  # its result is wanted at once, with no wait for a merge
            chunk, expected = self._next_chunk(seconds)
            tasks = [[chunk]]
        else:
            tasks, expected = self._next_tasks(seconds, most)
        return build_graph(tasks, self.experiment.grid, self._token, expected, is_trial)

    def _next_group(self) -> CellGroup:
        return self._unfinished[self._waiting[0]][0]

    def _next_chunk(self, seconds: float) -> tuple[Chunk, float]:
        """With the seconds that it is expected to take."""
        group = self._next_group()
        chunk = group.chunk(self._waiting[0], group.issued, self._timings.chunk_end(group, group.issued, seconds))
        group.issued = chunk.stop
        if chunk.stop == group.goal:
            self._waiting.popleft()
        return chunk, (chunk.stop - chunk.start) * self._timings.seconds_each(group)

    def _next_tasks(self, seconds: float, most: int) -> tuple[list[list[Chunk]], float]:
        group = self._next_group()
        chunk, total = self._next_chunk(seconds)
        tasks = [[chunk]]
        while len(tasks) < most and group.issued < group.goal:
            chunk, expected = self._next_chunk(seconds)
            tasks.append([chunk])
            total += expected
        while len(tasks) == 1 and group.issued == group.goal and self._waiting and total < seconds:
            group = self._next_group()
            rest = (group.goal - group.issued) * self._timings.seconds_each(group)
            if rest > seconds or self._timings.needs_trial(group):
                break
            chunk, expected = self._next_chunk(seconds)
            tasks[0].append(chunk)
            total += expected
        return tasks, total

    def give(self, result: list[Outcome]) -> None:
        for outcome in result:
            group, design = self._unfinished[outcome.group]
            self._changed[group] = None
            joined = group.add(outcome)
            self.done += (outcome.stop - outcome.start) * group.cost
            self._timings.record(group, outcome)
            if outcome.seconds > _COSTLY_SECONDS * (outcome.stop - outcome.start):
                self.has_costly_result = True
            for each in joined:
                self._report(each)
            if group.replications_done == group.goal:
                for record in group.records():
                    self.ledger.put(*record)
                if self._unfinished_by_design[design] == 1 and self.experiment.precision:
                    self._plan(design)
                del self._unfinished[outcome.group]
                self._unfinished_by_design[design] -= 1

    def _report(self, outcome: Outcome) -> None:
        for name, (cell, replication, text) in outcome.errors.items():
            if name not in self._reported:
                self._reported.add(name)
                where = describe(cell, self.experiment.grid)
                log.warning("%s failed in replication %d of %s: %s", name, replication, where, text)

    def tick(self, note: str = "") -> None:
        for watcher in self.watchers:
            watcher(note)

    def changes(self) -> Iterator[Record]:
        """Bring the ledger up to date, giving each accumulator that has moved since this was last done."""
        self.has_costly_result = False
        for group in list(self._changed):
            for record in group.records():
                if group.replications_done < group.goal:  # a finished one is there, and may since have grown
                    self.ledger.put(*record)
                yield record
            del self._changed[group]
