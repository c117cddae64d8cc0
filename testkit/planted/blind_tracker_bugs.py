"""The bundled server with one reported bug: `blind_tracker_bugs.py BUG --port N [OPTION..]`.

These were written without sight of the generators or the search. Whoever works on those must not
read on. `NEEDS` says which bugs show only with `--restart`, with `--replica`, or after DEBUG RELOAD
on a `--disposable` target. For the first and the last, start the server with `--dir`. A replica
may be any bundled server, since the bug is in its primary.
"""

import asyncio
import dataclasses
import os
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from unittest.mock import patch

from redquake_reference.engine import Engine, Wait
from redquake_reference.engine.client import Client, Transaction
from redquake_reference.engine.context import Context
from redquake_reference.engine.hash import Hash
from redquake_reference.engine.pubsub import Kind, Subscribers
from redquake_reference.engine.scanning import Scanner
from redquake_reference.engine.scripts import ScriptRun
from redquake_reference.engine.set import Set
from redquake_reference.engine.sorted_set import SortedSet
from redquake_reference.engine.stream import Stream
from redquake_reference.engine.values import duplicate
from redquake_reference.storage import records
from redquake_reference.wire import OK, Error, Loose, Members, Several
from testkit.planted.blind_feature_bugs import Planters, Real, has, wrapped

WINDOW_S = 0.0005

BUGS = Planters()
NEEDS = {
    "reload-forgets-entries-read": "--disposable",
    "reload-keeps-only-a-short-last-chunk": "--disposable",
    "restart-forgets-field-ttls": "--restart",
    "bare-getex-replicates-as-persist": "--replica",
}

# A race is a generator that serves one command. It gets a function that runs a command as the
# client, then the client and the command's words. At its `yield`, other connections are served.
Steps = Generator[None, None, Any]


def after_window(action: Callable[[], None]) -> None:
    """Spins through the loop, whose timers have no finer step than a millisecond."""
    loop, due_s = asyncio.get_running_loop(), time.perf_counter() + WINDOW_S

    def poll() -> None:
        loop.call_soon(poll if time.perf_counter() < due_s else action)

    poll()


def race(*names: bytes, among: Planters = BUGS) -> Callable[[Real], Real]:
    def execute(
        bug: Real, real: Real, engine: Engine, client: Client, words: Sequence[bytes], now_ms: int
    ) -> Any:
        name = words[0].upper()
        is_queued = client.transaction is not None and name != b"EXEC"
        if name not in names or is_queued or would_see_the_parts(engine, client):
            return real(engine, client, words, now_ms)

        def run(*command: bytes) -> Any:
            return real(engine, client, command, max(now_ms, engine.now_ms))

        steps = bug(run, client, *words)
        try:
            next(steps)
        except StopIteration as end:
            return end.value

        def finish() -> None:
            client.wait = None
            try:
                next(steps)
            except StopIteration as end:
                client.deliver(end.value)

        client.wait = Wait((), object, 0, lambda key: words)
        after_window(finish)
        return client.wait

    return among.by(
        lambda bug: setattr(Engine, "execute", wrapped(Engine.execute, partial(execute, bug)))
    )


def would_see_the_parts(engine: Engine, client: Client) -> bool:
    """Such a client would find the bug with no race, so its commands stay whole."""
    modes = client.is_limited, client.tracking, client.silence, client.subscriptions
    return any(modes) or bool(engine.config.event_classes) or engine.is_replica


def plain(reply: Any) -> Any:
    return plain(reply.reply) if isinstance(reply, Loose) else reply


def crash() -> None:
    os._exit(139)


# https://github.com/apache/kvrocks/pull/337
@race(b"SETNX")
def setnx_checks_then_sets(run: Real, client: Client, *words: bytes) -> Steps:
    if len(words) != 3 or run(b"EXISTS", words[1]) != 0:
        return run(*words)
    yield
    run(b"SET", *words[1:])
    return 1


