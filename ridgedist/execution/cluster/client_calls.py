"""Ask a client for something without waiting. The names of `distributed` that it does not document are all here."""

import asyncio
import concurrent.futures
from collections.abc import Awaitable, Callable
from typing import Any

from distributed import Client

from ridgedist.errors import RunError

Reply = concurrent.futures.Future[Any]


def in_background(client: Client, call: Callable[[], Awaitable[Any]]) -> Reply:
    """The driver's own thread never waits for the network, so it can always checkpoint and show progress."""

    async def wait() -> Any:
        return await call()

    loop: Any = client.loop
    return asyncio.run_coroutine_threadsafe(wait(), loop.asyncio_loop)


def running_workers(client: Client) -> Reply:
    """Each one's threads, by address. `Client.nthreads` would also count those that are paused or retiring."""
    return in_background(client, client.scheduler.ncores_running)


def scheduler_address(client: Client) -> str:
    return client.scheduler.address


def check_connection(client: Client) -> None:
    if client.status != "running":
        raise lost_scheduler("has stopped, or the connection to it broke")


def lost_scheduler(how: str) -> RunError:
    return RunError(f"the Dask scheduler {how}. Start it again or mend the connection, and run the same command")
