"""Run a study's worst case, and keep it in a folder."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import xarray as xr

from ridgedist.errors import InputError
from ridgedist.execution.schedulers import Placement, choose_scheduler
from ridgedist.execution.simulate import run_study
from ridgedist.experiment.load import Experiment, Source
from ridgedist.worstcase.folder import CONFIRMATION, SEARCH, write_summary
from ridgedist.worstcase.studies import Search, plan_confirmation, plan_search
from ridgedist.worstcase.summary import Surface, summarise, worst_points

if TYPE_CHECKING:
    from distributed import Client

    from ridgedist.execution.cluster.clusterfile import ClusterSource


def worst_case(
    experiment: Source,
    out: str | os.PathLike[str] | None = None,
    replications: int | None = None,
    workers: int | None = None,
    client: "Client | None" = None,
    overwrite: bool = False,
    cluster: "ClusterSource | None" = None,
    prune: bool = False,
    signal_to_noise: Sequence[float] | None = None,
) -> xr.Dataset:
    """Vary the direction and size of beta, and give each estimator's `worst_ratio` over (model, n, rho, estimator).

    Args:
        experiment: the path of a TOML file, a dict with the same keys, or an Experiment.
        out: a folder for the stores. If it exists, only what it lacks is computed.
        replications: in place of the experiment's own. The search has a fifth, and its confirmation ten times as many.
        signal_to_noise: the least and the greatest ratio to try. By default 0.01 and 1,000, or 10 in a family.

    The other arguments are those of `simulate`.
    """
    search = plan_search(load_study(experiment, replications), signal_to_noise)
    return run_search(search, Placement(workers, client, cluster), out, overwrite, prune)


def load_study(experiment: Source, replications: int | None) -> Experiment:
    is_folder = isinstance(experiment, str | os.PathLike) and Path(experiment).expanduser().is_dir()
    if is_folder or isinstance(experiment, xr.Dataset):
        given = f"{experiment} is a folder" if is_folder else "these are results"
        raise InputError(f"{given}, and a worst case makes its own simulations. Give the study's .toml file")
    return Experiment.load(experiment, replications)


def run_search(
    search: Search, placement: Placement, out: str | os.PathLike[str] | None, overwrite: bool, prune: bool
) -> xr.Dataset:
    schedule = choose_scheduler(placement)
    folder = None if out is None else Path(out).expanduser()
    if folder and folder.exists() and (not folder.is_dir() or (folder / ".zgroup").exists()):
        raise InputError(f"{out} is a file or a study's store. Give the worst case a folder of its own")

    def run(experiment: Experiment, store: str) -> xr.Dataset:
        return run_study(experiment, schedule, folder and folder / store, overwrite, prune)

    searched = Surface(search, run(search.experiment, SEARCH), search.search_oracles)
    confirmation = plan_confirmation(search, worst_points(searched))
    confirmed = Surface(search, run(confirmation, CONFIRMATION), search.oracles, is_confirmation=True)
    summary = summarise(searched, confirmed)
    if folder:
        write_summary(folder, summary)
    return summary
