"""Points on the earth as 52-bit geohashes: 26 bits of longitude woven with 26 of latitude.

A cell of the grid is a prefix of those bits, and so one range of scores in a sorted set.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

EARTH_RADIUS_M = 6372797.560856
MAX_LONGITUDE = 180.0
MAX_LATITUDE = 85.05112878  # where the Mercator projection makes the world square

_AXIS_BITS = 26
_AXIS_CELLS = 1 << _AXIS_BITS
# Points on the eastern or the northern limit are a cell past the grid: their hashes have 54 bits.
GRID_END = _AXIS_CELLS * _AXIS_CELLS
HASHES_END = 4 * GRID_END

_BASE32 = b"0123456789bcdefghjkmnpqrstuvwxyz"


class Point(NamedTuple):
    longitude: float
    latitude: float


def encode(point: Point, max_latitude: float = MAX_LATITUDE) -> int:
    return _weave(_cell(point.longitude, MAX_LONGITUDE), _cell(point.latitude, max_latitude))


@lru_cache(maxsize=4096)
def decode(geohash: int) -> Point:
    """The middle of the hash's cell."""
    bits = f"{geohash:064b}"
    column, row = int(bits[::2], 2), int(bits[1::2], 2)
    return Point(_middle(column, MAX_LONGITUDE), _middle(row, MAX_LATITUDE))


def spell(point: Point) -> bytes:
    """The standard text form, whose latitudes reach the poles. Redis ends it with a zero."""
    geohash = encode(point, max_latitude=90)
    return bytes(_BASE32[geohash >> shift & 31] for shift in range(47, 0, -5)) + b"0"


def distance_m(start: Point, end: Point) -> float:
    """Along a great circle, by the haversine formula."""
    start_longitude, start_latitude, end_longitude, end_latitude = map(math.radians, (*start, *end))
    north = math.sin((end_latitude - start_latitude) / 2)
    east = math.sin((end_longitude - start_longitude) / 2)
    haversine = north**2 + math.cos(start_latitude) * math.cos(end_latitude) * east**2
    return 2 * EARTH_RADIUS_M * math.asin(min(1, math.sqrt(haversine)))


def rounding_error_m(distance_m: float) -> float:
    """How far two careful workings of a distance may differ: most of all near the antipode."""
    return 1e-6 + 1e-8 / max(1e-8, math.cos(distance_m / EARTH_RADIUS_M / 2))


def cover(center: Point, radius_m: float) -> Iterator[range]:
    """A few disjoint ranges that hold the hash of every point within the radius."""
    angle = min(math.pi, radius_m / EARTH_RADIUS_M)
    north = math.degrees(angle)
    east = MAX_LONGITUDE
    if abs(center.latitude) + north < 90:
        sine = math.sin(angle) / math.cos(math.radians(center.latitude))
        east = math.degrees(math.asin(min(1, sine)))
    columns = _cells_around(center.longitude, east, MAX_LONGITUDE)
    rows = _cells_around(center.latitude, north, MAX_LATITUDE)
    # Cells of this size span the area with five or fewer each way.
    shift = min(_AXIS_BITS, (max(len(columns), len(rows)) // 4).bit_length())
    side = _AXIS_CELLS >> shift
    prefixes = {
        _weave(column % side, row)
        for column in range(columns[0] >> shift, (columns[-1] >> shift) + 1)
        for row in range(max(0, rows[0] >> shift), min(side, (rows[-1] >> shift) + 1))
    }
    for prefix in sorted(prefixes):
        yield range(prefix * 4**shift, (prefix + 1) * 4**shift)
    yield range(GRID_END, HASHES_END)


def _cell(degrees: float, limit: float) -> int:
    return math.floor((degrees + limit) / (2 * limit) * _AXIS_CELLS)


def _cells_around(degrees: float, reach: float, limit: float) -> range:
    """With one to spare at each end, for rounding."""
    return range(_cell(degrees - reach, limit) - 1, _cell(degrees + reach, limit) + 2)


def _middle(cell: int, limit: float) -> float:
    low, high = (edge / _AXIS_CELLS * 2 * limit - limit for edge in (cell, cell + 1))
    return min(limit, (low + high) / 2)


def _weave(column: int, row: int) -> int:
    # Binary digits read in base 4 gain a zero bit between each two.
    return int(f"{column:b}", 4) << 1 | int(f"{row:b}", 4)
