"""No false alarm on real servers, and real findings on a fake and on a proxy."""

import sys

import pytest
import redis

from conformance.tests.plans import first_finding, search
from conformance.tests.stories import story
from redquake_conformance.generate.command_set import GROUPS
from redquake_conformance.oracle.lockstep.run import ReadBack
from redquake_conformance.setup.opening import TargetSpec, open_target
from redquake_conformance.target.safety import CALLING_SCRIPTS
from redquake_conformance.triage.reproducer import PATIENT, Reproducer, Trial
from testkit.processes import free_ports
from testkit.versions import PROGRAMS

FAKEREDIS = """
import sys, fakeredis
server = fakeredis.TcpFakeServer(("127.0.0.1", int(sys.argv[1])))
server.serve_forever()
"""


def at(port, **spec):
    return TargetSpec(f"redis://127.0.0.1:{port}", **spec)


@pytest.mark.parametrize("name", ["redis-7.0", "valkey-9"])
def test_nothing_is_found_on_the_real_thing(start_redis, name):
    groups = [group for group in GROUPS if group != "acl"]  # which has a file of its own
    result = search(
        at(start_redis(program=PROGRAMS[name]), disposable=True), runs=20, groups=groups
    )
    assert (result.verdict, result.findings) == ("valid", [])
    assert result.profile == name
    assert result.operations > 7_500
    assert all(name.startswith(("BF.", "CL.")) for name in result.unsupported)


def test_a_server_that_holds_data_is_left_as_it_was(start_redis):
    port = start_redis()
    with redis.Redis("127.0.0.1", port) as first, redis.Redis("127.0.0.1", port, db=1) as second:
        for client in (first, second):
            client.mset(dict.fromkeys(["k1", "k2", "a", "b", "1", "0", "x", "LIMIT", ""], "mine"))
        script = first.script_load("return 1")
        with first.pubsub(ignore_subscribe_messages=True) as listener:
            listener.psubscribe("*")
            result = search(at(port), runs=20)
            heard = [listener.get_message(timeout=0.05) for _ in range(2)]

        assert (result.verdict, heard) == ("valid", [None, None])
        assert first.script_exists(script) == [True]
        for client in (first, second):
            assert client.mget(client.keys()) == [b"mine"] * 9
        used = {name.removeprefix("cmdstat_") for name in first.info("commandstats")}
        assert not used & {
            "flushall",
            "flushdb",
            "swapdb",
            "config|set",
            "script|flush",
            "randomkey",
        }
        assert first.info("commandstats")["cmdstat_keys"]["calls"] == 2  # the two just above


def test_an_lfu_policy_and_a_user_held_to_our_keys_raise_no_alarm(start_redis):
    user = ("--user", "ann", "on", ">pw", "~redquake:*", "+@all", "-@admin")
    spec = TargetSpec(
        f"redis://ann:pw@127.0.0.1:{start_redis('--maxmemory-policy', 'allkeys-lfu', *user)}"
    )
    steps = story("RPUSH k1 1; OBJECT IDLETIME k1; OBJECT FREQ k1; SORT k1 BY k*")
    with open_target(spec) as target:
        assert Reproducer(target).run(steps, Trial(ReadBack.ALL, PATIENT)) == []


def test_the_sign_of_a_zero_score_is_free_in_a_script(start_redis):
    member, script = "m" * 65, CALLING_SCRIPTS[0].decode()
    steps = story(f'ZADD k1 -0 {member}; EVAL "{script}" 1 k1 ZSCORE {member}')
    with open_target(at(start_redis())) as target:
        reproducer = Reproducer(target)
        assert (
            reproducer.run(steps, Trial(ReadBack.ALL, PATIENT)),
            reproducer.most_steps_judged,
        ) == ([], 2)


def test_valkey_drops_no_reply_that_we_wait_for(start_redis):
    spec = at(start_redis(program="valkey-server"), disposable=True)
    steps = story("PING; AUTH a a; MULTI; ZRANK k1 a a; EXEC")
    with open_target(spec) as target:
        pipelined = [step._replace(pipelined=True) for step in steps]
        assert Reproducer(target).run(pipelined, Trial(ReadBack.ALL, PATIENT)) == []


