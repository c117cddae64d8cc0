"""The server's data as MessagePack records, the same on disk and on the way to a replica.

A snapshot is any number of `Keys`, and then a `Changes` that loads the libraries of functions and
says where in history it stands. A log is more `Changes` after that.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct, msgpack

from redquake_reference.engine import Engine
from redquake_reference.engine.database import Database
from redquake_reference.engine.engine import DATABASES, Effect
from redquake_reference.engine.libraries import Libraries
from redquake_reference.engine.payload import decode_value, encode_value
from redquake_reference.engine.profiles import OLDEST, has_profile
from redquake_reference.engine.table import resolve
from redquake_reference.engine.values import Value
from redquake_reference.engine.versions import Release
from redquake_reference.wire import Error

_RECORD_BYTES = 1024 * 1024


class Keys(Struct, array_like=True, tag=0):
    database: int
    values: dict[bytes, bytes | tuple[bytes]]  # a plain string, or any other value's payload
    deadlines_ms: dict[bytes, int]


class Changes(Struct, array_like=True, tag=1):
    """Whole commands, transactions and scripts. A history's offset counts its effects."""

    history_id: bytes
    end_offset: int
    effects: Sequence[tuple[int, int, Sequence[bytes]]]  # time, database, command
    # Whose rules they ran by. Format 1 does not say.
    release: Release = OLDEST.release

    @classmethod
    def of(cls, engine: Engine, effects: Iterable[Effect]) -> "Changes":
        commands = [effect[:3] for effect in effects]
        return cls(engine.history_id, engine.offset, commands, engine.profile.release)

    @property
    def start_offset(self) -> int:
        return self.end_offset - len(self.effects)


class Contents(NamedTuple):
    """Records that have been checked in full, so loading them cannot fail half-way."""

    keys: list[tuple[int, bytes, Value, int | None]]
    changes: list[Changes]  # never empty


_DECODER: msgpack.Decoder[Keys | Changes] = msgpack.Decoder(Keys | Changes)


def snapshot(engine: Engine, history_id: bytes) -> list[bytes]:
    keys = [msgpack.encode(each) for database in engine.databases for each in _keys_of(database)]
    loads = [(engine.now_ms, 0, (b"FUNCTION", b"LOAD", each.code)) for each in engine.libraries]
    return [*keys, msgpack.encode(Changes(history_id, engine.offset, loads))]


def _keys_of(database: Database) -> Iterator[Keys]:
    keys, size_bytes = Keys(database.number, {}, {}), 0
    for key, value in database.values.items():
        data = value if type(value) is bytes else encode_value(value)
        keys.values[key] = data if data is value else (data,)
        if key in database.deadlines_ms:
            keys.deadlines_ms[key] = int(database.deadlines_ms[key])
        size_bytes += len(key) + len(data)
        if size_bytes > _RECORD_BYTES:
            yield keys
            keys, size_bytes = Keys(database.number, {}, {}), 0
    if keys.values:
        yield keys


def decode(records: Iterable[bytes]) -> Contents:
    """Raises ValueError."""
    contents = Contents([], [])
    for record in map(_DECODER.decode, records):
        if isinstance(record, Changes):
            _check_effects(record)
            contents.changes.append(record)
            continue
        _check_database(record.database)
        for key, stored in record.values.items():
            value = stored if isinstance(stored, bytes) else decode_value(stored[0])
            contents.keys.append((record.database, key, value, record.deadlines_ms.get(key)))
    if not contents.changes:
        raise ValueError("the snapshot has no end")
    return contents


def _check_effects(changes: Changes) -> None:
    if not has_profile(changes.release):
        raise ValueError(f"there is no profile for {changes.release!s:.40}")
    for _, database, command in changes.effects:
        _check_database(database)
        try:
            resolve(command or [b""])
        except Error as error:
            raise ValueError(ascii(error.message)) from None


def _check_database(number: int) -> None:
    if not 0 <= number < DATABASES:
        raise ValueError(f"there is no database {number}")


def load(engine: Engine, contents: Contents, now_ms: int) -> None:
    """In place of all the engine's data."""
    with engine.replaying(now_ms):
        for database in engine.databases:
            database.flush()
        engine.libraries = Libraries()
        if engine.tracker is not None:
            engine.tracker.invalidate_all()
        for number, key, value, deadline_ms in contents.keys:
            engine.databases[number].put(key, value, deadline_ms)
        for changes in contents.changes:
            engine.replay(changes.effects, changes.release)
