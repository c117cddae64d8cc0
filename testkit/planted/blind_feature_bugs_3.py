"""A third set of bugs in newer features: `blind_feature_bugs_3.py BUG --port N`.

These were written without sight of the generators or the search. Whoever works on those must not
read on. All are made up.
"""

import re
from itertools import takewhile
from typing import Any
from unittest.mock import patch

from redquake_reference.engine.acl import control
from redquake_reference.engine.acl.selector import Selector
from redquake_reference.engine.commands import hash_expiry, stream_deletions, stream_reads, strings
from redquake_reference.engine.commands.stream_deletions import Trim
from redquake_reference.engine.commands.stream_producers import Origin
from redquake_reference.engine.context import Context
from redquake_reference.engine.database import Database
from redquake_reference.engine.field_requests import parse_fields, parse_with_lifetime
from redquake_reference.engine.hash import Hash
from redquake_reference.engine.libraries import Libraries
from redquake_reference.engine.pubsub import Kind
from redquake_reference.engine.scanning import ScanOptions
from redquake_reference.engine.scripts import ScriptRun
from redquake_reference.engine.stream import Stream
from redquake_reference.engine.tracking import Tracker
from redquake_reference.wire import Unordered
from testkit.planted.blind_feature_bugs import Planters, Real, has

BUGS = Planters()
_INTEGER = re.compile(rb"[+-]?\d{1,18}")
_LAST_32_BIT_SECOND_MS = (2**32 - 1) * 1000


@BUGS.in_commands("HSETEX")
def hsetex_fxx_checks_as_it_writes(real: Real, ctx: Context, key: bytes, *words: bytes) -> Any:
    """The fields before the first missing one get their values, though the reply is 0."""
    reply, request = real(ctx, key, *words), parse_with_lifetime(ctx, key, words)
    fields = ctx.read(key, Hash)
    if reply == 0 and b"FXX" in request.flags and fields:
        pairs = zip(request.words[::2], request.words[1::2], strict=True)
        for name, value in takewhile(lambda pair: pair[0] in fields, pairs):
            fields.put(name, value)
    return reply


@BUGS.in_commands("HPERSIST")
def persisting_earliest_field_stops_the_timer(
    real: Real, ctx: Context, key: bytes, *words: bytes
) -> Any:
    """The other fields outlive their deadlines, until the next write to the hash."""
    ctx.db.peek(key)
    first_ms, reply = ctx.db.field_deadlines_ms.get(key), real(ctx, key, *words)
    if ctx.db.field_deadlines_ms.get(key) != first_ms:
        ctx.db.field_deadlines_ms.pop(key, None)
    return reply


@BUGS.in_commands("HEXPIRE", "HPEXPIRE", "HEXPIREAT", "HPEXPIREAT")
def first_field_ttl_drops_key_ttl(real: Real, ctx: Context, key: bytes, *words: bytes) -> Any:
    """As if the hash were stored anew in another encoding."""
    ctx.db.peek(key)
    was_plain, reply = key not in ctx.db.field_deadlines_ms, real(ctx, key, *words)
    if was_plain and key in ctx.db.field_deadlines_ms:
        ctx.db.set_deadline(key, None)
    return reply


@BUGS.in_place_of(hash_expiry, "conditions_hold")
def past_field_deadline_skips_conditions(
    real: Real, ctx: Context, flags: set[bytes], old_ms: int | None, new_ms: int, at: int
) -> Any:
    return new_ms <= ctx.now_ms or real(ctx, flags, old_ms, new_ms, at)


@BUGS.in_commands("HGETDEL")
def hgetdel_reads_all_before_it_deletes(real: Real, ctx: Context, key: bytes, *words: bytes) -> Any:
    """A field that is named twice is given twice."""
    values, first = real(ctx, key, *words), dict[bytes, Any]()
    names = parse_fields(ctx, key, words)
    return [first.setdefault(name, value) for name, value in zip(names, values, strict=True)]


@BUGS.in_place_of(Hash, "set_deadline")
def field_deadline_is_capped_at_32_bits(
    real: Real, fields: Hash, name: bytes, deadline_ms: int | None
) -> None:
    real(fields, name, deadline_ms and min(deadline_ms, _LAST_32_BIT_SECOND_MS))


@BUGS.in_place_of(strings, "comparison_holds")
def integers_are_compared_as_numbers(
    real: Real, comparison: bytes, operand: bytes, value: bytes | None
) -> Any:
    """A stored 7 equals 07 and +7."""
    if comparison in (b"IFEQ", b"IFNE") and _INTEGER.fullmatch(operand):
        operand = value if value == b"%d" % int(operand) else operand
    return real(comparison, operand, value)


@BUGS.in_commands("BITOP")
def bitop_takes_first_existing_key_as_first(
    real: Real, ctx: Context, operation: bytes, destination: bytes, *keys: bytes
) -> Any:
    if operation.upper() in (b"DIFF", b"DIFF1", b"ANDOR"):
        keys = tuple(sorted(keys, key=lambda key: ctx.db.peek(key) is None))
        ctx.effect = (b"BITOP", operation, destination, *keys)
    return real(ctx, operation, destination, *keys)


