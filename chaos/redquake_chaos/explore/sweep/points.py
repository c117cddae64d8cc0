"""Lists the points of a recording at which a fault could strike.

Points with one key count once. A key holds kinds of host and not names, so symmetric clients and
nodes share it, and so do the turns of a polling loop and the repeats of an operation.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from redquake_chaos.actors.discovery import FINDING_THE_PRIMARY, GETTING_READY
from redquake_chaos.execute.setup import Run, Setup
from redquake_chaos.explore.sweep.places import (
    WAIT_NS,
    Place,
    Sent,
    places_in_background,
    places_of,
)
from redquake_chaos.scenarios.workloads.jobs import AFTER_A_JOB_NS
from redquake_checkers.jobs import is_done
from redquake_core.history import NS_PER_MS, Event
from redquake_core.steps import DISK_SYNC, OPERATOR, SHARED, Operation, client_name
from redquake_worlds.net.framing import STAGE
from redquake_worlds.resharding import Began, Ended, KeyMoved, Milestone, SlotStage
from redquake_worlds.systems import System

CLIENT = "client"
SLOW_LATENCY_US = 3000  # steps come on whole milliseconds, so only now can one meet a reply

_CONNECTING = frozenset((*GETTING_READY, *FINDING_THE_PRIMARY))
_STAGES_AHEAD = 12
_JITTER_MS = 20

# Costs say how much less likely a point is to matter than a command of a successful operation.
_COST_IF_REFUSED = 3
_COST_BEFORE_OPERATION = 1.5
_COST_IN_A_JOB = 0.25
_COST_IN_A_WORKER = 1.5
_COST_IN_A_PRODUCER = 2
_COST_IN_BACKGROUND = 3
_COST_IF_CONNECTING = 8


class Site(NamedTuple):
    """All that decides which faults can strike at a point. Nodes are named by role."""

    sender: str  # at a moment, the client that is about to act, or just has
    receiver: str | None = None
    command: str | None = None  # None is a moment, at which a fault strikes with no trigger
    involved: tuple[str, ...] = ()  # the nodes that have to do with what is going on
    stages_ahead_ms: tuple[int, ...] = ()  # how long until the midst of each later stage of a move
    awaits_reply: bool = False  # the sender's last command has run


class Point(NamedTuple):
    key: Hashable
    name: str
    site: Site
    cost: float
    at_ms: int  # on the story's clock
    step_ms: int  # where its fault's step goes
    skip: int = 0  # from that step on, for a trigger with the site's command and both its ends
    operation: str | None = None  # that is under way
    number: int = 1  # among the commands of its name in one piece of a client's work

    @property
    def label(self) -> str:
        return self.name if self.number == 1 else f"{self.name} (#{self.number})"


def kind_of(host: str, system: System) -> str:
    """Hosts of one kind are symmetric. `host` is a client, the operator or a node's role."""
    for elected_role in system.elected_roles:
        if host in elected_role.roles:
            return elected_role.title if host == elected_role.roles[0] else elected_role.others
    for node in system.nodes:
        if node.name == host:
            return "replica" if node.follows and node.program == "server" else node.program
    return OPERATOR if host == OPERATOR else CLIENT


@dataclass
class _Call:
    """One operation of a client, and the commands that it sent."""

    client: str
    invoke: Event
    do: str | None
    step_ms: int | None
    end: Event | None = None
    sent: list[Sent] = field(default_factory=list)
    path: tuple[Hashable, ...] = ()  # its distinct commands, in order

    @property
    def outcome(self) -> str:
        return self.end.type if self.end else "info"


def points_of(setup: Setup, run: Run, after_ns: int = -1) -> list[Point]:
    """Those from `after_ns` until the story's last step, each at its first occurrence."""
    if run.recording.steps_began_ns is None or not run.recording.steps_ns:
        return []
    first: dict[Hashable, Point] = {}
    for point in _Reader(setup, run, after_ns).points():
        first.setdefault(point.key, point)
    return list(first.values())