# https://github.com/apache/kvrocks/pull/256
@race(b"SPOP")
def spop_picks_then_removes(run: Real, client: Client, *words: bytes) -> Steps:
    counts = words[2:]
    picked = plain(run(b"SRANDMEMBER", *words[1:])) if b"".join(counts)[:1] != b"-" else None
    if picked is None or picked == [] or isinstance(picked, Error):
        return run(*words)
    yield
    run(b"SREM", words[1], *(map(plain, picked) if counts else [picked]))
    return Members(picked) if counts else picked


# From a review of https://github.com/dragonflydb/dragonfly/pull/387
@race(b"GETEX")
def getex_reads_then_expires(run: Real, client: Client, *words: bytes) -> Steps:
    value = run(b"GET", words[1]) if len(words) > 2 else None
    if not isinstance(value, bytes):
        return run(*words)
    yield
    reply = run(*words)
    return reply if isinstance(reply, Error) else value


# From the discussion of https://github.com/microsoft/garnet/issues/980
@race(b"MSET")
def mset_writes_key_by_key(run: Real, client: Client, *words: bytes) -> Steps:
    if len(words) < 5 or len(words) % 2 == 0 or run(*words[:3]) != OK:
        return run(*words)
    yield
    return run(words[0], *words[3:])


# https://github.com/apache/kvrocks/issues/1692
@race(b"SDIFFSTORE", b"SINTERSTORE", b"SUNIONSTORE")
def store_reads_its_first_source_early(run: Real, client: Client, *words: bytes) -> Steps:
    database = client.database
    if len(words) < 3 or not isinstance(source := database.peek(words[2]), Set):
        return run(*words)
    stale, read = duplicate(source), Context.read
    yield

    def read_stale(ctx: Context, key: bytes, kind: Any) -> Any:
        return stale if key == words[2] and ctx.client is client else read(ctx, key, kind)

    with patch.object(Context, "read", read_stale):
        return run(*words)


# https://github.com/dragonflydb/dragonfly/issues/4024
@race(b"EXEC")
def watch_is_checked_before_exec(run: Real, client: Client, *words: bytes) -> Steps:
    for database, key in client.watched:
        database.peek(key)
    if client.transaction is not None and client.watched and not client.watch_broken:
        client.unwatch()
        yield
    return run(*words)


# Widened to all clients from https://github.com/apache/kvrocks/pull/2910
@race(b"EXEC")
def exec_lets_others_in_before_its_last_command(run: Real, client: Client, *words: bytes) -> Steps:
    queued = client.transaction.queued if client.transaction else []
    if len(words) > 1 or len(queued) < 2 or not all(each.keys(given) for each, given in queued):
        return run(*words)
    last = queued.pop()
    replies = run(*words)
    if not isinstance(replies, list):
        return replies
    yield
    client.transaction = Transaction([last])
    return replies + run(*words)


# https://github.com/alicebob/miniredis/issues/111
@race(b"EVAL", b"EVALSHA")
def script_lets_others_in_after_its_first_call(run: Real, client: Client, *words: bytes) -> Steps:
    """Lua cannot be paused, so the script runs twice: up to its second call, and then in full."""
    call = ScriptRun._call
    answers: list[bytes] = []

    def first_only(script: ScriptRun, protocol: int, *given: Any) -> bytes:
        answers.append(b"-ERR not yet\r\n" if answers else call(script, protocol, *given))
        return answers[-1]

    def all_but_first(script: ScriptRun, protocol: int, *given: Any) -> bytes:
        return answers.pop() if answers else call(script, protocol, *given)

    if any(b"SELECT" in word.upper() for word in words):  # the second run would not repeat it
        return run(*words)
    with patch.object(ScriptRun, "_call", first_only):
        reply = run(*words)
    if len(answers) < 2:
        return reply
    del answers[1:]
    yield
    with patch.object(ScriptRun, "_call", all_but_first):
        return run(*words)


