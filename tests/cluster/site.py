"""A folder in which a test runs the real commands, and the study that most of them run."""

import os
import re
import shutil
import subprocess
import sys
import time
import tomllib
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import psutil
import tomli_w
import xarray as xr

import ridgedist
from tests.benchmarks.timing import user_environment

HERE = Path(__file__).parent
PATIENCE = 120  # seconds. Only a failing test waits so long
REPLICATIONS = 300_000
STUDY = f"""
seed = 7
replications = {REPLICATIONS}
estimators = ["OLS", "HKB"]
measures = ["bias"]

[grid]
n = [12, 40]
rho = 0.9
sigma2 = 1

[models.three]
p = 3

[define.paced]
function = "rules.py:paced"
"""
THREE_MODELS = f"""{STUDY.replace("n = [12, 40]", "n = 60")}
[models.logistic]
p = 3
family = "logistic"

[models.robust]
p = 3
errors = {{kind = "t", df = 5}}
fit = "huber"
"""


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


def study(text=STUDY, **keys):
    return tomllib.loads(text) | {"define": {"paced": {"function": f"{HERE / 'rules.py'}:paced"}}} | keys


@cache
def unbroken(replications=REPLICATIONS, text=STUDY):
    """The study, run at once on one thread."""
    return ridgedist.simulate(study(text), replications=replications, workers=1)


def assert_same_bits(results, replications=REPLICATIONS, text=STUDY):
    """The function's path apart, which is in its definition."""
    xr.testing.assert_equal(results.drop_vars("definition"), unbroken(replications, text).drop_vars("definition"))
    assert results.attrs["complete"] and np.isfinite(results.mse).all()


def assert_true(store):
    """Each mean is that of as many replications as it says, for ridgedist and for plain xarray."""
    for results in (ridgedist.load(store), xr.open_zarr(store).load()):
        counts = results.replications
        assert results.attrs["complete"] == bool((counts == results.requested).all())
        assert results.mse.where(counts == 0).isnull().all()
        for count in np.unique(counts.values[counts.values > 0]):
            here = (counts == count).values
            np.testing.assert_allclose(results.mse.values[here], unbroken(int(count)).mse.values[here], rtol=1e-12)


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def listening(process):
    """The addresses and ports at which it accepts connections, in its own network namespace."""
    own = set()
    for link in Path(f"/proc/{process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):  # it has just been closed
            own.add(str(link.readlink()))
    rows = [row.split() for row in Path(f"/proc/{process.pid}/net/tcp").read_text().splitlines()[1:]]
    places = [row[1].split(":") for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own]
    return [(".".join(map(str, bytes.fromhex(address)[::-1])), int(port, 16)) for address, port in places]


class Process(psutil.Popen):
    def text(self):
        return self.log.read_text()

    def says(self, text):
        eventually(lambda: text in self.text() or self.poll() is not None)
        assert text in self.text(), self.text()

    def ends(self, status=0):
        """What it wrote, which is never a traceback."""
        assert self.wait(PATIENCE) == status, (self.returncode, self.text())
        assert not re.search("Traceback|never retrieved|Warning", self.text()), self.text()
        return self.text()


class Site:
    def __init__(self, folder, bytecode):
        self.folder = folder
        self.environment = (user_environment(bytecode) if sys.dont_write_bytecode else dict(os.environ)) | {
            "PACE": str(folder),
            "PYTHONPATH": os.pathsep.join([str(HERE / "guard"), str(Path(ridgedist.__file__).parents[1])]),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "DASK_TEMPORARY_DIRECTORY": str(folder),
        }
        self._started = []
        self.use(STUDY)

    def use(self, text, folder=None):
        """Make this the study that `run` runs, in the site's folder or another."""
        folder = folder or self.folder
        folder.mkdir(exist_ok=True)
        (folder / "study.toml").write_text(text)
        shutil.copy(HERE / "rules.py", folder)
        self.store = folder / "study.zarr"
        if text != STUDY:
            unbroken(100, text)  # compile its kernels here, and not in each process at once

    def start(self, *command, cwd=None, **environment):
        log = self.folder / f"{len(self._started)}.log"
        with log.open("w") as file:
            process = Process(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                cwd=cwd or self.folder,
                env=self.environment | environment,
            )
        process.log = log
        self._started.append(process)
        return process

    def run(self, *options, before=(), **environment):
        command = *before, sys.executable, "-m", "ridgedist.run", "study.toml", *options
        return self.start(*command, **{"cwd": self.store.parent} | environment)

    def cluster(self, system, **keys):
        """Write a cluster file, and return the options that use it."""
        keys = {"system": system, "host": "127.0.0.1", "jobs": 1} | keys
        (self.folder / "cluster.toml").write_text(tomli_w.dumps(keys))
        return "--cluster", self.folder / "cluster.toml"

    def set(self, flag):
        """One of the files that `rules.paced` looks for."""
        (self.folder / flag).touch()

    def clear(self, flag):
        (self.folder / flag).unlink()

    def batches(self, kind="ended"):
        """The pid and the size of each batch that `rules.paced` has begun or ended."""
        with suppress(FileNotFoundError):
            return [tuple(map(int, line.split())) for line in (self.folder / kind).read_text().split("\n")[:-1]]
        return []

    def pids(self, kind="ended"):
        return {pid for pid, _ in self.batches(kind)}

    def saved(self):
        """The paced estimator's replications in the store, over all cells."""
        with suppress(ridgedist.InputError):
            return int(ridgedist.load(self.store).replications.sel(estimator="paced").sum())
        return 0

    def saves_more(self):
        before = self.saved()
        eventually(lambda: self.saved() > before)

    def close(self):
        for process in self._started:
            with suppress(psutil.NoSuchProcess):
                for each in [process, *process.children(recursive=True)]:
                    if "ridgedist-janitor" not in each.cmdline():  # it must live to cancel the jobs
                        each.kill()
            process.wait()
