from collections.abc import Sequence

from redquake_reference.engine import errors
from redquake_reference.engine.context import Context
from redquake_reference.engine.deadlines import FromClock, expire_at, parse_deadline_ms
from redquake_reference.engine.table import READS, WRITES, Group
from redquake_reference.wire import Error, Loose, Reply

command = Group("generic")

_UNIT_OF = {"EXPIRE": b"EX", "PEXPIRE": b"PX", "EXPIREAT": b"EXAT", "PEXPIREAT": b"PXAT"}


@command("EXPIRE", -3, WRITES, since="1.0.0")
@command("PEXPIRE", -3, WRITES, since="2.6.0")
@command("EXPIREAT", -3, WRITES, since="1.2.0")
@command("PEXPIREAT", -3, WRITES, since="2.6.0")
def expire(ctx: Context, key: bytes, amount: bytes, *words: bytes) -> int:
    conditions = _parse_conditions(words)
    deadline_ms = parse_deadline_ms(ctx, _UNIT_OF[ctx.command.name], amount, positive=False)
    if ctx.db.get(key) is None:
        return 0
    if not _conditions_hold(ctx, conditions, ctx.db.deadlines_ms.get(key), deadline_ms):
        return 0
    expire_at(ctx, key, deadline_ms)
    return 1


def _parse_conditions(words: Sequence[bytes]) -> set[bytes]:
    for word in words:
        if word.upper() not in (b"NX", b"XX", b"GT", b"LT"):
            raise Error(f"ERR Unsupported option {errors.text(word)}")
    conditions = {word.upper() for word in words}
    if b"NX" in conditions and len(conditions) > 1:
        raise Error("ERR NX and XX, GT or LT options at the same time are not compatible")
    if conditions >= {b"GT", b"LT"}:
        raise Error("ERR GT and LT options at the same time are not compatible")
    return conditions


def _conditions_hold(ctx: Context, conditions: set[bytes], old_ms: int | None, new_ms: int) -> bool:
    if old_ms is None:
        return not conditions & {b"XX", b"GT"}
    if not conditions & {b"GT", b"LT"}:
        return b"NX" not in conditions
    holds = new_ms > old_ms if b"GT" in conditions else new_ms < old_ms
    if FromClock in (type(old_ms), type(new_ms)) and abs(new_ms - old_ms) <= ctx.chooser.slack_ms:
        return ctx.chooser.choose(holds, {0: False, 1: True}.get)
    return holds


@command("PERSIST", 2, WRITES, since="2.2.0")
def persist(ctx: Context, key: bytes) -> int:
    if ctx.db.get(key) is None or key not in ctx.db.deadlines_ms:
        return 0
    ctx.db.set_deadline(key, None)
    return 1


@command("TTL", 2, READS, since="1.0.0")
@command("PTTL", 2, READS, since="2.6.0")
@command("EXPIRETIME", 2, READS, since="7.0.0")
@command("PEXPIRETIME", 2, READS, since="7.0.0")
def ttl(ctx: Context, key: bytes) -> Reply:
    if ctx.db.peek(key) is None:
        return -2
    deadline_ms = ctx.db.deadlines_ms.get(key)
    if deadline_ms is None:
        return -1
    unit_ms = 1 if ctx.command.name.startswith("P") else 1000
    absolute = ctx.command.name.endswith("TIME")
    answer_ms = deadline_ms - (0 if absolute else ctx.now_ms)
    exact = absolute and not isinstance(deadline_ms, FromClock)
    slack_ms = 0 if exact else ctx.chooser.slack_ms

    def in_units(milliseconds: int) -> int:
        return (max(0, milliseconds) + unit_ms // 2) // unit_ms

    low, high = in_units(answer_ms - slack_ms), in_units(answer_ms + slack_ms)
    return low if low == high else Loose(in_units(answer_ms), lambda seen: low <= seen <= high)
