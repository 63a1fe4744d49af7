"""Dask's scheduler and worker, less their HTTP servers, which TLS does not cover and no setting turns off.

The names of `distributed` that starting a cluster needs, and that its manual leaves out, are all used here.
"""

from typing import Any

import dask.config
import distributed
from distributed.comm import get_address_host
from distributed.utils import get_ip

# Dask's own instruments, which cost a few percent of a core and which nobody sees without the dashboard.
MONITORING_OFF = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.system-monitor.gil.enabled": False,
}


class Scheduler(distributed.Scheduler):
    def __init__(self, **options: Any) -> None:
        with dask.config.set(MONITORING_OFF | {"distributed.scheduler.http.routes": []}):
            options["dashboard"] = False
            super().__init__(**options)

    def start_http_server(self, *_: Any, **__: Any) -> None:
        pass


class Worker(distributed.Worker):
    """It listens only on the network that leads to the scheduler."""

    def __init__(self, scheduler_ip: str, **options: Any) -> None:
        dask.config.set(MONITORING_OFF | {"distributed.worker.http.routes": []})  # it has the process to itself
        if not options.get("host") and not options.get("interface"):
            options["host"] = get_ip(get_address_host(scheduler_ip))
        options["dashboard"] = False
        super().__init__(scheduler_ip, **options)

    def start_http_server(self, *_: Any, **__: Any) -> None:
        pass


def worker_addresses(scheduler: distributed.Scheduler) -> dict[str, str]:
    """By the workers' names. It can be called from any thread."""
    return {str(name): address for name, address in scheduler.aliases.copy().items()}


def dashboard_port(scheduler: distributed.Scheduler) -> int:
    return scheduler.http_server.port
