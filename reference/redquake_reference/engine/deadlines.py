"""The four ways in which a command can give a key's deadline."""

from redquake_reference.engine.arguments import INT64_MAX, INT64_MIN, integer
from redquake_reference.engine.context import Context
from redquake_reference.wire import Error

UNITS = (b"EX", b"PX", b"EXAT", b"PXAT")


class FromClock(int):
    """A deadline counted from now. Another server's is as far from ours as its clock is."""


def parse_deadline_ms(ctx: Context, unit: bytes, word: bytes, *, positive: bool) -> int:
    amount = integer(word)
    milliseconds = amount * 1000 if unit.startswith(b"EX") else amount
    deadline_ms = milliseconds if unit.endswith(b"AT") else FromClock(ctx.now_ms + milliseconds)
    if (positive and amount <= 0) or milliseconds < INT64_MIN or deadline_ms > INT64_MAX:
        raise Error(f"ERR invalid expire time in '{ctx.command.name.lower()}' command")
    return deadline_ms


def expire_at(ctx: Context, key: bytes, deadline_ms: int) -> None:
    if deadline_ms <= ctx.now_ms:
        ctx.db.delete(key)
    else:
        ctx.db.set_deadline(key, deadline_ms)
