"""OBJECT and MEMORY USAGE: how a value is kept, which is each server's own business."""

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import Options, integer
from redquake_reference.engine.census import size_bytes
from redquake_reference.engine.context import Context
from redquake_reference.engine.encodings import encoding_name
from redquake_reference.engine.help import add_help
from redquake_reference.engine.table import READS, Group, KeyRange
from redquake_reference.wire import Error, Loose, Reply

command = Group("generic", KeyRange(2, 2))


def _count(own: int, least: int) -> Loose:
    return Loose(own, lambda seen: isinstance(seen, int) and seen >= least)


@command("OBJECT ENCODING", 3, READS, since="2.2.3")
def encoding(ctx: Context, key: bytes) -> Reply:
    value = ctx.db.peek(key)
    if value is None:
        return None
    return Loose(encoding_name(value, ctx.engine.config), lambda seen: isinstance(seen, bytes))


@command("OBJECT REFCOUNT", 3, READS, since="2.2.3")
def refcount(ctx: Context, key: bytes) -> Reply:
    return None if ctx.db.peek(key) is None else _count(1, least=1)


@command("OBJECT IDLETIME", 3, READS, since="2.2.3")
def idletime(ctx: Context, key: bytes) -> Reply:
    if ctx.db.peek(key) is None:
        return None
    idle = _count(max(0, ctx.now_ms - ctx.db.used_ms[key]) // 1000, least=0)
    # A server with an LFU policy does not keep it.
    return ctx.chooser.choose(idle, lambda seen: seen if "LFU" in seen.message else None)


@command("OBJECT FREQ", 3, READS, since="4.0.0")
def freq(ctx: Context, key: bytes) -> Reply:
    if ctx.db.peek(key) is None:
        return None
    refusal = Error(
        "ERR An LFU maxmemory policy is not selected, access frequency not tracked. Please note "
        "that when switching between policies at runtime LRU and LFU data will take some time to "
        "adjust."
    )
    return Loose(refusal, lambda seen: isinstance(seen, int))  # a server may have such a policy


@Group("server", KeyRange(2, 2))("MEMORY USAGE", -3, READS, since="4.0.0")
def memory_usage(ctx: Context, key: bytes, *words: bytes) -> Reply:
    options = Options(words)
    for option in options:
        if option != b"SAMPLES" or integer(options.value()) < 0:
            raise Error(errors.SYNTAX)
    value = ctx.db.peek(key)
    return None if value is None else _count(size_bytes(key, value), least=1)


add_help(command, "OBJECT", since="6.2.0")
