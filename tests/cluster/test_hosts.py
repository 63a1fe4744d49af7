"""A driver and two workers on three hosts, with TLS, whose links are cut in mid-run."""

import shlex
import sys
from contextlib import closing

import psutil
import pytest

import ridgedist
from ridgedist.execution.cluster.keys import temporary_security
from tests.cluster.hosts import NETWORK, Hosts
from tests.cluster.site import THREE_MODELS, assert_same_bits, eventually, listening
from tests.cluster.standin import StandIn

pytestmark = pytest.mark.system

DRIVER, WORKERS = 1, (2, 3)


@pytest.fixture
def hosts(site):
    """The study and its results are in a folder that `on_worker` hides."""
    site.use(THREE_MODELS, site.folder / "driver")
    (site.folder / "slow").write_text("3e-4")  # minutes of work, until the test clears it
    site.environment["TEST_NETWORK"] = NETWORK
    site.environment["DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP"] = "11s"  # the least that Dask takes, in place of 30 s
    with closing(Hosts()) as hosts:
        hosts.make()
        yield hosts


def on_worker(hosts, host, site):
    hide = 'cd / && mount -t tmpfs none "$0" && exec "$@"'  # the mount is seen by this command alone
    return *hosts.on(host), "sh", "-c", hide, str(site.store.parent), sys.executable


def works(site, hosts, host):
    """Wait until a worker that is now on the host ends a batch, and return its pid."""
    before = len(site.batches())
    return max(eventually(lambda: {pid for pid, _ in site.batches()[before:]} & hosts.pids(host)))


def test_jobs_that_lose_their_links_are_replaced_and_give_the_embedded_bits(site, hosts):
    queue = StandIn(site.folder / "system")
    path = queue.install("slurm")
    queue.set_new_jobs(runs=True)
    # The jobs' Python starts on whichever host is free.
    starts = [shlex.join(["flock", "-nE99", str(site.folder / str(h)), *on_worker(hosts, h, site)]) for h in WORKERS]
    tries = "".join(f'{start} "$@"; [ $? = 99 ] || exit\n' for start in starts)
    (site.folder / "python.sh").write_text(f"for _ in $(seq 600); do\n{tries}sleep 0.2; done\n")
    options = site.cluster(
        "slurm",
        jobs=2,
        host=f"{NETWORK}{DRIVER}",
        python=f"sh {site.folder}/python.sh",
        shared_temp_directory=str(site.folder),
        worker_extra_args=["--worker-port", "9000:9001"],
    )
    driver = site.run(*options, before=hosts.on(DRIVER), PATH=path)
    for host in WORKERS:
        assert listening(psutil.Process(works(site, hosts, host))) == [(f"{NETWORK}{host}", 9000)]

    for cut, lost in ((WORKERS[0], WORKERS[:1]), (DRIVER, WORKERS)):
        submitted = len(queue.jobs())
        hosts.cut(cut)
        eventually(lambda: len(queue.jobs()) >= submitted + len(lost) or driver.poll() is not None)  # noqa: B023
        if cut != DRIVER:
            site.saves_more()
        hosts.restore(cut)
        assert driver.poll() is None, driver.text()
        eventually(lambda: len(queue.live()) == 2)
        for host in lost:
            works(site, hosts, host)

    site.clear("slow")
    driver.ends()
    assert_same_bits(ridgedist.load(site.store), text=THREE_MODELS)
    eventually(lambda: not queue.live() and not list(site.folder.glob(".ridgedist-*")))


def test_a_driver_that_loses_its_scheduler_saves_and_resumes(site, hosts):
    keys = temporary_security().get_tls_config_for_role("client")
    (site.folder / "keys.pem").write_text(keys["key"] + keys["cert"])
    tls = [f"--tls-{kind}={site.folder}/keys.pem" for kind in ("ca-file", "cert", "key")]
    address = f"tls://{NETWORK}{WORKERS[0]}:8786"
    common = *tls, "--dashboard-address=127.0.0.1:0", "--no-dashboard"
    site.start(*on_worker(hosts, WORKERS[0], site), "-m", "dask", "scheduler", f"--host={address}", *common).says(
        address
    )
    for host in WORKERS:
        options = address, f"--host={NETWORK}{host}", "--nthreads=1", "--no-nanny"
        site.start(*on_worker(hosts, host, site), "-m", "dask", "worker", *options, *common)

    driver = site.run("--scheduler", address, *tls, before=hosts.on(DRIVER))
    for host in WORKERS:
        works(site, hosts, host)
    site.saves_more()
    hosts.cut(DRIVER)
    assert "run the same command" in driver.ends(1)
    assert site.saved()

    hosts.restore(DRIVER)
    site.clear("slow")
    assert "computing only what it lacks" in site.run("--scheduler", address, *tls, before=hosts.on(DRIVER)).ends()
    assert_same_bits(ridgedist.load(site.store), text=THREE_MODELS)
