"""Runs on a scheduler that the user has started."""

import shutil
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
import xarray as xr
from distributed import Security, get_task_stream

import ridgedist
from ridgedist.execution.cluster import client_calls, connect, feed
from ridgedist.execution.schedulers import Placement, choose_scheduler
from ridgedist.execution.simulate import run_study
from tests.cluster.daskcluster import NO_RIDGEDIST, DaskCluster, tasks_held
from tests.cluster.site import HERE, PATIENCE, assert_same_bits, assert_true, eventually, study

NOTEBOOK = """
import sys
import numpy as np, xarray as xr, ridgedist
from distributed import Client

POWER = 0.25

def spread(lam):
    return (lam.max(axis=0) / lam.min(axis=0)) ** POWER

def on_rows(X, y):
    return np.linalg.solve(X.T @ X + POWER * np.eye(3), X.T @ y)

define = {"one": {"function": lambda s: s.s2 * spread(s.lam)}, "two": {"function": on_rows}}
study = {"replications": 3000, "grid": {"n": 20, "rho": 0.9, "sigma2": 1}, "models": {"m": {"p": 3}}, "define": define}
with Client(sys.argv[1]) as client:
    remote = ridgedist.simulate(study, client=client)
xr.testing.assert_identical(remote, ridgedist.simulate(study))
print("replications:", int(remote.replications.min()))
"""


def run(site=None, **place):
    schedule = choose_scheduler(Placement(**place))
    return run_study(ridgedist.Experiment.load(study()), schedule, site and site.store, False)


def test_one_worker_and_three_give_the_embedded_bits_and_are_left_clean(site):
    cluster = DaskCluster(site)
    driver = site.run("--scheduler-file", cluster.file)
    driver.says("has no workers, so the run waits. Start some with: dask worker tcp://127.0.0.1")
    first = cluster.worker()
    assert "Stored in study.zarr" in driver.ends()
    assert_same_bits(ridgedist.load(site.store))
    assert site.pids() == {first.pid}

    others = cluster.worker(), cluster.worker()
    notebook = site.start(sys.executable, "-c", NOTEBOOK, cluster.address)
    with ThreadPoolExecutor() as thread, cluster.client() as client:
        assert "replications: 3000" in notebook.ends()
        site.set("hold")
        results = thread.submit(ridgedist.simulate, study(), client=client)
        eventually(lambda: site.pids("begun") == {first.pid, *(each.pid for each in others)})
        site.clear("hold")
        assert_same_bits(results.result())

        # Every kind of thing that a task carries: a file's rows, searches, measures, and a goal that moves.
        model = {"predictors": {"kind": "file", "path": HERE.parents[1] / "experiments" / "hald.csv"}}
        varied = {"estimators": ["GCV", "LOOCV"], "grid": {"sigma2": [1, 4]}, "models": {"m": model}, "precision": 0.02}
        xr.testing.assert_identical(ridgedist.simulate(varied, client=client, workers=2), ridgedist.simulate(varied))

        eventually(lambda: not tasks_held(client))
        assert client.submit(abs, -1).result() == 1
        assert len(client.nthreads()) == 3
    assert not any(cluster.elsewhere.iterdir())


def test_workers_that_freeze_or_are_killed_and_a_dead_scheduler_lose_nothing(site):
    cluster = DaskCluster(site)
    site.set("slow")
    site.set("hold")
    workers = [cluster.worker() for _ in range(3)]
    driver = site.run("--scheduler", cluster.address)
    eventually(lambda: len(site.pids("begun")) == 3)

    workers[0].suspend()  # under one of the first cell's first tasks
    site.clear("hold")
    eventually(lambda: site.saved() > 50_000)
    assert ridgedist.load(site.store).replications.sel(estimator="paced", n=12) > 50_000

    workers[0].kill()
    workers[1].kill()
    site.saves_more()
    cluster.scheduler.kill()
    said = driver.ends(1)
    assert "scheduler has stopped" in said and "Start it again" in said and "holds the work so far" in said
    assert_true(site.store)
    assert_same_bits(ridgedist.simulate(study(), site.store))