@BUGS.in_commands("XADD")
def duplicate_xadd_still_trims(real: Real, ctx: Context, key: bytes, *words: bytes) -> Any:
    stream = ctx.db.peek(key)
    if not isinstance(stream, Stream):
        return real(ctx, key, *words)
    duplicates, reply = stream.idempotency.duplicates, real(ctx, key, *words)
    if stream.idempotency.duplicates > duplicates:
        trim, at, length = Trim(), 0, len(stream.entries)
        while words[at] != b"*":
            at += trim.take_option(ctx, words, at) or Origin().take_option(ctx, words, at) or 1
        trim.after_adding(ctx, stream)
        if len(stream.entries) < length:
            ctx.changed(key, b"xtrim")
    return reply


@BUGS.in_place_of(stream_reads, "_deliver_new")
def claimed_entries_do_not_use_up_count(real: Real, *given: Any) -> Any:
    return real(*given[:4])


@BUGS.in_place_of(stream_deletions, "_delete")
def newer_deletions_leave_no_mark(
    real: Real, ctx: Context, key: bytes, stream: Stream, *given: Any
) -> Any:
    """XDELEX and XACKDEL do not raise the greatest deleted id."""
    before, outcome = stream.max_deleted_id, real(ctx, key, stream, *given)
    stream.max_deleted_id = before
    return outcome


@BUGS.in_commands("HSCAN")
def novalues_is_still_matched_in_pairs(real: Real, ctx: Context, key: bytes, *words: bytes) -> Any:
    """Every second field is taken for a value, and shares the fate of the one before it."""
    reply = real(ctx, key, *words)
    if ctx.db.peek(key) is None or not (options := ScanOptions.parse(ctx, words[1:])).names_only:
        return reply
    cursor, names = real(ctx, key, *words, b"MATCH", b"*")
    kept = (name for at, name in enumerate(names) if options.matches(names[at - at % 2]))
    return [cursor, Unordered(kept)]


@BUGS.in_place_of(Libraries, "add")
def replaced_library_leaves_dropped_functions(real: Real, held: Libraries, added: Any) -> None:
    before = dict(held._functions)
    real(held, added)
    held._functions = before | held._functions


@BUGS.in_place_of(ScriptRun, "call_function")
def select_in_a_function_moves_the_caller(real: Real, run: ScriptRun, *given: Any) -> Any:
    try:
        return real(run, *given)
    finally:
        run._ctx.client.database = run._client.database


@BUGS.in_place_of(Selector, "_add_keys")
def second_grant_on_a_pattern_replaces_first(real: Real, selector: Selector, rule: bytes) -> None:
    alone = Selector()
    real(alone, rule)
    selector.keys |= alone.keys


@BUGS.in_place_of(control, "_may_listen")
def revoked_shard_channel_is_still_heard(real: Real, client: Any, user: Any) -> Any:
    held = client.subscriptions
    client.subscriptions = {kind: names for kind, names in held.items() if kind is not Kind.SHARD}
    try:
        return real(client, user)
    finally:
        client.subscriptions = held


@BUGS.in_place_of(Context, "store")
def empty_result_deletes_silently(real: Real, ctx: Context, *given: Any, **named: Any) -> None:
    delete = Database.delete
    with patch.object(Database, "delete", lambda database, key: delete(database, key, None)):
        real(ctx, *given, **named)


@BUGS.in_commands("SET")
def kept_ttl_is_told_as_a_new_one(real: Real, ctx: Context, key: bytes, *words: bytes) -> Any:
    changes, reply = ctx.engine.changes, real(ctx, key, *words)
    if has(words[1:], b"KEEPTTL") and ctx.engine.changes != changes and key in ctx.db.deadlines_ms:
        ctx.db.notify(key, b"expire")
    return reply


@BUGS.in_commands("CLIENT TRACKING")
def later_prefixes_silence_earlier_ones(real: Real, ctx: Context, *words: bytes) -> Any:
    """CLIENT TRACKINGINFO still lists them all."""
    earlier = ctx.client.tracking.prefixes if ctx.client.tracking else []
    reply, tracker = real(ctx, *words), ctx.engine.tracker
    if tracker and (added := [*{*tracker.broadcast_to.get(ctx.client, ())}.difference(earlier)]):
        tracker.broadcast_to[ctx.client] = sorted(added)
    return reply


@BUGS.in_commands("GETEX")
def getex_invalidates_only_when_it_deletes(
    real: Real, ctx: Context, key: bytes, *words: bytes
) -> Any:
    invalidate = Tracker.invalidate

    def if_gone(tracker: Tracker, changed: bytes) -> None:
        if changed not in ctx.db.values:
            invalidate(tracker, changed)

    with patch.object(Tracker, "invalidate", if_gone):
        return real(ctx, key, *words)


if __name__ == "__main__":
    BUGS.serve()
