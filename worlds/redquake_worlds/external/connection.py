"""A raw, blocking connection: no retry and no conversion comes between us and the target."""

import os
import socket
import ssl
import struct
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from enum import StrEnum

from redquake_reference.wire import (
    INCOMPLETE,
    Error,
    ProtocolError,
    Reply,
    ReplyParser,
    encode_command,
)
from redquake_worlds.external.address import MASK, Address, parse_address
from redquake_worlds.options import PASSWORD_VARIABLE

_RECEIVE_BYTES = 1 << 16
_SPLIT_PAUSE_S = 0.001

PATIENT_SECONDS = 5.0


class Breakage(StrEnum):
    CLOSED = "closes the connection"
    SILENT = "gets no reply"
    GARBLED = "gets a reply that is not RESP"


class Broken(Exception):
    """A reply did not come. The connection is of no further use."""

    def __init__(self, how: Breakage, detail: str) -> None:
        super().__init__(detail)
        self.how = how


class Unreachable(Exception):
    """No connection could be made, or it would not take our password."""


class TargetConnection:
    def __init__(self, address: Address, timeout_s: float) -> None:
        self.timeout_s = timeout_s
        self._parser = ReplyParser()
        # A server without TCP_NODELAY holds back its second reply until we acknowledge the first,
        # which the kernel would put off for 40 ms.
        self._can_hurry_acks = hasattr(socket, "TCP_QUICKACK") and isinstance(
            address.endpoint, tuple
        )
        self._owes_ack = False
        try:
            self._socket = _connect(address, timeout_s)
        except (OSError, UnicodeError) as error:
            raise Unreachable(_reason(error)) from None
        try:
            self._greet(address)
        except BaseException:
            self.close()
            raise

    def _greet(self, address: Address) -> None:
        try:
            if address.password is not None:
                user = [address.user] if address.user else []
                if isinstance(reply := self.call(b"AUTH", *user, address.password), Error):
                    # Its text is not shown, since a server may repeat what it was sent.
                    wrong = reply.code == "WRONGPASS" or "invalid" in reply.message.lower()
                    cause = "wrong user or password" if wrong else "it takes no such password"
                    if address.password == MASK:
                        cause = f"put the real password in place of ***, or in {PASSWORD_VARIABLE}"
                    raise Unreachable(f"AUTH failed: {cause}")
        except Broken as broken:
            raise Unreachable(f"AUTH {broken.how}") from None
        try:
            if address.database and isinstance(
                reply := self.call(b"SELECT", b"%d" % address.database), Error
            ):
                raise Unreachable(f"SELECT {address.database} failed: {reply.message}")
        except Broken as broken:
            raise Unreachable(f"SELECT {broken.how}") from None

    def close(self) -> None:
        self._socket.close()

    def fileno(self) -> int:
        return self._socket.fileno()

    def abort(self) -> None:
        """Close it with a TCP reset."""
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def call(self, *command: bytes) -> Reply:
        self.send(encode_command(command))
        return self.receive()

    def call_all(self, commands: Sequence[Sequence[bytes]]) -> list[Reply]:
        self.send(b"".join(map(encode_command, commands)))
        return [self.receive() for _ in commands]

    def send(self, data: bytes, split_at: int = 0) -> None:
        """A failure here shows at the next `receive`, after any reply that did arrive."""
        self._owes_ack = False
        try:
            if split_at:
                self._socket.sendall(data[:split_at])
                time.sleep(_SPLIT_PAUSE_S)
            self._socket.sendall(data[split_at:])
        except OSError:
            pass

    def receive(self, extra_s: float = 0.0) -> Reply:
        replies = self.replies_within(self.timeout_s + extra_s)
        if not replies:
            raise Broken(Breakage.SILENT, f"no whole reply in {self.timeout_s + extra_s:.1f} s")
        return replies[0]

    def replies_within(self, seconds: float) -> list[Reply]:
        """The next reply alone, or none."""
        deadline_s = None
        try:
            while (reply := self._parser.next()) is INCOMPLETE:
                if deadline_s is None:
                    deadline_s = time.monotonic() + 2 * seconds + 1
                elif time.monotonic() > deadline_s:  # it trickles without end
                    return []
                if self._socket.gettimeout() != seconds:
                    self._socket.settimeout(seconds)
                if self._owes_ack:
                    self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
                data = self._socket.recv(_RECEIVE_BYTES)
                self._owes_ack = self._can_hurry_acks
                if not data:
                    raise ConnectionResetError
                self._parser.feed(data)
        except TimeoutError:
            self._socket.settimeout(self.timeout_s)
            return []
        except OSError:
            raise Broken(Breakage.CLOSED, "the connection closed") from None
        except ProtocolError as error:
            raise Broken(Breakage.GARBLED, str(error)) from None
        return [reply]

    def arrived(self) -> list[Reply]:
        """The whole replies in one read. Call it when a selector says that there is something."""
        try:
            self._socket.settimeout(0)
            if not (data := self._socket.recv(_RECEIVE_BYTES)):
                raise ConnectionResetError
            if self._can_hurry_acks:
                self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            self._parser.feed(data)
            replies = []
            while (reply := self._parser.next()) is not INCOMPLETE:
                replies.append(reply)
        except (BlockingIOError, ssl.SSLWantReadError):
            return []
        except OSError:
            raise Broken(Breakage.CLOSED, "the connection closed") from None
        except ProtocolError as error:
            raise Broken(Breakage.GARBLED, str(error)) from None
        finally:
            self._socket.settimeout(self.timeout_s)
        return replies


