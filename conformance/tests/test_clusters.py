"""On real clusters: no false alarm, every stage of a move met, and nothing left behind."""

import re
import threading
from contextlib import closing

import pytest
import redis

from conformance.tests.clusters import move_slot, on_each, slots_seen
from conformance.tests.plans import search
from conformance.tests.stories import story
from redquake_conformance.oracle.lockstep.run import ReadBack, Run
from redquake_conformance.replay import replay
from redquake_conformance.setup.opening import TargetSpec, open_target
from redquake_conformance.story.steps import to_records
from redquake_conformance.tally import Tally
from redquake_conformance.triage.reproducer import PATIENT
from redquake_core.conformance import ConformanceStory
from redquake_core.errors import UsageError
from redquake_reference.slots import key_slot
from redquake_worlds.external.naming import new_prefix
from testkit.real_cluster import real_cluster

OPEN = "9@1: IMPORTING 0; 9@0: MIGRATING 1"
MOVE = f"{OPEN}; 9@1: NODE 1; 9@0: NODE 1"


def new_run(target, tally):
    return closing(Run(target, tally, ReadBack.ALL, PATIENT, new_prefix(), key_slot(b"a")))


def replayed(text, spec):
    return replay(ConformanceStory(title="", seed=0, steps=to_records(story(text))), spec).result


def check_a_search_with_moves(urls):
    before = slots_seen(urls)
    result = search(TargetSpec(urls[1], disposable=True), runs=12)
    assert (result.verdict, result.findings, result.primaries) == ("valid", [], 3)
    assert result.slot_moves > 0
    assert set(result.slot_move_steps) == {"IMPORTING", "MIGRATING", "MIGRATE", "NODE", "STABLE"}
    assert set(result.redirects) == {"MOVED", "ASK", "TRYAGAIN", "CROSSSLOT"}
    assert (slots_seen(urls), on_each(urls, "DBSIZE")) == (before, [0, 0, 0])


def test_nothing_is_found_on_redis_while_slots_move(cluster):
    check_a_search_with_moves(cluster)


@pytest.fixture(scope="module")
def valkey_cluster(need):
    with real_cluster(need("valkey-server")) as urls:
        yield urls


@pytest.mark.slow
def test_nothing_is_found_on_valkey_while_slots_move(valkey_cluster):
    check_a_search_with_moves(valkey_cluster)


@pytest.mark.parametrize(
    "text",
    [
        "XADD k1{a} 1 a b; XREAD BLOCK 0 STREAMS k1{a} k2{a} $ $;"
        f"{OPEN}; 1: XADD k1{{a}} 2 a b",
        "XGROUP CREATE k1{a} g $ MKSTREAM; XREADGROUP GROUP g c BLOCK 0 STREAMS k1{a} >;"
        f"{OPEN}; 9: MIGRATE k1{{a}} 1",
        f"{OPEN}; @1: ASKING; BLPOP k1{{a}} 0; 1: RPUSH k1{{a}} a",
        f"{OPEN}; @0: MULTI; SPUBLISH ch1{{a}} x; EXEC",
        f"MULTI; GET k1{{a}}; GET; {MOVE}; EXEC",
        f"SET k1{{a}} a; WATCH k1{{a}}; MULTI; GET k1{{a}}; {OPEN}; 9: MIGRATE k1{{a}} 1; EXEC",
        f"{OPEN}; @0: MULTI; WATCH k1{{a}}; EXEC",
        "@1: ZRANK k1{a} a a",
        f"SSUBSCRIBE ch2{{a}} ch1{{a}} ch3{{a}}; {MOVE}",
    ],
)
def test_where_versions_differ_in_a_move_each_is_predicted(cluster, valkey_cluster, text):
    for urls in (cluster, valkey_cluster):
        with (
            open_target(TargetSpec(urls[0], disposable=True)) as target,
            new_run(target, Tally()) as run,
        ):
            run.execute(story(text))
        assert (run.differences, run.steps_judged) == ([], len(story(text)))


@pytest.mark.parametrize(
    ("text", "redirects"),
    [
        ("@1: GET k1{a}; @2: MGET k1{a} k2{b}", ["CROSSSLOT", "MOVED"]),
        (f"SET k1{{a}} 1; {OPEN}; @0: MGET k1{{a}} k2{{a}}; @0: GET k2{{a}}", ["ASK", "TRYAGAIN"]),
        (f"{OPEN}; @1: ASKING; SET k1{{a}} 1; @1: GET k1{{a}}", ["MOVED"]),
        (f"MULTI; SET k1{{a}} 1; {MOVE}; EXEC", ["MOVED"]),
        (f"SET k1{{a}} 1 EX 99; MULTI; GET k1{{a}}; {OPEN}; 9: MIGRATE k1{{a}} 1; EXEC", ["ASK"]),
        (f"BLPOP k1{{a}} 0; {MOVE}", ["MOVED"]),
        (f"{OPEN}; @1: ASKING; BLPOP k1{{a}} 0; 9@1: STABLE", ["MOVED"]),
        (f"{OPEN}; 9@0: NODE 1; @0: GET k1{{a}}; @1: GET k1{{a}}", ["MOVED", "MOVED"]),
        (f"SET k1{{a}} 1; {OPEN}; 9@0: NODE 1; @0: GET k1{{a}}", []),
    ],
)
def test_each_node_s_answer_is_predicted(cluster, text, redirects):
    before, tally = slots_seen(cluster), Tally()
    with (
        open_target(TargetSpec(cluster[0], disposable=True)) as target,
        new_run(target, tally) as run,
    ):
        run.execute(story(text))
    assert (run.differences, run.steps_judged) == ([], len(story(text)))
    assert sorted(tally.redirects.elements()) == redirects
    assert slots_seen(cluster) == before


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        (f"SET k1{{a}} 1; {OPEN}; 9: MIGRATE k1{{a}} 1; 9@1: NODE 1; GET k1{{a}}", "valid"),
        (f"SET k1{{a}} 1; {MOVE}; GET k1{{a}}", "unknown"),  # gossip would delete the key
        (f"SET k1{{a}} 1 PXAT {2**63 - 1}; {OPEN}; 9: MIGRATE k1{{a}} 1", "unknown"),
    ],
)
def test_a_story_with_a_move_is_replayed_if_it_has_one_outcome(cluster, text, verdict):
    assert replayed(text, TargetSpec(cluster[2], disposable=True)).verdict == verdict


