"""Commands on keys of any type."""

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import Options, integer
from redquake_reference.engine.context import Context
from redquake_reference.engine.database import Database
from redquake_reference.engine.glob import matcher
from redquake_reference.engine.notifications import overwriting
from redquake_reference.engine.quirks.data import DataQuirk
from redquake_reference.engine.scanning import ScanOptions, parse_cursor
from redquake_reference.engine.table import (
    ALL_KEYS,
    GROWS,
    NO_KEYS,
    READS,
    TWO_KEYS,
    WRITES,
    Group,
)
from redquake_reference.engine.values import Structure, duplicate, type_name
from redquake_reference.wire import OK, Error, Reply, Status, Unordered

command = Group("generic")

_SAME_OBJECT = "ERR source and destination objects are the same"


@command("DEL", -2, WRITES, ALL_KEYS, since="1.0.0")
@command("UNLINK", -2, WRITES, ALL_KEYS, since="4.0.0")
def delete(ctx: Context, *keys: bytes) -> int:
    return sum(ctx.db.delete(key) for key in keys)


@command("EXISTS", -2, READS, ALL_KEYS, since="1.0.0")
def exists(ctx: Context, *keys: bytes) -> int:
    return sum(ctx.db.peek(key) is not None for key in keys)


@command("TOUCH", -2, READS, ALL_KEYS, since="3.2.1")
def touch(ctx: Context, *keys: bytes) -> int:
    return sum(ctx.db.get(key) is not None for key in keys)


@command("TYPE", 2, READS, since="1.0.0")
def type_(ctx: Context, key: bytes) -> Status:
    return Status(type_name(ctx.db.peek(key)))


@command("RENAME", 3, WRITES, TWO_KEYS, since="1.0.0")
def rename(ctx: Context, source: bytes, destination: bytes) -> Reply:
    if ctx.db.get(source) is None:
        raise Error(errors.NO_SUCH_KEY)
    if source != destination:
        _relocate(ctx.db, source, ctx.db, destination, b"rename")
    return OK


@command("RENAMENX", 3, WRITES, TWO_KEYS, since="1.0.0")
def renamenx(ctx: Context, source: bytes, destination: bytes) -> int:
    if ctx.db.get(source) is not None and ctx.db.get(destination) is not None:
        return 0
    rename(ctx, source, destination)
    return 1


@command("MOVE", 3, WRITES, since="1.0.0")
def move(ctx: Context, key: bytes, number: bytes) -> int:
    ctx.refuse_in_cluster("MOVE")
    target = database(ctx, number)
    if target is ctx.db:
        raise Error(_SAME_OBJECT)
    if ctx.db.get(key) is None or target.get(key) is not None:
        return 0
    _relocate(ctx.db, key, target, key, b"move")
    return 1


def _relocate(
    origin: Database, source: bytes, target: Database, destination: bytes, verb: bytes
) -> None:
    value, old = origin.values[source], target.peek(destination)
    target.put(destination, value, origin.deadlines_ms.get(source))
    target.notify(destination, b"new")
    origin.delete(source, verb + b"_from")
    target.notify(destination, verb + b"_to", *overwriting(old, value))


@command("COPY", -3, GROWS, TWO_KEYS, since="6.2.0")
def copy(ctx: Context, source: bytes, destination: bytes, *words: bytes) -> int:
    target, replace = ctx.db, False
    options = Options(words)
    for option in options:
        if option == b"REPLACE":
            replace = True
        elif option == b"DB":
            target = database(ctx, options.value())
        else:
            raise Error(errors.SYNTAX)
    if target is not ctx.db:
        ctx.refuse_in_cluster("Copying to another database")
    elif source == destination:
        raise Error(_SAME_OBJECT)
    value = ctx.db.get(source)
    if value is None or ((old := target.get(destination)) is not None and not replace):
        return 0
    target.put(destination, duplicate(value), ctx.db.deadlines_ms.get(source))
    target.notify(destination, b"new", b"copy_to", *overwriting(old, value))
    return 1


def database(ctx: Context, word: bytes) -> Database:
    number = integer(word, -(2**31), 2**31 - 1)
    if not 0 <= number < len(ctx.engine.databases):
        raise Error("ERR DB index is out of range")
    return ctx.engine.databases[number]


@command("KEYS", 2, READS, NO_KEYS, since="1.0.0")
def keys_(ctx: Context, pattern: bytes) -> Reply:
    return Unordered(filter(matcher(pattern), ctx.db.live_keys()))


@command("RANDOMKEY", 1, READS, NO_KEYS, since="1.0.0")
def randomkey(ctx: Context) -> bytes | None:
    def if_present(key: bytes) -> bytes | None:
        return None if ctx.db.peek(key) is None else key

    while drawn := ctx.db.census.all_keys.sample(ctx.chooser.random, 1):
        if if_present(drawn[0]) is not None:
            return ctx.chooser.choose(drawn[0], if_present)
        if ctx.engine.is_replica:  # it keeps expired keys, so drawing again might never end
            return next(iter(ctx.db.live_keys()), None)
    return None


@command("SCAN", -2, READS, NO_KEYS, since="2.8.0")
def scan(ctx: Context, cursor_word: bytes, *words: bytes) -> Reply:
    cursor = parse_cursor(cursor_word)
    options = ScanOptions.parse(ctx, words)
    wanted = options.type_name
    is_known = wanted in (None, b"string", *map(bytes.lower, Structure.TYPES))
    if wanted is not None and not is_known and ctx.has(DataQuirk.SCAN_REFUSES_UNKNOWN_TYPE):
        raise Error(f"ERR unknown type name '{errors.text(wanted)}'")
    next_cursor, page = ctx.engine.scanner.page(ctx.db.number, ctx.db.values, cursor, options)
    keys = Unordered(
        key
        for key in page
        if (value := ctx.db.peek(key)) is not None and wanted in (None, type_name(value).lower())
    )
    return [next_cursor, keys]
