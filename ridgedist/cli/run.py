"""`ridgedist run`."""

import os
import signal
from pathlib import Path
from typing import Any

import click

_PATH = click.Path(path_type=Path)


@click.command("run", short_help="Run a study, or resume or grow it.")
@click.argument("experiment", type=_PATH)
@click.option("--out", type=_PATH, help="The store.  [default: the file's name with .zarr, here]")
@click.option("--overwrite", is_flag=True, help="Recompute stored results whose definition has changed.")
@click.option("--prune", is_flag=True, help="Delete stored results that the file no longer asks for.")
@click.option("--replications", type=float, metavar="N", help="In place of the file's own.")
@click.option("--workers", type=click.IntRange(1), metavar="N", help="The most cores to use.  [default: all]")
@click.option("--cluster", type=_PATH, metavar="FILE", help="Run in batch jobs. `ridgedist init slurm` writes a FILE.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on a Dask scheduler of yours, whose workers have ridgedist.")
@click.option("--scheduler-file", type=_PATH, metavar="FILE", help="The same, by `dask scheduler`'s --scheduler-file.")
@click.option("--tls-ca-file", type=_PATH, metavar="FILE", help="That scheduler's certificate authority, as PEM.")
@click.option("--tls-cert", type=_PATH, metavar="FILE", help="Your certificate for that scheduler.")
@click.option("--tls-key", type=_PATH, metavar="FILE", help="Its key, unless that is in the same file.")
@click.option("--dashboard", is_flag=True, help="Serve Dask's dashboard on 127.0.0.1, open to this machine's users.")
@click.option("--dry-run", is_flag=True, help="Only print the job script, the CPU time and what would be deleted.")
def command(experiment: Path, out: Path | None, **options: Any) -> None:
    """Run the study in the TOML file EXPERIMENT, print its results and store them.

    Work is saved every few seconds, and on Ctrl-C. The same command resumes a run that was stopped, and
    computes only what an edit has added. The results do not depend on where it runs.

    \b
      ridgedist run study.toml                              on this machine
      ridgedist run study.toml --cluster slurm.toml         in batch jobs
      ridgedist run study.toml --scheduler tcp://host:8786  on your Dask cluster

    It exits with 2 for bad input, 1 if the run fails, and 128 plus the number of a signal that stops it.
    """
    tls = tuple(options.pop(name) for name in ("tls_ca_file", "tls_cert", "tls_key"))
    try:
        click.echo(_run(experiment, out or Path(f"{experiment.stem}.zarr"), tls=tls, **options))
    except KeyboardInterrupt as stop:
        # The work is saved. A normal exit would wait for the kernels that are still running.
        os._exit(128 + next(iter(stop.args), signal.SIGINT))


def _run(
    file: Path, out: Path, replications: int | None, overwrite: bool, prune: bool, dry_run: bool, **place: Any
) -> str:
    from ridgedist.experiment.load import Experiment

    study = Experiment.load(file, replications)

    from ridgedist.execution.schedulers import Placement, choose_scheduler
    from ridgedist.execution.simulate import run_study

    if dry_run:
        from ridgedist.execution.rehearsal import rehearse

        return rehearse(study, Placement(**place), out, overwrite, prune)
    results = run_study(study, choose_scheduler(Placement(**place)), out, overwrite, prune)

    from ridgedist.report.summary import after_run

    return after_run(results, str(out))
