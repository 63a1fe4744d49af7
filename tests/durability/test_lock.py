"""A file system without `flock` still keeps a second run out, and not for longer than the first one lives."""

import errno
import fcntl
import os
import subprocess
import sys
import time

import pytest

import ridgedist
from ridgedist.results import lock
from ridgedist.results.store import Store

STUDY = {
    "replications": 50,
    "estimators": ["OLS"],
    "grid": {"n": 10, "rho": 0.9, "sigma2": 1},
    "models": {"a": {"p": 2}},
}


@pytest.fixture(params=[errno.ENOLCK, errno.EOPNOTSUPP])
def store(request, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", refuse)
    return Store(tmp_path / "s.zarr")


def assert_kept_out(store, said="another run is writing"):
    assert store.is_running()
    with pytest.raises(ridgedist.InputError, match=said):
        ridgedist.simulate(STUDY, store.path)


def leave_owner(store, host, pid):
    file = store.path.with_name(".s.zarr.owner")
    file.write_bytes(lock.msgspec.json.encode(lock._Owner(host, pid, lock._start_time(pid), has_flock=False)))
    return file


def test_a_second_run_is_kept_out(store):
    with Store(store.path).locked():
        assert_kept_out(store)
    assert not store.is_running()
    assert ridgedist.simulate(STUDY, store.path).complete


def test_a_killed_run_on_this_host_frees_the_store_at_once(store):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        os.utime(leave_owner(store, lock.socket.gethostname(), other.pid), (0, 0))
        assert_kept_out(store, f"process {other.pid}")
        other.kill()
    assert ridgedist.simulate(STUDY, store.path).complete


def test_the_lock_of_another_host_lapses(store):
    file = leave_owner(store, "elsewhere", os.getpid())
    assert_kept_out(store, "on 'elsewhere'.*lapses")
    os.utime(file, (time.time() - 121,) * 2)
    assert ridgedist.simulate(STUDY, store.path).complete


def test_a_run_keeps_its_lock_fresh_and_stops_writing_if_it_is_taken(store, monkeypatch):
    monkeypatch.setattr(lock, "_TOUCH_SECONDS", 0.01)
    file = store.path.with_name(".s.zarr.owner")
    with store.locked():
        os.utime(file, (0, 0))
        deadline = time.monotonic() + 20
        while not file.stat().st_mtime and time.monotonic() < deadline:
            time.sleep(0.01)
        assert file.stat().st_mtime
        leave_owner(store, "elsewhere", os.getpid())
        with pytest.raises(ridgedist.RunError, match="taken this store over"):
            store.checkpoint([])
    assert file.exists()
