"""What a stream remembers of its producers, so that an XADD that is sent again adds nothing."""

from collections import OrderedDict
from dataclasses import dataclass, field
from itertools import dropwhile
from typing import Annotated, Self, TypeAlias

from msgspec import Meta

from redquake_reference.engine.stream_ids import EntryId, parse_id

MAX_DURATION_S = 86_400
MAX_SIZE = 10_000

# duration_s, max_size, added, duplicates, and each producer with its messages and their entries
PackedIdempotency: TypeAlias = tuple[
    Annotated[int, Meta(ge=1, le=MAX_DURATION_S)],
    Annotated[int, Meta(ge=1, le=MAX_SIZE)],
    Annotated[int, Meta(ge=0)],
    Annotated[int, Meta(ge=0)],
    list[tuple[bytes, Annotated[list[tuple[bytes, bytes]], Meta(min_length=1)]]],
]

Messages: TypeAlias = OrderedDict[bytes, EntryId]  # by idempotent id, oldest first


@dataclass(slots=True)
class Idempotency:
    duration_s: int = 100  # counted from the time in the entry's id
    max_size: int = 100  # messages for each producer
    added: int = 0
    duplicates: int = 0
    producers: OrderedDict[bytes, Messages] = field(default_factory=OrderedDict)  # latest last

    def is_expired(self, entry_id: EntryId, now_ms: int) -> bool:
        return entry_id.ms + 1000 * self.duration_s <= now_ms

    def has_expired(self, producer: bytes, now_ms: int) -> bool:
        messages = self.producers.get(producer)
        return messages is not None and self.is_expired(next(iter(messages.values())), now_ms)

    def live_counts(self, now_ms: int) -> list[int]:
        """How many messages are remembered of each producer that has any."""
        live = (
            dropwhile(lambda entry_id: self.is_expired(entry_id, now_ms), messages.values())
            for messages in self.producers.values()
        )
        return [count for entry_ids in live if (count := len(list(entry_ids)))]

    def find(self, producer: bytes, message: bytes, now_ms: int) -> EntryId | None:
        self._expire(producer, now_ms)
        return self.producers[producer].get(message) if producer in self.producers else None

    def remember(self, producer: bytes, message: bytes, entry_id: EntryId, now_ms: int) -> None:
        messages = self.producers.setdefault(producer, OrderedDict())
        messages[message] = entry_id
        if len(messages) > self.max_size:
            messages.popitem(last=False)
        self.added += 1
        self.producers.move_to_end(producer)
        # So that producers that have gone for good do not pile up.
        while (quietest := next(iter(self.producers))) != producer:
            self._expire(quietest, now_ms)
            if quietest in self.producers:
                break

    def _expire(self, producer: bytes, now_ms: int) -> None:
        while self.has_expired(producer, now_ms):
            self.producers[producer].popitem(last=False)
            if not self.producers[producer]:
                del self.producers[producer]

    def pack(self) -> PackedIdempotency:
        producers = [
            (producer, [(message, bytes(entry_id)) for message, entry_id in messages.items()])
            for producer, messages in self.producers.items()
        ]
        return self.duration_s, self.max_size, self.added, self.duplicates, producers

    @classmethod
    def unpack(cls, packed: PackedIdempotency) -> Self:
        producers = OrderedDict(
            (producer, OrderedDict((message, parse_id(word)) for message, word in messages))
            for producer, messages in packed[4]
        )
        return cls(*packed[:4], producers)
