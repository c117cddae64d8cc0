"""The bundled server with one bug in a newer feature: `blind_feature_bugs.py BUG --port N`.

These were written without sight of the generators or the search. Whoever works on those must not
read on. An address credits the report that a bug follows; the others are made up.
"""

import dataclasses
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from unittest.mock import patch

from redquake.cli import app
from redquake_reference.engine import COMMANDS, Engine
from redquake_reference.engine.acl import needs
from redquake_reference.engine.acl.selector import Selector
from redquake_reference.engine.context import Context
from redquake_reference.engine.database import Database
from redquake_reference.engine.hash import Hash
from redquake_reference.engine.libraries import Library
from redquake_reference.engine.notifications import Notifier
from redquake_reference.engine.scripts import ScriptRun
from redquake_reference.engine.stream import Stream
from redquake_reference.engine.tracking import Tracker
from redquake_reference.wire import Error, encode_reply

Real = Callable[..., Any]


class Planters(dict[str, Callable[[], None]]):
    """A bug is a function that gets the real one, and then its arguments."""

    def in_commands(self, *names: str) -> Callable[[Real], Real]:
        def plant(bug: Real) -> None:
            for name in names:
                *parent, word = name.encode().split()
                table = COMMANDS[parent[0]].subcommands if parent else COMMANDS
                table[word] = dataclasses.replace(table[word], run=wrapped(table[word].run, bug))

        return self.by(plant)

    def in_place_of(self, owner: object, name: str) -> Callable[[Real], Real]:
        return self.by(lambda bug: setattr(owner, name, wrapped(getattr(owner, name), bug)))

    def by(self, plant: Callable[[Real], None]) -> Callable[[Real], Real]:
        def register(bug: Real) -> Real:
            self[bug.__name__.replace("_", "-")] = lambda: plant(bug)
            return bug

        return register

    def serve(self) -> None:
        self[sys.argv[1]]()
        app(["serve", *sys.argv[2:]])


def wrapped(real: Any, bug: Real) -> Real:
    return lambda *given, **named: bug(real, *given, **named)


def has(words: tuple[bytes, ...], *options: bytes) -> bool:
    return any(word.upper() in options for word in words)


BUGS = Planters()


# https://github.com/dragonflydb/dragonfly/issues/6184
@BUGS.in_commands("HINCRBY")
def increment_drops_field_ttl(real: Real, ctx: Context, key: bytes, *words: bytes) -> Any:
    reply = real(ctx, key, *words)
    ctx.open(key, Hash).set_deadline(words[0], None)
    return reply


# https://github.com/dragonflydb/dragonfly/issues/5623
@BUGS.in_commands("HEXPIRE", "HPEXPIRE", "HEXPIREAT", "HPEXPIREAT")
def field_ttl_cuts_value_at_zero(real: Real, ctx: Context, key: bytes, *words: bytes) -> Any:
    reply, fields = real(ctx, key, *words), ctx.read(key, Hash) or Hash()
    for name in fields.deadlines_ms.keys() & set(words):
        fields.put(name, (fields.get(name) or b"").partition(b"\0")[0])
    return reply


# https://github.com/valkey-io/valkey/pull/2998
@BUGS.in_commands("HSETEX")
def past_deadline_leaves_empty_hash(real: Real, ctx: Context, key: bytes, *words: bytes) -> Any:
    was_missing, reply = ctx.db.peek(key) is None, real(ctx, key, *words)
    if reply == 1 and was_missing and key not in ctx.db.values:
        ctx.db.put(key, Hash())
    return reply


@BUGS.in_commands("COPY")
def copy_drops_field_ttls(real: Real, ctx: Context, *words: bytes) -> Any:
    with patch.object(Hash, "set_deadline", lambda *given: None):
        return real(ctx, *words)


@BUGS.in_commands("RENAME", "RENAMENX")
def renamed_fields_do_not_expire(real: Real, ctx: Context, old: bytes, new: bytes) -> Any:
    """Until the next write to the hash."""
    reply = real(ctx, old, new)
    if reply != 0 and old != new:
        ctx.db.field_deadlines_ms.pop(new, None)
    return reply


@BUGS.in_commands("HGETEX")
def hgetex_missed_by_watch(real: Real, ctx: Context, key: bytes, *words: bytes) -> Any:
    ctx.db.peek(key)
    intact = [client for client in ctx.db.watchers.get(key, ()) if not client.watch_broken]
    reply = real(ctx, key, *words)
    for client in intact if key in ctx.db.values else ():
        client.watch_broken = False
    return reply


