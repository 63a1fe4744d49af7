"""The summaries behind the results, from which a study is resumed or grown."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ridgedist.experiment.cells import CellKey
from ridgedist.moments import Span


class Accumulator(NamedTuple):
    """One measure of some estimators in one cell. Summaries are (estimator, component, field)."""

    estimators: tuple[str, ...]
    goal: int
    spans: tuple[Span, ...] = ()  # a stack, as `moments.push` leaves it

    @property
    def replications_done(self) -> int:
        return self.spans[-1].stop if self.spans else 0

    def only(self, names: Sequence[str]) -> "Accumulator":
        if tuple(names) == self.estimators:
            return self
        places = {name: i for i, name in enumerate(self.estimators)}
        rows = [places[name] for name in names]
        return Accumulator(
            tuple(names), self.goal, tuple(span._replace(summary=span.summary[rows]) for span in self.spans)
        )


class Ledger:
    """Accumulators by cell and measure. No estimator is in two accumulators of one key."""

    def __init__(self, records: Iterable[tuple[CellKey, str, Accumulator]] = ()) -> None:
        self._accumulators: dict[tuple[CellKey, str], list[Accumulator]] = {}
        for record in records:
            self.put(*record)

    def __iter__(self) -> Iterator[tuple[CellKey, str, Accumulator]]:
        return (
            (cell, measure, accumulator)
            for (cell, measure), accumulators in self._accumulators.items()
            for accumulator in accumulators
        )

    def put(self, cell: CellKey, measure: str, accumulator: Accumulator) -> None:
        """Replace what is known of the accumulator's estimators."""
        others = [
            old for old in self._accumulators.get((cell, measure), ()) if old.estimators != accumulator.estimators
        ]
        self._accumulators[cell, measure] = (
            [*_without(others, accumulator.estimators), accumulator] if others else [accumulator]
        )

    def get(self, cell: CellKey, measure: str, names: tuple[str, ...]) -> list[Accumulator]:
        """The named estimators in as few accumulators as possible. Those not begun have no spans."""
        stored = self._accumulators.get((cell, measure)) or [Accumulator(names, 0)]
        if len(stored) == 1 and stored[0].estimators == names:
            return stored
        known = {name for accumulator in stored for name in accumulator.estimators}
        fresh = Accumulator(tuple(name for name in names if name not in known), 0)
        alike: dict[tuple[int, ...], list[Accumulator]] = {}
        for accumulator in _without([*stored, fresh], known.difference(names)):
            alike.setdefault(tuple(span.stop for span in accumulator.spans), []).append(accumulator)
        return [_joined(accumulators) for accumulators in alike.values()]

    def discard(self, keys: Callable[[CellKey, str], bool], estimators: Collection[str]) -> None:
        """Forget the cells and measures for which `keys` is true, and these estimators everywhere."""
        self._accumulators = {
            key: _without(accumulators, estimators)
            for key, accumulators in self._accumulators.items()
            if not keys(*key)
        }


def _without(accumulators: Sequence[Accumulator], names: Collection[str]) -> list[Accumulator]:
    gone = set(names)
    kept = (
        (accumulator, [name for name in accumulator.estimators if name not in gone]) for accumulator in accumulators
    )
    return [accumulator.only(rest) for accumulator, rest in kept if rest]


def _joined(accumulators: list[Accumulator]) -> Accumulator:
    spans = (
        alike[0]._replace(summary=np.concatenate([span.summary for span in alike]))
        for alike in zip(*(accumulator.spans for accumulator in accumulators), strict=True)
    )
    names = tuple(name for accumulator in accumulators for name in accumulator.estimators)
    return Accumulator(names, max(accumulator.goal for accumulator in accumulators), tuple(spans))
