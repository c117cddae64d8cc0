"""`redquake serve cluster` as real processes, with redis-cli and redis-py unchanged."""

import asyncio
import os
import re
import shutil
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

import pytest
import redis
import redis.asyncio

from redquake_reference.cluster.records import TableFile
from redquake_reference.cluster.table import NodeTable
from redquake_reference.slots import key_slot
from redquake_reference.storage import RealDisk
from testkit.processes import free_ports, wait_until
from tests.serving import KEPT_FOLDERS, client

KEYS = {f"key:{number}": str(number).encode() for number in range(300)}


@pytest.fixture
def cli(need):
    def run(*words):
        command = [need("redis-cli"), *map(str, words)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def at(port):
    return f"127.0.0.1:{port}"


def cluster_client(port, **options):
    return redis.RedisCluster("127.0.0.1", port, socket_timeout=30, **options)


def ask(port, *words):
    with client(port, decode_responses=True, protocol=2) as node:
        return node.execute_command("CLUSTER", *words)


def wait_for_agreement(*ports):
    wait_until(lambda: all("cluster_state:ok" in ask(port, "INFO") for port in ports))
    wait_until(lambda: len({str(ask(port, "SLOTS")) for port in ports}) == 1)


def ports_of(process):
    return [port for port, _ in process.nodes.values()]


def stop(process):
    process.terminate()
    assert process.wait() == 0


def test_clients_work_with_it_at_once(serve, cli):
    port = serve("cluster").port
    assert cli("-c", "-p", port, "SET", "x", "far") == "OK\n"
    assert cli("-p", port, "GET", "x").startswith("MOVED 16287 127.0.0.1:")
    report = cli("--cluster", "check", at(port))
    assert "All 16384 slots covered" in report
    assert report.count("1 additional replica(s)") == 3

    for protocol in (2, 3):
        with cluster_client(port, protocol=protocol) as data:
            data.mset_nonatomic(KEYS)
            assert data.mget_nonatomic(list(KEYS)) == list(KEYS.values())
            assert data.pipeline().get("x").get("key:1").execute() == [b"far", b"1"]
            assert data.pipeline(transaction=True).set("{t}1", 1).incr("{t}1").execute()[1] == 2
            assert data.eval("return redis.call('GET', KEYS[1])", 1, "x") == b"far"
            data.xadd("stream", {"f": protocol})
            assert data.xread({"stream": 0})
            assert data.dbsize(target_nodes=data.PRIMARIES) == len(KEYS) + 3

    async def use_asyncio():
        async with redis.asyncio.RedisCluster("127.0.0.1", port) as data:
            return await asyncio.gather(*map(data.get, list(KEYS)[:20]))

    assert asyncio.run(use_asyncio()) == list(KEYS.values())[:20]


def test_a_reshard_under_load_loses_nothing(serve, cli):
    port = serve("cluster", "--primaries", 2, "--replicas", 0).port
    moving = [key for key in (b"n%d" % n for n in range(5000)) if 0 <= key_slot(key) - 8192 < 60]
    is_over = Event()

    def count():
        with cluster_client(port) as data:
            rounds = 0
            while not is_over.is_set():
                rounds += 1
                assert [data.incr(key) for key in moving] == [rounds] * len(moving)

    with cluster_client(port) as data, ThreadPoolExecutor() as pool:
        for key in moving:
            data.set(key, 0, ex=1000)
        counting = pool.submit(count)
        try:
            order = f"--cluster-from all --cluster-to {ask(port, 'MYID')} --cluster-slots 60"
            cli("--cluster", "reshard", at(port), *order.split(), "--cluster-yes")
        finally:
            is_over.set()
        counting.result()
    with client(port) as target:
        assert len(moving) > 10
        assert all(0 < target.ttl(key) <= 1000 for key in moving)
    assert "All 16384 slots covered" in cli("--cluster", "check", at(port))


def test_redis_cli_creates_grows_rebalances_and_shrinks_a_cluster(serve, cli):
    *first, last = ports = [
        serve("--cluster-enabled", "yes", "--cluster-port", bus).port for bus in free_ports(4)
    ]
    cli("--cluster", "create", *map(at, first), "--cluster-yes")
    wait_for_agreement(*first)
    with cluster_client(first[0]) as data:
        data.mset_nonatomic(KEYS)
    cli("--cluster", "add-node", at(last), at(first[0]))
    wait_for_agreement(*ports)
    wait_until(lambda: all(ask(port, "NODES").count("master") == 4 for port in ports))

    newcomer = ask(last, "MYID")
    for weight in (0.01, 0):
        options = ["--cluster-use-empty-masters", "--cluster-weight", f"{newcomer}={weight}"]
        cli("--cluster", "rebalance", at(first[0]), *options, "--cluster-threshold", 0.01)
        wait_for_agreement(*ports)
        owners = {owner[2] for _, _, owner, *_ in ask(last, "SLOTS")}
        assert (newcomer in owners) == (weight > 0)
    cli("--cluster", "del-node", at(first[0]), newcomer)
    assert [len(ask(port, "NODES").splitlines()) for port in ports] == [3, 3, 3, 1]
    with cluster_client(first[0]) as data:
        assert data.mget_nonatomic(list(KEYS)) == list(KEYS.values())


def test_it_survives_a_kill_and_restarts_from_its_folder_with_the_new_roles(serve, tmp_path):
    words = ("cluster", "--dir", tmp_path, "--cluster-node-timeout", 1000)
    first = serve(*words)
    with cluster_client(first.port) as data:
        data.mset_nonatomic(KEYS)
    (port, pid), (heir_port, _) = first.nodes["node-1"], first.nodes["node-4"]
    with client(port) as primary, client(heir_port) as heir:
        wait_until(lambda: heir.role()[3] == b"connected" and heir.dbsize() == primary.dbsize())
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: heir.role()[0] == b"master" and heir.set("b", "after"))
    stop(first)

    shutil.rmtree(tmp_path / "node-5")
    second = serve(*words)
    assert ports_of(second) == ports_of(first)
    wait_for_agreement(*ports_of(second))
    assert "myself,slave" in ask(port, "NODES")
    with cluster_client(port) as data:
        assert data.mget_nonatomic(["b", *KEYS]) == [b"after", *KEYS.values()]


