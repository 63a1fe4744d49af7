"""A real `dask scheduler` and `dask worker`s, on 127.0.0.1."""

import json
import sys
from contextlib import suppress

from distributed import Client

from tests.cluster.site import eventually

LOOPBACK = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard")
_HIDE_RIDGEDIST = """
import sys

class Absent:
    def find_spec(name, *_):
        if name == "ridgedist":
            raise ModuleNotFoundError("No module named 'ridgedist'", name=name)

sys.meta_path.insert(0, Absent)
"""
NO_RIDGEDIST = ("--preload", _HIDE_RIDGEDIST)


class DaskCluster:
    """The scheduler cannot import ridgedist, and the workers do not see the study's folder."""

    def __init__(self, site, *tls, **environment):
        self.site, self._file, self._tls = site, site.folder / "scheduler.json", tls
        self.elsewhere = site.folder / "elsewhere"
        self.elsewhere.mkdir()
        protocol = "--protocol", "tls" if tls else "tcp"
        self.scheduler = self._start("scheduler", "--port", 0, *NO_RIDGEDIST, *protocol, **environment)

    def _start(self, kind, *options, **environment):
        command = sys.executable, "-m", "dask", kind, "--scheduler-file", self._file, *LOOPBACK, *self._tls, *options
        return self.site.start(*command, cwd=self.elsewhere, **environment)

    @property
    def address(self):
        def read():
            with suppress(FileNotFoundError, ValueError):
                return json.loads(self._file.read_text())["address"]

        return eventually(read)

    @property
    def file(self):
        """Once it is written."""
        return self.address and self._file

    def worker(self, *options, nanny=False, **environment):
        return self._start("worker", "--nthreads", 1, "--nanny" if nanny else "--no-nanny", *options, **environment)

    def client(self):
        return Client(self.address, set_as_default=False)


def tasks_held(client):
    return client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
