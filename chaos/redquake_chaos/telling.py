"""Tells what happened in a play, in the order it happened, up to the moment it went wrong."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter, itemgetter

from redquake_chaos.fault_wording import fault_begins, fault_ends, spoken_host
from redquake_chaos.recorder import Recording
from redquake_chaos.worker import CRASHED
from redquake_chaos.workloads import Workload
from redquake_core.chaos import EVERY_LANE, Moment, MomentKind, Span, SpanKind, Timeline
from redquake_core.history import HEALED, NEMESIS, NS_PER_MS, Event, spoken_time
from redquake_core.steps import Delay, DropReply

MAX_MOMENTS = 60

_BRIEF_NS = 100 * NS_PER_MS

# Where a moment falls: at an event's index, or between two if it is no event of the history.
_Place = tuple[float, int]


@dataclass(frozen=True)
class _Stretch:
    lane: str
    kind: SpanKind
    start: _Place
    end: _Place


def tell(recording: Recording, workload: Workload, culprit: int | None) -> Timeline:
    """`culprit` is the index of the invocation with whose completion the telling ends."""
    teller = _Teller(recording, workload)
    teller.tell_faults()
    teller.tell_tenures()
    end = teller.tell_operations(culprit)

    told = sorted((each for each in teller.moments if each[0] <= end), key=itemgetter(0))
    left_out = max(0, len(told) - MAX_MOMENTS)
    places = [place for place, _ in told[left_out:]]
    moments = [moment for _, moment in told[left_out:]]
    spans = [
        Span(
            lane=stretch.lane,
            kind=stretch.kind,
            first=bisect_left(places, stretch.start),
            last=bisect_left(places, stretch.end) if stretch.end <= end else None,
        )
        for stretch in teller.stretches
        if stretch.start <= end and stretch.end >= places[0]
    ]
    lanes = {moment.lane for moment in moments} | {span.lane for span in spans}
    return Timeline(
        lanes=sorted(lanes - {EVERY_LANE}), moments=moments, spans=spans, moments_left_out=left_out
    )


def _place(event: Event) -> _Place:
    return event.index, event.time


class _Teller:
    def __init__(self, recording: Recording, workload: Workload) -> None:
        self.moments: list[tuple[_Place, Moment]] = []
        self.stretches: list[_Stretch] = []
        self._recording = recording
        self._history = recording.history
        self._workload = workload

    def tell_faults(self) -> None:
        for strike, began in self._recording.began.items():
            on_a_connection = isinstance(strike.fault, Delay | DropReply)
            lane = strike.sender if on_a_connection and strike.sender else strike.host
            self._say(_place(began), lane, "fault", strike.fault.kind, fault_begins(strike))
            if ended := self._recording.ended.get(strike):
                self._say(_place(ended), lane, "note", *fault_ends(strike))
                self.stretches.append(_Stretch(lane, "fault", _place(began), _place(ended)))
        for event in self._history:
            if event.process == NEMESIS and event.f == HEALED:
                words = "no fault is left, and all that was sent has arrived"
                self._say(_place(event), EVERY_LANE, "note", "all healed", words)

    def tell_tenures(self) -> None:
        for tenure in self._workload.tenures(self._history):
            lane = self._recording.lanes[tenure.start.process]
            ends = [_place(tenure.given_up)] if tenure.given_up else []
            if tenure.lapses_ns is not None:
                following = bisect_left(self._history, tenure.lapses_ns, key=attrgetter("time"))
                ends.append((following - 0.5, tenure.lapses_ns))
                self._say(
                    ends[-1], lane, "note", "expires", f"{spoken_host(lane)}'s {tenure.lapse}"
                )
            self.stretches.append(_Stretch(lane, "hold", _place(tenure.start), ends[0]))

    def tell_operations(self, culprit: int | None) -> _Place:
        """Call this last. It gives the place at which the telling ends."""
        end = _place(self._history[-1])
        between_events = {place[0] for place, _ in self.moments}
        for invoke, completion in self._operations():
            in_one_go = (
                completion.index == invoke.index + 1
                and invoke.index + 0.5 not in between_events
                and completion.time - invoke.time < _BRIEF_NS
            )
            self._tell_operation(invoke, completion, in_one_go, invoke.index == culprit)
            if invoke.index == culprit:
                end = _place(completion)
        return end

    def _operations(self) -> Iterator[tuple[Event, Event]]:
        running: dict[int | str, Event] = {}
        for event in self._history:
            if event.type == "invoke":
                running[event.process] = event
            elif event.process != NEMESIS:
                yield running.pop(event.process), event

    def _tell_operation(
        self, invoke: Event, completion: Event, in_one_go: bool, is_culprit: bool
    ) -> None:
        lane = self._recording.lanes[invoke.process]
        who = spoken_host(lane)
        wording = self._workload.wording(invoke, completion)
        kind: MomentKind = "culprit" if is_culprit else "operation"
        first = self._commands(lane, invoke.index, invoke.index + 1)
        if in_one_go and wording.outcome:
            words = f"{who} {wording.outcome.whole}{first}"
            self._say(_place(completion), lane, kind, wording.outcome.label, words)
            return
        self._say(_place(invoke), lane, "operation", invoke.f, f"{who} {wording.start}{first}")
        if completion.error == CRASHED:  # the crash has its own sentence
            return
        rest = self._commands(lane, invoke.index + 1, completion.index)
        if wording.outcome:
            label, words = wording.outcome.label, f"{who} {wording.outcome.end}{rest}"
        else:
            effect = "it had no effect" if completion.type == "fail" else "the outcome is unknown"
            label, words = (
                "gives up",
                f"{who} gives up its {invoke.f}: {completion.error}; {effect}",
            )
        self._say(_place(completion), lane, kind, label, words)
        self.stretches.append(_Stretch(lane, "operation", _place(invoke), _place(completion)))

    def _commands(self, lane: str, after_index: int, before_index: int) -> str:
        """Those that the lane's host sent between two events."""
        commands = self._recording.commands
        start, stop = (
            bisect_left(commands, index + 1, key=itemgetter(0))
            for index in (after_index, before_index)
        )
        names = [name for _, host, name in commands[start:stop] if host == lane]
        return f" (it sends {', then '.join(names)})" if names else ""

    def _say(self, place: _Place, lane: str, kind: MomentKind, label: str, words: str) -> None:
        moment = Moment(
            time_ms=round(place[1] / NS_PER_MS, 3),
            lane=lane,
            kind=kind,
            label=label,
            sentence=f"At {spoken_time(place[1])}, {words}.",
        )
        self.moments.append((place, moment))
