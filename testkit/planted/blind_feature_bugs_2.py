"""A second set of bugs in newer features: `blind_feature_bugs_2.py BUG --port N`.

These were written without sight of the generators or the search. Whoever works on those must not
read on. An address credits the report that a bug follows; the others are made up.
"""

import dataclasses
from itertools import takewhile
from typing import Any
from unittest.mock import patch

from redquake_reference.engine import Engine
from redquake_reference.engine.acl.control import AccessControl
from redquake_reference.engine.acl.needs import Access
from redquake_reference.engine.acl.selector import Reason, Selector
from redquake_reference.engine.acl.user import User
from redquake_reference.engine.commands import hash_expiry
from redquake_reference.engine.commands.stream_deletions import Trim
from redquake_reference.engine.context import Context
from redquake_reference.engine.hash import Hash
from redquake_reference.engine.libraries import Libraries
from redquake_reference.engine.notifications import Notifier
from redquake_reference.engine.stream import Stream
from redquake_reference.engine.tracking import Tracker
from testkit.planted.blind_feature_bugs import Planters, Real, has

BUGS = Planters()
_STILL_ASKED: set[int] = set()  # clients that turned tracking off just after CLIENT CACHING


def hash_at(ctx: Context, key: bytes) -> Hash:
    value = ctx.db.peek(key)
    return value if isinstance(value, Hash) else Hash()


# https://github.com/dragonflydb/dragonfly/issues/8272
@BUGS.in_commands("HEXPIRE")
def field_ttl_counts_from_the_whole_second(real: Real, ctx: Context, *words: bytes) -> Any:
    ctx.now_ms -= ctx.now_ms % 1000
    return real(ctx, *words)


# Adapted from https://github.com/valkey-io/valkey/pull/3000
@BUGS.in_commands("HSETEX")
def hsetex_ignores_conditions_in_lower_case(real: Real, ctx: Context, *words: bytes) -> Any:
    parse = vars(hash_expiry)["parse_with_lifetime"]

    def case_sensitive(*given: Any) -> Any:
        request = parse(*given)
        request.flags.difference_update({b"FNX", b"FXX"}.difference(words))
        return request

    with patch.object(hash_expiry, "parse_with_lifetime", case_sensitive):
        return real(ctx, *words)


@BUGS.in_commands("HSET", "HMSET")
def unchanged_value_keeps_field_ttl(real: Real, ctx: Context, key: bytes, *words: bytes) -> Any:
    fields = hash_at(ctx, key)
    kept = {
        name: fields.deadlines_ms[name]
        for name, value in dict(zip(words[::2], words[1::2], strict=False)).items()
        if name in fields.deadlines_ms and fields.get(name) == value
    }
    reply = real(ctx, key, *words)
    for name, deadline_ms in kept.items():
        fields.set_deadline(name, deadline_ms)
        ctx.db.changed(key)
    return reply


@BUGS.in_place_of(hash_expiry, "conditions_hold")
def field_without_ttl_counts_as_earliest(
    real: Real, ctx: Context, flags: set[bytes], old_ms: int | None, *given: Any
) -> Any:
    if old_ms is None and flags & {b"GT", b"LT"}:
        return b"GT" in flags
    return real(ctx, flags, old_ms, *given)


@BUGS.in_commands("HGETDEL")
def hgetdel_leaves_the_field_ttl(real: Real, ctx: Context, key: bytes, *words: bytes) -> Any:
    """A field of that name that an increment makes later has it."""
    fields = hash_at(ctx, key)
    before = dict(fields.deadlines_ms)
    reply = real(ctx, key, *words)
    for name in before.keys() - fields.deadlines_ms.keys() if fields else ():
        fields.set_deadline(name, before[name])
        ctx.db.changed(key)
    return reply


# https://github.com/redis/redis/issues/14496
@BUGS.in_commands("DIGEST")
def digest_drops_leading_zeros(real: Real, ctx: Context, key: bytes) -> Any:
    reply = real(ctx, key)
    return reply and reply.lstrip(b"0")


# https://github.com/redis/redis/pull/14529
@BUGS.in_commands("DELEX")
def delex_looks_up_before_it_parses(real: Real, ctx: Context, key: bytes, *words: bytes) -> Any:
    return real(ctx, key) if ctx.db.peek(key) is None else real(ctx, key, *words)


@BUGS.in_commands("MSETEX")
def msetex_xx_is_content_with_one_key(real: Real, ctx: Context, *words: bytes) -> Any:
    reply = real(ctx, *words)
    if reply == 0 and any(ctx.db.peek(key) is not None for key in ctx.command.keys(ctx.arguments)):
        end = 1 + 2 * int(words[0])
        if has(words[end:], b"XX"):
            ctx.effect = (b"MSETEX", *words[:end], *(w for w in words[end:] if w.upper() != b"XX"))
            return real(ctx, *ctx.effect[1:])
    return reply


@BUGS.in_place_of(Trim, "candidates")
def acked_trim_stops_at_a_pending_entry(real: Real, trim: Trim, stream: Stream) -> Any:
    pairs = zip(real(trim, stream), stream.entries, strict=False)
    return [entry_id for entry_id, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]


