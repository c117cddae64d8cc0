"""What a run reached, in terms abstract enough that other runs reach the same.

Features are tuples of plain values, in an order that no process's hashing has a say in.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from heapq import merge
from operator import itemgetter

from redquake_chaos.recording import Recording
from redquake_core.history import ELECTED, NEMESIS
from redquake_worlds.resharding import SlotStage
from redquake_worlds.world import NodeState, Strike

Feature = tuple[Hashable, ...]  # the first item names its family
_Seen = tuple[Feature, float]  # with the time in nanoseconds, or `NO_MOMENT`

NO_MOMENT = math.inf
_MANY = 2  # more nodes than this in one state are nothing new


def features_of(recording: Recording) -> dict[Feature, float]:
    """Each with the time at which the run first reached it."""
    first: dict[Feature, float] = {}
    for family in (_states, _patterns, _commands, _strikes, _lines):
        for feature, time_ns in family(recording):
            first.setdefault(feature, time_ns)
    return first


def _states(recording: Recording) -> Iterator[_Seen]:
    """The system's, at three levels of detail. Which node is in which state does not count."""
    system, history = recording.system, recording.history
    groups = {
        node.name: (role.candidates[0] if (role := system.elected_role_of(node.name)) else "")
        + node.program
        for node in system.nodes
    }
    strikes = [*recording.began.items(), *recording.ended.items()]
    lasting = sorted(
        ((event.time, "", strike) for strike, event in strikes if strike in recording.ended),
        key=itemgetter(0),
    )
    nodes: dict[str, NodeState] = {}
    active: list[Strike] = []
    struck: dict[str, str] = {}
    known = set()
    end_ns = history[-1].time if history else 0
    changes: Iterable[tuple[int, str, NodeState | Strike]]
    changes = merge(recording.states, lasting, key=itemgetter(0))
    for time_ns, node, change in changes:
        if isinstance(change, Strike):
            active.remove(change) if change in active else active.append(change)
            struck = {host: each.fault.kind for each in active for host in each.fault.hosts}
        else:
            nodes[node] = change
        if not 0 < time_ns <= end_ns:
            continue
        newest: dict[str, tuple[int, int]] = {}
        for name, (_, epoch, offset) in nodes.items():
            most_epoch, most_offset = newest.get(groups[name], (0, 0))
            newest[groups[name]] = max(epoch, most_epoch), max(offset, most_offset)
        relative = tuple(
            (label, epoch < most[0], name in struck, struck.get(name, ""), offset < most[1])
            for name, (label, epoch, offset) in nodes.items()
            for most in [newest[groups[name]]]
        )
        if relative not in known:
            known.add(relative)
            for family, detail in (("roles", 2), ("struck roles", 3), ("offsets", 5)):
                counts = Counter(each[:detail] for each in relative)
                shape = frozenset((each, min(count, _MANY)) for each, count in counts.items())
                yield (family, shape), time_ns


def _patterns(recording: Recording) -> Iterator[_Seen]:
    """How an operation ended, after how the last one of its kind did, and after what else."""
    last: Feature = ()
    last_lane = None
    own_last: dict[str | None, Feature] = {}
    invoked: dict[int | str, int] = {}
    news = ""
    stages = {
        event.index: milestone.stage
        if isinstance(milestone, SlotStage)
        else type(milestone).__name__
        for event, milestone in recording.milestones
    }
    for event in recording.history:
        if event.process == NEMESIS:
            phase = event.value.get("phase", "") if isinstance(event.value, dict) else ""
            news = stages.get(event.index) or f"{event.f} {phase}"
            if event.f == ELECTED or event.index in stages:
                yield ("history", news, last), event.time
        elif event.type == "invoke":
            invoked[event.process] = event.index
        else:
            lane = recording.lanes.get(event.process)
            ending = event.f, event.type
            is_overtaken = event.index > invoked.pop(event.process, event.index) + 1
            yield ("history", ending, last, lane == last_lane, is_overtaken), event.time
            yield ("history", ending, own_last.get(lane), news), event.time
            last = own_last[lane] = ending
            last_lane = lane


def _commands(recording: Recording) -> Iterator[_Seen]:
    """Each that a host sent after each other, which shows paths such as retries and recovery."""
    last: dict[str, str] = {}
    pairs: dict[tuple[str | None, str], int] = {}
    sent = zip(recording.commands, recording.command_details, strict=True)
    for (_, sender, _, name), (time_ns, _) in sent:
        if time_ns:
            pairs.setdefault((last.get(sender), name), time_ns)
            last[sender] = name
    return ((("commands", *pair), time_ns) for pair, time_ns in pairs.items())


def _strikes(recording: Recording) -> Iterator[_Seen]:
    for strike, event in recording.began.items():
        fault = strike.fault
        when = fault.trigger and fault.trigger.when
        whom = fault.host == strike.sender, fault.host in strike.leaders
        yield ("faults", fault.kind, strike.command, when, *whom), event.time


def _lines(recording: Recording) -> Iterator[_Seen]:
    return ((("lines", line), NO_MOMENT) for line in sorted(recording.lines))
