"""A relay before a real server, a thread for each client, in which some commands have a middle.

    python race_bugs.py BUG.. --port PORT --backend PORT

One command at a time, all but `STRLEN:wrong` give Redis's answers.
"""

import argparse
import socket
import socketserver
import time
from collections.abc import Callable
from contextlib import closing, suppress
from io import BufferedReader
from typing import Any

import hiredis

from redquake_reference.wire import encode_command

Words = list[bytes]
Call = Callable[..., bytes]  # sends a command, and gives its reply as it came
Bug = Callable[..., bytes | None]  # None leaves the command to the server

WINDOW_S = 0.0005
BUGS: dict[str, Bug] = {}


def bug(name: str) -> Callable[[Bug], Bug]:
    return lambda function: BUGS.setdefault(name, function)


def window() -> None:
    time.sleep(WINDOW_S)


@bug("INCR:loses")
def _incr(call: Call, key: bytes) -> bytes | None:
    old = call(b"GET", key)
    if not (old[:1] == b"$" and _text(old).isdigit() and len(_text(old)) < 9):
        return None
    if _text(old) != b"%d" % int(_text(old)):
        return None
    window()
    call(b"SET", key, b"%d" % (int(_text(old)) + 1), b"KEEPTTL")
    return b":%d\r\n" % (int(_text(old)) + 1)


@bug("HSETNX:twice")
def _hsetnx(call: Call, key: bytes, field: bytes, value: bytes) -> bytes | None:
    if call(b"HEXISTS", key, field) != b":0\r\n":
        return None
    window()
    call(b"HSET", key, field, value)
    return b":1\r\n"


@bug("SMOVE:gap")
def _smove(call: Call, source: bytes, destination: bytes, member: bytes) -> bytes | None:
    fits = source != destination and call(b"SCARD", destination)[:1] == b":"
    if not fits or call(b"SREM", source, member) != b":1\r\n":
        return None
    window()
    call(b"SADD", destination, member)
    return b":1\r\n"


@bug("MSET:half")
def _mset(call: Call, key: bytes, value: bytes, *rest: bytes) -> bytes | None:
    if not rest or len(rest) % 2:
        return None
    call(b"SET", key, value)
    window()
    return call(b"MSET", *rest)


@bug("MGET:torn")
def _mget(call: Call, key: bytes, *rest: bytes) -> bytes | None:
    parts = []
    for each in (key, *rest):
        parts.append(call(b"MGET", each).removeprefix(b"*1\r\n"))
        window()
    return b"*%d\r\n" % len(parts) + b"".join(parts)


@bug("SETEX:late")
def _setex(call: Call, key: bytes, seconds: bytes, value: bytes) -> bytes | None:
    if seconds not in (b"100", b"1000", b"5000", b"86400"):
        return None
    reply = call(b"SET", key, value)
    window()
    call(b"EXPIRE", key, seconds)
    return reply


@bug("ZPOPMIN:twice")
def _zpopmin(call: Call, key: bytes) -> bytes | None:
    reply = call(b"ZRANGE", key, b"0", b"0", b"WITHSCORES")
    if reply[:2] != b"*2":
        return None
    window()
    call(b"ZREM", key, _parsed(reply)[0])
    return reply


@bug("BLPOP:sleeps")
def _blpop(call: Call, key: bytes, timeout: bytes) -> bytes | None:
    """It looks, and then waits for news that it has just missed."""
    if call(b"EXISTS", key) != b":0\r\n":
        return None
    window()
    return b"" if call(b"TYPE", key) == b"+list\r\n" else None


@bug("STRLEN:wrong")
def _strlen(call: Call, key: bytes) -> bytes | None:
    return b":77\r\n"


def _parsed(raw: bytes) -> Any:
    reader = hiredis.Reader()
    reader.feed(raw)
    return reader.gets()


def _text(raw: bytes) -> bytes:
    return _parsed(raw) or b""


def _raw_reply(file: BufferedReader) -> bytes:
    line = file.readline()
    if not line:
        raise ConnectionError
    size = int(line[1:]) if line[:1] in b"$=*%~>" else -1
    if line[:1] in b"$=":
        return line + (file.read(size + 2) if size >= 0 else b"")
    return line + b"".join(_raw_reply(file) for _ in range(size * (1 + (line[:1] == b"%"))))


class Backend:
    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._replies = self._socket.makefile("rb")

    def call(self, *command: bytes) -> bytes:
        self._socket.sendall(encode_command(command))
        return _raw_reply(self._replies)

    def close(self) -> None:
        self._replies.close()
        self._socket.close()


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 64
    bugs: list[str]
    backend: int


class Relay(socketserver.StreamRequestHandler):
    server: Server
    rfile: BufferedReader
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.queued: list[Words] | None = None
        self.watcher: Backend | None = None
        self.watched = False
        with closing(Backend(self.server.backend)) as backend, suppress(OSError):
            self.call = backend.call
            while self.rfile.peek(1)[:1] == b"*":
                self.wfile.write(self.answer(_parsed(_raw_reply(self.rfile))))

    def answer(self, command: Words) -> bytes:
        name, bugs = command[0].upper().decode("latin-1"), self.server.bugs
        if name == "COMMAND" or name.endswith("SUBSCRIBE") or command[1:2] == [b"REPLY"]:
            return b"-ERR unknown command\r\n"
        if name == "WATCH" and "WATCH:gap" in bugs and self.queued is None:
            self.watcher = self.watcher or Backend(self.server.backend)
            return self.watcher.call(*command)
        if name == "EXEC" and self.queued is not None:
            return self.execute(self.queued)
        planted = [BUGS[each] for each in bugs if each in BUGS and each.startswith(f"{name}:")]
        if planted and self.queued is None:
            try:
                if (reply := planted[0](self.call, *command[1:])) is not None:
                    return reply
            except TypeError:  # other arguments than the bug takes
                pass
        reply = self.call(*command)
        if reply == b"+QUEUED\r\n" and self.queued is not None:
            self.queued.append(command)
        elif name in ("MULTI", "DISCARD", "RESET") and reply[:1] == b"+":
            self.queued = [] if name == "MULTI" else None
        self.watched |= name == "WATCH"
        return reply

    def execute(self, queued: list[Words]) -> bytes:
        watched, self.queued, self.watched = self.watched, None, False
        if self.watcher:  # the watch is checked first, and the commands run a little later
            watcher, self.watcher = self.watcher, None
            with closing(watcher):
                watcher.call(b"MULTI")
                if (reply := watcher.call(b"EXEC")) != b"*0\r\n":
                    self.call(b"DISCARD")
                    return reply
            window()
        if "EXEC:half" in self.server.bugs and not watched and queued[1:]:
            self.call(b"DISCARD")
            parts = []
            for command in queued:
                parts.append(self.transaction([command]).removeprefix(b"*1\r\n"))
                window()
            return b"*%d\r\n" % len(parts) + b"".join(parts)
        return self.call(b"EXEC")

    def transaction(self, commands: list[Words]) -> bytes:
        for command in ([b"MULTI"], *commands):
            self.call(*command)
        return self.call(b"EXEC")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("bugs", nargs="*")
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--backend", type=int, required=True)
    options = parser.parse_args()
    with Server(("127.0.0.1", options.port), Relay) as server:
        server.bugs, server.backend = options.bugs, options.backend
        server.serve_forever()
