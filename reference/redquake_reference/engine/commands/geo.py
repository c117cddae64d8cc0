from itertools import takewhile

from redquake_reference.engine import errors, geohash
from redquake_reference.engine.commands.sorted_sets import zadd
from redquake_reference.engine.context import Context
from redquake_reference.engine.places import (
    coordinates_reply,
    distance_reply,
    locate,
    parse_point,
    parse_unit_m,
)
from redquake_reference.engine.scores import read_scored
from redquake_reference.engine.table import GROWS, READS, Group
from redquake_reference.wire import NULL_ARRAY, Error, Reply

command = Group("geo")

_GEOADD_FLAGS = (b"NX", b"XX", b"CH")


def _locate_all(ctx: Context, key: bytes, *members: bytes) -> list[geohash.Point | None]:
    zset = read_scored(ctx, key)
    return [locate(ctx, zset, member) for member in members]


@command("GEOADD", -5, GROWS, since="3.2.0")
def geoadd(ctx: Context, key: bytes, *words: bytes) -> Reply:
    flags = list(takewhile(_GEOADD_FLAGS.__contains__, map(bytes.upper, words)))
    words = words[len(flags) :]
    if len(words) % 3 or (b"NX" in flags and b"XX" in flags):
        raise Error(errors.SYNTAX)
    entries: list[bytes] = []
    for longitude, latitude, member in zip(words[::3], words[1::3], words[2::3], strict=True):
        entries += b"%d" % geohash.encode(parse_point(ctx, longitude, latitude)), member
    return zadd(ctx, key, *flags, *entries)


@command("GEOPOS", -2, READS, since="3.2.0")
def geopos(ctx: Context, key: bytes, *members: bytes) -> Reply:
    points = _locate_all(ctx, key, *members)
    return [coordinates_reply(ctx, point) if point else NULL_ARRAY for point in points]


@command("GEOHASH", -2, READS, since="3.2.0")
def geohash_(ctx: Context, key: bytes, *members: bytes) -> Reply:
    return [geohash.spell(point) if point else None for point in _locate_all(ctx, key, *members)]


@command("GEODIST", -4, READS, since="3.2.0")
def geodist(ctx: Context, key: bytes, first: bytes, second: bytes, *units: bytes) -> Reply:
    if len(units) > 1:
        raise Error(errors.SYNTAX)
    unit_m = parse_unit_m(units[0] if units else b"M")
    start, end = _locate_all(ctx, key, first, second)
    return distance_reply(geohash.distance_m(start, end), unit_m) if start and end else None
