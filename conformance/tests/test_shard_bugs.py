"""Nothing is found on the bundled cluster and proxy, and bugs planted in them are."""

import shlex
import sys
from contextlib import closing

import pytest
import redis

from conformance.tests.conftest import PLANTED_SHARDS
from conformance.tests.plans import first_finding, search
from conformance.tests.stories import story
from redquake_conformance.oracle.lockstep.run import ReadBack
from redquake_conformance.replay import replay
from redquake_conformance.setup.opening import TargetSpec, open_target
from redquake_conformance.target.bundled import serve_command
from redquake_conformance.triage.findings import script_of
from redquake_conformance.triage.investigation import Investigator
from redquake_conformance.triage.reproducer import PATIENT, Reproducer, Trial
from redquake_core.story import read_story
from redquake_worlds.external.address import parse_address
from redquake_worlds.external.connection import TargetConnection

STORED_STORY = PLANTED_SHARDS.parents[2] / "tests/stored/format-1/conformance-slot-move-story.json"


def planted(bug):
    return TargetSpec(
        start=shlex.join([sys.executable, str(PLANTED_SHARDS), bug]) + " --port {port}"
    )


def test_nothing_is_found_on_the_bundled_cluster():
    result = search(TargetSpec(start=serve_command("cluster")), runs=16)
    assert (result.verdict, result.primaries) == ("valid", 3)
    assert result.slot_moves > 0


@pytest.fixture(scope="module")
def proxy():
    with open_target(TargetSpec(start=serve_command("proxy"))) as target:
        yield TargetSpec(target.address.shown, disposable=True)


def test_nothing_is_found_on_the_bundled_proxy(proxy):
    result = search(proxy, runs=6)
    assert (result.verdict, result.primaries) == ("valid", 0)
    assert result.refused_across_shards > 0


@pytest.mark.parametrize("command", ["SCRIPT LOAD 'return 1'", "KEYS k*"])
def test_a_proxy_may_refuse_to_queue_what_reaches_every_shard(proxy, command):
    steps = story(f"MULTI; SET k1 a; {command}; EXEC; GET k1")
    with open_target(proxy) as target:
        reproducer = Reproducer(target)
        assert (
            reproducer.run(steps, Trial(ReadBack.ALL, PATIENT)),
            reproducer.most_steps_judged,
        ) == ([], 5)


def test_a_deleted_users_wait_takes_nothing_from_the_proxy(proxy):
    with redis.Redis.from_url(proxy.url, protocol=2) as admin:
        for _ in range(10):
            admin.execute_command("ACL SETUSER", "ann", "on", "nopass", "+@all", "~*")
            with closing(TargetConnection(parse_address(proxy.url), 5)) as waiter:
                waiter.call(b"AUTH", b"ann", b"a")
                waiter.send(b"BLPOP jobs 0\r\n")
                assert waiter.replies_within(0.02) == []
                assert admin.llen("jobs") == 0  # so the push finds an open line to the shard
                together = admin.pipeline(transaction=False).acl_deluser("ann").rpush("jobs", "a")
                assert together.lpop("jobs").execute() == [1, 1, b"a"]


def test_a_denial_in_a_transaction_is_no_refusal_across_shards(proxy):
    steps = story(
        "ACL SETUSER redquake-ann on >secret +@all -keys; 1: AUTH redquake-ann secret;"
        "1: MULTI; 1: KEYS k*; ACL LOG"
    )
    with open_target(proxy) as target:
        reproducer = Reproducer(target)
        assert reproducer.run(steps, Trial(ReadBack.NONE, PATIENT)) == []
        assert reproducer.most_steps_judged >= len(steps)


@pytest.mark.parametrize(
    ("bug", "groups", "mistake"),
    [
        ("cluster:exec-after-the-slot-left", ["string", "transactions"], "EXEC"),
        ("cluster:ask-for-moved", ["string"], "fails with ASK for MOVED"),
        ("cluster:asking-lasts", ["string"], "lacks the MOVED error"),
        ("cluster:no-tryagain", ["string"], "TRYAGAIN"),
        ("cluster:no-crossslot", ["string"], "CROSSSLOT"),
        ("cluster:ttl-lost-in-a-move", ["string"], "MIGRATE loses the TTL"),
        ("proxy:rename-half-done", ["generic"], "RENAME changes the data although it fails"),
        ("proxy:mget-shard-by-shard", ["string"], "MGET gives a wrong reply"),
    ],
)
def test_the_search_finds(request, bug, groups, mistake):
    if bug.startswith("cluster:"):  # the proxy lacks some commands
        request.getfixturevalue("without_probing")
    finding = first_finding(planted(bug), groups, checks=["sequences"])
    assert mistake in finding.title
    assert len(finding.steps) <= 8


def test_a_story_with_a_move_is_shrunk_and_told():
    noisy = story(
        "9@1: IMPORTING 0; 9@1: NODE 1; RPUSH k4{a} x y; EXPIRE k4{a} 1000; SET k2{a} b;"
        "9@2: IMPORTING 1; 9@1: MIGRATING 2; GET k3{a}; 9@1: MIGRATE k2{a} 2; 1@0: GET k2{a};"
        "9@1: MIGRATE k4{a} 2"
    )
    with open_target(planted("cluster:ttl-lost-in-a-move")) as target:
        reproducer = Reproducer(target)
        (candidate,) = reproducer.run(noisy, Trial(ReadBack.NAMED, PATIENT))
        found = Investigator(reproducer).investigate(candidate)
    assert list(script_of([*found.steps, *found.read])) == [
        "# node 0 is the primary that has {a} at first; follow no redirect",
        "# on node 0",
        "RPUSH k1{a} a",
        "EXPIRE k1{a} 1000",
        "# on node 1",
        'CLUSTER SETSLOT 15495 IMPORTING "<id of node 0>"',
        "# on node 0",
        'CLUSTER SETSLOT 15495 MIGRATING "<id of node 1>"',
        'MIGRATE "<host of node 1>" "<port of node 1>" k1{a} 0 5000',
        "# on node 1",
        "ASKING",
        "PTTL k1{a}",
    ]


def test_a_stored_story_with_a_move_shows_its_bug_and_no_other():
    stored = read_story(STORED_STORY)
    (finding,) = replay(stored, planted("cluster:exec-after-the-slot-left")).result.findings
    assert finding.cause == "EXEC: lacks the MOVED error"
    assert replay(stored, planted("cluster:ttl-lost-in-a-move")).result.verdict == "valid"
