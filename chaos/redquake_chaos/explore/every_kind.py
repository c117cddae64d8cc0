"""Sees to it that each allowed kind of fault strikes, since a pass needs that.

Its story has load, and one fault of each kind that has yet to strike. None waits for a command that
may never come, and all begin so soon that a real world has time for them.
"""

import math
from collections.abc import Collection
from random import Random

from msgspec.structs import replace

from redquake_chaos.execute.schedule import Timed, with_gaps
from redquake_chaos.execute.setup import Run
from redquake_chaos.explore.random_faults import FAULTS, FaultChooser
from redquake_chaos.explore.random_stories import RandomStories, load
from redquake_chaos.explore.rescaling import rescaled, thinned
from redquake_chaos.explore.strategy import Strategy
from redquake_core.chaos import ChaosStory, Settings
from redquake_core.steps import (
    ClientCrash,
    ConnectionFault,
    Crash,
    DropReply,
    Fault,
    GracefulStop,
    Operation,
    PowerLoss,
    Reshard,
    Step,
    Trigger,
    client_name,
)

TRIES = 3

# Those that need a live host and a command come before those that take them away.
_IN_TURN = (
    *("reshard", "graceful-stop", "reset", "drop-reply", "crash", "power-loss", "clock-jump"),
    *("delay", "partition", "pause", "client-crash"),
)
_SPAN_MS = 2000
_LOAD_COUNT = 60


class EveryKind(Strategy):
    share = math.inf  # it goes first, and soon has nothing more to propose

    def __init__(self, stories: RandomStories, seed: str, struck: Collection[str]) -> None:
        """`struck` holds the kinds that have struck, and grows as the search goes on."""
        self._stories = stories
        self._random = Random(f"every kind {seed}")
        self._struck = struck
        self._tries = 0
        # For a run to end. With only one kind of fault, the first story of any strategy may do.
        self._is_waiting = len(stories.setup.faults) == 1

    def propose(self) -> ChaosStory | None:
        is_due = not self._is_waiting and self._tries < TRIES
        if not (is_due and (story := self.story())):
            return None
        self._is_waiting = True
        return story

    def learn(self, run: Run, proposed: ChaosStory | None) -> None:
        if proposed is not None or not self._tries:
            self._is_waiting = False

    def story(self) -> ChaosStory | None:
        """None once all have struck."""
        setup, random = self._stories.setup, self._random
        if not (missing := [each for each in setup.faults if each not in self._struck]):
            return None
        scenario = setup.scenario
        settings = Settings(clients=scenario.clients, timeout_ms=500)
        choose = self._stories.chooser(random, settings)
        slot_ms = _SPAN_MS // (len(missing) + 1)
        steps: list[Timed] = [(0, thinned(load(random, _LOAD_COUNT, 2 * _SPAN_MS), scenario))]
        for turn, kind in enumerate(sorted(missing, key=_IN_TURN.index), 1):
            client = (self._tries + turn) % scenario.clients
            fault = rescaled(FAULTS[kind](choose), settings.lease_ms, scenario.lease_ms)
            steps.append((turn * slot_ms, _sure_to_strike(fault, choose, client, slot_ms)))
            if isinstance(fault, ConnectionFault):
                operation = Operation(client=client, do=scenario.workload.operations[0])
                steps.append((turn * slot_ms, operation))
        self._tries += 1
        seed = random.getrandbits(32)
        return ChaosStory(
            scenario=scenario.name, seed=seed, settings=settings, steps=with_gaps(steps)
        )


def _sure_to_strike(fault: Step, choose: FaultChooser, client: int, slot_ms: int) -> Step:
    if isinstance(fault, DropReply):  # a client with no timeout would send nothing more
        fault = replace(fault, then="reset")
    if isinstance(fault, ConnectionFault):
        return replace(fault, host=client_name(client), also=(), trigger=Trigger())
    if isinstance(fault, Crash | PowerLoss):  # the next may be for the same node
        return replace(fault, trigger=None, duration_ms=min(fault.duration_ms, slot_ms // 2))
    if isinstance(fault, GracefulStop):
        return replace(fault, host=choose.scenario.worker_hosts[0], trigger=None)
    if isinstance(fault, ClientCrash):
        return replace(fault, host=choose.targets.clients[-1], trigger=None)
    if isinstance(fault, Reshard):
        policy = choose.scenario.reshard_policy
        assert policy is not None
        if "move-slots" in policy.changes:
            return Reshard(change="move-slots", keys=policy.keys, method=fault.method)
        return Reshard(change=policy.changes[0])
    return replace(fault, trigger=None) if isinstance(fault, Fault) else fault
