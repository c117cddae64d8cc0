"""What hashes, sets and sorted sets do alike: remove, combine, scan and pick members."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import INT64_MAX, integer
from redquake_reference.engine.context import Context
from redquake_reference.engine.hash import Hash
from redquake_reference.engine.scanning import ScanOptions, parse_cursor
from redquake_reference.engine.set import Set
from redquake_reference.engine.sorted_set import SortedSet
from redquake_reference.wire import Error, Map, Pairs, Plain, Reply, Unordered

Keyed = Hash | Set | SortedSet
K = TypeVar("K", Hash, Set, SortedSet)

# A negative count asks for a reply of any size, from a collection of any size.
MAX_REPEATED_PICKS = 1_000_000
MAX_REPEATED_BYTES = 512 * 2**20


def remove_members(
    ctx: Context, key: bytes, collection: Keyed, names: Sequence[bytes], event: bytes
) -> int:
    removed = sum(map(collection.remove, names))
    if removed:
        ctx.changed(key, event)
    return removed


def intersection(collections: Sequence[Keyed]) -> Iterator[bytes]:
    smallest, *others = sorted(collections, key=len)
    return (name for name in smallest if all(name in other for other in others))


def difference(collections: Sequence[Keyed]) -> Iterator[bytes]:
    first, *others = collections
    remaining = dict.fromkeys(first)
    for other in others:
        for name in intersection([first, other]):
            remaining.pop(name, None)
    return iter(remaining)


def scan_members(
    ctx: Context,
    key: bytes,
    kind: type[K],
    words: Sequence[bytes],
    value_of: Callable[[K, bytes], Reply] | None = None,
) -> Reply:
    """The reply to `cursor [options]`. With `value_of`, each name is followed by its value."""
    cursor = parse_cursor(words[0])
    collection = ctx.read(key, kind)
    if collection is None:
        return [b"0", Unordered()]
    options = ScanOptions.parse(ctx, words[1:])
    next_cursor, page = ctx.engine.scanner.page((ctx.db.number, key), collection, cursor, options)
    if value_of is None or options.names_only:
        return [next_cursor, Unordered(page)]
    # It is one flat array in RESP3 too, where a Map would not be.
    listing = Map if ctx.client.protocol == 2 else Unordered
    entries = ((name, value_of(collection, name)) for name in page)
    return [next_cursor, listing(word for entry in entries for word in entry)]


def pick(
    ctx: Context,
    read: Callable[[], K],
    words: Sequence[bytes],
    with_values: bytes,
    value_of: Callable[[K, bytes], Reply],
) -> Reply:
    """HRANDFIELD or ZRANDMEMBER. Wrong options are refused before a wrong type is."""
    if not words:
        return pick_one(ctx, read())
    count, paired = _parse_pick_options(words, with_values)
    collection = read()
    picked = pick_many(ctx, collection, count, paired=paired)
    return Pairs([name, value_of(collection, name)] for name in picked) if paired else picked


def _parse_pick_options(words: Sequence[bytes], with_values: bytes) -> tuple[int, bool]:
    """`count [WITHVALUES]`, where `with_values` is that option's name."""
    count = integer(words[0], low=-INT64_MAX)
    options = [word.upper() for word in words[1:]]
    if options not in ([], [with_values]):
        raise Error(errors.SYNTAX)
    if options and abs(count) > INT64_MAX // 2:
        raise Error("ERR value is out of range")
    return count, bool(options)


def pick_one(ctx: Context, collection: Keyed) -> bytes | None:
    if not collection:
        return None
    own = collection.name_at(ctx.chooser.random.randrange(len(collection)))
    return ctx.chooser.choose(own, lambda seen: seen if seen in collection else None)


def pick_many(ctx: Context, collection: Keyed, count: int, *, paired: bool = False) -> list[bytes]:
    """Up to `count` distinct names, or exactly `-count` that may repeat.

    `paired` says that each name is followed by its value in the command's reply.
    """
    if not collection:
        return []
    if count < 0:
        own = _pick_repeating(ctx, collection, -count)
    elif count < len(collection):
        slots = ctx.chooser.random.sample(range(len(collection)), count)
        own = [collection.name_at(slot) for slot in slots]
    else:
        own = list(collection)

    def adopt(seen: Plain) -> list[bytes] | None:
        nested = paired and all(isinstance(item, list) for item in seen)  # as RESP3 sends them
        names = [pair[0] for pair in seen] if nested else list(seen[::2] if paired else seen)
        allowed = len(names) == len(own) and all(name in collection for name in names)
        return names if allowed and (count < 0 or len(set(names)) == len(names)) else None

    return ctx.chooser.choose(own, adopt)


def _pick_repeating(ctx: Context, collection: Keyed, count: int) -> list[bytes]:
    mean_bytes = collection.size_bytes() // len(collection)
    if count > MAX_REPEATED_PICKS or count * mean_bytes > MAX_REPEATED_BYTES:
        raise Error(
            f"ERR value is out of range, a negative count gives at most {MAX_REPEATED_PICKS} "
            f"items and {MAX_REPEATED_BYTES} bytes"
        )
    slots = ctx.chooser.random.choices(range(len(collection)), k=count)
    return [collection.name_at(slot) for slot in slots]
