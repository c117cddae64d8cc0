"""One numbered keyspace: values, deadlines, and who is watching or waiting."""

from __future__ import annotations

from heapq import heappop, heappush
from typing import TYPE_CHECKING

from redquake_reference.engine.census import Census
from redquake_reference.engine.client import Listeners
from redquake_reference.engine.hash import Hash
from redquake_reference.engine.notifications import overwriting
from redquake_reference.engine.quirks.events import EventQuirk
from redquake_reference.engine.slot_index import SlotIndex
from redquake_reference.engine.values import Value

if TYPE_CHECKING:
    from redquake_reference.engine.engine import Engine

_SPARE_AGENDA_ENTRIES = 64


class Database:
    def __init__(self, engine: Engine, number: int) -> None:
        self._engine = engine
        self.number = number
        self.watchers = Listeners()
        self.waiters = Listeners()
        self._empty()

    def _empty(self) -> None:
        self.values: dict[bytes, Value] = {}
        self.deadlines_ms: dict[bytes, int] = {}
        self.field_deadlines_ms: dict[bytes, int] = {}  # the first of each hash that has any
        self.used_ms: dict[bytes, int] = {}
        self._agenda: list[tuple[int, bytes]] = []  # a heap of deadlines, replaced ones included
        self._census: Census | None = None
        self._slot_index: SlotIndex | None = None

    @property
    def census(self) -> Census:
        """Taken when it is first needed, and kept up from then on."""
        if self._census is None:
            self._census = Census(self.values, self.deadlines_ms)
        return self._census

    @property
    def keys_by_slot(self) -> SlotIndex:
        """Also made when it is first needed."""
        if self._slot_index is None:
            self._slot_index = SlotIndex(self.values)
        return self._slot_index

    def peek(self, key: bytes) -> Value | None:
        """The value, without counting as a use of it."""
        deadline_ms = self.deadlines_ms.get(key)
        if deadline_ms is not None and deadline_ms < self._engine.now_ms:
            if self._engine.is_replaying:  # the effects say when a key went
                return self.values[key]
            if self._engine.is_replica:  # only its primary deletes, by its own clock
                return None
            self._engine.expired_keys += 1
            self.drop(key, b"expired")
        if key in self.field_deadlines_ms and self.field_deadlines_ms[key] < self._engine.now_ms:
            return self._without_expired_fields(key)
        return self.values.get(key)

    def _without_expired_fields(self, key: bytes) -> Hash | None:
        engine, fields = self._engine, self.values[key]
        assert isinstance(fields, Hash)
        if engine.is_replaying:
            return fields
        if engine.is_replica:
            fields = Hash.unpack(fields.pack())
            fields.remove_expired(engine.now_ms)
            return fields or None
        expired = fields.remove_expired(engine.now_ms)
        engine.expired_fields += len(expired)
        engine.record(self, (b"HDEL", key, *expired))
        if engine.config.event_classes:
            letter = "x" if EventQuirk.FIELDS_EXPIRE_IN_CLASS_X in engine.quirks else "h"
            engine.notifier.send(self, key, b"hexpired", letter=letter)
        if not fields:
            self.notify(key, b"del")
            del self.values[key]
            self.deadlines_ms.pop(key, None)
        self._announce(key, breaks_watch=True)
        return fields or None

    def get(self, key: bytes) -> Value | None:
        value = self.peek(key)
        client = self._engine.current_client
        if value is not None and (client is None or client.touches_keys):
            self.used_ms[key] = self._engine.now_ms
        return value

    def live_keys(self) -> list[bytes]:
        return [key for key in list(self.values) if self.peek(key) is not None]

    def notify(self, key: bytes, *events: bytes) -> None:
        if self._engine.config.event_classes:
            self._engine.notifier.send(self, key, *events)

    def put(self, key: bytes, value: Value, deadline_ms: int | None = None, *events: bytes) -> None:
        """If there are `events`, those of making or replacing the key go before them."""
        if self._engine.config.event_classes and events:
            self.notify(key, *(overwriting(self.peek(key), value) or [b"new"]), *events)
        self.values[key] = value
        self.set_deadline(key, deadline_ms)

    def set_deadline(self, key: bytes, deadline_ms: int | None) -> None:
        if deadline_ms is None:
            self.deadlines_ms.pop(key, None)
        else:
            is_new = self.deadlines_ms.get(key) != deadline_ms
            self.deadlines_ms[key] = deadline_ms
            if is_new:
                self._schedule(key, deadline_ms)
        self.changed(key)

    def delete(self, key: bytes, event: bytes | None = b"del") -> bool:
        if self.peek(key) is None:
            return False
        if self._engine.config.event_classes and event:
            self.notify(key, event)
        del self.values[key]
        self.set_deadline(key, None)
        return True

    def drop(self, key: bytes, event: bytes) -> None:
        """Delete a key that no command asked to delete: it expired, or it is evicted."""
        del self.values[key]
        self.deadlines_ms.pop(key, None)
        self._engine.record(self, (b"DEL", key))
        self.notify(key, event)
        self._announce(key, breaks_watch=True)

    def changed(self, key: bytes, event: bytes | None = None, *, breaks_watch: bool = True) -> None:
        """Every write ends with this call."""
        if event and self._engine.config.event_classes:
            self.notify(key, event)
        self._engine.changes += 1
        self._announce(key, breaks_watch)

    def _announce(self, key: bytes, breaks_watch: bool) -> None:
        value = self.values.get(key)
        if value is not None:
            self.used_ms[key] = self._engine.now_ms
        else:
            self.used_ms.pop(key, None)
        if type(value) is Hash or key in self.field_deadlines_ms:
            self._note_fields(key, value.next_deadline_ms if type(value) is Hash else None)
        if self._census is not None:
            self._census.update(key)
        if self._slot_index is not None:
            self._slot_index.note(key)
        if self.watchers or self.waiters:
            self.signal(key, breaks_watch=breaks_watch)
        if breaks_watch and self._engine.tracker is not None:
            self._engine.tracker.invalidate(key)

    def _note_fields(self, key: bytes, first_deadline_ms: int | None) -> None:
        if first_deadline_ms is None:
            self.field_deadlines_ms.pop(key, None)
        elif first_deadline_ms != self.field_deadlines_ms.get(key):
            self.field_deadlines_ms[key] = first_deadline_ms
            self._schedule(key, first_deadline_ms)

    def signal(self, key: bytes, *, breaks_watch: bool = True) -> None:
        if breaks_watch:
            for client in self.watchers.get(key, ()):
                client.watch_broken = True
        if key in self.waiters:
            self._engine.ready_keys[self, key] = None

    def flush(self) -> None:
        self._signal_replacement(self)
        self._empty()

    def swap(self, other: Database) -> None:
        """Exchange the data. Clients stay with their number."""
        self._signal_replacement(other)
        other._signal_replacement(self)
        self.values, other.values = other.values, self.values
        self.deadlines_ms, other.deadlines_ms = other.deadlines_ms, self.deadlines_ms
        self.field_deadlines_ms, other.field_deadlines_ms = (
            other.field_deadlines_ms,
            self.field_deadlines_ms,
        )
        self.used_ms, other.used_ms = other.used_ms, self.used_ms
        self._agenda, other._agenda = other._agenda, self._agenda
        self._census, other._census = other._census, self._census
        self._slot_index, other._slot_index = other._slot_index, self._slot_index

    def _signal_replacement(self, successor: Database) -> None:
        self._engine.changes += 1
        for key in [*self.watchers, *self.waiters]:
            if self.peek(key) is not None or successor.peek(key) is not None:
                self.signal(key)

    @property
    def next_deadline_ms(self) -> int | None:
        """No key or field expires before this."""
        return self._agenda[0][0] if self._agenda else None

    def expire_due(self, most: int | None) -> None:
        if self._engine.is_replica:
            return
        for _ in range(len(self._agenda) if most is None else most):
            if not self._agenda or self._agenda[0][0] >= self._engine.now_ms:
                return
            self.peek(heappop(self._agenda)[1])

    def _schedule(self, key: bytes, deadline_ms: int) -> None:
        heappush(self._agenda, (deadline_ms, key))
        current = (self.deadlines_ms, self.field_deadlines_ms)
        if len(self._agenda) > 2 * sum(map(len, current)) + _SPARE_AGENDA_ENTRIES:
            self._agenda = sorted((due_ms, key) for each in current for key, due_ms in each.items())
        self._engine.next_deadline_ms = min(self._engine.next_deadline_ms, deadline_ms)
