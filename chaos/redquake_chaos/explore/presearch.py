"""The simulation as a scout: it finds in seconds what is worth trying on the real thing.

What it sees is only ever a suggestion. Nothing is reported that a real run has not shown.
"""

from dataclasses import replace

from redquake_chaos.execute.fitting import without_unseen_triggers
from redquake_chaos.execute.process_pool import ProcessPool
from redquake_chaos.execute.setup import Setup
from redquake_chaos.explore.search import Search
from redquake_core.budget import Budget
from redquake_core.chaos import ChaosStory
from redquake_worlds.sim.world import SIM


def simulated(setup: Setup) -> Setup | None:
    """The same scenario and faults in the simulation, if it can run there."""
    real = setup.world
    as_able = replace(
        SIM,
        faults=real.faults,
        pauses_nodes=real.pauses_nodes,
        sees_between_nodes=real.sees_between_nodes,
    )
    twin = Setup(setup.scenario, as_able)
    return None if twin.obstacle else twin


def presearch(twin: Setup, pool: ProcessPool, seed: int, seconds: float) -> list[ChaosStory]:
    """Shrunk stories that break the scenario there."""
    hunt = Search(twin, pool, lambda share_done, note: None)
    hunt.explore(seed, Budget(seconds), may_overrun=False)
    return [without_unseen_triggers(story, twin.scenario.system) for _, story in hunt.shrunk()]
