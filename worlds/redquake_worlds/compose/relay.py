"""Stands between a relay and its node: it logs in, and turns announced addresses into ours.

Nodes name each other by addresses inside the stack. A client that followed one would go round
our relays, and so round every fault.
"""

import asyncio
import re
from collections.abc import Callable
from typing import cast

from redquake_reference.wire import INCOMPLETE, ProtocolError, ReplyParser, encode_command
from redquake_worlds.world import Address

Directory = Callable[[str, int], Address | None]  # the relay for an address inside the stack

_HOST = rb"(?P<host>[\w.-]+)"
_PORT = rb"(?P<port>\d{1,5})"
_BULK_HOST = rb"\$(?P<host_size>\d+)\r\n" + _HOST + rb"\r\n"
_ANY_PORT = rb"(?:\$(?P<port_size>\d+)\r\n|:)" + _PORT + rb"\r\n"
# Where a host and its port are values of their own. A user's list or hash could look like the
# first, but a sentinel holds no such thing.
_OF_A_SENTINEL = re.compile(_BULK_HOST + rb"(?:\$4\r\nport\r\n)?" + _ANY_PORT)
_OF_A_CLUSTER = (
    re.compile(_BULK_HOST + rb":" + _PORT + rb"\r\n(?=\$40\r\n)"),  # CLUSTER SLOTS
    # CLUSTER SHARDS
    re.compile(
        rb"\$4\r\nport\r\n" + _ANY_PORT + rb"\$2\r\nip\r\n" + _BULK_HOST + rb"\$8\r\nendpoint\r\n"
        rb"\$(?P<endpoint_size>\d+)\r\n(?P<endpoint>[\w.?-]*)\r\n"
    ),
)
_REDIRECT = re.compile(rb"-(?:MOVED|ASK) \d+ " + _HOST + rb":" + _PORT + rb"\r\n")
_IN_TEXT = (
    re.compile(rb"\b[0-9a-f]{40} " + _HOST + rb":" + _PORT + rb"@"),  # CLUSTER NODES
    re.compile(rb"\bip=" + _HOST + rb",port=" + _PORT),  # INFO
    re.compile(rb"\bmaster_host:" + _HOST + rb"\r\nmaster_port:" + _PORT),
)
_IN_EVENTS = re.compile(rb"(?<= )" + _HOST + rb" " + _PORT + rb"\b")
_SENTINEL_EVENT = re.compile(rb"\r\n[-+][a-z-]+\r\n$")  # its channel, such as +switch-master
_BLOB = re.compile(rb"(?<![^\n])([$=])(\d+)\r\n")
_LONGEST_WORD = 32


def readdressed(replies: bytes, directory: Directory, *, of_a_sentinel: bool) -> bytes:
    """Of whole replies. Only addresses of the stack's nodes change."""

    def swap(found: re.Match[bytes]) -> bytes:
        relay = directory(found["host"].decode(), int(found["port"]))
        if relay is None:
            return found[0]
        values = {"host": relay[0], "endpoint": relay[0], "port": str(relay[1])}
        values |= {f"{name}_size": str(len(value)) for name, value in values.items()}
        text, start = found[0], found.start()
        groups = (name for name, value in found.groupdict().items() if value is not None)
        for name in sorted(groups, key=found.start, reverse=True):
            before, after = text[: found.start(name) - start], text[found.end(name) - start :]
            text = before + values[name].encode() + after
        return text

    def in_fields(text: bytes) -> bytes:
        for pattern in (_OF_A_SENTINEL,) if of_a_sentinel else (*_OF_A_CLUSTER, _REDIRECT):
            text = pattern.sub(swap, text)
        return text

    pieces, done, at = [], 0, 0
    while blob := _BLOB.search(replies, at):
        at = blob.end() + int(blob[2])
        text = replies[blob.end() : at]
        if b" " in text or b"\n" in text:  # so that no pattern of fields is sought inside a value
            before = replies[done : blob.start()]
            is_event = of_a_sentinel and _SENTINEL_EVENT.search(before[-_LONGEST_WORD:])
            for pattern in (_IN_EVENTS,) if is_event else _IN_TEXT:
                text = pattern.sub(swap, text)
            pieces += [in_fields(before), b"%s%d\r\n%s" % (blob[1], len(text), text)]
            done = at
    return b"".join([*pieces, in_fields(replies[done:])])


class NodeSide(asyncio.Protocol):
    """Wraps the protocol that a relay has towards its node."""

    def __init__(
        self, inner: asyncio.Protocol, password: str | None, readdress: Callable[[bytes], bytes]
    ) -> None:
        self._inner = inner
        self._password = password
        self._readdress = readdress
        self._awaits_login = password is not None
        self._parser: ReplyParser | None = ReplyParser()
        self._unfinished = bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        if self._password is not None:
            login = encode_command([b"AUTH", self._password.encode("utf-8", "surrogateescape")])
            cast(asyncio.Transport, transport).write(login)
        self._inner.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        self._unfinished += data
        if self._awaits_login:
            if b"\n" not in self._unfinished:
                return
            self._awaits_login = False
            self._unfinished = self._unfinished.partition(b"\n")[2]
            data = bytes(self._unfinished)
        if self._unfinished and self._is_whole_with(data):
            replies, self._unfinished = bytes(self._unfinished), bytearray()
            self._inner.data_received(self._readdress(replies) if self._parser else replies)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._unfinished and not self._awaits_login:
            self._inner.data_received(bytes(self._unfinished))
        self._inner.connection_lost(exc)

    def _is_whole_with(self, data: bytes) -> bool:
        if self._parser is not None:
            self._parser.feed(data)
            try:
                while self._parser.next() is not INCOMPLETE:
                    pass
                return not self._parser.has_part
            except ProtocolError:  # it is for the client to judge
                self._parser = None
        return True
