"""Keeps a moment for each feature that a run has reached, and goes back to the rarest."""

import math
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from operator import itemgetter
from random import Random

from redquake_chaos.execute.setup import Run
from redquake_chaos.explore.guided.features import (
    NO_MOMENT,
    PEERS,
    Feature,
    features_of,
    is_ahead,
    time_in_states,
)
from redquake_chaos.explore.guided.moments import Moment, Moments
from redquake_chaos.explore.guided.mutations import Mutator
from redquake_chaos.explore.random_stories import RandomStories
from redquake_chaos.explore.strategy import Strategy
from redquake_core.chaos import ChaosResult, ChaosStory, Coverage
from redquake_core.history import NS_PER_MS
from redquake_core.steps import MAX_STORY_MS

_FIRST_RUNS = 12  # until then everything is new
_MOMENTS_A_FEATURE = 4  # a feature hides much, such as how long each timer has left
_COST_OF_ANY_STORY = 100
_SHORTEST_STATE_NS = 100 * NS_PER_MS  # or one that was hardly seen would take every turn
_TOURNAMENT = 48
_MAX_STEPS = 250
_LATEST_MOMENT_MS = MAX_STORY_MS // 4
_MUTATIONS = ("strike",) * 10 + (
    *("recover",) * 3,
    "all_at_once",
    "go_on",
    "heal",
    "retime",
    "splice",
    "thin",
    "reseed",
)
_MUTATIONS_OF_A_NODE = ("restart", "hold_back", "restart", "restart", "strike", "restart", "heal")
_MUTATIONS_OF_A_NODE_AHEAD = ("hold_back", "hold_back", "restart")
# After a fault has struck somewhere new, what clients do next matters more than another fault.
_MUTATIONS_OF: dict[object, tuple[str, ...]] = {
    "faults": ("go_on", "go_on", "go_on", "retime", "strike", "strike", "recover", "recover"),
    "meanwhile": ("all_at_once", "all_at_once", "go_on", "strike", "recover"),
    "outlasted": ("all_at_once", "all_at_once", "go_on", "strike", "recover"),
}
_WEIGHTS: dict[object, int] = dict.fromkeys(("operations", *_MUTATIONS_OF), 2)
# Nodes that elect each other have many states, and only this search can aim at those.
_STATES_A_WEIGHT = 3
_MOST_WEIGHT = 40
_SHARE = 0.6
_SHARE_FOR_NODES = 0.5  # more, at that weight
_POINTS_OF_A_CURVE = 20


@dataclass(slots=True)
class _Entry:
    feature: Feature
    reached: int = 0  # by so many runs
    chosen: int = 0
    # The cheapest to come back to, with their costs, and in that order.
    moments: list[tuple[int, Moment]] = field(default_factory=list)

    def wants(self, cost: int, seed: int) -> bool:
        """It keeps one of each seed, as a story and its mutants have much the same moment."""
        alike = [known for known, moment in self.moments if moment.story.seed == seed]
        if alike or len(self.moments) == _MOMENTS_A_FEATURE:
            return cost < (alike or self.moments[-1])[0]
        return True

    def keep(self, cost: int, moment: Moment) -> None:
        others = [each for each in self.moments if each[1].story.seed != moment.story.seed]
        self.moments = sorted([*others, (cost, moment)], key=itemgetter(0))[:_MOMENTS_A_FEATURE]


class GuidedSearch(Strategy):
    share = _SHARE

    def __init__(self, stories: RandomStories, seed: str) -> None:
        self._stories = stories
        self._setup = stories.setup
        self._random = Random(f"guided {seed}")
        self._entries: dict[Feature, _Entry] = {}
        self._families: dict[object, list[_Entry]] = {}  # those with a moment
        self._time_in_states_ns: Counter[Hashable] = Counter()
        self._curve: list[int] = []  # how many features were known after each run

    def propose(self) -> ChaosStory | None:
        if len(self._curve) < _FIRST_RUNS or not self._families:
            return None
        of_nodes = min(len(self._families.get(PEERS, ())) / _STATES_A_WEIGHT, _MOST_WEIGHT)
        self.share = _SHARE + _SHARE_FOR_NODES * of_nodes / _MOST_WEIGHT
        weights = [of_nodes if name == PEERS else _WEIGHTS.get(name, 1) for name in self._families]
        (family,) = self._random.choices(list(self._families), weights)
        entry, moment = self._rare_moment(family)
        choose = self._stories.chooser(self._random, moment.story.settings)
        mutator = Mutator(self._random, choose, self._setup.faults, moment)
        mutation = self._random.choice(_MUTATIONS_OF.get(family, _MUTATIONS))
        if family == PEERS:  # each state gets each in turn
            turns = _MUTATIONS_OF_A_NODE_AHEAD if is_ahead(entry.feature) else _MUTATIONS_OF_A_NODE
            mutation = turns[(entry.chosen - 1) % len(turns)]
        if mutation == "splice":
            return mutator.splice(self._rare_moment(family)[1])
        story: ChaosStory = getattr(mutator, mutation)()
        return story

    def learn(self, run: Run, proposed: ChaosStory | None) -> None:
        if proposed is None:  # mutants hold nodes in their states
            self._time_in_states_ns.update(time_in_states(run))
        moments = Moments(run, self._setup.scenario.workload.operations)
        # With more nodes, what follows a moment costs more, and takes more faults to break.
        size = max(1, len(run.recording.system.nodes)) ** 2
        can_grow = len(run.story.steps) <= _MAX_STEPS
        for feature, (time_ns, host) in features_of(run).items():
            if is_ahead(feature) and self._setup.scenario.is_users_code:  # the nodes are not tested
                continue
            if (entry := self._entries.get(feature)) is None:
                entry = self._entries[feature] = _Entry(feature)
            entry.reached += 1
            if time_ns == NO_MOMENT:
                time_ns = self._random.choice(run.recording.steps_ns or [0])
            cost = (moments.commands_before(time_ns) + _COST_OF_ANY_STORY) * size
            if can_grow and entry.wants(cost, run.story.seed):
                moment = moments.at(time_ns, host)
                if moment and moment.at_ms <= _LATEST_MOMENT_MS:
                    if not entry.moments:
                        self._families.setdefault(feature[0], []).append(entry)
                    entry.keep(cost, moment)
        self._curve.append(len(self._entries))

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

    def _rare_moment(self, family: object) -> tuple[_Entry, Moment]:
        drawn = self._random.choices(self._families[family], k=_TOURNAMENT)
        entry = min(drawn, key=self._price)
        entry.chosen += 1
        weights = [cost**-2 for cost, _ in entry.moments]
        return entry, self._random.choices(entry.moments, weights)[0][1]

    def _price(self, entry: _Entry) -> float:
        """Rare and cheap features go first, and all get a turn.

        Of nodes' states the short-lived ones go first, since random faults miss those.
        """
        commonness: float = entry.reached
        if entry.feature[0] == PEERS:
            _, _, own, others, _ = entry.feature
            commonness = math.sqrt(commonness)
            for label in (own, others):
                commonness *= max(self._time_in_states_ns[label], _SHORTEST_STATE_NS)
        return (1 + entry.chosen) * math.sqrt(entry.moments[0][0] ** 3 * commonness)
