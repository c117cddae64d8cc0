"""A fourth set of reported bugs: `blind_tracker_bugs_4.py BUG --port N [OPTION..]`.

These were written without sight of the generators or the search. Whoever works on those must not
read on. `NEEDS` and the races are as in the first set.
"""

import re
from collections import deque
from functools import partial
from itertools import takewhile
from typing import Any
from unittest.mock import patch
from zlib import crc32

from redquake_reference.engine import Engine
from redquake_reference.engine.client import Client
from redquake_reference.engine.context import Context
from redquake_reference.engine.hash import Hash
from redquake_reference.engine.scanning import Scanner
from redquake_reference.engine.set import Set
from redquake_reference.engine.values import Sketch, duplicate
from redquake_reference.server.connection import ServerConnection
from redquake_reference.storage import records
from redquake_reference.wire import Error, RequestParser
from testkit.planted import blind_tracker_bugs
from testkit.planted.blind_feature_bugs import Planters, Real, has
from testkit.planted.blind_tracker_bugs import Steps, after_window
from testkit.planted.blind_tracker_bugs_3 import bits_for, bucket

BUGS = Planters()
NEEDS = {
    "reload-drops-the-sign-of-16-bits": "--disposable",
    "restart-forgets-swapdb": "--restart",
    "restart-forgets-flushall": "--restart",
    "spop-replicates-as-itself": "--replica",
}

race = partial(blind_tracker_bugs.race, among=BUGS)

_SEND_BUFFER_BYTES = 128 * 1024
_COUNTERS = ("INCR", "INCRBY", "INCRBYFLOAT", "DECR", "DECRBY")
_FIRST_SIZES: dict[int, dict[bytes, int]] = {}  # of each database's strings, as its scan began
_FIRST_MEMBERS: dict[Any, frozenset[bytes]] = {}  # of each set, as its scan began


# From a review of https://github.com/dragonflydb/dragonfly/pull/365
@race(b"GETDEL")
def getdel_reads_then_deletes(run: Real, client: Client, *words: bytes) -> Steps:
    value = run(b"GET", words[1]) if len(words) == 2 else None
    if not isinstance(value, bytes):
        return run(*words)
    yield
    run(b"DEL", words[1])
    return value


# From a comment on https://github.com/onexsoft/OneValue/pull/8
@race(b"PFADD")
def pfadd_writes_back_an_older_sketch(run: Real, client: Client, *words: bytes) -> Steps:
    database = client.database
    if len(words) < 3 or not isinstance(old := database.peek(words[1]), Sketch):
        return run(*words)
    yield
    if not isinstance(new := database.peek(words[1]), Sketch):
        return run(*words)
    database.values[words[1]] = old
    if (reply := run(*words)) != 1 and words[1] in database.values:
        database.values[words[1]] = new
    return reply


# https://github.com/OpenAtomFoundation/pikiwidb/pull/2364
@race(b"SINTER", b"SUNION", b"SDIFF")
def sets_are_read_at_different_times(run: Real, client: Client, *words: bytes) -> Steps:
    if len(set(words[1:])) < 2 or not isinstance(first := client.database.peek(words[1]), Set):
        return run(*words)
    early, read = duplicate(first), Context.read
    yield

    def read_early(ctx: Context, key: bytes, kind: Any) -> Any:
        return early if key == words[1] else read(ctx, key, kind)

    with patch.object(Context, "read", read_early):
        return run(*words)


# Adapted from https://github.com/ArcadeData/arcadedb/issues/8254
@race(b"EXEC")
def retried_transaction_counts_twice(run: Real, client: Client, *words: bytes) -> Steps:
    """It starts again if another client changes a hash that it writes. Counters are not undone."""
    queued = client.transaction.queued if client.transaction else []
    counters = [entry for entry in queued if entry[0].name in _COUNTERS]
    keys = [given[1] for each, given in queued if each.name in ("HSET", "HDEL")]
    if len(words) > 1 or not (counters and keys and all(e.keys(given) for e, given in queued)):
        return run(*words)

    def hashes() -> list[Any]:
        values = map(client.database.peek, keys)
        return [value.pack() if isinstance(value, Hash) else None for value in values]

    before = hashes()
    yield
    if hashes() == before:
        return run(*words)
    queued[:0] = counters
    replies = run(*words)
    return replies[len(counters) :] if isinstance(replies, list) else replies


