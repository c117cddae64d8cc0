"""The order of the sweep.

1. A few stories with no fault list the points. A reshard is such a story, and a single fault too.
2. Each fault is tried at each point, the cheapest first. A cost is a guess at how many stories
   it takes to find a bug that way, and it grows for the many points of one name.
3. A single fault is later tried again, under other patterns of load.
4. The recording of a single fault lists the points for a second. Those that no fault-free story
   has are the paths of recovery, and go first.
"""

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from dataclasses import replace as replace_field
from random import Random

from msgspec.structs import replace

from redquake_chaos.execute.schedule import Timed, timed, with_gaps
from redquake_chaos.execute.setup import Run, Setup
from redquake_chaos.explore.strategy import Strategy
from redquake_chaos.explore.sweep.counts import Counts
from redquake_chaos.explore.sweep.faults import LONG_TIMEOUT_MS, Variant, Variants
from redquake_chaos.explore.sweep.load import Load, LoadPattern
from redquake_chaos.explore.sweep.points import SLOW_LATENCY_US, Point, points_of
from redquake_core.chaos import (
    USUAL_LATENCY_US,
    ChaosResult,
    ChaosStory,
    Settings,
    SweepCoverage,
    SweptPoint,
)
from redquake_core.history import NS_PER_MS
from redquake_core.steps import DISK_SYNC, Delay, Fault, LastingFault, Operation, Reset, Reshard

_SHORT_TIMEOUT_MS = 500
_LIKELY = 6  # up to this cost the sweep tries no pairs, and may lead the search
# What one likely fault breaks, it breaks soon. A user's code has few points and slow stories, so
# there the sweep leads for as long as it has likely faults, and keeps a larger share after that.
_WORK_IN_THE_LEAD = 15_000
_SHARE_IN_THE_LEAD = 4.0
_SHARE_OF_SINGLES = 0.4
_SHARE_OF_PAIRS = 0.2
_MORE_FOR_USERS_CODE = 3
_SINGLES_A_PAIR = 3
_COST_OF_A_RETRY = 3
_COST_OF_A_MISS = 2  # added, if it did not strike or its story tested nothing
_COST_OF_A_USUAL_POINT = 4  # for a second fault, against a point on a path of recovery
_COST_OF_ANOTHER_SIZE = 3
_COST_OF_A_DETOUR = 0.3  # a command that an operation sends only during a move
_RESHARD_POINT = "under load"


@dataclass(frozen=True)
class _Trial:
    """A story to list points from, or with a `point`, one fault more than that story has."""

    cost: float
    story: ChaosStory
    point: Point | None = None
    variant: Variant | None = None
    is_pair: bool = False
    attempt: int = 0
    is_counted: bool = False  # an earlier attempt struck, in a story that tested the claim


