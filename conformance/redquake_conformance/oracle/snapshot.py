"""What a server holds in some keys, in a form that any faithful copy of it shares."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from redquake_conformance.replies import MISSHAPEN, plain
from redquake_conformance.target.target import Target
from redquake_reference.wire import Error, Plain
from redquake_worlds.external.connection import TargetConnection

_READS: dict[bytes, tuple[str, *tuple[bytes, ...]]] = {
    b"string": ("GET",),
    b"list": ("LRANGE", b"0", b"-1"),
    b"set": ("SMEMBERS",),
    b"hash": ("HGETALL",),
    b"zset": ("ZRANGE", b"0", b"-1", b"WITHSCORES"),
    b"stream": ("XRANGE", b"-", b"+"),
}
_STREAM_DETAILS = (b"length", b"last-generated-id", b"entries-added", b"max-deleted-entry-id")
_NEAR_MS = 1000
_AWAITED_MS = 2500
_SURELY_PAST_MS = 50


class Deadline(NamedTuple):
    """By our monotonic clock. The server's own figure is better, where it tells one."""

    earliest_ms: int
    latest_ms: int
    stated_ms: int | None = None

    def is_near(self, other: "Deadline", slack_ms: int) -> bool:
        if self.stated_ms is not None and other.stated_ms is not None:
            return abs(self.stated_ms - other.stated_ms) <= slack_ms
        gap_ms = max(self.earliest_ms, other.earliest_ms) - min(self.latest_ms, other.latest_ms)
        return gap_ms <= slack_ms


@dataclass
class Held:
    kind: bytes = b"none"
    aspects: dict[str, Plain] = field(default_factory=dict)
    deadlines: dict[bytes | None, Deadline] = field(default_factory=dict)  # the key's is at None
    read_ms: int = 0  # nothing of it was read before this

    @property
    def may_have_expired(self) -> bool:
        soonest_ms = min((each.earliest_ms for each in self.deadlines.values()), default=math.inf)
        return soonest_ms < _now_ms() + _NEAR_MS


class Change(NamedTuple):
    aspect: str
    before: Plain
    after: Plain


def changes(before: Held, after: Held, slack_ms: int) -> Iterator[Change]:
    if before.may_have_expired:
        yield from _survivors(before, after)
        return
    if before.kind != after.kind:
        yield Change("key" if before.kind == b"none" else _of(before), before.kind, after.kind)
        return
    for aspect, value in before.aspects.items():
        if value != after.aspects.get(aspect):
            yield Change(aspect, value, after.aspects.get(aspect))
    for name in before.deadlines.keys() | after.deadlines.keys():
        old, new = before.deadlines.get(name), after.deadlines.get(name)
        if old is None or new is None or not old.is_near(new, slack_ms):
            left = (-1 if each is None else each.earliest_ms - _now_ms() for each in (old, new))
            yield Change("TTL" if name is None else "TTL of a field", *left)


def _survivors(before: Held, after: Held) -> Iterator[Change]:
    fields = (after.aspects.get("hash") or [])[::2]
    for name, deadline in before.deadlines.items():
        is_there = after.kind != b"none" if name is None else name in fields
        if is_there and deadline.latest_ms + _SURELY_PAST_MS < after.read_ms:
            yield Change("TTL" if name is None else "TTL of a field", b"expired", b"still there")


def wait_out_deadlines(helds: Iterable[Held]) -> None:
    """Those that are near. A copy may show a deadline, and yet never act on it."""
    left_ms = (each.latest_ms - _now_ms() for held in helds for each in held.deadlines.values())
    if near_ms := [ms for ms in left_ms if 0 < ms < _AWAITED_MS]:
        time.sleep((max(near_ms) + 2 * _SURELY_PAST_MS) / 1000)


def _of(held: Held) -> str:
    return held.kind.decode("latin-1")


def _now_ms() -> int:
    return time.monotonic_ns() // 1_000_000


