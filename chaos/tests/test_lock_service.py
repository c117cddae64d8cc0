"""The lock service's scenarios: what holds, what breaks, and that planted bugs are caught."""

import pytest

from chaos.tests.setups import setup, story
from redquake_chaos.scenarios.recipes import fenced_counter
from redquake_core.budget import Budget
from redquake_core.chaos import Settings
from redquake_core.steps import EVERY_NODE, Burst, Operation, Partition, Pause, Trigger
from testkit.planted.lock_bugs import BUGS
from testkit.searching import explored, first_failure


def anomalies(run, told):
    return [finding.anomaly for finding in run.judge(run.record(told)).findings]


@pytest.mark.parametrize("scenario", ["lock-service", "lock-service-fenced"])
def test_it_holds_through_faults_and_elections(scenario):
    search = explored(setup(scenario), Budget(1, runs=30))
    tally = search.tally
    assert not search.candidates
    assert min(tally.stories_judged, tally.elections, tally.faults.total()) >= 5


# The search needs too long for these here. benchmarks/locks_planted.py times it.
SLOW_TO_FIND = {"deposed-leaders-stale-read", "restart-forgets-vote"}
LONG_SEARCHES = {
    *("conflict-not-overwritten", "new-leaders-stale-read", "skipped-fsync"),
    "restart-forgets-term-and-vote",
}


def test_a_leader_that_wakes_up_deposed_serves_no_stale_read():
    told = story(
        Operation(client=0, do="read"),
        Pause(host="leader", duration_ms=3000, gap_ms=300),
        Partition(host="leader", peers=(EVERY_NODE,), duration_ms=4000),
        Operation(client=1, do="acquire", gap_ms=1300),
        Operation(client=2, do="acquire"),
        Operation(client=0, do="read", gap_ms=1710),
        *(Operation(client=client, do="read", gap_ms=10) for client in (0, 1, 2) * 3),
    )
    assert anomalies(setup("lock-service"), told) == []
    with BUGS["deposed-leaders-stale-read"]():
        assert anomalies(setup("lock-service"), told) == ["not-linearizable"]


@pytest.mark.parametrize(
    "bug",
    [
        pytest.param(each, marks=[pytest.mark.slow] if each in LONG_SEARCHES else [])
        for each in BUGS
        if each not in SLOW_TO_FIND
    ],
)
def test_a_planted_bug_is_caught(bug):
    with BUGS[bug]():
        caught = first_failure(setup("lock-service"), runs=1500)
    assert anomalies(setup("lock-service"), caught.story) == []


def test_a_lock_that_outlives_its_lease_is_never_freed_though_the_last_acquire_waits():
    told = story(Operation(client=1, do="acquire"), Operation(client=2, do="acquire", gap_ms=100))
    assert anomalies(setup("lock-service"), told) == []
    with BUGS["lease-never-ends"]():
        assert anomalies(setup("lock-service"), told) == ["never-freed"]


def test_a_read_at_a_follower_that_is_cut_off_is_stale_unless_it_syncs():
    steps = (
        Partition(host="follower-2", peers=(EVERY_NODE,), duration_ms=6000),
        *(Operation(client=client, do="acquire", gap_ms=100) for client in range(3)),
        *(Operation(client=client, do="read", gap_ms=100) for client in range(3)),
    )
    assert anomalies(setup("lock-service-local-read"), story(*steps)) == ["not-linearizable"]
    assert anomalies(setup("lock-service"), story(*steps)) == []


def test_only_the_fence_saves_the_counter_from_a_paused_holder(monkeypatch):
    paused = story(
        Pause(host="client-0", trigger=Trigger(command="EVAL", skip=1), duration_ms=4000),
        Operation(client=0, do="increment"),
        Operation(client=1, do="increment", gap_ms=1000),
    )
    assert anomalies(setup("lock-service-fenced"), paused) == []
    unfenced = fenced_counter._WRITE.removeprefix(fenced_counter._FENCE)
    monkeypatch.setattr(fenced_counter, "_WRITE", unfenced)
    assert anomalies(setup("lock-service-fenced"), paused) == ["lost-update"]


def test_a_story_on_five_nodes_replays_exactly_and_snapshots_travel():
    told = story(
        Partition(host="leader", peers=(EVERY_NODE,), duration_ms=4000),
        Burst(seed=1, count=120, spacing_ms=30),
        settings=Settings(nodes=5),
    )
    first, second = (setup("lock-service").record(told) for _ in range(2))
    assert first.history == second.history
    assert "RAFT.INSTALL" in {command for *_, command in first.commands}
