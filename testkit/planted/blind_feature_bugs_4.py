"""A fourth set of bugs in newer features: `blind_feature_bugs_4.py BUG --port N`.

These were written without sight of the generators or the search. Whoever works on those must not
read on. All are made up.
"""

import dataclasses
from contextlib import suppress
from heapq import heappop
from typing import Any
from unittest.mock import patch

from redquake_reference.engine import tracking
from redquake_reference.engine.acl import needs
from redquake_reference.engine.acl.control import AccessControl
from redquake_reference.engine.acl.needs import Access
from redquake_reference.engine.acl.user import _join_selectors
from redquake_reference.engine.commands import hash_expiry, stream_deletions, stream_reads, strings
from redquake_reference.engine.context import Context
from redquake_reference.engine.database import Database
from redquake_reference.engine.field_requests import parse_with_lifetime
from redquake_reference.engine.hash import Hash
from redquake_reference.engine.idempotency import Idempotency
from redquake_reference.engine.idle_entries import longest_idle
from redquake_reference.engine.libraries import Function, Libraries
from redquake_reference.engine.scripts import ScriptRun
from redquake_reference.engine.stream import Stream
from redquake_reference.engine.tracking import Tracker
from redquake_reference.engine.values import Structure
from redquake_reference.wire import Error
from testkit.planted.blind_feature_bugs import Planters, Real, has

BUGS = Planters()
_ELEMENT_MOVES = ("LMOVE", "BLMOVE", "RPOPLPUSH", "BRPOPLPUSH", "SMOVE")


@BUGS.in_place_of(hash_expiry, "parse_with_lifetime")
def hsetex_fxx_implies_keepttl(real: Real, *given: Any) -> Any:
    """An update in place forgets to clear the deadline when no new one is given."""
    request = real(*given)
    if b"FXX" in request.flags and request.deadline_ms is None:
        request.flags.add(b"KEEPTTL")
    return request


@BUGS.in_place_of(Hash, "_first_due")
def extended_field_dies_at_its_old_deadline(real: Real, fields: Hash) -> Any:
    """A timer that fires asks only whether its field still has a deadline."""
    agenda = fields._agenda
    while agenda and agenda[0][1] not in fields.deadlines_ms:
        heappop(agenda)
    return agenda[0] if agenda else None


@BUGS.in_place_of(hash_expiry, "conditions_hold")
def equal_field_deadline_counts_as_less(
    real: Real, ctx: Context, flags: set[bytes], old_ms: int | None, new_ms: int, at: int
) -> Any:
    """LT is taken for the opposite of GT."""
    return (b"LT" in flags and new_ms == old_ms) or real(ctx, flags, old_ms, new_ms, at)


@BUGS.in_commands("HGETEX")
def hgetex_expires_before_it_reads(real: Real, ctx: Context, key: bytes, *words: bytes) -> Any:
    """With a deadline in the past the values are lost unseen."""
    values, deadline_ms = real(ctx, key, *words), parse_with_lifetime(ctx, key, words).deadline_ms
    return values if deadline_ms is None or deadline_ms > ctx.now_ms else [None] * len(values)


@BUGS.in_commands("HPERSIST")
def hpersist_skips_lookups_in_a_plain_hash(
    real: Real, ctx: Context, key: bytes, *words: bytes
) -> Any:
    """Where no field has a deadline, a missing field is also said to have none."""
    is_plain = ctx.db.peek(key) is not None and key not in ctx.db.field_deadlines_ms
    outcomes = real(ctx, key, *words)
    return [-1] * len(outcomes) if is_plain else outcomes


@BUGS.in_commands("HSETNX")
def refused_hsetnx_clears_field_ttl(
    real: Real, ctx: Context, key: bytes, name: bytes, value: bytes
) -> Any:
    reply, fields = real(ctx, key, name, value), ctx.read(key, Hash)
    if fields and name in fields.deadlines_ms:
        fields.set_deadline(name, None)
        ctx.db._note_fields(key, fields.next_deadline_ms)
    return reply


@BUGS.in_place_of(strings, "comparison_holds")
def missing_key_equals_the_empty_string(
    real: Real, comparison: bytes, operand: bytes, value: bytes | None
) -> Any:
    return real(comparison, operand, value if comparison.startswith(b"IFD") else value or b"")


@BUGS.in_commands("MSETEX")
def msetex_conditions_see_only_strings(real: Real, ctx: Context, *words: bytes) -> Any:
    get = Database.get

    def if_string(database: Database, key: bytes) -> Any:
        return None if isinstance(value := get(database, key), Structure) else value

    with patch.object(Database, "get", if_string):
        return real(ctx, *words)