# Adapted from https://github.com/redis/redis/pull/15581
@BUGS.in_place_of(Stream, "release_everywhere")
def delref_skips_a_deleted_entry(real: Real, stream: Stream, entry_id: Any) -> bool:
    was_deleted = entry_id not in stream.entries and entry_id <= stream.max_deleted_id
    return not was_deleted and real(stream, entry_id)


# Adapted from https://github.com/valkey-io/valkey/pull/3925
@BUGS.in_place_of(Libraries, "add")
def function_names_collide_only_in_one_case(real: Real, held: Libraries, added: Any) -> None:
    find = held.function

    def exactly(name: bytes) -> Any:
        return found if (found := find(name)) and found.name == name else None

    with patch.object(Libraries, "function", staticmethod(exactly)):
        real(held, added)


@BUGS.in_commands("FUNCTION RESTORE")
def restore_flushes_before_it_checks(real: Real, ctx: Context, *words: bytes) -> Any:
    if [word.upper() for word in words[1:]] == [b"FLUSH"]:
        ctx.engine.libraries = Libraries()
    return real(ctx, *words)


# https://github.com/dragonflydb/dragonfly/pull/1790
@BUGS.in_place_of(AccessControl, "set_user")
def categories_are_removed_last(real: Real, acl: AccessControl, name: bytes, rules: Any) -> None:
    real(acl, name, rules)
    if not any(rule.startswith(b"(") or rule.lower() == b"reset" for rule in rules):
        last_added = max((at for at, rule in enumerate(rules) if rule[:2] == b"+@"), default=0)
        removals = [rule for rule in rules[:last_added] if rule[:2] == b"-@"]
        real(acl, name, [rule for rule in removals if rule.lower() != b"-@all"])


# From the discussion of https://github.com/redis/redis/pull/10148
@BUGS.in_place_of(User, "denial")
def selectors_pool_their_keys(real: Real, user: User, *request: Any) -> Any:
    denial = real(user, *request)
    if denial is None or denial.reason is not Reason.KEY:
        return denial
    refusals = ((each, each.denial(*request)) for each in user.selectors)
    fitting = [each for each, refusal in refusals if refusal and refusal.reason is Reason.KEY]
    keys: dict[bytes, Access] = {}
    for pattern, access in (pair for each in fitting for pair in each.keys.items()):
        keys[pattern] = keys.get(pattern, Access.ANY) | access
    return dataclasses.replace(fitting[0], keys=keys).denial(*request) and denial


# https://github.com/redis/redis/issues/12470
@BUGS.in_place_of(Selector, "apply")
def overridden_subcommand_rule_is_still_listed(
    real: Real, selector: Selector, rule: bytes, table: Any
) -> None:
    older = [old for old in selector.commands if old[1:].startswith(rule[1:].lower() + b"|")]
    real(selector, rule, table)
    if rule.startswith((b"+", b"-")):
        selector.commands[-1:-1] = older[1:]


# From a review of https://github.com/fppt/jedis-mock/pull/812
@BUGS.in_commands("SPOP")
def popping_nothing_sends_an_event(real: Real, ctx: Context, key: bytes, *counts: bytes) -> Any:
    reply = real(ctx, key, *counts)
    if counts == (b"0",) and key in ctx.db.values:
        ctx.db.notify(key, b"spop")
    return reply


@BUGS.in_place_of(Notifier, "send")
def arrival_is_told_in_the_callers_database(
    real: Real, notifier: Notifier, database: Any, key: bytes, *events: bytes, **how: Any
) -> None:
    """For MOVE, and for COPY with DB."""
    client = notifier._engine.current_client
    for event in events:
        is_arrival = event in (b"move_to", b"copy_to")
        real(notifier, client.database if client and is_arrival else database, key, event, **how)


# https://github.com/redis/redis/pull/7019
@BUGS.in_commands("CLIENT TRACKING")
def caching_answer_outlives_tracking(real: Real, ctx: Context, *words: bytes) -> Any:
    client = ctx.client
    was_asked = client.tracking.excepts_next if client.tracking else client.id in _STILL_ASKED
    reply = real(ctx, *words)
    _STILL_ASKED.discard(client.id)
    if client.tracking:
        client.tracking.excepts_next = was_asked and has(words, b"OPTIN", b"OPTOUT")
    elif was_asked:
        _STILL_ASKED.add(client.id)
    return reply


# https://github.com/redis/redis/issues/7122
@BUGS.in_place_of(Tracker, "send_broadcasts")
def prefix_keeps_only_its_last_client(real: Real, tracker: Tracker) -> None:
    last = {prefix: client for client, each in tracker.broadcast_to.items() for prefix in each}
    served = {client: [p for p in last if last[p] is client] for client in tracker.broadcast_to}
    everyone, tracker.broadcast_to = tracker.broadcast_to, dict(served)
    try:
        real(tracker)
    finally:
        tracker.broadcast_to = everyone


# From the discussion of https://github.com/redis/redis/issues/6867
@BUGS.in_place_of(Engine, "expire_due")
def background_expiry_invalidates_nothing(real: Real, engine: Engine, *given: Any) -> None:
    with patch.object(Tracker, "invalidate", lambda *given: None):
        real(engine, *given)


if __name__ == "__main__":
    BUGS.serve()
