"""Run on a scheduler that the user has started."""

import asyncio
import json
import logging
import re
import ssl
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from distributed import Client, Security
from distributed.comm import connect
from distributed.utils import silence_logging_cmgr
from distributed.versions import VersionMismatchWarning

from ridgedist.errors import InputError, RunError, at
from ridgedist.execution.cluster.feed import run_on_client
from ridgedist.execution.work import Work

log = logging.getLogger("ridgedist")

_CONNECT_SECONDS = 5
_ANSWER_SECONDS = 30  # once it is known to be there
_FILE_SECONDS = 8  # a batch script may have started the scheduler just before
_CLOSE_SECONDS = 2
_ADDRESS = re.compile(
    r"(?:(?P<scheme>tcp|tls|wss?)://)?(?P<place>(?:[\w.-]+|\[[\da-f:.]+\]):(?P<port>\d{1,5}))/?", re.I
)


def check_client(client: object) -> None:
    if not isinstance(client, Client):
        raise InputError(f"client: expected a distributed.Client, not {type(client).__name__}. Give Client(...) of it")
    if client.asynchronous:
        raise InputError("client: it is asynchronous. Give one made without asynchronous=True")
    if client.status != "running":
        raise InputError("client: it is closed, or has lost its scheduler. Connect a new one")


def read_scheduler_file(path: Path) -> str:
    """The address in it. Dask itself would wait for ever for a file that is not there."""
    deadline = time.monotonic() + _FILE_SECONDS
    remedy = "Give the file that `dask scheduler --scheduler-file FILE` writes"
    with at(path):
        while True:
            try:
                if text := path.read_bytes():
                    return str(json.loads(text)["address"])
            except FileNotFoundError:
                pass
            except OSError as error:
                raise InputError(f"cannot read it ({error.strerror}). {remedy}") from None
            except (ValueError, KeyError, TypeError, RecursionError):
                raise InputError(f"it holds no scheduler's address. {remedy}") from None
            if time.monotonic() > deadline:
                raise InputError(f"no such scheduler file appeared within {_FILE_SECONDS} s. {remedy}")
            time.sleep(0.1)


def credentials(ca_file: Path | None, cert: Path | None, key: Path | None) -> Security:
    """From these files, or else from Dask's own configuration."""
    if (ca_file or cert or key) and not (ca_file and cert):
        raise InputError("TLS needs both --tls-ca-file and --tls-cert, and --tls-key unless the key is in the latter")
    files = {"tls_ca_file": ca_file, "tls_client_cert": cert, "tls_client_key": key}
    security = Security(**{name: str(path) for name, path in files.items() if path})
    try:
        security.get_connection_args("client")
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot use the TLS files ({error}). Give the cluster's CA, certificate and key, as PEM"
        ) from None
    return security


def full_address(address: str, security: Security) -> str:
    found = _ADDRESS.fullmatch(address.strip())
    if not found or not 0 < int(found["port"]) < 65536:
        raise InputError(f"scheduler: expected an address such as tcp://host:8786 or tls://host:8786, not {address!r}")
    files = security.get_tls_config_for_role("client")
    has_keys = bool(files["ca_file"] and files["cert"])
    scheme = (found["scheme"] or ("tls" if has_keys else "tcp")).lower()
    if scheme in ("tls", "wss") and not has_keys:
        raise InputError(f"scheduler: {address} needs TLS files. Give --tls-ca-file, --tls-cert and --tls-key")
    if scheme in ("tcp", "ws") and security.require_encryption:
        raise InputError(f"scheduler: {address} is not encrypted, though TLS is asked for. Give tls://{found['place']}")
    return f"{scheme}://{found['place']}"


def run_on_scheduler(work: Work, address: str, security: Security, most: int | None, dashboard: bool) -> None:
    async def greet() -> None:
        await (await connect(address, _CONNECT_SECONDS, **security.get_connection_args("client"))).close()

    # A client would wait for ever at a port that accepts and then says nothing, as a broken tunnel does.
    with _reaching(address):
        asyncio.run(asyncio.wait_for(greet(), _CONNECT_SECONDS + 1))
    with connected(address, security) as client:
        if dashboard:
            log.warning("Dashboard: %s", client.dashboard_link)
        run_on_client(work, client, most)


@contextmanager
def connected(address: str, security: Security) -> Iterator[Client]:
    """A client of our own. Its faults reach the user as one message, without Dask's tracebacks."""
    with silence_logging_cmgr(logging.CRITICAL + 1), warnings.catch_warnings():
        # Each task checks the versions that matter, and a study's data are in its tasks by design.
        warnings.simplefilter("ignore", VersionMismatchWarning)
        warnings.filterwarnings("ignore", "Sending large graph")
        with _reaching(address):
            client = Client(address, security=security, timeout=_ANSWER_SECONDS, set_as_default=False)
        try:
            yield client
        finally:
            with suppress(OSError):
                client.close(timeout=_CLOSE_SECONDS)


@contextmanager
def _reaching(address: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise RunError(_unreachable(address, error)) from None


def _unreachable(address: str, error: BaseException) -> str:
    cause = error
    while cause.__cause__:
        cause = cause.__cause__
    if isinstance(cause, ssl.SSLError):
        return f"the scheduler at {address} and the TLS files do not match ({cause}). Give that cluster's own files"
    return (
        f"no Dask scheduler answered at {address} within {_CONNECT_SECONDS} s. Check that `dask scheduler` is running "
        "and printed this address, and that the TLS files are its own if it uses any"
    )
