"""How long replications take, and so where a chunk should end. The results never depend on it."""

from collections import deque
from dataclasses import dataclass
from statistics import median_low

from ridgedist.execution.chunk import Outcome
from ridgedist.execution.plan import CellGroup

_WHOLE_BLOCK_SECONDS = 1.0  # a chunk that starts inside a block must draw its start again, so quick blocks are not cut
_SLOW_SECONDS = 1e-3  # for one replication of a user's function
_BATCH_TRIAL_SECONDS = 0.5  # at most, unless the trial before took over half of that
_ROWS_TRIAL_SECONDS = 0.025  # a function of X and y is called for each replication, so it gains nothing from more
_WORTHWHILE = 0.75  # a larger batch must cut the time of a replication to this share


@dataclass
class _Timing:
    """What is known of groups that should cost the same."""

    slowness: float | None = None  # the measured time over the guess
    # A user's function may cost anything, for each replication or for each call. So it is tried on one replication,
    # and then on larger batches for as long as those are more efficient. That gives the least size of a chunk.
    trial_size: int = 0  # 0 when the trials are over
    least_size: int = 1
    best_size: int = 1
    best_seconds: float = float("inf")  # for one replication, at that size


class Timings:
    def __init__(self) -> None:
        self._timings: dict[tuple, _Timing] = {}
        self._recent: deque[float] = deque([1.0], maxlen=64)
        self._usual: float | None = 1.0

    @property
    def usual_slowness(self) -> float:
        if self._usual is None:
            self._usual = median_low(self._recent)
        return self._usual

    def _of(self, group: CellGroup) -> _Timing:
        key = group.analysis, group.cells[0].key[0], group.design.n
        if key not in self._timings:
            self._timings[key] = _Timing(trial_size=1 if group.analysis.calls_functions else 0)
        return self._timings[key]

    def seconds_each(self, group: CellGroup) -> float:
        """For one replication of the group."""
        return group.cost * (self._of(group).slowness or self.usual_slowness)

    def needs_trial(self, group: CellGroup) -> bool:
        return self._of(group).trial_size > 0

    def is_slow(self, group: CellGroup) -> bool:
        return group.analysis.calls_functions and self.seconds_each(group) > _SLOW_SECONDS

    def chunk_end(self, group: CellGroup, start: int, seconds: float) -> int:
        """Where a chunk of about so many seconds should stop."""
        timing, each, block = self._of(group), self.seconds_each(group), group.design.block
        if timing.trial_size:
            return min(group.goal, start + timing.trial_size)
        wanted = max(seconds / each, timing.least_size)
        if group.analysis.calls_functions:
            step = min(block, 1 << (int(wanted).bit_length() - 1))
        else:
            step = block if block * each < _WHOLE_BLOCK_SECONDS else group.analysis.unit(group.design)
        return min(group.goal, (start // step + max(1, round(wanted / step))) * step)

    def record(self, group: CellGroup, outcome: Outcome) -> None:
        timing, count = self._of(group), outcome.stop - outcome.start
        if count // outcome.chunks < timing.least_size:  # a remainder, whose time is mostly that of a call
            return
        timing.slowness = max(outcome.seconds / (count * group.cost), 0.01)
        self._recent.append(timing.slowness)
        self._usual = None
        if timing.trial_size and count >= min(timing.trial_size, group.goal):
            self._end_trial(timing, group, count, max(outcome.seconds, 1e-6))

    @staticmethod
    def _end_trial(timing: _Timing, group: CellGroup, count: int, seconds: float) -> None:
        timing.trial_size = 0
        if seconds / count > _WORTHWHILE * timing.best_seconds:
            return
        largest = min(group.analysis.unit(group.design), group.goal)
        # One gain is no proof, as a function's first call often pays for imports. So the least size is a step behind.
        timing.least_size = largest if count >= largest else timing.best_size
        timing.best_size, timing.best_seconds = count, seconds / count
        if all(function.takes_rows for each in group.analysis.evaluated for function in each.functions):
            growth = int(_ROWS_TRIAL_SECONDS / seconds)
        else:
            growth = max(2, int(_BATCH_TRIAL_SECONDS / seconds))
        if growth > 1 and count < largest:
            timing.trial_size = min(largest, count * growth)
