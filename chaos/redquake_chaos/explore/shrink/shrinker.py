"""One shrinker for every world. It keeps only stories that it has seen fail.

1. Steps are cut, first by what the run's witness names, with no thought for robustness.
2. If the short story is not robust it is given more room, or else the cutting is taken back to the
   last story that is.
3. It is cut further and made plain. A candidate is tried only under those other conditions
   under which one has held before, and the end result under all.
4. One story can shrink to a local minimum, so others are tried until two end equally well, or one
   is short and was costly.

The limit is an amount of work, so that a busy machine gives the same story. The clock is a
backstop for slow code, and the only limit in a real world.
"""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from redquake_chaos.execute.executor import Executor
from redquake_chaos.execute.robustness import Condition
from redquake_chaos.execute.schedule import Timed, with_gaps
from redquake_chaos.execute.setup import Run
from redquake_chaos.explore.shrink import cuts, hardening, simpler
from redquake_core.chaos import ANY_ANOMALY, ChaosStory, Settings, is_of_kind
from redquake_core.check import CheckFinding
from redquake_core.steps import MAX_DURATION_MS, MAX_STORY_MS, LastingFault

SHRINK_SECONDS = 10.0
READABLE_STEPS = 12

_BACKSTOP = 2  # times the seconds, on the clock
_FEW_STEPS = 6
_FEWEST_STEPS = 2
_MOST_STARTS = 6
_SLOWER_BY = (1, 2, 3, 4)

_Pass = Callable[[list[Timed]], Iterable[list[Timed]]]
_CUTTING: tuple[_Pass, ...] = (
    cuts.without_an_early_part,
    cuts.without_a_group,
    *(partial(cuts.without_a_chunk, 2**power) for power in reversed(range(9))),
    simpler.with_a_step_made_up_for,
)
_SIMPLIFYING = (*_CUTTING, simpler.with_a_simpler_step, simpler.plainer, cuts.without_a_pair)


class _Shrunk(NamedTuple):
    run: Run
    anomaly: str
    is_robust: bool


class _Rank(NamedTuple):
    """Less is better."""

    is_long: bool
    is_timing_dependent: bool
    length: int


