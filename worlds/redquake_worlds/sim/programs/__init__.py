"""How each kind of bundled node starts, in the simulation or in a process of its own."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from redquake_core.disk import Disk
from redquake_core.host import Host
from redquake_reference.engine.profiles import NEWEST, Profile, profile_named
from redquake_worlds.systems import Node, System
from redquake_worlds.world import Address, NodeState


class NodeHost(Host, Protocol):
    @property
    def disk(self) -> Disk:
        """It has what the node's last life left."""


@dataclass(frozen=True)
class Boot:
    host: NodeHost
    node: Node
    system: System
    addresses: Mapping[str, Address]  # of every node; in `sim` an address's host is a node's name
    die: Callable[[BaseException], None]
    bus_ports: Mapping[Address, int] = field(default_factory=dict)  # where not the usual ones

    @property
    def address(self) -> Address:
        return self.addresses[self.node.name]

    @property
    def profile(self) -> Profile:
        return profile_named(self.system.profile) if self.system.profile else NEWEST

    def stopped(self, failure: Exception | None) -> None:
        """For a node that stops by itself, which no story asks it to do."""
        self.die(failure or RuntimeError("it shut down"))


@dataclass(frozen=True)
class Running:
    """What the world may ask of a node."""

    # A term or epoch, and the node that is known to have won it. Asked as the node sends commands.
    leader: Callable[[], tuple[int, str] | None] = lambda: None
    # A story begins once every node is ready, and any office has a holder.
    ready: Callable[[], bool] = lambda: True
    # Asked at each command that it sends or is sent, so it must be cheap.
    state: Callable[[], NodeState] = lambda: ((), 0, 0)


Program = Callable[[Boot], Awaitable[Running]]  # returns once the node is listening
