"""`ridgedist report`."""

from pathlib import Path
from typing import Any

import click

from ridgedist.cli import selection


@click.command("report", short_help="Write one HTML file with findings, plots and tables.")
@selection.store
@click.option("-o", "--out", type=click.Path(path_type=Path), help="The file.  [default: NAME.html, here]")
@click.option("--title", help="[default: the store's name]")
@click.option("--worst-case", type=click.Path(path_type=Path), metavar="FOLDER", help="Include this worst case.")
@selection.baseline
@selection.where
@selection.estimators
def command(store: Path, out: Path | None, **options: Any) -> None:
    """Write one HTML file with a store's findings, plots, tables, formulas and methods.

    It needs no other file and no network, so it can be mailed as it is.

    \b
    ridgedist report study.zarr -o report.html --title "Ridge rules at n = 20" --where n=20
    """
    from ridgedist.report.page.html import html

    out = out or Path(f"{store.resolve().stem}.html")
    html(store, out, **options)
    click.echo(f"Wrote {out}", err=True)
