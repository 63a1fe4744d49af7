"""`ridgedist run`."""

from pathlib import Path
from typing import Any

import click

from ridgedist.cli import running

_PATH = click.Path(path_type=Path)


@click.command("run", short_help="Run a study, or resume or grow it.")
@click.argument("experiment", type=_PATH)
@click.option("--out", type=_PATH, help="The store.  [default: the file's name with .zarr, here]")
@running.options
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
    with running.exit_when_stopped():
        click.echo(_run(experiment, out or Path(f"{experiment.stem}.zarr"), **options))


def _run(
    file: Path, out: Path, replications: int | None, overwrite: bool, prune: bool, dry_run: bool, **place: Any
) -> str:
    from ridgedist.experiment.load import Experiment

    study = Experiment.load(file, replications)

    from ridgedist.execution.schedulers import choose_scheduler
    from ridgedist.execution.simulate import run_study

    if dry_run:
        from ridgedist.execution.rehearsal import rehearse

        return rehearse(study, running.placement(**place), out, overwrite, prune)
    results = run_study(study, choose_scheduler(running.placement(**place)), out, overwrite, prune)

    from ridgedist.report.summary import after_run

    return after_run(results, str(out), str(file))
