"""Commands on whole databases."""

from collections.abc import Iterable, Sequence

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import integer, one_of
from redquake_reference.engine.commands.keys import database
from redquake_reference.engine.context import Context
from redquake_reference.engine.database import Database
from redquake_reference.engine.table import NO_KEYS, READS, WRITES, Group
from redquake_reference.wire import OK, Error, Reply

command = Group("server", NO_KEYS)


@command("DBSIZE", 1, READS, since="1.0.0")
def dbsize(ctx: Context) -> int:
    counted = len(ctx.db.values)
    ctx.db.expire_due(most=None)
    live = len(ctx.db.values)
    # Redis counts an expired key until it gets round to deleting it.
    return ctx.chooser.choose(live, lambda seen: seen if live <= seen <= counted else None)


@command("FLUSHDB", -1, WRITES, since="1.0.0")
def flushdb(ctx: Context, *modes: bytes) -> Reply:
    return _flush(ctx, [ctx.db], modes)


@command("FLUSHALL", -1, WRITES, since="1.0.0")
def flushall(ctx: Context, *modes: bytes) -> Reply:
    return _flush(ctx, ctx.engine.databases, modes)


def _flush(ctx: Context, databases: Iterable[Database], modes: Sequence[bytes]) -> Reply:
    if len(modes) > 1:
        raise Error(errors.SYNTAX)
    for mode in modes:
        one_of(mode, b"SYNC", b"ASYNC")
    for each in databases:
        each.flush()
    if ctx.engine.tracker is not None:
        ctx.engine.tracker.invalidate_all()
    return OK


@command("SWAPDB", 3, WRITES, since="4.0.0")
def swapdb(ctx: Context, first_word: bytes, second_word: bytes) -> Reply:
    ctx.refuse_in_cluster("SWAPDB")
    for place, word in (("first", first_word), ("second", second_word)):
        integer(word, -(2**31), 2**31 - 1, f"ERR invalid {place} DB index")
    first, second = database(ctx, first_word), database(ctx, second_word)
    if first is not second:
        first.swap(second)
    return OK
