"""Faults before a server that is not ours, made by us or by Toxiproxy."""

import asyncio
import hashlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import zlib

import pytest
import redis
import requests

from redquake_core.errors import UsageError
from redquake_core.steps import Delay, DropReply, Partition, Pause, Reset, Trigger
from redquake_reference.link import Link
from redquake_reference.wire import Error
from redquake_worlds.external.confining import Confinement
from redquake_worlds.options import WorldOptions
from redquake_worlds.registry import open_world
from redquake_worlds.systems import SINGLE
from redquake_worlds.world import WorldError
from worlds.tests.mock_toxiproxy import MockToxiproxy
from worlds.tests.real_rig import Rig

THEIRS = {b"k": b"theirs", b"redquake:{another}:k": b"another run's"}
BRIEF_MS = 300


@pytest.fixture(autouse=True)
def no_ledger_is_left(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    yield
    assert not list(tmp_path.glob("redquake-*"))


@pytest.fixture
def server(start_redis):
    """Its own keys are as they were afterwards, and it has no others."""
    port = start_redis()
    with redis.Redis("127.0.0.1", port, protocol=2) as server:
        server.url = f"redis://127.0.0.1:{port}"
        server.mset(THEIRS)
        yield server
        assert {key: server.get(key) for key in server.keys("*")} == THEIRS


@pytest.fixture
def toxiproxy(start):
    if not shutil.which("toxiproxy-server"):
        pytest.skip("toxiproxy-server is not installed, and has no package")
    url = f"http://127.0.0.1:{start('toxiproxy-server', '-host', '127.0.0.1', '-port', '{port}')}"
    yield url
    assert requests.get(f"{url}/proxies").json() == {}


@pytest.fixture(params=["relay", "toxiproxy"])
def rig(request, server):
    toxiproxy = request.getfixturevalue("toxiproxy") if request.param == "toxiproxy" else None
    return rig_for(server.url, toxiproxy)


def rig_for(url, toxiproxy=None):
    return Rig(open_world(WorldOptions(target=url, toxiproxy=toxiproxy)))


def replies_to(url, *commands, toxiproxy=None):
    rig = rig_for(url, toxiproxy)

    async def script():
        link = await Link.open(rig.addresses["server"])
        return [await link.call(*(word.encode() for word in words)) for words in commands]

    return rig.run(SINGLE, script)


def ours(server):
    return [server.get(key) for key in server.keys("*") if key not in THEIRS]


@pytest.mark.parametrize("direction", ["outbound", "inbound", "both"])
def test_a_partition_holds_bytes_and_then_delivers_them(rig, server, direction):
    async def script():
        link = await Link.open(rig.addresses["server"])
        await link.call(b"PING")
        rig.fault_ended = lambda strike: seen.extend([ours(server), reply.done()])
        rig.world.inject(Partition(host="main", duration_ms=1000, direction=direction))
        reply = link.call(b"INCR", b"k")
        return await reply

    seen = []
    assert rig.run(SINGLE, script) == 1
    assert seen == [[b"1"] if direction == "inbound" else [], False]


def test_a_held_command_arrives_though_its_client_has_gone(rig, server):
    async def script():
        link = await Link.open(rig.addresses["server"])
        rig.world.inject(Delay(host="main", duration_ms=BRIEF_MS))
        link.send(b"SET", b"k", b"late")
        link.close()
        await rig.until(lambda: rig.struck)
        await rig.world.heal()
        return ours(server)

    assert rig.run(SINGLE, script) == [b"late"]


def test_a_delay_is_of_one_reply_on_one_connection(rig):
    async def script():
        trigger = Trigger(when="after", command="INCR")
        rig.world.inject(Delay(host="main", trigger=trigger, duration_ms=600_000))
        late = asyncio.ensure_future(rig.ask("server", "INCR", "k"))
        await rig.until(lambda: rig.has("server", "k"))
        await asyncio.sleep(0.1)
        return late.done()

    assert rig.run(SINGLE, script) is False


@pytest.mark.parametrize("then", ["silence", "reset"])
def test_a_command_whose_reply_is_dropped_has_run(rig, then):
    async def script():
        rig.world.inject(DropReply(host="main", trigger=Trigger(command="INCR"), then=then))
        lost = asyncio.ensure_future(rig.ask("server", "INCR", "k"))
        await rig.until(lambda: rig.has("server", "k"))
        await (rig.world.heal() if then == "silence" else asyncio.sleep(0))
        with pytest.raises(ConnectionError):
            await lost

    rig.run(SINGLE, script)
    assert rig.struck == ["drop-reply"]


def test_a_reset_ends_a_connection_before_its_command(rig):
    async def script():
        rig.world.inject(Reset(host="main", trigger=Trigger(command="INCR")))
        with pytest.raises(ConnectionError):
            await rig.ask("server", "INCR", "k")
        return await rig.has("server", "k")

    assert rig.run(SINGLE, script) is False


def test_the_target_is_never_paused(server):
    rig = rig_for(server.url)

    async def script():
        rig.world.inject(Pause(host="server", duration_ms=600_000))
        return await rig.ask("server", "GET", "k")

    assert rig.run(SINGLE, script) is None
    assert not rig.struck


def test_a_client_sees_neither_the_prefix_nor_the_targets_keys(server):
    replies = replies_to(
        server.url,
        ["GET", "k"],
        ["RPUSH", "q", "a"],
        ["BLPOP", "none", "q", "1"],
        ["XADD", "s", "1-1", "f", "v"],
        ["XREAD", "STREAMS", "s", "0"],
        ["SUBSCRIBE", "news"],
    )
    assert replies[0] is None
    assert replies[2] == [b"q", b"a"]
    assert replies[4][0][0] == b"s"
    assert replies[5] == [b"subscribe", b"news", 1]


def test_a_script_keeps_its_digest_but_the_targets_copy_is_never_run(server):
    script = "#!lua\nreturn redis.call('incr', KEYS[1])"
    digest = server.script_load(script)
    call = ["EVALSHA", digest, "1", "k"]
    unknown, loaded, count = replies_to(server.url, call, ["SCRIPT", "LOAD", script], call)
    assert isinstance(unknown, Error) and unknown.code == "NOSCRIPT"
    assert (loaded, count) == (hashlib.sha1(script.encode()).hexdigest().encode(), 1)


@pytest.mark.parametrize(
    "script",
    [
        "redis.call('SET', 'k', 'ours')",
        "redis.pcall('DEL', KEYS[1], 'k')",
        "redis.call('MSET', KEYS[1], 1, KEYS[1] .. ':more', 2)",
        "redis.call('FLUSHDB')",
        "redis.call('PUBLISH', 'news', 1)",
    ],
)
def test_a_script_that_strays_from_its_keys_ends_the_run(server, script):
    with pytest.raises(WorldError, match="not among its KEYS"):
        replies_to(server.url, ["EVAL", script, "1", "mine"])


@pytest.mark.parametrize(
    "command",
    [
        *("flushall", "KEYS *", "SCAN 0 MATCH *", "RANDOMKEY", "SELECT 1", "MOVE k 1", "RESET"),
        *("COPY a b db 1", "CONFIG SET a b", "CLIENT KILL TYPE normal", "SCRIPT FLUSH", "AUTH x"),
        *("HELLO 3 AUTH a b", "PUBSUB CHANNELS", "MIGRATE h 1 k 0 1", "FCALL f 0", "JSON.SET k"),
    ],
)
def test_what_a_prefix_cannot_hold_is_not_sent(command):
    with pytest.raises(WorldError, match=f"sent {command.split()[0].upper()}"):
        Confinement(b"p:", print).outward(command.encode().split())


def test_a_user_and_a_database_are_used_and_the_password_is_never_shown(server):
    server.execute_command("ACL SETUSER tester on >s3/cret ~redquake:* &redquake:* +@all -incr")
    url = server.url.replace("//", "//tester:s3%2Fcret@") + "/5"
    [client] = replies_to(url, ["CLIENT", "INFO"])
    assert b" db=5 " in client and b" user=tester " in client
    with pytest.raises(WorldError, match=r"tester:\*\*\*@.* refused .* 'incr'"):
        replies_to(url, ["SET", "k", "1"], ["INCR", "k"])
    assert "db5" not in server.info("keyspace")
    with pytest.raises(WorldError, match=r"tester:\*\*\*@.*wrong user or password"):
        rig_for(url.replace("s3", "s4"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--requirepass", "x"], "needs a password"),
        (["--replicaof", "127.0.0.1", "{port}"], "READONLY"),
        (["--maxmemory", "1"], "OOM"),
        (["--cluster-enabled", "yes", "--cluster-port", "{bus}"], "CLUSTERDOWN"),
    ],
)
def test_a_server_that_cannot_keep_our_keys_is_refused(start_redis, free_port, options, cause):
    port = start_redis(*(option.replace("{bus}", str(free_port)) for option in options))
    with pytest.raises(UsageError, match=cause):
        rig_for(f"redis://127.0.0.1:{port}")


@pytest.mark.parametrize("through_toxiproxy", [False, True])
def test_tls(start_redis, free_port, tmp_path, need, through_toxiproxy):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = (
        "req -x509 -newkey ed25519 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    )
    subprocess.run(
        [need("openssl"), *request.split(), "-keyout", key, "-out", certificate], check=True
    )
    files = ("--tls-cert-file", certificate, "--tls-key-file", key)
    start_redis("--tls-port", free_port, "--tls-auth-clients", "no", *files)
    url = f"rediss://localhost:{free_port}"
    with MockToxiproxy() as mock:
        toxiproxy = mock.url if through_toxiproxy else None
        trusting = f"{url}?ssl_ca_certs={certificate}"
        assert replies_to(trusting, ["INCR", "k"], toxiproxy=toxiproxy) == [1]
    with pytest.raises(WorldError, match="certificate verify failed"):
        rig_for(url)


@pytest.mark.parametrize("system", ["cluster", "proxy"])
def test_a_cluster_or_a_proxy_keeps_a_runs_keys_together(start, system):
    port = start(sys.executable, "-m", "redquake", "serve", system, "--port", "{port}")
    url = f"redis://127.0.0.1:{port}"
    for _ in range(4):
        assert replies_to(url, ["MSET", "a", "1", "{b}", "2"], ["MGET", "a", "{b}"])[1] == [
            b"1",
            b"2",
        ]


def test_toxics_go_on_our_own_proxies_and_none_is_left(server):
    machine = f"{zlib.crc32(socket.gethostname().encode()):08x}"
    with subprocess.Popen(["true"]) as ended:
        pass
    now = int(time.time())
    kept = ["redis", "redquake-mine", f"redquake-{machine}-{os.getpid()}-{now}-00000000"]
    kept.append(f"redquake-00000000-{ended.pid}-{now}-00000000")
    abandoned = [
        f"redquake-{machine}-{ended.pid}-{now}-00000000",
        "redquake-00000000-1-1000000000-00000000",
    ]

    async def script():
        rig.world.inject(Delay(host="main", duration_ms=1))
        await rig.ask("server", "PING")
        rig.world.inject(DropReply(host="main"))
        await rig.ask("server", "PING")
        await rig.world.heal()

    with MockToxiproxy() as mock:
        mock.proxies = dict.fromkeys([*kept, *abandoned])
        rig = rig_for(server.url, mock.url)
        rig.run(SINGLE, script)
    assert list(mock.proxies) == kept
    assert not [path for _, path, _ in mock.requests if {*path.split("/")} & {*kept, "reset"}]
    toxics = [
        (body["type"], body["stream"])
        for _, path, body in mock.requests
        if path.endswith("/toxics")
    ]
    assert toxics == [("latency", "upstream"), ("timeout", "downstream")]
    assert {body["listen"] for _, _, body in mock.requests if body and "listen" in body} == {
        "127.0.0.1:0"
    }


def test_a_toxiproxy_that_is_none_is_one_line(server):
    with pytest.raises(UsageError, match="start `toxiproxy-server`"), socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        rig_for(server.url, "http://{}:{}".format(*closed.getsockname()))
    with pytest.raises(UsageError, match="address of its API"):
        rig_for(server.url, server.url)
