"""Where a real world's nodes run: their ports and their processes."""

import os
import signal
import socket
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Protocol

from redquake_worlds.net.loop import HostedProcess
from redquake_worlds.world import Address


@dataclass(frozen=True)
class Port:
    """If the two differ, a relay listens at `public`, and so sees what nodes send each other."""

    public: Address  # what clients and other nodes dial, and what the node announces
    private: Address  # where it listens


@dataclass(frozen=True)
class Launch:
    """How a node starts. It runs in a folder of its own, which outlasts its crashes."""

    command: Sequence[str]
    files: Mapping[str, str] = field(default_factory=dict)  # put there once; it may rewrite them
    is_bundled: bool = False  # so a backend may have a quicker way to start it


class Process(HostedProcess, Protocol):
    def ending(self) -> str | None:
        """How it ended, if it has, as in "exit status 1"."""


class Backend(Protocol):
    """For one run. The world calls it outside any host, so it may use real sockets."""

    async def reserve(self, node: str, count: int) -> Sequence[Port]:
        """Ports that stay this node's until `close`. Clients use the first."""

    async def launch(self, node: str, launch: Launch) -> Process:
        """At first, and again once its last process has ended."""

    def set_clock(self, node: str, ahead_ms: int) -> None: ...

    def log(self, node: str) -> str:
        """The end of what it has printed, in all its lives."""

    def close(self) -> None:
        """Leave nothing behind. Every process has been told to die."""


class HeldPorts(ExitStack):
    def hold(self, host: str) -> Address:
        """While we hold it without listening, Linux gives it only to one who asks for it by number.

        So nothing takes a node's port before the node starts, or while it is down.
        """
        holder = self.enter_context(socket.socket())
        holder.bind((host, 0))
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        return host, holder.getsockname()[1]


class ProcessGroup:
    """A process and its children. Once it is reaped its id may be reused, so it gets no signal."""

    def __init__(self, leader_pid: int) -> None:
        self.group = leader_pid
        self._is_reaped = False

    def pause(self) -> None:
        self._signal(signal.SIGSTOP)

    def resume(self) -> None:
        self._signal(signal.SIGCONT)

    def kill(self) -> None:
        self._signal(signal.SIGKILL)

    def _signal(self, number: int) -> None:
        if not self._is_reaped:
            with suppress(ProcessLookupError, PermissionError):  # macOS, if all in it are dead
                os.killpg(self.group, number)


def spoken_ending(code: int) -> str:
    """Of an exit code, which is below zero for a signal."""
    return f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit status {code}"
