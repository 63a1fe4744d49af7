"""How long a study will take, from a short trial."""

import time
from dataclasses import replace

import numpy as np

from ridgedist.execution.chunk import Chunk, Chunks
from ridgedist.execution.plan import Lot, Planner
from ridgedist.experiment.load import Experiment
from ridgedist.kernels.layout import LANES
from ridgedist.results.ledger import Ledger

# Shares of the guessed work at which to try a lot. Each prefix is evenly spread, as the trial may stop early.
_PLACES = np.array([8, 4, 12, 2, 10, 6, 14, 1, 9, 5, 13, 3, 11, 7, 15]) / 16
_TRIAL_SECONDS = 1.0
_LOT_SECONDS = 0.05  # long enough that the overhead of a call hardly counts


def estimate(experiment: Experiment, ledger: Ledger | None = None) -> float:
    """The CPU seconds needed for what the ledger lacks. With `precision`, as if every cell ran to the cap."""
    planner = Planner(replace(experiment, precision=None), ledger or Ledger())
    lots = [lot for design, cells in experiment.designs for lot in planner.lots(design, cells)]
    if not lots:
        return 0.0
    guessed = np.cumsum([(lot.goal - lot.issued) * lot.cost for lot in lots])
    slowness, deadline = [], np.inf
    for place in np.searchsorted(guessed, _PLACES * guessed[-1]):
        slowness.append(_slowness(lots[place]))
        deadline = min(deadline, time.monotonic() + _TRIAL_SECONDS)  # counted from after any compiling
        if time.monotonic() > deadline:
            break
    return float(guessed[-1] * np.mean(slowness))


def _slowness(lot: Lot) -> float:
    """The measured time over the guess. The first tile pays for what is done only once."""

    def seconds(count: int) -> float:
        return Chunks((Chunk(0, lot.design, lot.cells, lot.analysis, 0, count),))()[0].seconds

    if lot.slowness is None:
        count = min(LANES, lot.goal)
        seconds(count)
        while (taken := seconds(count)) < _LOT_SECONDS and count < lot.goal:
            count = min(4 * count, lot.goal)
        lot.slowness = taken / (count * lot.cost)
    return lot.slowness
