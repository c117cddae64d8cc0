"""What a node knows of one member of its cluster, which may be itself."""

from dataclasses import dataclass, field
from math import inf

from redquake_reference.address import Address
from redquake_reference.cluster.records import StoredNode
from redquake_reference.cluster.slot_set import NO_SLOTS, SlotSet
from redquake_reference.engine.routing import Owner

NEVER_S = -inf


@dataclass(eq=False)
class Member(Owner):
    """Times are on the node's clock."""

    id: str
    bus_port: int
    primary_id: str | None = None
    config_epoch: int = 0  # of two claims to a slot, the one with the greater epoch wins
    slots: SlotSet = NO_SLOTS
    disowned: SlotSet = NO_SLOTS  # those of them that it no longer claims

    offset: int = 0  # in its shard's history
    life: bytes = b""  # with `serial`, the latest of its cards
    serial: int = 0
    is_displaced: bool = False  # another node answers at its address

    heard_s: float = NEVER_S
    asked_s: float | None = None  # since when a ping has gone unanswered
    next_ping_s: float = NEVER_S
    is_suspected: bool = False  # PFAIL: it is silent to us
    failed_s: float | None = None  # FAIL: since when a majority of the primaries has agreed
    suspects: list[str] = field(default_factory=list)  # those whom it cannot reach
    replaced_s: float = NEVER_S  # when we last voted for one of its replicas

    @property
    def bus_address(self) -> Address:
        return self.address[0], self.bus_port

    @property
    def claimed(self) -> SlotSet:
        return self.slots - self.disowned

    @property
    def is_primary(self) -> bool:
        return self.primary_id is None

    @property
    def has_failed(self) -> bool:
        return self.failed_s is not None

    def stored(self) -> StoredNode:
        return StoredNode(
            self.id,
            self.address,
            self.bus_port,
            self.primary_id,
            self.config_epoch,
            self.slots.spans,
        )
