"""The driver's side of a run: hand out chunks, and merge what comes back."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from statistics import median_low

from ridgedist.execution.chunk import Chunk, Chunks, Outcome
from ridgedist.execution.plan import Lot, Planner
from ridgedist.experiment.cells import describe
from ridgedist.experiment.load import Experiment
from ridgedist.results.journal import Record
from ridgedist.results.ledger import Ledger

log = logging.getLogger("ridgedist")

_WHOLE_BLOCK_SECONDS = 1.0  # a chunk that starts inside a block must draw its start again, so quick blocks are not cut


class Driver:
    """The `Work` of bringing a ledger up to an experiment."""

    def __init__(self, experiment: Experiment, ledger: Ledger) -> None:
        self.experiment, self.ledger = experiment, ledger
        self.planner = Planner(experiment, ledger)
        self.watchers: list[Callable[[str], None]] = []
        self.done = self.planned = 0.0  # in the lots' guessed seconds
        self._open: dict[int, tuple[Lot, int]] = {}  # by number, each with the place of its design
        self._lots_open = [0] * len(experiment.designs)
        self._waiting: deque[int] = deque()
        self._made = 0
        self._changed: dict[Lot, None] = {}
        self._slowness: deque[float] = deque([1.0], maxlen=64)
        self._reported: set[str] = set()
        for place in range(len(experiment.designs)):
            self._plan(place)

    def _plan(self, place: int) -> None:
        for lot in self.planner.lots(*self.experiment.designs[place]):
            self._open[self._made] = lot, place
            self._waiting.append(self._made)
            self._made += 1
            self._lots_open[place] += 1
            self.planned += (lot.goal - lot.issued) * lot.cost

    @property
    def finished(self) -> bool:
        return not any(self._lots_open)

    @property
    def seconds_left(self) -> float:
        return max(self.planned - self.done, 0) * median_low(self._slowness)

    def take(self, seconds: float) -> Chunks | None:
        chunks: list[Chunk] = []
        usual = median_low(self._slowness)
        while self._waiting and seconds > 0:
            lot, _ = self._open[self._waiting[0]]
            unit, each = lot.analysis.unit(lot.design), lot.cost * (lot.slowness or usual)
            # A user's function may cost anything, so time one unit before asking for more.
            is_unknown = lot.slowness is None and lot.analysis.calls_functions
            if not is_unknown and lot.design.block * each < _WHOLE_BLOCK_SECONDS:
                unit = lot.design.block
            units = 1 if is_unknown else max(1, round(seconds / each / unit))
            stop = min(lot.goal, (lot.issued // unit + units) * unit)
            chunks.append(Chunk(self._waiting[0], lot.design, lot.cells, lot.analysis, lot.issued, stop))
            seconds -= (stop - lot.issued) * each
            lot.issued = stop
            if stop == lot.goal:
                self._waiting.popleft()
            if is_unknown or stop < lot.goal:
                break
        return Chunks(tuple(chunks)) if chunks else None

    def give(self, result: list[Outcome]) -> None:
        for outcome in result:
            lot, place = self._open[outcome.lot]
            self._changed[lot] = None
            lot.add(outcome)
            guess = (outcome.stop - outcome.start) * lot.cost
            self.done += guess
            lot.slowness = max(outcome.seconds / guess, 0.01)
            self._slowness.append(lot.slowness)
            self._report(outcome)
            if lot.replications_done == lot.goal:
                for record in lot.records():
                    self.ledger.put(*record)
                if self._lots_open[place] == 1 and self.experiment.precision:
                    self._plan(place)
                del self._open[outcome.lot]
                self._lots_open[place] -= 1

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
        for lot in list(self._changed):
            for record in lot.records():
                if lot.replications_done < lot.goal:  # a finished lot is there already, and may have been overtaken
                    self.ledger.put(*record)
                yield record
            del self._changed[lot]
