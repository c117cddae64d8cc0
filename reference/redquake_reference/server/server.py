import asyncio

from redquake_core.host import Host
from redquake_reference.engine import Chooser, Engine
from redquake_reference.server.connection import Connection


class Server:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.engine = Engine(Chooser(host.random))
        self._connections: dict[Connection, None] = {}
        self._listener: asyncio.Server | None = None

    async def listen(self, address: str, port: int) -> asyncio.Server:
        self._listener = await asyncio.get_running_loop().create_server(
            lambda: Connection(self.engine, self.host, self._connections), address, port
        )
        return self._listener

    def close(self) -> None:
        if self._listener is not None:
            self._listener.close()
        for connection in list(self._connections):
            connection.abort()
