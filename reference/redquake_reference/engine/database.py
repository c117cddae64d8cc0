"""One numbered keyspace: values, deadlines, and who is watching or waiting."""

from __future__ import annotations

from typing import TYPE_CHECKING

from redquake_reference.engine.client import Listeners
from redquake_reference.engine.values import Value

if TYPE_CHECKING:
    from redquake_reference.engine.engine import Engine


class Database:
    def __init__(self, engine: Engine, number: int) -> None:
        self._engine = engine
        self.number = number
        self.values: dict[bytes, Value] = {}
        self.deadlines_ms: dict[bytes, int] = {}
        self.watchers = Listeners()
        self.waiters = Listeners()

    def get(self, key: bytes) -> Value | None:
        deadline_ms = self.deadlines_ms.get(key)
        if deadline_ms is not None and deadline_ms < self._engine.now_ms:
            self.drop(key)
        return self.values.get(key)

    def live_keys(self) -> list[bytes]:
        return [key for key in list(self.values) if self.get(key) is not None]

    def put(self, key: bytes, value: Value, deadline_ms: int | None = None) -> None:
        self.values[key] = value
        self.set_deadline(key, deadline_ms)

    def set_deadline(self, key: bytes, deadline_ms: int | None) -> None:
        if deadline_ms is None:
            self.deadlines_ms.pop(key, None)
        else:
            self.deadlines_ms[key] = deadline_ms
        self.changed(key)

    def delete(self, key: bytes) -> bool:
        if self.get(key) is None:
            return False
        del self.values[key]
        self.set_deadline(key, None)
        return True

    def drop(self, key: bytes) -> None:
        """Delete a key that no command asked to delete: it expired, or it is evicted."""
        del self.values[key]
        self.deadlines_ms.pop(key, None)
        self.signal(key)
        self._engine.record(self, (b"DEL", key))

    def changed(self, key: bytes, *, breaks_watch: bool = True) -> None:
        """Every write ends with this call."""
        self._engine.changes += 1
        if self.watchers or self.waiters:
            self.signal(key, breaks_watch=breaks_watch)

    def signal(self, key: bytes, *, breaks_watch: bool = True) -> None:
        if breaks_watch:
            for client in self.watchers.get(key, ()):
                client.watch_broken = True
        if key in self.waiters:
            self._engine.ready_keys[self, key] = None
