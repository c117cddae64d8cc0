"""`redquake serve proxy` on real sockets, with real clients, real Redis and real twemproxy."""

import contextlib
import shutil
import signal
import socket
import socketserver
import subprocess
import threading
import time
from random import Random

import pytest
import redis

from conftest import REDQUAKE
from redquake_reference.proxy.hashing import Modulo, Ring
from redquake_reference.wire import RequestParser, encode_command, encode_reply
from testkit.processes import free_ports
from tests.serving import KEPT_FOLDERS
from tests.serving import client as connect


@pytest.fixture
def start_proxy(start_bundled):
    return lambda *options: start_bundled("proxy", *options)


def given(**ports):
    return [
        word for name, port in ports.items() for word in ("--backend", f"{name}=127.0.0.1:{port}")
    ]


def test_redis_py_and_redis_cli_work_unchanged(start_proxy, need):
    port = start_proxy()
    for client in (connect(port), connect(port, protocol=2)):
        assert client.flushall()
        keys = {f"key{n}".encode(): b"%d" % n for n in range(200)}
        assert client.mset(keys)
        assert client.mget(keys) == list(keys.values())
        assert set(client.scan_iter()) == keys.keys()
        assert client.pipeline().incr("{t}a").hset("{t}b", "f", 1).execute() == [1, 1]
        assert client.hgetall("{t}b") == {b"f": b"1"}
        with client.lock("lock", timeout=60):
            assert client.exists("lock")
        assert client.info()["proxy_shards"] == 3

    def cli(*words, text=None):
        command = [need("redis-cli"), "-h", "127.0.0.1", "-p", str(port), *words]
        return subprocess.run(command, input=text, capture_output=True, text=True).stdout

    assert "errors: 0, replies: 500" in cli("--pipe", text="INCR piped\r\n" * 500)
    assert cli("GET", "piped") == "500\n"
    assert len(cli("--scan").split()) == 203


def stop(process):
    """Gives the rest of what it printed."""
    process.send_signal(signal.SIGINT)
    printed = process.communicate(timeout=30)
    assert process.returncode == 0, printed
    return "".join(printed)


def test_a_restart_after_a_move_loses_nothing_and_a_lost_shard_is_told(serve, redquake, tmp_path):
    keys = {f"key{n}".encode(): b"%d" % n for n in range(300)}
    proxy = serve("proxy", "--dir", tmp_path)
    client = connect(proxy.port)
    client.mset(keys)
    client.execute_command("PROXY", "MOVE", 100, 12000, "shard-3")
    table = client.execute_command("PROXY", "SHARDS")
    stop(proxy)

    refusal = redquake("serve", "proxy", "--port", 0, "--dir", tmp_path, "--shards", 2)
    assert "holds 3 shards, not 2 shards" in refusal.stderr
    (tmp_path / "shard-3").rename(tmp_path / "away")
    refusal = redquake("serve", "proxy", "--port", 0, "--dir", tmp_path)
    assert refusal.returncode == 2
    assert "shard-3 is gone" in refusal.stderr
    (tmp_path / "away").rename(tmp_path / "shard-3")

    client = connect(serve("proxy", "--dir", tmp_path).port)
    assert client.execute_command("PROXY", "SHARDS") == table
    assert client.mget(keys) == list(keys.values())


def test_the_folder_of_another_system_does_not_pass_for_empty(serve, tmp_path):
    folder = shutil.copytree(KEPT_FOLDERS / "server", tmp_path / "data")
    options = ("proxy", "--shards", 1, "--dir", folder)
    assert "holds the data of `serve server`" in stop(serve(*options))
    assert stop(serve(*options)) == ""


def test_a_proxy_that_is_its_own_backend_says_so(start, free_port):
    backend = f"--backend=localhost:{free_port}"
    start(*REDQUAKE, "serve", "proxy", "--port", free_port, backend, port=free_port)
    with pytest.raises(redis.ResponseError, match=r"SHARDDOWN .* the proxy's own address"):
        connect(free_port).get("key")


