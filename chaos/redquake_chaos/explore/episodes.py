"""Random stories in which a few faults follow closely on each other.

Many bugs need a state that one fault leaves behind, and a second fault before that is mended. And
a story costs what its operations do, so those come only where a fault begins or ends.
"""

from dataclasses import dataclass, field
from dataclasses import replace as replace_field
from random import Random

from msgspec.structs import replace

from redquake_chaos.execute.schedule import Timed, with_gaps
from redquake_chaos.explore.mixes import Mix
from redquake_chaos.explore.random_faults import DIRECTIONS, FAULTS, FaultChooser
from redquake_core.chaos import Settings
from redquake_core.steps import (
    DISK_SYNC,
    EVERY_NODE,
    ClientCrash,
    ConnectionFault,
    Crash,
    Fault,
    LastingFault,
    Operation,
    Partition,
    Pause,
    PowerLoss,
    Reshard,
    Step,
    Trigger,
    client_name,
    is_shared_call,
)

_EPISODES = (1, 2, 3, 4, 5)
_FAULTS_AN_EPISODE = (1, 2, 2, 3, 4)
_FOLLOW_UPS = ("again", "restart", "any")
_RESTARTS = ("crash", "power-loss")
_BRIEF_MS = (1, 10, 10, 30, 100)
_SOON_MS = (1, 1, 5, 20, 50, 150, 400)
_ELECTIONS_MS = (1500, 2100, 3000)
_AROUND_A_LIMIT = (0.3, 0.6, 0.9, 1.1, 1.3, 2)
_OPERATIONS_AT_ONCE = (2, 3, 4, 6)
_SPACINGS_MS = (0, 1, 3, 10)
_SKIPS = (0, 0, 1, 1, 2, 3)
_STAGES_MS = (0, 0, 3, 10, 30)
_STAGES_A_MOVE = 5
_OPERATIONS_IN_A_MOVE = (8, 15)


def in_episodes(
    random: Random, choose: FaultChooser, kinds: tuple[str, ...], settings: Settings, mix: Mix
) -> list[Step]:
    drawing = _Drawing(random, choose, kinds, settings, mix)
    for _ in range(random.choice(_EPISODES)):
        drawing.add_episode()
    drawing.add_load(drawing.now_ms, lasting_ms=settings.lease_ms)
    return [*with_gaps(drawing.steps)]


