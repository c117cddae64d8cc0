"""Random stories: one list of steps, with every value from a small menu."""

from collections.abc import Mapping
from itertools import cycle, islice
from random import Random

from msgspec.structs import replace

from redquake_chaos.execute.executor import Executor
from redquake_chaos.execute.setup import Setup
from redquake_chaos.explore.dry_run import dry_run
from redquake_chaos.explore.random_faults import FAULTS, FaultChooser, FaultTargets
from redquake_chaos.explore.rescaling import rescaled
from redquake_chaos.explore.reshard_drawing import company_for
from redquake_chaos.explore.strategy import Strategy
from redquake_core.chaos import ChaosStory, Settings
from redquake_core.steps import (
    Await,
    Burst,
    Crash,
    Delay,
    DropReply,
    Fault,
    LastingFault,
    Operation,
    Partition,
    Pause,
    PowerLoss,
    Reshard,
    Step,
)
from redquake_worlds.systems import System

# Times lie on both sides of each lease and timeout.
_GAPS_MS = (0, 0, 1, 10, 100, 100, 500, 1000, 2100)
_BRISK_GAPS_MS = (0, 0, 0, 0, 1, 10, 100, 100, 100, 500)  # so that faults meet within one lease
_LEASES_AND_TIMEOUTS_MS = ((2000, 5000), (2000, 500), (400, 500))
_STEP_COUNTS = (4, 8, 12, 16, 24)
_STEP_KINDS = ("operation",) * 4 + ("burst",) + ("fault",) * 3
_STEP_KINDS_UNDER_LOAD = ("operation",) + ("fault",) * 3
_LOAD_COUNTS = (60, 120)
_LOAD_OUTLASTS_MS = 3000
_RECURRENCES = (0, 3, 7)
_COMMANDS_BETWEEN_RECURRENCES = 2
_IS_A_RACE = (False,) * 4 + (True,)
_RACE_LOAD_COUNT = 200
_RACE_STALLS = 6
_LEASES_A_STALL = 1.5
_STORIES_A_DRAW = 30
_ELECTION_MS = 2000
_BURST_COUNTS = (10, 30, 60)
_BURST_SPACINGS_MS = (5, 100, 300)


class RandomStories(Strategy):
    share = 1.0

    def __init__(self, executor: Executor, seed: str) -> None:
        self._setup = executor.setup
        self._random = Random(seed)
        self._targets = {size: dry_run(executor, size) for size in self._setup.scenario.systems}
        self._drawn: list[ChaosStory] = []

    def propose(self) -> ChaosStory:
        if not self._drawn:
            system = self._setup.scenario.system
            self._drawn = [self._draw() for _ in range(_STORIES_A_DRAW)]
            self._drawn.sort(key=lambda story: promise_of(story, system))
        return self._drawn.pop()

    def _draw(self) -> ChaosStory:
        settings, steps = _draw_steps(self._random, self._setup, self._targets)
        new_seed = self._random.getrandbits
        return ChaosStory(
            scenario=self._setup.scenario.name,
            seed=new_seed(32),
            settings=settings,
            steps=tuple(
                replace(step, seed=new_seed(32)) if isinstance(step, Burst) else step
                for step in steps
            ),
        )


def promise_of(story: ChaosStory, system: System) -> tuple[bool, ...]:
    """A short search runs few stories, so those that are sure to test something go first."""
    sure = [step for step in story.steps if isinstance(step, Fault) and step.trigger is None]
    holders = {elected_role.roles[0] for elected_role in system.elected_roles}
    unseats = any(
        isinstance(fault, LastingFault)
        and fault.duration_ms >= _ELECTION_MS
        and not holders.isdisjoint(fault.hosts)
        for fault in sure
    )
    return any(isinstance(step, Burst) for step in story.steps), unseats, bool(sure)