@BUGS.in_place_of(stream_deletions, "_delete")
def acked_deletion_forgets_groups_that_lag(real: Real, *given: Any) -> Any:
    """XDELEX and XACKDEL spare a pending entry, but not one that a group has yet to read."""

    def is_pending(stream: Stream, entry_id: Any) -> bool:
        return any(entry_id in group.pending for group in stream.groups.values())

    with patch.object(Stream, "is_awaited", is_pending):
        return real(*given)


@BUGS.in_place_of(stream_reads, "_claim_idle")
def claim_passes_over_the_readers_own_entries(
    real: Real, ctx: Context, request: Any, *given: Any
) -> Any:
    def of_others(ctx: Context, stream: Stream, group: Any, *limits: Any) -> Any:
        pending = group.pending.items()
        others = {at: each for at, each in pending if each.consumer.name != request.consumer}
        return longest_idle(ctx, stream, dataclasses.replace(group, pending=others), *limits)

    with patch.object(stream_reads, "longest_idle", of_others):
        return real(ctx, request, *given)


@BUGS.in_place_of(Idempotency, "find")
def producers_share_their_idempotent_ids(
    real: Real, known: Idempotency, producer: bytes, *given: Any
) -> Any:
    found = (real(known, each, *given) for each in [producer, *known.producers])
    return next(filter(None, found), None)


@BUGS.in_commands("BITOP")
def masked_result_is_as_long_as_first_key(
    real: Real, ctx: Context, operation: bytes, destination: bytes, *keys: bytes
) -> Any:
    """DIFF and ANDOR leave out the zeros that a longer key should add."""
    first, length = ctx.db.peek(keys[0]), real(ctx, operation, destination, *keys)
    if operation.upper() in (b"DIFF", b"ANDOR") and isinstance(first, bytes | bytearray) and first:
        length = len(first)
        ctx.db.values[destination] = bytes(ctx.string(destination) or b"")[:length]
    return length


@BUGS.in_commands("FUNCTION LOAD")
def replace_takes_another_librarys_function(real: Real, ctx: Context, *words: bytes) -> Any:
    if not has(words[:-1], b"REPLACE"):
        return real(ctx, *words)
    with patch.object(Libraries, "function", lambda *given: None):
        return real(ctx, *words)


@BUGS.in_place_of(ScriptRun, "call_function")
def library_is_run_anew_for_each_call(
    real: Real, run: ScriptRun, function: Function, *given: Any
) -> Any:
    """Its local variables do not last from one call to the next."""
    function.library._registrations.clear()
    return real(run, function, *given)


@BUGS.in_place_of(AccessControl, "set_user")
def rules_before_a_bad_one_stay_applied(
    real: Real, acl: AccessControl, name: bytes, rules: Any
) -> None:
    """For a user that exists already."""
    try:
        real(acl, name, rules)
    except Error:
        with suppress(Error):
            for rule in list(_join_selectors(rules)) if name in acl.users else ():
                real(acl, name, [rule])
        raise


@BUGS.in_place_of(needs, "_access")
def moving_an_element_only_reads_its_source(real: Real, command: Any, arguments: Any) -> Any:
    first, others = real(command, arguments)
    return Access.READ if command.name in _ELEMENT_MOVES else first, others


@BUGS.in_commands("XADD")
def xadd_trims_silently(real: Real, ctx: Context, *words: bytes) -> Any:
    notify = Database.notify

    def unless_trim(database: Database, key: bytes, *events: bytes) -> None:
        notify(database, key, *(event for event in events if event != b"xtrim"))

    with patch.object(Database, "notify", unless_trim):
        return real(ctx, *words)


@BUGS.in_commands("ZADD")
def zadd_incr_is_told_as_zadd(real: Real, ctx: Context, *words: bytes) -> Any:
    notify = Database.notify

    def by_command(database: Database, key: bytes, *events: bytes) -> None:
        notify(database, key, *(b"zadd" if event == b"zincr" else event for event in events))

    with patch.object(Database, "notify", by_command):
        return real(ctx, *words)


@BUGS.in_place_of(Tracker, "end_command")
def keys_after_a_miss_are_not_tracked(real: Real, tracker: Tracker, ctx: Context) -> None:
    """A read of several keys stops noting them at the first that is missing."""
    routed = vars(tracking)["routed_keys"]

    def up_to_a_miss(*given: Any) -> list[bytes]:
        keys = list(routed(*given))
        misses = (at for at, key in enumerate(keys) if key not in ctx.db.values)
        return keys[: next(misses, len(keys)) + 1]

    with patch.object(tracking, "routed_keys", up_to_a_miss):
        real(tracker, ctx)


@BUGS.in_place_of(Tracker, "_send")
def flush_is_not_told_to_clients_with_prefixes(
    real: Real, tracker: Tracker, client: Any, keys: list[bytes] | None
) -> None:
    """The null that stands for every key matches no prefix."""
    if keys is not None or not any(tracker.broadcast_to.get(client, ())):
        real(tracker, client, keys)


if __name__ == "__main__":
    BUGS.serve()