# https://github.com/apache/kvrocks/issues/2473
@BUGS.in_place_of(Engine, "execute")
def blocking_pop_looks_then_listens(real: Real, engine: Engine, client: Client, *given: Any) -> Any:
    reply = real(engine, client, *given)
    if isinstance(reply, Wait) and given[0][0].upper() in (b"BLPOP", b"BRPOP"):
        waiters = client.database.waiters

        def listen() -> None:
            for key in reply.keys if client.wait is reply else ():
                waiters.add(key, client)

        for key in reply.keys:
            waiters.remove(key, client)
        after_window(listen)
    return reply


def page_by_position(names: Any, cursor: int, options: Any) -> tuple[bytes, list[bytes]]:
    end = cursor + options.count
    page = list(filter(options.matches, sorted(names)[cursor:end]))
    return b"%d" % (end if end < len(names) else 0), page


# https://github.com/jamesls/fakeredis/issues/239
@BUGS.in_place_of(Scanner, "page")
def scan_cursor_is_a_position(real: Real, scanner: Scanner, place: Any, *given: Any) -> Any:
    return page_by_position(*given) if isinstance(place, int) else real(scanner, place, *given)


# https://github.com/stipsan/ioredis-mock/issues/1348
@BUGS.in_place_of(Scanner, "page")
def sscan_cursor_is_a_position(real: Real, scanner: Scanner, place: Any, *given: Any) -> Any:
    names, cursor, _ = given
    if isinstance(names, Set) and (cursor or len(names) > 128):
        return page_by_position(*given)
    return real(scanner, place, *given)


# Adapted from https://github.com/apache/kvrocks/pull/3146
@BUGS.in_commands("SCAN")
def scan_gives_up_after_a_page_with_no_match(real: Real, ctx: Context, *words: bytes) -> Any:
    cursor, keys = real(ctx, *words)
    return [b"0" if not keys and words[0] != b"0" and has(words, b"MATCH") else cursor, keys]


# https://github.com/fppt/jedis-mock/issues/770
@BUGS.in_place_of(Engine, "disconnect")
def blocked_move_outlives_its_client(real: Real, engine: Engine, client: Client) -> None:
    wait = client.wait
    real(engine, client)
    if wait is not None and client.waiting_command[0].upper() in (b"BLMOVE", b"BRPOPLPUSH"):
        ghost = Client(0, client.database, lambda reply: None, wait=wait)
        ghost.waiting_command = client.waiting_command
        client.database.waiters.add(wait.keys[0], ghost)


# https://github.com/microsoft/garnet/issues/1122
@BUGS.in_place_of(Engine, "disconnect")
def channel_outlives_its_last_subscriber(real: Real, engine: Engine, client: Client) -> None:
    subscribers: Subscribers = engine.subscribers
    held = [(kind, name) for kind, names in client.subscriptions.items() for name in names]
    real(engine, client)
    for kind, name in held:
        if kind is not Kind.SHARD:
            subscribers[kind].setdefault(name, {})


# https://github.com/microsoft/garnet/pull/2030
@BUGS.in_place_of(Engine, "end_wait")
def unblocked_blmpop_answers_twice(
    real: Real, engine: Engine, client: Client, reply: Any = None
) -> None:
    is_unblocked = isinstance(reply, Error) and reply.message.startswith("UNBLOCKED")
    if is_unblocked and client.waiting_command[0].upper() == b"BLMPOP":
        reply = Several([reply, None])
    real(engine, client, reply)


# https://github.com/dragonflydb/dragonfly/issues/7903
@BUGS.in_commands("XREADGROUP")
def group_reader_sleeps_through_deletion(real: Real, ctx: Context, *words: bytes) -> Any:
    reply = real(ctx, *words)
    return dataclasses.replace(reply, if_key_goes=None) if isinstance(reply, Wait) else reply


# https://github.com/dragonflydb/dragonfly/pull/8176
@BUGS.in_place_of(records, "load")
def reload_forgets_entries_read(real: Real, engine: Engine, contents: Any, now_ms: int) -> None:
    for _, _, value, _ in contents.keys:
        for group in value.groups.values() if isinstance(value, Stream) else ():
            if value.first_id < group.last_id < value.last_id:
                group.entries_read = None
    real(engine, contents, now_ms)


