"""The delayed messages in a history of our own making, and what became of each."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from redquake_chaos.recording import Recording
from redquake_checkers.delays.schedule import Schedule
from redquake_core.chaos import Hop, MessageTrace
from redquake_core.history import NS_PER_MS, Event

MAX_TRACES = 200

_MAX_HOPS = 20
_HOPS = {
    ("receive", "ok"): "received",
    ("drain", "ok"): "drained",
    ("ack", "ok"): "acknowledged",
    ("ack", "info"): "no answer to the acknowledgement",
    ("ack", "fail"): "could not acknowledge",
}

_Turn = tuple[Hashable, int | None]


class DelayedSend(NamedTuple):
    invoke: Event
    completion: Event
    schedule: Schedule

    def dues_ms(self) -> Iterator[float]:
        """On the history's clock, had the queue taken it in at once."""
        clock_ms = self.invoke.value.get("clock_ms", 0)
        zero_ms = self.invoke.time / NS_PER_MS - clock_ms
        return (zero_ms + due_ms for due_ms in self.schedule.dues_ms(clock_ms))


def delayed_sends(history: Sequence[Event]) -> Iterator[DelayedSend]:
    """Those that did not fail."""
    running: dict[int | str, Event] = {}
    for event in history:
        if event.f != "send" or not isinstance(event.value, dict):
            continue
        if event.type == "invoke" and "delay_ms" in event.value:
            running[event.process] = event
        elif (invoke := running.pop(event.process, None)) and event.type != "fail":
            yield DelayedSend(invoke, event, msgspec.convert(event.value, Schedule))


def trace_messages(recording: Recording) -> list[MessageTrace]:
    """One for each turn that came or should have. Of too many, those furthest from on time."""
    if not (sends := list(delayed_sends(recording.history))):
        return []
    hops = _hops_by_turn(recording)
    end_ms = recording.history[-1].time / NS_PER_MS
    traces = []
    for send in sends:
        id, recurs = send.invoke.value["id"], send.schedule.recurs
        answer = "accepted" if send.completion.type == "ok" else "no answer to the send"
        sending = [_hop(recording, send.invoke, "sent"), _hop(recording, send.completion, answer)]
        unnumbered = hops[id, None]
        arrivals = [hop for hop in unnumbered if _is_arrival(hop)]
        for number, due_ms in enumerate(send.dues_ms(), 1):
            after = (hops[id, number] or arrivals[number - 1 : number]) if recurs else unnumbered
            came = next(filter(_is_arrival, after), None)
            if came or (send.completion.type == "ok" and due_ms < end_ms):
                trace = MessageTrace(
                    message=f"{id}, turn {number}" if recurs else str(id),
                    due_ms=round(due_ms, 3),
                    lateness_ms=round(came.time_ms - due_ms, 3) if came else None,
                    hops=sorted([*sending, *after], key=attrgetter("time_ms"))[:_MAX_HOPS],
                )
                traces.append(trace)
    return sorted(sorted(traces, key=_punctuality)[:MAX_TRACES], key=lambda trace: trace.due_ms)


def _hops_by_turn(recording: Recording) -> defaultdict[_Turn, list[Hop]]:
    hops: defaultdict[_Turn, list[Hop]] = defaultdict(list)
    for event in recording.history:
        if what := _HOPS.get((event.f, event.type)):
            for value in event.value if event.f == "drain" else [event.value]:
                hops[_turn_in(value)].append(_hop(recording, event, what))
    return hops


def _hop(recording: Recording, event: Event, what: str) -> Hop:
    time_ms = round(event.time / NS_PER_MS, 3)
    return Hop(time_ms=time_ms, lane=recording.lanes[event.process], what=what)


def _turn_in(value: Any) -> _Turn:
    return (value["id"], value.get("turn")) if isinstance(value, dict) else (value, None)


def _is_arrival(hop: Hop) -> bool:
    return hop.what in ("received", "drained")


def _punctuality(trace: MessageTrace) -> tuple[bool, bool, float]:
    lateness_ms = trace.lateness_ms
    return lateness_ms is not None, (lateness_ms or 0) >= 0, -abs(lateness_ms or 0)
