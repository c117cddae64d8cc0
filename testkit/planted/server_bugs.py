"""The bundled server with one small bug: `server_bugs.py BUG.. --port N [OPTION..]`.

Each bug wraps one command, and gets the real function, the context and the arguments.
"""

import dataclasses
import os
import sys
from collections.abc import Callable, Sized
from itertools import takewhile
from typing import Any

from redquake.cli import app
from redquake_reference.engine import COMMANDS, Wait
from redquake_reference.engine.context import Context
from redquake_reference.engine.stream import Stream
from redquake_reference.wire import Error, Status

Words = tuple[bytes, ...]
Real = Callable[..., Any]
Bug = Callable[[Real, Context, Words], Any]
When = Callable[[Context, Words], object]


def always(ctx: Context, words: Words) -> bool:
    return True


def has(*options: str) -> When:
    return lambda ctx, words: {o.encode() for o in options} <= {word.upper() for word in words}


def size(ctx: Context, key: bytes) -> int:
    value = ctx.db.get(key)
    held = value.entries if isinstance(value, Stream) else value
    return len(held) if isinstance(held, Sized) else 0


def holds_over(limit: int, at: int = 0) -> When:
    return lambda ctx, words: size(ctx, words[at]) > limit


def negative(at: int) -> When:
    return lambda ctx, words: len(words) > at and words[at].startswith(b"-")


def loses_ttl(when: When = always, at: int = 0) -> Bug:
    def bug(real: Real, ctx: Context, words: Words) -> Any:
        strikes, reply = when(ctx, words), real(ctx, *words)
        if strikes:
            ctx.db.deadlines_ms.pop(words[at], None)
        return reply

    return bug


def keeps_ttl(at: int = 0) -> Bug:
    def bug(real: Real, ctx: Context, words: Words) -> Any:
        deadline_ms, reply = ctx.db.deadlines_ms.get(words[at]), real(ctx, *words)
        if deadline_ms and words[at] in ctx.db.values:
            ctx.db.deadlines_ms.setdefault(words[at], deadline_ms)
        return reply

    return bug


def rewrites(change: Callable[[Words], Words], when: When = always) -> Bug:
    return lambda real, ctx, words: real(ctx, *(change(words) if when(ctx, words) else words))


def ignores(option: str, when: When = always, values: int = 0) -> Bug:
    def without(words: Words) -> Words:
        at = [word.upper() for word in words].index(option.encode())
        return (*words[:at], *words[at + 1 + values :])

    return rewrites(without, lambda ctx, words: has(option)(ctx, words) and when(ctx, words))


def replaces(old: bytes, new: bytes, when: When = always) -> Bug:
    return rewrites(lambda words: tuple(new if word == old else word for word in words), when)


def unsigned(at: int) -> Bug:
    return rewrites(lambda words: (*words[:at], words[at][1:], *words[at + 1 :]), negative(at))


def closes_bound(at: int, when: When = always) -> Bug:
    return rewrites(lambda w: (*w[:at], w[at].removeprefix(b"("), *w[at + 1 :]), when)


def answers(change: Callable[[Any], Any], when: When = always) -> Bug:
    def bug(real: Real, ctx: Context, words: Words) -> Any:
        strikes, reply = when(ctx, words), real(ctx, *words)
        return change(reply) if strikes and not isinstance(reply, Wait) else reply

    return bug


def swallows(text: str, reply: Any) -> Bug:
    def bug(real: Real, ctx: Context, words: Words) -> Any:
        try:
            return real(ctx, *words)
        except Error as error:
            if text in error.message:
                return reply
            raise

    return bug


def missed_by_watch(real: Real, ctx: Context, words: Words) -> Any:
    watchers = ctx.db.watchers.pop(words[0], None)
    try:
        return real(ctx, *words)
    finally:
        if watchers:
            ctx.db.watchers[words[0]] = watchers


def always_breaks_watch(real: Real, ctx: Context, words: Words) -> Any:
    ctx.db.signal(words[0])
    return real(ctx, *words)


def wakes_nobody(real: Real, ctx: Context, words: Words) -> Any:
    reply = real(ctx, *words)
    ctx.engine.ready_keys.clear()
    return reply


def shares(real: Real, ctx: Context, words: Words) -> Any:
    if (reply := real(ctx, *words)) and len(words) == 2 and size(ctx, words[0]):
        ctx.db.values[words[1]] = ctx.db.values[words[0]]
    return reply


def half_applies(real: Real, ctx: Context, words: Words) -> Any:
    if len(words) > 3 and words[1][:1].isdigit():
        real(ctx, *words[:3])
    return real(ctx, *words)


def keeps_watching(real: Real, ctx: Context, words: Words) -> Any:
    broken, reply = ctx.client.watch_broken, real(ctx, *words)
    ctx.client.watch_broken = broken
    return reply


def last_come_first_served(real: Real, ctx: Context, words: Words) -> Any:
    if waiters := ctx.db.waiters.get(words[0]):
        ctx.db.waiters[words[0]] = dict.fromkeys(reversed(waiters))
    return real(ctx, *words)


