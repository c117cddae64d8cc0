"""A stream and its consumer groups.

`stream.entries` and `group.pending` are sorted by id, so `[bytes(i) for i in stream.entries]`
lists ids as commands spell them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple, Self, TypeAlias

from msgspec import Meta
from sortedcontainers import SortedDict, SortedList

from redquake_reference.engine.arguments import INT64_MAX
from redquake_reference.engine.idempotency import Idempotency, PackedIdempotency
from redquake_reference.engine.stream_ids import MAX_ID, MIN_ID, EntryId, parse_id
from redquake_reference.engine.values import Structure, estimate_bytes
from redquake_reference.wire import NULL_ARRAY, Reply

_Time: TypeAlias = Annotated[int, Meta(ge=0, le=INT64_MAX)]
# id, delivered_ms, deliveries
_PackedDelivery: TypeAlias = tuple[bytes, _Time, int]
# name, seen_ms, active_ms, pending
_PackedConsumer: TypeAlias = tuple[bytes, _Time, _Time | None, list[_PackedDelivery]]
# name, last_id, entries_read, consumers
_PackedGroup: TypeAlias = tuple[bytes, bytes, int | None, list[_PackedConsumer]]


class _PackedStream(NamedTuple):
    entries: list[tuple[bytes, list[bytes]]]
    last_id: bytes
    max_deleted_id: bytes
    entries_added: int
    groups: list[_PackedGroup]
    idempotency: PackedIdempotency | None = None  # not in version 1 of a payload


def signed(counter: int) -> int:
    """Redis's 64-bit counters wrap round, and a client can set them to just below that point."""
    return (counter + 2**63) % 2**64 - 2**63


@dataclass(eq=False, slots=True)
class Consumer:
    name: bytes
    seen_ms: int
    active_ms: int | None = None  # when it was last given an entry to acknowledge
    pending: "SortedList[EntryId]" = field(default_factory=SortedList)


@dataclass(slots=True)
class Delivery:
    """An entry that a consumer has been given, and has not acknowledged."""

    consumer: Consumer
    delivered_ms: int
    count: int


@dataclass(slots=True)
class ConsumerGroup:
    last_id: EntryId
    entries_read: int | None
    consumers: dict[bytes, Consumer] = field(default_factory=dict)
    pending: "SortedDict[EntryId, Delivery]" = field(default_factory=SortedDict)

    def visit(self, name: bytes, now_ms: int) -> Consumer:
        """The consumer, made if it is new, and marked as seen."""
        if name not in self.consumers:
            self.consumers[name] = Consumer(name, now_ms)
        self.consumers[name].seen_ms = now_ms
        return self.consumers[name]

    def assign(self, entry_id: EntryId, delivery: Delivery) -> None:
        self.release(entry_id)
        self.pending[entry_id] = delivery
        delivery.consumer.pending.add(entry_id)

    def release(self, entry_id: EntryId) -> bool:
        delivery = self.pending.pop(entry_id, None)
        if delivery is not None:
            delivery.consumer.pending.remove(entry_id)
        return delivery is not None

    def consumers_by_name(self) -> list[Consumer]:
        return [self.consumers[name] for name in sorted(self.consumers)]