def _draw_steps(
    random: Random, setup: Setup, targets_by_size: Mapping[int | None, FaultTargets]
) -> tuple[Settings, list[Step]]:
    pick = random.choice
    lease_ms, timeout_ms = pick(_LEASES_AND_TIMEOUTS_MS)
    settings = Settings(lease_ms=lease_ms, timeout_ms=timeout_ms, nodes=pick(list(targets_by_size)))
    settings = replace(settings, clients=setup.scenario.clients)
    targets = targets_by_size[settings.nodes]
    choose = FaultChooser(pick, targets, setup.scenario, setup.world.pauses_nodes)
    own_lease_ms = setup.scenario.lease_ms
    if own_lease_ms is None:
        return settings, _mixed_steps(setup, choose)
    if "pause" in setup.faults and targets.client_commands and pick(_IS_A_RACE):
        steps = _race(choose, lease_ms)
    else:
        steps = _mixed_steps(setup, choose)
    return settings, [rescaled(step, lease_ms, own_lease_ms) for step in steps]


def _race(choose: FaultChooser, lease_ms: int) -> list[Step]:
    """Clients take turns to stall at a command for over a lease, while the others work on."""
    stall_ms = round(lease_ms * _LEASES_A_STALL)
    stalls = [
        Pause(
            host=client,
            trigger=replace(choose.trigger(), skip=0),
            duration_ms=stall_ms,
            gap_ms=stall_ms if turn else 0,
        )
        for turn, client in enumerate(islice(cycle(choose.targets.clients), _RACE_STALLS))
    ]
    spacing_ms = stall_ms * _RACE_STALLS // _RACE_LOAD_COUNT
    return [Burst(seed=0, count=_RACE_LOAD_COUNT, spacing_ms=spacing_ms), *stalls]


def _mixed_steps(setup: Setup, choose: FaultChooser) -> list[Step]:
    pick, targets = choose.pick, choose.targets
    # Each story has its own mix of faults, since one kind can hide what another would show.
    faults = [fault for fault in setup.faults if pick((True, True, False))] or setup.faults
    gaps_ms = pick((_GAPS_MS, _BRISK_GAPS_MS))
    # Some stories have load from start to end, so that a fault always finds work to strike.
    under_load = pick((False, True))

    def step() -> Step:
        kind = pick(_STEP_KINDS_UNDER_LOAD if under_load else _STEP_KINDS)
        if kind == "fault" and faults:
            return FAULTS[pick(faults)](choose)
        if kind == "burst":
            return Burst(seed=0, count=pick(_BURST_COUNTS), spacing_ms=pick(_BURST_SPACINGS_MS))
        operations = setup.scenario.workload.operations
        return Operation(client=pick(range(setup.scenario.clients)), do=pick(operations))

    steps: list[Step] = []
    election_is_due = False
    for _ in range(pick(_STEP_COUNTS)):
        if election_is_due and pick((True, False, False)):
            election_is_due = False
            steps.append(Await())
        steps.append(replace(step(), gap_ms=pick(gaps_ms)))
        if under_load and isinstance(last := steps[-1], Delay | DropReply):
            steps += _recurring(last, pick(_RECURRENCES))
        if isinstance(last := steps[-1], Reshard) and pick((False, True)):
            steps += company_for(last, choose, faults)
        if _may_unseat(steps[-1], targets):
            election_is_due = True
            # Usual load is spread over the shards, and little of it would meet that one in time.
            if len(targets.system.shards) > 0 and pick((True, False)):
                steps.append(
                    Burst(seed=0, count=_BURST_COUNTS[1], spacing_ms=_BURST_SPACINGS_MS[0])
                )
    if under_load:
        count = pick(_LOAD_COUNTS)
        lasting_ms = sum(step.gap_ms for step in steps) + _LOAD_OUTLASTS_MS
        steps.insert(0, Burst(seed=0, count=count, spacing_ms=lasting_ms // count))
    return steps


def _recurring(fault: Delay | DropReply, times: int) -> list[Step]:
    """One command in many is the one that matters, so a bad link may strike again and again."""
    skips = (fault.trigger.skip + _COMMANDS_BETWEEN_RECURRENCES * n for n in range(1, times + 1))
    return [replace(fault, gap_ms=0, trigger=replace(fault.trigger, skip=skip)) for skip in skips]


def _may_unseat(step: Step, targets: FaultTargets) -> bool:
    if not isinstance(step, Partition | Pause | Crash | PowerLoss):
        return False
    return any(elected_role.roles[0] in step.hosts for elected_role in targets.system.elected_roles)
