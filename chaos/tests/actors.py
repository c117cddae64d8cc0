"""Runs a user's functions in the simulation."""

import redis

import redquake
from redquake_chaos.execute.setup import Setup
from redquake_core.budget import Budget
from redquake_core.chaos import ChaosStory
from redquake_core.steps import Operation
from redquake_worlds.sim.world import SIM
from testkit.searching import explored


def connect(env):
    return redis.Redis.from_url(env.url)


def run(scenario, *steps, seed=1):
    """Give the recording, and the anomalies in it."""
    setup = Setup(scenario, SIM)
    recording = setup.record(ChaosStory(scenario=scenario.name, seed=seed, steps=steps))
    return recording, [finding.anomaly for finding in setup.judge(recording).findings]


def anomalies_in_a_batch(scenario, stories=20):
    search = explored(Setup(scenario, SIM), Budget(1, stories))
    assert search.tally.stories_judged, search.tally.unknown_because
    return set(search.candidates)


def run_calls(function, *faults, clients=1, factory=connect, seed=1, **options):
    """Each client calls the function once, all at the same moment."""
    scenario = redquake.scenario(factory, {"call": function}, invariant=lambda: True, **options)
    calls = (Operation(client=client, do="call") for client in range(clients))
    return run(scenario, *faults, *calls, seed=seed)


def endings(recording):
    return [event for event in recording.history if event.f == "call" and event.type != "invoke"]


def results(function, *faults, **options):
    recording, anomalies = run_calls(function, *faults, **options)
    assert anomalies == [], recording.traceback
    assert [event.error for event in endings(recording) if event.error] == []
    return [event.value for event in endings(recording)]


def result(function, *faults, **options):
    (only,) = results(function, *faults, **options)
    return only
