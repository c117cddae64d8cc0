"""Proxies and clusters behave as listed while keys move. benchmarks/ searches them at length."""

import dataclasses

import pytest

from chaos.tests.setups import setup, story
from chaos.tests.trials import do
from chaos.tests.trials import run as searched
from redquake_chaos.execute.setup import Setup
from redquake_chaos.narrate.timeline import tell
from redquake_chaos.replay import replay
from redquake_chaos.results.key_movement import measure_growth
from redquake_core.errors import UsageError
from redquake_core.steps import (
    Await,
    Crash,
    Delay,
    DropReply,
    Partition,
    Reshard,
    Trigger,
)
from redquake_worlds.resharding import Began, Ended, ReshardPolicy
from redquake_worlds.sim.world import SIM

ADD = Reshard(change="add-shard", gap_ms=100)


def move(*keys, stage_ms=0, gap_ms=0, **fields):
    return Reshard(change="move-slots", keys=keys, stage_ms=stage_ms, gap_ms=gap_ms, **fields)


def story_for(name, *steps):
    return setup(name).record(story(*steps, scenario=name))


def replayed(name, *steps):
    return replay(setup(name), story(*steps, scenario=name)).result


def sentences(name, *steps):
    timeline = tell(story_for(name, *steps), setup(name).scenario.workload, None)
    return [moment.sentence.partition(", ")[2] for moment in timeline.moments]


def changes(recording):
    """Each that began, and whether it was finished."""
    milestones = [each for _, each in recording.milestones if isinstance(each, Began | Ended)]
    pairs = zip(milestones[::2], milestones[1::2], strict=True)
    return [(began.change, ended.error is None) for began, ended in pairs]


BREAKING = {
    "reshard-proxy-modulo": [do(0, "write red"), ADD],
    "reshard-proxy-ring": [do(0, "write red"), ADD],
    "proxy-eject": [
        do(0, "write red"),
        Partition(host="shard-2", duration_ms=1500, gap_ms=100),
        do(0, "read red"),
        do(0, "read red"),
    ],
    "reshard-cluster-stale-ask": [
        do(0, "write red"),
        *[move("red", stage_ms=300)] * 3,
        Delay(host="client-1", trigger=Trigger(command="ASKING"), duration_ms=2100),
        do(1, "read red", gap_ms=700),
    ],
    "reshard-cluster-failover": [
        Partition(host="shard-3-primary", peers=("nodes",), duration_ms=3000),
        do(0, "write red"),
        Await(),
    ],
}


@pytest.mark.parametrize("name", BREAKING)
def test_a_known_story_breaks_it_on_any_network(name):
    result = replayed(name, *BREAKING[name])
    assert (result.verdict, result.exit_code) == ("invalid", 0)
    assert not result.findings[0].timing_dependent


def test_slots_survive_the_story_that_breaks_the_other_placements():
    assert replayed("reshard-proxy-slots", *BREAKING["reshard-proxy-ring"]).verdict == "valid"


def test_a_search_finds_what_a_new_server_list_loses():
    (finding,) = searched(setup("reshard-proxy-modulo"), runs=30).findings
    assert len(finding.steps) <= 3
    assert finding.evidence.resharding.share_lost > 0.5


@pytest.mark.parametrize("name", ["txn-proxy", "reshard-cluster", "reshard-proxy-slots"])
def test_it_holds_under_every_one_of_its_faults(name):
    result = searched(setup(name), runs=10)
    assert result.verdict == "valid"
    assert min(result.faults.values()) > 0
    assert result.operations_ok > 100


def test_there_is_no_verdict_unless_keys_moved():
    scenario = setup("reshard-proxy-slots").scenario
    already_even = ReshardPolicy(scenario.reshard_policy.keys, changes=("rebalance",))
    result = searched(
        Setup(dataclasses.replace(scenario, reshard_policy=already_even), SIM), runs=10
    )
    assert (result.verdict, result.keys_moved) == ("unknown", 0)
    assert result.reason == "no key moved to another shard while clients were at work"


@pytest.mark.parametrize(("gap_ms", "moved"), [(150, 1), (2000, 0)])
def test_a_key_counts_as_moved_only_under_load(gap_ms, moved):
    steps = do(0, "write red"), move("red", stage_ms=100, gap_ms=50), do(1, "read red", gap_ms)
    assert story_for("reshard-cluster", *steps).keys_moved_under_load == moved


@pytest.mark.parametrize(
    ("name", "moved", "lost"),
    [
        ("reshard-proxy-modulo", 0, 0.75),
        ("reshard-proxy-ring", 0, 0.25),
        ("reshard-proxy-slots", 0.25, 0),
        ("reshard-cluster", 0.25, 0),
    ],
)
def test_what_a_fourth_shard_moves_and_loses(name, moved, lost):
    growth = measure_growth(setup(name))
    assert growth.change == "from 3 shards to 4"
    assert (growth.share_moved, growth.share_lost) == pytest.approx((moved, lost), rel=0.15)
    assert sum(growth.keys_before.values()) == 1000
    assert sum(growth.keys_after.values()) == round(1000 * (1 - growth.share_lost))


