"""A cluster of three real primaries, for benchmarks and tests."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from redquake_conformance.target.target import ask_at
from redquake_reference.slots import even_shares
from redquake_worlds.external.address import Address, parse_address
from testkit.processes import free_ports, serving, wait_until

PRIMARIES = 3


@contextmanager
def real_cluster(
    program: str = "redis-server",
    options: Sequence[str] = ("--port", "{port}"),
    url: str = "redis://127.0.0.1:{port}",
) -> Iterator[list[str]]:
    """Gives each node's URL, in the order of their slots."""
    with ExitStack() as stack:
        ports = free_ports(2 * PRIMARIES)
        pairs = list(zip(ports[::2], ports[1::2], strict=True))
        for port, bus_port in pairs:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="redquake-"))
            words = [program, "--bind", "127.0.0.1", "--save", "", "--hz", "100", *options]
            words += ["--cluster-enabled", "yes", "--cluster-port", str(bus_port)]
            stack.enter_context(serving(words, port, folder))
        urls = [url.format(port=port) for port, _ in pairs]
        _form([parse_address(each) for each in urls], pairs)
        yield urls


def _form(nodes: list[Address], ports: list[tuple[int, int]]) -> None:
    for epoch, (node, slots) in enumerate(zip(nodes, even_shares(PRIMARIES), strict=True), 1):
        ask_at(node, b"CLUSTER", b"ADDSLOTSRANGE", b"%d" % slots[0], b"%d" % slots[-1])
        ask_at(node, b"CLUSTER", b"SET-CONFIG-EPOCH", b"%d" % epoch)
        for port, bus_port in ports[: epoch - 1]:
            ask_at(node, b"CLUSTER", b"MEET", b"127.0.0.1", b"%d" % port, b"%d" % bus_port)
    wait_until(lambda: all("state:ok" in str(ask_at(node, b"CLUSTER", b"INFO")) for node in nodes))