@dataclass
class _Drawing:
    random: Random
    choose: FaultChooser
    kinds: tuple[str, ...]
    settings: Settings
    mix: Mix
    steps: list[Timed] = field(default_factory=list)
    now_ms: int = 0

    def add_episode(self) -> None:
        pick, lease_ms = self.random.choice, self.settings.lease_ms
        # What these operations took or began is still fresh, or else about to run out.
        self.now_ms = self.add_load(self.now_ms) + pick((1, 10, 50, lease_ms * 3 // 4))
        fault = None
        over_ms = self.now_ms
        for _ in range(pick(_FAULTS_AN_EPISODE) if self.kinds else 0):
            fault = self._after(fault) if fault else self._first()
            lasts_ms = _length_ms(fault)
            self.steps.append((self.now_ms, fault))
            self._add_load_around(fault, lasts_ms)
            over_ms = max(over_ms, self.now_ms + lasts_ms)
            self.now_ms += pick((0, lasts_ms // 2, *[lasts_ms + pick(_SOON_MS)] * 4))
        self.now_ms = over_ms + pick(_SOON_MS)

    def add_load(self, at_ms: int, count: int = 0, lasting_ms: int | None = None) -> int:
        """Give the time of the last operation."""
        pick = self.random.choice
        count = count or pick(_OPERATIONS_AT_ONCE)
        if lasting_ms is None:
            lasting_ms = count * pick(_SPACINGS_MS)
        for _ in range(count):
            client = self.random.randrange(self.settings.clients)
            self._add_operation(at_ms + self.random.randint(0, lasting_ms), client)
        return at_ms + lasting_ms

    def _add_operation(self, at_ms: int, client: int) -> None:
        do = self.random.choice(self.mix.operations)
        self.steps.append((at_ms, Operation(client=client, do=do)))

    def _add_load_around(self, fault: Fault | Reshard, lasts_ms: int) -> None:
        if isinstance(fault, Reshard):
            self.add_load(self.now_ms, self.random.choice(_OPERATIONS_IN_A_MOVE), lasts_ms)
            return
        for client in range(self.settings.clients):  # so that its trigger comes at once
            if fault.trigger and client_name(client) in (fault.host, fault.trigger.peer):
                for _ in range(1 + fault.trigger.skip // 2):
                    self._add_operation(self.now_ms, client)
        is_long = lasts_ms > _BRIEF_MS[-1]
        if is_long or fault.trigger or not isinstance(fault, Crash | PowerLoss):
            self.add_load(self.now_ms)
        if is_long and self.random.choice((True, False)):
            self.add_load(self.now_ms + lasts_ms * 9 // 10)
        if lasts_ms:
            self.add_load(self.now_ms + lasts_ms + 1)

    def _first(self) -> Fault | Reshard:
        """Where there is a leader, half stall it: for less than an election takes, or for more.

        A node that is the only one of its program holds up every client too, and shares that half.
        """
        pick, system = self.random.choice, self.choose.targets.system
        stalls: list[str] = [
            each for each in ("partition", "partition", "crash") if each in self.kinds
        ]
        stalls += ["pause"] * ("pause" in self.kinds and self.choose.pauses_nodes)
        if not (system.elected_roles and stalls and pick((True, False))):
            return self._any(pick(self.kinds))
        alone = [(node.name,) for node in system.nodes if len(system.running(node.program)) == 1]
        host, *others = pick([*(each.roles for each in system.elected_roles), *alone])
        duration_ms = self.choose.duration_ms(pick((self._around_a_limit_ms(), _ELECTIONS_MS)))
        if (kind := pick(stalls)) != "partition":
            return (Pause if kind == "pause" else Crash)(host=host, duration_ms=duration_ms)
        also = (pick(others),) if len(others) > 1 and pick((True, False, False)) else ()
        peers = (EVERY_NODE,) if others else ()  # a leader keeps its clients
        cut = Partition(host=host, also=also, peers=peers, duration_ms=duration_ms)
        return replace(cut, direction=pick(DIRECTIONS))

    def _after(self, last: Fault | Reshard) -> Fault | Reshard:
        """The same again strikes its recovery, and a restart shows what it left on the disks."""
        pick, follow_up = self.random.choice, self.random.choice(_FOLLOW_UPS)
        if follow_up == "again" and not isinstance(last, ClientCrash):
            return replace(last, shard=None) if isinstance(last, Reshard) else last
        if follow_up == "restart" and (kinds := [k for k in _RESTARTS if k in self.kinds]):
            fault = FAULTS[pick(kinds)](replace_field(self.choose, durations_ms=_BRIEF_MS))
            assert isinstance(fault, Crash | PowerLoss)
            host, *also = pick((fault.hosts, self.choose.targets.system.roles))
            trigger = fault.trigger if _is_at_a_sync(fault) else None
            return replace(fault, host=host, also=tuple(also), trigger=trigger)
        return self._any(pick(self.kinds), beside_ms=_length_ms(last))

    def _any(self, kind: str, beside_ms: int = 0) -> Fault | Reshard:
        pick = self.random.choice
        crashes = sum(isinstance(step, ClientCrash) for _, step in self.steps)
        if kind == "client-crash" and crashes + 2 >= self.settings.clients:  # few would be left
            kind = pick(self.kinds)
        around_ms = self._around_a_limit_ms(beside_ms)
        menus = [(), around_ms, *([_BRIEF_MS] * 2 if kind in _RESTARTS else [around_ms])]
        fault = FAULTS[kind](replace_field(self.choose, durations_ms=pick(menus)))
        if isinstance(fault, Reshard):
            return replace(fault, stage_ms=pick(_STAGES_MS))
        if (trigger := fault.trigger) is None or _is_at_a_sync(fault):
            return fault
        if is_shared_call(trigger.command or "") or pick((True, False, False)):
            return fault
        if isinstance(fault, ConnectionFault) and trigger.peer:
            return replace(fault, trigger=replace(trigger, peer=None, skip=0))
        return replace(fault, trigger=Trigger(when=trigger.when, skip=pick(_SKIPS)))

    def _around_a_limit_ms(self, beside_ms: int = 0) -> list[int]:
        """Durations on both sides of the lease, the timeout, or the length of the fault before."""
        pick, settings = self.random.choice, self.settings
        limit_ms = pick((settings.lease_ms, min(settings.timeout_ms, settings.lease_ms)))
        limit_ms = pick((limit_ms, beside_ms or limit_ms))
        return [max(1, round(limit_ms * factor)) for factor in _AROUND_A_LIMIT]


def _is_at_a_sync(fault: Fault) -> bool:
    return fault.trigger is not None and fault.trigger.command == DISK_SYNC


def _length_ms(fault: Fault | Reshard) -> int:
    if isinstance(fault, Reshard):
        return (fault.stage_ms + 2) * _STAGES_A_MOVE
    return fault.duration_ms if isinstance(fault, LastingFault) else 0