def test_slots_move_between_real_servers_under_load(start_proxy, start_redis, tmp_path):
    a, b, c = start_redis(), start_redis(), start_redis()
    connect(a, db=1).set("theirs", "kept")
    port = start_proxy(*given(a=a, b=b), "--timeout-ms", "30000", "--dir", tmp_path / "proxy")
    client = connect(port)
    for n in range(50):
        client.xadd(f"stream{n}", {"f": n})
        client.set(f"volatile{n}", n, exat=4_000_000_000)
    woken = []
    waiter = threading.Thread(target=lambda: woken.append(connect(port).blpop("queue", 0)))
    counts, done = [0] * 20, threading.Event()

    def count():
        while not done.is_set():
            for n in range(20):
                counts[n] += 1
                client.incr(f"counter{n}")

    counter = threading.Thread(target=count)
    waiter.start()
    counter.start()
    try:
        client.execute_command("PROXY", "ADD", "c", "127.0.0.1", c)
        client.execute_command("PROXY", "REBALANCE")
        client.execute_command("PROXY", "REMOVE", "a")
        client.execute_command("PROXY", "REMOVE", "b")
    finally:
        done.set()
        client.rpush("queue", "item")
        counter.join()
        waiter.join()
    assert [tuple(each) for each in woken] == [(b"queue", b"item")]
    assert [int(client.get(f"counter{n}")) for n in range(20)] == counts
    assert {client.expiretime(f"volatile{n}") for n in range(50)} == {4_000_000_000}
    assert [connect(each).dbsize() for each in (a, b, c)] == [0, 0, 120]
    assert client.flushall()
    assert connect(a, db=1).get("theirs") == b"kept"


def test_no_key_of_a_given_backend_moves_without_a_folder_to_note_it(start_proxy, start_redis):
    a, b = start_redis(), start_redis()
    client = connect(start_proxy(*given(a=a, b=b)))
    client.mset({f"key{n}": n for n in range(50)})
    before = connect(a).dbsize()
    for command in ("PROXY MOVE 0 16383 b", "PROXY REMOVE a"):
        with pytest.raises(redis.ResponseError, match="start the proxy with --dir"):
            client.execute_command(*command.split())
    assert connect(a).dbsize() == before > 0


def test_a_backends_password_is_used_and_never_shown(serve, start_redis, tmp_path):
    right, wrong = (start_redis("--requirepass", word) for word in ("s3cret@x", "another"))
    backends = [f"--backend=redis://:s3cret%40x@127.0.0.1:{port}" for port in (right, wrong)]
    proxy = serve("proxy", *backends, "--dir", tmp_path / "data")
    client = connect(proxy.port)
    assert client.set("b", 1)
    with pytest.raises(redis.ResponseError, match="AUTH with WRONGPASS") as refusal:
        client.set("a", 1)
    shown = [refusal.value, client.info(), client.execute_command("PROXY", "SHARDS")]
    printed = [proxy.printed, stop(proxy)]
    kept = (tmp_path / "data" / "proxy.redquake").read_bytes()
    assert "s3cret" not in str([printed, shown, kept])


def test_a_client_that_stops_writing_still_gets_its_replies(start_proxy):
    with socket.create_connection(("127.0.0.1", start_proxy())) as peer:
        peer.sendall(b"RPUSH a x\r\nINCR b\r\nBLPOP a 0\r\nBLPOP a 0\r\nINCR b\r\n")
        peer.shutdown(socket.SHUT_WR)
        # As in Redis, nothing runs after a wait that the hang-up has ended.
        assert peer.makefile("rb").read().split() == b":1 :1 *2 $1 a $1 x *-1".split()


