"""What a sweep knows of, has tried, and has seen break."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from redquake_core.chaos import SweepCoverage, SweptPoint


@dataclass
class Counts:
    unlisted: int = 0  # stories whose points are yet to be listed
    pairs_known: int = 0
    pairs_tried: int = 0
    _singles: dict[tuple[str, str], SweptPoint] = field(default_factory=dict)

    def singles(self, point: str, fault: str) -> SweptPoint:
        if (point, fault) not in self._singles:
            self._singles[point, fault] = SweptPoint(point=point, fault=fault, tried=0, known=0)
        return self._singles[point, fault]

    @property
    def coverage(self) -> SweepCoverage:
        points = [replace(each) for each in self._singles.values() if each.known]
        return SweepCoverage(
            singles_tried=sum(each.tried for each in points),
            singles_known=sum(each.known for each in points),
            all_singles_known=not self.unlisted,
            pairs_tried=self.pairs_tried,
            pairs_known=self.pairs_known,
            points=points,
        )
