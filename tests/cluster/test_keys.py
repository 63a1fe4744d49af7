"""A run's TLS keys, and the names of `distributed` that its manual leaves out."""

import asyncio
import inspect
import time
from types import SimpleNamespace

import distributed
import pytest
from distributed.comm import connect, listen

from ridgedist.execution.cluster import keys, servers


async def greet(server, client):
    async def answer(comm):
        await comm.write("hello")
        await comm.close()

    async with listen("tls://127.0.0.1:0", answer, **server.get_listen_args("scheduler")) as listener:
        comm = await connect(listener.contact_address, 30, **client.get_connection_args("worker"))
        try:
            return await comm.read()
        finally:
            await comm.close()


@pytest.mark.parametrize("hours", [-1, 1, 14])
def test_keys_work_on_a_node_whose_clock_differs_from_the_drivers(monkeypatch, hours):
    monkeypatch.setattr(keys, "time", SimpleNamespace(time=lambda: time.time() + 3600 * hours))
    security = keys.temporary_security()
    assert asyncio.run(greet(security, security)) == "hello"


def test_the_keys_of_another_run_are_refused():
    with pytest.raises(OSError, match="TLS certificate does not match"):
        asyncio.run(greet(keys.temporary_security(), keys.temporary_security()))


def test_distributed_still_has_the_undocumented_names_that_servers_py_uses(tmp_path):
    assert "self.start_http_server(" in inspect.getsource(distributed.Scheduler.__init__)
    assert "self.start_http_server(" in inspect.getsource(distributed.Worker.start_unsafe)

    async def look():
        local = {"host": "127.0.0.1", "protocol": "tls", "security": keys.temporary_security()}
        async with (
            distributed.Scheduler(port=0, dashboard=False, dashboard_address="127.0.0.1:0", **local) as scheduler,
            distributed.Worker(scheduler.address, name="job7", dashboard_address="127.0.0.1:0", **local) as worker,
        ):
            assert servers.worker_addresses(scheduler) == {"job7": worker.address}  # Scheduler.aliases
            assert servers.dashboard_port(scheduler) > 0  # Scheduler.http_server

    asyncio.run(look())
