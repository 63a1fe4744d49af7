"""What the commands that simulate share: the options that say what to compute and where, and how they stop."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from ridgedist.execution.schedulers import Placement

_PATH = click.Path(path_type=Path)
_OPTIONS = (
    click.option("--overwrite", is_flag=True, help="Recompute stored results whose definition has changed."),
    click.option("--prune", is_flag=True, help="Delete stored results that the file no longer asks for."),
    click.option("--replications", type=float, metavar="N", help="In place of the file's own."),
    click.option("--workers", type=click.IntRange(1), metavar="N", help="The most cores to use.  [default: all]"),
    click.option(
        "--cluster", type=_PATH, metavar="FILE", help="Run in batch jobs. `ridgedist init slurm` writes a FILE."
    ),
    click.option(
        "--scheduler", metavar="ADDRESS", help="Run on a Dask scheduler of yours, whose workers have ridgedist."
    ),
    click.option(
        "--scheduler-file", type=_PATH, metavar="FILE", help="The same, by `dask scheduler`'s --scheduler-file."
    ),
    click.option("--tls-ca-file", type=_PATH, metavar="FILE", help="That scheduler's certificate authority, as PEM."),
    click.option("--tls-cert", type=_PATH, metavar="FILE", help="Your certificate for that scheduler."),
    click.option("--tls-key", type=_PATH, metavar="FILE", help="Its key, unless that is in the same file."),
    click.option(
        "--dashboard", is_flag=True, help="Serve Dask's dashboard on 127.0.0.1, open to this machine's users."
    ),
)


def options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def placement(tls_ca_file: Path | None, tls_cert: Path | None, tls_key: Path | None, **place: Any) -> "Placement":
    from ridgedist.execution.schedulers import Placement

    return Placement(tls=(tls_ca_file, tls_cert, tls_key), **place)


@contextmanager
def exit_when_stopped() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as stop:
        # The work is saved. A normal exit would wait for the kernels that are still running.
        os._exit(128 + next(iter(stop.args), signal.SIGINT))
