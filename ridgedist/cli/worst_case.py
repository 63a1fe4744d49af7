"""`ridgedist worst-case`."""

from pathlib import Path
from typing import Any

import click

from ridgedist.cli import running


@click.command("worst-case", short_help="Find where each estimator does worst against the baseline.")
@click.argument("experiment", type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), help="The folder.  [default: NAME-worst-case, here]")
@click.option(
    "--signal-to-noise",
    type=(float, float),
    metavar="LOW HIGH",
    help="The range of ratios to try.  [default: 0.01 1000, or 0.01 10 in a family]",
)
@running.options
def command(
    experiment: Path,
    out: Path | None,
    signal_to_noise: tuple[float, float] | None,
    overwrite: bool,
    prune: bool,
    replications: int | None,
    **place: Any,
) -> None:
    """Find where each estimator of the study in EXPERIMENT does worst against the baseline.

    For each model, n and rho, it turns beta along each eigenvector of X'X and mixtures of them, and varies the
    signal-to-noise ratio. The search has a fifth of the study's replications. Each worst point is then simulated
    again on fresh draws, with ten times the study's. The same command resumes a run that was stopped.

    \b
      ridgedist worst-case study.toml
      ridgedist plot study-worst-case -o worst.pdf
      ridgedist table study-worst-case -o worst.tex
    """
    from ridgedist.errors import at
    from ridgedist.report.worst import after_search
    from ridgedist.worstcase.run import load_study, run_search
    from ridgedist.worstcase.studies import plan_search

    out = out or Path(f"{experiment.stem}-worst-case")
    with running.exit_when_stopped():
        study = load_study(experiment, replications)
        with at(experiment):
            search = plan_search(study, signal_to_noise)
        found = run_search(search, running.placement(**place), out, overwrite, prune)
    click.echo(after_search(found, str(out)))
