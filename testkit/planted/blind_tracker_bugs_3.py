"""A third set of reported bugs: `blind_tracker_bugs_3.py BUG --port N [OPTION..]`.

These were written without sight of the generators or the search. Whoever works on those must not
read on. `NEEDS` and the races are as in the first set.
"""

import re
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any
from zlib import crc32

from redquake_reference.engine import Engine, Wait
from redquake_reference.engine.client import Client
from redquake_reference.engine.context import Context
from redquake_reference.engine.database import Database
from redquake_reference.engine.hash import Hash
from redquake_reference.engine.pubsub import Kind, Subscribers
from redquake_reference.engine.scanning import Scanner, ScanOptions
from redquake_reference.engine.set import Set
from redquake_reference.engine.sorted_set import SortedSet
from redquake_reference.engine.stream import Stream
from redquake_reference.engine.stream_ids import parse_id
from redquake_reference.engine.values import duplicate
from redquake_reference.storage import records
from redquake_reference.wire import NULL_ARRAY, OK, Error
from testkit.planted import blind_tracker_bugs
from testkit.planted.blind_feature_bugs import Planters, Real, has, wrapped
from testkit.planted.blind_tracker_bugs import Steps, crash

BUGS = Planters()
NEEDS = {
    "keepttl-is-not-logged": "--restart",
    "reload-drops-empty-strings": "--disposable",
    "counter-replicates-as-set": "--replica",
    "empty-group-read-is-not-replicated": "--replica",
}

race = partial(blind_tracker_bugs.race, among=BUGS)

_LEAF_ITEMS = 61
_CONDITIONAL_SET = re.compile(rb"( (XX|GET|KEEPTTL|[EP]X(AT)? \d+))+")
_COMMITS: Counter[tuple[Database, bytes]] = Counter()  # of the transactions that wrote each key
_HALF_RUN: list[Callable[[], None]] = []  # what finishes the script that is under way
_TABLE_BITS: dict[Any, int] = {}  # of each place that is being scanned
_MISSED: dict[Any, set[bytes]] = {}
_LAST_NAMES: dict[tuple[Any, int], bytes] = {}  # of a page, by its place and the next cursor
_SUBSCRIBED_IN: dict[tuple[Client, Kind, bytes], Database] = {}


def also(owner: object, name: str, part: Real) -> Callable[[Real], Real]:
    """For a bug that needs a second function replaced."""

    def register(bug: Real) -> Real:
        title = bug.__name__.replace("_", "-")
        plant = BUGS[title]

        def plant_both() -> None:
            plant()
            setattr(owner, name, wrapped(getattr(owner, name), part))

        BUGS[title] = plant_both
        return bug

    return register


# Adapted, leaving out NX, from a review of https://github.com/514-labs/moosestack/pull/3986
@race(b"SET")
def set_looks_then_writes(run: Real, client: Client, *words: bytes) -> Steps:
    options = words[3:]
    text = b"".join(b" " + word.upper() for word in options)
    if not has(options, b"XX", b"GET") or not _CONDITIONAL_SET.fullmatch(text):
        return run(*words)
    old = run(b"GET", words[1])
    if isinstance(old, Error) or (old is None and has(options, b"XX")):
        return run(*words)
    yield
    reply = run(*words[:3], *(word for word in options if not has((word,), b"XX", b"GET")))
    return old if reply == OK and has(options, b"GET") else reply


# From a review of https://github.com/OpenAtomFoundation/pikiwidb-raft/pull/70
@race(b"HSETNX")
def hsetnx_checks_then_sets(run: Real, client: Client, *words: bytes) -> Steps:
    if len(words) != 4 or run(b"HEXISTS", *words[1:3]) != 0:
        return run(*words)
    yield
    reply = run(b"HSET", *words[1:])
    return reply if isinstance(reply, Error) else 1


# From a review of https://github.com/infinispan/infinispan/pull/11048
@race(b"SMOVE")
def smove_removes_then_adds(run: Real, client: Client, *words: bytes) -> Steps:
    if len(words) != 4 or words[1] == words[2] or isinstance(run(b"SCARD", words[2]), Error):
        return run(*words)
    if (removed := run(b"SREM", words[1], words[3])) == 1:
        yield
        run(b"SADD", *words[2:])
    return removed


# From a review of https://github.com/infinispan/infinispan/pull/10944
@race(b"MSETNX")
def msetnx_checks_all_then_sets_all(run: Real, client: Client, *words: bytes) -> Steps:
    if len(words) < 3 or len(words) % 2 == 0 or run(b"EXISTS", *words[1::2]) != 0:
        return run(*words)
    yield
    reply = run(b"MSET", *words[1:])
    return 1 if reply == OK else reply