def test_a_slot_that_was_just_handed_back_can_move_again_at_once(cluster):
    """Redis lets the new owner's claim lose if it has not heard the epoch of the last move."""
    spec = TargetSpec(cluster[2], disposable=True)
    stories = [f"{OPEN}; 9@0: NODE 1; @0: GET k1{{a}}", f"{OPEN}; 9@1: NODE 1; GET k1{{a}}"] * 5
    assert {replayed(text, spec).verdict for text in stories} == {"valid"}


def test_a_story_without_tags_is_also_played_in_one_slot(cluster):
    on_each(cluster, "CONFIG", "RESETSTAT")
    assert replayed("SET k1 a; COPY k1 k2", TargetSpec(cluster[0])).verdict == "valid"
    assert re.search(rb"cmdstat_copy:calls=[1-9]", stats(cluster))


def stats(urls):
    return b"".join(on_each(urls, "INFO", "commandstats"))


@pytest.mark.parametrize(
    ("text", "disposable", "cause"),
    [
        (OPEN, False, "needs --disposable"),
        ("@1: ASKING", False, "needs --disposable"),
        ("@3: PING", True, "needs a cluster of 4 primaries"),
        ("IMPORTING 7", True, "needs a cluster of 8 primaries"),
        ("CLUSTER FLUSHSLOTS", True, "is never sent"),
    ],
)
def test_a_story_that_may_not_be_played_is_refused(cluster, text, disposable, cause):
    with pytest.raises(UsageError, match=cause):
        replayed(text, TargetSpec(cluster[0], disposable=disposable))


def test_a_cluster_that_holds_data_is_left_as_it_was(cluster):
    before, theirs = slots_seen(cluster), ["k1", "k2", "a", "k1{a}", "0", ""]
    with redis.RedisCluster.from_url(cluster[0]) as client:
        client.mset_nonatomic(dict.fromkeys(theirs, "mine"))
        on_each(cluster, "CONFIG", "RESETSTAT")
        result = search(TargetSpec(cluster[2]), runs=8)
        assert client.mget_nonatomic(theirs) == [b"mine"] * len(theirs)
    assert (result.verdict, result.slot_moves) == ("valid", 0)
    assert result.redirects["MOVED"] > 0
    assert "No slot was moved, as that needs --disposable." in result.notes
    assert (slots_seen(cluster), sum(on_each(cluster, "DBSIZE"))) == (before, len(theirs))
    for name in (b"flushall", b"cluster|setslot", b"migrate", b"asking"):
        assert b"cmdstat_%b:" % name not in stats(cluster)
    on_each(cluster, "FLUSHALL")


def test_a_run_whose_slot_somebody_else_moves_is_given_up_and_cleared_away(cluster):
    tally, slot = Tally(), key_slot(b"a")
    with open_target(TargetSpec(cluster[0])) as target:
        with new_run(target, tally) as run:
            run.execute(story("SET k1{a} 1"))
            move_slot(cluster, slot, 2, 0)
            run.execute(story("GET k1{a}"))
        assert (run.differences, tally.disturbed_runs) == ([], 1)
        assert on_each(cluster, "DBSIZE") == [0, 0, 0]
    move_slot(cluster, slot, 0, 2)


@pytest.mark.slow
def test_a_search_raises_no_alarm_while_somebody_else_chases_its_keys(need):
    done = threading.Event()

    def chase(urls):
        while not done.wait(0.3):
            for source, keys in enumerate(on_each(urls, "KEYS", "*")):
                if keys:
                    move_slot(urls, key_slot(keys[0]), source, (source + 1) % len(urls))
                    break

    with real_cluster(need("redis-server")) as urls:
        chaser = threading.Thread(target=chase, args=[urls])
        before = slots_seen(urls)
        chaser.start()
        try:
            result = search(TargetSpec(urls[0]), runs=15)
        finally:
            done.set()
            chaser.join()
        assert (result.findings, on_each(urls, "DBSIZE")) == ([], [0, 0, 0])
        assert slots_seen(urls) != before
        assert all(name.startswith(("BF.", "CL.", "SORT", "MOVE")) for name in result.unsupported)
