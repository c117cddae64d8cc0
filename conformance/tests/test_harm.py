"""A target that is not disposable keeps its keys, its life and its password."""

import math
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import pytest

from conformance.tests.clusters import on_each
from conformance.tests.plans import search
from conformance.tests.stories import story
from redquake_conformance.conform import Plan, conform
from redquake_conformance.oracle.compare import compare
from redquake_conformance.oracle.lockstep.run import ReadBack
from redquake_conformance.replay import replay
from redquake_conformance.setup.opening import TargetSpec, open_target
from redquake_conformance.story.steps import to_records
from redquake_conformance.target.safety import CALLING_SCRIPTS
from redquake_conformance.triage.reproducer import PATIENT, Reproducer, Trial
from redquake_core.conformance import ConformanceStory
from redquake_core.errors import UsageError
from redquake_reference.wire import Error
from tests.caches import KEYS, Cache

CALL = f'EVAL "{CALLING_SCRIPTS[0].decode()}" 1'
RATE = "5 1 3600"


@pytest.fixture(autouse=True)
def own_temporary_folder(tmp_path, monkeypatch):
    (folder := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.fixture
def cache(start_redis):
    with Cache(start_redis()) as cache:
        yield cache


def replayed(text, url, **spec):
    saved = ConformanceStory(title="", seed=1, steps=to_records(story(text)))
    return replay(saved, TargetSpec(url, **spec)).result


@pytest.mark.parametrize("policy", ["allkeys-lru", "volatile-lru", "noeviction"])
@pytest.mark.parametrize("room", [100_000, 4_000_000])
def test_a_search_that_does_not_fit_is_refused_before_any_write(cache, policy, room):
    cache.leave(room, policy)
    with pytest.raises(UsageError, match=r"B free under its maxmemory of .* may need \d.* raise"):
        search(TargetSpec(cache.url), 3)
    assert cache.is_whole()
    assert not {"cmdstat_set", "cmdstat_del"} & cache.info("commandstats").keys()


@pytest.mark.parametrize("program", ["redis-server", "valkey-server"])
def test_the_least_room_that_is_accepted_is_enough_twice(start_redis, program):
    with Cache(start_redis(program=program)) as cache:
        for room in range(1_000_000, 30_000_000, 500_000):
            cache.leave(room)
            with suppress(UsageError), open_target(TargetSpec(cache.url)):
                break
        assert [search(TargetSpec(cache.url), 3).verdict for _ in range(2)] == ["valid", "valid"]
        assert cache.is_whole()


@pytest.mark.parametrize(
    "text",
    [
        "; ".join(f"SETRANGE k{number} 69000 a" for number in range(100)),
        "SETBIT k0 550000 1; " + "; ".join(f"COPY k0 k{number}" for number in range(1, 100)),
        "SETRANGE k1 69000 a; MGET" + " k1" * 200,
        f"SADD k1 {'a' * 20_000}; MULTI; SRANDMEMBER k1 -1000; EXEC",
        """EVAL "redis.call('SETRANGE', KEYS[1], 9000000, 'a')" 1 k1""",
        "BLPOP k2 0.01; SETRANGE k1 69000 a; MGET" + " k1" * 200,
    ],
    ids=["offsets", "copies", "reply", "picks", "script", "after a wait"],
)
def test_a_story_needs_the_room_that_its_steps_take(cache, text):
    cache.leave(5_000_000)
    with pytest.raises(UsageError, match="not begun"):
        replayed(text, cache.url)
    assert "cmdstat_set" not in cache.info("commandstats")
    assert replayed("SET k1 a; GET k1", cache.url).verdict == "valid"
    assert cache.is_whole()


def test_a_run_that_outgrows_the_room_is_cut_short(cache):
    cache.leave(15_000_000)
    with open_target(TargetSpec(cache.url)) as target:
        steps = story(f"SADD k1 {'a' * 60_000}; SRANDMEMBER k1 -1000; PING")
        assert Reproducer(target).run(steps, Trial(ReadBack.ALL, PATIENT)) == []
    assert cache.is_whole()
    assert "cmdstat_srandmember" not in cache.info("commandstats")


@pytest.mark.parametrize(
    ("room", "policy", "disposable", "cause"),
    [
        (-100_000, "volatile-lru", False, "evicted"),
        (300_000, "allkeys-lru", False, "free under"),
        (300_000, "noeviction", False, "free under"),
        (-100_000, "allkeys-lru", True, "evicted|OOM"),
        (-100_000, "noeviction", True, "OOM"),
    ],
)
@pytest.mark.usefixtures("without_probing")
def test_a_server_that_fills_up_ends_the_search_with_no_verdict(
    cache, room, policy, disposable, cause
):
    cache.leave(50_000_000)
    runs_done = []

    def fill_up(share, note):
        if not runs_done:
            cache.leave(room, policy)
        runs_done.append(note)

    plan = Plan(seed=1, seconds=math.inf, runs=40, groups=["string"])
    result = conform(TargetSpec(cache.url, disposable=disposable), plan, fill_up).result
    assert (result.verdict, result.findings) == ("unknown", [])
    assert re.search(cause, result.reason)
    assert result.runs < 40
    assert room < 0 or cache.is_whole()


def test_every_primary_of_a_cluster_must_have_room(cluster):
    [info] = on_each(cluster[2:], "INFO", "memory")
    used = int(info.split(b"used_memory:")[1].split()[0])
    on_each(cluster[2:], "CONFIG", "SET", "maxmemory", used + 1_000_000)
    with pytest.raises(UsageError, match=f"node at {cluster[2].removeprefix('redis://')} has"):
        search(TargetSpec(cluster[0]), 1)


def test_a_shard_behind_a_proxy_must_have_room(cache, start_redis, start):
    shards = [f"127.0.0.1:{start_redis()}", cache.url.removeprefix("redis://")]
    serve = (sys.executable, "-m", "redquake", "serve", "proxy", "--port", "{port}")
    port = start(*serve, *(word for shard in shards for word in ("--backend", shard)))
    cache.leave(2_000_000)
    with pytest.raises(UsageError, match="a shard behind"):
        search(TargetSpec(f"redis://127.0.0.1:{port}"), 1)
    assert cache.is_whole()


@pytest.mark.parametrize("denied", ["-info", "-info -dbsize"])
def test_a_server_with_keys_that_hides_its_memory_needs_the_users_word(cache, denied):
    cache.execute_command(f"ACL SETUSER ann on >pw ~* &* +@all {denied}")
    url = cache.url.replace("//", "//ann:pw@") + "/3"
    with pytest.raises(UsageError, match=r"does not answer INFO.*maxmemory=0"):
        replayed("SET k1 a", url)
    assert replayed("SET k1 a", f"{url}?maxmemory=0").verdict == "valid"


@pytest.mark.parametrize(
    "text",
    [
        f"SET k1 a; CL.THROTTLE k1 {RATE}",
        f"PFADD k1 a; {CALL} k1 cl.throttle {RATE}",
        f"CL.THROTTLE k1 {RATE}; APPEND k1 9; CL.THROTTLE k1 {RATE}",
        f"MULTI; RPUSH k1 a; CL.THROTTLE k1 {RATE}; EXEC",
        f"MULTI; CL.THROTTLE k1 {RATE}; 1: SET k1 a; EXEC",
        f'CL.THROTTLE "k1\\xff" {RATE}',
        """EVAL "return redis.call('cl.throttle', KEYS[1], 5, 1, 60)" 1 k1""",
    ],
)
def test_what_could_crash_redis_cell_needs_a_disposable_target(cache, text):
    with pytest.raises(UsageError, match="needs --disposable"):
        replayed(text, cache.url)


def test_a_search_throttles_only_keys_of_its_own(start):
    aborting = (
        "import os, runpy; from redquake_reference.engine.commands import throttle as t\n"
        "real = t._stored_time_ns\n"
        "def stored(ctx, key):\n"
        "    value = ctx.db.get(key)\n"
        "    if b'\\xff' in key or not (value is None or type(value) is t.Sketch): os._exit(1)\n"
        "    return real(ctx, key)\n"
        "t._stored_time_ns = stored; runpy.run_module('redquake', run_name='__main__')"
    )
    url = f"redis://127.0.0.1:{start(sys.executable, '-c', aborting, 'serve', '--port', '{port}')}"
    result = search(TargetSpec(url), 12, groups=["throttle", "string", "transactions", "scripting"])
    assert result.verdict == "valid"
    assert any(each.name == "CL.THROTTLE" and each.succeeded for each in result.commands)
    again = f"SET k1 a; DEL k1; CL.THROTTLE k1 {RATE}; MULTI; CL.THROTTLE k1 {RATE}; EXEC"
    assert not replayed(again, url).findings
    assert replayed(f"RPUSH k1 a; CL.THROTTLE k1 {RATE}", url, disposable=True).findings


def test_a_cell_error_is_an_error_like_any_other():
    cell = Error("Cell error: Couldn't parse as integer: x")
    assert compare(Error("ERR value is not an integer or out of range"), cell, 2) is None
    assert compare([0, 6, 5, -1, 2], cell, 2) is not None


def test_the_next_run_clears_the_keys_of_a_killed_one_only(cache, tmp_path, own_temporary_folder):
    waits = (
        "import sys; from conformance.tests.test_harm import replayed\n"
        "replayed('SET k1 a; SELECT 1; SET k2 a; ' + 'BLPOP k3 1; ' * 99 + 'PING', sys.argv[1])"
    )
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", waits, cache.url], env=environment) as run:
        try:
            while "db1" not in cache.info("keyspace") and run.poll() is None:
                time.sleep(0.02)
            replayed("PING", cache.url)
            assert cache.dbsize() == KEYS + 1
        finally:
            run.kill()
    replayed("PING", cache.url)
    assert cache.is_whole()
    assert "db1" not in cache.info("keyspace")
    assert not list(own_temporary_folder.iterdir())


def test_the_next_run_clears_the_folder_of_a_killed_one(cache, own_temporary_folder):
    dies = (
        "import os; from redquake_conformance.setup.opening import TargetSpec, open_target\n"
        "with open_target(TargetSpec(bundled=True)): os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-c", dies], check=False)
    assert list(own_temporary_folder.iterdir())
    replayed("PING", cache.url)
    assert not list(own_temporary_folder.iterdir())


