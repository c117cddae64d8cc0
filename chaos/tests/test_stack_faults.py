"""A scenario on a user's stack, and the stories planned for it. None of this needs an engine."""

from dataclasses import replace

import pytest

from redquake_chaos.execute.setup import Setup
from redquake_chaos.execute.validation import validate
from redquake_chaos.explore.stack_costs import cost_of
from redquake_chaos.explore.stack_faults import (
    outlasting_ms,
    planned_faults,
    planned_stories,
    primaries_of,
)
from redquake_chaos.narrate.phrases import spoken_hosts
from redquake_chaos.scenarios.catalogue import scenario_named
from redquake_core.steps import Crash
from redquake_worlds.sim.world import SIM
from redquake_worlds.systems.redis import FAILOVER, SINGLE_ALWAYS, SINGLE_FORGETFUL
from redquake_worlds.systems.sharded import CLUSTER_WITH_REPLICAS
from redquake_worlds.world import OwnStack


@pytest.mark.parametrize("name", ["txn-single", "lock-token"])
@pytest.mark.parametrize(
    ("system", "breaks"),
    [
        (SINGLE_ALWAYS, False),
        (SINGLE_FORGETFUL, True),
        (FAILOVER, True),
    ],
)
def test_the_planned_stories_tell_a_safe_system_from_an_unsafe_one(name, system, breaks):
    setup = Setup(scenario_named(name), replace(SIM, stack=OwnStack(system, runs_alone=False)))
    stories = planned_stories(setup.scenario, outlasting_ms(1000), seed=1)
    assert any(setup.run(story).anomalies for story in stories) == breaks


@pytest.mark.parametrize(
    ("system", "outcomes"),
    [
        (SINGLE_ALWAYS, ["kept", "failed", "kept"]),
        (SINGLE_FORGETFUL, ["lost", "failed", "kept"]),
    ],
)
def test_a_cost_tells_when_writes_failed_and_which_were_lost(system, outcomes):
    crash = next(planned_faults(system, primaries_of(system)[0], 2000))
    crash = replace(crash, fault=Crash(host=crash.fault.host, duration_ms=2000))
    cost = cost_of(crash, SIM, system, lambda: False)
    assert [each.outcome for each in cost.stretches] == outcomes
    before, down, after = cost.stretches
    assert (before.start_ms, before.end_ms, down.end_ms) == (-1000, down.start_ms, after.start_ms)
    assert -25 <= down.start_ms <= 0
    assert 2000 <= down.end_ms - down.start_ms == cost.unavailable_ms < 2600
    assert cost.writes_acknowledged == before.writes + after.writes
    assert cost.writes_lost == (before.writes if "lost" in outcomes else 0)


def test_services_are_spoken_of_by_their_names():
    assert spoken_hosts(["redis-2", "redis-3"]) == "redis 2 and 3"


def test_each_shard_is_struck_and_nothing_is_expected():
    stack = OwnStack(replace(CLUSTER_WITH_REPLICAS, shards=CLUSTER_WITH_REPLICAS.shards[:3]), False)
    setup = Setup(scenario_named("lock-plain-delete"), replace(SIM, stack=stack))
    assert setup.scenario.breaks is None
    stories = planned_stories(setup.scenario, outlasting_ms(1000), seed=1)
    for story in stories:
        validate(story, setup)
    cuts = (step.host for story in stories for step in story.steps if step.kind == "partition")
    assert list(cuts) == ["shard-1-primary", "shard-2-primary", "shard-3-primary"]
