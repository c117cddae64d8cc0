"""A replica's link to its primary, which it makes again whenever it breaks."""

from __future__ import annotations

import asyncio
import logging
from typing import TYPE_CHECKING

from msgspec import msgpack

from redquake_reference.address import Address, format_address
from redquake_reference.engine import Engine
from redquake_reference.engine.client import Peer
from redquake_reference.engine.config import DATA_FORMAT
from redquake_reference.link import Link
from redquake_reference.storage import records
from redquake_reference.wire import Error, Plain

if TYPE_CHECKING:
    from redquake_reference.replication.replicator import Replicator

_ACK_PERIOD_S = 1
_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.1, 1.0

_log = logging.getLogger(__name__)


class Upstream:
    def __init__(self, replicator: Replicator, engine: Engine, primary: Address) -> None:
        self._replicator = replicator
        self._engine = engine
        self._loop = asyncio.get_running_loop()
        self._link: Link | None = None
        self._snapshot = bytearray()
        self._timer: asyncio.TimerHandle | None = None
        self._complaint = ""
        self.primary = primary
        self.state = "connect"  # as ROLE names it: then connecting, sync and connected
        self._task = self._loop.create_task(self._keep_linked())

    @property
    def silent_s(self) -> float:
        return self._loop.time() - self._link.heard_s if self._link else 0

    def close(self) -> None:
        self._task.cancel()
        self._unlink()

    async def _keep_linked(self) -> None:
        retry_s = _FIRST_RETRY_S
        while True:
            self.state = "connecting"
            try:
                await self._follow()
            except OSError as error:
                self._complain(error.strerror or str(error) or "it does not answer")
            if self.state == "connected":
                self._replicator.note_link_lost()
                retry_s = _FIRST_RETRY_S
            self._unlink()
            await asyncio.sleep(retry_s)
            retry_s = min(2 * retry_s, _LONGEST_RETRY_S)

    async def _follow(self) -> None:
        engine = self._engine
        async with asyncio.timeout(engine.config.replication_timeout_s):
            source = engine.config.source_address
            link = self._link = await Link.open(self.primary, self._take, source)
            await self._introduce(link)
        link.send(b"PSYNC", engine.history_id, b"%d" % engine.offset)
        self.state = "sync"
        self._timer = self._loop.call_later(_ACK_PERIOD_S, self._ring, link)
        client = engine.connect(lambda reply: None)  # for CLIENT LIST and CLIENT KILL
        client.peer, client.hang_up = Peer.PRIMARY, link.close
        client.address = format_address(self.primary)
        client.connected_ms = client.last_command_ms = engine.now_ms
        try:
            await link.closed.wait()
        finally:
            engine.disconnect(client)

    async def _introduce(self, link: Link) -> None:
        config = self._engine.config
        port = config.announce_port or self._replicator.port
        options = [b"listening-port", b"%d" % port, b"redquake-format", b"%d" % DATA_FORMAT]
        if config.announce_ip:
            options += [b"ip-address", config.announce_ip.encode()]
        calls = [link.call(b"AUTH", config.primary_password)] if config.primary_password else []
        for call in [*calls, link.call(b"REPLCONF", *options)]:
            if isinstance(reply := await call, Error):
                raise ConnectionError(f"it says {reply.message!a}")

    def _unlink(self) -> None:
        if self._link is not None:
            self._link.close()
        if self._timer is not None:
            self._timer.cancel()
        self._link = self._timer = None
        self._snapshot.clear()
        self.state = "connect"

    def _take(self, message: Plain) -> None:
        assert self._link is not None
        try:
            self._obey(self._link, message)
        except ValueError as error:
            self._complain(str(error))
            self._link.close()

    def _obey(self, link: Link, message: Plain) -> None:
        match message:
            case [b"changes", *logged]:
                for record in logged:
                    self._replicator.take_changes(records.decode([record]).changes[0], record)
            case [b"ack?"]:
                self._acknowledge(link)
            case [b"continue", bytes(history_id)]:
                self._replicator.join_history(history_id)
                self._be_connected(link, "partial")
            case [b"part", bytes(part)]:
                self._snapshot += part
            case [b"snapshot"]:
                contents = records.decode(msgpack.decode(self._snapshot, type=list[bytes]))
                self._snapshot.clear()
                self._replicator.take_snapshot(contents)
                self._be_connected(link, "full")
            case _:
                raise ValueError(f"it says {message!s:.200}".encode("unicode_escape").decode())

    def _be_connected(self, link: Link, kind: str) -> None:
        self.state, self._complaint = "connected", ""
        link.heard_s = self._loop.time()  # loading may have taken long
        _log.info("Following %s:%d after a %s sync.", *self.primary, kind)
        self._acknowledge(link)

    def _acknowledge(self, link: Link) -> None:
        if self.state == "connected" and self._replicator.commit():
            link.send(b"REPLCONF", b"ACK", b"%d" % self._engine.offset)

    def _ring(self, link: Link) -> None:
        if self.silent_s > self._engine.config.replication_timeout_s:
            link.close()
        else:
            self._timer = self._loop.call_later(_ACK_PERIOD_S, self._ring, link)
            self._acknowledge(link)

    def _complain(self, reason: str) -> None:
        if reason != self._complaint:
            self._complaint = reason
            _log.info("Cannot follow %s:%d: %s.", *self.primary, reason)
