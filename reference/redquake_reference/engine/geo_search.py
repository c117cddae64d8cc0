"""Finds the members of a sorted set that lie in an area, and says which answers are allowed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from redquake_reference.engine import geohash
from redquake_reference.engine.geohash import Point
from redquake_reference.engine.sorted_set import SortedSet
from redquake_reference.engine.tolerance import bounds, may_ascend

# Redis misses some members of a wide area that comes near a pole, unless it scans the whole globe.
_WIDE_DEGREES, _GLOBAL_DEGREES, _POLAR_DEGREES = 1, 45, 75
_HALF_TURN_DEGREES = 180


class Circle(NamedTuple):
    radius_m: float

    @property
    def reach_m(self) -> float:
        return self.radius_m

    def overshoot_m(self, center: Point, point: Point) -> float:
        """How far outside the point is; negative inside."""
        return geohash.distance_m(center, point) - self.radius_m


class Box(NamedTuple):
    width_m: float
    height_m: float

    @property
    def reach_m(self) -> float:
        return (self.width_m + self.height_m) / 2

    def overshoot_m(self, center: Point, point: Point) -> float:
        corner = Point(center.longitude, point.latitude)
        return max(
            geohash.distance_m(corner, point) - self.width_m / 2,
            geohash.distance_m(center, corner) - self.height_m / 2,
        )


class Polygon(NamedTuple):
    """Its edges are straight on a plane of longitudes and latitudes."""

    corners: Sequence[Point]

    @property
    def center(self) -> Point:
        """The mean of the corners in space, from which distances are measured."""
        angles = [tuple(map(math.radians, corner)) for corner in self.corners]
        x = sum(math.cos(latitude) * math.cos(longitude) for longitude, latitude in angles)
        y = sum(math.cos(latitude) * math.sin(longitude) for longitude, latitude in angles)
        z = sum(math.sin(latitude) for _, latitude in angles)
        return Point(math.degrees(math.atan2(y, x)), math.degrees(math.atan2(z, math.hypot(x, y))))

    @property
    def reach_m(self) -> float:
        """A way from the center along a meridian and then a parallel is never too short."""
        x, y = self.center
        degrees = max(
            abs(longitude - x) + abs(latitude - y) for longitude, latitude in self.corners
        )
        return math.radians(degrees) * geohash.EARTH_RADIUS_M

    def overshoot_m(self, center: Point, point: Point) -> float:
        """Only its sign and its nearness to zero mean anything."""
        edges = list(zip(self.corners, [*self.corners[1:], self.corners[0]], strict=True))
        is_inside = sum(_passes_east_of(point, *edge) for edge in edges) % 2
        degrees = min(_degrees_to_edge(point, *edge) for edge in edges)
        return math.radians(-degrees if is_inside else degrees) * geohash.EARTH_RADIUS_M


def _passes_east_of(point: Point, start: Point, end: Point) -> bool:
    if (start.latitude > point.latitude) == (end.latitude > point.latitude):
        return False
    share = (point.latitude - start.latitude) / (end.latitude - start.latitude)
    return start.longitude + share * (end.longitude - start.longitude) > point.longitude


def _degrees_to_edge(point: Point, start: Point, end: Point) -> float:
    offset, edge = complex(*point) - complex(*start), complex(*end) - complex(*start)
    share = min(1, max(0, (offset / edge).real)) if edge else 0
    return abs(offset - share * edge)


Shape = Circle | Box | Polygon


class Hit(NamedTuple):
    member: bytes
    score: float
    point: Point
    distance_m: float
    inside: bool
    doubtful: bool  # another server may as well find it as miss it


@dataclass(frozen=True)
class Search:
    zset: SortedSet
    center: Point
    shape: Shape
    direction: int  # 1 for the nearest first, -1 for the farthest, 0 for any order
    count: int | None
    takes_any: bool

    def run(self) -> list[Hit]:
        hits = []
        for hit in self._scan() if self.takes_any else self._candidates:
            if hit.inside:
                hits.append(hit)
            if self.takes_any and len(hits) == self.count:
                break
        hits.sort(key=lambda hit: self.direction * hit.distance_m)
        return hits[: self.count]

    def adopt(self, members: Sequence[bytes]) -> list[Hit] | None:
        """These members' hits, if a search may give just them, in this order."""
        left = {hit.member: hit for hit in self._candidates}
        hits = [left.pop(member) for member in members]
        missed = [hit for hit in left.values() if not hit.doubtful]
        if len(hits) > (self.count or math.inf) or (missed and len(hits) != self.count):
            return None
        if self.takes_any:
            missed = []
        ranks = [*map(self._rank, hits), *sorted(map(self._rank, missed))]
        return hits if may_ascend(ranks) else None

    def is_only_answer(self, hits: Sequence[Hit]) -> bool:
        """Whether every server must find these same members."""
        candidates = self._candidates
        if any(hit.doubtful for hit in candidates):
            return False
        if len(hits) == len(candidates):
            return True
        found = set(hits)
        next_rank = min(self._rank(hit) for hit in candidates if hit not in found)
        return not self.takes_any and not may_ascend([next_rank, self._rank(hits[-1])])

    def _rank(self, hit: Hit) -> tuple[float, float]:
        return bounds(self.direction * hit.distance_m, geohash.rounding_error_m(hit.distance_m))

    @cached_property
    def _candidates(self) -> list[Hit]:
        return list(self._scan())

    def _scan(self) -> Iterator[Hit]:
        for scores in geohash.cover(self.center, self.shape.reach_m):
            ranks = range(self.zset.count_below(scores.start), self.zset.count_below(scores.stop))
            for member, score in self.zset.entries(ranks):
                hit = self._judge(member, score)
                if hit.inside or hit.doubtful:
                    yield hit

    def _judge(self, member: bytes, score: float) -> Hit:
        point = geohash.decode(int(score))
        distance_m = geohash.distance_m(self.center, point)
        overshoot_m = self.shape.overshoot_m(self.center, point)
        inside = overshoot_m <= 0
        on_boundary = abs(overshoot_m) <= geohash.rounding_error_m(distance_m)
        overlooked = inside and (score >= geohash.GRID_END or self._may_overlook)
        return Hit(member, score, point, distance_m, inside, doubtful=on_boundary or overlooked)

    @cached_property
    def _may_overlook(self) -> bool:
        """Redis looks only in nine cells around the center, which do not always suffice."""
        reach = math.degrees(self.shape.reach_m / geohash.EARTH_RADIUS_M)
        if isinstance(self.shape, Polygon):
            longitudes = [corner.longitude for corner in self.shape.corners]
            if max(longitudes) - min(longitudes) >= _HALF_TURN_DEGREES:
                return True
        is_wide = _WIDE_DEGREES < reach < _GLOBAL_DEGREES
        is_polar = abs(self.center.latitude) + reach > _POLAR_DEGREES
        return (is_wide and is_polar) or geohash.encode(self.center) >= geohash.GRID_END
