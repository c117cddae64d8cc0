"""GEOSEARCH and GEOSEARCHSTORE, and the GEORADIUS family that they replaced."""

from collections.abc import Sequence

from redquake_reference.engine import errors, geohash
from redquake_reference.engine.arguments import Options, integer
from redquake_reference.engine.context import Context
from redquake_reference.engine.geo_search import Box, Circle, Hit, Polygon, Search, Shape
from redquake_reference.engine.option_keys import option_values
from redquake_reference.engine.places import (
    coordinates_reply,
    distance_reply,
    locate,
    parse_point,
    parse_unit_m,
)
from redquake_reference.engine.quirks.options import OptionQuirk
from redquake_reference.engine.scores import read_scored
from redquake_reference.engine.sorted_set import SortedSet
from redquake_reference.engine.strtod import exact_double
from redquake_reference.engine.table import (
    FIRST_KEY,
    GROWS,
    READS,
    TWO_KEYS,
    Flag,
    Group,
    KeyFinder,
)
from redquake_reference.wire import Error, Plain, Reply

command = Group("geo")

_DETAILS = (b"WITHDIST", b"WITHHASH", b"WITHCOORD")
_DIRECTIONS = {b"ASC": 1, b"DESC": -1}
_STORES = (b"STORE", b"STOREDIST")


class Request:
    """A search command's arguments. They are checked against the set as they are read."""

    def __init__(self, ctx: Context, key: bytes, destination: bytes | None = None) -> None:
        self.ctx = ctx
        self.zset = read_scored(ctx, key)
        self.destination = destination
        self.stores_distance = False
        self.center: geohash.Point | None = None
        self.from_member = False
        self.shape: Shape | None = None
        self.unit_m = 1.0
        self.details: set[bytes] = set()
        self.direction = 0
        self.count: int | None = None
        self.takes_any = False

    def center_on(self, member: bytes) -> None:
        self.from_member = True
        self.center = locate(self.ctx, self.zset, member)
        if self.zset and self.center is None:
            raise Error("ERR could not decode requested zset member")

    def set_circle(self, radius_word: bytes, unit: bytes) -> None:
        radius = exact_double(self.ctx, radius_word, "ERR need numeric radius")
        if radius < 0:
            raise Error("ERR radius cannot be negative")
        self.unit_m = parse_unit_m(unit)
        self.shape = Circle(radius * self.unit_m)

    def set_box(self, width_word: bytes, height_word: bytes, unit: bytes) -> None:
        width = exact_double(self.ctx, width_word, "ERR need numeric width")
        height = exact_double(self.ctx, height_word, "ERR need numeric height")
        if width < 0 or height < 0:
            raise Error("ERR height or width cannot be negative")
        self.unit_m = parse_unit_m(unit)
        self.shape = Box(width * self.unit_m, height * self.unit_m)

    def set_polygon(self, options: Options) -> None:
        if options.left < 2:
            raise Error(errors.SYNTAX)
        count = integer(options.value(), -(2**31), 2**31 - 1, "ERR invalid number of vertices")
        if not 3 <= count <= options.left // 2:
            raise Error("ERR GEOSEARCH BYPOLYGON must have at least 3 vertices")
        corners = [parse_point(self.ctx, options.value(), options.value()) for _ in range(count)]
        self.shape = Polygon(corners)
        self.center = self.shape.center

    def _takes_polygon(self) -> bool:
        has_center = self.from_member or self.center is not None
        is_free = isinstance(self.shape, Polygon) or not (self.shape or has_center)
        ctx = self.ctx
        return is_free and (ctx.has(OptionQuirk.GEOSEARCH_TAKES_POLYGON) or ctx.engine.is_replaying)

    def read_options(self, words: Sequence[bytes]) -> None:
        is_geosearch = self.ctx.command.name.startswith("GEOSEARCH")
        options = Options(words)
        for option in options:
            if option in _DETAILS:
                self.details.add(option)
            elif option in _DIRECTIONS:
                self.direction = _DIRECTIONS[option]
            elif option == b"ANY":
                self.takes_any = True
            elif option == b"COUNT":
                self.count = integer(options.value())
                if self.count < 1:
                    raise Error("ERR COUNT must be > 0")
            elif is_geosearch:
                self._read_geosearch_option(option, options)
            elif option in _STORES and Flag.WRITE in self.ctx.command.flags:
                self.destination = options.value()
                self.stores_distance = option == b"STOREDIST"
            else:
                raise Error(errors.SYNTAX)
        self._check(is_geosearch=is_geosearch)

    def _read_geosearch_option(self, option: bytes, options: Options) -> None:
        if option == b"STOREDIST" and self.destination is not None:
            self.stores_distance = True
        elif option == b"BYPOLYGON" and self._takes_polygon():
            self.set_polygon(options)
        elif isinstance(self.shape, Polygon):
            raise Error(errors.SYNTAX)
        elif option == b"FROMMEMBER" and (self.from_member or self.center is None):
            self.center_on(options.value())
        elif option == b"FROMLONLAT" and not self.from_member:
            self.center = parse_point(self.ctx, options.value(), options.value())
        elif option == b"BYRADIUS" and not isinstance(self.shape, Box):
            self.set_circle(options.value(), options.value())
        elif option == b"BYBOX" and not isinstance(self.shape, Circle):
            self.set_box(options.value(), options.value(), options.value())
        else:
            raise Error(errors.SYNTAX)

    def _check(self, *, is_geosearch: bool) -> None:
        name = self.ctx.command.name
        if self.destination is not None and self.details:
            culprit = name if is_geosearch else "STORE option in GEORADIUS"
            raise Error(
                f"ERR {culprit} is not compatible with WITHDIST, WITHHASH and WITHCOORD options"
            )
        if self.center is None and not self.from_member:
            raise Error(f"ERR exactly one of FROMMEMBER or FROMLONLAT can be specified for {name}")
        if is_geosearch and self.shape is None:
            has_polygons = self.ctx.has(OptionQuirk.GEOSEARCH_TAKES_POLYGON)
            shapes = "BYRADIUS, BYBOX and BYPOLYGON" if has_polygons else "BYRADIUS and BYBOX"
            raise Error(f"ERR exactly one of {shapes} can be specified for {name}")
        if self.takes_any and self.count is None:
            raise Error("ERR the ANY argument requires COUNT argument")

    def search(self) -> Search | None:
        """None for a search around a member of a missing key."""
        if self.center is None or self.shape is None:
            return None
        nearest_first = self.count is not None and not self.takes_any
        direction = self.direction or int(nearest_first)
        return Search(self.zset, self.center, self.shape, direction, self.count, self.takes_any)