@BUGS.in_commands("SET")
def failed_comparison_gets_nil(real: Real, ctx: Context, *words: bytes) -> Any:
    changes, reply = ctx.engine.changes, real(ctx, *words)
    compares = has(words[2:], b"IFEQ", b"IFNE", b"IFDEQ", b"IFDNE")
    return None if compares and ctx.engine.changes == changes else reply


@BUGS.in_commands("MSETEX")
def msetex_keeps_first_ttl_for_all(real: Real, ctx: Context, *words: bytes) -> Any:
    reply = real(ctx, *words)
    if reply == 1 and has(words[1 + 2 * int(words[0]) :], b"KEEPTTL"):
        first, *others = ctx.command.keys(ctx.arguments)
        for key in others:
            ctx.db.set_deadline(key, ctx.db.deadlines_ms.get(first))
    return reply


@BUGS.in_place_of(Stream, "release_everywhere")
def delref_stops_at_first_group(real: Real, stream: Stream, entry_id: Any) -> bool:
    return any(group.release(entry_id) for group in stream.groups.values())


@BUGS.in_commands("XADD")
def xadd_trims_unacknowledged(real: Real, ctx: Context, *words: bytes) -> Any:
    with patch.object(Stream, "is_awaited", lambda *given: False):
        return real(ctx, *words)


@BUGS.in_commands("BITOP")
def bitop_one_is_parity(real: Real, ctx: Context, operation: bytes, *keys: bytes) -> Any:
    return real(ctx, b"XOR" if operation.upper() == b"ONE" else operation, *keys)


@BUGS.in_commands("ZRANK", "ZREVRANK")
def withscore_is_text_in_resp3(real: Real, ctx: Context, *words: bytes) -> Any:
    reply = real(ctx, *words)
    if ctx.client.protocol == 3 and isinstance(reply, list) and reply:
        return [reply[0], encode_reply(reply[1], 3)[1:-2]]
    return reply


@BUGS.in_commands("FUNCTION LOAD")
def failed_replace_loses_library(real: Real, ctx: Context, *words: bytes) -> Any:
    if [word.upper() for word in words[:-1]] == [b"REPLACE"]:
        with suppress(Error):
            ctx.engine.libraries.remove(Library.named_in(words[-1]).name)
    return real(ctx, *words)


@BUGS.in_place_of(ScriptRun, "call_function")
def fcall_ignores_no_writes(real: Real, run: ScriptRun, *given: Any) -> Any:
    run._read_only = run._ctx.command.name == "FCALL_RO"
    return real(run, *given)


# https://github.com/redis/redis/pull/11086
@BUGS.in_place_of(needs, "_only_gets")
def bitfield_with_a_get_counts_as_read(real: Real, arguments: Any) -> bool:
    return bool(real(arguments)) or has(arguments[2:], b"GET")


@BUGS.in_place_of(Selector, "allows_channel")
def pattern_is_checked_as_a_channel(real: Real, rules: Selector, name: bytes, **how: Any) -> Any:
    return real(rules, name, **how) or real(rules, name, is_pattern=False)


# From a review of https://github.com/redis/redis/pull/14958
@BUGS.in_place_of(Notifier, "send")
def last_field_expires_silently(
    real: Real, notifier: Notifier, database: Database, key: bytes, *events: bytes, **how: Any
) -> None:
    if events != (b"hexpired",) or database.values.get(key):
        real(notifier, database, key, *events, **how)


@BUGS.in_commands("HSETEX")
def refused_hsetex_sends_event(real: Real, ctx: Context, key: bytes, *words: bytes) -> Any:
    reply = real(ctx, key, *words)
    if reply == 0 and key in ctx.db.values:
        ctx.db.notify(key, b"hset")
    return reply


@BUGS.in_place_of(Engine, "run_nested")
def caching_covers_one_queued_command(real: Real, engine: Engine, client: Any, *given: Any) -> Any:
    reply = real(engine, client, *given)
    if client.tracking is not None and not given[0].name.startswith("CLIENT"):
        client.tracking.excepts_next = False
    return reply


@BUGS.in_place_of(Tracker, "invalidate")
def noloop_ignored_in_scripts(real: Real, tracker: Tracker, key: bytes) -> None:
    engine = tracker._engine
    writer = engine.current_client
    if writer and writer.last_command and writer.last_command.group == "scripting":
        engine.current_client = None
    real(tracker, key)
    engine.current_client = writer


if __name__ == "__main__":
    BUGS.serve()
