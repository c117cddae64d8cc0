"""The lock service's scenarios: what holds, what breaks, and that planted bugs are caught."""

import pytest

from chaos.tests.lock_bugs import BUGS
from chaos.tests.setups import setup, story
from redquake_chaos.explore.batches import Tally, batch_stories, run_batch
from redquake_chaos.scenarios.recipes import fenced_counter
from redquake_core.chaos import Settings
from redquake_core.steps import EVERY_NODE, Burst, Operation, Partition, Pause, Trigger

# Where to start, so that the test is quick. Any start would do within about a minute.
LIKELY_BATCH = {
    "reply-before-majority": 5,
    "new-leaders-stale-read": 2,
    "deposed-leaders-stale-read": 31,
    "skipped-fsync": 2,
    "repeat-applied-twice": 3,
    "snapshot-forgets-token-counter": 1,
    "new-leader-ends-leases": 1,
    "conflict-not-overwritten": 5,
}
BATCHES_IN_A_MINUTE = 120


def batches(scenario, numbers):
    run = setup(scenario)
    return (run_batch(run, 0, number, batch_stories(run)) for number in numbers)


def anomalies(run, told):
    return [finding.anomaly for finding in run.judge(run.record(told)).findings]


@pytest.mark.parametrize("scenario", ["lock-service", "lock-service-fenced"])
def test_it_holds_through_faults_and_elections(scenario):
    tally = Tally()
    for batch in batches(scenario, range(2)):
        assert batch.failures == []
        tally.add(batch.tally)
    assert min(tally.stories_judged, tally.elections, tally.faults.total()) >= 5


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(bug):
    first = LIKELY_BATCH.get(bug, 0)
    with BUGS[bug]():
        searched = batches("lock-service", range(first, first + BATCHES_IN_A_MINUTE))
        _, caught = next(failure for batch in searched for failure in batch.failures)
    assert anomalies(setup("lock-service"), caught) == []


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