def test_a_task_outlives_more_workers_than_dask_allows_but_not_any_number(site, monkeypatch):
    cluster = DaskCluster(site, DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES="0")
    worker = cluster.worker(nanny=True)
    site.set("hold")
    driver = site.run("--scheduler", cluster.address, "--replications", 3000)
    (pid,) = eventually(lambda: site.pids("begun"))
    psutil.Process(pid).kill()
    site.clear("hold")
    driver.ends()
    assert_same_bits(ridgedist.load(site.store), 3000)

    site.set("crash")
    monkeypatch.setattr(feed, "MOST_LOSSES", 1)
    with pytest.raises(ridgedist.RunError, match=r"workers died.*crash in your own functions"):
        run(scheduler=cluster.address)
    assert worker.poll() is None


def test_tls_and_ctrl_c(site):
    files = {}
    for name in ("own", "other"):
        keys = Security.temporary().get_tls_config_for_role("client")
        files[name] = site.folder / f"{name}.pem"
        files[name].write_text(keys["cert"] + keys["key"])
    tls = "--tls-ca-file", files["own"], "--tls-cert", files["own"], "--tls-key", files["own"]
    cluster = DaskCluster(site, *tls)
    cluster.worker()
    site.set("slow")
    driver = site.run("--scheduler-file", cluster.file, *tls)

    with pytest.raises(ridgedist.InputError, match="needs TLS files"):
        run(scheduler=cluster.address)
    with pytest.raises(ridgedist.RunError, match="TLS files do not match"):
        run(scheduler=cluster.address, tls=(files["other"], files["other"], None))

    site.saves_more()
    driver.send_signal(signal.SIGINT)
    assert "The same command resumes it" in driver.ends(130)
    site.clear("slow")
    own = files["own"], files["own"], None
    with connect.connected(cluster.address, connect.credentials(*own)) as client:
        eventually(lambda: not tasks_held(client))
    assert_same_bits(run(site, scheduler=cluster.address.removeprefix("tls://"), tls=own))


def test_a_worker_with_other_code_or_none_is_named_and_gives_nothing(site):
    edited = site.folder / "edited" / "ridgedist"
    shutil.copytree(Path(ridgedist.__file__).parent, edited)
    moments = edited / "moments.py"
    moments.write_text(moments.read_text().replace("gap * share", "gap * share * 2"))
    other_generator = "--preload", "import numpy; numpy.random.SFC64 = numpy.random.PCG64"
    cases = [
        (NO_RIDGEDIST, {}, "cannot load ridgedist.*\nInstall the same"),
        (other_generator, {}, "has NumPy's generators.*\nInstall the same"),
        ((), {"PYTHONPATH": f"{HERE / 'guard'}:{edited.parent}"}, r"has ridgedist \S+ \(code.*\nInstall the same"),
    ]
    cluster = DaskCluster(site)
    for options, environment, message in cases:
        worker = cluster.worker(*options, **environment)
        with pytest.raises(ridgedist.RunError, match=message):
            run(site, scheduler_file=cluster.file)
        assert not site.saved()
        assert worker.poll() is None
        worker.kill()
        worker.wait()


def test_workers_that_differ_are_named_together_and_left_out_even_if_they_join_late(site):
    cluster = DaskCluster(site)
    other_generator = "--preload", "import numpy; numpy.random.SFC64 = numpy.random.PCG64"
    good, _, _ = cluster.worker("--name", "good"), cluster.worker(*NO_RIDGEDIST), cluster.worker(*other_generator)
    with cluster.client() as client:

        def others():
            return {address for address, each in client.scheduler_info(-1)["workers"].items() if each["name"] != "good"}

        client.wait_for_workers(3)
        site.set("slow")
        early, driver = others(), site.run("--scheduler", cluster.address, "--replications", 100_000)
        driver.says("The run leaves out 2 workers")
        assert all(address in driver.text() for address in early)
        assert "cannot load ridgedist" in driver.text() and "has NumPy's generators" in driver.text()
        site.set("hold")
        cluster.worker(*other_generator)
        driver.says("The run leaves out 1 worker")
        (late,) = others() - early
    site.clear("slow")
    site.clear("hold")
    said = driver.ends()
    assert late in said and said.count("Install the same ridgedist") == 2
    assert site.pids("begun") == {good.pid}
    assert_same_bits(ridgedist.load(site.store), 100_000)


