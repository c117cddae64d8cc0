"""A second set of reported bugs: `blind_tracker_bugs_2.py BUG --port N [OPTION..]`.

These were written without sight of the generators or the search. Whoever works on those must not
read on. `NEEDS` and the races are as in the first set.
"""

from collections import deque
from functools import partial
from itertools import pairwise
from typing import Any

from redquake_reference.engine import Engine
from redquake_reference.engine.client import Client
from redquake_reference.engine.context import Context
from redquake_reference.engine.hash import Hash
from redquake_reference.engine.pubsub import Kind
from redquake_reference.engine.scanning import Scanner
from redquake_reference.engine.scripts import ScriptRun
from redquake_reference.engine.sorted_set import SortedSet
from redquake_reference.engine.stream import Stream
from redquake_reference.server.connection import ServerConnection
from redquake_reference.server.outbox import Outbox
from redquake_reference.storage import records
from redquake_reference.wire import OK, Error, encode_reply
from testkit.planted import blind_tracker_bugs
from testkit.planted.blind_feature_bugs import Planters, Real, has
from testkit.planted.blind_tracker_bugs import Steps, crash, plain

BUGS = Planters()
NEEDS = {
    "emptying-write-is-not-logged": "--restart",
    "woken-group-read-is-not-logged": "--restart",
    "reload-forgets-deleted-pending-entries": "--disposable",
    "sort-store-is-not-replicated": "--replica",
    "float-increment-replicates-as-hset": "--replica",
}

race = partial(blind_tracker_bugs.race, among=BUGS)

_CHUNK_ITEMS = 4092
_REPLY_BUFFER_BYTES = 8192
_LAST_NAMES: dict[tuple[Any, int], bytes] = {}  # of a page, by its place and the next cursor
_LARGEST_SIZES: dict[Any, int] = {}  # of each place, since its last scan began


# Adapted from https://github.com/dragonflydb/dragonfly/pull/6190
@race(b"RENAMENX")
def renamenx_trusts_its_first_look(run: Real, client: Client, *words: bytes) -> Steps:
    if len(words) != 3 or run(b"EXISTS", words[1]) != 1 or run(b"EXISTS", words[2]) != 0:
        return run(*words)
    yield
    reply = run(b"RENAME", *words[1:])
    return 1 if reply == OK else reply


# https://github.com/apache/kvrocks/pull/253
@race(b"ZREMRANGEBYSCORE")
def range_is_read_then_removed(run: Real, client: Client, *words: bytes) -> Steps:
    members = plain(run(b"ZRANGEBYSCORE", *words[1:])) if len(words) == 4 else None
    if not isinstance(members, list) or not members:
        return run(*words)
    yield
    run(b"ZREM", words[1], *map(plain, members))
    return len(members)


# Adapted from https://github.com/microsoft/garnet/issues/1833
@race(b"SADD")
def sadd_counts_by_the_change_in_size(run: Real, client: Client, *words: bytes) -> Steps:
    before = run(b"SCARD", words[1]) if len(words) > 2 else None
    if not isinstance(before, int) or not before:
        return run(*words)
    yield
    reply = run(*words)
    return reply if isinstance(reply, Error) else max(0, run(b"SCARD", words[1]) - before)


# https://github.com/apache/kvrocks/issues/519
@race(b"LRANGE")
def lrange_uses_an_older_length(run: Real, client: Client, *words: bytes) -> Steps:
    if len(words) != 4 or not isinstance(seen := run(*words), list) or not seen:
        return run(*words)
    length = run(b"LLEN", words[1])
    start, stop = (at + length if at < 0 else at for at in map(int, words[2:]))
    yield
    return run(*words[:2], b"%d" % max(0, start), b"%d" % min(stop, length - 1))


# Adapted, from a replica, from https://github.com/OpenAtomFoundation/pikiwidb/issues/1608
@race(b"RPOPLPUSH")
def rpoplpush_pops_then_pushes(run: Real, client: Client, *words: bytes) -> Steps:
    if len(words) != 3 or words[1] == words[2] or isinstance(run(b"LLEN", words[2]), Error):
        return run(*words)
    if isinstance(element := run(b"RPOP", words[1]), bytes):
        yield
        run(b"LPUSH", words[2], element)
    return element


# https://github.com/ArcadeData/arcadedb/issues/7776
@race(b"INCRBYFLOAT")
def float_increment_reads_then_writes(run: Real, client: Client, *words: bytes) -> Steps:
    old = run(b"GET", words[1]) if len(words) == 3 else None
    if not isinstance(old, bytes):
        return run(*words)
    yield
    new = run(b"GET", words[1])
    if not isinstance(new, bytes) or new == old:
        return run(*words)
    run(b"SET", words[1], old, b"KEEPTTL")
    if isinstance(reply := run(*words), Error):
        run(b"SET", words[1], new, b"KEEPTTL")
    return reply


