"""Random stories: they are valid, their mixes vary, and their faults follow on each other."""

from collections import Counter
from itertools import pairwise
from random import Random

import pytest

from chaos.tests.setups import setup
from redquake_chaos.execute.schedule import timed
from redquake_chaos.execute.validation import validate
from redquake_chaos.explore.mixes import draw_mix
from redquake_core.steps import Burst, Crash, DropReply, Partition, Pause, Reshard
from testkit.searching import random_stories


@pytest.mark.parametrize(
    "name", ["lock-service", "redlock-no-release", "reshard-proxy-slots", "txn-no-rollback"]
)
def test_every_story_could_be_saved_and_replayed(name):
    for story in random_stories(setup(name), "seed", 60):
        validate(story, setup(name))


def test_mixes_favour_each_operation_and_keep_at_least_two():
    random, scenario = Random(1), setup("lock-service").scenario
    mixes = [Counter(draw_mix(random, scenario).operations) for _ in range(100)]
    favoured = {do for mix in mixes for do, count in mix.items() if 2 * count > mix.total()}
    assert favoured == set(scenario.workload.operations)
    assert {len(mix) for mix in mixes} == {2, 3, 4}


def test_a_mix_with_one_key_uses_and_moves_only_that():
    random, scenario = Random(1), setup("reshard-proxy-slots").scenario
    mix = next(each for _ in range(20) if (each := draw_mix(random, scenario)).key)
    move = Reshard(change="move-slots", keys=scenario.reshard_policy.keys)
    moved, *operations = mix.applied_to([move, Burst(seed=1, count=20, spacing_ms=5)])
    assert moved.keys == (mix.key,)
    assert [each.do.split()[1] for each in operations] == [mix.key] * 20


def test_a_node_with_no_stand_in_is_often_stalled_past_a_lease():
    def has_it(story):
        stalls = (each for each in story.steps if isinstance(each, Pause | Partition))
        lease_ms = story.settings.lease_ms
        return any(each.hosts == ("store",) and each.duration_ms > lease_ms for each in stalls)

    assert sum(map(has_it, random_stories(setup("lock-service-fenced"), "seed", 90))) >= 8


def test_a_restart_often_comes_soon_after_another_fault():
    def has_it(story):
        faults = [each for each in timed(story.steps) if isinstance(each[1], DropReply | Crash)]
        return any(
            (first.kind, second.kind) == ("drop-reply", "crash") and later_ms - at_ms <= 400
            for (at_ms, first), (later_ms, second) in pairwise(faults)
        )

    assert sum(map(has_it, random_stories(setup("queue-ack"), "seed", 90))) >= 20
