"""Keeps a moment for each feature that a run has reached, and goes back to the rarest."""

import math
from dataclasses import dataclass
from random import Random

from redquake_chaos.execute.setup import Run
from redquake_chaos.explore.guided.features import NO_MOMENT, PEERS, Feature, features_of
from redquake_chaos.explore.guided.moments import Moment, Moments
from redquake_chaos.explore.guided.mutations import Mutator
from redquake_chaos.explore.random_stories import RandomStories
from redquake_chaos.explore.strategy import Strategy
from redquake_core.chaos import ChaosResult, ChaosStory, Coverage
from redquake_core.steps import MAX_STORY_MS

_FIRST_RUNS = 12  # until then everything is new
_RUNS_A_SHARE = 200  # the more is known, the less a random story adds
_LARGEST_SHARE = 1.25  # bugs that need many faults under load come sooner from random stories
_COST_OF_ANY_STORY = 100
_TOURNAMENT = 48
_MAX_STEPS = 100
_LATEST_MOMENT_MS = MAX_STORY_MS // 4
_MUTATIONS = ("strike",) * 10 + (
    "all_at_once",
    "go_on",
    "heal",
    "retime",
    "splice",
    "thin",
    "reseed",
)
_MUTATIONS_OF_A_NODE = ("restart", "hold_back", "restart", "hold_back", "strike", "heal")
# After a fault has struck somewhere new, what clients do next matters more than another fault.
_MUTATIONS_OF: dict[object, tuple[str, ...]] = {
    "faults": ("go_on", "go_on", "go_on", "retime", "strike", "strike"),
    "meanwhile": ("all_at_once", "all_at_once", "go_on", "strike"),
    "outlasted": ("all_at_once", "all_at_once", "go_on", "strike"),
}
_WEIGHTS: dict[object, int] = {PEERS: 8, "operations": 2} | dict.fromkeys(_MUTATIONS_OF, 2)
_POINTS_OF_A_CURVE = 20


@dataclass(slots=True)
class _Entry:
    reached: int = 0  # by so many runs
    chosen: int = 0
    moment: Moment | None = None  # the cheapest to come back to
    cost: float = math.inf  # of that


class GuidedSearch(Strategy):
    share = 1.0

    def __init__(self, stories: RandomStories, seed: str) -> None:
        self._stories = stories
        self._setup = stories.setup
        self._random = Random(f"guided {seed}")
        self._entries: dict[Feature, _Entry] = {}
        self._families: dict[object, list[_Entry]] = {}  # those with a moment
        self._curve: list[int] = []  # how many features were known after each run

    def propose(self) -> ChaosStory | None:
        if len(self._curve) < _FIRST_RUNS or not self._families:
            return None
        weights = [_WEIGHTS.get(name, 1) for name in self._families]
        (family,) = self._random.choices(list(self._families), weights)
        moment, turn = self._rare_moment(family)
        choose = self._stories.chooser(self._random, moment.story.settings)
        mutator = Mutator(self._random, choose, self._setup.faults, moment)
        mutation = self._random.choice(_MUTATIONS_OF.get(family, _MUTATIONS))
        if family == PEERS:  # these are few, so each gets each in turn
            mutation = _MUTATIONS_OF_A_NODE[turn % len(_MUTATIONS_OF_A_NODE)]
        if mutation == "splice":
            return mutator.splice(self._rare_moment(family)[0])
        story: ChaosStory = getattr(mutator, mutation)()
        return story

    def learn(self, run: Run, proposed: ChaosStory | None) -> None:
        moments = Moments(run, self._setup.scenario.workload.operations)
        size = max(1, len(run.recording.system.nodes))  # what follows a moment costs more with more
        can_grow = len(run.story.steps) <= _MAX_STEPS
        for feature, (time_ns, host) in features_of(run).items():
            entry = self._entries.setdefault(feature, _Entry())
            entry.reached += 1
            if time_ns == NO_MOMENT:
                time_ns = self._random.choice(run.recording.steps_ns or [0])
            cost = (moments.commands_before(time_ns) + _COST_OF_ANY_STORY) * size
            if can_grow and cost < entry.cost:
                moment = moments.at(time_ns, host)
                if moment and moment.at_ms <= _LATEST_MOMENT_MS:
                    if entry.moment is None:
                        self._families.setdefault(feature[0], []).append(entry)
                    entry.moment, entry.cost = moment, cost
        self._curve.append(len(self._entries))
        self.share = min(1 + len(self._curve) / _RUNS_A_SHARE, _LARGEST_SHARE)

    def add_to(self, result: ChaosResult) -> None:
        if runs := len(self._curve):
            parts = range(1, _POINTS_OF_A_CURVE + 1)
            stories = sorted({max(1, runs * part // _POINTS_OF_A_CURVE) for part in parts})
            known = [0, *self._curve]
            new = known[runs] - known[runs * 3 // 4]
            result.coverage = Coverage(
                curve=[(each, known[each]) for each in stories],
                states=known[runs],
                new_in_last_quarter=new,
                still_growing=100 * new > known[runs],
            )

    def _rare_moment(self, family: object) -> tuple[Moment, int]:
        """With how often it was chosen before."""
        drawn = self._random.choices(self._families[family], k=_TOURNAMENT)
        entry = min(drawn, key=lambda each: (1 + each.chosen) * each.cost * math.sqrt(each.reached))
        entry.chosen += 1
        assert entry.moment is not None
        return entry.moment, entry.chosen - 1
