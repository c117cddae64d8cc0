"""Collects the sentences about a run, before they are sorted and cut."""

import math
from dataclasses import dataclass

from redquake_chaos.recording import Recording
from redquake_core.chaos import Moment, MomentKind, SpanKind
from redquake_core.history import NS_PER_MS, Event, spoken_time

# Where a moment falls: at an event's index, or between two if it is no event of the history.
Place = tuple[float, int]
NEVER: Place = (math.inf, 0)


@dataclass(frozen=True)
class Stretch:
    lane: str
    kind: SpanKind
    start: Place
    end: Place


def place_of(event: Event) -> Place:
    return event.index, event.time


class Narration:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.moments: list[tuple[Place, Moment]] = []
        self.stretches: list[Stretch] = []
        self.routine: set[int] = set()  # operations, by the index of their invocation
        self.polls: set[int] = set()  # likewise: those that changed nothing, and prove nothing

    def say(self, place: Place, lane: str, kind: MomentKind, label: str, words: str) -> Moment:
        moment = Moment(
            time_ms=round(place[1] / NS_PER_MS, 3),
            lane=lane,
            kind=kind,
            label=label,
            sentence=f"At {spoken_time(place[1])}, {words}.",
        )
        self.moments.append((place, moment))
        return moment
