"""Bugs planted in the cluster and the proxy are caught. benchmarks/sharding_planted.py searches
for them all; here the slower ones get a story, which shows that the workloads can see them."""

import pytest

from chaos.tests.setups import setup, story
from redquake_core.chaos import NEVER_EXPECTED
from redquake_core.steps import Delay, Operation, Reshard, Trigger
from testkit.planted.resharding_bugs import BUGS_BY_SCENARIO, IN_THE_CLUSTER
from testkit.searching import first_failure

BOTH = "txn append {u}x and append {u}y"


def in_a_move(*steps):
    """The first of the two keys moves at 250 ms, and the second at 350 ms."""
    move = Reshard(change="move-slots", keys=("{u}x",), stage_ms=100, gap_ms=50)
    return story(Operation(client=0, do=BOTH), move, *steps)


STORIES = {
    "exec-accepted-after-the-slot-left": in_a_move(
        Delay(host="client-1", trigger=Trigger(command="EXEC"), duration_ms=1000),
        Operation(client=1, do=BOTH),
    ),
    "ask-treated-as-moved": in_a_move(
        Operation(client=1, do="txn read {u}x", gap_ms=230),
        Operation(client=1, do="txn read {u}y"),
    ),
    "split-keys-served": in_a_move(
        Operation(client=1, do="txn read {u}x and read {u}y", gap_ms=250)
    ),
    "key-left-on-the-source": in_a_move(),
}
LONG_SEARCHES = {"write-during-a-move-lost"}


@pytest.mark.parametrize(
    ("scenario", "bug"),
    [
        pytest.param(name, bug, marks=[pytest.mark.slow] if bug in LONG_SEARCHES else [])
        for name, bugs in BUGS_BY_SCENARIO.items()
        for bug in bugs
        if bug not in STORIES
    ],
)
def test_a_search_catches_a_planted_bug(scenario, bug):
    with BUGS_BY_SCENARIO[scenario][bug]():
        failure = first_failure(setup(scenario), runs=1000)
        assert NEVER_EXPECTED.isdisjoint(failure.anomalies)  # it is the wrong data that shows


@pytest.mark.parametrize("bug", STORIES)
def test_a_story_shows_a_planted_bug_and_holds_without_it(bug):
    cluster = setup("reshard-cluster")
    assert cluster.judge(cluster.record(STORIES[bug])).verdict == "valid"
    with IN_THE_CLUSTER[bug]():
        assert cluster.judge(cluster.record(STORIES[bug])).verdict == "invalid"
