"""`ridgedist init`."""

from pathlib import Path

import click

from ridgedist.templates import STARTER, shipped, write_template


@click.command("init", epilog="\b\nShipped files:\n" + "\n".join(f"  {name}" for name in shipped()))
@click.argument("file", type=click.Path(path_type=Path), default=STARTER)
@click.option("--from", "template", metavar="NAME", help="The shipped file to copy, if FILE has another name.")
def command(file: Path, template: str | None) -> None:
    """Write a study to start from, or a shipped file by name. It never replaces a file.

    \b
      ridgedist init study.toml             a short study, as is any NAME.toml
      ridgedist init iguernane2016          a shipped experiment
      ridgedist init slurm                  a file for `run --cluster`
      ridgedist init driver                 a script to run as a Slurm job
      ridgedist init big.toml --from slurm  a shipped file under another name
    """
    for path in write_template(file, template):
        click.echo(f"Wrote {path}")