class Shrinker:
    def __init__(self, executor: Executor, seconds: float = SHRINK_SECONDS) -> None:
        self._executor = executor
        self._work_left = seconds * executor.work_a_second if seconds else 0
        self._stop_s = time.monotonic() + seconds * _BACKSTOP
        self._work_kept, self._seconds_kept = 0.0, 0.0  # for later stages
        self._anomaly = ""  # that a candidate must show; it may be `ANY_ANOMALY`
        self._runs: dict[ChaosStory, Run | None] = {}  # None if it showed nothing
        self._paid_for: set[tuple[Condition, ChaosStory]] = set()
        self._held_under: list[Condition] = []  # those under which a story held, latest first

    def shrink_each(self, candidates: Mapping[str, Sequence[Run]]) -> Iterator[Run]:
        """Runs that between them show every anomaly, or as many as the limit allows.

        One cause can show as many anomalies, whose names change as steps go. So where there are
        several, the first story may end with any.
        """
        waiting = dict(candidates)
        violations = [anomaly for anomaly in waiting if is_of_kind(anomaly, ANY_ANOMALY)]
        if len(violations) > 1:
            runs = {run.story: run for anomaly in violations for run in waiting[anomaly]}
            waiting[ANY_ANOMALY] = list(runs.values())
        while waiting:
            anomaly = min(waiting, key=lambda each: (each in violations, each == ANY_ANOMALY))
            with self._share(1 if len(waiting) == 1 else 0.8 if anomaly == ANY_ANOMALY else 0.5):
                best = self.shrink(waiting.pop(anomaly), anomaly)
            yield best
            if self._is_spent:
                return
            waiting = {each: runs for each, runs in waiting.items() if not best.shows(each)}

    def shrink(self, runs: Sequence[Run], anomaly: str) -> Run:
        """The best that can be made of these runs, and of any seen so far, that show `anomaly`."""
        self._anomaly = anomaly
        seen = [run for run in self._runs.values() if run and self._finding(run)]
        starts = [*sorted(seen, key=self._length)[:1], *sorted(runs, key=lambda run: run.work)]
        ends: list[_Shrunk] = []
        costly_below = self._work_left * 0.75
        with self._share(0.85):
            for start in starts[:_MOST_STARTS]:
                ends = sorted([*ends, self._shrink_one(start, anomaly)], key=self._rank)
                best, *others = map(self._rank, ends)
                enough = _FEW_STEPS if self._work_left < costly_below else _FEWEST_STEPS
                is_good = not (best.is_long or best.is_timing_dependent)
                if (is_good and (best in others or best.length <= enough)) or self._is_spent:
                    break
        self._anomaly = ends[0].anomaly
        return self._fit_for_real_elections(ends[0])

    def _shrink_one(self, start: Run, anomaly: str) -> _Shrunk:
        self._anomaly = anomaly
        with self._share(0.85):
            adopted = self._descend(start, _CUTTING)
        short = adopted[-1]
        found = self._finding(short)
        assert found is not None
        self._anomaly = anomaly = found.anomaly
        with self._share(0.6):
            robust = self._hardened(short)
        if robust is None:
            with self._share(0.3):
                short = self._descend(short, _SIMPLIFYING)[-1]
            with self._share(0.4):
                robust = self._hardened(short) or self._last_robust(adopted)
        ends = [_Shrunk(short, anomaly, is_robust=False)]
        if robust is not None:
            with self._share(0.7):
                ends.append(_Shrunk(self._simplified(robust), anomaly, is_robust=True))
        return min(ends, key=self._rank)

    def _rank(self, end: _Shrunk) -> _Rank:
        length = self._length(end.run)
        return _Rank(length > READABLE_STEPS, not end.is_robust, length)

    def _simplified(self, run: Run) -> Run:
        """From a robust run to a robust run."""
        required: list[Condition] = []
        while not self._is_spent:
            with self._share(0.8):
                adopted = self._descend(run, _SIMPLIFYING, required)
            if self._is_robust(adopted[-1].story):
                return adopted[-1]
            required += self._held_under[:1]
            run = self._last_robust(adopted) or run
        return run

    def _descend(
        self, run: Run, passes: Sequence[_Pass], required: Sequence[Condition] = ()
    ) -> list[Run]:
        """Each run that was adopted, from `run` on. After one, its pass goes on where it was."""
        adopted = [run]
        guessed_at = math.inf  # a length: guesses are worth making again once it has halved
        places: dict[ChaosStory, tuple[int, int]] = {}  # the pass, and the count within it

        def candidates(run: Run, first: int, skipped: int) -> Iterator[ChaosStory]:
            nonlocal guessed_at
            story, steps = run.story, self._executor.setup.schedule(run.story)
            finding = self._finding(run)
            assert finding is not None
            guesses = [*cuts.without_idle_steps(steps, run.recording, finding)]
            if len(steps) * 2 <= guessed_at:
                guessed_at = len(steps)
                guesses[:0] = cuts.around_witness(steps, run.recording, finding)
            for kept in guesses:
                if len(kept) < len(steps):
                    cut = replace(story, steps=with_gaps(kept))
                    places[cut] = first, skipped
                    yield cut
            if passes is _SIMPLIFYING:
                yield from _with_usual_settings(story)
            for turn in range(len(passes) + 1):
                number = (first + turn) % len(passes)
                for count, kept in islice(enumerate(passes[number](steps)), skipped, None):
                    other = replace(story, steps=with_gaps(kept))
                    places[other] = number, count
                    yield other
                skipped = 0

        while better := self._first(candidates(run, *places.get(run.story, (0, 0))), required):
            adopted.append(run := better)
        return adopted

    def _first(
        self, stories: Iterable[ChaosStory], required: Sequence[Condition] = ()
    ) -> Run | None:
        """The run of the first to show the anomaly, here and under each required condition."""
        known: Run | None = None

        def is_accepted(run: Run | None) -> bool:
            if run is None or not self._finding(run):
                return False
            return all(self._shows_under(each, run.story) for each in required)

        def untried() -> Iterator[ChaosStory]:
            nonlocal known
            given = set()
            for story in filter(self._is_allowed, stories):
                if self._is_spent:
                    return
                if story in self._runs:
                    if is_accepted(self._runs[story]):
                        known = self._runs[story]
                        return
                elif story not in given:
                    given.add(story)
                    yield story

        with closing(self._executor.run_in_turn(untried(), self._anomaly, self._stop_s)) as runs:
            for run in runs:
                self._work_left -= run.work
                self._runs[run.story] = run if run.anomalies else None
                if is_accepted(run):
                    return run
        return known

    def _hardened(self, run: Run) -> Run | None:
        """Each change must make it fail under the condition that it held under, and all before."""
        if self._is_spent or self._length(run) > READABLE_STEPS:
            return None
        required: list[Condition] = []
        while not self._is_robust(run.story):
            required[:0] = self._held_under[:1]
            steps = self._executor.setup.schedule(run.story)
            if (roomier := self._first(hardening.roomier(run, steps), required)) is None:
                return None
            run = roomier
        return run

    def _last_robust(self, adopted: Sequence[Run]) -> Run | None:
        for run in reversed(adopted):
            if not self._is_spent and run.shows(self._anomaly) and self._is_robust(run.story):
                return run
        return None

    def _fit_for_real_elections(self, end: _Shrunk) -> Run:
        """Shrinking leaves no more time for an election than simulated nodes need."""
        run, conditions = end.run, self._executor.conditions(end.run.story)
        required = conditions if end.is_robust else ()
        if conditions:
            run = self._first(hardening.awaiting_election(run), required) or run
        if real_pace := self._executor.real_pace(run.story):
            slower = (hardening.slowed(run.story, factor) for factor in _SLOWER_BY)
            run = self._first(slower, [real_pace, *required]) or run
        return run

    def _is_robust(self, story: ChaosStory) -> bool:
        """False also if the limit came before it was known."""
        conditions = self._executor.conditions(story)
        for condition in dict.fromkeys([*self._held_under, *conditions]):
            if condition in conditions and not self._shows_under(condition, story):
                self._held_under = [*dict.fromkeys([condition, *self._held_under])]
                return False
        return True

    def _shows_under(self, condition: Condition, story: ChaosStory) -> bool:
        if (condition, story) not in self._paid_for:
            if min(self._seconds_left, self._work_left) <= 0:
                return False
            self._paid_for.add((condition, story))
            self._work_left -= self._executor.run_under(condition, story).work
        return self._executor.run_under(condition, story).shows(self._anomaly)

    def _finding(self, run: Run) -> CheckFinding | None:
        findings = run.judgement.findings
        return next((each for each in findings if is_of_kind(each.anomaly, self._anomaly)), None)

    def _is_allowed(self, story: ChaosStory) -> bool:
        """Giving a story room must not take it past what a replay accepts."""
        longest_ms = self._executor.setup.scenario.longest_fault_ms
        lasting = (step for step in story.steps if isinstance(step, LastingFault))
        return (
            bool(story.steps)
            and all(step.duration_ms <= longest_ms for step in lasting)
            and sum(step.gap_ms for step in story.steps) <= MAX_STORY_MS
            and story.settings.lease_ms <= MAX_DURATION_MS
        )

    def _length(self, run: Run) -> int:
        return len(self._executor.setup.schedule(run.story))

    @contextmanager
    def _share(self, share: float) -> Iterator[None]:
        """Of the work and the time that are left. What it does not use stays for later."""
        before = self._work_kept, self._seconds_kept
        if math.isfinite(self._work_left):
            self._work_kept += max(0, self._work_left - self._work_kept) * (1 - share)
        self._seconds_kept += max(0, self._seconds_left - self._seconds_kept) * (1 - share)
        yield
        self._work_kept, self._seconds_kept = before

    @property
    def _is_spent(self) -> bool:
        return self._work_left <= self._work_kept or self._seconds_left <= self._seconds_kept

    @property
    def _seconds_left(self) -> float:
        return 0 if self._executor.interrupted else self._stop_s - time.monotonic()


def _with_usual_settings(story: ChaosStory) -> Iterator[ChaosStory]:
    for name in ("timeout_ms", "lease_ms"):
        usual = replace(story.settings, **{name: getattr(Settings(), name)})
        if usual != story.settings:
            yield replace(story, settings=usual)
