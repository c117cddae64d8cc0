from redquake_reference.engine import errors, long_double
from redquake_reference.engine.arguments import INT64_MAX, INT64_MIN, integer, pairs
from redquake_reference.engine.context import Context
from redquake_reference.engine.hash import Hash
from redquake_reference.engine.members import pick, remove_members, scan_members
from redquake_reference.engine.table import GROWS, READS, WRITES, Group
from redquake_reference.wire import OK, Error, Map, Reply, Unordered

command = Group("hash")


def _read(ctx: Context, key: bytes) -> Hash:
    return ctx.read(key, Hash) or Hash()


@command("HSET", -4, GROWS, since="2.0.0")
def hset(ctx: Context, key: bytes, *words: bytes) -> int:
    if len(words) % 2:
        raise errors.wrong_arity(ctx.command.name)
    fields = ctx.open(key, Hash)
    added = sum(fields.put(field, value) for field, value in pairs(words))
    for field in words[::2] if fields.deadlines_ms else ():
        fields.set_deadline(field, None)
    ctx.changed(key, b"hset")
    return added


def _update(ctx: Context, key: bytes, field: bytes, value: bytes, event: bytes) -> None:
    """Unlike HSET, this keeps the field's deadline."""
    ctx.open(key, Hash).put(field, value)
    ctx.changed(key, event)


@command("HMSET", -4, GROWS, since="2.0.0")
def hmset(ctx: Context, key: bytes, *words: bytes) -> Reply:
    hset(ctx, key, *words)
    return OK


@command("HSETNX", 4, GROWS, since="2.0.0")
def hsetnx(ctx: Context, key: bytes, field: bytes, value: bytes) -> int:
    return 0 if field in _read(ctx, key) else hset(ctx, key, field, value)


@command("HDEL", -3, WRITES, since="2.0.0")
def hdel(ctx: Context, key: bytes, *fields: bytes) -> int:
    return remove_members(ctx, key, _read(ctx, key), fields, b"hdel")


@command("HINCRBY", 4, GROWS, since="2.0.0")
def hincrby(ctx: Context, key: bytes, field: bytes, amount: bytes) -> int:
    total = integer(amount)
    if (old := hget(ctx, key, field)) is not None:
        total += integer(old, error="ERR hash value is not an integer")
    if not INT64_MIN <= total <= INT64_MAX:
        raise Error(errors.OVERFLOW)
    _update(ctx, key, field, b"%d" % total, b"hincrby")
    return total


@command("HINCRBYFLOAT", 4, GROWS, since="2.6.0")
def hincrbyfloat(ctx: Context, key: bytes, field: bytes, amount_word: bytes) -> bytes:
    amount = long_double.parse(amount_word)
    if long_double.is_infinite(amount):
        raise Error("ERR value is NaN or Infinity")
    old = hget(ctx, key, field)
    start = long_double.parse(b"0" if old is None else old, "ERR hash value is not a float")
    total = long_double.add(ctx.chooser, start, amount)
    _update(ctx, key, field, total, b"hincrbyfloat")
    if field in _read(ctx, key).deadlines_ms:
        ctx.effect = (b"HSETEX", key, b"KEEPTTL", b"FIELDS", b"1", field, total)
    else:
        ctx.effect = (b"HSET", key, field, total)
    return total


@command("HGET", 3, READS, since="2.0.0")
def hget(ctx: Context, key: bytes, field: bytes) -> bytes | None:
    return _read(ctx, key).get(field)


@command("HMGET", -3, READS, since="2.0.0")
def hmget(ctx: Context, key: bytes, *fields: bytes) -> Reply:
    return list(map(_read(ctx, key).get, fields))


@command("HEXISTS", 3, READS, since="2.0.0")
def hexists(ctx: Context, key: bytes, field: bytes) -> int:
    return int(field in _read(ctx, key))


@command("HSTRLEN", 3, READS, since="3.2.0")
def hstrlen(ctx: Context, key: bytes, field: bytes) -> int:
    return len(hget(ctx, key, field) or b"")


@command("HLEN", 2, READS, since="2.0.0")
def hlen(ctx: Context, key: bytes) -> int:
    return len(_read(ctx, key))


@command("HKEYS", 2, READS, since="2.0.0")
def hkeys(ctx: Context, key: bytes) -> Reply:
    return Unordered(_read(ctx, key))


@command("HVALS", 2, READS, since="2.0.0")
def hvals(ctx: Context, key: bytes) -> Reply:
    return Unordered(value for _, value in _read(ctx, key).items())


@command("HGETALL", 2, READS, since="2.0.0")
def hgetall(ctx: Context, key: bytes) -> Reply:
    return Map(word for entry in _read(ctx, key).items() for word in entry)


@command("HRANDFIELD", -2, READS, since="6.2.0")
def hrandfield(ctx: Context, key: bytes, *words: bytes) -> Reply:
    return pick(ctx, lambda: _read(ctx, key), words, b"WITHVALUES", Hash.get)


@command("HSCAN", -3, READS, since="2.8.0")
def hscan(ctx: Context, key: bytes, *words: bytes) -> Reply:
    return scan_members(ctx, key, Hash, words, Hash.get)
