"""The simulation as a scout: it finds in seconds what is worth trying on the real thing.

What it sees is only ever a suggestion. Nothing is reported that a real play has not shown.
"""

from dataclasses import replace

from redquake_chaos.crew import Crew
from redquake_chaos.hunt import Hunt
from redquake_chaos.real_time.fitting import without_idle_cues
from redquake_chaos.stage import Stage
from redquake_core.budget import Budget
from redquake_core.chaos import ChaosStory
from redquake_worlds.sim.world import SIM


def simulated(stage: Stage) -> Stage | None:
    """The same scenario and faults in the simulation, if it can play there."""
    real = stage.world
    as_able = replace(
        SIM,
        faults=real.faults,
        pauses_nodes=real.pauses_nodes,
        sees_between_nodes=real.sees_between_nodes,
    )
    twin = Stage(stage.scenario, as_able)
    return None if twin.obstacle else twin


def scout(twin: Stage, crew: Crew, seed: int, seconds: float) -> list[ChaosStory]:
    """Shrunk stories that break the scenario there."""
    hunt = Hunt(twin, crew, lambda share_done, note: None)
    hunt.explore(seed, Budget(seconds), may_overrun=False)
    return [without_idle_cues(story, twin.scenario.system) for _, story in hunt.shrunk()]
