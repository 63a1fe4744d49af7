"""What differs between batch systems, beyond the job scripts that dask-jobqueue writes."""

from pathlib import Path

import msgspec

_NOTHING = "(?!)"  # a pattern that never matches


class Question(msgspec.Struct, frozen=True):
    """How to ask the system about one job."""

    command: tuple[str, ...]
    answer: str  # finds the lines to show, in what the command prints


class System(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """In a command, {user} is the user's name and {ids} the jobs' ids. In a pattern, ^ and $ match at each line."""

    job: str  # the class in dask-jobqueue's module of the system's name
    keys: dict[str, str]  # those of a cluster file that not all systems take, with dask-jobqueue's name for each
    directives: tuple[str, ...]  # each job writes its own log, so the system needs to keep none
    cores_asked: str  # finds the number of cores in the directives
    memory_asked: str  # finds a request for memory there
    cores_example: str = ""  # how to ask for {cores}, where the job script does not by itself

    submitted: str  # finds `id` in what the submit command prints, and `cluster` if the job went to another
    listing: tuple[str, ...]
    listed: str  # finds each job's `id` and `state`, and its `reason` if there is one, in what that prints
    unknown_job: str  # an error from listing or cancelling that means only that a job is over

    # These patterns are matched with a job's state and reason, joined by a space. A job that matches none is queued.
    impossible: str = _NOTHING  # no job of this script can start
    failed: str = _NOTHING  # the system stopped this job, or could not start it
    ended: str
    running: str
    held: str = _NOTHING  # until somebody releases it

    why_waiting: Question | None = None
    why_stopped: Question | None = None

    ignored_variables: str = _NOTHING  # environment variables that would hide jobs from the commands
    overriding_variables: dict[str, str] = {}  # for a key of the cluster file, the variables that would override it


SYSTEMS = msgspec.toml.decode(Path(__file__).with_suffix(".toml").read_bytes(), type=dict[str, System])
