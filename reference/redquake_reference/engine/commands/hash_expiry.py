"""Commands on the deadlines of hash fields.

Their effects are plain forms with absolute times, which every profile replays alike.
"""

from collections.abc import Sequence

from redquake_reference.engine.arguments import pairs
from redquake_reference.engine.context import Context
from redquake_reference.engine.deadlines import conditions_hold, deadline_reply
from redquake_reference.engine.field_requests import parse_expire, parse_fields, parse_with_lifetime
from redquake_reference.engine.hash import Hash
from redquake_reference.engine.quirks.events import EventQuirk
from redquake_reference.engine.quirks.hashes import HashQuirk
from redquake_reference.engine.table import GROWS, READS, WRITES, Group
from redquake_reference.wire import Reply

command = Group("hash")

_EXPIRY = "redis 7.4, valkey 9.0"
_GET_AND_SET = "redis 8.0, valkey 9.0"

_NO_FIELD, _NO_DEADLINE, _NOT_SET, _SET, _DELETED = -2, -1, 0, 1, 2


def _read(ctx: Context, key: bytes) -> Hash:
    return ctx.read(key, Hash) or Hash()


def _change(ctx: Context, fields: Hash, name: bytes, deadline_ms: int | None) -> int:
    if deadline_ms is not None and deadline_ms <= ctx.now_ms:
        fields.remove(name)
        return _DELETED
    fields.set_deadline(name, deadline_ms)
    return _SET


def _finish(ctx: Context, key: bytes, changed: Sequence[bytes], deadline_ms: int | None) -> None:
    """After `_change` on each of these fields."""
    if not changed:
        return
    listed = (b"FIELDS", b"%d" % len(changed), *changed)
    if deadline_ms is None:
        ctx.effect = (b"HPERSIST", key, *listed)
    else:
        ctx.effect = (b"HPEXPIREAT", key, b"%d" % deadline_ms, *listed)
    ctx.changed(key, _event(ctx, deadline_ms))


def _event(ctx: Context, deadline_ms: int | None) -> bytes:
    if deadline_ms is None:
        return b"hpersist"
    if deadline_ms > ctx.now_ms:
        return b"hexpire"
    return b"hexpired" if ctx.has(EventQuirk.PAST_DEADLINE_IS_AN_EXPIRY) else b"hdel"


@command("HEXPIRE", -6, WRITES, since=_EXPIRY)
@command("HPEXPIRE", -6, WRITES, since=_EXPIRY)
@command("HEXPIREAT", -6, WRITES, since=_EXPIRY)
@command("HPEXPIREAT", -6, WRITES, since=_EXPIRY)
def hexpire(ctx: Context, key: bytes, amount: bytes, *words: bytes) -> Reply:
    request = parse_expire(ctx, key, amount, words)
    fields, deadline_ms = _read(ctx, key), request.deadline_ms
    assert deadline_ms is not None
    outcomes: list[Reply] = []
    changed = []
    for at, name in enumerate(request.words):
        if name not in fields:
            outcomes.append(_NO_FIELD)
        elif conditions_hold(ctx, request.flags, fields.deadlines_ms.get(name), deadline_ms, at):
            outcomes.append(_change(ctx, fields, name, deadline_ms))
            changed.append(name)
        else:
            outcomes.append(_NOT_SET)
    _finish(ctx, key, changed, deadline_ms)
    return outcomes


@command("HPERSIST", -5, WRITES, since=_EXPIRY)
def hpersist(ctx: Context, key: bytes, *words: bytes) -> Reply:
    names = parse_fields(ctx, key, words)
    fields = _read(ctx, key)
    outcomes: list[Reply] = []
    changed = []
    for name in names:
        if name in fields.deadlines_ms:
            outcomes.append(_change(ctx, fields, name, None))
            changed.append(name)
        else:
            outcomes.append(_NO_DEADLINE if name in fields else _NO_FIELD)
    _finish(ctx, key, changed, None)
    return outcomes


@command("HTTL", -5, READS, since=_EXPIRY)
@command("HPTTL", -5, READS, since=_EXPIRY)
@command("HEXPIRETIME", -5, READS, since=_EXPIRY)
@command("HPEXPIRETIME", -5, READS, since=_EXPIRY)
def httl(ctx: Context, key: bytes, *words: bytes) -> Reply:
    names = parse_fields(ctx, key, words)
    fields, rounds_up = _read(ctx, key), ctx.has(HashQuirk.SECONDS_ROUND_UP)
    return [
        deadline_reply(ctx, fields.deadlines_ms.get(name), rounds_up=rounds_up)
        if name in fields
        else _NO_FIELD
        for name in names
    ]


@command("HGETDEL", -5, WRITES, since="redis 8.0, valkey 9.1")
def hgetdel(ctx: Context, key: bytes, *words: bytes) -> Reply:
    names = parse_fields(ctx, key, words)
    fields = _read(ctx, key)
    values: list[Reply] = []
    for name in names:
        values.append(fields.get(name))
        fields.remove(name)
    if any(value is not None for value in values):
        ctx.effect = (b"HDEL", key, *names)
        ctx.changed(key, b"hdel")
    return values


@command("HGETEX", -5, WRITES, since=_GET_AND_SET)
def hgetex(ctx: Context, key: bytes, *words: bytes) -> Reply:
    request = parse_with_lifetime(ctx, key, words)
    fields, deadline_ms = _read(ctx, key), request.deadline_ms
    values: list[Reply] = []
    changed = []
    for name in request.words:
        values.append(fields.get(name))
        persists = b"PERSIST" in request.flags and name in fields.deadlines_ms
        if persists or (deadline_ms is not None and name in fields):
            _change(ctx, fields, name, deadline_ms)
            changed.append(name)
    _finish(ctx, key, changed, deadline_ms)
    return values


@command("HSETEX", -6, GROWS, since=_GET_AND_SET)
def hsetex(ctx: Context, key: bytes, *words: bytes) -> int:
    request = parse_with_lifetime(ctx, key, words)
    fields, flags, deadline_ms = _read(ctx, key), request.flags, request.deadline_ms
    present = [name in fields for name in request.words[::2]]
    if (b"NX" if fields else b"XX") in flags:
        return 0
    if (b"FNX" in flags and any(present)) or (b"FXX" in flags and not all(present)):
        return 0
    is_over = deadline_ms is not None and deadline_ms <= ctx.now_ms
    if is_over and not any(present) and not ctx.has(HashQuirk.HSETEX_IN_THE_PAST_WRITES):
        events = (b"hset", b"hexpire", b"hexpired")
        ctx.db.notify(key, *(events if fields else (b"new", *events, b"del")))
        return 1
    fields = ctx.open(key, Hash)
    for name, value in pairs(request.words):
        fields.put(name, value)
        if b"KEEPTTL" not in flags:
            _change(ctx, fields, name, deadline_ms)
    lifetime = flags & {b"KEEPTTL"} if deadline_ms is None else (b"PXAT", b"%d" % deadline_ms)
    ctx.effect = (b"HSETEX", key, *lifetime, b"FIELDS", b"%d" % len(present), *request.words)
    ctx.db.notify(key, b"hset")
    if is_over and ctx.has(EventQuirk.PAST_DEADLINE_IS_AN_EXPIRY):
        ctx.db.notify(key, b"hexpire")
    ctx.changed(key, None if deadline_ms is None else _event(ctx, deadline_ms))
    return 1