class Snapshots:
    """Only reads are sent."""

    def __init__(self, target: Target, connection: TargetConnection, *, is_exact: bool) -> None:
        """Unless it `is_exact`, it leaves out what Redis itself does not pass to a replica."""
        self._target, self._connection, self._is_exact = target, connection, is_exact

    def of(self, keys: Sequence[bytes]) -> list[Held]:
        """Raises Broken."""
        began_ms = _now_ms()
        kinds = map(plain, self._connection.call_all([(b"TYPE", key) for key in keys]))
        return [
            Held() if kind == b"none" else self._held(key, kind, began_ms)
            for key, kind in zip(keys, kinds, strict=True)
        ]

    def libraries(self) -> Held:
        listed = self._ask("FUNCTION LIST", b"WITHCODE")
        each_one = map(_as_map, listed) if isinstance(listed, list) else ()
        codes = sorted((each.get(b"library_code") for each in each_one), key=repr)
        return Held(b"library", {"library": codes})

    def _ask(self, name: str, *words: bytes) -> Plain:
        if not self._target.can_send(name):
            return None
        reply = plain(self._connection.call(*name.encode().split(), *words))
        return reply.code.encode() if isinstance(reply, Error) else reply

    def _held(self, key: bytes, kind: Plain, read_ms: int) -> Held:
        held = Held(kind if isinstance(kind, bytes) else repr(kind).encode(), read_ms=read_ms)
        self._read_deadlines(held, [None], "PTTL", "PEXPIRETIME", key)
        if held.kind in _READS:
            name, *words = _READS[held.kind]
            held.aspects[_of(held)] = value = self._ask(name, key, *words)
            try:
                self._refine(held, key, value)
            except MISSHAPEN:  # it is then compared as it came
                return held
            if held.kind == b"hash" and not value:  # its fields have all expired
                return Held()
        return held

    def _refine(self, held: Held, key: bytes, value: Plain) -> None:
        match held.kind:
            case b"string" if value.startswith(b"HYLL"):  # these bytes cache its count
                held.aspects["string"] = value[:8] + value[16:]
            case b"set":
                held.aspects["set"] = sorted(value)
            case b"zset":
                value[1::2] = [float(score) for score in value[1::2]]
            case b"hash" if value:
                pairs = sorted(zip(value[::2], value[1::2], strict=True))
                held.aspects["hash"] = [word for pair in pairs for word in pair]
                names = [name for name, _ in pairs]
                words = (key, b"FIELDS", b"%d" % len(names), *names)
                self._read_deadlines(held, names, "HPTTL", "HPEXPIRETIME", *words)
            case b"stream":
                info = _as_map(self._ask("XINFO STREAM", key))
                details = [[name, info.get(name)] for name in _STREAM_DETAILS]
                held.aspects["stream's ids and counts"] = details
                groups = map(_as_map, self._ask("XINFO GROUPS", key))
                held.aspects["consumer group"] = sorted(self._group(key, each) for each in groups)

    def _group(self, key: bytes, info: dict[bytes, Plain]) -> list[Plain]:
        name = info[b"name"]
        entries = self._ask("XPENDING", key, name, b"-", b"+", b"10000") or []
        pending = [[*entry[:2], *entry[3:] * self._is_exact] for entry in entries]
        group = [name, info[b"last-delivered-id"], pending]
        if self._is_exact:
            consumers = self._ask("XINFO CONSUMERS", key, name) or []
            group.append(sorted(_as_map(each)[b"name"] for each in consumers))
            group += [info.get(b"entries-read"), info.get(b"lag")]
        return group

    def _read_deadlines(
        self, held: Held, names: Sequence[bytes | None], left: str, stated: str, *words: bytes
    ) -> None:
        def ask(command: str) -> list[Plain]:
            reply = self._ask(command, *words)
            return reply if isinstance(reply, list) else [reply] * len(names)

        began_ms, lefts, ended_ms = _now_ms(), ask(left), _now_ms()
        if all(each in (-1, None) for each in lefts):
            return
        for name, left_ms, stated_ms in zip(names, lefts, ask(stated), strict=False):
            if isinstance(left_ms, int) and left_ms != -1:  # -2 says that it has just expired
                exact = stated_ms if isinstance(stated_ms, int) else None
                held.deadlines[name] = Deadline(began_ms + left_ms, ended_ms + left_ms, exact)


def _as_map(reply: Plain) -> dict[bytes, Plain]:
    return dict(zip(reply[::2], reply[1::2], strict=True)) if isinstance(reply, list) else {}
