"""What a workload's client has to work with."""

import itertools
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field

from redquake_chaos.actors.actors import Actors
from redquake_chaos.actors.client import Connection, Traffic
from redquake_chaos.actors.discovery import PrimaryConnection
from redquake_chaos.actors.routing import ClusterConnection
from redquake_chaos.recording import Recorder
from redquake_core.chaos import Settings
from redquake_worlds.systems import System
from redquake_worlds.systems.sharded import PROXY
from redquake_worlds.world import Address, ClientHost


@dataclass(kw_only=True)
class Env:
    client: int
    host: ClientHost
    system: System
    addresses: Mapping[str, Address]
    settings: Settings
    world: str  # its name
    recorder: Recorder
    now_ns: Callable[[], int]  # the history's clock
    # The next four are only for a client that does operations.
    # Performs and records an operation beside the client's own, as a watchdog does. Once the
    # story's steps are over it does nothing, and says False.
    beside: Callable[[str], Awaitable[bool]] = field(init=False)
    # Makes an operation the client's next, ahead of the story's, as an acknowledgement would be.
    do_next: Callable[[str], None] = field(init=False)
    # Adds an operation to the client's after so many milliseconds. The story waits for it.
    do_later: Callable[[float, str], None] = field(init=False)
    steps_are_over: Callable[[], bool] = field(init=False)
    # A client with sockets of its own counts its requests here: an error after none is a `fail`.
    traffic: Traffic = field(default_factory=Traffic)
    actors: Actors

    def unique_values(self) -> Iterator[int]:
        """No other client writes these, so a checker can tell whose write a read saw."""
        return itertools.count(self.client + 1, self.settings.clients + 1)

    def connection(self, node: str, timeout_ms: int | None = None) -> Connection:
        timeout_ms = timeout_ms or self.settings.timeout_ms
        return Connection(self.addresses[node], timeout_ms, self.traffic)

    def primary(self) -> Connection:
        """To whatever takes writes. Each client begins by asking a different sentinel."""
        timeout_ms = self.settings.timeout_ms
        return primary_of(self.system, self.addresses, timeout_ms, self.traffic, self.client)


def primary_of(
    system: System, addresses: Mapping[str, Address], timeout_ms: int, traffic: Traffic, client: int
) -> Connection:
    if system.entry is not None:
        return Connection(addresses[system.entry], timeout_ms, traffic)
    if system.shards and PROXY in addresses:
        return Connection(addresses[PROXY], timeout_ms, traffic)
    if system.shards:
        return ClusterConnection(system, addresses, timeout_ms, traffic)
    sentinels = [addresses[name] for name in system.running("sentinel")]
    if not sentinels:
        return Connection(addresses[system.running("server")[0]], timeout_ms, traffic)
    first = client % len(sentinels)
    in_turn = sentinels[first:] + sentinels[:first]
    return PrimaryConnection(in_turn, timeout_ms, traffic, system.service)
