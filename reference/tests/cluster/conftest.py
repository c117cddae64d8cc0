import asyncio
import threading
from contextlib import ExitStack

import pytest

from redquake_core.host import RealHost
from redquake_reference.cluster import ClusterNode
from redquake_reference.engine.config import Config
from redquake_reference.engine.profiles import OLDEST
from reference.tests.cluster.trio import Trio, trio_ports
from testkit.processes import serving


@pytest.fixture(scope="session")
def bundled_trio():
    loop, nodes, ports = asyncio.new_event_loop(), [], trio_ports()

    async def start():
        for port, bus_port in ports.values():
            nodes.append(ClusterNode(RealHost(), Config(OLDEST, cluster_port=bus_port)))
            await nodes[-1].listen("127.0.0.1", port)

    async def stop():
        for node in nodes:
            node.close()
        await asyncio.sleep(0.01)

    loop.run_until_complete(start())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    yield Trio(ports)
    asyncio.run_coroutine_threadsafe(stop(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture(scope="session")
def redis_trio(need, tmp_path_factory):
    ports = trio_ports()
    with ExitStack() as running:
        for port, bus_port in ports.values():
            command = [need("redis-server"), "--bind", "127.0.0.1", "--save", "", "--hz", "100"]
            command += f"--port {port} --cluster-port {bus_port} --cluster-enabled yes".split()
            command += ["--repl-diskless-sync-delay", "0"]
            running.enter_context(serving(command, port, tmp_path_factory.mktemp("node")))
        yield Trio(ports)


@pytest.fixture(params=["bundled_trio", "redis_trio"], ids=["bundled", "redis"])
def trio(request):
    """Our cluster, and a real one to prove the test right."""
    with request.getfixturevalue(request.param).borrowed() as borrowed:
        yield borrowed
