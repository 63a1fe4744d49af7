"""A cluster file: what batch jobs to ask for."""

import datetime
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from dask.utils import parse_bytes
from msgspec import Meta

from ridgedist.errors import InputError, at
from ridgedist.execution.cluster.systems import SYSTEMS
from ridgedist.experiment.keys import choice, convert, plain, read_toml, table

MAX_JOBS = 10_000
MAX_CORES = 1024
LEAST_MEMORY = 250_000_000  # for each core: Python with Dask and Numba

ClusterSource = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Cluster:
    """Where dask-jobqueue has a setting, the key has its name, and None leaves it to Dask's configuration."""

    system: str
    jobs: int = 10
    cores: int = 1
    memory: int | None = None
    walltime: int | None = None  # seconds
    queue: str | None = None
    account: str | None = None
    resource_spec: str | None = None
    disk: int | None = None
    python: str | None = None
    shebang: str | None = None
    job_script_prologue: list[str] = field(default_factory=list)
    job_extra_directives: list[str] = field(default_factory=list)
    job_directives_skip: list[str] = field(default_factory=list)
    worker_extra_args: list[str] = field(default_factory=list)
    host: str | None = None
    interface: str | None = None
    port: int = 0
    shared_temp_directory: str | None = None


def read_cluster(source: ClusterSource) -> Cluster:
    """From the path of a TOML file, or a dict with the same keys."""
    if isinstance(source, Mapping):
        with at("cluster"):
            return _resolve(plain(source))
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"cluster: expected a cluster file's path or a dict, not {type(source).__name__}. "
            "For a Dask cluster of your own, give client=Client(cluster)"
        )
    with at(source):
        return _resolve(read_toml(Path(source)))


def _resolve(document: dict[str, Any]) -> Cluster:
    if "system" not in document:
        raise InputError(
            f'system is missing. Put one of {", ".join(SYSTEMS)} above any [table], as in system = "slurm". '
            "`ridgedist init slurm` writes a cluster file to start from"
        )
    values = {}
    for key, value in table(document, [each.name for each in fields(Cluster)]).items():
        with at(key):
            values[key] = _READERS.get(key, _line)(value)
    cluster = Cluster(**values)
    for key in values:
        if key not in SYSTEMS[cluster.system].keys and any(key in other.keys for other in SYSTEMS.values()):
            raise InputError(f"{key}: {cluster.system} has no such setting. Remove it, or use job_extra_directives")
    if cluster.host and cluster.interface:
        raise InputError("host and interface both say where the scheduler listens. Give one of them")
    if cluster.memory and cluster.memory < cluster.cores * LEAST_MEMORY:
        least = cluster.cores * LEAST_MEMORY // 10**6
        raise InputError(
            f'memory: it is for the whole job, which needs "{least}MB" or more with cores = {cluster.cores}'
        )
    if cluster.system == "htcondor" and not all("=" in line for line in cluster.job_extra_directives):
        raise InputError('job_extra_directives: for htcondor, each is "name = value"')
    return cluster


def _whole(least: int, most: int, value: Any) -> int:
    return convert(value, Annotated[int, Meta(ge=least, le=most)], f"a whole number from {least} to {most:,}")


def _line(value: Any) -> str:
    text = convert(value, str | int, "text in quotes")  # accounts are often numbers
    if not (text := str(text).strip()) or not text.isprintable():
        raise InputError(f"expected one line of text, not {value!r}. To use the default, remove the key")
    return text


def _word(value: Any) -> str:
    if " " in (text := _line(value)):
        raise InputError(f"expected one name with no spaces, not {value!r}")
    return text


def _lines(value: Any) -> list[str]:
    given = convert(value, list[str] | str, "a list of lines, each in quotes")
    text = given if isinstance(given, str) else "\n".join(given)
    if "\0" in text:
        raise InputError("expected text, but it has a NUL character")
    return [line for line in text.splitlines() if line.strip()]


def _directives(value: Any) -> list[str]:
    """People paste them from a job script, prefix and all."""
    return [re.sub(r"^\s*(#(SBATCH|PBS|BSUB|\$))?\s*", "", line) for line in _lines(value)]


def _prologue(value: Any) -> list[str]:
    for line in (lines := _lines(value)):
        if re.match(r"#(SBATCH|PBS|BSUB)\s+-", line):
            raise InputError(f"the batch system would not read {line!r} there. Move it to job_extra_directives")
    return lines


def _shebang(value: Any) -> str:
    line = "#!" + _line(value).removeprefix("#!").strip()
    if not line.startswith("#!/") or re.search(r"[/ ](t?csh|fish)\b", line):
        raise InputError(f'expected the path of bash or a shell like it, as in "#!/bin/bash -l", not {value!r}')
    return line


def _arguments(value: Any) -> list[str]:
    given = convert(value, list[str | int] | str, 'a list such as ["--worker-port", "9000:9100"]')
    return [_line(argument) for argument in ([given] if isinstance(given, str) else given)]


def _size(value: Any) -> int:
    if isinstance(value, str) and re.fullmatch(r"\s*\d{1,9}(\.\d+)?\s*[kmgt](i?b)?\s*", value, re.I):
        with suppress(ValueError):
            if size := parse_bytes(value.strip()):
                return size
    raise InputError(f'expected a size with its unit, such as "4GB", not {value!r}')


def _walltime(value: Any) -> int:
    """Systems disagree on what 90 or 1:30 means, so neither is taken."""
    text = str(value).strip().lower() if isinstance(value, str | datetime.time) else ""
    seconds = 0
    if found := re.fullmatch(r"(?:(\d{1,3})-)?(\d{1,4}):([0-5]\d):([0-5]\d)", text):
        seconds = sum(int(part or 0) * size for part, size in zip(found.groups(), (86400, 3600, 60, 1), strict=True))
    elif found := re.fullmatch(r"(\d{1,5}(?:\.\d+)?) ?(d|days?|h|hours?|m|min|minutes?)", text):
        seconds = round(float(found[1]) * {"d": 86400, "h": 3600, "m": 60}[found[2][0]])
    if seconds < 60:
        raise InputError(f'expected a minute or more, as "01:30:00", "1-12:00:00", "90min" or "2h", not {value!r}')
    return seconds


_READERS: dict[str, Any] = {
    "system": partial(choice, options=SYSTEMS),
    "jobs": partial(_whole, 1, MAX_JOBS),
    "cores": partial(_whole, 1, MAX_CORES),
    "port": partial(_whole, 0, 65535),
    "memory": _size,
    "disk": _size,
    "walltime": _walltime,
    "queue": _word,
    "account": _word,
    "host": _word,
    "interface": _word,
    "shebang": _shebang,
    "worker_extra_args": _arguments,
    "job_script_prologue": _prologue,
    "job_extra_directives": _directives,
    "job_directives_skip": _lines,
}
