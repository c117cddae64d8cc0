"""How each kind of real node is started, and asked how it is."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from redquake_worlds.process.backend import Launch, Port
from redquake_worlds.systems import Node, System
from redquake_worlds.world import Address

Claim = tuple[int, str]  # a term or epoch, and the node that won it


class NotYet(Exception):
    """The node is not up, or did not answer as one that is."""


@dataclass(frozen=True)
class Plan:
    node: Node
    system: System
    ports: Mapping[str, Sequence[Port]]  # of every node

    @property
    def port(self) -> Port:
        return self.ports[self.node.name][0]


class Program(ABC):
    """One node's. Its questions go to the node's private port, where no fault is in the way."""

    poll_s = 0.04  # how often it may be asked who leads

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    def listens_at(self, port: Port) -> Address:
        return port.private

    def towards_it(self, relay: asyncio.Protocol) -> asyncio.Protocol:
        """What speaks on each connection that a relay makes to it."""
        return relay

    @abstractmethod
    def launch(self) -> Launch: ...

    @abstractmethod
    async def ping(self) -> None:
        """Return once it has dealt with all that had reached it, or raise `NotYet`."""

    async def set_up(self) -> None:  # noqa: B027 - most need nothing
        """After each start, before anything else reaches it."""

    async def identify(self) -> str:
        """Such as "Redis 7.0.15". Empty for a bundled node."""
        return ""

    async def is_ready(self) -> bool:
        """For a story to begin."""
        return True

    async def leader(self) -> Claim | None:
        return None

    async def wall_clock_ms(self) -> float | None:
        """None if it will not say."""
        return None

    def close(self) -> None:  # noqa: B027
        """Its process has ended."""


def _runs_anywhere(system: System) -> None:
    return None


@dataclass(frozen=True)
class Software:
    """What a world runs for one kind of node."""

    program: Callable[[Plan], Program]
    port_count: int = 1
    weight: int = 1  # its load on the machine, where a Redis server's is 1
    cannot_run: Callable[[System], str | None] = _runs_anywhere
    starts_formed: bool = False  # of a cluster's members
    reshards_by_restart: bool = False  # of a proxy that has no commands for it