@pytest.mark.parametrize("credentials", ["", ":***@", "ann:@", "ann:***@"])
def test_the_password_may_come_from_the_environment(start_redis, monkeypatch, credentials):
    user = ("--user", "ann", "on", ">hunter2", "~*", "+@all")
    port = start_redis("--requirepass", "other" if "ann" in credentials else "hunter2", *user)
    monkeypatch.setenv("REDISCLI_AUTH", "hunter2")
    result = replayed("SET k1 a", f"redis://{credentials}127.0.0.1:{port}")
    assert result.verdict == "valid"
    assert "hunter2" not in repr(result)
    assert replayed("SET k1 a", result.name).verdict == "valid"
    with pytest.raises(UsageError, match="wrong user or password"):
        replayed("SET k1 a", f"redis://:wrong@127.0.0.1:{port}")


def test_it_reaches_no_server_that_asks_for_none_or_that_we_start(cache, monkeypatch, need):
    monkeypatch.setenv("REDISCLI_AUTH", "hunter2")
    assert replayed("SET k1 a", cache.url).verdict == "valid"
    assert "cmdstat_auth" not in cache.info("commandstats")
    line = (
        f'[ -z "$REDISCLI_AUTH" ] && exec {need("redis-server")} --bind 127.0.0.1 --port {{port}}'
        ' --save ""'
    )
    with open_target(TargetSpec(start=f"sh -c {shlex.quote(line)}")) as target:
        assert target.address.password is None
