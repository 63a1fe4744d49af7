"""`ridgedist check`."""

from pathlib import Path

import click


@click.command("check")
@click.argument("experiment", type=click.Path(path_type=Path))
@click.option("--replications", type=float, metavar="N", help="In place of the file's own.")
def command(experiment: Path, replications: int | None) -> None:
    """Validate a study, estimate its time and audit its estimators.

    The audit tries each estimator on sample data. Can its k be negative or undefined, or its factor unbounded?
    Does its fit depend on the signs of the eigenvectors, or on the units of X or y? Is it a catalogue entry under
    another name? What it finds is advice: a valid study exits with 0.
    """
    from ridgedist.report.check import check

    click.echo(check(experiment, replications))
