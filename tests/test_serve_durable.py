"""`redquake serve` with a folder, replicas and sentinels, as real processes."""

import os
import re
import resource
import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import redis
from redis.sentinel import Sentinel

from testkit.processes import wait_until
from tests.serving import KEPT_FOLDERS, client


def is_closed(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_kill_9_under_load_loses_no_acknowledged_write(serve, tmp_path):
    acknowledged = dict.fromkeys("abcd", 0)

    def write(port, key):
        with client(port) as writer, suppress(redis.ConnectionError):
            while True:
                count, _ = writer.pipeline().incr(key).rpush(f"{key}:list", "x").execute()
                acknowledged[key] = count

    for round_ in range(4):
        server = serve("--dir", tmp_path)
        with client(server.port) as reader:
            for key, count in acknowledged.items():
                assert count <= int(reader.get(key) or 0) == reader.llen(f"{key}:list")
            reader.config_set("auto-aof-rewrite-min-size", 2000)
        with ThreadPoolExecutor() as pool:
            writers = [pool.submit(write, server.port, key) for key in acknowledged]
            try:
                wait_until(lambda enough=50 * (round_ + 1): min(acknowledged.values()) > enough)
            finally:
                server.kill()
                server.wait()
        assert [writer.result() for writer in writers] == [None] * 4


def test_a_full_disk_stops_the_server_and_the_torn_tail_is_dropped(serve, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    server = serve("--dir", tmp_path, preexec_fn=limit_files)
    with client(server.port) as writer:
        writer.set("fits", 1)
        with pytest.raises(redis.ConnectionError):
            writer.set("too large", bytes(200_000))
    assert server.wait(30) == 2
    assert server.stderr.read().endswith("data.redquake cannot be written: File too large\n")
    server = serve("--dir", tmp_path)
    assert server.stderr.readline().startswith("Dropped a torn tail of")
    with client(server.port) as reader:
        assert reader.keys() == [b"fits"]


def test_other_files_are_left_alone_and_a_stop_saves(serve, redquake, tmp_path):
    foreign = {"dump.rdb": b"REDIS0010", "appendonly.aof": b"*1\r\n", "notes.new": b"mine"}
    for name, data in foreign.items():
        (tmp_path / name).write_bytes(data)
    for count, appendonly in enumerate(["no", "yes", "no"], 1):
        server = serve("--dir", tmp_path, "--appendonly", appendonly)
        with client(server.port) as writer:
            assert writer.incr("n") == count
        if count == 1:
            second = redquake("serve", "--port", 0, "--dir", tmp_path)
            assert second.stderr == f"redquake: another server is using {tmp_path}\n"
        server.terminate()
        assert server.wait(30) == 0
    assert files(tmp_path).items() > foreign.items()


@pytest.mark.parametrize(
    ("at", "problem"),
    [(11, "has format 3, and this release reads up to 2"), (300, "is damaged at byte")],
)
def test_damage_is_one_line_and_changes_nothing(redquake, tmp_path, at, problem):
    folder = shutil.copytree(KEPT_FOLDERS / "server", tmp_path / "data")
    data = bytearray((folder / "data.redquake").read_bytes())
    data[at] ^= 2
    (folder / "data.redquake").write_bytes(data)
    before = files(folder)
    result = redquake("serve", "--port", 0, "--dir", folder)
    assert result.returncode == 2
    assert re.fullmatch(f"redquake: data.redquake {problem}.*\n", result.stderr)
    assert files(folder) == before


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (("--appendfsync", "always"), "--appendfsync needs --dir"),
        (("--dir", "d", "--appendfsync", "often"), "--appendfsync often is not one of"),
        (("--replicaof", "nowhere"), "--replicaof needs HOST:PORT"),
        (("--dir", __file__), "cannot keep data in"),
        (("locks", "--requirepass", "secret"), "--requirepass does not apply"),
        (("sentinel", "--bind", "0.0.0.0"), "sentinels hand out addresses"),
    ],
)
def test_wrong_use_is_named(in_process, words, problem):
    result = in_process("serve", "--port", 0, *words)
    assert result.returncode == 2
    assert result.stderr.startswith(f"redquake: {problem}")


def test_a_replica_that_stalls_is_dropped_and_then_catches_up(serve):
    primary = serve(
        "--requirepass", "secret", "--min-replicas-to-write", 1, "--min-replicas-max-lag", 999
    )
    replica = serve("--replicaof", f"127.0.0.1:{primary.port}", "--masterauth", "secret")
    with client(primary.port, password="secret") as writer, client(replica.port) as reader:
        wait_until(lambda: writer.set("k", 0))
        replica.send_signal(signal.SIGSTOP)
        with pytest.raises(redis.ResponseError, match="NOREPLICAS"):
            for count in range(100):
                writer.set("k", bytes([count]) * 1_000_000)
        assert writer.info()["connected_slaves"] == 0
        replica.send_signal(signal.SIGCONT)
        wait_until(lambda: reader.get("k") == writer.get("k"))


