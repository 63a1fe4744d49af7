"""Start a cluster for one run, with keys of its own, and leave nothing of it behind."""

import logging
import socket
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import dask.config
import distributed
from distributed import Security, SpecCluster
from distributed.utils import get_ip_interface, silence_logging_cmgr

from ridgedist.errors import InputError
from ridgedist.execution.cluster import servers
from ridgedist.execution.cluster.batch import Batch, check_installed
from ridgedist.execution.cluster.clusterfile import Cluster
from ridgedist.execution.cluster.connect import connected
from ridgedist.execution.cluster.feed import run_on_client
from ridgedist.execution.cluster.jobs import Jobs
from ridgedist.execution.cluster.keys import CERTIFICATE, KEY, temporary_security
from ridgedist.execution.cluster.script import configured, make_script, shared_folder
from ridgedist.execution.work import Work

log = logging.getLogger("ridgedist")

LOOPBACK = "127.0.0.1"
_DASHBOARD = f"{LOOPBACK}:8787"
_PREFIX = ".ridgedist-"
_SILENT_WORKER_SECONDS = 120


def run_on_jobs(work: Work, cluster: Cluster, dashboard: bool) -> None:
    check_installed(cluster)
    security = temporary_security()
    with ExitStack() as cleanup:
        cleanup.enter_context(_quiet())
        scheduler = cleanup.enter_context(_scheduler(_host(cluster), _port(cluster), security, dashboard, {}))
        folder = Path(cleanup.enter_context(_keys(cluster, security)))
        batch = cleanup.enter_context(closing(Batch(cluster, scheduler.address, folder)))
        client = cleanup.enter_context(connected(scheduler.address, security))
        jobs = cleanup.enter_context(closing(Jobs(cluster, batch, lambda: servers.worker_addresses(scheduler))))
        run_on_client(work, client, watch=lambda: jobs.watch(work.seconds_left))


def run_with_dashboard(work: Work, workers: int) -> None:
    """Only a distributed scheduler has a dashboard, so start one on this machine."""
    security = temporary_security()
    options = {"worker_class": servers.Worker, "nthreads": 1, "memory_limit": 0, "silence_logs": logging.CRITICAL}
    worker = {"cls": distributed.Nanny, "options": options | {"host": LOOPBACK, "security": security}}
    with (
        _quiet(),
        _scheduler(LOOPBACK, 0, security, True, dict.fromkeys(range(workers), worker)) as scheduler,
        connected(scheduler.address, security) as client,
    ):
        run_on_client(work, client)


def job_script(cluster: Cluster) -> str:
    """As it would be submitted, but for the port and the folder's name."""
    address = f"tls://{_host(cluster)}:{_port(cluster) or 'PORT'}"
    return str(make_script(cluster, address, shared_folder(cluster) / f"{_PREFIX}XXXXXXXX", "job1"))


def _host(cluster: Cluster) -> str:
    """Left alone, Dask would listen on every network, and look for its address by aiming at a public one."""
    if cluster.host or not (interface := configured(cluster, "interface")):
        return cluster.host or socket.gethostname()
    try:
        return get_ip_interface(interface)
    except ValueError as error:
        raise InputError(f"interface: {error}") from None


def _port(cluster: Cluster) -> int:
    options = dask.config.get(f"jobqueue.{cluster.system}.scheduler-options", None) or {}
    return cluster.port or int(options.get("port") or 0)


@contextmanager
def _scheduler(
    host: str, port: int, security: Security, dashboard: bool, workers: dict
) -> Iterator[distributed.Scheduler]:
    options: dict[str, Any] = {"protocol": "tls", "security": security, "worker_ttl": _SILENT_WORKER_SECONDS}
    try:
        address = socket.gethostbyname(host)
        if address == "0.0.0.0":
            raise InputError(f"host: jobs cannot connect to {host}. Give one of this machine's own names or addresses")
        socket.create_server((address, port)).close()
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"the scheduler cannot listen on {host}, port {port} ({error}). In the cluster file, "
            "set host or interface to one of this machine's, and port to a free one"
        ) from None
    options |= {"host": address, "port": port}
    if dashboard:
        options |= {"dashboard": True, "dashboard_address": _DASHBOARD}
    kind = distributed.Scheduler if dashboard else servers.Scheduler
    started = SpecCluster(workers, {"cls": kind, "options": options}, security=security)
    try:
        if dashboard:
            log.warning("Dashboard: http://%s:%d/status", LOOPBACK, servers.dashboard_port(started.scheduler))
        yield started.scheduler
    finally:
        with suppress(OSError):
            started.close(timeout=2)


@contextmanager
def _keys(cluster: Cluster, security: Security) -> Iterator[str]:
    """A folder that only this user can read. Job scripts are no place for keys: many systems show them to all."""
    parent = shared_folder(cluster)
    with ExitStack() as cleanup:
        try:
            folder = cleanup.enter_context(
                tempfile.TemporaryDirectory(prefix=_PREFIX, dir=parent, ignore_cleanup_errors=True)
            )
            keys = security.get_tls_config_for_role("worker")
            for name, text in ((CERTIFICATE, keys["cert"]), (KEY, keys["key"])):
                Path(folder, name).touch(0o600)
                Path(folder, name).write_text(text)
        except OSError as error:
            raise InputError(
                f"cannot write the run's keys in {parent} ({error.strerror}). "
                "Set shared_temp_directory in the cluster file to a folder that the nodes see too"
            ) from None
        yield folder


@contextmanager
def _quiet() -> Iterator[None]:
    """Jobs come and go, which Dask logs as errors. The dashboard gets no proxy to the workers' machines."""
    routes = "distributed.scheduler.http.routes"
    kept = [route for route in dask.config.get(routes) if not route.endswith(".proxy")]
    with silence_logging_cmgr(logging.CRITICAL + 1), dask.config.set({routes: kept}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Port 8787 is already in use")
        yield
