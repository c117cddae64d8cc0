"""Atomic slot migration, on the real servers that have it."""

from pathlib import Path
from random import Random

import pytest

from chaos.tests.setups import setup, story
from chaos.tests.trials import do
from redquake_chaos.execute.move_methods import usable_methods
from redquake_chaos.execute.opening import executor_for
from redquake_chaos.execute.process_pool import ProcessPool
from redquake_chaos.execute.setup import Setup
from redquake_chaos.explore.dry_run import dry_run
from redquake_chaos.explore.random_faults import FaultChooser
from redquake_chaos.explore.sweep.points import points_of
from redquake_chaos.narrate.timeline import tell
from redquake_chaos.replay import replay
from redquake_chaos.scenarios.catalogue import scenario_named
from redquake_core.errors import UsageError
from redquake_core.steps import Crash, Partition, Reshard, Trigger
from redquake_core.story import read_story
from redquake_worlds.options import WorldOptions
from redquake_worlds.registry import open_world
from redquake_worlds.resharding import AtomicStage

REDIS, VALKEY = "redis-server-8.6", "valkey-server-9.1"
ATOMIC = "reshard-cluster-atomic"
MOVE = Reshard(change="move-slots", keys=("red",), method="atomic", gap_ms=100)  # node 3 to node 1
STORIES = Path(__file__).parents[2] / "examples" / "stories" / "atomic-migration"

# One that the source sends, and one that the target sends.
STAGES = {
    REDIS: ["SYNCSLOTS SNAPSHOT-EOF", "SYNCSLOTS RDBCHANNEL"],
    VALKEY: ["SYNCSLOTS PAUSED", "SYNCSLOTS REQUEST-PAUSE"],
}


@pytest.fixture
def on(need):
    def on(server, name=ATOMIC):
        return Setup(scenario_named(name), open_world(WorldOptions("local", need(server))))

    return on


def test_the_simulation_refuses_it():
    assert "the bundled server has no atomic slot migration" in setup(ATOMIC).obstacle
    with pytest.raises(UsageError, match="step 1: the bundled server has no atomic"):
        replay(setup("reshard-cluster"), story(MOVE, scenario="reshard-cluster"))


def test_a_proxy_has_no_such_method():
    with pytest.raises(UsageError, match="unknown method 'atomic'"):
        replay(setup("reshard-proxy-slots"), story(MOVE, scenario="reshard-proxy-slots"))


def test_an_older_server_refuses_it(on):
    with pytest.raises(UsageError, match="redis-server has no atomic slot migration"):
        replay(on("redis-server"), story(MOVE, scenario=ATOMIC))


@pytest.mark.parametrize("server", [REDIS, VALKEY])
def test_a_newer_server_has_both_methods(on, server):
    real = on(server, "reshard-cluster")
    assert usable_methods(real.scenario, real.world) == ("key-by-key", "atomic")


@pytest.mark.slow
@pytest.mark.parametrize("server", [REDIS, VALKEY])
def test_a_search_draws_both_methods_and_waits_for_stages(on, server):
    real = on(server, "reshard-cluster")
    targets = dry_run(executor_for(real, ProcessPool(jobs=1)), None)
    choose = FaultChooser(Random(0).choice, targets, real.scenario)
    assert {choose.reshard().method for _ in range(20)} == {"key-by-key", "atomic"}
    assert {"RESTORE-ASKING", *STAGES[server]} <= targets.node_commands.keys()


@pytest.mark.slow
@pytest.mark.parametrize("server", [REDIS, VALKEY])
@pytest.mark.parametrize("stage", [0, 1])
def test_a_partition_at_a_stage_holds_the_migration_up(on, server, stage):
    real, trigger = on(server), Trigger(command=STAGES[server][stage])
    cut = Partition(host="node-1", peers=("node-3",), duration_ms=700, trigger=trigger)
    run = real.run(story(do(0, "write red"), cut, MOVE, do(0, "read red", 2000), scenario=ATOMIC))
    recording = run.recording
    (healed,) = recording.ended.values()
    stages = {
        each.stage: event for event, each in recording.milestones if type(each) is AtomicStage
    }
    assert run.judgement.verdict == "valid"
    assert stages["started"].time < healed.time < stages["completed"].time
    assert set(STAGES[server]) <= {point.site.command for point in points_of(real, run)}
    told = [moment.sentence for moment in tell(recording, real.scenario.workload, None).moments]
    assert any(
        "an atomic migration of a slot from node 3 to node 1 starts" in each for each in told
    )


@pytest.mark.slow
@pytest.mark.parametrize("server", [REDIS, VALKEY])
def test_a_migration_whose_target_crashes_leaves_the_key_where_it_was(on, server):
    crash = Crash(host="node-1", duration_ms=100, trigger=Trigger(command="SYNCSLOTS SNAPSHOT-EOF"))
    run = on(server).run(story(do(0, "write red"), crash, MOVE, scenario=ATOMIC))
    assert (run.judgement.verdict, run.recording.faults) == ("valid", ["crash", "reshard"])
    assert run.recording.milestones[-1][1].error


@pytest.mark.slow
@pytest.mark.parametrize(
    ("server", "name"),
    [
        (REDIS, "redis-source-resumes-writes"),
        (VALKEY, "valkey-source-resumes-writes"),
        (REDIS, "target-fails-over"),
        (VALKEY, "target-fails-over"),
    ],
)
def test_a_kept_story_loses_its_write(on, server, name):
    kept = read_story(STORIES / f"{name}.json")
    assert on(server, kept.scenario).run(kept).shows("not-linearizable")
