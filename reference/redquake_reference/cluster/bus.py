"""The links between nodes. Each node dials every other, and is answered on the same link.

The caller says `BUS.HELLO version proof`, and then sends each letter as a RESP command such as
`BUS.PING letter`. An answer, where there is one, is a bulk string. Any letter may be lost.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from hashlib import sha256
from hmac import compare_digest
from typing import cast, get_args

from msgspec import msgpack

from redquake_reference.address import Address
from redquake_reference.cluster.messages import Letter, Message, Ping, decode_letter
from redquake_reference.engine.config import Config
from redquake_reference.link import Link
from redquake_reference.wire import Plain, RequestParser, encode_reply

_VERSION = b"1"
_NAMES = {kind: b"BUS." + kind.__name__.upper().encode() for kind in get_args(Message)}
_MAX_BACKLOG = 256
_MAX_GREETING_BYTES = 1024


def _greeting(config: Config) -> list[bytes]:
    """Whoever is on the bus can take slots, so it is closed to those who lack the password."""
    return [b"BUS.HELLO", _VERSION, sha256(b"bus " + config.password).hexdigest().encode()]


class Line:
    """The way to one other node. It connects when it has something to send."""

    def __init__(
        self, address: Address, config: Callable[[], Config], on_answer: Callable[[Letter], None]
    ) -> None:
        self.address = address
        self._config = config
        self._on_answer = on_answer
        self._loop = asyncio.get_running_loop()
        self._link: Link | None = None
        self._dialling: asyncio.Task[None] | None = None
        self._backlog: deque[tuple[bytes, bytes]] = deque(maxlen=_MAX_BACKLOG)
        self._waiting_since_s: float | None = None

    @property
    def is_open(self) -> bool:
        return self._link is not None and self._link.is_open

    def send(self, letter: Letter) -> None:
        if isinstance(letter[1], Ping):
            self._expect_answer()
        command = _NAMES[type(letter[1])], msgpack.encode(letter)
        if self._link is not None and self._link.is_open:
            self._link.send(*command)
            return
        self._backlog.append(command)
        if self._dialling is None:
            self._dialling = self._loop.create_task(self._dial())

    def close(self) -> None:
        if self._link is not None:
            self._link.close()
        if self._dialling is not None:
            self._dialling.cancel()
        self._link = self._dialling = self._waiting_since_s = None
        self._backlog.clear()

    def _expect_answer(self) -> None:
        """It may be only the link that is dead, so a silent one is replaced."""
        now_s, since_s = self._loop.time(), self._waiting_since_s
        if since_s is not None and now_s - since_s > self._config().node_timeout_ms / 2000:
            self.close()
        if self._waiting_since_s is None:
            self._waiting_since_s = now_s

    async def _dial(self) -> None:
        config = self._config()
        try:
            link = await Link.open(self.address, self._take, source=config.source_address)
        except (OSError, UnicodeError):
            self._waiting_since_s = None
        else:
            self._link = link
            for command in (_greeting(config), *self._backlog):
                link.send(*command)
        self._backlog.clear()
        self._dialling = None

    def _take(self, answer: Plain) -> None:
        try:
            letter = decode_letter(answer)
        except (TypeError, ValueError):
            self.close()
        else:
            self._waiting_since_s = None
            self._on_answer(letter)


class Caller(asyncio.Protocol):
    """A link that another node has made to this one."""

    def __init__(
        self,
        callers: dict["Caller", None],
        config: Callable[[], Config],
        answer: Callable[[Letter, "Caller"], Letter | None],
    ) -> None:
        self._callers = callers
        self._config = config
        self._answer = answer
        self._parser = RequestParser()
        self._is_greeted = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.remote_host: str = (transport.get_extra_info("peername") or [""])[0]
        self.local_host: str = (transport.get_extra_info("sockname") or [""])[0]
        self._callers[self] = None

    def connection_lost(self, exc: Exception | None) -> None:
        self._callers.pop(self, None)

    def pause_writing(self) -> None:
        self.close()

    def close(self) -> None:
        self._transport.abort()

    def data_received(self, data: bytes) -> None:
        parser = self._parser
        parser.feed(data)
        while parser.commands and not self._transport.is_closing():
            self._take(parser.commands.popleft())
        is_flooding = not self._is_greeted and parser.held_bytes > _MAX_GREETING_BYTES
        if parser.error is not None or is_flooding:
            self.close()

    def _take(self, command: Sequence[bytes]) -> None:
        if not self._is_greeted:
            expected = b" ".join(_greeting(self._config()))
            self._is_greeted = compare_digest(b" ".join(command), expected)
            if not self._is_greeted:
                self.close()
            return
        try:
            letter = decode_letter(command[-1])
        except ValueError:
            self.close()
            return
        if (answer := self._answer(letter, self)) is not None:
            self._transport.write(encode_reply(msgpack.encode(answer)))
