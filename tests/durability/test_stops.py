"""However the driver is stopped, the store is true and the same command finishes it with the same bits."""

import multiprocessing
import os
import random
import resource
import signal
import time

import pytest
import xarray as xr

import ridgedist
from ridgedist.execution import checkpoints
from ridgedist.results.status import status
from ridgedist.results.store import Store
from tests.assertions import assert_equal_results
from tests.cluster import rules
from tests.cluster.site import REPLICATIONS, assert_same_bits, assert_true, eventually, study, unbroken
from tests.durability.hurried import keep_saving


def test_kill_9_at_20_random_moments(site):
    """The driver saves without a pause here, so that most kills land in the middle of a write."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.durability.warm"])
    moments, saved = random.Random(1), [0]
    (site.folder / "slow").write_text("2e-5")
    long = study(replications=10**6)
    for _ in range(20):
        driver = context.Process(target=keep_saving, args=(long, site.folder, site.store))
        driver.start()
        try:
            eventually(lambda: site.saved() > saved[-1])
            time.sleep(moments.uniform(0, 0.3))
        finally:
            driver.kill()
            driver.join()
        assert driver.exitcode == -signal.SIGKILL
        assert_true(site.store if site.store.exists() else Store(site.store).old)
        saved.append(site.saved())
        assert saved[-1] > saved[-2]
    assert_same_bits(ridgedist.simulate(long, site.store), 10**6)
    assert [path.name for path in site.folder.glob(".study*")] in ([], [".study.zarr.lock"])


def test_a_live_run_shows_its_status_keeps_others_out_and_loses_seconds_to_a_kill(site):
    site.set("slow")
    driver = site.run("--workers", 1)
    site.saves_more()
    assert "unfinished, and a run is writing it" in status(site.store)
    with pytest.raises(ridgedist.InputError, match=r"another run is writing this store.*--out"):
        ridgedist.simulate(study(), site.store)

    # Work is counted in the seconds that the estimator has slept, which a busy machine does not stretch.
    eventually(lambda: sum(size for _, size in site.batches()) * rules.SLOW_SECONDS > 7)
    driver.kill()
    driver.wait()
    sizes = [size for _, size in site.batches()]
    assert (sum(sizes) - site.saved()) * rules.SLOW_SECONDS <= 5
    assert not xr.open_zarr(site.store).attrs["complete"]
    assert_true(site.store)
    assert status(site.store).splitlines()[:3] == [
        f"{site.store}: unfinished, and no run is writing it. The same command resumes it.",
        "Cells:         0 of 2 done",
        f"Replications:  {site.saved():,} of 600,000 over all cells",
    ]

    site.clear("slow")
    missing = 2 * REPLICATIONS - site.saved()
    assert "computing only what it lacks" in site.run().ends()
    assert sum(size for _, size in site.batches()[len(sizes) :]) == pytest.approx(missing, abs=128)  # whole lanes
    assert_same_bits(ridgedist.load(site.store))
    assert ": complete.\nCells:         2 of 2 done" in status(site.store)


@pytest.mark.parametrize(("number", "workers"), [(signal.SIGINT, 2), (signal.SIGTERM, 1), (signal.SIGHUP, 2)])
def test_a_signal_saves_and_exits_without_waiting_for_tasks(site, number, workers):
    site.set("slow")
    # Under nohup, or in a script's background, the signal is ignored, and the driver would inherit that.
    usual = signal.signal(number, signal.SIG_DFL)
    try:
        driver = site.run("--workers", workers)
    finally:
        signal.signal(number, usual)
    eventually(lambda: len(site.batches()) > workers)
    site.set("hold")
    eventually(lambda: len(site.batches("begun")) > len(site.batches()))
    driver.send_signal(number)
    driver.send_signal(number)
    assert "study.zarr holds the work so far. The same command resumes it." in driver.ends(128 + number)
    assert site.saved()
    assert_true(site.store)
    assert_same_bits(ridgedist.simulate(study(), site.store))


def test_a_signal_waits_until_the_store_is_written(tmp_path, monkeypatch):
    write = xr.Dataset.to_zarr

    def interrupted(*args, **options):
        os.kill(os.getpid(), signal.SIGTERM)
        return write(*args, **options)

    monkeypatch.setattr(xr.Dataset, "to_zarr", interrupted)
    with pytest.raises(KeyboardInterrupt):
        ridgedist.simulate(study(), tmp_path / "s.zarr", replications=100)
    assert_same_bits(ridgedist.load(tmp_path / "s.zarr"), 100)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_a_full_disk_ends_the_run_and_leaves_the_last_good_store(site):
    """A limit on the size of files fails a write part of the way through, as a full disk does."""
    site.set("slow")
    driver = site.run(PYTHONDONTWRITEBYTECODE="1")  # or the limit could cut short a .pyc that later runs load
    site.saves_more()
    saved, room = site.saved(), (site.store / "state" / "journal").stat().st_size + 100
    site.clear("ended")  # or the estimator's own notes could meet the limit
    site.clear("begun")
    driver.rlimit(resource.RLIMIT_FSIZE, (room, room))
    said = driver.ends(1)
    assert "study.zarr: cannot write (File too large)" in said and "make room" in said
    assert site.saved() >= saved
    assert_true(site.store)
    assert_same_bits(ridgedist.simulate(study(), site.store))


def test_a_store_that_cannot_be_replaced_keeps_its_results_and_the_new_work(tmp_path, monkeypatch):
    store, write = tmp_path / "s.zarr", xr.Dataset.to_zarr

    def no_room_once_complete(results, *args, **options):
        write(results, *args, **options)
        if results.attrs["complete"]:
            raise OSError(28, "No space left on device")

    ridgedist.simulate(study(), store, replications=100)
    monkeypatch.setattr(xr.Dataset, "to_zarr", no_room_once_complete)
    with pytest.raises(ridgedist.RunError, match="No space left on device"):
        ridgedist.simulate(study(), store, replications=200)
    assert_same_bits(ridgedist.load(store), 100)

    monkeypatch.setattr(checkpoints, "_CHECKPOINT_SECONDS", 0)
    with pytest.raises(ridgedist.RunError, match="No space left on device"):
        ridgedist.simulate(study(), tmp_path / "long.zarr", replications=5000)
    assert_equal_results(ridgedist.load(tmp_path / "long.zarr"), unbroken(5000))
    assert not list(tmp_path.glob("*.new"))
