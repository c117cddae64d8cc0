"""Makes a story that goes as another did up to a moment, or nearly, and then goes its own way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from dataclasses import replace as replace_field
from random import Random
from typing import Literal

from msgspec.structs import replace

from redquake_chaos.execute.schedule import Timed, timed, with_gaps
from redquake_chaos.explore.guided.moments import Moment, ended_by
from redquake_chaos.explore.random_faults import FAULTS, FaultChooser
from redquake_chaos.explore.random_stories import load
from redquake_chaos.explore.rescaling import rescaled
from redquake_core.chaos import ChaosStory
from redquake_core.steps import (
    DISK_SYNC,
    Burst,
    ClientCrash,
    ConnectionFault,
    Crash,
    Fault,
    GracefulStop,
    LastingFault,
    NodeFault,
    Operation,
    Partition,
    Pause,
    PowerLoss,
    Reshard,
    Step,
    Trigger,
)

_When = Literal["before", "after"]

_WHENS: tuple[_When, ...] = ("before", "after")
_FAULTS_AT_ONCE = (1, 1, 2, 2, 3)
_FAULTS_KEPT = (1, 2, 3, 5)
_FIRST_AIMS = ("own command",) * 5 + ("command", "host", "anywhere")
_AIMS = ("command", "command", "command", "host", "host", "anywhere")
_RESTARTS: dict[str, type[Crash | PowerLoss]] = {"crash": Crash, "power-loss": PowerLoss}
_HOLDS: dict[str, type[Pause | Partition]] = {"pause": Pause, "partition": Partition}
_BRIEF_MS = (1, 10, 10, *range(25, 250, 25))  # it comes back at any phase of the others' timers
_HELD_MS = (300, 500, 700, 1500)
_START_MS = 10
_SLOW_START_MS = 220  # a little longer than nodes wait to repeat a request
_LATER_MS = (0, 0, 0, 1, 10, 100)
_SOON_MS = (0, 5, 20, 100, 300)
_LONGEST_MS = 6000
_LOAD_COUNTS = (3, 6, 15, 30)
_LOAD_LASTS_MS = (100, 1000, 3000)
_PAST_A_LIMIT = (1.05, 1.3, 2)
_AROUND_A_LIMIT = (0.5, 0.9, *_PAST_A_LIMIT)


@dataclass(frozen=True)
class Mutator:
    random: Random
    choose: FaultChooser
    kinds: tuple[str, ...]  # of fault
    moment: Moment

    def strike(self) -> ChaosStory:
        """More faults at the moment. The rest of the story follows, or else only some load."""
        pick, moment = self.random.choice, self.moment
        count = pick(_FAULTS_AT_ONCE) if self.kinds else 0
        keeps_the_rest = bool(moment.after) and pick((True, False, False))
        choose = replace_field(self.choose, durations_ms=self._durations_ms(keeps_the_rest))
        faults = [
            self._aimed(FAULTS[pick(self.kinds)](choose), pick(_AIMS if turn else _FIRST_AIMS))
            for turn in range(count)
        ]
        if keeps_the_rest:
            return self._story([*moment.before, *faults, *moment.after])
        return self._story([*self._until_the_moment(), *faults, *self._load_through(faults)])

    def hold_back(self) -> ChaosStory:
        """A node is held up before it can tell of its new state, so that others overtake it.

        All other faults end, or too few might be left to do so.
        """
        position, hold = self.moment.own_command, self._one_of(_HOLDS, _HELD_MS)
        if position is None or hold is None:
            return self.strike()
        faults = self._at_command(position, "before", replace(hold, host=self.moment.host))
        steps = self._healed(after_ms=2) if self._tests_nodes else self._until_the_moment()
        return self._story([*steps, *faults, *self._load_after(faults)])

    def restart(self) -> ChaosStory:
        """A node restarts once it has told of its new state, which it may then have forgotten.

        Whoever it told is held up and all other faults end, so that the rest meet it first.
        """
        moment, position = self.moment, self.moment.own_command
        # One that is only cut off would time out meanwhile, and forget what it was waiting for.
        can_pause = "pause" in self.kinds and self.choose.pauses_nodes
        holds = {"pause": Pause} if can_pause else _HOLDS
        restart, hold = self._one_of(_RESTARTS, _BRIEF_MS), self._one_of(holds, _HELD_MS[1:])
        if position is None or restart is None:
            return self.strike()
        struck = [replace(hold, host=moment.ahead[position][1])] if hold else []
        # The message that tells of the change may follow a handshake, or an earlier reply.
        last = moment.last_in_a_row(position) if self._tests_nodes else position
        faults = self._at_command(position, "after", *struck)
        faults += self._at_command(last, "after", replace(restart, host=moment.host))
        if self._tests_nodes and can_pause:
            # It is slow to start, so what the rest repeat meanwhile is there before it speaks.
            slow = Pause(host=moment.host, duration_ms=self.choose.duration_ms([_SLOW_START_MS]))
            faults.append((moment.at_ms + restart.duration_ms + _START_MS, slow))
        steps = self._healed(after_ms=self.random.choice((0, restart.duration_ms)) + 2)
        return self._story([*steps, *faults, *self._load_after(faults)])

    def recover(self) -> ChaosStory:
        """Soon after the moment nodes restart, which shows what it left on their disks."""
        pick, restart = self.random.choice, self._one_of(_RESTARTS, _BRIEF_MS[:3])
        if restart is None:
            return self.strike()
        host, *also = pick((self.choose.nodes(), self.choose.targets.system.roles))
        trigger = pick((None, None, Trigger(command=DISK_SYNC, skip=pick((0, 0, 1)))))
        restart = replace(restart, host=host, also=tuple(also), trigger=trigger)
        at_ms = self.moment.at_ms + 2 + pick(_SOON_MS)
        scenario = self.choose.scenario
        steps = [each for each in timed(self.moment.story.steps) if each[0] <= at_ms]
        steps = ended_by(at_ms, steps, scenario.clients, scenario.workload.operations)
        after = load(self.random, pick(_LOAD_COUNTS[1:3]), pick(_LOAD_LASTS_MS[:2]))
        return self._story([*steps, (at_ms, restart), (at_ms + 1, self._scaled(after))])

    def heal(self) -> ChaosStory:
        """All faults end at the moment."""
        if not self.moment.lasting_ms:
            return self.strike()
        return self._story([*self._healed(after_ms=2), self._load()])

    def go_on(self) -> ChaosStory:
        """The faults so far meet other operations from the moment on."""
        lasting = [step for _, step in self.moment.before if isinstance(step, LastingFault)]
        faults: list[Timed] = [(self.moment.at_ms, step) for step in lasting[-1:]]
        return self._story([*self._until_the_moment(), *self._load_through(faults)])

    def all_at_once(self) -> ChaosStory:
        """Every client starts an operation at the moment."""
        scenario, moment = self.choose.scenario, self.moment
        operations = [self.random.choice(scenario.workload.operations)]
        operations = self.random.choice((operations, [*scenario.workload.operations]))
        starts = [
            (moment.at_ms, Operation(client=client, do=self.random.choice(operations)))
            for client in range(scenario.clients)
        ]
        return self._story([*self._until_the_moment(), *starts, self._load()])

    def retime(self) -> ChaosStory:
        """One of the last faults before the moment ends on either side of a lease or a timeout."""
        steps, settings = self.moment.before, self.moment.story.settings
        lasting = [
            (at, step) for at, (_, step) in enumerate(steps) if isinstance(step, LastingFault)
        ]
        if not lasting:
            return self.strike()
        position, fault = self.random.choice(lasting[-3:])
        limits_ms = settings.lease_ms, min(settings.timeout_ms, settings.lease_ms)
        menu = [round(each_ms * factor) for each_ms in limits_ms for factor in _AROUND_A_LIMIT]
        fault = replace(fault, duration_ms=self.choose.duration_ms(menu))
        steps[position] = steps[position][0], self._scaled(fault)
        return self._story([*steps, *self.moment.after, self._load()])

    def splice(self, other: Moment) -> ChaosStory:
        """It goes on as another story did from a moment of its own."""
        shift_ms = self.moment.at_ms - other.at_ms
        if other.story.settings.nodes != self.moment.story.settings.nodes:
            return self.strike()
        rest = [(at_ms + shift_ms, step) for at_ms, step in other.after]
        return self._story([*self._until_the_moment(), *rest, self._load()])

    def thin(self) -> ChaosStory:
        """Only the last few faults, which may well reach the same state at less cost."""
        faults = [each for each in self.moment.before if isinstance(each[1], Fault | Reshard)]
        faults = faults[-self.random.choice(_FAULTS_KEPT) :]
        steps = [*faults, self._load()]
        return self._story([(at_ms - steps[0][0], step) for at_ms, step in steps])

    def reseed(self) -> ChaosStory:
        """The same faults meet other operations and latencies."""
        story, new_seed = self.moment.story, self.random.getrandbits
        steps = [
            (at_ms, replace(step, seed=new_seed(32)) if isinstance(step, Burst) else step)
            for at_ms, step in timed(story.steps)
        ]
        return replace(self._story(steps), seed=new_seed(32))

    @property
    def _tests_nodes(self) -> bool:
        """A search of a user's code looks for that code's bugs, and spends less on the nodes'."""
        return not self.choose.scenario.is_users_code

    def _durations_ms(self, keeps_the_rest: bool) -> list[int]:
        """Faults end just after a limit, or after what comes next, or else at the usual times."""
        if self.choose.scenario.lease_ms is not None:
            return []  # the usual ones get scaled to its lease
        settings = self.moment.story.settings
        limits_ms = settings.lease_ms, min(settings.timeout_ms, settings.lease_ms)
        ends_ms = [round(each_ms * factor) for each_ms in limits_ms for factor in _PAST_A_LIMIT]
        if keeps_the_rest:
            ends_ms = [min(each_ms + 2, _LONGEST_MS) for each_ms in self.moment.later_ms]
        return self.random.choice(([], ends_ms))

    def _aimed(self, fault: Fault | Reshard, aim: str) -> Timed:
        pick, moment = self.random.choice, self.moment
        if isinstance(fault, Reshard) or aim == "anywhere":
            return moment.at_ms, self._scaled(fault)
        hosts = self._hosts_for(fault)
        points = [
            (position, host)
            for position, command in enumerate(moment.ahead)
            for host in command[:2]
            if host in hosts
        ]
        own = [each for each in points if each[1] == moment.ahead[each[0]][0] == moment.host]
        if aim == "own command" and own:
            points = own[: pick((1, 1, 2))]
        if points and (aim != "host" or isinstance(fault, ConnectionFault)):
            position, host = points[min(self.random.randrange(len(points)) for _ in range(2))]
            trigger = self._trigger(position, host, pick(_WHENS))
            fault = replace(fault, host=host, also=(), trigger=trigger)
            return moment.at_ms, self._scaled(fault)
        if not isinstance(fault, ConnectionFault):
            fault = replace(fault, trigger=None)
        return moment.at_ms + 1 + pick(_LATER_MS), self._scaled(fault)

    def _one_of(
        self, types: Mapping[str, type[Pause | Partition | Crash | PowerLoss]], menu: Sequence[int]
    ) -> LastingFault | None:
        """A fault that has yet to get its host. None if the scenario allows none of these."""
        allowed = [types[kind] for kind in self.kinds if kind in types]
        if not allowed:
            return None
        return self.random.choice(allowed)(host="", duration_ms=self.choose.duration_ms(menu))

    def _at_command(self, position: int, when: _When, *faults: Fault) -> list[Timed]:
        return [
            (self.moment.at_ms, replace(fault, trigger=self._trigger(position, fault.host, when)))
            for fault in faults
            if fault.host in self._hosts_for(fault)
        ]

    def _healed(self, after_ms: int) -> list[Timed]:
        lasting_ms = self.moment.lasting_ms
        return [
            (at_ms, replace(step, duration_ms=min(step.duration_ms, lasting_ms[step] + after_ms)))
            if isinstance(step, LastingFault) and step in lasting_ms
            else (at_ms, step)
            for at_ms, step in self._until_the_moment()
        ]

    def _hosts_for(self, fault: Fault) -> list[str]:
        clients, nodes = [*self.choose.hosts_like(fault)], [*self.choose.targets.system.names]
        if isinstance(fault, NodeFault):
            return nodes
        spares_nodes = (
            isinstance(fault, ClientCrash | GracefulStop)
            or (isinstance(fault, Pause) and not self.choose.pauses_nodes)
            or (isinstance(fault, ConnectionFault) and self.choose.scenario.client_links_only)
        )
        if isinstance(fault, Partition) and fault.peers:
            return nodes
        return clients if spares_nodes else clients + nodes

    def _trigger(self, position: int, host: str, when: _When) -> Trigger:
        sender, receiver, name = self.moment.ahead[position]
        alike = (sender, receiver, name), (receiver, sender, name)
        skip = sum(each in alike for each in (*self.moment.passed, *self.moment.ahead[:position]))
        peer = receiver if host == sender else sender
        return Trigger(when=when, command=name, skip=skip, peer=peer)

    def _until_the_moment(self) -> list[Timed]:
        scenario, moment = self.choose.scenario, self.moment
        return ended_by(moment.at_ms, moment.before, scenario.clients, scenario.workload.operations)

    def _load(self) -> Timed:
        pick = self.random.choice
        burst = load(self.random, pick(_LOAD_COUNTS), pick(_LOAD_LASTS_MS))
        return self.moment.at_ms + 1 + pick(_LATER_MS), self._scaled(burst)

    def _load_through(self, faults: list[Timed]) -> list[Timed]:
        """Clients work while the first fault lasts, and on after it."""
        if not faults or not isinstance(faults[0][1], LastingFault):
            return [self._load()]
        (at_ms, fault), pick = faults[0], self.random.choice
        assert isinstance(fault, LastingFault)
        during = load(self.random, pick(_LOAD_COUNTS), fault.duration_ms)
        after = self._scaled(load(self.random, pick(_LOAD_COUNTS[:3]), pick(_LOAD_LASTS_MS[:2])))
        return [(at_ms + 1, during), (at_ms + fault.duration_ms + 2, after)]

    def _load_after(self, faults: list[Timed]) -> list[Timed]:
        """Only a few operations, as it is the nodes that are being tried."""
        ends_ms = [at + each.duration_ms for at, each in faults if isinstance(each, LastingFault)]
        burst = load(self.random, self.random.choice(_LOAD_COUNTS[:2]), _LOAD_LASTS_MS[0])
        return [(max(ends_ms, default=self.moment.at_ms) + 2, burst)]

    def _scaled(self, step: Step) -> Step:
        return rescaled(step, self.moment.story.settings.lease_ms, self.choose.scenario.lease_ms)

    def _story(self, steps: list[Timed]) -> ChaosStory:
        return replace(self.moment.story, steps=with_gaps(steps))