class _Queue:
    """Merges streams of trials, each cheapest first, and reads them no further than it must."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, _Trial, Iterator[_Trial]]] = []
        self._order = itertools.count()

    def __bool__(self) -> bool:
        return bool(self._heap)

    @property
    def next_cost(self) -> float:
        return self._heap[0][0]

    def add(self, trials: Iterator[_Trial]) -> None:
        if trial := next(trials, None):
            heapq.heappush(self._heap, (trial.cost, next(self._order), trial, trials))

    def take(self) -> _Trial:
        *_, trial, rest = heapq.heappop(self._heap)
        self.add(rest)
        return trial


class Sweep(Strategy):
    share = _SHARE_IN_THE_LEAD

    def __init__(self, setup: Setup, seed: str, *, with_pairs: bool = True) -> None:
        self._setup = setup
        self._random = random = Random(f"{seed} sweep")
        self._with_pairs = with_pairs
        self._singles, self._pairs = _Queue(), _Queue()
        self._turns = itertools.count()
        self._running: defaultdict[ChaosStory, list[tuple[_Trial, Fault | None]]]
        self._running = defaultdict(list)
        self._keys: set[tuple[int | None, Hashable]] = set()  # of points, with the system's size
        self._points_named: Counter[str] = Counter()
        self._usual_commands: set[str | None] = set()  # of operations, while nothing moves
        self._work = 0
        self._counts = Counts()
        self._variants: dict[int | None, Variants] = {}
        usual = Settings(clients=setup.scenario.clients, timeout_ms=_SHORT_TIMEOUT_MS)
        self._load = load = Load(setup, usual, random)
        for size in setup.scenario.systems:
            settings = replace(usual, nodes=size)
            self._variants[size] = Variants(setup, settings)
            self._list_points(_COST_OF_ANOTHER_SIZE if size else 0, settings, load.in_turns())
        self._list_points(1.5, usual, load.all_at_once())
        self._list_points(0.5 if load.may_renew else 2, usual, load.over_leases())
        # A reset can lose a reply too. Where replies are dropped, that is tried at each command.
        if (
            "reset" in setup.faults
            and "drop-reply" not in setup.faults
            and not setup.world.real_time
        ):
            self._list_points(2, usual, load.in_turns(), SLOW_LATENCY_US)
        for steps in load.reshards() if "reshard" in setup.faults else ():
            self._counts.singles(_RESHARD_POINT, "reshard").known += 1
            self._list_points(1, usual, steps)

    @property
    def coverage(self) -> SweepCoverage:
        return self._counts.coverage

    def add_to(self, result: ChaosResult) -> None:
        coverage = self.coverage
        if not result.findings:  # what a story showed was put down to a busy machine
            for each in coverage.points:
                each.anomalies = ()
        result.sweep = coverage if coverage.points else None

    def propose(self) -> ChaosStory | None:
        if not self._keys and self._running:  # until there are points, others have more to offer
            return None
        singles, pairs = self._singles, self._pairs
        is_likely = bool(singles) and singles.next_cost <= _LIKELY
        is_users_code = self._setup.scenario.is_users_code
        if is_likely and (self._work < _WORK_IN_THE_LEAD or is_users_code):
            self.share = _SHARE_IN_THE_LEAD
        else:
            self.share = _SHARE_OF_SINGLES if singles else _SHARE_OF_PAIRS
            self.share *= _MORE_FOR_USERS_CODE if is_users_code else 1
        is_pairs_turn = not is_likely and next(self._turns) % (_SINGLES_A_PAIR + 1) == 0
        if not (queue := (pairs or singles) if is_pairs_turn else (singles or pairs)):
            return None
        trial = queue.take()
        story, fault = self._story_of(trial)
        self._running[story].append((trial, fault))
        return story

    def learn(self, run: Run, proposed: ChaosStory | None) -> None:
        if proposed is None:
            return
        self._work += run.work
        trial, fault = self._running[proposed].pop()
        if not self._running[proposed]:
            del self._running[proposed]
        if trial.point is None or fault is None:
            self._add_singles(trial, run, is_whole=run.story == proposed)
            return
        struck_ns = self._struck_ns(run, trial.point, fault)
        is_tried = self._is_at(trial.point, run, struck_ns) and run.judgement.verdict != "unknown"
        is_impossible = (
            struck_ns is None
            and not (self._setup.world.real_time or trial.attempt)
            and _had_nothing_to_strike(run, trial, fault)
        )
        if trial.is_pair:
            self._counts.pairs_tried += is_tried
            self._counts.pairs_known -= is_impossible
            return
        singles = self._counts.singles(trial.point.label, fault.kind)
        singles.known -= is_impossible
        if is_tried and struck_ns is not None:
            _count(singles, run, is_new=not trial.is_counted)
            if not trial.is_counted and self._with_pairs:
                self._add_pairs(trial, run, struck_ns)
        if not is_impossible and trial.attempt + 1 < len(_load_patterns(trial.point, fault)):
            is_counted = trial.is_counted or is_tried
            cost = trial.cost * _COST_OF_A_RETRY if is_counted else trial.cost + _COST_OF_A_MISS
            retry = replace_field(
                trial, cost=cost, attempt=trial.attempt + 1, is_counted=is_counted
            )
            self._singles.add(iter([retry]))

    def _list_points(
        self,
        cost: float,
        settings: Settings,
        steps: list[Timed],
        latency_us: int = USUAL_LATENCY_US,
    ) -> None:
        name, seed = self._setup.scenario.name, self._random.getrandbits(32)
        story = ChaosStory(
            scenario=name,
            seed=seed,
            latency_us=latency_us,
            settings=settings,
            steps=with_gaps(steps),
        )
        self._singles.add(iter([_Trial(cost, story)]))
        self._counts.unlisted += 1

    def _add_singles(self, trial: _Trial, run: Run, *, is_whole: bool) -> None:
        self._counts.unlisted -= is_whole and run.recording.steps_began_ns is not None
        story, size = run.story, run.story.settings.nodes
        if "reshard" in run.recording.faults and run.judgement.verdict != "unknown":
            _count(self._counts.singles(_RESHARD_POINT, "reshard"), run, is_new=True)
        self._keys.add((size, None))
        for point in points_of(self._setup, run):
            if (size, point.key) in self._keys:
                continue
            self._keys.add((size, point.key))
            variants = self._variants[size].at(point.site)
            for each in variants:
                self._counts.singles(point.label, each.fault.kind).known += 1
            self._points_named[point.name] += 1
            cost = point.cost * self._points_named[point.name] ** 0.3 * self._random.uniform(1, 1.2)
            cost *= _COST_OF_ANOTHER_SIZE if size else 1
            if not run.recording.milestones:
                self._usual_commands.add(point.site.command)
            elif point.operation and point.site.command not in self._usual_commands:
                cost *= _COST_OF_A_DETOUR
            self._singles.add(_trials(cost, story, point, variants, is_pair=False))

    def _add_pairs(self, first: _Trial, run: Run, struck_ns: int) -> None:
        story, size = run.story, run.story.settings.nodes
        streams = []
        for point in points_of(self._setup, run, after_ns=struck_ns):
            # The first fault has settled the clients' timeout.
            variants = self._variants[size].with_usual_timeout(point.site)
            self._counts.pairs_known += len(variants)
            cost = first.cost * point.cost * self._random.uniform(1, 2)
            cost *= _COST_OF_A_USUAL_POINT if (size, point.key) in self._keys else 1
            streams.append(_trials(cost, story, point, variants, is_pair=True))
        merged = heapq.merge(*streams, key=lambda trial: trial.cost)
        # Each pair makes the next of the same first fault dearer, so that all get a turn.
        self._pairs.add(replace_field(t, cost=t.cost * n) for n, t in enumerate(merged, 1))

    def _story_of(self, trial: _Trial) -> tuple[ChaosStory, Fault | None]:
        story, point, variant = trial.story, trial.point, trial.variant
        if point is None or variant is None:
            return story, None
        fault, settings = variant.fault, story.settings
        if fault.trigger is not None:
            fault = replace(fault, trigger=replace(fault.trigger, skip=point.skip))
        if variant.outlasts_lease_only:
            settings = replace(settings, timeout_ms=LONG_TIMEOUT_MS)
        patterns = _load_patterns(point, fault)
        pattern = self._random.choice(patterns) if trial.is_pair else patterns[trial.attempt]
        steps = self._load.beside(fault, point, pattern, timed(story.steps))
        # Of steps at one time, faults come first, and in the order in which they were added.
        steps.append((point.step_ms, fault))
        steps.sort(key=lambda each: (each[0], isinstance(each[1], Operation | Reshard)))
        return replace(story, settings=settings, steps=with_gaps(steps)), fault

    def _struck_ns(self, run: Run, point: Point, fault: Fault) -> int | None:
        schedule = self._setup.schedule(run.story)
        for strike, event in reversed(run.recording.began.items()):
            if strike.step is not None and schedule[strike.step] == (point.step_ms, fault):
                return event.time
        return None

    def _is_at(self, point: Point, run: Run, struck_ns: int | None) -> bool:
        """In real time only a fault's trigger can say where it struck."""
        planned_ns = (run.recording.steps_began_ns or 0) + point.at_ms * NS_PER_MS
        return struck_ns is not None and (self._setup.world.real_time or struck_ns >= planned_ns)


