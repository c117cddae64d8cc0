import asyncio
from collections.abc import Callable

from redquake_core.disk import Disk
from redquake_core.host import Host
from redquake_reference.locks.config import NodeConfig
from redquake_reference.locks.connection import LockConnection
from redquake_reference.locks.raft.core import Role
from redquake_reference.locks.service import Service

_BACKLOG = 511


def _reraise(error: Exception) -> None:
    raise error


class LockNode:
    """One node of the lock service. Make it inside a running loop, then `await listen(...)`.

    Making it reads the disk, and raises UsageError if the data is damaged. If the disk fails later,
    or Raft sees its rules broken, the node takes no further part, and calls `on_failure`.
    """

    def __init__(
        self,
        host: Host,
        config: NodeConfig,
        disk: Disk,
        on_failure: Callable[[Exception], None] = _reraise,
    ) -> None:
        self.service = Service(host, config, disk, on_failure)
        self._host = host
        self._config = config
        self._connections: dict[LockConnection, None] = {}
        self._listener: asyncio.Server | None = None

    @property
    def leading_term(self) -> int | None:
        """The term in which it believes that it leads."""
        raft = self.service.replica.raft
        return raft.term if raft.role is Role.LEADER else None

    async def listen(self, address: str, port: int) -> asyncio.Server:
        self._listener = await asyncio.get_running_loop().create_server(
            lambda: LockConnection(self._host, self._config, self.service, self._connections),
            address,
            port,
            backlog=_BACKLOG,
        )
        return self._listener

    def close(self) -> None:
        if self._listener is not None:
            self._listener.close()
        for connection in list(self._connections):
            connection.abort()
        self.service.close()
