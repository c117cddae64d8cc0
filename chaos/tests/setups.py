from redquake_chaos.execute.setup import Setup
from redquake_chaos.scenarios.catalogue import scenario_named
from redquake_core.chaos import ChaosStory
from redquake_core.steps import Operation, Pause, Trigger
from redquake_worlds.sim.world import SIM


def setup(name):
    return Setup(scenario_named(name), SIM)


def story(*steps, scenario="lock-plain-delete", **fields):
    return ChaosStory(scenario=scenario, seed=1, steps=steps, **fields)


def acquire(client, gap_ms=0):
    return Operation(client=client, do="acquire", gap_ms=gap_ms)


def release(client, gap_ms=0):
    return Operation(client=client, do="release", gap_ms=gap_ms)


LATE_DELETE = story(
    acquire(0),
    Pause(host="client-0", trigger=Trigger(command="DEL"), duration_ms=2500),
    release(0, gap_ms=100),
    acquire(1, gap_ms=2000),
    acquire(2, gap_ms=1000),
)
