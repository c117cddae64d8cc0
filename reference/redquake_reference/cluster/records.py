"""The node table as it is kept on disk, and ready-made ones for a new cluster."""

from collections.abc import Mapping, Sequence
from hashlib import sha1

from msgspec import Struct, msgpack

from redquake_core.disk import Disk
from redquake_reference.address import Address, format_address
from redquake_reference.cluster.slot_set import Slot, Spans
from redquake_reference.slots import even_shares
from redquake_reference.storage import Journal

TABLE_FILE = "nodes.redquake"
BUS_PORT_OFFSET = 10_000


class StoredNode(Struct, frozen=True):
    id: str
    address: Address
    bus_port: int
    primary_id: str | None = None
    config_epoch: int = 0
    slots: Spans = ()


class StoredTable(Struct, frozen=True):
    me: StoredNode
    others: tuple[StoredNode, ...] = ()
    current_epoch: int = 0
    voted_epoch: int = 0
    migrating: dict[Slot, str] = {}
    importing: dict[Slot, str] = {}


class TableFile:
    def __init__(self, disk: Disk) -> None:
        self._journal = Journal(disk, TABLE_FILE, version=1)

    def read(self) -> StoredTable | None:
        """Raises DamageError or OSError."""
        records = self._journal.read()
        try:
            return msgpack.decode(records[0], type=StoredTable) if records else None
        except ValueError as error:
            raise self._journal.damage(f"holds what this release cannot read ({error})") from None

    def write(self, table: StoredTable) -> None:
        self._journal.replace([msgpack.encode(table)])


def first_tables(
    primaries: Sequence[Address],
    replicas: Mapping[Address, Address] | None = None,
    bus_ports: Mapping[Address, int] | None = None,
) -> dict[Address, StoredTable]:
    """Each node's table in a cluster that is already formed, with the slots split evenly.

    `replicas` gives each one's primary.
    """

    def node(address: Address, primary: Address | None, epoch: int, slots: Spans) -> StoredNode:
        bus_port = bus_ports[address] if bus_ports else address[1] + BUS_PORT_OFFSET
        return StoredNode(_id(address), address, bus_port, primary and _id(primary), epoch, slots)

    shares = zip(primaries, even_shares(len(primaries)), strict=True)
    nodes = [
        node(each, None, rank, ((slots[0], slots[-1]),))
        for rank, (each, slots) in enumerate(shares, 1)
    ]
    epoch = len(nodes)
    nodes += [node(each, primary, 0, ()) for each, primary in (replicas or {}).items()]
    return {
        me.address: StoredTable(me, tuple(each for each in nodes if each is not me), epoch)
        for me in nodes
    }


def _id(address: Address) -> str:
    return sha1(format_address(address).encode()).hexdigest()