# Adapted, to read-only scripts, from https://github.com/yinqiwen/ardb/issues/154
@race(b"EVAL_RO", b"EVALSHA_RO")
def read_only_script_sees_other_writes(run: Real, client: Client, *words: bytes) -> Steps:
    steps = blind_tracker_bugs.script_lets_others_in_after_its_first_call(run, client, *words)
    return (yield from steps)


# Adapted from https://github.com/apache/kvrocks/pull/2754
@BUGS.in_place_of(Engine, "_try_waking")
def blmpop_wakes_late(real: Real, engine: Engine, client: Client, key: bytes) -> None:
    """Meanwhile the element can be seen or taken, and an earlier key can be filled."""
    wait = client.wait

    def wake() -> None:
        if client.wait is wait:
            real(engine, client, key)
            engine._settle()

    if client.waiting_command[0].upper() == b"BLMPOP":
        after_window(wake)
    else:
        real(engine, client, key)


# The second bug of https://github.com/microsoft/garnet/pull/1678
@BUGS.in_commands("LPOP", "RPOP", "ZREM", "HDEL", "SREM")
def emptying_write_is_missed_by_watch(real: Real, ctx: Context, key: bytes, *words: bytes) -> Any:
    ctx.db.peek(key)
    intact = [each for each in ctx.db.watchers.get(key, ()) if not each.watch_broken]
    reply = real(ctx, key, *words)
    for each in () if key in ctx.db.values else intact:
        each.watch_broken = False
    return reply


# Adapted, from a rejected fix, from https://github.com/microsoft/garnet/pull/2095
@BUGS.in_place_of(Scanner, "page")
def scan_loses_a_string_that_grew(
    real: Real, scanner: Scanner, place: Any, names: Any, cursor: int, options: Any
) -> Any:
    """It is copied to the end of the log, past where the scan will stop."""
    following, page = real(scanner, place, names, cursor, options)
    if not isinstance(place, int):
        return following, page

    def sizes(keys: Any) -> dict[bytes, int]:
        return {key: len(names[key]) for key in keys if isinstance(names[key], bytes | bytearray)}

    first = _FIRST_SIZES.pop(place, {})
    if following != b"0":
        _FIRST_SIZES[place] = first if cursor else sizes(names)
    grown = {key for key, size in sizes(page).items() if cursor and size > first.get(key, size)}
    return following, [key for key in page if key not in grown]


# Adapted from https://github.com/dragonflydb/dragonfly/pull/474
@BUGS.in_place_of(Scanner, "page")
def new_member_sends_another_behind_the_cursor(
    real: Real, scanner: Scanner, place: Any, names: Any, cursor: int, options: Any
) -> Any:
    """That one was lodged in the next bucket, and goes back to its own, which has been visited."""
    following, page = real(scanner, place, names, cursor, options)
    if not isinstance(names, Set):
        return following, page
    first = _FIRST_MEMBERS.pop(place, frozenset())
    if following != b"0":
        _FIRST_MEMBERS[place] = first if cursor else frozenset(names)
    if not cursor or not first:
        return following, page
    bits = bits_for(first)
    home = bucket(cursor - 1, bits)
    residents = [name for name in first if bucket(crc32(name), bits) == home]
    is_visited = any(crc32(name) < cursor - 1 for name in residents)
    newcomers = (name for name in names if name not in first)
    if is_visited and any(bucket(crc32(name), bits) == home + 1 for name in newcomers):
        page = [name for name in page if name not in residents]
    return following, page


# https://github.com/dragonflydb/dragonfly/issues/1939
@BUGS.in_place_of(ServerConnection, "eof_received")
def blpop_outlives_its_connection(real: Real, connection: ServerConnection) -> Any:
    """The client stays in the list until an element or its timeout comes."""
    client, deliver = connection._client, connection._client.deliver
    if client.wait is None or client.waiting_command[0].upper() != b"BLPOP":
        return real(connection)

    def deliver_and_close(reply: Any) -> None:
        deliver(reply)
        real(connection)

    client.deliver = deliver_and_close
    return True


