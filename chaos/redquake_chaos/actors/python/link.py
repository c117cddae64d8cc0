"""How code in a client's process, or in a child of it, talks to its actor."""

import _thread
import itertools
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from redquake_chaos.actors.messages import (
    Effect,
    ReadRecords,
    Record,
    RecordedKinds,
    Reply,
    Request,
    plain,
)
from redquake_core.errors import UsageError
from redquake_worlds.net.channel import Channel
from redquake_worlds.sim import syscalls
from redquake_worlds.sim.runtime.scheduler import SCHEDULER

ADDRESS_VARIABLE = "REDQUAKE_SOCKET"

_Listener = Callable[[Any], None]  # it must not wait


class SimLink:
    def __init__(self, listener: _Listener) -> None:
        self.tell = SCHEDULER.tell
        self._listener = listener
        self._numbers = itertools.count()
        self._replies: dict[int, object] = {}
        SCHEDULER.on_turn.append(self._take)

    def ask(self, message: object) -> Any:
        return SCHEDULER.call(syscalls.Request(message))

    def wait_for(self, message: object) -> Any:
        """Ask what may take time to answer, in which other threads go on."""
        number = next(self._numbers)
        SCHEDULER.call(syscalls.Post(number, message))
        SCHEDULER.wait(lambda: number in self._replies)
        return self._replies.pop(number)

    def _take(self, turn: syscalls.Turn) -> None:
        for message in turn.messages:
            if type(message) is syscalls.Posted:
                self._replies[message.number] = message.reply
            else:
                self._listener(message)


class RealLink:
    def __init__(self, channel: Channel | None, listener: _Listener = print) -> None:
        """Without a channel, it dials the actor."""
        self._listener = listener
        self._numbers = itertools.count()
        self._address = os.environ[ADDRESS_VARIABLE]
        self._open(channel)
        os.register_at_fork(after_in_child=self._reopen)

    def tell(self, message: object) -> None:
        with self._sending:
            self._channel.send(message)

    def ask(self, message: object) -> Any:
        number = next(self._numbers)
        reply = self._replies[number] = SimpleQueue[object]()
        self.tell(Request(number, message))
        return reply.get()

    wait_for = ask

    def _reopen(self) -> None:
        self._channel.close()
        self._open(None)

    def _open(self, channel: Channel | None) -> None:
        self._sending = threading.RLock()
        self._replies: dict[int, SimpleQueue[object]] = {}
        self._channel = channel or self._dial()
        _thread.start_new_thread(self._listen, ())  # which `threading.enumerate` does not show

    def _dial(self) -> Channel:
        dialled = socket.socket(socket.AF_UNIX)
        if dialled.connect_ex(self._address):  # its story is over
            os._exit(1)
        return Channel(dialled.detach())

    def _listen(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # they are the user's
        with suppress(EOFError, OSError):
            while True:
                if isinstance(message := self._channel.receive(), Reply):
                    self._replies.pop(message.number).put(message.value)
                else:
                    self._listener(message)
        with suppress(OSError):
            os.killpg(os.getpid(), signal.SIGKILL)  # only if it leads a group
        os._exit(1)


Link = SimLink | RealLink

_links: list[Link] = []


def set_link(link: Link) -> None:
    _links.append(link)


def current_link() -> Link:
    if not _links and ADDRESS_VARIABLE in os.environ:  # in another program that a client has run
        set_link(RealLink(None))
    if not _links:
        caller = sys._getframe(2)
        raise UsageError(
            f"{caller.f_code.co_filename}, line {caller.f_lineno}: only a client can do this, "
            "and only while a story runs"
        )
    return _links[0]


def record(kind: str, value: object = None) -> None:
    """Note an effect outside Redis, such as a charge. It stays even if this client crashes."""
    if not isinstance(kind, str):
        raise TypeError('record takes a kind, then a value: record("charge", order)')
    current_link().ask(Effect(kind, plain(value)))


class Records(Mapping[str, list[Any]]):
    """What an invariant is given: by kind, the values recorded so far. Each look asks anew."""

    def __init__(self) -> None:
        self._values: dict[str, list[Any]] = {}  # the invariant may sort or change these lists
        self._counts: dict[str, int] = {}

    def entries(self, kind: str) -> list[Record]:
        """Each value with its time and its client."""
        entries: list[Record] = current_link().ask(ReadRecords(kind))
        return entries

    def __getitem__(self, kind: str) -> list[Any]:
        entries, values = self.entries(kind), self._values.setdefault(kind, [])
        values += [each.value for each in entries[self._counts.get(kind, 0) :]]
        self._counts[kind] = len(entries)
        return values

    def get(self, kind: str, default: Any = None) -> Any:
        return self[kind] or default

    def __contains__(self, kind: object) -> bool:
        return kind in self._kinds()

    def __iter__(self) -> Iterator[str]:
        return iter(self._kinds())

    def __len__(self) -> int:
        return len(self._kinds())

    def __repr__(self) -> str:
        return repr(dict(self))

    def _kinds(self) -> list[str]:
        kinds: list[str] = current_link().ask(RecordedKinds())
        return kinds
