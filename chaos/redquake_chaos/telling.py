"""Tells what happened in a play, in the order it happened, up to the moment it went wrong."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter, itemgetter

from redquake_chaos.discovery import FINDING_THE_PRIMARY, GETTING_READY
from redquake_chaos.explaining import mentioned_in
from redquake_chaos.fault_wording import FaultWords
from redquake_chaos.phrases import Sent, spoken_commands, spoken_host
from redquake_chaos.recorder import Recording
from redquake_chaos.reshard_wording import milestone_words
from redquake_chaos.worker import CRASHED
from redquake_chaos.workloads import Workload
from redquake_checkers.values import show
from redquake_core.chaos import EVERY_LANE, Moment, MomentKind, Span, SpanKind, Timeline
from redquake_core.check import CheckFinding
from redquake_core.history import (
    CLIENT_ERROR,
    CLIENT_STUCK,
    EFFECT,
    HEALED,
    NEMESIS,
    NO_PROGRESS,
    NODE_DIED,
    NS_PER_MS,
    Event,
    spoken_time,
)
from redquake_core.steps import OPERATOR, Delay, DropReply, LastingFault
from redquake_worlds.resharding import Began, Ended
from redquake_worlds.systems import Office

MAX_MOMENTS = 60

_PRELIMINARIES = frozenset({*FINDING_THE_PRIMARY, *GETTING_READY})
_BRIEF_NS = 100 * NS_PER_MS

# Where a moment falls: at an event's index, or between two if it is no event of the history.
_Place = tuple[float, int]
_NEVER: _Place = (math.inf, 0)


@dataclass(frozen=True)
class _Stretch:
    lane: str
    kind: SpanKind
    start: _Place
    end: _Place


def tell(recording: Recording, workload: Workload, finding: CheckFinding | None) -> Timeline:
    """The telling ends when the last operation of the finding does."""
    teller = _Teller(recording, workload)
    teller.tell_faults()
    teller.tell_resharding()
    teller.tell_elections()
    teller.tell_tenures()
    end = teller.tell_operations(finding)

    told = sorted((each for each in teller.moments if each[0] <= end), key=itemgetter(0))
    told = list(_without_repeats(told, teller.routine))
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
    lanes = {lane for moment in moments for lane in (moment.lane, *moment.reaches)}
    lanes |= {span.lane for span in spans}
    system = recording.system
    return Timeline(
        lanes=[
            *sorted(lanes - {EVERY_LANE, *system.names}),
            *filter(lanes.__contains__, system.names),
        ],
        moments=moments,
        spans=spans,
        office=system.offices[0].title if system.offices else None,
        moments_left_out=left_out,
    )


def _without_repeats(
    told: list[tuple[_Place, Moment]], routine: set[int]
) -> Iterator[tuple[_Place, Moment]]:
    """Or else a watchdog's renewals would push the cause out of the story."""
    for lane, alike in groupby(told, lambda each: each[1].operation in routine and each[1].lane):
        run = list(alike)
        if lane and len(run) > 1:
            place, last = run[-1]
            last.sentence += f" That is the last of {len(run)} times in a row."
            yield place, last
        else:
            yield from run


def _place(event: Event) -> _Place:
    return event.index, event.time


