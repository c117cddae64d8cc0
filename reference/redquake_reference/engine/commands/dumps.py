"""DUMP and RESTORE."""

from collections.abc import Sequence

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import INT64_MAX, Options, integer
from redquake_reference.engine.context import Context
from redquake_reference.engine.deadlines import FromClock
from redquake_reference.engine.hash import Hash
from redquake_reference.engine.notifications import overwriting
from redquake_reference.engine.payload import PayloadError, decode_value, encode_value
from redquake_reference.engine.table import GROWS, READS, Group
from redquake_reference.wire import OK, Error, Loose, Reply

command = Group("generic")


@command("DUMP", 2, READS, since="2.6.0")
def dump(ctx: Context, key: bytes) -> Reply:
    value = ctx.db.get(key)
    return None if value is None else Loose(encode_value(value), bool)


@Group("server")("RESTORE-ASKING", -4, GROWS, since="3.0.0")
@command("RESTORE", -4, GROWS, since="2.6.0")
def restore(ctx: Context, key: bytes, ttl_word: bytes, payload: bytes, *words: bytes) -> Reply:
    given = _parse_options(words)
    if b"REPLACE" not in given and ctx.db.get(key) is not None:
        raise Error("BUSYKEY Target key name already exists.")
    if (ttl_ms := integer(ttl_word)) < 0:
        raise Error("ERR Invalid TTL value, must be >= 0")
    try:
        value = decode_value(payload)
    except PayloadError as error:
        raise Error(f"ERR {error}") from None
    if isinstance(value, Hash):  # a payload does not say which were counted from a clock
        value.deadlines_ms = {field: FromClock(ms) for field, ms in value.deadlines_ms.items()}
    deadline_ms = ttl_ms if b"ABSTTL" in given else FromClock(ctx.now_ms + ttl_ms)
    old = ctx.db.peek(key)
    if deadline_ms > INT64_MAX:
        ctx.unspecified()  # the sum overflows in C: Redis's build drops the key, Valkey's keeps it
    if ttl_ms == 0 or ctx.now_ms < deadline_ms <= INT64_MAX:
        ctx.db.put(key, value, deadline_ms if ttl_ms else None)
        ctx.db.used_ms[key] = max(0, ctx.now_ms - 1000 * given.get(b"IDLETIME", 0))
        ctx.db.notify(key, b"new", b"restore", *overwriting(old, value))
    else:
        ctx.db.delete(key)
    return OK


def _parse_options(words: Sequence[bytes]) -> dict[bytes, int]:
    given: dict[bytes, int] = {}
    options = Options(words)
    for option in options:
        if option in (b"REPLACE", b"ABSTTL"):
            given[option] = True
        elif option == b"IDLETIME" and b"FREQ" not in given:
            given[option] = integer(options.value())
            if given[option] < 0:
                raise Error("ERR Invalid IDLETIME value, must be >= 0")
        elif option == b"FREQ" and b"IDLETIME" not in given:
            given[option] = integer(options.value())
            if not 0 <= given[option] <= 255:
                raise Error("ERR Invalid FREQ value, must be >= 0 and <= 255")
        else:
            raise Error(errors.SYNTAX)
    return given