# https://github.com/dragonflydb/dragonfly/pull/3853
@BUGS.in_place_of(records, "load")
def reload_keeps_only_a_short_last_chunk(
    real: Real, engine: Engine, contents: Any, now_ms: int
) -> None:
    """A last chunk that fits the compact encoding takes the place of the earlier ones."""
    for _, _, value, _ in contents.keys:
        if isinstance(value, Hash | Set) and 0 < (rest := len(value) % 4092) <= 512:
            for name in list(value)[:-rest]:
                value.remove(name)
    real(engine, contents, now_ms)


# https://github.com/dragonflydb/dragonfly/issues/2052
@BUGS.in_place_of(records, "load")
def restart_forgets_field_ttls(real: Real, engine: Engine, *given: Any) -> None:
    real(engine, *given)
    for database in engine.databases:
        for value in database.values.values():
            if isinstance(value, Hash):
                value.deadlines_ms.clear()
        database.field_deadlines_ms.clear()


# Adapted from https://github.com/dragonflydb/dragonfly/pull/7701
@BUGS.in_commands("GETEX")
def bare_getex_replicates_as_persist(real: Real, ctx: Context, key: bytes, *words: bytes) -> Any:
    reply = real(ctx, key, *words)
    if reply is not None and not words:
        ctx.engine.record(ctx.db, (b"PERSIST", key))
    return reply


# https://github.com/microsoft/garnet/issues/787
@BUGS.in_commands("PUBLISH")
def long_message_fails_with_a_subscriber(
    real: Real, ctx: Context, channel: bytes, text: bytes
) -> Any:
    if len(text) > 128 * 1024 - 11 and ctx.engine.subscribers[Kind.CHANNEL].get(channel):
        raise Error("ERR the message does not fit the reply buffer")
    return real(ctx, channel, text)


# https://github.com/dragonflydb/dragonfly/issues/1048
@BUGS.in_place_of(Engine, "execute")
def argument_count_has_16_bits(real: Real, engine: Engine, client: Client, *given: Any) -> Any:
    if len(given[0]) > 2**16:
        client.closing = True
        return Error("ERR Protocol error: invalid multibulk length")
    return real(engine, client, *given)


# Adapted, from the memcached protocol, from https://github.com/dragonflydb/dragonfly/issues/6654
@BUGS.in_commands("GET", "MGET")
def value_fits_the_buffer_but_its_header_does_not(real: Real, ctx: Context, *keys: bytes) -> Any:
    reply = real(ctx, *keys)
    for value in reply if isinstance(reply, list) else [reply]:
        if value and len(value) < 8192 < len(value) + len(b"$8191\r\n\r\n"):
            crash()
    return reply


# https://github.com/dragonflydb/dragonfly/issues/4943
@BUGS.in_commands("ZRANGE")
def limit_past_the_end_of_ranks_crashes(real: Real, ctx: Context, key: bytes, *words: bytes) -> Any:
    members, options = ctx.db.peek(key), [word.upper() for word in words[2:]]
    if isinstance(members, SortedSet) and not has(words, b"BYSCORE", b"BYLEX"):
        with suppress(ValueError, IndexError):
            if int(options[options.index(b"LIMIT") + 1]) > len(members):
                crash()
    return real(ctx, key, *words)


# https://github.com/dragonflydb/dragonfly/pull/8158
@BUGS.in_commands("XREADGROUP")
def refused_read_consumes_its_first_stream(real: Real, ctx: Context, *words: bytes) -> Any:
    try:
        return real(ctx, *words)
    except Error as error:
        count = len(ctx.command.keys(ctx.arguments))
        if count > 1 and error.message.startswith("NOGROUP"):
            with suppress(Error):
                real(ctx, *words[: 1 - 2 * count], words[-count])
        raise


if __name__ == "__main__":
    BUGS.serve()
