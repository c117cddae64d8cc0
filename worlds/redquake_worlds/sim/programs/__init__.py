"""How each kind of node starts in the simulation, at first and after every crash."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from redquake_worlds.sim.host import SimHost
from redquake_worlds.systems import Node, System
from redquake_worlds.world import Address


@dataclass(frozen=True)
class Boot:
    host: SimHost  # its `disk` has what the node's last life left
    node: Node
    system: System
    addresses: Mapping[str, Address]  # of every node; the host in an address is the node's name

    @property
    def address(self) -> Address:
        return self.addresses[self.node.name]

    def stopped(self, failure: Exception | None) -> None:
        """For a node that stops by itself, which no story asks it to do."""
        self.host.loop.fail(failure or RuntimeError("it shut down"))


@dataclass(frozen=True)
class Running:
    """What the world may ask of a node."""

    # A term or epoch, and the node that is known to have won it. Asked as the node sends commands.
    leader: Callable[[], tuple[int, str] | None] = lambda: None
    # A story begins once every node is ready, and any office has a holder.
    ready: Callable[[], bool] = lambda: True


Program = Callable[[Boot], Awaitable[Running]]  # returns once the node is listening
