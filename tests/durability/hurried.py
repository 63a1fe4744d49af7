"""A driver that saves after every task."""

import os

from ridgedist.execution import checkpoints
from ridgedist.execution.simulate import simulate


def keep_saving(study, pace, store):
    os.environ["PACE"] = str(pace)
    checkpoints._CHECKPOINT_SECONDS, checkpoints._PUBLISHING_SHARE = 0, 0.7
    simulate(study, store, workers=2)