def _answer(ctx: Context, request: Request, option_words: Sequence[bytes]) -> Reply:
    request.read_options(option_words)
    if request.destination is not None:
        found = _collect(ctx, request)
        event = b"geosearchstore" if "SEARCH" in ctx.command.name else b"georadiusstore"
        ctx.store(request.destination, found, event)
        return len(found)
    if (search := request.search()) is None:
        return []

    def adopt(seen: Plain) -> list[Hit] | None:
        return search.adopt([item[0] for item in seen] if request.details else seen)

    return [_describe(ctx, request, hit) for hit in ctx.chooser.choose(search.run(), adopt)]


def _describe(ctx: Context, request: Request, hit: Hit) -> Reply:
    if not request.details:
        return hit.member
    parts: list[Reply] = [hit.member]
    if b"WITHDIST" in request.details:
        parts.append(distance_reply(hit.distance_m, request.unit_m))
    if b"WITHHASH" in request.details:
        parts.append(int(hit.score))
    if b"WITHCOORD" in request.details:
        parts.append(coordinates_reply(ctx, hit.point))
    return parts


def _collect(ctx: Context, request: Request) -> SortedSet:
    if (search := request.search()) is None:
        return SortedSet()
    hits = search.run()
    if not search.is_only_answer(hits):
        ctx.unspecified()
    if not request.stores_distance:
        return SortedSet((hit.member, hit.score) for hit in hits)
    found = SortedSet((hit.member, hit.distance_m / request.unit_m) for hit in hits)
    for hit in hits:
        found.margins[hit.member] = geohash.rounding_error_m(hit.distance_m) / request.unit_m
    return found


def _key_and_stores(first_option: int) -> KeyFinder:
    return lambda words: [*FIRST_KEY(words), *option_values(words, first_option, _STORES)]


@command("GEOSEARCH", -7, READS, since="6.2.0")
def geosearch(ctx: Context, key: bytes, *words: bytes) -> Reply:
    return _answer(ctx, Request(ctx, key), words)


@command("GEOSEARCHSTORE", -8, GROWS, TWO_KEYS, since="6.2.0")
def geosearchstore(ctx: Context, destination: bytes, key: bytes, *words: bytes) -> Reply:
    return _answer(ctx, Request(ctx, key, destination), words)


@command("GEORADIUS", -6, GROWS, _key_and_stores(6), since="3.2.0")
@command("GEORADIUS_RO", -6, READS, since="3.2.10")
def georadius(ctx: Context, key: bytes, longitude: bytes, latitude: bytes, *words: bytes) -> Reply:
    request = Request(ctx, key)
    request.center = parse_point(ctx, longitude, latitude)
    request.set_circle(*words[:2])
    return _answer(ctx, request, words[2:])


@command("GEORADIUSBYMEMBER", -5, GROWS, _key_and_stores(5), since="3.2.0")
@command("GEORADIUSBYMEMBER_RO", -5, READS, since="3.2.10")
def georadiusbymember(ctx: Context, key: bytes, member: bytes, *words: bytes) -> Reply:
    request = Request(ctx, key)
    request.center_on(member)
    if request.zset:  # without the key, Redis does not even read the radius
        request.set_circle(*words[:2])
    return _answer(ctx, request, words[2:])
