"""`ridgedist plot`."""

from pathlib import Path
from typing import Any

import click

from ridgedist.cli import selection


@click.command("plot")
@selection.store
@click.option(
    "-o",
    "--out",
    type=click.Path(path_type=Path),
    help="A .pdf, .svg or .png file.  [default: NAME-KIND.pdf, here]",
)
@click.option(
    "--kind",
    type=click.Choice(["lines", "nested", "winners"], case_sensitive=False),
    default="lines",
    show_default=True,
    help="Lines with error bands, a nested-loop plot of every cell, or a map of each cell's best.",
)
@click.option(
    "-x",
    "--x",
    metavar="FACTOR",
    help="For lines: n, rho, sigma2, model, a setting such as p, or k.  [default: the first of k, rho, n that varies]",
)
@click.option("-m", "--measure", metavar="NAME", help=f"{selection.MEASURES}  [default: the study's criterion]")
@selection.where
@selection.estimators
@selection.baseline
@click.option("--dpi", type=int, default=300, show_default=True, metavar="N", help="Dots per inch of a PNG.")
def command(store: Path, out: Path | None, kind: str, **options: Any) -> None:
    """Plot a store's results.

    Lines have a panel for each combination of the other factors; beyond 36 panels, some factors are held at a
    middle value. Of more than 8 estimators, the baseline and the first 7 in rank are named, and the others are
    grey. A plot against k needs a family such as k = [0, 0.1, 1] in the experiment. STORE may
    also be the folder of a worst case, which has one figure.

    \b
    ridgedist plot study.zarr -x n --where sigma2=1 -o mse.pdf
    ridgedist plot study.zarr --kind winners -o winners.png
    """
    from ridgedist.report.plots.plot import plot

    out = out or Path(f"{store.resolve().stem}-{kind}.pdf")
    plot(store, kind, out=out, **options)
    click.echo(f"Wrote {out}", err=True)
