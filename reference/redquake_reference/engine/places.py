"""Points and lengths as the geo commands take and give them."""

from redquake_reference.engine import geohash
from redquake_reference.engine.context import Context
from redquake_reference.engine.geohash import Point
from redquake_reference.engine.sorted_set import SortedSet
from redquake_reference.engine.strtod import exact_double
from redquake_reference.engine.tolerance import near
from redquake_reference.wire import Error, Reply

_UNITS_M = {b"M": 1.0, b"KM": 1000.0, b"FT": 0.3048, b"MI": 1609.34}

_COORDINATE_ERROR = 1e-11  # in degrees: about a micrometre, where a cell is 60 cm wide
_HALF_LAST_DIGIT = 0.00005


def parse_point(ctx: Context, longitude: bytes, latitude: bytes) -> Point:
    point = Point(exact_double(ctx, longitude), exact_double(ctx, latitude))
    if abs(point.longitude) > geohash.MAX_LONGITUDE or abs(point.latitude) > geohash.MAX_LATITUDE:
        raise Error(f"ERR invalid longitude,latitude pair {point.longitude:f},{point.latitude:f}")
    return point


def parse_unit_m(word: bytes) -> float:
    if word.upper() not in _UNITS_M:
        raise Error("ERR unsupported unit provided. please use M, KM, FT, MI")
    return _UNITS_M[word.upper()]


def locate(ctx: Context, zset: SortedSet, member: bytes) -> Point | None:
    score = zset.scores.get(member)
    if score is None:
        return None
    if not 0 <= score < geohash.HASHES_END:
        # Such a score is no geohash, and what C makes of it depends on the processor.
        ctx.unspecified()
        score = 0
    return geohash.decode(int(score))


def coordinates_reply(ctx: Context, point: Point) -> Reply:
    def spelled(degrees: float) -> Reply:
        text = (b"%.17f" % degrees).rstrip(b"0").rstrip(b".")
        return text if ctx.client.protocol == 2 else degrees

    return [near(spelled(degrees), degrees, _COORDINATE_ERROR) for degrees in point]


def distance_reply(distance_m: float, unit_m: float) -> Reply:
    margin = _HALF_LAST_DIGIT + geohash.rounding_error_m(distance_m) / unit_m
    return near(b"%.4f" % (distance_m / unit_m), distance_m / unit_m, margin)
