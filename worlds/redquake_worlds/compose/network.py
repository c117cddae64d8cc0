"""A copy's networks, and a sidecar for each container, whose interfaces that container shares.

So a service keeps its address and its packet filter while it is down, and needs no tools.
"""

import re
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from ipaddress import IPv4Address

from redquake_worlds.compose.private import Blueprint, Container
from redquake_worlds.docker.engine import asked_to
from redquake_worlds.docker.packet_filter import PacketFilter
from redquake_worlds.docker.resources import Resources
from redquake_worlds.world import WorldError

_TABLE = "inet redquake"
_ADDRESS = re.compile(r"(?<![\d.])\d+\.\d+\.\d+\.\d+(?!\.?\d)")
# Docker passes a name that it does not know to the server at 127.0.0.1. With none there, each
# lookup would hang for seconds. So the question is sent back, flagged as "no such name".
_NO_SUCH_NAME = (
    "ip daddr 127.0.0.1 udp dport 53 notrack"
    " udp dport set udp sport udp sport set 53 @th,80,16 set 0x8183"
)
_LISTENING = "0A"
_AT_ONCE = 8


class Sidecar:
    def __init__(
        self,
        resources: Resources,
        name: str,
        container: Container,
        networks: "Networks",
    ) -> None:
        engine = resources.engine
        endpoints = {
            networks.names[network]: {
                "aliases": list(dict.fromkeys(container.aliases[network])),
                "ipv4_address": fixed and networks.moved(fixed),
            }
            for network, fixed in container.addresses.items()
        }
        first = next(iter(endpoints), "none")
        joining = {first: engine.create_endpoint_config(**endpoints[first])} if endpoints else {}  # type: ignore[arg-type]
        self.shell = resources.new_shell(
            f"{name}-filter",
            config={
                "hostname": container.hostname,
                "networking_config": engine.create_networking_config(joining),  # type: ignore[arg-type]
            },
            network_mode=first,
            cap_add=["NET_ADMIN"],
            dns=["127.0.0.1"],  # so a name that is not the stack's is never looked up outside
            extra_hosts=list(map(networks.moved, container.extra_hosts)),
            sysctls=container.sysctls,
        )
        with asked_to(f"connect {name}"):
            for network in list(endpoints)[1:]:
                engine.connect_container_to_network(
                    self.shell.container,
                    network,
                    **endpoints[network],  # type: ignore[arg-type]
                )
            found = engine.inspect_container(self.shell.container)
        joined = found["NetworkSettings"]["Networks"]
        self.hosts: list[str] = [joined[network]["IPAddress"] for network in endpoints]
        aliases = (alias for each in container.aliases.values() for alias in each)
        self.names = {*self.hosts, *aliases, found["Config"]["Hostname"], self.shell.container}
        self.names |= {f"{self.shell.container}.{network}" for network in endpoints}
        self.filter = PacketFilter(self.shell, _TABLE, self.hosts)

    def confine(self, peers: Iterable[str]) -> None:
        """An internal network still leads to the host, and to the ports published there."""
        allowed = "".join(f" ip daddr {host} accept;" for host in peers)
        self.shell.run(
            f"nft 'table {_TABLE} {{"
            " chain cuts { type filter hook input priority 0; };"
            f" chain names {{ type filter hook output priority -300; {_NO_SUCH_NAME}; }};"
            " chain confined { type filter hook output priority 0; policy drop;"
            f" oif lo accept; ct direction reply accept;{allowed}"
            " tcp flags & rst == rst accept; }; }'"
        )

    def listening(self) -> list[int]:
        """The ports that other containers can dial."""
        table = self.shell.run("{ cat /proc/net/tcp /proc/net/tcp6 || true; }")
        found = re.findall(rf"\d+: (\w+):(\w+) \S+ {_LISTENING} ", table)
        own = {IPv4Address(host).packed[::-1].hex().upper() for host in self.hosts}
        return sorted({int(port, 16) for at, port in found if not int(at, 16) or at[-8:] in own})


class Networks:
    def __init__(self, resources: Resources, blueprint: Blueprint) -> None:
        self._resources = resources
        self._blueprint = blueprint
        self._moves: dict[str, str] = {}
        self.names: dict[str, str] = {}  # ours, by theirs
        used = {network for each in blueprint.containers.values() for network in each.addresses}
        for network in sorted(used, key=lambda each: (each not in blueprint.subnets, each)):
            self.names[network] = self._new(network, f"-{len(self.names)}")

    def moved(self, text: str) -> str:
        """With each fixed address as it is in this copy."""
        return _ADDRESS.sub(lambda found: self._moves.get(found[0], found[0]), text)

    def add_sidecars(self) -> Mapping[str, Sidecar]:
        containers = self._blueprint.containers
        sidecars: dict[str, Sidecar] = {}

        def add(name: str) -> None:
            sidecars[name] = Sidecar(self._resources, name, containers[name], self)

        fixed = [name for name, each in containers.items() if any(each.addresses.values())]
        with ThreadPoolExecutor(_AT_ONCE) as threads:
            list(threads.map(add, fixed))  # first, or another could be given one's address
            list(threads.map(add, [name for name in containers if name not in fixed]))
            for network in self.names.values():
                self._resources.join(network)
            peers = [host for each in sidecars.values() for host in each.hosts]
            list(threads.map(lambda each: each.confine(peers), sidecars.values()))
        return {name: sidecars[name] for name in containers}

    def _new(self, network: str, suffix: str) -> str:
        """A subnet that is taken, as by the user's running project, gives way to a free one."""
        resources, subnet = self._resources, self._blueprint.subnets.get(network)
        try:
            return resources.new_network(suffix, subnet)
        except WorldError as error:
            if subnet is None or "overlap" not in str(error):
                raise
        free = resources.subnet_of(trial := resources.new_network(suffix))
        with asked_to("remove a network"):
            resources.engine.remove_network(trial)  # fixed addresses need a subnet given by name
        containers = self._blueprint.containers.values()
        fixed = filter(None, (each.addresses.get(network) for each in containers))
        self._moves |= {old: str(free[number]) for number, old in enumerate(fixed, 2)}
        return resources.new_network(suffix, str(free))