# https://github.com/Snapchat/KeyDB/issues/751
@race(b"HGETALL")
def hgetall_crashes_if_the_hash_grows(run: Real, client: Client, *words: bytes) -> Steps:
    size = run(b"HLEN", words[1]) if len(words) == 2 else None
    if isinstance(size, int) and size:
        fields = client.database.values[words[1]]
        yield
        if isinstance(fields, Hash) and len(fields) > size:
            crash()
    return run(*words)


# https://github.com/dragonflydb/dragonfly/issues/5777
@BUGS.in_commands("HSCAN", "SSCAN", "ZSCAN")
def scan_of_a_deleted_key_never_ends(real: Real, ctx: Context, key: bytes, *words: bytes) -> Any:
    reply = real(ctx, key, *words)
    return [b"%d" % int(words[0]), []] if key not in ctx.db.values and words[0].isdigit() else reply


# Adapted from the discussion of https://github.com/apache/kvrocks/issues/3023
@BUGS.in_place_of(Scanner, "page")
def scan_steps_over_a_name_that_is_gone(
    real: Real, scanner: Scanner, place: Any, names: Any, cursor: int, options: Any
) -> Any:
    """HSCAN and ZSCAN seek the last name that they gave, and skip whatever they find there."""
    following, page = real(scanner, place, names, cursor, options)
    last = _LAST_NAMES.pop((place, cursor), None)
    if page and following != b"0" and isinstance(names, Hash | SortedSet):
        _LAST_NAMES[place, int(following)] = page[-1]
    return following, page if last is None or last in names else page[1:]


# Adapted from a comment on https://github.com/valkey-io/valkey/pull/3588
@BUGS.in_place_of(Scanner, "page")
def scan_skips_a_page_when_the_table_shrinks(
    real: Real, scanner: Scanner, place: Any, names: Any, cursor: int, options: Any
) -> Any:
    following, page = real(scanner, place, names, cursor, options)
    largest = _LARGEST_SIZES.pop(place, 0)
    has_shrunk = cursor != 0 and 2 * len(names) <= largest
    if following != b"0":
        _LARGEST_SIZES[place] = len(names) if has_shrunk or not cursor else max(largest, len(names))
    return following, [] if has_shrunk else page


class _Freed:
    """A client's memory, after it has left."""

    def __setattr__(self, name: str, value: object) -> None:
        crash()


# Adapted from https://github.com/dragonflydb/dragonfly/issues/2230
@BUGS.in_place_of(Engine, "disconnect")
def write_reaches_a_watcher_that_left(real: Real, engine: Engine, client: Any) -> None:
    watched = list(client.watched)
    real(engine, client)
    for database, key in watched:
        database.watchers.add(key, _Freed())


# https://github.com/apache/geode/pull/5518
@BUGS.in_place_of(Engine, "disconnect")
def subscriber_that_left_counts_once_more(real: Real, engine: Engine, client: Client) -> None:
    """It is dropped when a message to it fails."""
    channels = list(client.subscriptions.get(Kind.CHANNEL, ()))
    real(engine, client)
    ghost = Client(0, client.database, lambda message: engine.subscribers.remove_client(ghost))
    for channel in channels:
        engine.subscribers.add(Kind.CHANNEL, channel, ghost)


# https://github.com/yinqiwen/ardb/pull/209
@BUGS.in_place_of(ServerConnection, "_serve")
def commands_behind_a_blocked_one_are_dropped(real: Real, connection: ServerConnection) -> Any:
    has_more, wait = real(connection), connection._client.wait
    if wait is not None and wait.keys:
        connection._parser.commands.clear()
        connection._unserved.clear()
    return has_more


# Adapted from https://github.com/dragonflydb/dragonfly/pull/7224
@BUGS.in_place_of(ServerConnection, "eof_received")
def group_reader_hangs_up_unnoticed(real: Real, connection: ServerConnection) -> Any:
    """The next entry is given to it."""
    client = connection._client
    if client.wait is None or client.waiting_command[0].upper() != b"XREADGROUP":
        return real(connection)
    deliver = client.deliver

    def notice(reply: Any) -> None:
        deliver(reply)
        real(connection)

    client.deliver = notice
    return True


# https://github.com/microsoft/garnet/pull/1677
@BUGS.in_place_of(Engine, "record")
def emptying_write_is_not_logged(real: Real, engine: Engine, database: Any, words: Any) -> None:
    removes = words[0].upper() in (b"LPOP", b"RPOP", b"ZREM", b"HDEL", b"SREM")
    if not removes or words[1] in database.values:
        real(engine, database, words)


