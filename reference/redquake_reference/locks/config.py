from dataclasses import dataclass, field

from redquake_reference.address import Address
from redquake_reference.locks.raft.records import Tuning


@dataclass(frozen=True)
class NodeConfig:
    node: int  # its place in `addresses`
    addresses: tuple[Address, ...]
    secret: bytes  # the same on all nodes, so that no other program is taken for one of them
    snapshot_entries: int = 8192  # the log is compacted once it has this many
    tuning: Tuning = field(default_factory=Tuning)
