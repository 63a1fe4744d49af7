"""Print the table of benchmarks: python -m tests.benchmarks [--quick] [WORD ...]

Each module's `cases(quick)` gives (name, ours, a baseline's name, that baseline, any further such pairs).
"""

from importlib import import_module

import click
from threadpoolctl import threadpool_limits

from tests.benchmarks.timing import Wall, seconds

GROUPS = ("simulation", "estimators", "iterative", "wide", "commands", "scaling", "fitting", "reporting")


def rows(group, quick, words=()):
    repeats = 1 if quick else 7
    for name, ours, *others in import_module(f"tests.benchmarks.{group}").cases(quick):
        if words and not any(word in name for word in words):
            continue
        with threadpool_limits(1):
            taken = seconds(ours, repeats)
            pairs = zip(others[::2], others[1::2], strict=True)
            ratios = [f"{label}: {seconds(run, repeats) / taken:,.1f}" for label, run in pairs if run]
        shown = f"{taken:.2f} s" if taken >= 1 else f"{taken * 1000:.3g} ms"
        yield f"| {name} | {shown}{' (wall)' * isinstance(ours, Wall)} | {'; '.join(ratios)} |"


@click.command()
@click.argument("words", nargs=-1)
@click.option("--group", "groups", multiple=True, type=click.Choice(GROUPS), default=GROUPS)
@click.option("--quick", is_flag=True, help="Tiny sizes, only to see that every case runs.")
def main(words, groups, quick):
    """Time every case, or those whose names hold one of the WORDS."""
    click.echo("| Case | ridgedist | Baseline: its time over ours |\n| --- | --- | --- |")
    for group in groups:
        click.echo(f"| **{group}** | | |")
        for row in rows(group, quick, words):
            click.echo(row)


if __name__ == "__main__":
    main()
