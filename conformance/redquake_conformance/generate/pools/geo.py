"""Places and distances, at scales such that a search finds some of a key's members."""

import math

from redquake_conformance.generate.draw import Draw
from redquake_conformance.generate.pools.registry import menu, pool

_PLACES = [
    tuple(place.split(b","))
    for place in menu(
        "13.361389,38.115556 15.087269,37.502669 13.583333,37.316667 14,38 13.4,38.1 13.362,38.116"
        " 12.5,41.9 -0.1278,51.5074"
    )
]
_FAR_PLACES = [
    tuple(place.split(b","))
    for place in menu(
        "0,0 179.9,10 -179.9,10 180,0 -180,0 20,85 20,-85 -70.6,-33.4 151.2,-33.9 0,85.05112878"
    )
]
_NOT_PLACES = [
    tuple(place.split(b",")) for place in menu("181,0 -180.1,0 0,85.06 0,-90 0,86 x,0 0,nan inf,0")
]
_METRES = {b"M": 1.0, b"KM": 1000.0, b"FT": 0.3048, b"MI": 1609.34}


@pool
def place(draw: Draw) -> tuple[bytes, ...]:
    return draw.mix(_PLACES, _FAR_PLACES, _NOT_PLACES)


def _distances(draw: Draw, count: int) -> list[bytes]:
    unit = draw.pick(list(_METRES))
    lengths = []
    for _ in range(count):
        # Nearly any radius parts some two members, which a slightly wrong one would not.
        kilometres = draw.pick((1, 10, 100, 100, 250, 250, 2500, 20000)) * draw.random.uniform(
            0.3, 2
        )
        usual = b"%.4g" % (kilometres * 1000 / _METRES[unit])
        lengths.append(draw.mix([usual], [usual, b"0"], menu("-1 x nan")))
    return [*lengths, draw.mix([unit, unit.lower()], faults=menu("yd meters"))]


@pool
def radius(draw: Draw) -> list[bytes]:
    return _distances(draw, 1)


@pool
def box(draw: Draw) -> list[bytes]:
    return _distances(draw, 2)


@pool
def polygon(draw: Draw) -> list[bytes]:
    """Its corners lie around a place, in turn, so that its sides do not cross."""
    longitude, latitude = map(float, draw.pick(_PLACES))
    corners, degrees = draw.pick((3, 3, 4, 5, 8)), draw.pick((0.05, 1, 2, 20))
    words = [draw.mix([b"%d" % corners], faults=menu("0 2 -1 x 100"))]
    for corner in range(corners):
        angle = (corner + draw.random.random()) * math.tau / corners
        reach = degrees * draw.random.uniform(0.3, 1.5)
        words += (b"%.4f" % (longitude + reach * math.cos(angle)),)
        words += (b"%.4f" % (latitude + reach * math.sin(angle)),)
    return words