class Spare:
    """A connection for housekeeping, made when it is needed and again if it has been closed."""

    def __init__(self) -> None:
        self._connection: TargetConnection | None = None

    def call_all(
        self,
        address: Address,
        commands: Sequence[Sequence[bytes]],
        timeout_s: float = PATIENT_SECONDS,
    ) -> list[Reply]:
        try:
            self._connection = self._connection or TargetConnection(address, PATIENT_SECONDS)
            self._connection.timeout_s = timeout_s
            return self._connection.call_all(commands)
        except BaseException as error:
            was_stale = isinstance(error, Broken) and error.how is not Breakage.SILENT
            self.close()
            if not was_stale:
                raise
        with closing(TargetConnection(address, timeout_s)) as connection:
            return connection.call_all(commands)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None


def _reason(error: OSError | UnicodeError) -> str:
    text = getattr(error, "strerror", None) or str(error)
    return (
        f"no TLS handshake; is it a plain redis port? ({text})"
        if "_ssl.c" in text and "verify" not in text
        else text
    )


def _connect(address: Address, timeout_s: float) -> socket.socket:
    if isinstance(address.endpoint, str):
        local = socket.socket(socket.AF_UNIX)
        try:
            local.settimeout(timeout_s)
            local.connect(address.endpoint)
        except OSError:
            local.close()
            raise
        return local
    plain = socket.create_connection(address.endpoint, timeout_s)
    plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if address.tls is None:
        return plain
    return address.tls.wrap_socket(plain, server_hostname=address.tls_name or address.endpoint[0])


def address_to_log_in(url: str) -> Address:
    """With the URL's password, or else that in `REDISCLI_AUTH`, which keeps it out of `ps`.

    The variable may be meant for another server, so one that asks for no password is not sent it.
    """
    address = parse_address(url)
    password = os.fsencode(os.environ.get(PASSWORD_VARIABLE, ""))
    if not password or address.password not in (None, b"", MASK):
        return address
    if not address.user and _is_open(address):
        return replace(address, password=None)
    return replace(address, password=password)


def _is_open(address: Address) -> bool:
    anonymous = replace(address, password=None, database=0)
    with (
        suppress(Broken, Unreachable),
        closing(TargetConnection(anonymous, PATIENT_SECONDS)) as line,
    ):
        return not isinstance(line.call(b"PING"), Error)
    return False