def test_redis_py_follows_a_failover_and_the_set_outlives_a_restart(serve, redquake, tmp_path):
    system = serve("sentinel", "--dir", tmp_path, "--requirepass", "secret")
    old_port, old_pid = system.nodes["server-1"]
    assert system.last_line.startswith("Service mymaster:")
    assert system.last_line.endswith(f":{old_port}\n")
    options = {"password": "secret", "socket_timeout": 30}
    sentinels = Sentinel([("127.0.0.1", system.port)], 2, sentinel_kwargs=options, **options)
    primary = sentinels.master_for("mymaster")
    assert primary.pipeline(transaction=False).set("k", "old").wait(2, 0).execute() == [True, 2]
    assert sentinels.slave_for("mymaster").get("k") == b"old"

    os.kill(old_pid, signal.SIGKILL)
    wait_until(lambda: sentinels.discover_master("mymaster")[1] != old_port)
    wait_until(lambda: primary.set("k2", "new"))
    _, new_port = sentinels.discover_master("mymaster")
    system.terminate()
    assert system.wait(60) == 0

    moved = redquake("serve", "sentinel", "--port", 0, "--dir", tmp_path, "--bind", "localhost")
    assert "holds a system at 127.0.0.1" in moved.stderr
    system = serve("sentinel", "--dir", tmp_path, "--requirepass", "secret")
    assert system.last_line.endswith(f":{new_port}\n")
    with client(old_port, password="secret") as old:
        wait_until(lambda: old.mget("k", "k2") == [b"old", b"new"])


def test_a_primary_whose_file_is_gone_does_not_erase_its_replicas(serve, redquake, tmp_path):
    folder = tmp_path / "data"
    system = serve("sentinel", "--dir", folder)
    with client(system.nodes["server-1"][0]) as primary:
        assert primary.pipeline(transaction=False).set("k", "v").wait(2, 0).execute() == [True, 2]
    system.terminate()
    assert system.wait(60) == 0
    lost, copy = (folder / server / "data.redquake" for server in ("server-1", "server-2"))
    lost.unlink()

    refused = redquake("serve", "sentinel", "--port", 0, "--dir", folder)
    assert refused.returncode == 2
    assert f"copy {copy} there" in refused.stderr
    shutil.copy(copy, lost)
    with client(serve("sentinel", "--dir", folder).nodes["server-1"][0]) as primary:
        assert primary.pipeline(transaction=False).append("k", "2").wait(2, 0).execute() == [2, 2]


def test_nodes_end_with_their_parent_even_if_paused(serve):
    system = serve("sentinel")
    assert len(system.nodes) == 6
    os.kill(system.nodes["server-2"][1], signal.SIGSTOP)
    system.kill()
    wait_until(lambda: all(is_closed(port) for port, _ in system.nodes.values()))


def test_a_real_sentinel_fails_our_servers_over(serve, start, need, tmp_path):
    primary = serve()
    replica = serve("--replicaof", f"127.0.0.1 {primary.port}")
    with client(primary.port) as writer:
        assert writer.pipeline(transaction=False).set("k", "v").wait(1, 0).execute() == [True, 1]
    (tmp_path / "sentinel.conf").write_text(
        f"bind 127.0.0.1\nsentinel monitor main 127.0.0.1 {primary.port} 1\n"
        "sentinel down-after-milliseconds main 2000\nsentinel failover-timeout main 3000\n"
    )
    port = start(need("redis-server"), "sentinel.conf", "--sentinel", "--port", "{port}")
    with client(port) as sentinel, client(replica.port) as promoted:
        wait_until(lambda: any(each["runid"] for each in sentinel.sentinel_slaves("main")))
        primary.kill()
        wait_until(lambda: promoted.append("k", "w") == 2)


def test_our_sentinel_fails_real_servers_over(serve, start_redis):
    old_port = start_redis("--repl-diskless-sync-delay", 0)
    new_port = start_redis("--replicaof", "127.0.0.1", old_port)
    with client(serve("sentinel").port) as sentinel, client(old_port) as old:
        old.set("k", "v")
        wait_until(lambda: old.wait(1, 100))
        sentinel.sentinel_monitor("real", "127.0.0.1", old_port, 1)
        wait_until(lambda: any(each["runid"] for each in sentinel.sentinel_slaves("real")))
        old.shutdown(nosave=True)
        with client(new_port) as promoted:
            wait_until(lambda: promoted.append("k", "w") == 2)
