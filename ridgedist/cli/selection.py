"""The argument and options that the commands on a store share."""

from pathlib import Path

import click

MEASURES = "mse, ratio (to the baseline), k_mean, or one that the experiment's `measures` added."

store = click.argument("store", type=click.Path(path_type=Path))
where = click.option(
    "-w",
    "--where",
    multiple=True,
    metavar="KEY=VALUES",
    help="Only these cells, as in n=10,20 or p=6. It may be repeated.",
)
estimators = click.option(
    "-e",
    "--estimators",
    multiple=True,
    metavar="NAMES",
    help="Only these estimators, and in this order, as in OLS,HKB.",
)
baseline = click.option("--baseline", metavar="NAME", help="Show ratios of MSEs to this estimator's.")