class Stream(Structure):
    type_name = b"stream"
    vanishes_when_empty = False

    def __init__(self) -> None:
        self.entries: SortedDict[EntryId, Sequence[bytes]] = SortedDict()
        self.last_id = MIN_ID
        self.max_deleted_id = MIN_ID
        self.entries_added = 0
        self.groups: dict[bytes, ConsumerGroup] = {}
        self.idempotency = Idempotency()
        # Renewed by the changes that Redis tells waiting clients of. They sleep through others.
        self.news = object()

    @property
    def first_id(self) -> EntryId:
        return next(iter(self.entries), MIN_ID)

    @property
    def top_id(self) -> EntryId:
        """Of the last entry that is still there, which `last_id` need not be."""
        return next(reversed(self.entries), MIN_ID)

    def append(self, entry_id: EntryId, fields: Sequence[bytes]) -> None:
        self.entries[entry_id] = fields
        self.last_id = entry_id
        self.entries_added = signed(self.entries_added + 1)
        self.news = object()

    def remove_group(self, name: bytes) -> None:
        del self.groups[name]
        self.news = object()

    def ids_after(self, entry_id: EntryId) -> Iterator[EntryId]:
        return self.entries.irange(entry_id, MAX_ID, inclusive=(False, True))

    def entry_reply(self, entry_id: EntryId) -> list[Reply]:
        fields = self.entries.get(entry_id)
        return [bytes(entry_id), NULL_ARRAY if fields is None else list(fields)]

    def delete(self, entry_id: EntryId) -> bool:
        """Unlike trimming, this leaves a mark."""
        if self.entries.pop(entry_id, None) is None:
            return False
        self.max_deleted_id = max(self.max_deleted_id, entry_id)
        return True

    def is_awaited(self, entry_id: EntryId) -> bool:
        """Whether some group has yet to read this entry, or to acknowledge it."""
        groups = self.groups.values()
        return any(group.last_id < entry_id or entry_id in group.pending for group in groups)

    def release_everywhere(self, entry_id: EntryId) -> bool:
        return sum(group.release(entry_id) for group in self.groups.values()) > 0

    def pack(self) -> _PackedStream:
        return _PackedStream(
            [(bytes(entry_id), list(fields)) for entry_id, fields in self.entries.items()],
            bytes(self.last_id),
            bytes(self.max_deleted_id),
            self.entries_added,
            [_pack_group(name, group) for name, group in self.groups.items()],
            None if self.idempotency == Idempotency() else self.idempotency.pack(),
        )

    @classmethod
    def unpack(cls, packed: _PackedStream) -> Self:
        stream = cls()
        entries, last_id, max_deleted_id, entries_added, groups, idempotency = packed
        stream.entries.update((parse_id(word), tuple(fields)) for word, fields in entries)
        stream.last_id, stream.max_deleted_id = parse_id(last_id), parse_id(max_deleted_id)
        stream.entries_added = signed(entries_added)
        stream.groups = {group[0]: _unpack_group(group) for group in groups}
        if idempotency is not None:
            stream.idempotency = Idempotency.unpack(idempotency)
        if MIN_ID in stream.entries or stream.top_id > stream.last_id:
            raise ValueError("an entry's id is out of the stream's range")
        if any(not fields or len(fields) % 2 for _, fields in entries):
            raise ValueError("an entry is not made of fields and values")
        return stream

    def size_bytes(self) -> int:
        entry_bytes = (sum(map(len, fields)) for fields in self.entries.values())
        return estimate_bytes(len(self.entries) + len(self.groups), entry_bytes)


def _pack_group(name: bytes, group: ConsumerGroup) -> _PackedGroup:
    def pack_delivery(entry_id: EntryId) -> _PackedDelivery:
        delivery = group.pending[entry_id]
        return bytes(entry_id), delivery.delivered_ms, delivery.count

    consumers = [
        (each.name, each.seen_ms, each.active_ms, list(map(pack_delivery, each.pending)))
        for each in group.consumers.values()
    ]
    return name, bytes(group.last_id), group.entries_read, consumers


def _unpack_group(packed: _PackedGroup) -> ConsumerGroup:
    _, last_id, entries_read, consumers = packed
    group = ConsumerGroup(parse_id(last_id), entries_read and signed(entries_read))
    for name, seen_ms, active_ms, deliveries in consumers:
        consumer = group.consumers[name] = Consumer(name, seen_ms, active_ms)
        for word, delivered_ms, count in deliveries:
            group.assign(parse_id(word), Delivery(consumer, delivered_ms, signed(count)))
    return group
