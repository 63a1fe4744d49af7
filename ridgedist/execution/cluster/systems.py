"""What differs between batch systems, beyond the job scripts that dask-jobqueue writes."""

from pathlib import Path

import msgspec


class System(msgspec.Struct, frozen=True):
    job: str  # the class in dask-jobqueue's module of the system's name
    keys: dict[str, str]  # those of a cluster file that not all systems take, with dask-jobqueue's name for each
    directives: tuple[str, ...]  # each job writes its own log, so the system needs to keep none
    submitted: str  # finds the id in what the submit command prints
    listing: tuple[str, ...]  # prints a line for each of the user's jobs, with the id first and the state in a column
    running: tuple[str, ...]
    column: int
    ended: tuple[str, ...] = ()  # states in which a job that is over may still be listed


SYSTEMS = msgspec.toml.decode(Path(__file__).with_suffix(".toml").read_bytes(), type=dict[str, System])
