"""An estimator that tests can watch and slow down, through files in the folder that PACE names."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

SLOW_SECONDS = 1e-4  # for each replication, unless the file says otherwise


def paced(spectrum):
    folder = os.environ.get("PACE")
    if folder and len(spectrum.s2) > 1:
        note(folder, "begun", spectrum)
        if Path(folder, "crash").exists():
            os.kill(os.getpid(), signal.SIGKILL)
        while Path(folder, "hold").exists():
            time.sleep(0.02)
        with suppress(FileNotFoundError):
            time.sleep(float(Path(folder, "slow").read_text() or SLOW_SECONDS) * len(spectrum.s2))
        note(folder, "ended", spectrum)
    return spectrum.p * spectrum.s2 / (spectrum.alpha**2).sum(axis=0)


def note(folder, name, spectrum):
    with Path(folder, name).open("a") as file:
        file.write(f"{os.getpid()} {len(spectrum.s2)}\n")


def nap(seconds):
    """A task that takes time and no CPU."""
    time.sleep(seconds)
    return seconds


def total(*seconds):
    return sum(seconds)
