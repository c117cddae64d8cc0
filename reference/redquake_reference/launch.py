"""Runs nodes on real sockets until Ctrl-C: one in this process, or a system in child processes."""

import asyncio
import ctypes
import logging
import multiprocessing
import os
import signal
import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Protocol

from msgspec import msgpack

from redquake_core.errors import UsageError
from redquake_reference.address import format_address
from redquake_reference.storage import Journal, RealDisk

# A node calls this when it has stopped by itself: with the reason, if that was a failure.
Stop = Callable[[UsageError | None], None]

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_PR_SET_PDEATHSIG = 1

_log = logging.getLogger(__name__)


class Node(Protocol):
    async def listen(self, address: str, port: int) -> asyncio.Server: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Member:
    """A node of a system. `make` runs in the node's own process, inside its loop."""

    label: str
    port: int
    make: Callable[[Stop], Node]


def url(address: str, port: int) -> str:
    return f"redis://{format_address((address, port))}"


def run_node(make: Callable[[Stop], Node], address: str, port: int) -> None:
    def announce(listener: asyncio.Server, _: Stop) -> None:
        for bound in listener.sockets:
            print(f"Listening on {url(*bound.getsockname()[:2])}", flush=True)

    _show_log("")
    _run(make, address, port, announce)


def run_system(members: Sequence[Member], address: str, closing_words: str) -> None:
    """Start each in turn, print its address and process id, and then `closing_words`.

    A member that ends stays ended, and the rest go on. All end with this process, however it ends.
    """
    _show_log("")
    lifeline = os.pipe()
    children: dict[BaseProcess, Member] = {}
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            for member in members:
                children[_start_child(member, address, lifeline)] = member
            width = max(len(member.label) for member in members)
            for child, member in children.items():
                print(f"{member.label:{width}}  {url(address, member.port)}  pid {child.pid}")
            print(closing_words, flush=True)
            _outlive(children)
    finally:
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        for child in children:
            if child.pid is not None and child.is_alive():
                child.terminate()
                os.kill(child.pid, signal.SIGCONT)  # the user may have paused it
        for child in children:
            child.join()


def ports_file(system: str) -> str:
    return f"{system}-ports.redquake"


@contextmanager
def system_ports(
    system: str,
    address: str,
    entry_port: int,
    count: int,
    folder: Path | None,
    size_in_words: Callable[[int], str] = "a system of {} nodes".format,
) -> Iterator[list[int]]:
    """`entry_port`, then free ones. Nodes know each other by address, so a folder keeps those.

    The folder is locked meanwhile. Give each node a folder of its own inside it.
    """
    if folder is None:
        yield _free_ports(address, entry_port, count)
        return
    with closing(RealDisk(folder)) as disk:
        journal = Journal(disk, ports_file(system), version=1)
        with as_usage_error(f"cannot keep data in {folder}"):
            records = journal.read()
            if records:
                kept_address, ports = msgpack.decode(records[0], type=tuple[str, list[int]])
            else:
                kept_address, ports = address, _free_ports(address, entry_port, count)
            if len(ports) != count:
                kept, wanted = size_in_words(len(ports)), size_in_words(count)
                raise UsageError(f"{folder} holds {kept}, not {wanted}")
            if kept_address != address:
                raise UsageError(f"{folder} holds a system at {kept_address}, not at {address}")
            if entry_port in ports[1:]:
                raise UsageError(f"port {entry_port} is that of another node in {folder}")
            ports[0] = entry_port or ports[0]
            journal.replace([msgpack.encode((address, ports))])
        yield ports


@contextmanager
def as_usage_error(failure: str) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        raise UsageError(f"{failure}: {os.strerror(number) if number > 0 else error}") from None


def _free_ports(address: str, entry_port: int, count: int) -> list[int]:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with as_usage_error(f"cannot listen on {address} port {entry_port}"), ExitStack() as held:
        sockets = [held.enter_context(socket.socket(family)) for _ in range(count)]
        sockets[0].setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        # None listens, or whoever waits for the entry port would take the system to be up.
        for each, port in zip(sockets, [entry_port] + [0] * (count - 1), strict=True):
            each.bind((address, port))
        return [each.getsockname()[1] for each in sockets]


def _show_log(prefix: str) -> None:
    logging.basicConfig(format=f"{prefix}%(message)s", force=True)
    logging.getLogger(__package__).setLevel(logging.INFO)


def _run(
    make: Callable[[Stop], Node],
    address: str,
    port: int,
    on_listening: Callable[[asyncio.Server, Stop], None],
) -> None:
    async def serve() -> None:
        loop, stopped = asyncio.get_running_loop(), asyncio.Event()
        failures: list[UsageError] = []

        def stop(failure: UsageError | None) -> None:
            if failure is not None:
                failures.append(failure)
            stopped.set()

        # An exception from a signal handler could land inside a command, or be lost in a callback.
        for number in _STOP_SIGNALS:
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop, None))
        node = make(stop)
        with as_usage_error(f"cannot listen on {address} port {port}"):
            listener = await node.listen(address, port)
        on_listening(listener, stop)
        await stopped.wait()
        node.close()
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        if failures:
            raise failures[0]

    new_loop = import_module("uvloop").new_event_loop if find_spec("uvloop") else None
    with asyncio.Runner(loop_factory=new_loop) as runner:
        runner.run(serve())


def _start_child(member: Member, address: str, lifeline: tuple[int, int]) -> BaseProcess:
    context = multiprocessing.get_context("fork")
    news, child_end = context.Pipe(duplex=False)
    child = context.Process(target=_be_child, args=(member, address, lifeline, child_end))
    child.daemon = True
    child.start()
    child_end.close()
    try:
        failure = news.recv()
    except EOFError:
        failure = "it ended at once"
    if failure is not None:
        raise UsageError(f"{member.label}: {failure}")
    return child


def _be_child(member: Member, address: str, lifeline: tuple[int, int], news: Connection) -> None:
    """Only the parent keeps the lifeline's writing end, so it closes when the parent ends."""
    reading_end, writing_end = lifeline
    os.close(writing_end)
    if sys.platform == "linux":  # a paused child must wake to see that
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGCONT)
    _show_log(f"{member.label}: ")

    def report(_: asyncio.Server, stop: Stop) -> None:
        asyncio.get_running_loop().add_reader(reading_end, stop, None)
        news.send(None)
        news.close()

    try:
        _run(member.make, address, member.port, report)
    except UsageError as failure:
        if news.closed:
            _log.error("%s", failure)
        else:
            news.send(str(failure))
        sys.exit(2)


def _outlive(children: dict[BaseProcess, Member]) -> None:
    running = {child.sentinel: child for child in children}
    while running:
        wait(running)
        for child in [child for child in running.values() if not child.is_alive()]:
            del running[child.sentinel]
            _log.warning("%s (pid %s) has ended.", children[child].label, child.pid)
