"""A node's place on the network. It is a container of its own, whose interfaces the node shares.

So the node keeps its address and its filter while it is down, and its image needs no tools.

A one-way partition also drops acknowledgements, so TCP soon stalls both ways.
"""

from collections.abc import Iterable

from redquake_worlds.docker.engine import asked_to
from redquake_worlds.docker.packet_filter import PacketFilter
from redquake_worlds.docker.resources import Resources
from redquake_worlds.process.backend import Port

_TABLE = "ip redquake"
_WITHOUT_A_PEER = ("02", "0A")  # the states SYN_SENT and LISTEN


class Sidecar:
    def __init__(self, resources: Resources, network: str, node: str) -> None:
        self.shell = resources.new_shell(
            f"{node}-filter", network_mode=network, cap_add=["NET_ADMIN"]
        )
        with asked_to("find a container's address"):
            settings = resources.engine.inspect_container(self.shell.container)["NetworkSettings"]
        self.host: str = settings["Networks"][network]["IPAddress"]
        self.filter = PacketFilter(self.shell, _TABLE, [self.host])

    def route(self, ports: Iterable[Port], public_host: str) -> None:
        """Nodes go by their public addresses, which are ours, so clients pass through our relays.

        What one node sends to another's is turned straight to that node's container.
        """
        turns = " ".join(
            "tcp dport {} dnat to {}:{};".format(port.public[1], *port.private) for port in ports
        )
        self.shell.run(
            f"nft 'table {_TABLE} {{"
            f" chain turns {{ type nat hook output priority -100; {turns} }};"
            " chain cuts { type filter hook input priority 0; };"
            " chain senders { type nat hook input priority 100;"
            f" ip saddr != {public_host} snat to {public_host}; }};"
            " }'"
        )

    def still_sending(self) -> set[tuple[str, str]]:
        """The two ends of each connection with bytes that its peer has not acknowledged."""
        sockets = map(str.split, self.shell.run("cat /proc/net/tcp").splitlines()[1:])
        return {
            (near, far)
            for _, near, far, state, queues, *_ in sockets
            if state not in _WITHOUT_A_PEER and int(queues.partition(":")[0], 16)
        }
