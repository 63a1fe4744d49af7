"""`ridgedist check`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from ridgedist.experiment.load import Experiment


@click.command("check")
@click.argument("experiment", type=click.Path(path_type=Path))
@click.option("--replications", type=float, metavar="N", help="In place of the file's own.")
def command(experiment: Path, replications: int | None) -> None:
    """Validate a study, estimate its time and audit its estimators.

    The audit tries each estimator on sample data. Can its k be negative or undefined? Does its fit depend on
    the signs of the eigenvectors, or on the units of X or y? Is it a catalogue entry under another name?
    What it finds is advice: a valid study exits with 0.
    """
    from ridgedist.experiment.load import Experiment

    study = Experiment.load(experiment, replications)

    from ridgedist.estimators.audit import audit_estimators
    from ridgedist.report.escape import plain

    def show(text: str) -> None:
        click.echo("\n".join(map(plain, text.split("\n"))))

    click.echo(plain(f"{experiment} is valid."))
    show(_scope(study))
    show(f"{_time(study)}\n")
    show(str(audit_estimators(study.estimators, [(design.rows, design.p) for design, _ in study.designs])))


def _scope(study: "Experiment") -> str:
    from ridgedist.estimators.findings import listed
    from ridgedist.wording import counted

    factors = [counted(len(study.models), "model"), *(f"{len(values)} {key}" for key, values in study.grid.items())]
    count = f"{study.replications:,} in each cell"
    if study.precision:
        count = f"until a precision of {study.precision:g} is reached, and at most {count}"
    rows = {
        "Cells": [f"{study.cells:,} ({' x '.join(factors)})"],
        "Models": list(study.models),
        "Estimators": [f"{len(study.estimators):,}: {study.estimators[0].name}"]
        + [each.name for each in study.estimators[1:]],
        "Baseline": [study.baseline],
        "Measures": ["mse", *study.measures],
        "Replications": [count],
    }
    return "\n".join(listed(items, f"{key:<14}") for key, items in rows.items())


def _time(study: "Experiment") -> str:
    from dask.system import cpu_count

    from ridgedist.execution.estimate import estimate
    from ridgedist.execution.progress import duration

    seconds, cores = max(estimate(study), 0.1), cpu_count()
    shared = f", or {duration(seconds / cores)} if {cores} cores share it evenly" * (cores > 1 and seconds > 2)
    return f"{'Time':<14}{'up to about' if study.precision else 'about'} {duration(seconds)} on one core{shared}"