def _count(singles: SweptPoint, run: Run, *, is_new: bool) -> None:
    singles.tried += is_new
    singles.anomalies = tuple(dict.fromkeys((*singles.anomalies, *run.anomalies)))


def _trials(
    cost: float, story: ChaosStory, point: Point, variants: list[Variant], *, is_pair: bool
) -> Iterator[_Trial]:
    return (_Trial(cost * each.cost, story, point, each, is_pair) for each in variants)


def _load_patterns(point: Point, fault: Fault) -> tuple[LoadPattern, ...]:
    """Just after one command is much like just before the next, so those two differ here."""
    if point.site.stages_ahead_ms:
        return "unchanged", "random"
    timed_to_it: LoadPattern = "late" if isinstance(fault, LastingFault) else "meanwhile"
    if point.site.command is None:
        return "repeats", "random", "rounds", timed_to_it
    # Only an operation keeps a story going until its command, with no step after it.
    alone: tuple[LoadPattern, ...] = ("nothing",) if point.operation else ()
    if fault.trigger is not None and fault.trigger.when == "after":
        if fault.kind == "delay":  # an operation's last reply has no next command
            return "rounds", "repeats", timed_to_it, "random"
        first = alone if fault.kind == "client-crash" else ()
        return *(first or ("repeats",)), timed_to_it, "random", "rounds"
    return "rounds", timed_to_it, "random", *alone


def _had_nothing_to_strike(run: Run, trial: _Trial, fault: Fault) -> bool:
    """Of a fault that never struck: there was no reply to delay, no connection, or no host.

    Otherwise it missed its point, and is still to be tried.
    """
    recording, point = run.recording, trial.point
    assert point is not None
    if (command := point.site.command) is None:
        return True
    if not (trial.is_pair or isinstance(fault, Delay | Reset)):
        return False
    sent = zip(recording.commands, recording.command_details, strict=True)
    times_ns = [time_ns for each, (time_ns, _) in sent if each[3] == command]
    if command == DISK_SYNC:
        times_ns = [time_ns for time_ns, _ in recording.syncs]
    zero_ns = recording.steps_began_ns or 0
    return any((time_ns - zero_ns) // NS_PER_MS == point.at_ms for time_ns in times_ns)