class _Teller:
    def __init__(self, recording: Recording, workload: Workload) -> None:
        self.moments: list[tuple[_Place, Moment]] = []
        self.stretches: list[_Stretch] = []
        self.routine: set[int] = set()  # operations, by the index of their invocation
        self._recording = recording
        self._history = recording.history
        self._workload = workload

    def tell_faults(self) -> None:
        for strike, began in self._recording.began.items():
            words = FaultWords(strike, self._recording.system)
            on_a_connection = isinstance(strike.fault, Delay | DropReply)
            lanes = (strike.sender,) if on_a_connection and strike.sender else strike.fault.hosts
            self._say(_place(began), lanes[0], "fault", strike.fault.kind, words.begins())
            if ended := self._recording.ended.get(strike):
                self._say(_place(ended), lanes[0], "note", *words.ends())
            end = (
                _place(ended)
                if ended
                else _NEVER
                if isinstance(strike.fault, LastingFault)
                else None
            )
            if end:
                self.stretches += [_Stretch(lane, "fault", _place(began), end) for lane in lanes]
        for event in self._history:
            if event.process != NEMESIS:
                continue
            if event.f == HEALED:
                healed = "no fault is left, and all that was sent has arrived"
                self._say(_place(event), EVERY_LANE, "note", "all healed", healed)
            elif event.f == NODE_DIED:
                node = event.value["host"]
                self._say(_place(event), node, "culprit", "dies", f"{spoken_host(node)} dies")
            elif event.f == EFFECT:
                host, kind, value = itemgetter("host", "kind", "value")(event.value)
                what = kind if value is None else f"{kind} {show(value)}"
                self._say(_place(event), host, "note", kind, f"{spoken_host(host)} records {what}")
            elif event.f in (CLIENT_ERROR, CLIENT_STUCK):
                host = event.value["host"]
                fate = f"raises {event.error}" if event.f == CLIENT_ERROR else "is still waiting"
                self._say(_place(event), host, "culprit", "fails", f"{spoken_host(host)} {fate}")
            elif event.f == NO_PROGRESS:
                stuck = "there is still no answer"
                self._say(_place(event), EVERY_LANE, "culprit", "no progress", stuck)

    def tell_resharding(self) -> None:
        milestones = self._recording.milestones
        ends = (_place(event) for event, milestone in milestones if isinstance(milestone, Ended))
        for event, milestone in milestones:
            lane, label, words = milestone_words(milestone, self._recording.system)
            begins = isinstance(milestone, Began)
            self._say(_place(event), lane, "fault" if begins else "note", label, words)
            if begins:
                self.stretches.append(
                    _Stretch(OPERATOR, "fault", _place(event), next(ends, _NEVER))
                )

    def tell_elections(self) -> None:
        for office in self._recording.system.offices:
            self._tell_elections_to(office)

    def _tell_elections_to(self, office: Office) -> None:
        elections = [e for e in self._recording.elections if e.value["host"] in office.candidates]
        ends = [*map(_place, elections[1:]), _NEVER]
        for event, end in zip(elections, ends, strict=False):
            node = event.value["host"]
            self.stretches.append(_Stretch(node, "office", _place(event), end))
            verb = "is the" if event is elections[0] else "is elected"
            where = f" of {spoken_host(office.shard)}" if office.shard else ""
            words = f"{spoken_host(node)} {verb} {office.title}{where}"
            self._say(_place(event), node, "election", office.title, words)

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

    def tell_operations(self, finding: CheckFinding | None) -> _Place:
        """Call this last. It gives the place at which the telling ends."""
        witnesses = mentioned_in(finding) if finding else set()
        culprit = finding.culprit if finding else None
        if culprit is None:
            culprit = max(witnesses, default=None)
        ends = [] if culprit is None else [_place(self._history[culprit])]
        between_events = {place[0] for place, _ in self.moments}
        for invoke, completion in self._operations():
            is_brief = completion.time - invoke.time < _BRIEF_NS
            in_the_proof = invoke.index == culprit or invoke.index in witnesses
            if is_brief and not in_the_proof and self._workload.wording(invoke, completion).is_idle:
                continue
            in_one_go = (
                is_brief
                and completion.index == invoke.index + 1
                and invoke.index + 0.5 not in between_events
            )
            self._tell_operation(invoke, completion, in_one_go, invoke.index == culprit)
            if in_the_proof:
                ends.append(_place(completion if completion.type != "info" else invoke))
        return max(ends, default=_place(self._history[-1]))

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
        wording = self._workload.wording(invoke, completion)
        kind: MomentKind = "culprit" if is_culprit else "operation"

        def say(
            event: Event, kind: MomentKind, label: str, words: str, sent: Sent, earlier: Sent = ()
        ) -> None:
            words += spoken_commands(sent, self._recording.system, earlier)
            moment = self._say(_place(event), lane, kind, label, f"{spoken_host(lane)} {words}")
            moment.operation = invoke.index
            moment.reaches = sorted({node for _, node in sent})

        meanwhile = self._history[invoke.index + 1 : completion.index]
        news = [event.index for event in meanwhile if event.type != "invoke"] or [completion.index]
        first = self._commands(lane, invoke.index, news[0])
        if in_one_go and wording.outcome:
            say(completion, kind, wording.outcome.label, wording.outcome.whole, first)
            if wording.outcome.is_routine and not is_culprit:
                self.routine.add(invoke.index)
            return
        say(invoke, "operation", invoke.f, wording.start, first)
        if completion.error == CRASHED:  # the crash has its own sentence
            return
        earlier = self._commands(lane, news[0], news[-1])
        last = self._commands(lane, news[-1], completion.index)
        if wording.outcome:
            say(completion, kind, wording.outcome.label, wording.outcome.end, last, earlier)
        else:
            effect = "it had no effect" if completion.type == "fail" else "the outcome is unknown"
            error = (completion.error or "").rstrip(".")
            words = f"gives up its {invoke.f}: {error}; {effect}"
            say(completion, kind, "gives up", words, last, earlier)
        self.stretches.append(_Stretch(lane, "operation", _place(invoke), _place(completion)))

    def _commands(self, lane: str, after_index: int, before_index: int) -> Sent:
        """Those that the lane's host sent between two events."""
        commands = self._recording.commands
        start, stop = (
            bisect_left(commands, index + 1, key=itemgetter(0))
            for index in (after_index, before_index)
        )
        return [
            (name, node)
            for _, host, node, name in commands[start:stop]
            if host == lane and name not in _PRELIMINARIES
        ]

    def _say(self, place: _Place, lane: str, kind: MomentKind, label: str, words: str) -> Moment:
        moment = Moment(
            time_ms=round(place[1] / NS_PER_MS, 3),
            lane=lane,
            kind=kind,
            label=label,
            sentence=f"At {spoken_time(place[1])}, {words}.",
        )
        self.moments.append((place, moment))
        return moment
