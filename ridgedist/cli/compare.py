"""`ridgedist compare`."""

from pathlib import Path
from typing import Any

import click

from ridgedist.cli import selection


@click.command("compare", short_help="Set a published table against a store.")
@selection.store
@click.argument("table", type=click.Path(path_type=Path))
@click.option("--replications", type=click.IntRange(1), metavar="N", help="The paper's count.  [default: the store's]")
@selection.where
@click.option("--all", "every", is_flag=True, help="List every value, and not just the worst 20. CSV always does.")
@click.option(
    "-f",
    "--format",
    type=click.Choice(["text", "markdown", "latex", "csv"], case_sensitive=False),
    default="text",
    show_default=True,
)
@click.option("--sheet", metavar="NAME", help="The sheet, if TABLE is a workbook.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The table's decimal mark, if that is in doubt.")
def command(store: Path, table: Path, every: bool, format: str, **options: Any) -> None:
    """Set a published TABLE of MSEs against a STORE, worst gap first.

    TABLE is a CSV or Excel file. It has a column for each factor (n, rho, sigma2, and model or a setting such
    as p), and either a column for each estimator or the two columns estimator and mse:

    \b
    p,n,rho,sigma2,OLS,HKB
    6,20,0.8,1,1.45,0.89

    A gap is given in percent, and in combined standard errors: ours times sqrt(1 + our replications / theirs).
    A value counts as within if its gap is at most 3 of those plus one unit of its last printed digit.
    Under a fixed X the paper drew another X, so the error is the spread over other draws of X, which are simulated.
    """
    from ridgedist.report.escape import plain
    from ridgedist.report.published.compare import gaps, gaps_table

    found = gaps(store, table, **options)
    click.echo(gaps_table(found, format, None if every else 20))
    if format == "csv":
        click.echo("\n".join(map(plain, [*found.attrs["notes"], found.attrs["summary"]])), err=True)
