"""The proxy as a node: its parts, its listener and its tasks."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from redquake_core.disk import Disk
from redquake_core.errors import UsageError
from redquake_core.host import Host
from redquake_reference.engine import Client
from redquake_reference.identity import new_id
from redquake_reference.proxy.admin import Admin
from redquake_reference.proxy.connection import ProxyConnection
from redquake_reference.proxy.front import Front
from redquake_reference.proxy.holdings import Holdings
from redquake_reference.proxy.layout import LAYOUT_FILE, Layout
from redquake_reference.proxy.relay import Relay
from redquake_reference.proxy.router import Router
from redquake_reference.proxy.session import Session
from redquake_reference.proxy.settings import Settings, ShardSpec

_BACKLOG = 511


class Proxy:
    """`Proxy(host, shards, settings, disk)`, `await listen(address, port)`, at last `close()`.

    With a disk, its shards and slots outlive it. It raises UsageError if they do not fit the
    arguments. `on_stop` is called if it stops by itself, because its disk has failed.
    """

    def __init__(
        self,
        host: Host,
        shards: Sequence[ShardSpec],
        settings: Settings | None = None,
        disk: Disk | None = None,
        on_stop: Callable[[UsageError | None], None] = lambda failure: None,
    ) -> None:
        settings = settings or Settings()
        try:
            layout = Layout(new_id(host)[:16].decode(), shards, settings, disk)
            layout.keep()
        except OSError as error:
            raise UsageError(f"cannot keep {LAYOUT_FILE}: {error.strerror}") from None
        self.host = host
        self.router = Router(layout, settings, host.random, self._fail)
        self.front = Front(host, self.router)
        self.holdings = Holdings()
        self.killed: list[asyncio.Future[None]] = []  # each is done when its connection ends
        self._admin = Admin(self.router)
        self._relay = Relay(self.router, self.front)
        self._on_stop = on_stop
        self._listener: asyncio.Server | None = None
        self._tasks: dict[asyncio.Task[None], None] = {}

    async def listen(self, address: str, port: int) -> asyncio.Server:
        self._listener = await asyncio.get_running_loop().create_server(
            lambda: ProxyConnection(self), address, port, backlog=_BACKLOG
        )
        self.spawn(self._admin.keep_tidy())
        return self._listener

    def close(self) -> None:
        if self._listener is not None:
            self._listener.close()
        for client in list(self.front.clients.values()):
            client.hang_up()
        for task in self._tasks:
            task.cancel()
        self._relay.close()
        self.router.close()

    def new_session(self, client: Client) -> Session:
        return Session(self.host, self.router, self.front, self._admin, self._relay, client)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks[task] = None
        task.add_done_callback(self._forget)

    def _forget(self, task: asyncio.Task[None]) -> None:
        del self._tasks[task]
        if not task.cancelled():
            task.result()  # so that the loop reports a failure now

    def _fail(self, error: OSError) -> None:
        """The table in memory may not be the one that a restart finds, so nothing is served."""
        self.close()
        reason = f"stopped, since {LAYOUT_FILE} cannot be written: {error.strerror}"
        self._on_stop(UsageError(reason))