# https://github.com/stephenmcd/curiodb/issues/24
@race(b"EXEC")
def overlapping_transactions_lose_an_update(run: Real, client: Client, *words: bytes) -> Steps:
    """Each works on its own version of a key. Commands outside a transaction are safe."""
    database, transaction = client.database, client.transaction
    if len(words) > 1 or transaction is None or transaction.refused or client.watched:
        return run(*words)
    queued = transaction.queued
    if not all(each.keys(given) for each, given in queued):
        return run(*words)
    keys = {key for each, given in queued if each.may_replicate for key in each.keys(given)}
    versions = []
    for key in keys:
        value = database.peek(key)
        own = None if value is None else duplicate(value)
        versions.append((key, _COMMITS[database, key], own, database.deadlines_ms.get(key)))
    if keys:
        yield
    for key, commits, own, deadline_ms in versions:
        if _COMMITS[database, key] != commits and own is None:
            database.delete(key)
        elif _COMMITS[database, key] != commits and own is not None:
            database.put(key, own, deadline_ms)
        _COMMITS[database, key] += 1
    return run(*words)


# Adapted, to pops that need not wait, from https://github.com/apache/kvrocks/pull/1279
@BUGS.in_commands("BLPOP", "BRPOP")
def blocking_pop_is_missed_by_watch(real: Real, ctx: Context, *words: bytes) -> Any:
    for key in words[:-1]:
        ctx.db.peek(key)
    watchers = [each for key in words[:-1] for each in ctx.db.watchers.get(key, ())]
    intact = [each for each in watchers if not each.watch_broken]
    reply = real(ctx, *words)
    for each in intact:
        each.watch_broken = False
    return reply


def finish_script() -> None:
    while _HALF_RUN:
        _HALF_RUN.pop()()


def only_exec_overtakes(real: Real, engine: Engine, client: Client, words: Any, now_ms: int) -> Any:
    if words[0].upper() != b"EXEC" or client.transaction is None:
        finish_script()
    return real(engine, client, words, now_ms)


# Adapted, from a script that is busy for long, from https://github.com/redis/redis/pull/7353
@also(Engine, "execute", only_exec_overtakes)
@race(b"EVAL", b"EVALSHA")
def exec_runs_inside_a_script(run: Real, client: Client, *words: bytes) -> Steps:
    if client.database.waiters:
        return run(*words)
    steps = blind_tracker_bugs.script_lets_others_in_after_its_first_call(run, client, *words)
    replies: list[Any] = []

    def step() -> None:
        try:
            next(steps)
        except StopIteration as end:
            replies.append(end.value)

    step()
    if not replies:
        _HALF_RUN.append(step)
        yield
    if not replies:
        finish_script()
    return replies[0]


# Adapted from https://github.com/dragonflydb/dragonfly/issues/945
@race(b"BLPOP", b"BRPOP")
def pop_of_many_keys_finds_then_takes(run: Real, client: Client, *words: bytes) -> Steps:
    """If the list that it found has gone by then, it answers as a timeout does."""
    keys, database = words[1:-1], client.database
    found = next((key for key in keys if database.peek(key) is not None), None)
    is_valid = len(keys) > 1 and re.fullmatch(rb"\d{1,9}(\.\d+)?", words[-1])
    if not is_valid or found is None or not isinstance(database.peek(found), deque):
        return run(*words)
    yield
    return run(*words) if run(b"EXISTS", found) else NULL_ARRAY


def bits_for(names: Any) -> int:
    return max(2, (len(names) - 1).bit_length())


def bucket(checksum: int, bits: int) -> int:
    """Its place in the order of a scan."""
    return checksum >> (32 - bits)


# https://github.com/redis/redis/issues/4906
@BUGS.in_place_of(Scanner, "page")
def scan_misses_buckets_of_a_shrinking_table(
    real: Real, scanner: Scanner, place: Any, names: Any, cursor: int, options: Any
) -> Any:
    """Of the old buckets that merge into the cursor's new one, it visits only some."""
    following, page = real(scanner, place, names, cursor, options)
    small, large, missed = bits_for(names), _TABLE_BITS.pop(place, 0), _MISSED.pop(place, set())
    if not cursor:
        large, missed = small, set()
    elif 10 * len(names) < 2**large and small < large and cursor <= 2**32:

        def index(checksum: int) -> str:
            return f"{bucket(checksum, large):0{large}b}"[::-1]

        merged = (each for each in names if bucket(crc32(each), small) == bucket(cursor - 1, small))
        missed |= {each for each in merged if index(crc32(each)) < index(cursor - 1)}
        large = small
    if following != b"0":
        _TABLE_BITS[place], _MISSED[place] = max(small, large), missed
    return following, [name for name in page if name not in missed]