def test_a_client_that_does_not_read_is_not_served_on(start_proxy, start_redis):
    backend = start_redis()
    port = start_proxy(*given(a=backend), "--timeout-ms", "30000")
    value = b"x" * 100_000
    connect(port).set("big", value)
    with socket.create_connection(("127.0.0.1", port)) as peer:
        peer.sendall(b"GET big\r\nINCR served\r\n" * 1000)
        time.sleep(1)
        assert int(connect(port).get("served") or 0) < 300
        expected = b"".join(encode_reply(value) + encode_reply(n) for n in range(1, 1001))
        assert peer.makefile("rb").read(len(expected)) == expected


class Namesake(socketserver.StreamRequestHandler):
    """A backend that answers every GET with its own name."""

    def handle(self):
        parser = RequestParser()
        while data := self.request.recv(65536):
            parser.feed(data)
            self.request.sendall(encode_reply(self.server.name.encode()) * len(parser.commands))
            parser.commands.clear()


@contextlib.contextmanager
def namesake(name):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Namesake) as server:
        server.name, server.daemon_threads, server.timeout = name, True, 30
        threading.Thread(target=server.handle_request, daemon=True).start()
        yield server.server_address[1]


@pytest.mark.parametrize(
    ("distribution", "placement", "shards"),
    [("ketama", Ring, 4), ("ketama", Ring, 25), ("modula", Modulo, 11)],
)
def test_keys_are_placed_as_by_twemproxy(
    distribution, placement, shards, start, need, tmp_path, free_port
):
    random = Random(shards)
    names = [f"shard-{n}" for n in random.sample(range(shards), shards)]
    keys = [b"", b"{}", b"{}{a}", b"a{b", b"}a{b}"]
    keys += [b"user:%d" % n for n in range(4000)]
    keys += [random.randbytes(random.randint(1, 40)) for _ in range(3000)]
    keys += [bytes(random.choices(b"{}abc", k=random.randint(1, 12))) for _ in range(3000)]
    with contextlib.ExitStack() as stack:
        servers = [f"127.0.0.1:{stack.enter_context(namesake(name))}:1 {name}" for name in names]
        (tmp_path / "pool.yml").write_text(
            f"pool:\n  listen: 127.0.0.1:{free_port}\n  redis: true\n  hash_tag: '{{}}'\n"
            f"  distribution: {distribution}\n  servers:\n"
            + "".join(f"    - {server}\n" for server in servers)
        )
        stats = ("-a", "127.0.0.1", "-s", free_ports(1)[0])
        start(need("nutcracker"), "-c", "pool.yml", "-o", "log", *stats, port=free_port)
        peer = stack.enter_context(socket.create_connection(("127.0.0.1", free_port), timeout=30))
        peer.sendall(b"".join(encode_command([b"GET", key]) for key in keys))
        lines = stack.enter_context(peer.makefile("rb"))
        theirs = [lines.readline() and lines.readline().strip().decode() for _ in keys]
    assert list(map(placement(names), keys)) == theirs


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--backend redis://:s3cret@127.0.0.1", "--backend number 1 is not [NAME=]HOST:PORT"),
        ("--backend redis://:s3cret@127.0.0.1:1/2", "uses database 0"),
        ("--backend a=127.0.0.1:1 --backend a=127.0.0.1:2", "two shards are called a"),
        ("--backend a=127.0.0.1:1 --shards 3", "--shards does not apply to given backends"),
        ("--backend u:s3cret=x@127.0.0.1:1 --backend 127.0.0.1:1", "called 127.0.0.1:1"),
        ("--eject-after 2", "ejection needs ketama, modulo or random"),
        ("--placement prefix --prefix user:=nowhere", "a prefix goes to 'nowhere'"),
    ],
)
def test_wrong_use(in_process, options, complaint):
    result = in_process("serve", "proxy", "--port", 0, *options.split())
    assert result.returncode == 2
    assert complaint in result.stderr
    assert "s3cret" not in result.stdout + result.stderr
