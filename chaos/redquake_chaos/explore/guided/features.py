"""What a run reached, in terms abstract enough that other runs reach the same.

Features are tuples of plain values, in an order that no process's hashing has a say in.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from heapq import merge
from operator import itemgetter

from redquake_chaos.execute.setup import Run
from redquake_core.history import ELECTED, NEMESIS, NS_PER_MS, Event
from redquake_worlds.resharding import SlotStage
from redquake_worlds.world import NodeState, Strike

Feature = tuple[Hashable, ...]  # the first item names its family
_Origin = tuple[float, str]  # the time in nanoseconds or `NO_MOMENT`, and the host concerned if any
_Seen = tuple[Feature, _Origin]

NO_MOMENT = math.inf
PEERS = "peers"  # the family of one node's changes
_MANY = 2  # more nodes than this in one state are nothing new


def features_of(run: Run) -> dict[Feature, _Origin]:
    """Each with where the run first reached it."""
    first: dict[Feature, _Origin] = {}
    for family in (_states, _patterns, _commands, _strikes, _lines):
        for feature, origin in family(run):
            first.setdefault(feature, origin)
    return first


def time_in_states(run: Run) -> Counter[Hashable]:
    """The nanoseconds that nodes spent in each, without regard to epochs and offsets."""
    recording = run.recording
    spent: Counter[Hashable] = Counter()
    end_ns = recording.history[-1].time if recording.history else 0
    until_ns: dict[str, int] = {}
    for time_ns, node, (label, _, _) in reversed(recording.states):
        spent[label] += max(until_ns.get(node, end_ns) - time_ns, 0)
        until_ns[node] = time_ns
    return spent


def is_ahead(feature: Feature) -> bool:
    """Whether it is the state of a node that no other has yet followed into its epoch."""
    return feature[0] == PEERS and feature[-1] == 0


def _states(run: Run) -> Iterator[_Seen]:
    """The system's, at three levels of detail. Which node is in which state does not count."""
    recording = run.recording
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
            origin = time_ns, node
            yield ("roles", _counted(each[:3] for each in relative)), origin
            yield ("offsets", _counted(relative)), origin
            if node:
                yield from ((each, origin) for each in _peers(node, nodes, groups))


def _peers(node: str, nodes: dict[str, NodeState], groups: dict[str, str]) -> Iterator[Feature]:
    """A node's new state, beside each state that others are in within the same epoch."""
    label, epoch, _ = nodes[node]
    peers = [each for name, each in nodes.items() if name != node and groups[name] == groups[node]]
    if peers and all(each[1] < epoch for each in peers):
        yield PEERS, len(nodes), label, label, 0
    others = Counter(each[0] for each in peers if each[1] == epoch)
    for other, count in others.items():
        yield PEERS, len(nodes), label, other, min(count, _MANY)


def _counted(states: Iterable[Hashable]) -> frozenset[tuple[Hashable, int]]:
    return frozenset((state, min(count, _MANY)) for state, count in Counter(states).items())


def _patterns(run: Run) -> Iterator[_Seen]:
    """How an operation ended, after how the last one of its kind did, and after what else."""
    recording = run.recording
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
                yield ("history", news, last), (event.time, "")
        elif event.type == "invoke":
            invoked[event.process] = event.index
        else:
            lane = recording.lanes.get(event.process)
            ending, origin = (event.f, event.type), (event.time, lane or "")
            is_overtaken = event.index > invoked.pop(event.process, event.index) + 1
            yield ("history", ending, last, lane == last_lane, is_overtaken), origin
            yield ("history", ending, own_last.get(lane), news), origin
            last = own_last[lane] = ending
            last_lane = lane


def _commands(run: Run) -> Iterator[_Seen]:
    """Each that a host sent after each other, which shows paths such as retries and recovery."""
    recording, settings = run.recording, run.story.settings
    running: dict[str | None, str] = {}
    last: dict[str, str] = {}
    first: dict[Feature, _Origin] = {}
    position = 0
    sent = zip(recording.commands, recording.command_details, strict=True)
    for (index, sender, _, name), (time_ns, _) in sent:
        for event in recording.history[position:index]:
            running[recording.lanes.get(event.process)] = event.f * (event.type == "invoke")
        position = index
        if time_ns:
            first.setdefault((running.get(sender), last.get(sender), name), (time_ns, sender))
            last[sender] = name
    for (operation, *pair), origin in first.items():
        if operation:  # what a fault does to it depends on the lease and the timeout
            yield ("operations", operation, pair[1], settings), origin
        yield ("commands", operation, *pair), origin


def _strikes(run: Run) -> Iterator[_Seen]:
    """Where each fault struck, what succeeded while it lasted, and how its client fared."""
    recording = run.recording
    began = {event.index: strike for strike, event in recording.began.items()}
    ended = {event.index: strike for strike, event in recording.ended.items()}
    running: dict[str | None, str] = {}
    endings: dict[str | None, Event] = {}
    struck: dict[Strike, tuple[str, Feature]] = {}
    for event in recording.history:
        if strike := began.get(event.index):
            fault = strike.fault
            host = strike.sender or fault.host
            when = fault.trigger and fault.trigger.when
            where = running.get(host), strike.command, when, fault.host == strike.sender
            struck[strike] = host, (fault.kind, running.get(host), when)
            yield ("faults", fault.kind, *where, fault.host in strike.leaders), (event.time, host)
        elif (strike := ended.get(event.index)) and strike in struck:
            host, how = struck.pop(strike)
            ending = endings.get(host)
            if ending and ending.index > recording.began[strike].index:
                yield ("outlasted", *how, ending.f, ending.type), (event.time, host)
        elif event.process != NEMESIS:
            lane = recording.lanes.get(event.process)
            running[lane] = event.f * (event.type == "invoke")
            if event.type != "invoke":
                endings[lane] = event
            if event.type == "ok":
                for each in filter(recording.ended.__contains__, struck):
                    how = each.fault.kind, each.fault.host in each.leaders
                    yield ("meanwhile", *how, event.f), (event.time + NS_PER_MS, lane or "")


def _lines(run: Run) -> Iterator[_Seen]:
    return ((("lines", line), (NO_MOMENT, "")) for line in sorted(run.recording.lines))