def test_a_story_tells_each_stage_of_a_move_and_the_redirects():
    steps = do(0, "write red"), move("red", stage_ms=100, gap_ms=50), do(1, "read red", 250)
    assert sentences("reshard-cluster", *steps, do(2, "read red", 500))[:9] == [
        "client 0 writes 1 to red (it sends SET to node 3).",
        "the operator starts to move slots to shard 1 (node 1).",
        "node 1 gets ready to import slot 11925: it now serves that slot after ASKING.",
        "node 3 starts to give up slot 11925: for keys that it lacks, it says to ask node 1.",
        "the key red moves from node 3 to node 1.",
        "client 1 reads 1 from red (it sends GET to node 3, ASKING, then GET to node 1).",
        "slot 11925 now belongs to node 1.",
        "the operator is done.",
        "client 2 reads 1 from red (it sends GET to nodes 1 and 3).",
    ]


def test_a_transaction_whose_keys_are_parted_fails_and_has_no_effect():
    both = "txn append {u}x and append {u}y"
    steps = do(0, both), move("{u}x", stage_ms=100, gap_ms=50), do(1, both, 250)
    history = story_for("reshard-cluster", *steps).history
    (refused,) = [event for event in history if event.type == "fail"]
    assert refused.error.startswith("TRYAGAIN")


def test_a_reply_lost_after_a_redirect_leaves_the_outcome_unknown():
    lost = DropReply(host="client-0", trigger=Trigger(command="SET", skip=1), then="reset")
    history = story_for("reshard-cluster", move("red"), lost, do(0, "write red", 100)).history
    assert [event.type for event in history if event.process == 0] == ["invoke", "info"]


def test_a_slot_moves_only_once_where_the_claim_says_so():
    result = replayed("reshard-cluster", do(0, "write red"), move("red"), move("red"))
    assert result.faults["reshard"] == 1
    assert result.notes[0].startswith("1 of the 2 reshard faults never struck")


@pytest.mark.parametrize("name", ["reshard-cluster-failover", "reshard-proxy-slots"])
def test_every_change_in_turn_loses_nothing(name):
    recording = story_for(
        name,
        *(do(0, f"write {key}") for key in ("red", "green", "blue")),
        ADD,
        move("blue", width=2000),
        Reshard(change="rebalance"),
        Reshard(change="remove-shard", shard="shard-2"),
        Reshard(change="add-shard"),  # none is spare
    )
    done = ["add-shard", "move-slots", "rebalance", "remove-shard"]
    assert changes(recording) == [(change, True) for change in done]
    assert setup(name).judge(recording).verdict == "valid"


@pytest.mark.parametrize(
    "fault",
    [
        Crash(host="node-1", duration_ms=100, gap_ms=50),
        Crash(host="node-3", duration_ms=100, gap_ms=50),
        Crash(host="node-1", duration_ms=3000, gap_ms=250),
        Crash(host="node-3", duration_ms=3000, gap_ms=250),
        DropReply(host="node-3", trigger=Trigger(command="RESTORE-ASKING")),
    ],
    ids=["target restarts", "source restarts", "target fails", "source fails", "reply is lost"],
)
def test_healing_repairs_a_move_that_a_fault_cut_short(fault):
    name = "reshard-cluster-failover"
    recording = story_for(name, do(0, "write red"), move("red", stage_ms=100, gap_ms=50), fault)
    first, *_, last = changes(recording)
    assert (first, last) == (("move-slots", False), ("repair", True))
    assert setup(name).judge(recording).verdict == "valid"


def test_a_spare_that_missed_its_introduction_is_introduced_again():
    name = "reshard-cluster-failover"
    unreachable = Partition(host="node-7", peers=("nodes",), duration_ms=6000)
    recording = story_for(name, unreachable, ADD, do(0, "write red"))
    assert changes(recording) == [("add-shard", False)]
    assert setup(name).judge(recording).verdict == "valid"


def test_a_proxy_is_asked_again_for_a_change_whose_reply_was_lost():
    lost = DropReply(host="operator", trigger=Trigger(command="PROXY", skip=6), then="reset")
    scenario = dataclasses.replace(setup("reshard-proxy-slots").scenario, client_links_only=False)
    recording = Setup(scenario, SIM).record(story(do(0, "write blue"), lost, ADD))
    assert changes(recording) == [("add-shard", False), ("repair", True)]
    assert recording.milestones[-2][1].key == "blue"


@pytest.mark.parametrize(
    ("name", "step", "complaint"),
    [
        ("reshard-cluster", move(), "move-slots needs keys"),
        ("reshard-cluster", move("mauve"), "unknown key 'mauve'"),
        ("reshard-cluster", move("red", shard="shard-9"), "unknown shard 'shard-9'"),
        ("reshard-cluster", Delay(host="node-1", duration_ms=1), "clients' links only"),
        ("reshard-proxy-ring", move("red"), "choose from add-shard, remove-shard"),
        ("lock-token", ADD, "unknown change 'add-shard'; choose from none in this scenario"),
    ],
)
def test_a_step_beyond_the_scenario_is_refused(name, step, complaint):
    with pytest.raises(UsageError, match=complaint):
        replayed(name, step)
