"""What a chaos history says happened: operations from call to return, faults and elections."""

from collections import defaultdict
from dataclasses import dataclass, field

import msgspec

from redquake_core.chaos import Evidence
from redquake_core.history import EFFECT, ELECTED, NEMESIS, EventType


class Entry(msgspec.Struct, gc=False):
    """An `Event` whose value stays undecoded, as only a few of a million are ever shown."""

    index: int
    time: int
    process: int | str
    type: EventType
    f: str
    value: msgspec.Raw
    error: str | None = None


class _NemesisValue(msgspec.Struct):
    phase: str = ""
    hosts: list[str] = []
    host: str = ""


@dataclass
class Stretch:
    """A fault, or a node's time as primary or leader."""

    kind: str
    hosts: list[str]
    start: Entry
    end: Entry | None = None


@dataclass
class Activity:
    last: Entry
    operations: list[tuple[Entry, Entry]] = field(default_factory=list)  # in order of completion
    faults: list[Stretch] = field(default_factory=list)  # one with no end is a single blow
    terms: list[Stretch] = field(default_factory=list)
    effects: list[Entry] = field(default_factory=list)  # what users' code recorded

    @property
    def elections(self) -> list[Entry]:
        """Those that ended another's term."""
        return [term.end for term in self.terms if term.end]


def read_activity(history: bytes, evidence: Evidence) -> Activity | None:
    """None if there is nothing to draw. Raises `msgspec.DecodeError` if it is no history."""
    entries = msgspec.json.Decoder(Entry).decode_lines(history)
    if not entries:
        return None
    activity = Activity(entries[-1])
    running: dict[int | str, Entry] = {}
    nemesis: list[Entry] = []
    for entry in entries:
        if entry.process == NEMESIS:
            (activity.effects if entry.f == EFFECT else nemesis).append(entry)
        elif entry.type == "invoke":
            running[entry.process] = entry
        elif invoke := running.pop(entry.process, None):
            activity.operations.append((invoke, entry))
    _add_stretches(activity, nemesis, evidence)
    return activity if activity.operations else None


def _add_stretches(activity: Activity, nemesis: list[Entry], evidence: Evidence) -> None:
    group_of = {node: number for number, nodes in enumerate(evidence.candidates) for node in nodes}
    current: dict[int | None, Stretch] = {}
    lasting: defaultdict[tuple[str, ...], list[Stretch]] = defaultdict(list)
    for entry in nemesis:
        if not bytes(entry.value).startswith(b"{"):
            continue
        value = msgspec.json.decode(entry.value, type=_NemesisValue)
        alike = lasting[entry.f, *value.hosts]
        if entry.f == ELECTED:
            group = group_of.get(value.host)
            if group in current:
                current[group].end = entry
            current[group] = Stretch(ELECTED, [value.host], entry)
            activity.terms.append(current[group])
        elif value.phase == "start":
            alike.append(Stretch(entry.f, value.hosts, entry))
            activity.faults.append(alike[-1])
        elif value.phase == "end" and alike:
            alike.pop(0).end = entry
