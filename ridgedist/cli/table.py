"""`ridgedist table`."""

from pathlib import Path
from typing import Any

import click

from ridgedist.cli import selection


@click.command("table", short_help="Print a store's results as text, Markdown, LaTeX or CSV.")
@selection.store
@click.option(
    "-f",
    "--format",
    type=click.Choice(["text", "markdown", "latex", "csv"], case_sensitive=False),
    help="[default: by the ending of --out, else text]",
)
@click.option(
    "-m", "--measure", metavar="NAME", help=f"{selection.MEASURES}  [default: the study's criterion; in CSV, all]"
)
@selection.where
@selection.estimators
@click.option("--top", type=click.IntRange(1), metavar="N", help="Only the baseline and the N first in mean rank.")
@click.option("--summary", is_flag=True, help="Rank the estimators by mean rank, wins and worst ratio instead.")
@click.option(
    "--across",
    type=click.Choice(["estimators", "cells"]),
    help="What the columns are.  [default: estimators, if there are 12 at most]",
)
@selection.baseline
@click.option("--decimals", type=int, metavar="N", help="Digits after the point.  [default: to each value's error]")
@click.option("--errors/--no-errors", default=True, help="Whether to show the standard errors.")
@click.option("--caption", metavar="TEXT", help="In place of the title. It is plain text, not LaTeX.")
@click.option("--label", metavar="KEY", help="For LaTeX's \\ref, as in tab:mse.")
@click.option(
    "--long/--floats",
    default=None,
    help="One LaTeX longtable, or a float for each block.  [default: floats, unless there is a caption or label]",
)
@click.option("--width", type=click.IntRange(20), metavar="N", help="Cut tables wider than N characters into parts.")
@click.option("-o", "--out", type=click.Path(path_type=Path), help="Write to this file.")
def command(store: Path, **options: Any) -> None:
    """Print a store's results, with standard errors and with the best of each cell marked.

    STORE is the folder that `ridgedist run` wrote; it may be unfinished. Each value is rounded to its Monte Carlo
    error, and notes under the table explain every mark. CSV has a row for each cell and estimator, with all digits.
    LaTeX needs the package booktabs, and a long table also longtable. STORE may be the folder of a worst case.

    \b
    ridgedist table study.zarr --where n=20,70 --estimators OLS,HKB
    ridgedist table study.zarr --baseline HKB --decimals 3 --caption "MSE over that of HKB" --out ratios.tex
    ridgedist table study.zarr --summary
    """
    from ridgedist.report.tables.table import table

    text = table(store, **options)
    click.echo(f"Wrote {options['out']}" if options["out"] else text, err=bool(options["out"]))
