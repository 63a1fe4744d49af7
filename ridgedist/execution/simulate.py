"""Run an experiment."""

import logging
import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import TYPE_CHECKING

import xarray as xr

from ridgedist.errors import InputError
from ridgedist.execution.checkpoints import Checkpoints
from ridgedist.execution.chunk import release_draws
from ridgedist.execution.driver import Driver
from ridgedist.execution.progress import Progress
from ridgedist.execution.schedulers import Placement, choose_scheduler
from ridgedist.execution.signals import Signals
from ridgedist.execution.work import Work
from ridgedist.experiment.load import Experiment, Source
from ridgedist.results.dataset import to_dataset
from ridgedist.results.growth import resume, with_stored_measures
from ridgedist.results.ledger import Ledger
from ridgedist.results.manifest import Manifest, describe
from ridgedist.results.store import Store, WriteError

if TYPE_CHECKING:
    from distributed import Client

    from ridgedist.execution.cluster.clusterfile import ClusterSource

log = logging.getLogger("ridgedist")


def simulate(
    experiment: Source,
    out: str | os.PathLike[str] | None = None,
    replications: int | None = None,
    workers: int | None = None,
    client: "Client | None" = None,
    overwrite: bool = False,
    cluster: "ClusterSource | None" = None,
    prune: bool = False,
    compute: bool = True,
) -> xr.Dataset:
    """Run a study, and return its results over (model, n, rho, sigma2, estimator).

    Args:
        experiment: the path of a TOML file, a dict with the same keys, or an Experiment.
        out: a Zarr store to write. If it exists, only what it lacks is computed.
        replications: in place of the experiment's own.
        workers: the most cores to use, here or on a cluster; by default, all.
        client: a `distributed.Client` to run on. Its cluster is left running.
        overwrite: recompute stored results whose model, estimator or seed has changed, rather than refuse.
        cluster: a cluster file's path, or a dict with the same keys, to run in batch jobs.
        prune: delete stored results that the experiment no longer asks for.
        compute: if false, run nothing, and return the results as Dask arrays. Computing a selection of them runs
            only those cells, on whatever Dask scheduler is active.
    """
    study = Experiment.load(experiment, replications)
    if not compute:
        from ridgedist.execution.lazy import lazy_dataset

        if out is not None or overwrite or prune:
            raise InputError(
                "compute=False reads and writes no store, so it takes no out, overwrite or prune. "
                "Leave those out, or leave out compute=False for a run that is saved as it goes"
            )
        if workers is not None or client is not None or cluster is not None:
            raise InputError(
                "compute=False runs nothing, so it takes no workers, client or cluster. "
                "Choose when you compute: .compute(num_workers=2), or .compute(scheduler=client)"
            )
        return lazy_dataset(study)
    return run_study(study, choose_scheduler(Placement(workers, client, cluster)), out, overwrite, prune)


def run_study(
    experiment: Experiment,
    schedule: Callable[[Work], None],
    out: str | os.PathLike[str] | None,
    overwrite: bool,
    prune: bool = False,
) -> xr.Dataset:
    asked, signals = describe(experiment), Signals()
    with ExitStack() as cleanup:
        cleanup.enter_context(signals.caught())
        cleanup.callback(release_draws)
        if out is None:
            driver = Driver(experiment, Ledger())
            _drive(driver, schedule, signals)
            return to_dataset(asked, driver.ledger, complete=True)

        store = Store(out)
        cleanup.enter_context(store.locked())
        held = resume(store, asked, overwrite, prune)
        driver = Driver(with_stored_measures(experiment, held.ledger), held.ledger)
        _say_what_is_stored(store, driver, held.manifest, asked)
        checkpoints = Checkpoints(store, held, driver, signals)
        driver.watchers.append(checkpoints)
        try:
            _drive(driver, schedule, signals)
        except WriteError:
            raise
        except BaseException:
            if driver.done:
                checkpoints.publish()
                log.warning("%s holds the work so far. The same command resumes it.", store.name)
            raise
        stored = checkpoints.publish()
        signals.check()
        if _labels(held.manifest) == _labels(asked):
            return stored
        return replace(held, manifest=asked).dataset(complete=True)[0]


def _labels(manifest: Manifest) -> tuple:
    return list(manifest.models), manifest.grid, list(manifest.estimators), manifest.measures


def _say_what_is_stored(store: Store, driver: Driver, manifest: Manifest, asked: Manifest) -> None:
    most = driver.planner.most_stored
    if most:
        log.warning(
            "%s: %s.",
            store.name,
            "nothing is left to compute" if driver.finished else "computing only what it lacks",
        )
    if most > asked.replications:
        log.warning(f"It has up to {most:,} replications, not {asked.replications:,}. Results are at the stored count.")
    if any(len(held) > len(wanted) for held, wanted in zip(_parts(manifest), _parts(asked), strict=True)):
        log.warning("It also holds results that were not asked for this time. They are kept; --prune deletes them.")


def _parts(manifest: Manifest) -> tuple:
    return manifest.models, manifest.estimators, manifest.measures, *manifest.grid.values()


def _drive(driver: Driver, schedule: Callable[[Work], None], signals: Signals) -> None:
    with closing(Progress(driver)) as progress:
        driver.watchers += [progress, lambda _: signals.check()]
        if not driver.finished:
            schedule(driver)
