"""Runs on this machine's cores."""

import sys
import threading

import psutil
import pytest

import ridgedist
from ridgedist.execution import chunk, local
from tests.cluster.site import HERE, assert_same_bits, eventually, is_gone

# The estimator sleeps, which leaves cores idle as the GIL does. The machine is given two, whatever it has.
IN_PROCESSES = """
import sys, ridgedist.cli, ridgedist.execution.local as local
local.cpu_count = lambda: 2
print("the script has begun", flush=True)
ridgedist.cli.main(["run", "study.toml", "--workers", "2"])
"""
WATCHED = """
import socket, sys
opened = []
sys.addaudithook(lambda event, args: event == "socket.__new__" and opened.append(args[1]))
from ridgedist.cli import main
main(["run", sys.argv[1]], standalone_mode=False)
assert set(opened) <= {socket.AF_UNIX}, opened  # asyncio, under Zarr, wakes itself through an unnamed pair
assert not {"distributed", "dask_jobqueue", "tornado"} & sys.modules.keys()
"""


def test_the_default_command_opens_no_network_socket_and_loads_nothing_for_clusters(site):
    said = site.start(sys.executable, "-c", WATCHED, HERE.parents[1] / "experiments" / "iguernane2016.toml").ends()
    assert "Stored in iguernane2016.zarr" in said


@pytest.mark.parametrize("workers", [1, 2, 5])
def test_tasks_start_in_the_order_that_they_were_taken(monkeypatch, workers):
    started, run = [], chunk.run_chunk

    def in_step(work):
        """Each waits for those well before it, so a task that started out of turn would wait for ever."""
        started.append(work.start)
        with turn:
            assert turn.wait_for(lambda: done >= set(range(0, work.start - (workers - 1) * block, block)), 10)
            done.add(work.start)
            turn.notify_all()
        return run(work)

    turn, done = threading.Condition(), set()
    study = {"estimators": ["OLS"], "grid": {"n": 9, "rho": 0, "sigma2": 1}, "models": {"m": {"p": 2}}}
    block = ridgedist.Experiment.load(study).designs[0][0].block
    monkeypatch.setattr(chunk, "run_chunk", in_step)
    monkeypatch.setattr(local, "TASK_SECONDS", 1e-9)
    monkeypatch.setattr(local, "cpu_count", lambda: 1)
    ridgedist.simulate(study, replications=70 * block, workers=workers)
    assert sorted(started) == list(range(0, 70 * block, block))


def test_processes_take_over_from_idle_threads_are_replaced_and_die_with_the_driver(site):
    (site.folder / "script.py").write_text(IN_PROCESSES)
    site.set("slow")
    driver = site.start(sys.executable, "script.py")
    eventually(lambda: len(site.pids() - {driver.pid}) == 2)
    psutil.Process(min(site.pids() - {driver.pid})).kill()
    eventually(lambda: len(site.pids() - {driver.pid}) == 4)  # the whole pool is replaced
    site.saves_more()
    children = [each for each in driver.children() if not is_gone(each)]
    assert not any(psutil.Process(each.pid).net_connections() for each in [driver, *children])
    assert driver.text().count("the script has begun") == 1

    site.set("hold")
    driver.kill()
    eventually(lambda: all(map(is_gone, children)))
    site.clear("hold")
    site.clear("slow")
    site.run().ends()
    assert_same_bits(ridgedist.load(site.store))
