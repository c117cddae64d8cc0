"""Asks Linux which process a connection comes from. So any program's links can be told apart."""

import os
import socket
import struct
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from redquake_worlds.process.descendants import numbered_in
from redquake_worlds.world import Address

# As in sock_diag(7).
_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_REQUEST = 1
_EVERY_STATE = 0xFFFFFFFF
_NO_COOKIE = b"\xff" * 8
_NO_PEER = ("0.0.0.0", 0)
_HEADER = struct.Struct("=IHHII")
_QUESTION = struct.Struct("=BBxxI")
_ENDS = struct.Struct("!HH16s16sI8s")
_ANSWER = struct.Struct("=4xH78xI")  # the message's type, and the socket's inode


def group_that_dialled(
    source: Address,
    destination: Address,
    groups: Collection[int],
    descendants: Iterable[tuple[int, int]],
) -> int | None:
    """Which of these process groups has the socket at `source`. None if it is already closed.

    `descendants` are pids, each with the group that it counts as part of.
    """
    inode = _inode(source, destination)
    if not inode:
        return None
    name = f"socket:[{inode}]"
    members = _members(groups, descendants)
    return next((group for pid, group in members if name in _open_files(pid)), None)


def is_served_outside(address: Address, group: int) -> bool:
    """Whether the processes that are seen to listen there are all of other groups."""
    name = f"socket:[{_inode(address, _NO_PEER)}]"
    if any(name in _open_files(pid) for pid, _ in _members([group])):
        return False
    return any(name in _open_files(pid) for pid in numbered_in("/proc"))


def _inode(source: Address, destination: Address) -> int:
    hosts = socket.inet_aton(source[0]), socket.inet_aton(destination[0])
    question = _QUESTION.pack(socket.AF_INET, socket.IPPROTO_TCP, _EVERY_STATE)
    question += _ENDS.pack(source[1], destination[1], *hosts, 0, _NO_COOKIE)
    header = _HEADER.pack(_HEADER.size + len(question), _SOCK_DIAG_BY_FAMILY, _REQUEST, 0, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(header + question)
        kind, inode = _ANSWER.unpack_from(kernel.recv(4096))  # an error quotes the question
    return int(inode) if kind == _SOCK_DIAG_BY_FAMILY else 0


def _members(
    groups: Collection[int], descendants: Iterable[tuple[int, int]] = ()
) -> Iterator[tuple[int, int]]:
    """Each with its group. The leaders come first, as the rest take a search."""
    yield from zip(groups, groups, strict=True)
    yield from descendants
    for pid in numbered_in("/proc"):
        with suppress(OSError):
            if (group := os.getpgid(pid)) in groups:
                yield pid, group


def _open_files(pid: int) -> Iterator[str]:
    with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as files:
        for file in files:
            with suppress(OSError):
                yield os.readlink(file)  # noqa: PTH115 - a third of the time of Path.readlink


def can_ask() -> bool:
    """Some kernels and sandboxes do not answer."""
    with (
        suppress(OSError, AttributeError),
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as dialler,
    ):
        return bool(_inode(dialler.getsockname(), listener.getsockname()))
    return False
