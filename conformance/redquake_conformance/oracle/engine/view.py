"""What generators may ask of a model, to aim at what is there. All answers are plain data."""

from dataclasses import dataclass

from redquake_conformance.oracle.engine.model import Model
from redquake_conformance.oracle.engine.predictability import is_in_the_middle
from redquake_conformance.oracle.engine.readback import aspects_of, ways_to_read
from redquake_conformance.story.steps import Words
from redquake_conformance.target.target import Target
from redquake_reference.engine.hash import Hash
from redquake_reference.engine.set import Set
from redquake_reference.engine.sorted_set import SortedSet
from redquake_reference.engine.stream import Stream
from redquake_reference.engine.values import List, Sketch, Value, type_name

_COLLECTIONS = (List, Hash, Set, SortedSet)
_SIZED = (bytes, bytearray, *_COLLECTIONS)


def _kind_of(value: Value | None) -> str:
    if value is None:
        return "none"
    return "sketch" if type(value) is Sketch else type_name(value).decode()


@dataclass(slots=True)
class KeyView:
    _value: Value | None

    @property
    def kind(self) -> str:
        return _kind_of(self._value)

    @property
    def size(self) -> int:
        if isinstance(self._value, Stream):
            return len(self._value.entries)
        return len(self._value) if isinstance(self._value, _SIZED) else 0

    @property
    def text(self) -> bytes | None:
        return bytes(self._value) if isinstance(self._value, bytes | bytearray) else None

    @property
    def members(self) -> list[bytes]:
        return list(self._value) if isinstance(self._value, _COLLECTIONS) else []

    @property
    def entry_ids(self) -> list[bytes]:
        return list(map(bytes, self._value.entries)) if isinstance(self._value, Stream) else []

    @property
    def scores(self) -> set[float]:
        return set(self._value.scores.values()) if isinstance(self._value, SortedSet) else set()

    @property
    def field_deadlines_ms(self) -> list[int]:
        return list(self._value.deadlines_ms.values()) if isinstance(self._value, Hash) else []


@dataclass(slots=True)
class View:
    """Keys are bare, and clients go by their numbers in steps."""

    _model: Model
    _prefix: bytes

    def key(self, database: int, key: bytes) -> KeyView:
        return KeyView(self._model.value(database, self._prefix + key))

    def kind_of(self, database: int, key: bytes) -> str:
        return _kind_of(self._model.value(database, self._prefix + key))

    def reads_of(self, database: int, key: bytes, target: Target) -> list[Words]:
        """Commands that show all that the key holds."""
        peek = self._model.peeker(database, self._prefix)
        aspects = aspects_of(self._model.value(database, self._prefix + key), target)
        return [
            read for each in aspects for read in next(ways_to_read(each, key, target, peek), [])
        ]

    def database_of(self, client: int) -> int:
        return self._model.client(client).database.number

    @property
    def blocked(self) -> set[int]:
        return {number for number, client in self._model.clients.items() if client.wait}

    def is_blocked(self, client: int) -> bool:
        return self._model.client(client).wait is not None

    def is_in_transaction(self, client: int) -> bool:
        return self._model.client(client).transaction is not None

    def is_in_the_middle(self, client: int) -> bool:
        return is_in_the_middle(self._model.client(client))

    def has_broken_watch(self, client: int) -> bool:
        return self._model.client(client).watch_broken

    def is_silent(self, client: int) -> bool:
        return self._model.client(client).silence is not None

    def is_subscribed(self, client: int) -> bool:
        return bool(self._model.client(client).subscriptions)

    def is_tracking(self, client: int) -> bool:
        return self._model.client(client).tracking is not None

    def tracking_modes(self, client: int) -> set[bytes]:
        tracking = self._model.client(client).tracking
        return set(tracking.modes) if tracking else set()

    def event_classes(self, client: int) -> str:
        return self._model.engine_of(client).config.event_classes

    def has_function(self, client: int, name: bytes) -> bool:
        return self._model.engine_of(client).libraries.function(name) is not None

    @property
    def changes(self) -> int:
        """It grows with each write that changes data."""
        return sum(engine.changes for engine in self._model.engines)
