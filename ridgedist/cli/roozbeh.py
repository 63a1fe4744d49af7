"""`ridgedist roozbeh`."""

import click


@click.command("roozbeh")
@click.option("--seed", type=click.IntRange(0), metavar="N", help="Of the data.  [default: roozbeh.toml's]")
@click.option("--order", type=int, default=3, show_default=True, metavar="M", help="Of the differencing.")
@click.option("--format", type=click.Choice(["text", "markdown", "latex", "csv"]), default="text")
def command(seed: int | None, order: int, format: str) -> None:
    """Print Roozbeh's Table 1, with the true risk.

    Like the printed table it shows one data set, drawn from the paper's design, so the last digits differ
    from the paper's. For the Monte Carlo study: ridgedist init roozbeh, then ridgedist run roozbeh.toml.
    """
    from ridgedist.report.tables.roozbeh import table_1

    click.echo(table_1(seed, order, format))
