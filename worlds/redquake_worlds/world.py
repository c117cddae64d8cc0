"""What every world offers: it starts nodes, hosts clients, and carries out faults."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from redquake_core.host import Host
from redquake_core.steps import Fault
from redquake_worlds.systems import System

T = TypeVar("T")

Address = tuple[str, int]


@dataclass(frozen=True, eq=False)
class Strike:
    """A fault that really struck. One whose cue never came, or whose host was gone, has none."""

    fault: Fault
    host: str  # the one that had the fault's role at the time
    command: str | None = None  # the one that was its cue
    sender: str | None = None  # the host that sent that command


class Observer(Protocol):
    """Hears what happens in a world, as it happens."""

    def command_sent(self, host: str, command: str) -> None: ...

    def fault_began(self, strike: Strike) -> None: ...

    def fault_ended(self, strike: Strike) -> None:
        """Only faults that have a duration end."""


class ClientHost(Host, Protocol):
    def spawn(self, program: Coroutine[Any, Any, object]) -> None:
        """Run a program on this host. An exception from it ends the whole run."""


class World(Protocol):
    """One run of one system. The other methods are for `director`, which no fault strikes."""

    def run(self, director: Coroutine[Any, Any, T]) -> T:
        """Run until `director` ends, then clear everything away."""

    def now_ns(self) -> int:
        """The time since the run began."""

    async def start(self, system: System) -> dict[str, Address]:
        """Start the nodes, and give the address at which clients reach each."""

    def add_client(self, name: str) -> ClientHost: ...

    def inject(self, fault: Fault) -> None:
        """Strike now, or when the fault's cue comes."""

    async def heal(self) -> None:
        """Forget faults still waiting, let the others end, and wait until held bytes arrive."""


@dataclass(frozen=True)
class WorldKind:
    name: str
    faults: frozenset[str]  # those that it can do
    create: Callable[[int, int, Observer], World]  # from a seed and a latency in microseconds