def test_the_task_stream_names_the_cells_of_a_run_and_of_lazy_results(site):
    cluster = DaskCluster(site)
    cluster.worker("--nthreads", 2)
    long = study(define={}, replications=3_000_000)
    expected = ridgedist.simulate(long)
    with cluster.client() as client:
        client.wait_for_workers(1)
        # These lean on names that `distributed` does not document: Client.loop.asyncio_loop, and ncores_running.
        assert list(client_calls.running_workers(client).result(PATIENCE).values()) == [2]
        assert client_calls.scheduler_address(client) == cluster.address

        def names(stream):
            return {(key[0].split("-")[0], key[1]) for key in (each["key"] for each in stream.data) if len(key) > 3}

        with get_task_stream(client) as stream:
            xr.testing.assert_identical(ridgedist.simulate(long, client=client), expected)
        cells = [f"model=three, n={n}, rho=0.9, sigma2=1.0" for n in (12, 40)]
        assert names(stream) >= {(kind, cell) for kind in ("chunk", "merge") for cell in cells}

        with get_task_stream(client) as stream:
            selected = ridgedist.simulate(long, compute=False).sel(n=40).compute(scheduler=client)
        xr.testing.assert_identical(selected, expected.sel(n=40))
        assert {cell for kind, cell in names(stream) if kind in ("chunk", "merge")} == {cells[1]}


@pytest.mark.parametrize("is_listening", [False, True])
def test_no_scheduler_at_the_address(monkeypatch, is_listening):
    monkeypatch.setattr(connect, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if is_listening:
            held.listen()
        with pytest.raises(ridgedist.RunError, match=r"no Dask scheduler answered at tcp://127.0.0.1:.*is running"):
            run(scheduler=f"127.0.0.1:{held.getsockname()[1]}")


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ({"scheduler": "127.0.0.1"}, "expected an address such as"),
        ({"scheduler": "http://127.0.0.1:8787/status"}, "expected an address such as"),
        ({"scheduler": "inproc://127.0.0.1/1/1"}, "expected an address such as"),
        ({"scheduler": ""}, "expected an address such as"),
        ({"scheduler_file": HERE / "absent.json"}, "absent.json: no such scheduler file"),
        ({"scheduler_file": HERE / "rules.py"}, "holds no scheduler's address"),
        ({"scheduler_file": HERE}, "cannot read it"),
        ({"scheduler": "127.0.0.1:1", "cluster": "slurm.toml"}, "Give one of them"),
        ({"scheduler": "127.0.0.1:1", "tls": (HERE / "rules.py", None, None)}, "TLS needs both"),
        ({"scheduler": "127.0.0.1:1", "tls": (HERE / "rules.py", HERE / "rules.py", None)}, "cannot use the TLS"),
        ({"tls": (HERE, HERE, None)}, "TLS files go with --scheduler"),
        ({"client": "127.0.0.1:1"}, "expected a distributed.Client"),
        ({"workers": 0}, "workers: expected a whole number"),
        ({"workers": 10**6}, "give --cluster or --scheduler"),
    ],
)
def test_a_bad_choice_is_refused_before_anything_starts(monkeypatch, place, message):
    monkeypatch.setattr(connect, "_FILE_SECONDS", 0)
    with pytest.raises(ridgedist.InputError, match=message):
        choose_scheduler(Placement(**place))
