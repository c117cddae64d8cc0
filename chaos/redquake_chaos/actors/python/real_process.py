"""A Python client's processes in a real world."""

import os
import socket
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from redquake_chaos.actors.messages import Reply, Request
from redquake_worlds.net.channel import Channel
from redquake_worlds.process.host import RealLoop
from redquake_worlds.process.tree import ProcessTree
from redquake_worlds.sim.kernel import Hear


class RealProcess:
    """A child that has something to say dials `address`."""

    def __init__(
        self, loop: RealLoop, address: Path, hear: Hear, on_end: Callable[[], None]
    ) -> None:
        self._loop = loop
        self._outside = loop.scheduler.outside
        self._hear = hear
        self._on_end = on_end
        self._tree: ProcessTree | None = None
        self._on_close = ExitStack()
        self._is_closed = False
        listener = self._on_close.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(bytes(address))
        listener.listen()
        self._watch(listener.fileno(), lambda: self._add(Channel(listener.accept()[0].detach())))

    def attach(self, channel: Channel, pid: int) -> None:
        self._first, self._pid = channel, pid
        self._add(channel)
        self._tree = ProcessTree(pid, pid)
        self._loop.adopt(self._tree)

    def send(self, message: object) -> None:
        self._first.send(message)

    def send_signal(self, number: int) -> None:
        if not self._is_closed:
            os.kill(self._pid, number)

    def close(self) -> None:
        self._is_closed = True
        if self._tree is not None:
            self._tree.kill()
        self._on_close.close()

    def _add(self, channel: Channel) -> None:
        self._on_close.callback(channel.close)
        self._watch(channel.fileno(), partial(self._receive, channel))

    def _watch(self, fd: int, on_readable: Callable[[], None]) -> None:
        self._outside.add_reader(fd, on_readable)
        self._on_close.callback(self._outside.remove_reader, fd)

    def _receive(self, channel: Channel) -> None:
        """Outside the host, which hears only when it is awake."""
        try:
            channel.read()
        except EOFError:
            self._outside.remove_reader(channel.fileno())
            if channel is self._first:
                self._loop.call_soon(self._unless_closed, self._end)
        while channel.messages:
            message, reply = channel.messages.popleft(), None
            if isinstance(message, Request):
                reply = partial(self._reply, channel, message.number)
                message = message.message
            self._loop.call_soon(self._unless_closed, self._hear, message, reply)

    def _end(self) -> None:
        self.close()
        self._on_end()

    def _reply(self, channel: Channel, number: int, value: object) -> None:
        self._unless_closed(channel.send, Reply(number, value))

    def _unless_closed(self, action: Callable[..., None], *args: object) -> None:
        if not self._is_closed:
            action(*args)
