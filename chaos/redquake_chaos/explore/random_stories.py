"""Random stories, in three shapes: steps one by one, faults under steady load, and episodes."""

from dataclasses import replace as replace_field
from random import Random

from msgspec.structs import replace

from redquake_chaos.execute.executor import Executor
from redquake_chaos.execute.schedule import Timed, timed, with_gaps
from redquake_chaos.explore.dry_run import dry_run
from redquake_chaos.explore.episodes import in_episodes
from redquake_chaos.explore.mixes import draw_mix
from redquake_chaos.explore.random_faults import FAULTS, FaultChooser
from redquake_chaos.explore.rescaling import rescaled, thinned
from redquake_chaos.explore.strategy import Strategy
from redquake_core.chaos import ChaosStory, Settings
from redquake_core.steps import (
    Await,
    Burst,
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
    with_hosts_renamed,
)
from redquake_worlds.systems import System

# Times lie on both sides of each lease and timeout.
_GAPS_MS = (0, 0, 1, 10, 100, 100, 500, 1000, 2100)
_SHORT_GAPS_MS = (0, 0, 0, 0, 1, 10, 100, 100, 100, 500)  # so that faults meet within one lease
_LEASES_AND_TIMEOUTS_MS = ((2000, 5000), (2000, 500), (400, 500), (400, 500))
_SHAPES = ("episodes",) * 6 + ("under load",) * 4 + ("one by one",)
_SHAPES_WITH_MOVES = ("episodes",) * 4 + ("under load",) * 5 + ("one by one",)
# A user's jobs, retries and renewals take longer than an episode does.
_SHAPES_FOR_USERS_CODE = ("under load", "under load", "one by one")
_STORIES_A_DRAW = 30
_ELECTION_MS = 2000
_WORTH_A_START_MS = 7000  # a real world cuts a story there
_MOST_DRAWS_A_START = 8
_SHARE_WITH_PROGRAMS = 8.0  # few stories fit in a search, and other strategies' are short

_STEP_COUNTS = (4, 8, 12, 16, 24)
_STEP_KINDS = ("operation",) * 4 + ("burst",) + ("fault",) * 3
_BURST_COUNTS = (10, 30, 60)
_BURST_SPACINGS_MS = (0, 5, 100, 300)

_LOAD_COUNTS = (60, 120)
_LOAD_OUTLASTS_MS = 1000
_SPANS_MS = (300, 1000, 3000, 12_000)  # in which the faults begin
_KINDS_A_STORY = (1, 2, 2, 3)
_SPAN_A_FAULT_MS = 1000  # or faults that last seconds would leave nothing running
_REPEATS = (1, 3, 6, 12)
_STAGES_A_MOVE = 4
_PARTS_OF_A_SPAN = (100, 30, 16, 12, 10, 8, 6, 4)


