"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
from importlib import import_module
from typing import Any

import click

from ridgedist import __version__
from ridgedist.errors import InputError, RunError

# Each is the function `command` in the module of that name.
COMMANDS = (
    "init",
    "check",
    "run",
    "worst-case",
    "status",
    "table",
    "plot",
    "report",
    "compare",
    "estimators",
    "fit",
    "roozbeh",
)


class _BadInput(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"ridgedist.cli.{cmd_name.replace('-', '_')}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (InputError, RunError) as error:
            raise (_BadInput if isinstance(error, InputError) else click.ClickException)(str(error)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__)
def main() -> None:
    """Monte Carlo studies of ridge estimators. Start with: ridgedist init study.toml"""
    # Searching the libraries' objects for cycles, as they are imported and again at exit, took a fifth of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