# https://github.com/dragonflydb/dragonfly/issues/935
@BUGS.in_place_of(ServerConnection, "_parse_more")
def quit_behind_subscribe_drops_the_replies(real: Real, connection: Any) -> Any:
    has_parsed = real(connection)
    names = [words[0].upper() for words in connection._parser.commands]
    if b"QUIT" in names and b"SUBSCRIBE" in names[: names.index(b"QUIT")]:
        connection._outbox.send = lambda: None
    return has_parsed


# https://github.com/dragonflydb/dragonfly/issues/8067
@BUGS.in_place_of(Engine, "_try_waking")
def blocked_pop_hides_a_group_reader(real: Real, engine: Engine, client: Any, key: bytes) -> None:
    """So the reader is not unblocked when its stream goes."""
    first = next(iter(client.database.waiters[key]))
    is_reader = first.waiting_command[0].upper().startswith(b"XREAD")
    if is_reader or client.database.peek(key) is not None:
        real(engine, client, key)


# https://github.com/dragonflydb/dragonfly/issues/1570
@BUGS.in_place_of(records, "load")
def reload_drops_the_sign_of_16_bits(
    real: Real, engine: Engine, contents: Any, now_ms: int
) -> None:
    """In the values of a hash that is too large for the compact encoding."""
    for _, _, fields, _ in contents.keys:
        entries = list(fields.items()) if isinstance(fields, Hash) else []
        if len(entries) > 128 or any(len(word) > 64 for entry in entries for word in entry):
            for name, value in entries:
                if re.fullmatch(rb"-[1-9]\d{2,4}", value) and -(2**15) <= int(value) < -128:
                    fields.put(name, b"%d" % (int(value) + 2**16))
    real(engine, contents, now_ms)


def load_without(name: bytes, load: Real, engine: Engine, contents: Any, now_ms: int) -> None:
    replay = Engine.replay

    def replay_the_rest(engine: Engine, effects: Any, release: Any) -> None:
        replay(engine, [each for each in effects if each[2][0].upper() != name], release)

    with patch.object(Engine, "replay", replay_the_rest):
        load(engine, contents, now_ms)


# Adapted, from flash storage to the log, from https://github.com/Snapchat/KeyDB/issues/627
@BUGS.in_place_of(records, "load")
def restart_forgets_swapdb(real: Real, *given: Any) -> None:
    load_without(b"SWAPDB", real, *given)


# https://github.com/redis/redis/issues/142
@BUGS.in_place_of(records, "load")
def restart_forgets_flushall(real: Real, *given: Any) -> None:
    load_without(b"FLUSHALL", real, *given)


# https://github.com/OpenAtomFoundation/pikiwidb/issues/2407
@BUGS.in_commands("SPOP")
def spop_replicates_as_itself(real: Real, ctx: Context, *words: bytes) -> Any:
    reply = real(ctx, *words)
    ctx.effect = None
    return reply


# Adapted from https://github.com/microsoft/garnet/issues/878
@BUGS.in_commands("SCAN")
def scan_page_does_not_fit_the_buffer(real: Real, ctx: Context, *words: bytes) -> Any:
    cursor, keys = real(ctx, *words)
    if sum(len(b"$%d\r\n\r\n" % len(key)) + len(key) for key in keys) > _SEND_BUFFER_BYTES:
        (ctx.client.caller or ctx.client).closing = True
        raise Error("ERR the page does not fit the reply buffer")
    return [cursor, keys]


# Adapted from https://github.com/ideawu/ssdb/issues/1314
@BUGS.in_commands("ZADD")
def sorted_set_member_has_256_bytes(real: Real, ctx: Context, key: bytes, *words: bytes) -> Any:
    if any(len(member) > 256 for member in words[::-2]):
        raise Error("ERR the member is too long")
    return real(ctx, key, *words)


