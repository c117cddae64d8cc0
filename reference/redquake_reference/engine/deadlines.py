"""How commands give, compare and show the deadlines of keys and of fields."""

from collections.abc import Sequence

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import INT64_MAX, INT64_MIN, integer
from redquake_reference.engine.context import Context
from redquake_reference.engine.quirks.events import EventQuirk
from redquake_reference.wire import Error, Loose, Reply

UNITS = (b"EX", b"PX", b"EXAT", b"PXAT")
EXPIRE_UNITS = {"EXPIRE": b"EX", "PEXPIRE": b"PX", "EXPIREAT": b"EXAT", "PEXPIREAT": b"PXAT"}
CONDITIONS = frozenset({b"NX", b"XX", b"GT", b"LT"})


class FromClock(int):
    """A deadline counted from now. Another server's is as far from ours as its clock is."""


def parse_deadline_ms(ctx: Context, unit: bytes, word: bytes, *, positive: bool) -> int:
    amount = integer(word)
    milliseconds = amount * 1000 if unit.startswith(b"EX") else amount
    deadline_ms = milliseconds if unit.endswith(b"AT") else FromClock(ctx.now_ms + milliseconds)
    if (positive and amount <= 0) or milliseconds < INT64_MIN or deadline_ms > INT64_MAX:
        raise invalid_time(ctx)
    return deadline_ms


def invalid_time(ctx: Context) -> Error:
    return Error(f"ERR invalid expire time in '{ctx.command.name.lower()}' command")


def expire_at(ctx: Context, key: bytes, deadline_ms: int) -> None:
    if deadline_ms <= ctx.now_ms:
        ctx.db.delete(key, b"expired" if ctx.has(EventQuirk.PAST_DEADLINE_IS_AN_EXPIRY) else b"del")
    else:
        ctx.db.set_deadline(key, deadline_ms)
        ctx.db.notify(key, b"expire")


def parse_conditions(words: Sequence[bytes]) -> set[bytes]:
    for word in words:
        if word.upper() not in CONDITIONS:
            raise Error(f"ERR Unsupported option {errors.text(word)}")
    conditions = {word.upper() for word in words}
    if b"NX" in conditions and len(conditions) > 1:
        raise Error("ERR NX and XX, GT or LT options at the same time are not compatible")
    if conditions >= {b"GT", b"LT"}:
        raise Error("ERR GT and LT options at the same time are not compatible")
    return conditions


def conditions_hold(
    ctx: Context, conditions: set[bytes], old_ms: int | None, new_ms: int, part: int | None = None
) -> bool:
    """`part` is the place of this outcome in the command's reply, if that is a list."""
    if old_ms is None:
        return not conditions & {b"XX", b"GT"}
    if not conditions & {b"GT", b"LT"}:
        return b"NX" not in conditions
    holds = new_ms > old_ms if b"GT" in conditions else new_ms < old_ms
    if FromClock in (type(old_ms), type(new_ms)) and abs(new_ms - old_ms) <= ctx.chooser.slack_ms:
        outcomes = {0: False, 1: True}
        return ctx.chooser.choose(
            holds, lambda seen: outcomes.get(seen if part is None else seen[part])
        )
    return holds


def deadline_reply(ctx: Context, deadline_ms: int | None, *, rounds_up: bool = False) -> Reply:
    """For TTL, PTTL, EXPIRETIME and PEXPIRETIME, and their like for fields."""
    if deadline_ms is None:
        return -1
    unit_ms = 1 if ctx.command.name.removeprefix("H").startswith("P") else 1000
    absolute = ctx.command.name.endswith("TIME")
    answer_ms = deadline_ms - (0 if absolute else ctx.now_ms)
    exact = absolute and not isinstance(deadline_ms, FromClock)
    slack_ms = 0 if exact else ctx.chooser.slack_ms

    def in_units(milliseconds: int) -> int:
        return (max(0, milliseconds) + (unit_ms - 1 if rounds_up else unit_ms // 2)) // unit_ms

    low, high = in_units(answer_ms - slack_ms), in_units(answer_ms + slack_ms)
    return low if low == high else Loose(in_units(answer_ms), lambda seen: low <= seen <= high)