# Adapted from the discussion of https://github.com/valkey-io/valkey/pull/1147
@BUGS.in_place_of(Scanner, "page")
def growth_moves_a_member_behind_the_cursor(
    real: Real, scanner: Scanner, place: Any, names: Any, cursor: int, options: Any
) -> Any:
    """One that had been pushed out of its bucket by the last name of the page before."""
    following, page = real(scanner, place, names, cursor, options)
    if not isinstance(names, Hash | Set):
        return following, page
    last, bits = _LAST_NAMES.pop((place, cursor), None), _TABLE_BITS.pop(place, 0)
    if following != b"0":
        _TABLE_BITS[place] = max(bits_for(names), bits if cursor else 0)
        if page:
            _LAST_NAMES[place, int(following)] = page[-1]
    if last is not None and 0 < bits < bits_for(names):
        page = [name for name in page if bucket(crc32(name), bits) != bucket(crc32(last), bits)]
    return following, page


def leave_a_trace(real: Real, database: Database, key: bytes, event: bytes) -> None:
    """The next write to the key, or a flush, removes it."""
    real(database, key, event)
    if event == b"expired":
        database.used_ms[key] = 0


# https://github.com/microsoft/garnet/issues/151
@also(Database, "drop", leave_a_trace)
@BUGS.in_commands("SCAN")
def scan_lists_expired_keys(real: Real, ctx: Context, *words: bytes) -> Any:
    (cursor, keys), options = real(ctx, *words), ScanOptions.parse(ctx, words[1:])
    if cursor == b"0" and options.type_name is None:
        keys.extend(filter(options.matches, ctx.db.used_ms.keys() - ctx.db.values.keys()))
    return [cursor, keys]


# https://github.com/dragonflydb/dragonfly/issues/171
@BUGS.in_commands("QUIT")
def subscriber_stays_after_quit(real: Real, ctx: Context, *words: bytes) -> Any:
    return OK if ctx.client.subscriptions else real(ctx, *words)


# https://github.com/valkey-io/valkey/issues/2111
@BUGS.in_commands("CLIENT UNBLOCK")
def unblocking_a_paused_client_crashes(real: Real, ctx: Context, *words: bytes) -> Any:
    reply, pause = real(ctx, *words), ctx.engine.pause
    client: Any = ctx.engine.clients.get(int(words[0]))
    if reply == 0 and pause and client not in (None, ctx.client) and not has(words, b"ERROR"):
        commands = client.hang_up.__self__._parser.commands
        if commands and pause.holds(client, commands[0], ctx.now_ms):
            crash()
    return reply


def note_database(real: Real, owner: Subscribers, kind: Kind, name: bytes, client: Client) -> None:
    _SUBSCRIBED_IN[client, kind, name] = client.database
    real(owner, kind, name, client)


# Adapted, to a client that leaves, from https://github.com/fppt/jedis-mock/pull/810
@also(Subscribers, "add", note_database)
@BUGS.in_place_of(Engine, "disconnect")
def subscription_leaks_after_select(real: Real, engine: Engine, client: Client) -> None:
    held = [(kind, name) for kind, names in client.subscriptions.items() for name in names]
    real(engine, client)
    ghost = Client(0, client.database, lambda message: None)
    for kind, name in held:
        if _SUBSCRIBED_IN.pop((client, kind, name)) is not client.database:
            engine.subscribers[kind].add(name, ghost)


# https://github.com/eloqdata/eloqkv/issues/504
@BUGS.in_commands("SET")
def keepttl_is_not_logged(real: Real, ctx: Context, *words: bytes) -> Any:
    reply = real(ctx, *words)
    if has(words[2:], b"KEEPTTL"):
        ctx.effect = (b"SET", *words[:2])
    return reply


# Adapted from the discussion of https://github.com/dragonflydb/dragonfly/pull/3722
@BUGS.in_place_of(records, "load")
def reload_drops_empty_strings(real: Real, engine: Engine, contents: Any, now_ms: int) -> None:
    contents.keys[:] = [each for each in contents.keys if each[2] != b""]
    real(engine, contents, now_ms)


