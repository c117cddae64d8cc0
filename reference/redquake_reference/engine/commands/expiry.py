from redquake_reference.engine.context import Context
from redquake_reference.engine.deadlines import (
    EXPIRE_UNITS,
    conditions_hold,
    deadline_reply,
    expire_at,
    parse_conditions,
    parse_deadline_ms,
)
from redquake_reference.engine.table import READS, WRITES, Group
from redquake_reference.wire import Reply

command = Group("generic")


@command("EXPIRE", -3, WRITES, since="1.0.0")
@command("PEXPIRE", -3, WRITES, since="2.6.0")
@command("EXPIREAT", -3, WRITES, since="1.2.0")
@command("PEXPIREAT", -3, WRITES, since="2.6.0")
def expire(ctx: Context, key: bytes, amount: bytes, *words: bytes) -> int:
    conditions = parse_conditions(words)
    deadline_ms = parse_deadline_ms(ctx, EXPIRE_UNITS[ctx.command.name], amount, positive=False)
    if ctx.db.get(key) is None:
        return 0
    if not conditions_hold(ctx, conditions, ctx.db.deadlines_ms.get(key), deadline_ms):
        return 0
    expire_at(ctx, key, deadline_ms)
    return 1


@command("PERSIST", 2, WRITES, since="2.2.0")
def persist(ctx: Context, key: bytes) -> int:
    if ctx.db.get(key) is None or key not in ctx.db.deadlines_ms:
        return 0
    ctx.db.set_deadline(key, None)
    ctx.db.notify(key, b"persist")
    return 1


@command("TTL", 2, READS, since="1.0.0")
@command("PTTL", 2, READS, since="2.6.0")
@command("EXPIRETIME", 2, READS, since="7.0.0")
@command("PEXPIRETIME", 2, READS, since="7.0.0")
def ttl(ctx: Context, key: bytes) -> Reply:
    if ctx.db.peek(key) is None:
        return -2
    return deadline_reply(ctx, ctx.db.deadlines_ms.get(key))
