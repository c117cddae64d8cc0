"""A sentinel node: its identity and epoch, its file, and the server that clients ask."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from functools import partial

from msgspec import msgpack

from redquake_core.disk import Disk
from redquake_core.errors import UsageError
from redquake_core.host import Host
from redquake_reference.address import EVERY_ADDRESS, Address
from redquake_reference.clock import WallClock
from redquake_reference.engine.config import Config
from redquake_reference.engine.pubsub import Kind, send_message
from redquake_reference.identity import new_id
from redquake_reference.sentinel.commands import SentinelEngine
from redquake_reference.sentinel.instance import Instance
from redquake_reference.sentinel.messages import Hello
from redquake_reference.sentinel.settings import Memory, Service, Settings
from redquake_reference.sentinel.watch import Watch
from redquake_reference.server import Server
from redquake_reference.storage import Journal

_TILT_AFTER_S = 2
_REDIS_TICK_S = 0.075  # on average; a clock that goes back by less is not noticed

_log = logging.getLogger(__name__)


class Sentinel:
    """`Sentinel(host, [Service(name, primary)], settings, disk)`, `await listen(...)`, `close()`.

    A service that lists its replicas and the other sentinels starts already joined. What is on
    the disk replaces `services`. `watches[name]` has the current `primary.address` and `epoch`.
    `on_stop` is called if the sentinel stops by itself.
    """

    def __init__(
        self,
        host: Host,
        services: Sequence[Service],
        settings: Settings | None = None,
        disk: Disk | None = None,
        on_stop: Callable[[UsageError | None], None] = lambda failure: None,
    ) -> None:
        self.host = host
        self.settings = settings or Settings()
        self.watches: dict[str, Watch] = {}
        self.tilted_s: float | None = None  # since when it has been in TILT mode
        self._on_stop = on_stop
        self._journal = None if disk is None else Journal(disk, "sentinel.redquake", version=1)
        kept = self._journal.read() if self._journal else []
        fresh = Memory(new_id(host), 0, list(services))
        memory = msgpack.decode(kept[0], type=Memory) if kept else fresh
        self.id, self.epoch, self.first_services = memory.id, memory.epoch, memory.services
        self._address: Address = ("", 0)
        config = Config(self.settings.profile, password=self.settings.password)
        self._server = Server(host, config, None, self._stop, partial(SentinelEngine, self))
        self._server.engine.run_id = self.id

    async def listen(self, address: str, port: int) -> asyncio.Server:
        self.clock = WallClock(self.host)
        listener = await self._server.listen(address, port)
        self._address = self.settings.announce or (address, self._server.port)
        self.watches = {service.name: Watch(self, service) for service in self.first_services}
        self.remember()
        return listener

    def close(self) -> None:
        for watch in self.watches.values():
            watch.close()
        self._server.close()

    def address_seen_by(self, instance: Instance) -> Address:
        host, port = self._address
        return (instance.local_host if host in EVERY_ADDRESS else host), port

    def check_tilt(self, late_s: float) -> bool:
        """True while it must decide nothing, since its clock jumped or its timer rang late."""
        gap_s = _REDIS_TICK_S + late_s + self.clock.catch_up()
        now_s, tilted_s = self.clock.now_s, self.tilted_s
        if not 0 <= gap_s <= _TILT_AFTER_S:
            self.tilted_s = now_s
            if tilted_s is None:
                self.tell("+tilt", "#tilt mode entered")
        elif tilted_s is not None and now_s - tilted_s >= self.settings.tilt_period_ms / 1000:
            self.tilted_s = None
            self.tell("-tilt", "#tilt mode exited")
        return self.tilted_s is not None

    def see_epoch(self, epoch: int) -> None:
        if epoch > self.epoch:
            self.epoch = epoch
            self.remember()
            self.tell("+new-epoch", str(epoch))

    def hear(self, message: bytes) -> None:
        try:
            hello = Hello.parse(message)
        except ValueError:
            return
        if hello.sentinel_id != self.id and hello.service in self.watches:
            self.watches[hello.service].hear(hello)

    def tell(self, event: str, text: str) -> None:
        _log.info("%s %s", event, text.encode("unicode_escape").decode())
        send_message(self._server.engine, Kind.CHANNEL, event.encode(), text.encode("latin-1"))

    def remember(self) -> None:
        """A sentinel that could forget its vote must not go on."""
        if self._journal is None:
            return
        services = [watch.remembered() for watch in self.watches.values()]
        try:
            self._journal.replace([msgpack.encode(Memory(self.id, self.epoch, services))])
        except OSError as error:
            self._stop(UsageError(f"cannot write {self._journal.name}: {error.strerror}"))

    def _stop(self, failure: UsageError | None) -> None:
        self.close()
        self._on_stop(failure)
