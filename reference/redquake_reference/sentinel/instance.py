"""One node that a sentinel watches, and its one connection to it. Times are its clock's."""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress

from redquake_reference.address import Address
from redquake_reference.clock import WallClock
from redquake_reference.link import Link
from redquake_reference.sentinel.messages import HELLO_CHANNEL, Report
from redquake_reference.wire import Error, Map, Plain

_ALIVE_BUT_BUSY = ("LOADING", "MASTERDOWN")


class Instance:
    """Any question counts as a ping, which keeps an idle set's messages few."""

    def __init__(
        self, address: Address, password: bytes, clock: WallClock, wake: Callable[[], None]
    ) -> None:
        """`wake` is called when it is connected, and can be asked things."""
        self.address = address
        self._password = password
        self._wake = wake
        self._clock = clock
        self._link: Link | None = None
        self._dialling: asyncio.Task[None] | None = None
        self._linked_s = self._dialled_s = self.asked_s = self.greeted_s = -math.inf
        self.answered_s = self._clock.now_s
        self.owed_since_s: float | None = self._clock.now_s
        self.down_since_s: float | None = None

    @property
    def is_connected(self) -> bool:
        return self._link is not None and self._link.is_open

    @property
    def is_up(self) -> bool:
        return self.down_since_s is None and self.is_connected

    @property
    def local_host(self) -> str:
        assert self._link is not None
        return self._link.local_address[0]

    def owed_s(self, now_s: float) -> float:
        """How long an answer has been missing."""
        return 0 if self.owed_since_s is None else now_s - self.owed_since_s

    def keep_connected(self, now_s: float, down_after_s: float) -> None:
        if self._link is None or not self._link.is_open:
            if self.owed_since_s is None:
                self.owed_since_s = now_s
            is_idle = self._dialling is None or self._dialling.done()
            if is_idle and now_s - self._dialled_s > down_after_s / 4:
                self._dialled_s = now_s
                self._dialling = asyncio.create_task(self._dial(down_after_s))
        elif self.owed_s(now_s) > down_after_s / 2 and now_s - self._linked_s > 2 * down_after_s:
            self._link.close()  # it may be only this connection that is dead

    def ask(self, *words: bytes, then: Callable[[Plain], None] | None = None) -> None:
        """`then` gets the reply, unless it is an error or never comes."""
        if self._link is None or not self._link.is_open:
            return
        link, self.asked_s = self._link, self._clock.now_s
        if self.owed_since_s is None:
            self.owed_since_s = self.asked_s

        def take(call: asyncio.Future[Plain]) -> None:
            if call.exception() is None and self._link is link:
                self._take_answer(call.result(), then)

        link.call(*words).add_done_callback(take)

    def close(self) -> None:
        if self._dialling is not None:
            self._dialling.cancel()
        if self._link is not None:
            self._link.close()
        self._link = None

    def _take_answer(self, reply: Plain, then: Callable[[Plain], None] | None) -> None:
        if not isinstance(reply, Error) or reply.code in _ALIVE_BUT_BUSY:
            self.owed_since_s, self.answered_s = None, self._clock.now_s
        if then is not None and not isinstance(reply, Error):
            then(reply)

    async def _dial(self, timeout_s: float) -> None:
        login = (b"AUTH", b"default", self._password) if self._password else ()
        with suppress(OSError):
            async with asyncio.timeout(timeout_s):
                link = await Link.open(self.address, self._take_message)
                try:
                    if isinstance(await link.call(b"HELLO", b"3", *login), Map):
                        self._link, self._linked_s = link, self._clock.now_s
                        self._begin(link)
                finally:
                    if self._link is not link:
                        link.close()

    def _begin(self, link: Link) -> None:
        self.asked_s = -math.inf
        self._wake()

    def _take_message(self, message: Plain) -> None:
        """Only a data node sends any."""


class Peer(Instance):
    """Another sentinel."""

    id = b""
    sees_down_s = -math.inf  # when it last said that the primary is down
    vote: tuple[bytes, int] = (b"*", 0)


class DataNode(Instance):
    def __init__(
        self,
        address: Address,
        password: bytes,
        clock: WallClock,
        wake: Callable[[], None],
        on_hello: Callable[[bytes], None],
    ) -> None:
        super().__init__(address, password, clock, wake)
        self._on_hello = on_hello
        self.report: Report | None = None
        self.report_asked_s = -math.inf  # when the question left that `report` answers
        self.polled_s = -math.inf
        self.offset = 0  # the last that it gave as a replica, since the primary changed
        self.astray_since_s: float | None = None  # since when its role has been the wrong one

    @property
    def is_in_place(self) -> bool:
        """It has the right role, and as a replica it is linked to its primary."""
        if self.report is None or self.astray_since_s is not None:
            return False
        return self.report.follows is None or self.report.is_linked

    def poll(self, then: Callable[["DataNode"], None]) -> None:
        asked_s = self.polled_s = self._clock.now_s

        def take(info: Plain) -> None:
            try:
                self.report = Report.parse(info)
            except (AttributeError, KeyError, ValueError):
                return
            self.report_asked_s = asked_s
            if self.report.follows:
                self.offset = self.report.offset
            then(self)

        self.ask(b"INFO", b"server", b"replication", then=take)

    def reconfigure(self, primary: Address | None) -> None:
        """Its clients are cut off, so that they ask a sentinel again."""
        target = (primary[0].encode(), b"%d" % primary[1]) if primary else (b"NO", b"ONE")
        self.ask(b"MULTI")
        self.ask(b"REPLICAOF", *target)
        self.ask(b"CONFIG", b"REWRITE")
        self.ask(b"CLIENT", b"KILL", b"TYPE", b"normal")
        self.ask(b"CLIENT", b"KILL", b"TYPE", b"pubsub")
        self.ask(b"EXEC")
        self.astray_since_s, self.polled_s = None, -math.inf

    def _begin(self, link: Link) -> None:
        link.send(b"SUBSCRIBE", HELLO_CHANNEL)
        self.polled_s = -math.inf
        super()._begin(link)

    def _take_message(self, message: Plain) -> None:
        match message:
            case [b"message", _, bytes(text)]:
                self._on_hello(text)
