"""One node's view of who serves each slot, and so whether it runs a request or redirects it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from redquake_reference.address import Address
from redquake_reference.redirects import Redirect
from redquake_reference.slots import SLOTS, key_slot
from redquake_reference.wire import Error

CLUSTER_IS_DOWN = "CLUSTERDOWN The cluster is down"
_NOT_SERVED = "CLUSTERDOWN Hash slot not served"
_CROSS_SLOT = "CROSSSLOT Keys in request don't hash to the same slot"
_TRY_AGAIN = "TRYAGAIN Multiple keys request during rehashing of slot"


@dataclass(eq=False)
class Owner:
    """A node, as far as a redirect is concerned."""

    address: Address


Node = TypeVar("Node", bound=Owner)


@dataclass(slots=True)
class Request:
    """A command, or all the commands of a transaction."""

    keys: Sequence[bytes]
    writes: bool = False
    asking: bool = False  # it follows an ASK
    accepts_replica: bool = False
    names_channels: bool = False  # which never move, and are served while the cluster is down
    moves_keys: bool = False
    waits_for_move: bool = False  # neither end of a slot move runs it

    @property
    def stored_keys(self) -> Sequence[bytes]:
        return () if self.names_channels else self.keys


@dataclass(eq=False)
class Routing(Generic[Node]):
    me: Node
    owners: list[Node | None] = field(default_factory=lambda: [None] * SLOTS, repr=False)
    migrating: dict[int, Node] = field(default_factory=dict)  # each slot's destination
    importing: dict[int, Node] = field(default_factory=dict)  # each slot's source
    primary: Node | None = None  # of a replica
    is_up: bool = True

    def refusal(self, request: Request, exists: Callable[[bytes], bool]) -> Error | None:
        """The redirect or error that the request gets here, or None if it may run."""
        keys = request.keys
        if not keys:
            return None
        slot = key_slot(keys[0])
        owner = self.owners[slot]
        if owner is None:
            return Error(_NOT_SERVED)
        if len(keys) > 1 and any(key_slot(key) != slot for key in keys):
            return Error(_CROSS_SLOT)
        if request.waits_for_move and slot in (
            self.migrating if owner is self.me else self.importing
        ):
            return Error(_TRY_AGAIN)
        if not (self.is_up or request.names_channels):
            return Error(CLUSTER_IS_DOWN)
        if owner is self.me:
            if slot not in self.migrating or request.moves_keys or request.names_channels:
                return None
            if all(map(exists, keys)):
                return None
            is_split = any(map(exists, keys))
            return Error(_TRY_AGAIN) if is_split else _redirect("ASK", slot, self.migrating[slot])
        if slot in self.importing and (request.asking or request.moves_keys):
            is_whole = request.moves_keys or request.names_channels or len(set(keys)) == 1
            return None if is_whole or all(map(exists, keys)) else Error(_TRY_AGAIN)
        if owner is self.primary and request.accepts_replica and not request.writes:
            return None
        return _redirect("MOVED", slot, owner)

    def refusal_of_wait(self, request: Request) -> Error | None:
        """What ends a blocked command. A move that is under way does not."""
        slot = key_slot(request.keys[0])
        if not self.is_up:
            return Error(CLUSTER_IS_DOWN)
        if self.owners[slot] is self.me or slot in self.importing:
            return None
        return self.refusal(request, lambda key: False)

    def is_in_my_shard(self, slot: int) -> bool:
        return self.owners[slot] is (self.primary or self.me)


def _redirect(code: str, slot: int, node: Owner) -> Error:
    return Redirect(code, slot, node.address).as_error()
