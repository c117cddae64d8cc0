"""Real Redis loses writes in the ways that test_losses.py expects of our nodes."""

import asyncio
import os
import signal
import threading
from contextlib import ExitStack, contextmanager

import pytest
import redis

from redquake_core.host import RealHost
from redquake_reference.sentinel import Sentinel, Service, Settings
from reference.tests.durability.test_losses import counts_after_stall
from testkit.processes import free_ports, serving, wait_until
from testkit.versions import versions

HOST = "127.0.0.1"
PATIENT_MS = 600_000


def client(port):
    return redis.Redis(HOST, port, decode_responses=True, protocol=2)


@contextmanager
def stalled(port):
    process_id = client(port).info()["process_id"]
    os.kill(process_id, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(process_id, signal.SIGCONT)


def write(port, key, replicas):
    connection = client(port).client()
    connection.set(key, "v")
    assert connection.wait(replicas, 0) == replicas


@pytest.fixture
def running(need, tmp_path):
    """`with running(port, *lines)` runs Redis, in the same folder each time, and then kills it."""

    def run(port, *lines, options=()):
        (folder := tmp_path / str(port)).mkdir(exist_ok=True)
        (folder / "conf").write_text("\n".join([f"bind {HOST}", f"port {port}", *lines]))
        options = options or ("--repl-diskless-sync-delay", 0, "--hz", 100)
        return serving([need("redis-server"), "./conf", *options], port, folder)

    return run


@pytest.fixture
def redis_sentinel(running):
    def run(port, primary, replicas, *lines, down_after_ms=PATIENT_MS):
        lines = (
            f"monitor main {HOST} {primary} 1",
            f"down-after-milliseconds main {down_after_ms}",
            *(f"known-replica main {HOST} {each}" for each in replicas),
            *lines,
        )
        return running(port, *(f"sentinel {line}" for line in lines), options=["--sentinel"])

    return run


@contextmanager
def bundled_sentinel(port, primary, replicas):
    service = Service("main", (HOST, primary), tuple((HOST, each) for each in replicas))
    sentinel = Sentinel(RealHost(), [service], Settings(down_after_ms=PATIENT_MS))
    with asyncio.Runner() as runner:
        runner.run(sentinel.listen(HOST, port))
        loop = runner.get_loop()
        thread = threading.Thread(target=loop.run_forever)
        thread.start()
        try:
            yield
        finally:
            loop.call_soon_threadsafe(sentinel.close)
            loop.call_soon_threadsafe(loop.call_soon, loop.stop)
            thread.join()


@pytest.fixture(params=["bundled", "redis"])
def promoted(request, redis_sentinel):
    """promoted(primary, *replicas) is the port that a sentinel chooses when told to fail over."""
    sentinel = redis_sentinel if request.param == "redis" else bundled_sentinel

    def fail_over(primary, *replicas):
        (port,) = free_ports(1)
        with sentinel(port, primary, replicas):
            asked = client(port)
            wait_until(lambda: all(each["runid"] for each in asked.sentinel_slaves("main")))
            wait_until(lambda: asked.sentinel_failover("main"))
            (chosen,) = wait_until(lambda: [n for n in replicas if client(n).role()[0] == "master"])
        return chosen

    return fail_over


def test_a_stale_replica_outranks_one_that_restarted_from_its_log(running, promoted):
    primary, restarted, stale, nowhere = free_ports(4)
    follows = f"replicaof {HOST} {primary}"
    logged = (follows, "appendonly yes", "appendfsync always")
    with running(stale, follows):
        with running(primary), running(restarted, *logged):
            wait_until(lambda: client(primary).info()["connected_slaves"] == 2)
            write(primary, "old", replicas=2)
            wait_until(lambda: not client(restarted).info()["aof_rewrite_in_progress"])
            client(stale).replicaof(HOST, nowhere)
            write(primary, "k", replicas=1)
        with running(restarted, *logged):
            assert wait_until(client(restarted).keys) and client(restarted).get("k") == "v"
            assert promoted(primary, restarted, stale) == stale
            assert client(stale).keys() == ["old"]


def test_a_replica_that_never_synced_is_promoted(running, promoted):
    primary, empty = free_ports(2)
    with running(empty, f"replicaof {HOST} {primary}"):
        assert promoted(primary, empty) == empty


def test_a_failover_goes_on_when_the_primary_returns(running, redis_sentinel):
    primary, replica, leader, voter = free_ports(4)
    knows_voter = f"known-sentinel main {HOST} {voter} {'a' * 40}"

    def flags():
        return client(leader).sentinel_master("main")["flags"]

    with ExitStack() as nodes:
        nodes.enter_context(running(primary))
        nodes.enter_context(running(replica, f"replicaof {HOST} {primary}"))
        nodes.enter_context(redis_sentinel(voter, primary, [], f"myid {'a' * 40}"))
        nodes.enter_context(redis_sentinel(leader, primary, [replica], knows_voter))
        debug = ("election-timeout", PATIENT_MS, "tilt-trigger", PATIENT_MS, "ping-period", 1000)
        client(leader).execute_command("SENTINEL", "DEBUG", *debug)
        wait_until(lambda: client(leader).sentinel_sentinels("main")[0]["flags"] == "sentinel")
        with stalled(voter):
            with stalled(primary):
                client(leader).sentinel_set("main", "down-after-milliseconds", 100)
                wait_until(lambda: "failover_in_progress" in flags())
                client(leader).sentinel_set("main", "down-after-milliseconds", PATIENT_MS)
            wait_until(lambda: "down" not in flags())
        wait_until(lambda: client(replica).role()[0] == "master")
        assert client(primary).set("lost", 1)


@versions("7.0")
def test_what_wait_covers(start_redis, connect, profile):
    primary = start_redis("--repl-diskless-sync-delay", 0, "--repl-ping-replica-period", 3600)
    replica = start_redis("--replicaof", HOST, primary, "--dbfilename", "replica.rdb")
    wait_until(lambda: client(replica).info()["master_link_status"] == "up")
    write(primary, "k", replicas=1)
    woken = connect(primary)
    woken.send(b"BLPOP", b"list", b"0")
    wait_until(lambda: client(primary).info()["blocked_clients"])
    wait_until(
        lambda: (it := client(primary).info())["slave0"]["offset"] == it["master_repl_offset"]
    )
    with stalled(replica):
        client(primary).rpush("list", "x")
        woken.read()
        counts = {"woken": woken.call("WAIT 1 10")}
        for line in ("GET k", "PUBLISH c x"):
            (peer := connect(primary)).call(line)
            counts[line] = peer.call("WAIT 1 10")
    assert counts == counts_after_stall(profile)