# https://github.com/dragonflydb/dragonfly/pull/8244
@BUGS.in_place_of(RequestParser, "_take_inline")
def array_after_an_empty_line_is_inline(real: Real, parser: RequestParser) -> Any:
    """If both come in one read."""
    if empty := re.match(rb"(\r?\n)+(?=\*[^\n]*\n)", bytes(parser._buffer[:64])):
        del parser._buffer[: empty.end()]
    return real(parser)


# https://github.com/microsoft/garnet/pull/2038
@BUGS.in_commands("HRANDFIELD", "ZRANDMEMBER")
def random_count_has_30_bits(real: Real, ctx: Context, key: bytes, *words: bytes) -> Any:
    reply = real(ctx, key, *words)
    if not words or not 2**29 <= int(words[0]) < 2**31 or key not in ctx.db.values:
        return reply
    count = (int(words[0]) + 2**29) % 2**30 - 2**29
    if count < -(2**20):  # the original stalls first
        raise Error("ERR the reply is too large")
    return real(ctx, key, b"%d" % count, *words[1:])


# https://github.com/apache/kvrocks/pull/314
@BUGS.in_commands("LREM")
def lrem_does_not_move_the_copies_it_keeps(
    real: Real, ctx: Context, key: bytes, count: bytes, item: bytes
) -> Any:
    """The shorter side closes the gap. The places that it leaves unfilled keep what they held."""
    values = ctx.db.peek(key)
    old: list[bytes] = list(values) if isinstance(values, deque) else []
    removed = real(ctx, key, count, item)
    if removed and isinstance(values, deque) and item in values:
        found = [at for at, value in enumerate(old) if value == item]
        gone = found[:removed] if int(count) > 0 else found[-removed:]
        if gone[-1] + 1 <= len(old) - gone[0]:
            moved = [value for value in old[: gone[-1]] if value != item] + old[gone[-1] + 1 :]
            new = old[removed : len(old) - len(moved)] + moved
        else:
            moved = old[: gone[0]] + [value for value in old[gone[0] :] if value != item]
            new = moved + old[len(moved) : len(old) - removed]
        values.clear()
        values.extend(new)
    return removed


# From a comment on https://github.com/apache/kvrocks/pull/337
@BUGS.in_commands("MSETNX")
def msetnx_stops_at_a_repeated_key(real: Real, ctx: Context, *words: bytes) -> Any:
    keys = words[::2]
    if (
        len(words) % 2
        or len(set(keys)) == len(keys)
        or any(ctx.db.peek(k) is not None for k in keys)
    ):
        return real(ctx, *words)
    end = 2 * next(at for at, key in enumerate(keys) if key in keys[:at])
    real(ctx, *words[:end])
    ctx.effect = (b"MSET", *words[:end])
    return 0


# Adapted, from a stale cache, from https://github.com/OpenAtomFoundation/pikiwidb/issues/2953
@BUGS.in_commands("RPOPLPUSH")
def rpoplpush_does_not_rotate(real: Real, ctx: Context, source: bytes, destination: bytes) -> Any:
    reply, values = real(ctx, source, destination), ctx.db.peek(source)
    if source == destination and isinstance(values, deque):
        values.rotate(-1)
    return reply


# From the list in https://github.com/microsoft/garnet/pull/417
@BUGS.in_commands("GEOADD")
def geoadd_nx_ch_counts_nothing(real: Real, ctx: Context, key: bytes, *words: bytes) -> Any:
    flags = tuple(takewhile(lambda word: has((word,), b"NX", b"XX", b"CH"), words))
    reply = real(ctx, key, *words)
    return 0 if has(flags, b"NX") and has(flags, b"CH") else reply


# From the changes listed in https://github.com/apache/kvrocks/pull/184
@BUGS.in_commands("SETRANGE")
def empty_setrange_makes_a_key(real: Real, ctx: Context, key: bytes, *words: bytes) -> Any:
    reply = real(ctx, key, *words)
    if key not in ctx.db.values:
        ctx.db.put(key, b"")
    return reply


if __name__ == "__main__":
    BUGS.serve()
