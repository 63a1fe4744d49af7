"""How long a study will take, from a short trial."""

import time
from dataclasses import replace
from functools import cache

import numpy as np

from ridgedist.execution.chunk import Chunks, release_draws
from ridgedist.execution.plan import CellGroup, Planner
from ridgedist.experiment.load import Experiment
from ridgedist.kernels.layout import LANES
from ridgedist.results.ledger import Ledger

# Shares of the guessed work at which to try a group. Each prefix is evenly spread, as the trial may stop early.
_PLACES = np.array([8, 4, 12, 2, 10, 6, 14, 1, 9, 5, 13, 3, 11, 7, 15]) / 16
_TRIAL_SECONDS = 1.0
_GROUP_SECONDS = 0.05  # long enough that the overhead of a call hardly counts


def estimate(experiment: Experiment, ledger: Ledger | None = None) -> float:
    """The CPU seconds needed for what the ledger lacks. With `precision`, as if every cell ran to the cap."""
    planner = Planner(replace(experiment, precision=None), ledger or Ledger())
    groups = [group for design, cells in experiment.designs for group in planner.groups(design, cells)]
    if not groups:
        return 0.0
    guessed = np.cumsum([(group.goal - group.issued) * group.cost for group in groups])
    slowness, deadline, measured = [], np.inf, cache(_slowness)
    for place in np.searchsorted(guessed, _PLACES * guessed[-1]):
        slowness.append(measured(groups[place]))
        deadline = min(deadline, time.monotonic() + _TRIAL_SECONDS)  # counted from after any compiling
        if time.monotonic() > deadline:
            break
    release_draws()
    return float(guessed[-1] * np.mean(slowness))


def _slowness(group: CellGroup) -> float:
    """The measured time over the guess. The first, untimed run pays for what is done only once."""

    def seconds(count: int) -> float:
        return Chunks((replace(group.chunk(0, 0, count), goal=count),))()[0].seconds

    count = 1 if group.analysis.calls_functions else min(LANES, group.goal)
    seconds(count)
    while (taken := seconds(count)) < _GROUP_SECONDS and count < group.goal:
        count = min(4 * count, group.goal)
    return taken / (count * group.cost)