def test_a_version_with_no_profile_may_answer_as_any_known_one(start_redis):
    port = start_redis("--rename-command", "INFO", "", program="valkey-server")
    result = search(at(port), runs=12, groups=["bitmap", "stream"])
    assert (result.verdict, result.profile) == ("valid", "")
    assert "no profile" in result.notes[0]


@pytest.mark.usefixtures("without_probing")
def test_the_wrong_profile_shows_the_differences_between_versions(start_redis):
    spec = at(start_redis(program="valkey-server"), profile="redis-7.0")
    assert first_finding(spec, ["bitmap"]).cause.startswith(("BITCOUNT", "BITPOS"))


@pytest.mark.slow
def test_the_search_goes_on_past_the_shallow_bugs_of_fakeredis(start):
    port = start(sys.executable, "-c", FAKEREDIS, "{port}")
    result = search(at(port), runs=15, groups=["hash"])
    causes = {finding.cause for finding in result.findings}
    assert {
        "*: closes the connection after an error",
        "HRANDFIELD: gives a wrong reply",
    } <= causes
    assert len(causes) < 30


def test_a_list_that_fakeredis_hides_from_del_is_not_left_behind(start):
    port = start(sys.executable, "-c", FAKEREDIS, "{port}")
    with open_target(at(port)) as target:
        steps = story("RPUSH k1 a; BLMPOP 10 1 k1 LEFT")
        Reproducer(target).run(steps, Trial(ReadBack.NONE, PATIENT))
    with redis.Redis("127.0.0.1", port, protocol=2) as client:
        assert client.dbsize() == 0


def test_twemproxy_miscounts_keys_on_different_shards(
    start, start_redis, need, tmp_path, monkeypatch
):
    # Its COPY leaves keys on shards where DEL cannot reach, so some stories hardly shrink.
    monkeypatch.setattr("redquake_conformance.triage.investigation.SHRINK_SECONDS", 1.5)
    shards = "".join(f"    - 127.0.0.1:{start_redis()}:1 shard{n}\n" for n in range(3))
    port, stats_port = free_ports(2)
    settings = tmp_path / "nutcracker.yml"
    settings.write_text(f"pool:\n  listen: 127.0.0.1:{port}\n  redis: true\n  servers:\n{shards}")
    options = f"-a 127.0.0.1 -s {stats_port} -o log -p pid".split()
    start(need("nutcracker"), "-c", settings, *options, port=port)

    groups = ["generic", "string", "transactions"]
    result = search(at(port), runs=4, groups=groups, checks=["pairs"])
    exists = next(each for each in result.findings if each.cause == "EXISTS: gives a wrong reply")
    assert len(exists.steps[-1].command) == 3
    assert {"MULTI", "SCAN", "EXPIRE NX"} <= set(result.unsupported)
    assert "GET" not in result.unsupported


def test_a_write_that_lands_after_the_last_deletion_is_deleted_too(start_redis):
    port = start_redis()
    with redis.Redis("127.0.0.1", port, db=1) as client:
        with open_target(TargetSpec(f"redis://127.0.0.1:{port}")) as target:
            target.delete([b"ours"], [0, 1])
            client.mset({"ours": "late", "theirs": "kept"})
        assert client.keys() == [b"theirs"]


def test_keys_whose_deletion_never_began_are_deleted_in_the_end(start_redis):
    port = start_redis()
    with redis.Redis("127.0.0.1", port, db=1) as client:
        with open_target(at(port)) as target:
            target.note([b"ours"], [0, 1])
            client.mset({"ours": "left", "theirs": "kept"})
        assert client.keys() == [b"theirs"]


def test_a_key_that_a_script_moves_to_another_database_is_deleted(start_redis):
    port, steps = (
        start_redis(),
        story(f'SET k1 a; EVAL "{CALLING_SCRIPTS[0].decode()}" 1 k1 MOVE 1'),
    )
    with open_target(at(port)) as target:
        assert Reproducer(target).run(steps, Trial(ReadBack.NONE, PATIENT)) == []
    with redis.Redis("127.0.0.1", port) as client:
        assert client.info("commandstats")["cmdstat_move"]["calls"] == 1
        assert client.info("keyspace") == {}
