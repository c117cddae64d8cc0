"""On real clusters that migrate slots atomically: no false alarm, and nothing left behind."""

import pytest

from conformance.tests.clusters import on_each, slots_seen
from conformance.tests.plans import search
from conformance.tests.stories import story
from redquake_conformance.oracle.engine.slot_move import SlotMove
from redquake_conformance.replay import replay
from redquake_conformance.setup.opening import TargetSpec
from redquake_conformance.story.slot_steps import AtomicMove, slot_step
from redquake_conformance.story.steps import OPERATOR, Step, to_records
from redquake_core.conformance import ConformanceStory
from redquake_core.errors import UsageError
from redquake_reference.slots import key_slot
from redquake_worlds.resharding.migrations import REDIS, VALKEY
from testkit.real_cluster import real_cluster

SERVERS = {"redis-server-8.6": REDIS, "valkey-server-9.1": VALKEY}


@pytest.fixture(scope="module", params=SERVERS)
def nodes(request, need):
    with real_cluster(need(request.param)) as urls:
        yield urls, SERVERS[request.param]


def replayed(urls, dialect, before, after):
    """The slot of {a} goes from node 0 to node 1 in between."""
    command = AtomicMove(key_slot(b"a"), dialect, 1).command
    move = Step(OPERATOR, command, node=int(dialect.starts_at_target))
    steps = to_records([*story(before), move, *story(after)])
    spec = TargetSpec(urls[0], disposable=True)
    return replay(ConformanceStory(title="", seed=0, steps=steps), spec).result


@pytest.mark.parametrize("move", [AtomicMove(7, REDIS), AtomicMove(7, VALKEY, 2)])
def test_a_move_reads_as_it_was_written(move):
    assert slot_step(move.command) == move


def test_a_range_of_slots_is_no_step():
    assert slot_step((b"CLUSTER", b"MIGRATION", b"IMPORT", b"7", b"9")) is None


def test_keys_deadlines_watches_and_waits_are_predicted(nodes):
    urls, dialect = nodes
    seen = slots_seen(urls)
    before = "0: SET k1{a} v EX 1000; 1: WATCH k1{a}; 2: BLPOP k2{a} 0"
    after = "1: MULTI; 1: EXEC; 0@0: GET k1{a}; 0@1: GET k1{a}; 0@1: TTL k1{a}"
    assert replayed(urls, dialect, before, after).verdict == "valid"
    assert (slots_seen(urls), on_each(urls, "DBSIZE")) == (seen, [0, 0, 0])


def test_the_other_server_s_command_is_refused(nodes):
    urls, dialect = nodes
    other = VALKEY if dialect is REDIS else REDIS
    with pytest.raises(UsageError, match=f"needs a cluster that has {other.name}"):
        replayed(urls, other, "0: GET k1{a}", "0: GET k1{a}")


@pytest.mark.slow
def test_a_key_that_differs_after_a_move_is_found(nodes, monkeypatch):
    move_atomically = SlotMove._move_atomically

    def lose_keys(move, destination, now_ms):
        move_atomically(move, destination, now_ms)
        move.model.nodes[destination].databases[0].flush()

    monkeypatch.setattr(SlotMove, "_move_atomically", lose_keys)
    assert replayed(*nodes, "0: SET k1{a} v", "0: GET k1{a}").verdict == "invalid"


@pytest.mark.slow
def test_a_search_moves_slots_both_ways(nodes):
    urls, dialect = nodes
    result = search(TargetSpec(urls[0], disposable=True), runs=8, groups=["list"])
    assert (result.verdict, result.findings) == ("valid", [])
    assert {AtomicMove(0, dialect).kind, "IMPORTING", "NODE"} <= set(result.slot_move_steps)