def test_it_will_not_start_with_a_primary_that_would_erase_its_replica(serve, redquake, tmp_path):
    words = ("cluster", "--dir", tmp_path / "data", "--primaries", 1)
    stop(serve(*words))
    shutil.rmtree(tmp_path / "data" / "node-1")
    refusal = redquake("serve", "--port", 0, *words)
    assert refusal.returncode == 2
    assert re.search(r"would erase\s+its\s+replicas", refusal.stderr)


def test_a_password_guards_every_node(serve, cli):
    process = serve("cluster", "--primaries", 2, "--requirepass", "secret")
    for port in ports_of(process):
        assert cli("-p", port, "GET", "x").startswith("NOAUTH")
    with cluster_client(process.port, password="secret") as data:
        data.set("b", 1)
    with client(process.nodes["node-3"][0], password="secret") as replica:
        wait_until(replica.dbsize)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("cluster --bind 0.0.0.0", "hands out addresses"),
        ("cluster --primaries 40", "80 nodes"),
        ("cluster --cluster-enabled yes", "does not apply"),
        ("--primaries 2", "does not apply"),
        ("--cluster-port 1", "needs --cluster-enabled yes"),
    ],
)
def test_wrong_use(in_process, words, complaint):
    refusal = in_process("serve", "--port", 0, *words.split())
    assert refusal.returncode == 2
    assert complaint in refusal.stderr


def test_a_node_table_of_format_1(tmp_path):
    with closing(RealDisk(shutil.copytree(KEPT_FOLDERS / "cluster-node", tmp_path / "n"))) as disk:
        table = NodeTable(TableFile(disk).read())
    routing = table.routing
    assert (table.current_epoch, table.voted_epoch, table.me.config_epoch) == (4, 4, 2)
    assert [routing.owners[slot].address[0] for slot in (0, 5461, 16383)] == ["r1", "p2", "p3"]
    assert [each.address for each in table.replicas_of(routing.owners[0])] == [("p1", 7000)]
    assert routing.migrating == {7365: routing.owners[0]}
    assert routing.importing == {16287: routing.owners[16383]}


def test_a_node_dials_from_its_source_address(serve, free_port):
    port = serve("--cluster-enabled", "yes", "--cluster-port", free_port).port
    with client(port) as node, socket.create_server(("127.0.0.1", 0)) as bus:
        node.config_set("bind-source-addr", "127.0.0.12")
        ask(port, "MEET", *bus.getsockname(), bus.getsockname()[1])
        bus.settimeout(30)
        link, (source, _) = bus.accept()
        link.close()
    assert source == "127.0.0.12"