# https://github.com/OpenAtomFoundation/pikiwidb/pull/766
@BUGS.in_commands("INCR", "DECR")
def counter_replicates_as_set(real: Real, ctx: Context, key: bytes) -> Any:
    reply = real(ctx, key)
    ctx.effect = (b"SET", key, b"%d" % reply)
    return reply


# https://github.com/redis/redis/pull/14963
@BUGS.in_commands("XREADGROUP")
def empty_group_read_is_not_replicated(real: Real, ctx: Context, *words: bytes) -> Any:
    """So the replica lacks the consumer that it made."""
    changes, reply = ctx.engine.changes, real(ctx, *words)
    if (reply is NULL_ARRAY or isinstance(reply, Wait)) and not has(words, b"NOACK"):
        ctx.engine.changes = changes
    return reply


# Adapted, to ZCOUNT's lower bound alone, from https://github.com/valkey-io/valkey/pull/4554
@BUGS.in_commands("ZCOUNT")
def excluded_score_ends_with_its_leaf(
    real: Real, ctx: Context, key: bytes, low: bytes, high: bytes
) -> Any:
    reply, score = real(ctx, key, low, high), low[1:]
    is_tree = len(ctx.read(key, SortedSet) or ()) > 128
    if is_tree and low.startswith(b"(") and real(ctx, key, score, high) > reply:
        leaf_end = (real(ctx, key, b"-inf", low) // _LEAF_ITEMS + 1) * _LEAF_ITEMS
        return reply + max(0, real(ctx, key, b"-inf", score) - leaf_end)
    return reply


# https://github.com/dragonflydb/dragonfly/issues/5383
@BUGS.in_commands("ZLEXCOUNT")
def empty_range_counts_one_past_32_bytes(real: Real, ctx: Context, key: bytes, *ends: bytes) -> Any:
    reply, members = real(ctx, key, *ends), ctx.read(key, SortedSet)
    if members and ends == (b"-", b"-") and (len(members) > 128 or max(map(len, members)) > 32):
        return 1
    return reply


# https://github.com/microsoft/garnet/issues/504
@BUGS.in_commands("INCR")
def expiring_counter_cannot_gain_a_digit(real: Real, ctx: Context, key: bytes) -> Any:
    old, reply = bytes(ctx.string(key) or b""), real(ctx, key)
    if key in ctx.db.deadlines_ms and len(b"%d" % reply) > len(old):
        ctx.db.values[key] = old
    return reply


# https://github.com/apache/kvrocks/pull/170
@BUGS.in_commands("LTRIM")
def ltrim_to_the_head_keeps_everything(
    real: Real, ctx: Context, key: bytes, start: bytes, stop: bytes
) -> Any:
    values = ctx.db.peek(key)
    if isinstance(values, deque) and re.fullmatch(rb"-[1-9]\d{0,17}", stop):
        stop = b"-1" if -int(stop) >= len(values) else stop
    return real(ctx, key, start, stop)


# https://github.com/apache/kvrocks/pull/3596
@BUGS.in_commands("XACK")
def xack_counts_a_repeated_id_twice(real: Real, ctx: Context, key: bytes, *words: bytes) -> Any:
    stream = ctx.read(key, Stream)
    group = stream.groups.get(words[0]) if stream else None
    count = sum(parse_id(word) in group.pending for word in words[1:]) if group else 0
    real(ctx, key, *words)
    return count


# https://github.com/apache/kvrocks/issues/2084
@BUGS.in_commands("BITPOS")
def bitpos_finds_a_zero_past_the_end(real: Real, ctx: Context, key: bytes, *words: bytes) -> Any:
    """Of a range that is given in full, and reaches the end of the string."""
    reply = real(ctx, key, *words)
    if reply == -1 and words[0] == b"0" and len(words) == 3:
        size, stop = len(ctx.string(key) or b""), int(words[2])
        if (stop == -1 or stop >= size - 1) and real(ctx, key, *words[:2]) == 8 * size:
            return 8 * size
    return reply


# https://github.com/dragonflydb/dragonfly/issues/5374
@BUGS.in_commands("ZRANGE")
def rank_has_32_bits(real: Real, ctx: Context, key: bytes, *words: bytes) -> Any:
    reply = real(ctx, key, *words)
    if not has(words[2:], b"BYSCORE", b"BYLEX"):
        with suppress(ValueError):
            if not all(-(2**31) <= int(word) < 2**31 for word in words[:2]):
                raise Error("ERR value is not an integer or out of range")
    return reply


if __name__ == "__main__":
    BUGS.serve()