def logged_as_itself(real: Real, ctx: Context, words: Words) -> Any:
    reply = real(ctx, *words)
    ctx.effect = None
    return reply


def refuses(text: str, when: When = always) -> Bug:
    def bug(real: Real, ctx: Context, words: Words) -> Any:
        return Error(text) if when(ctx, words) else real(ctx, *words)

    return bug


def hangs_up(real: Real, ctx: Context, words: Words) -> Any:
    if not words[-1]:
        ctx.client.hang_up()
    return real(ctx, *words)


def crashes(when: When) -> Bug:
    def bug(real: Real, ctx: Context, words: Words) -> Any:
        if when(ctx, words):
            print("panic: index out of range", flush=True)
            os.abort()
        return real(ctx, *words)

    return bug


def same_keys(ctx: Context, words: Words) -> bool:
    return words[0] == words[1]


def all_but_last(reply: Any) -> Any:
    return type(reply)(list(reply)[:-1]) if isinstance(reply, list) else reply


def less_one(reply: Any) -> Any:
    return reply - 1 if isinstance(reply, int) and reply > 0 else reply


BUGS: dict[str, Bug] = {
    "APPEND:loses-ttl-when-empty": loses_ttl(lambda ctx, words: not words[1]),
    "SETRANGE:loses-ttl-when-it-grows": loses_ttl(lambda c, w: len(w[2]) > size(c, w[0])),
    "INCRBYFLOAT:loses-ttl": loses_ttl(),
    "GETSET:keeps-ttl": keeps_ttl(),
    "SET:ignores-keepttl-with-get": ignores("KEEPTTL", has("GET")),
    "GETEX:ignores-persist": ignores("PERSIST"),
    "GETRANGE:short-past-16k": answers(lambda text: text[:-1], holds_over(16384)),
    "STRLEN:wrong-past-44": answers(less_one, holds_over(44)),
    "DECRBY:no-overflow": swallows("overflow", 0),
    "MSETNX:same-key-twice": answers(less_one, lambda c, w: len(w) > 2 and w[0] == w[2]),
    "LCS:ignores-minmatchlen": ignores("MINMATCHLEN", values=1),
    "GETDEL:simple-string": answers(lambda text: Status(text) if text and text.isalnum() else text),
    "EXPIRE:ignores-lt-with-xx": ignores("LT", has("XX")),
    "PEXPIREAT:gt-accepts-equal": answers(
        lambda reply: 1,
        lambda c, w: w[2:] == (b"GT",) and w[1] == b"%d" % c.db.deadlines_ms.get(w[0], -5),
    ),
    "RENAME:keeps-old-ttl": keeps_ttl(at=1),
    "RENAMENX:same-key": answers(lambda reply: 1, same_keys),
    "COPY:shares": shares,
    "COPY:loses-ttl-with-replace": loses_ttl(has("REPLACE"), at=1),
    "EXISTS:counts-once": rewrites(lambda words: tuple(dict.fromkeys(words))),
    "SORT:ignores-desc-with-limit": ignores("DESC", has("LIMIT", "ALPHA")),
    "SCAN:ignores-type": ignores("TYPE", values=1),
    "RESTORE:ignores-absttl": ignores("ABSTTL"),
    "PERSIST:missed-by-watch": missed_by_watch,
    "HSET:long-value-cut": rewrites(lambda w: (w[0], *(word[:4096] for word in w[1:]))),
    "HSETNX:loses-ttl": loses_ttl(),
    "HDEL:wrong-past-128": answers(less_one, holds_over(128)),
    "HSTRLEN:wrong-past-64": answers(lambda length: min(length, 64)),
    "HINCRBY:no-overflow": swallows("overflow", 0),
    "HRANDFIELD:no-repeats": unsigned(1),
    "HSCAN:ignores-match-past-128": ignores("MATCH", holds_over(128), values=1),
    "LREM:from-head": unsigned(1),
    "LPOS:ignores-maxlen-from-tail": ignores(
        "MAXLEN", lambda c, w: any(x.startswith(b"-") for x in w[2:]), 1
    ),
    "LINSERT:after-as-before-past-128": replaces(b"AFTER", b"BEFORE", holds_over(128)),
    "LMOVE:rotation-loses-ttl": loses_ttl(lambda c, w: same_keys(c, w) and size(c, w[0]) == 1),
    "LTRIM:missed-by-watch": missed_by_watch,
    "LINDEX:first-from-the-end": answers(
        lambda item: None, lambda c, w: w[1] == b"%d" % -size(c, w[0])
    ),
    "RPOP:count-reversed": answers(lambda items: items[::-1] if isinstance(items, list) else items),
    "RPUSH:wakes-the-last": last_come_first_served,
    "RENAME:wakes-nobody": wakes_nobody,
    "SADD:no-op-breaks-watch": always_breaks_watch,
    "SMOVE:same-key": answers(less_one, same_keys),
    "SINTERCARD:ignores-limit": ignores("LIMIT", values=1),
    "SUNIONSTORE:keeps-ttl": keeps_ttl(),
    "SDIFF:third-key": rewrites(lambda words: words[:2]),
    "SCARD:wrong-past-512": answers(less_one, holds_over(512)),
    "SPOP:short-count": rewrites(lambda w: (w[0], b"2"), lambda c, w: w[1:] == (b"3",)),
    "ZADD:ignores-gt-with-incr": ignores("GT", has("INCR")),
    "ZADD:ignores-ch-with-xx": ignores("CH", has("XX", "LT")),
    "ZADD:half-applied": half_applies,
    "ZRANGE:ignores-limit-bylex-rev": ignores("LIMIT", has("BYLEX", "REV"), 2),
    "ZCOUNT:open-max": closes_bound(2),
    "ZREVRANK:wrong-past-128": answers(less_one, holds_over(128)),
    "ZREMRANGEBYSCORE:open-min": closes_bound(1),
    "ZINTERSTORE:max-as-sum-with-weights": replaces(b"MAX", b"SUM", has("WEIGHTS")),
    "ZRANGESTORE:keeps-ttl": keeps_ttl(),
    "ZINCRBY:nan": swallows("NaN", 0.0),
    "ZPOPMAX:loses-ttl": loses_ttl(lambda ctx, words: len(words) == 2),
    "BITCOUNT:bit-as-byte-when-negative": ignores("BIT", negative(1)),
    "BITPOS:clear-bit-with-end": rewrites(
        lambda w: w[:3], lambda c, w: w[1] == b"0" and w[3:] == (b"-1",)
    ),
    "BITFIELD:sat-as-wrap-signed": replaces(b"SAT", b"WRAP", lambda c, w: b"i8" in w),
    "BITOP:keeps-ttl": keeps_ttl(at=1),
    "SETBIT:loses-ttl": loses_ttl(),
    "PFADD:always-one": answers(lambda reply: 1, lambda ctx, words: len(words) > 1),
    "PFMERGE:loses-ttl": loses_ttl(),
    "PFCOUNT:first-key-only": rewrites(lambda words: words[:1]),
    "GEOADD:ignores-xx": ignores("XX"),
    "GEODIST:feet-as-metres": replaces(b"FT", b"M"),
    "GEOSEARCH:ignores-desc-with-count": replaces(b"DESC", b"ASC", has("COUNT", "BYBOX")),
    "GEOSEARCHSTORE:ignores-storedist": ignores("STOREDIST"),
    "XADD:ignores-nomkstream": ignores("NOMKSTREAM"),
    "XDEL:missed-by-watch": missed_by_watch,
    "XREVRANGE:open-end": closes_bound(2),
    "XRANGE:short-past-100": answers(all_but_last, holds_over(100)),
    "XREADGROUP:ignores-noack": ignores("NOACK"),
    "XCLAIM:ignores-retrycount": ignores("RETRYCOUNT", values=1),
    "XAUTOCLAIM:ignores-min-idle": rewrites(
        lambda w: (*w[:3], b"0", *w[4:]), lambda c, w: w[3].isdigit()
    ),
    "XTRIM:loses-ttl": loses_ttl(has("MINID")),
    "PUBLISH:counts-once": answers(lambda receivers: min(receivers, 1)),
    "PUNSUBSCRIBE:only-the-first": rewrites(lambda words: words[:1]),
    "DISCARD:keeps-watching": keeps_watching,
    "WATCH:only-the-first": rewrites(lambda words: words[:1]),
    "ECHO:stops-at-zero": answers(lambda text: text.partition(b"\0")[0]),
    "SELECT:takes-negative": swallows("out of range", Status(b"OK")),
    "EVAL:true-is-nil": answers(lambda reply: None, lambda ctx, words: words[0].endswith(b"true")),
    "EVAL_RO:hides-writes": swallows("", None),
    "BF.MADD:last-item-lost": answers(all_but_last, lambda ctx, words: len(words) > 3),
    "CL.THROTTLE:ignores-quantity": rewrites(lambda words: words[:4]),
}

# For tests, and not counted by the benchmark.
OTHER_BUGS = {
    "SET:no-nx": refuses("ERR we do not do that yet", has("NX")),
    "LRANGE:absent": refuses("ERR unknown command"),
    "APPEND:hangs-up": hangs_up,
    "SPOP:logged-as-itself": logged_as_itself,
    "LSET:crashes": crashes(lambda ctx, words: words[1] == b"-1" and size(ctx, words[0]) > 1),
}


def plant(name: str) -> None:
    word, bug = name.partition(":")[0].encode(), (BUGS | OTHER_BUGS)[name]
    real = COMMANDS[word].run
    assert real is not None
    COMMANDS[word] = dataclasses.replace(
        COMMANDS[word], run=lambda ctx, *words: bug(real, ctx, words)
    )


if __name__ == "__main__":
    for each in takewhile(lambda word: not word.startswith("-"), sys.argv[1:]):
        plant(each)
    app(["serve", *sys.argv[sys.argv.index("--port") :]])