class RandomStories(Strategy):
    share = 1.0

    def __init__(self, executor: Executor, seed: str) -> None:
        self.setup = executor.setup
        # Workers' stories are long as they are, and need the sweep.
        self._lengthens = self.setup.scenario.runs_programs and not self.setup.scenario.workers
        if self._lengthens:
            self.share = _SHARE_WITH_PROGRAMS
        self._random = Random(seed)
        self._targets = {size: dry_run(executor, size) for size in self.setup.scenario.systems}
        # The first size is the cheapest, and has most of the bugs that the others have.
        self._sizes = [*self._targets, *[None] * 2 * (len(self._targets) - 1)]
        self._drawn: list[ChaosStory] = []

    def propose(self) -> ChaosStory:
        if not self._drawn:
            system = self.setup.scenario.system
            self._drawn = [self._draw() for _ in range(_STORIES_A_DRAW)]
            if self.setup.scenario.workers:  # each restart is costly, so few faults go first
                self._drawn.sort(key=lambda story: -len(story.steps))
            self._drawn.sort(key=lambda story: priority_of(story, system))
        return self._drawn.pop()

    def chooser(self, random: Random, settings: Settings) -> FaultChooser:
        setup, targets = self.setup, self._targets[settings.nodes]
        return FaultChooser(random.choice, targets, setup.scenario, setup.world.pauses_nodes)

    def _draw(self) -> ChaosStory:
        random, scenario = self._random, self.setup.scenario
        lease_ms, timeout_ms = random.choice(_LEASES_AND_TIMEOUTS_MS)
        settings = Settings(
            clients=scenario.clients,
            lease_ms=lease_ms,
            timeout_ms=timeout_ms,
            nodes=random.choice(self._sizes),
        )
        steps = self._steps(settings, self.setup.faults)
        if self._lengthens:
            steps = self._lengthened(steps, settings)
        return ChaosStory(
            scenario=scenario.name, seed=random.getrandbits(32), settings=settings, steps=steps
        )

    def _steps(self, settings: Settings, faults: tuple[str, ...]) -> tuple[Step, ...]:
        random, scenario = self._random, self.setup.scenario
        choose, mix = self.chooser(random, settings), draw_mix(random, scenario)
        shapes = _SHAPES_WITH_MOVES if "reshard" in faults else _SHAPES
        shape = random.choice(_SHAPES_FOR_USERS_CODE if scenario.is_users_code else shapes)
        if shape == "episodes":
            steps = in_episodes(random, choose, faults, settings, mix)
        else:
            steps = (_under_load if shape == "under load" else _one_by_one)(random, choose, faults)
        return tuple(
            rescaled(thinned(step, scenario), settings.lease_ms, scenario.lease_ms)
            for step in mix.applied_to(steps)
        )

    def _lengthened(self, steps: tuple[Step, ...], settings: Settings) -> tuple[Step, ...]:
        """To start programs costs far more than to call them, so one start serves several draws.

        Those that are put first crash no client, as it would be gone for the rest.
        """
        faults = tuple(each for each in self.setup.faults if each != "client-crash")
        for _ in range(_MOST_DRAWS_A_START):
            before = self._steps(settings, faults)
            if _length_ms(before) + _length_ms(steps) > _WORTH_A_START_MS:
                continue
            after = [(_length_ms(before) + at_ms, step) for at_ms, step in timed(steps)]
            steps = with_gaps([*timed(before), *after])
        return steps


def _length_ms(steps: tuple[Step, ...]) -> int:
    return max(
        at_ms + (step.count * step.spacing_ms if isinstance(step, Burst) else 0)
        for at_ms, step in timed(steps)
    )


def priority_of(story: ChaosStory, system: System) -> tuple[bool, ...]:
    """A short search runs few stories, so those that are sure to test something go first."""
    sure = [step for step in story.steps if isinstance(step, Fault) and step.trigger is None]
    elects = any(_may_cause_election(fault, system, _ELECTION_MS) for fault in sure)
    return _has_load(story), elects, bool(sure)


def _has_load(story: ChaosStory) -> bool:
    counts = (
        step.count if isinstance(step, Burst) else isinstance(step, Operation)
        for step in story.steps
    )
    return sum(counts) >= _BURST_COUNTS[0]


