"""A Python client's processes in a real world."""

import os
import socket
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from redquake_chaos.actors.messages import Hello, Reply, Request
from redquake_worlds.net.channel import Channel
from redquake_worlds.process.backend import ProcessGroup
from redquake_worlds.process.host import RealLoop
from redquake_worlds.sim.kernel import Hear


class _Group(ProcessGroup):
    def forget(self) -> None:
        self._is_reaped = True

    def ending(self) -> None:
        """Its channel tells of that."""


class RealProcess:
    """Each child says hello at `address`, since it may leave the group that faults strike."""

    def __init__(
        self, loop: RealLoop, address: Path, hear: Hear, on_end: Callable[[], None]
    ) -> None:
        self._loop = loop
        self._outside = loop.scheduler.outside
        self._hear = hear
        self._on_end = on_end
        self._groups: dict[Channel, _Group] = {}
        self._on_close = ExitStack()
        self._is_closed = False
        listener = self._on_close.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(bytes(address))
        listener.listen()
        self._watch(listener.fileno(), lambda: self._add(Channel(listener.accept()[0].detach())))

    def attach(self, channel: Channel, pid: int) -> None:
        self._first, self._pid = channel, pid
        self._add(channel)
        self._adopt(channel, pid)

    def send(self, message: object) -> None:
        self._first.send(message)

    def send_signal(self, number: int) -> None:
        if not self._is_closed:
            os.kill(self._pid, number)

    def close(self) -> None:
        self._is_closed = True
        for group in self._groups.values():
            group.kill()
            group.forget()
        self._on_close.close()

    def _add(self, channel: Channel) -> None:
        self._on_close.callback(channel.close)
        self._watch(channel.fileno(), partial(self._receive, channel))

    def _watch(self, fd: int, on_readable: Callable[[], None]) -> None:
        self._outside.add_reader(fd, on_readable)
        self._on_close.callback(self._outside.remove_reader, fd)

    def _adopt(self, channel: Channel, pid: int) -> None:
        self._groups[channel] = _Group(pid)
        self._loop.adopt(self._groups[channel])

    def _receive(self, channel: Channel) -> None:
        """Outside the host, which hears only when it is awake."""
        try:
            channel.read()
        except EOFError:
            self._outside.remove_reader(channel.fileno())
            if channel is self._first:
                self._loop.call_soon(self._unless_closed, self._on_end)
            else:
                with suppress(KeyError):
                    self._groups.pop(channel).forget()
        while channel.messages:
            message, reply = channel.messages.popleft(), None
            if isinstance(message, Request):
                reply = partial(self._reply, channel, message.number)
                message = message.message
            if isinstance(message, Hello) and reply:
                self._adopt(channel, message.pid)
                reply(None)
            else:
                self._loop.call_soon(self._unless_closed, self._hear, message, reply)

    def _reply(self, channel: Channel, number: int, value: object) -> None:
        self._unless_closed(channel.send, Reply(number, value))

    def _unless_closed(self, action: Callable[..., None], *args: object) -> None:
        if not self._is_closed:
            action(*args)
