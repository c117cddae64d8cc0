"""Keyspace notifications: the classes of event, and how an event reaches its subscribers."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import TYPE_CHECKING

from redquake_reference.engine.pubsub import Kind, send_message
from redquake_reference.engine.quirks import Quirk
from redquake_reference.engine.quirks.events import EventQuirk
from redquake_reference.engine.routed_keys import routed_keys
from redquake_reference.engine.table import Flag
from redquake_reference.engine.values import Value, type_name

if TYPE_CHECKING:
    from redquake_reference.engine.context import Context
    from redquake_reference.engine.database import Database
    from redquake_reference.engine.engine import Engine

SETTING = b"notify-keyspace-events"
KEYSPACE, KEYEVENT = b"__keyspace@", b"__keyevent@"
USUAL_CLASSES = "g$lshzxetd"  # what A stands for

_EVENTS = {
    "g": "del expire persist rename_from rename_to move_from move_to copy_to restore",
    "$": "set setrange append incrby incrbyfloat setbit pfadd",
    "l": "lpush rpush lpop rpop linsert lset lrem ltrim sortstore",
    "s": "sadd srem spop sinterstore sunionstore sdiffstore",
    "h": "hset hdel hincrby hincrbyfloat hexpire hpersist hexpired",
    "z": "zadd zincr zrem zpopmin zpopmax zremrangebyrank zremrangebyscore zremrangebylex "
    "zinterstore zunionstore zdiffstore zrangestore georadiusstore geosearchstore",
    "x": "expired",
    "e": "evicted",
    "t": "xadd xtrim xdel xsetid xgroup-create xgroup-setid xgroup-destroy "
    "xgroup-createconsumer xgroup-delconsumer",
    "d": "bf.reserve bf.add",
    "n": "new",
    "o": "overwritten",
    "c": "type_changed",
    "m": "keymiss",
}
CLASS_OF = {
    event.encode(): letter for letter, events in _EVENTS.items() for event in events.split()
}

# Writes that look some of their keys up as a read does, and so report a miss.
_READ_KEYS = {
    **dict.fromkeys(
        (
            *("GETSET", "GETDEL", "GETEX", "COPY", "SORT", "GEORADIUS", "GEORADIUSBYMEMBER"),
            *("XACK", "XCLAIM", "XAUTOCLAIM", "XACKDEL"),
        ),
        slice(1),
    ),
    **dict.fromkeys(
        (
            *("SINTERSTORE", "SUNIONSTORE", "SDIFFSTORE", "BITOP", "GEOSEARCHSTORE"),
            *("ZINTERSTORE", "ZUNIONSTORE", "ZDIFFSTORE", "ZRANGESTORE"),
        ),
        slice(1, None),
    ),
    **dict.fromkeys(("PFMERGE", "MIGRATE"), slice(None)),
}


def classes_in(quirks: Container[Quirk]) -> str:
    """Every letter of the setting but A, in the order of CONFIG GET."""
    return USUAL_CLASSES + ("nocKEm" if EventQuirk.OVERWRITING_HAS_EVENTS in quirks else "nKEm")


def parse_classes(text: str, quirks: Container[Quirk]) -> str:
    known, given = classes_in(quirks), text.replace("A", USUAL_CLASSES)
    if not set(given).issubset(known):
        raise ValueError("Invalid event class character. Use 'Ag$lshzxeKEtmdn'.")
    return "".join(letter for letter in known if letter in given)


def show_classes(classes: str) -> str:
    return classes.replace(USUAL_CLASSES, "A")


def overwriting(old: Value | None, new: Value) -> Sequence[bytes]:
    """The events of one whole value taking the place of another."""
    if old is None:
        return ()
    return (
        (b"overwritten",) if type_name(old) == type_name(new) else (b"overwritten", b"type_changed")
    )


class Notifier:
    """Callers first see that `config.event_classes` is not empty, so that off costs no call."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        # A command that is refused misses nothing, so these wait for its first event or its end.
        self._misses: list[tuple[Database, bytes]] = []

    def send(self, database: Database, key: bytes, *events: bytes, letter: str = "") -> None:
        """`letter` stands in for the events' own classes."""
        if self._misses:
            self.end_command(failed=False)
        engine, classes = self._engine, self._engine.config.event_classes
        for event in events:
            if (letter or CLASS_OF[event]) not in classes:
                continue
            if "K" in classes:
                channel = b"%b%d__:%b" % (KEYSPACE, database.number, key)
                send_message(engine, Kind.CHANNEL, channel, event)
            if "E" in classes:
                channel = b"%b%d__:%b" % (KEYEVENT, database.number, event)
                send_message(engine, Kind.CHANNEL, channel, key)

    def begin_command(self, ctx: Context) -> None:
        if "m" in self._engine.config.event_classes:
            self._misses = [(ctx.db, key) for key in _keys_read(ctx) if ctx.db.peek(key) is None]

    def end_command(self, *, failed: bool) -> None:
        misses, self._misses = self._misses, []
        for database, key in () if failed else misses:
            self.send(database, key, b"keymiss")


def _keys_read(ctx: Context) -> Sequence[bytes]:
    command, words = ctx.command, ctx.arguments
    if command.name in _READ_KEYS:
        return command.keys(words)[_READ_KEYS[command.name]]
    match command.name:
        case "SET":
            reads = b"GET" in map(bytes.upper, words[3:])
        case "DELEX":
            reads = len(words) > 2
        case "BITFIELD":
            reads = {b"SET", b"INCRBY"}.isdisjoint(map(bytes.upper, words[2:]))
        case "HGETEX":
            reads = ctx.has(EventQuirk.HGETEX_REPORTS_MISS)
        case name:
            looks_inside = name.startswith(("OBJECT", "MEMORY")) or command.group == "scripting"
            reads = Flag.READ in command.flags and not looks_inside
    return routed_keys(command, words) if reads else ()
