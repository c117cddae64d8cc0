"""A cluster of three real primaries, for benchmarks and tests."""

import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import pairwise

from redquake_conformance.target.target import ask_at
from redquake_reference.slots import SLOTS
from redquake_worlds.target.address import Address, parse_address
from redquake_worlds.target.connection import Unreachable

PRIMARIES = 3
_START_SECONDS = 60


@contextmanager
def real_cluster(
    program: str = "redis-server",
    options: Sequence[str] = ("--port", "{port}"),
    url: str = "redis://127.0.0.1:{port}",
) -> Iterator[list[str]]:
    """Gives each node's URL, in the order of their slots."""
    with ExitStack() as stack:
        with ExitStack() as reserved:
            listeners = (socket.create_server(("127.0.0.1", 0)) for _ in range(2 * PRIMARIES))
            ports = [str(reserved.enter_context(each).getsockname()[1]) for each in listeners]
        pairs = list(zip(ports[::2], ports[1::2], strict=True))
        for port, bus_port in pairs:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="redquake-"))
            words = [program, "--bind", "127.0.0.1", "--save", "", "--hz", "100", "--dir", folder]
            words += ["--cluster-enabled", "yes", "--cluster-port", bus_port]
            words += [word.format(port=port) for word in options]
            process = stack.enter_context(subprocess.Popen(words, stdout=subprocess.DEVNULL))
            stack.callback(process.kill)
        urls = [url.format(port=port) for port, _ in pairs]
        _form([parse_address(each) for each in urls], pairs)
        yield urls


def _form(nodes: list[Address], ports: list[tuple[str, str]]) -> None:
    bounds = pairwise(SLOTS * number // PRIMARIES for number in range(PRIMARIES + 1))
    _wait_for(lambda: all(ask_at(node, b"PING") == b"PONG" for node in nodes))
    for epoch, (node, (first, end)) in enumerate(zip(nodes, bounds, strict=True), 1):
        ask_at(node, b"CLUSTER", b"ADDSLOTSRANGE", b"%d" % first, b"%d" % (end - 1))
        ask_at(node, b"CLUSTER", b"SET-CONFIG-EPOCH", b"%d" % epoch)
        for port, bus_port in ports[: epoch - 1]:
            ask_at(node, b"CLUSTER", b"MEET", b"127.0.0.1", port.encode(), bus_port.encode())
    _wait_for(lambda: all("state:ok" in str(ask_at(node, b"CLUSTER", b"INFO")) for node in nodes))


def _wait_for(holds: Callable[[], bool]) -> None:
    deadline_s = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline_s:
        with suppress(Unreachable):
            if holds():
                return
        time.sleep(0.02)
    raise TimeoutError("the cluster did not form")