class _Reader:
    def __init__(self, setup: Setup, run: Run, after_ns: int) -> None:
        self._recording = recording = run.recording
        self._system = system = recording.system
        self._is_real_time = setup.world.real_time
        self._is_slow = run.story.latency_us >= SLOW_LATENCY_US
        self._sees_between_nodes = setup.world.sees_between_nodes
        self._schedule = setup.schedule(run.story)
        self._clients = set(setup.scenario.client_hosts(run.story.settings))
        self._steps_ms = [at_ms for at_ms, _ in self._schedule]
        self._zero_ns = recording.steps_began_ns or 0
        self._from_ns = max(after_ns, self._zero_ns)
        self._kinds = {host: kind_of(host, system) for host in (*system.roles, OPERATOR)}
        self._kinds[SHARED] = SHARED
        self._election_times = [each.time for each in recording.elections]
        self._roles = [{name: name for name in system.names}]  # at first, and after each election
        for election in recording.elections:
            elected_role = system.elected_role_of(leader := election.value["host"])
            changes = elected_role.roles_under(leader) if elected_role else {}
            self._roles.append(self._roles[-1] | changes)
        self._stage_times = [event.time for event, _ in recording.milestones]
        self._calls = self._calls_by_event()
        # The last operation may take longer than the story has steps.
        ends = (call.end.time for call in self._calls.values() if call.end and call.do)
        self._workers = setup.scenario.worker_hosts
        self._done = list(filter(is_done, recording.history)) if self._workers else []
        acknowledged = (event.time + AFTER_A_JOB_NS for event in self._done)
        self._until_ns = max([recording.steps_ns[-1], *ends, *acknowledged])
        self._call_of: dict[int, _Call] = {}  # by a command's position, like the places
        self._places: dict[int, Place] = {}
        self._place_commands()

    def points(self) -> Iterator[Point]:
        if self._is_slow:
            yield from self._replies()
            return
        yield from self._commands()
        yield from self._syncs()
        yield from self._around_operations()
        yield from self._within_jobs()
        yield from self._after_changes()

    def _calls_by_event(self) -> dict[int, _Call]:
        """Each is there twice: by the index of its invocation, and by that of its end."""
        recording = self._recording
        calls: dict[int, _Call] = {}
        running: dict[int | str, _Call] = {}
        for event in recording.history:
            if (client := recording.lanes.get(event.process)) not in self._clients:
                continue
            if event.type == "invoke":
                position = recording.steps.get(event.index)
                step_ms, step = (None, None) if position is None else self._schedule[position]
                do = step.do if isinstance(step, Operation) else None
                calls[event.index] = running[event.process] = _Call(client, event, do, step_ms)
            elif call := running.pop(event.process, None):
                call.end, calls[event.index] = event, call
        return calls

    def _place_commands(self) -> None:
        recording = self._recording
        running: defaultdict[str, list[_Call]] = defaultdict(list)
        background: defaultdict[str, list[Sent]] = defaultdict(list)
        events_read = 0
        for position, (index, sender, receiver, command) in enumerate(recording.commands):
            for passed in range(events_read, index):
                if call := self._calls.get(passed):
                    calls = running[call.client]
                    (calls.append if passed == call.invoke.index else calls.remove)(call)
            events_read = index
            if sender not in self._clients:
                continue
            if running[sender]:
                self._call_of[position] = running[sender][-1]
            if command not in _CONNECTING:
                time_ns, argument = recording.command_details[position]
                sent = running[sender][-1].sent if running[sender] else background[sender]
                sent.append(Sent(position, time_ns, receiver, command, argument))
        for index, call in self._calls.items():
            if index == call.invoke.index and call.sent and call.invoke.time <= self._until_ns:
                places = places_of(call.sent)
                call.path = places[max(places)].path
                self._places |= places
        for sent in background.values():
            self._places |= places_in_background(sent)

    def _commands(self) -> Iterator[Point]:
        recording, kinds = self._recording, self._kinds
        times: defaultdict[tuple[str, str, str], list[int]] = defaultdict(list)
        seen: set[Hashable] = set()
        for position, (_, sender, receiver, command) in enumerate(recording.commands):
            time_ns, argument = recording.command_details[position]
            is_client = sender in self._clients
            # A trigger does not mind which way a command goes.
            earlier = times[command, min(sender, receiver), max(sender, receiver)]
            earlier.append(time_ns)
            is_seen = is_client or sender == OPERATOR or self._sees_between_nodes
            if not (is_seen and self._is_in_range(time_ns)):
                continue
            roles = self._roles_at(time_ns)
            sender, receiver = roles.get(sender, sender), roles.get(receiver, receiver)
            if not (is_client or sender in kinds) or receiver not in kinds:
                continue
            call = self._call_of.get(position)
            is_worker = sender in self._workers
            who = "worker" if is_worker else kinds.get(sender, CLIENT)
            name = f"{who} sends {command} to {kinds[receiver]}"
            if receiver == SHARED:
                name = f"{CLIENT} calls {command}"
            detail: Hashable = None
            cost: float = _COST_IN_A_WORKER if is_worker else _COST_IN_BACKGROUND
            number = 1
            if is_client and command in _CONNECTING:
                cost = _COST_IF_CONNECTING
            elif is_client:
                if (place := self._places.get(position)) is None:
                    continue
                detail, number = (call and call.outcome, place), place.number
                if call:
                    name += f" in {call.invoke.f}"
                    cost = _COST_IF_REFUSED if call.outcome == "fail" else 1
                    cost *= _COST_IN_A_PRODUCER if self._workers else 1
                elif is_worker and self._has_just_got_a_job(position):
                    cost = _COST_IN_A_JOB
            elif command.startswith(STAGE):
                cost = 1
            elif sender == OPERATOR:
                detail = argument
            stage = self._stage_at(time_ns) if is_client or sender == OPERATOR else None
            key = name, detail, stage
            if key in seen:
                continue
            seen.add(key)
            step_ms = self._ms(time_ns - 1)
            if call and call.step_ms is not None:  # which holds under other timings too
                step_ms = call.step_ms
            elif self._is_real_time:  # where the command may come a little sooner next time
                step_ms = max(step_ms - _JITTER_MS, 0)
            skip = len(earlier) - 1 - bisect_left(earlier, self._ns(step_ms))
            ahead_ms = self._stages_ahead_ms(time_ns) if stage and is_client else ()
            site = Site(sender, receiver, command, (receiver,), ahead_ms)
            name += f", {stage}" if stage else ""
            at_ms, do = self._ms(time_ns), call.do if call else None
            yield Point(key, name, site, cost, at_ms, step_ms, skip, do, number)

    def _has_just_got_a_job(self, position: int) -> bool:
        """A worker's first command after a producer's may find a job that only it knows of."""
        commands = self._recording.commands
        for earlier in range(position - 1, -1, -1):
            if (sender := commands[earlier][1]) == commands[position][1]:
                break
            if sender in self._clients and sender not in self._workers:
                return True
        return False

    def _replies(self) -> Iterator[Point]:
        """The moment at which an operation's last reply is on its way."""
        for index, call in self._calls.items():
            if call.end and index == call.end.index and self._is_in_range(call.end.time):
                name, at_ms = f"as {call.end.f} is answered", self._ms(call.end.time - 1)
                site = Site(call.client, awaits_reply=True)
                key = name, call.outcome, call.path
                yield Point(key, name, site, 1, at_ms, at_ms, operation=call.do)

    def _syncs(self) -> Iterator[Point]:
        """They differ by the last command that their node was sent, and by how many came since."""
        recording = self._recording
        commands = zip(recording.commands, recording.command_details, strict=True)
        waiting = next(commands, None)
        last: dict[str, tuple[str, int]] = {}
        times: defaultdict[str, list[int]] = defaultdict(list)
        for time_ns, node in recording.syncs:
            while waiting and waiting[1][0] < time_ns:
                last[waiting[0][2]] = waiting[0][3], 0
                waiting = next(commands, None)
            command, number = last.get(node, ("nothing", 0))
            last[node] = command, number + 1
            times[node].append(time_ns)
            if self._is_in_range(time_ns):
                role, step_ms = self._roles_at(time_ns)[node], self._ms(time_ns - 1)
                skip = len(times[node]) - 1 - bisect_left(times[node], self._ns(step_ms))
                name = f"{self._kinds[role]} syncs after {command}"
                site = Site(role, None, DISK_SYNC, (role,))
                yield Point((name, number), name, site, 1.5, self._ms(time_ns), step_ms, skip)

    def _around_operations(self) -> Iterator[Point]:
        for index, call in self._calls.items():
            event = self._recording.history[index]
            if call.step_ms is None or not self._is_in_range(event.time):
                continue
            is_before = event is call.invoke
            name = f"{'before' if is_before else 'after'} {event.f}"
            at_ms = self._ms(event.time) + (not is_before)
            cost: float = _COST_IF_REFUSED if call.outcome == "fail" else 1
            nodes = (each.receiver for each in call.sent if each.receiver != SHARED)
            site = Site(call.client, involved=tuple(dict.fromkeys(nodes)))
            key = name, call.outcome, frozenset(call.path)
            cost *= _COST_BEFORE_OPERATION if is_before else 1
            yield Point(key, name, site, cost, at_ms, at_ms, operation=call.do)

    def _within_jobs(self) -> Iterator[Point]:
        """Halfway between a job's end and the last that was seen of its worker."""
        recording = self._recording
        seen_ns: defaultdict[str, list[int]] = defaultdict(lambda: [self._zero_ns])
        for command, (time_ns, _) in zip(
            recording.commands, recording.command_details, strict=True
        ):
            seen_ns[command[1]].append(time_ns)
        for turn, event in enumerate(self._done):
            if self._is_in_range(event.time):
                times_ns = seen_ns[host := event.value["host"]]
                before_ns = times_ns[max(bisect_left(times_ns, event.time) - 1, 0)]
                name, at_ms = "while a job runs", self._ms((before_ns + event.time) // 2)
                key = name, event is self._done[-1] and turn > 0  # with jobs waiting, and with none
                yield Point(key, name, Site(host), _COST_IN_A_JOB, at_ms, at_ms)

    def _after_changes(self) -> Iterator[Point]:
        """The moments after a stage of a move, an election, and the end of an earlier fault."""
        recording = self._recording
        changes: list[tuple[Event, str, tuple[str, ...]]] = []
        for event, milestone in recording.milestones:
            has_ends = isinstance(milestone, SlotStage | KeyMoved)
            ends = (event.value["source"], event.value["target"]) if has_ends else ()
            changes.append((event, _stage_after(milestone) or "after a reshard", ends))
        for event in recording.later_elections:
            changes.append((event, "after an election", (event.value["host"],)))
        for event in recording.ended.values():
            changes.append((event, f"after a {event.f}", event.value["hosts"]))
        for event, name, hosts in changes:
            if self._is_in_range(event.time):
                roles, at_ms = self._roles_at(event.time), self._ms(event.time) + 1
                nodes = tuple(roles[host] for host in hosts if host in roles)
                yield Point(name, name, Site(client_name(0), involved=nodes), 1, at_ms, at_ms)

    def _is_in_range(self, time_ns: int) -> bool:
        return self._from_ns < time_ns <= self._until_ns

    def _ms(self, time_ns: int) -> int:
        """On the story's clock, which falls behind whenever a step is late."""
        steps_ns = self._recording.steps_ns
        taken = bisect_right(steps_ns, time_ns)
        last_ms, last_ns = self._step(taken)
        at_ms = last_ms + (time_ns - last_ns) // NS_PER_MS
        return min(at_ms, self._steps_ms[taken]) if taken < len(steps_ns) else at_ms

    def _ns(self, at_ms: int) -> int:
        """When a step at that time of the story would be taken, before others of that time."""
        steps_ns = self._recording.steps_ns
        taken = bisect_left(self._steps_ms, at_ms, hi=len(steps_ns))
        if taken < len(steps_ns) and self._steps_ms[taken] == at_ms:
            return steps_ns[taken]
        last_ms, last_ns = self._step(taken)
        return last_ns + (at_ms - last_ms) * NS_PER_MS

    def _step(self, taken: int) -> tuple[int, int]:
        """The time of the last of so many steps, on the story's clock and on the world's."""
        if not taken:
            return 0, self._zero_ns
        return self._steps_ms[taken - 1], self._recording.steps_ns[taken - 1]

    def _roles_at(self, time_ns: int) -> dict[str, str]:
        return self._roles[bisect_left(self._election_times, time_ns + 1)]

    def _stage_at(self, time_ns: int) -> str | None:
        passed = bisect_left(self._stage_times, time_ns + 1)
        return _stage_after(self._recording.milestones[passed - 1][1]) if passed else None

    def _stages_ahead_ms(self, time_ns: int) -> tuple[int, ...]:
        times = self._stage_times[bisect_left(self._stage_times, time_ns + 1) :]
        lasting = ((a, b) for a, b in pairwise(times) if b - a > WAIT_NS)
        return tuple(((a + b) // 2 - time_ns) // NS_PER_MS for a, b in lasting)[:_STAGES_AHEAD]


def _stage_after(milestone: Milestone) -> str | None:
    if isinstance(milestone, SlotStage):
        return f"with a slot {milestone.stage}"
    if isinstance(milestone, KeyMoved):
        return "with a key moved"
    if isinstance(milestone, Began):
        return "as a reshard begins"
    return None if isinstance(milestone, Ended) else "late in a reshard"