# Adapted from https://github.com/redis/redis/issues/7105
@BUGS.in_place_of(Engine, "_try_waking")
def woken_group_read_is_not_logged(real: Real, engine: Engine, client: Client, key: bytes) -> None:
    effects = engine.effects
    if client.waiting_command[0].upper() == b"XREADGROUP":
        engine.effects = None
    try:
        real(engine, client, key)
    finally:
        engine.effects = effects


# Adapted, from a rewritten log, from https://github.com/redis/redis/issues/15729
@BUGS.in_place_of(records, "load")
def reload_forgets_deleted_pending_entries(
    real: Real, engine: Engine, contents: Any, now_ms: int
) -> None:
    for _, _, value, _ in contents.keys:
        for group in value.groups.values() if isinstance(value, Stream) else ():
            for entry_id in [each for each in group.pending if each not in value.entries]:
                group.release(entry_id)
    real(engine, contents, now_ms)


# https://github.com/dragonflydb/dragonfly/pull/8298
@BUGS.in_commands("SORT")
def sort_store_is_not_replicated(real: Real, ctx: Context, *words: bytes) -> Any:
    changes = ctx.engine.changes
    reply = real(ctx, *words)
    ctx.engine.changes = changes
    return reply


# https://github.com/redis/redis/pull/14224
@BUGS.in_commands("HINCRBYFLOAT")
def float_increment_replicates_as_hset(real: Real, ctx: Context, *words: bytes) -> Any:
    reply, (key, name, _) = real(ctx, *words), words
    ctx.effect = (b"HSET", key, name, ctx.open(key, Hash).get(name) or b"")
    return reply


# From a comment on https://github.com/dragonflydb/dragonfly/issues/4143
@BUGS.in_commands("RENAME")
def rename_carries_one_chunk(real: Real, ctx: Context, old: bytes, new: bytes) -> Any:
    reply, value = real(ctx, old, new), ctx.db.values.get(new)
    if old != new and isinstance(value, SortedSet):
        for member in list(value)[_CHUNK_ITEMS:]:
            value.remove(member)
    while old != new and isinstance(value, deque) and len(value) > _CHUNK_ITEMS:
        value.pop()
    return reply


# Adapted from https://github.com/dragonflydb/dragonfly/pull/4441
@BUGS.in_place_of(Outbox, "add_reply")
def ending_at_the_buffers_edge_is_zeros(
    real: Real, outbox: Outbox, reply: Any, protocol: int
) -> None:
    """In an array of strings, where one fills the buffer and its CRLF does not fit."""
    if type(reply) is list and all(type(item) is bytes for item in reply):
        end = len(b"*%d\r\n" % len(reply))
        for item in reply:
            end += len(b"$%d\r\n" % len(item)) + len(item) + 2
            if end > _REPLY_BUFFER_BYTES and end % _REPLY_BUFFER_BYTES in (1, 2):
                data = encode_reply(reply, protocol)
                outbox._add(data[: end - 2] + bytes(2) + data[end:])
                outbox.awaits_reply = False
                return
    real(outbox, reply, protocol)


# https://github.com/redis/redis/pull/1764
@BUGS.in_place_of(ScriptRun, "_call")
def call_overruns_its_cache_of_arguments(
    real: Real, script: ScriptRun, protocol: int, *words: Any
) -> Any:
    if len(words) > 32:
        crash()
    return real(script, protocol, *words)


# https://github.com/dragonflydb/dragonfly/issues/8089
@BUGS.in_commands("ZADD")
def large_sorted_set_ignores_gt_and_lt(real: Real, ctx: Context, key: bytes, *words: bytes) -> Any:
    members = ctx.db.peek(key)
    if isinstance(members, SortedSet) and (len(members) > 128 or max(map(len, members)) > 32):
        at = 0
        while at < len(words) and has(words[at : at + 1], b"XX", b"GT", b"LT", b"CH", b"INCR"):
            at += 1
        others = [word for word in words[:at] if word.upper() not in (b"GT", b"LT")]
        if len(others) == at - 1 and not has(words[at : at + 1], b"NX"):
            words = (*others, *words[at:])
    return real(ctx, key, *words)


# Dragonfly's, as told in https://github.com/cunla/fakeredis-py/pull/560
@BUGS.in_commands("SORT", "SORT_RO")
def unsorted_sort_ignores_desc(real: Real, ctx: Context, key: bytes, *words: bytes) -> Any:
    if any(word.upper() == b"BY" and b"*" not in pattern for word, pattern in pairwise(words)):
        words = tuple(b"ASC" if word.upper() == b"DESC" else word for word in words)
    return real(ctx, key, *words)


# https://github.com/apache/kvrocks/issues/2068
@BUGS.in_commands("BITCOUNT")
def range_of_one_byte_counts_nothing(real: Real, ctx: Context, key: bytes, *words: bytes) -> Any:
    reply = real(ctx, key, *words)
    return 0 if len(words) == 2 and words[0] == words[1] else reply


if __name__ == "__main__":
    BUGS.serve()
