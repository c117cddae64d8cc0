"""What every world offers: it starts nodes, hosts clients, and carries out faults."""

from collections.abc import Awaitable, Callable, Collection, Coroutine, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from redquake_core.chaos import StackFigures
from redquake_core.errors import UsageError
from redquake_core.host import Host
from redquake_core.steps import Fault
from redquake_worlds.options import WorldOptions
from redquake_worlds.systems import System

T = TypeVar("T")

Address = tuple[str, int]
RestartProxy = Callable[[Sequence[str]], Awaitable[None]]  # over these shards; until it is ready


class WorldError(UsageError):
    """The world could not run a story, which says nothing about the scenario."""


class Disturbed(WorldError):
    """The machine spoiled one run, as by a port clash. Another may well succeed."""


@dataclass(frozen=True, eq=False)
class Strike:
    """A fault that really struck. If its trigger never came or its host was gone, it has none."""

    fault: Fault  # with each role replaced by the host that had it
    step: int | None = None  # of the story, as it was given to `inject`
    leaders: tuple[str, ...] = ()  # the nodes that were then primary or leader
    command: str | None = None  # the one that was its trigger
    sender: str | None = None  # the hosts that this command went between
    receiver: str | None = None


# What a node is at one moment: a few plain values, such as its role, that have few combinations;
# then its epoch or term, and its offset. Those two mean something only beside other nodes'.
NodeState = tuple[tuple[str | int, ...], int, int]


class Observer(Protocol):
    """Is told what happens in a world, as it happens."""

    def command_sent(self, sender: str, receiver: str, command: str, data: bytes) -> None: ...

    def disk_synced(self, node: str) -> None: ...

    def fault_began(self, strike: Strike) -> None: ...

    def fault_ended(self, strike: Strike) -> None:
        """Only faults that have a duration end."""

    def elected(self, node: str) -> None:
        """The first calls name the node that holds each elected role at the start."""

    def node_changed(self, node: str, state: NodeState) -> None:
        """Only simulated nodes show their state, and only as they are party to a command."""

    def node_died(self, node: str, cause: str) -> None:
        """With no fault as the cause. It stays down."""

    def identified(self, target: str) -> None:
        """What real nodes say they are, such as "Redis 7.0.15"."""

    def node_logged(self, node: str, log: str) -> None:
        """The last of what a real node printed, once the run is over."""


class ClientHost(Host, Protocol):
    def spawn(self, program: Coroutine[Any, Any, object]) -> None:
        """Run a program on this host. An exception from it ends the whole run."""


class World(Protocol):
    """One run of one system. The other methods are for `main`, which no fault strikes."""

    @property
    def restart_proxy(self) -> RestartProxy | None:
        """How the operator reshards a proxy that has no commands for that, as twemproxy."""

    @property
    def is_restarting(self) -> bool:
        """By the story a node is back, but its process is not up yet. The next step waits."""

    def run(self, main: Coroutine[Any, Any, T]) -> T:
        """Run until `main` ends, then clear everything away."""

    def now_ns(self) -> int:
        """The time since the system was ready."""

    async def start(self, system: System, faults: Collection[str] = ()) -> dict[str, Address]:
        """Start the nodes, fit for these kinds of fault, and give their addresses once ready."""

    def add_client(self, name: str) -> ClientHost: ...

    def inject(self, fault: Fault, step: int | None = None) -> None:
        """Strike now, or when the fault's trigger comes."""

    async def heal(self) -> None:
        """Forget faults still waiting, let the others end, and wait until held bytes arrive."""


def _one_run(system: System) -> int:
    return 1


@dataclass(eq=False)
class OwnStack:
    """A user's deployment, which takes the place of each scenario's system."""

    system: System
    runs_alone: bool  # no two copies at once, as it has fixed addresses
    figures: StackFigures | None = None  # once a search has measured them


@dataclass(frozen=True)
class WorldKind:
    """Worker processes get it by pickle."""

    name: str
    faults: frozenset[str]  # those that it can do
    create: Callable[[int, int, Observer], World]  # from a seed and a latency in microseconds
    cannot_run: Callable[[System], str | None]  # why not, and what to do about it
    options: WorldOptions = field(default_factory=WorldOptions)
    real_time: bool = False  # a story costs its real seconds, and may not run the same twice
    runs_a_core: Callable[[System], int] = _one_run  # at once, in real time
    pauses_nodes: bool = True  # or only clients
    sees_between_nodes: bool = True  # so that a command from node to node can be a fault's trigger
    stack: OwnStack | None = None