def load(random: Random, count: int, lasting_ms: int) -> Burst:
    return Burst(seed=random.getrandbits(32), count=count, spacing_ms=lasting_ms // count)


def _one_by_one(random: Random, choose: FaultChooser, kinds: tuple[str, ...]) -> list[Step]:
    pick, scenario = random.choice, choose.scenario
    # Each story has its own mix of faults, since one kind can hide what another would show.
    mix = [kind for kind in kinds if pick((True, True, False))] or kinds
    gaps_ms = pick((_GAPS_MS, _SHORT_GAPS_MS))

    def step() -> Step:
        kind = pick(_STEP_KINDS)
        if kind == "fault" and mix:
            return FAULTS[pick(mix)](choose)
        if kind == "burst":
            count = pick(_BURST_COUNTS)
            return load(random, count, count * pick(_BURST_SPACINGS_MS))
        client = random.randrange(scenario.clients)
        return Operation(client=client, do=pick(scenario.workload.operations))

    steps: list[Step] = []
    election_is_due = False
    for _ in range(pick(_STEP_COUNTS)):
        if election_is_due and pick((True, False, False)):
            election_is_due = False
            steps.append(Await())
        steps.append(replace(step(), gap_ms=pick(gaps_ms)))
        election_is_due |= _may_cause_election(steps[-1], choose.targets.system)
    return steps


def _under_load(random: Random, choose: FaultChooser, kinds: tuple[str, ...]) -> list[Step]:
    """A few kinds of fault strike again and again, and always find work to strike."""
    pick = random.choice
    if not kinds and pick((True, False)):  # only operations that overlap can break it
        return [load(random, pick(_LOAD_COUNTS), lasting_ms=0)]
    has_moves = "reshard" in kinds
    span_ms = pick(_SPANS_MS)
    # Faults last about as long as leases and timeouts, or else as the gaps between faults.
    # A move is soon over, but a failover is not.
    if is_brief := pick((False, has_moves and not choose.targets.system.elected_roles, True)):
        durations_ms = [span_ms // parts for parts in _PARTS_OF_A_SPAN]
        choose = replace_field(choose, durations_ms=durations_ms)
    faults: list[Timed] = []
    repeats = pick((_REPEATS, _REPEATS[-2:]))  # rare meetings need many faults of each kind
    chosen = random.sample(kinds, min(len(kinds), pick(_KINDS_A_STORY)))
    if has_moves and "reshard" not in chosen:  # it is what the other faults are there to disturb
        chosen.append("reshard")
    for kind in chosen:
        first = FAULTS[kind](choose)
        times = pick(repeats)
        if isinstance(first, ConnectionFault):  # one command in many is the one that matters
            times *= 2
        elif isinstance(first, LastingFault) and not is_brief:
            times = min(times, 1 + span_ms // _SPAN_A_FAULT_MS)
        elif kind == "client-crash" and not choose.scenario.workers:
            times = min(times, max(1, choose.scenario.clients - 1))
        is_alike = pick((False, True))
        for turn in range(times):
            fault = FAULTS[kind](choose)
            if is_alike:
                fault = _aimed_like(first, fault, random, choose)
            if isinstance(fault, Reshard) and is_brief:
                fault = replace(fault, stage_ms=span_ms // (times * _STAGES_A_MOVE))
            faults.append((int((turn + random.random()) * span_ms / times), fault))
    ends_ms = (at_ms + each.duration_ms for at_ms, each in faults if isinstance(each, LastingFault))
    lasting_ms = max([span_ms, *ends_ms]) + (span_ms // 4 if is_brief else _LOAD_OUTLASTS_MS)
    return [*with_gaps([(0, load(random, pick(_LOAD_COUNTS), lasting_ms)), *faults])]


def _aimed_like(
    step: Fault | Reshard, other: Step, random: Random, choose: FaultChooser
) -> Fault | Reshard:
    """`step` again, at any client and for as long as `other`."""
    if isinstance(step, Reshard):
        return replace(step, shard=None)  # or it would find its work done
    if isinstance(step, LastingFault) and isinstance(other, LastingFault):
        step = replace(step, duration_ms=other.duration_ms)
    clients = choose.hosts_like(step)
    others = random.sample(clients, len(clients))
    return with_hosts_renamed(step, dict(zip(clients, others, strict=True)))


def _may_cause_election(step: Step, system: System, least_ms: int = 0) -> bool:
    if not isinstance(step, Partition | Pause | Crash | PowerLoss) or step.duration_ms < least_ms:
        return False
    return any(elected_role.roles[0] in step.hosts for elected_role in system.elected_roles)
