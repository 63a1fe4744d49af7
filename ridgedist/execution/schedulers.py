"""Choose where a run's tasks go. `distributed` is slow to import, so only the choices that need it do."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from dask.system import cpu_count
from msgspec import Meta

from ridgedist.errors import InputError, at
from ridgedist.execution.local import run_locally
from ridgedist.execution.work import Work
from ridgedist.experiment.keys import convert, plain

if TYPE_CHECKING:
    from distributed import Client

    from ridgedist.execution.cluster.clusterfile import Cluster, ClusterSource

MAX_LOCAL_WORKERS = 1024


@dataclass(frozen=True)
class Placement:
    """Where to run, as the user gave it. With nothing given, on every core of this machine."""

    workers: int | None = None  # the most cores to use, wherever they are
    client: "Client | None" = None
    cluster: "ClusterSource | None" = None
    scheduler: str | None = None
    scheduler_file: Path | None = None
    tls: tuple[Path | None, Path | None, Path | None] = (None, None, None)  # the CA, the certificate and the key
    dashboard: bool = False

    def checked(self) -> "Placement":
        places = ("client", "cluster", "scheduler", "scheduler_file")
        given = [name.replace("_", "-") for name in places if getattr(self, name) is not None]
        if len(given) > 1:
            raise InputError(f"{' and '.join(given)} each say where to run. Give one of them")
        if any(self.tls) and not self.has_scheduler:
            raise InputError("TLS files go with --scheduler or --scheduler-file. --cluster makes keys of its own")
        if self.dashboard and not self.has_scheduler and not find_spec("bokeh"):
            raise InputError("--dashboard needs Bokeh. Install it with: pip install 'bokeh>=3.1'")
        if self.workers is None:
            return self
        with at("workers"):
            workers = convert(plain(self.workers), Annotated[int, Meta(ge=1)], "a whole number, 1 or more")
            if workers > MAX_LOCAL_WORKERS and workers > cpu_count() and not given:
                raise InputError(
                    f"this machine has {cpu_count()} cores. For {workers:,}, give --cluster or --scheduler"
                )
        return replace(self, workers=workers)

    @property
    def has_scheduler(self) -> bool:
        return self.scheduler is not None or self.scheduler_file is not None

    def batch_cluster(self) -> "Cluster":
        from ridgedist.execution.cluster.clusterfile import MAX_JOBS, read_cluster

        assert self.cluster is not None
        cluster = read_cluster(self.cluster)
        if not self.workers:
            return cluster
        cores = min(cluster.cores, self.workers)
        return replace(cluster, cores=cores, jobs=min(self.workers // cores, MAX_JOBS))


def choose_scheduler(placement: Placement) -> Callable[[Work], None]:
    """Check the choice now. Nothing is started or connected to until there is work."""
    placement = placement.checked()
    workers, dashboard = placement.workers, placement.dashboard
    if placement.client is not None:
        from ridgedist.execution.cluster.connect import check_client
        from ridgedist.execution.cluster.feed import run_on_client

        check_client(placement.client)
        return partial(run_on_client, client=placement.client, most=workers)
    if placement.has_scheduler:
        from ridgedist.execution.cluster import connect

        security = connect.credentials(*placement.tls)
        file = placement.scheduler_file
        address = connect.full_address(
            connect.read_scheduler_file(file) if file else placement.scheduler or "", security
        )
        return partial(connect.run_on_scheduler, address=address, security=security, most=workers, dashboard=dashboard)
    if placement.cluster is not None:
        cluster = placement.batch_cluster()

        from ridgedist.execution.cluster.launch import run_on_jobs

        return partial(run_on_jobs, cluster=cluster, dashboard=dashboard)
    if dashboard:
        from ridgedist.execution.cluster.launch import run_with_dashboard

        return partial(run_with_dashboard, workers=workers or cpu_count())
    return partial(run_locally, workers=workers or cpu_count())
