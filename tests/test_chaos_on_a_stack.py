"""`--compose` from the command line: the examples' verdicts, and the user's own project."""

import ipaddress
import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from redquake_chaos.explore.stack_costs import cost_of
from redquake_chaos.explore.stack_faults import planned_faults
from redquake_worlds.compose.command import Compose
from redquake_worlds.docker.resources import LABEL
from redquake_worlds.options import WorldOptions
from redquake_worlds.registry import open_world
from worlds.tests.engine import things_on

pytestmark = pytest.mark.docker

STACKS = Path(__file__).parents[1] / "examples" / "stacks"
PATIENCE_S = 600
REDQUAKE = [sys.executable, "-m", "redquake"]

THEIR_STACK = """
services:
  redis:
    image: ${REDIS_IMAGE}
    container_name: their-redis
    command: redis-server /conf/redis.conf
    restart: always
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["data:/data", "./conf:/conf"]
    networks:
      back: {ipv4_address: 10.77.0.9}
  app:
    image: ${REDIS_IMAGE}
    command: sh -c 'echo $$HOSTNAME >> /conf/ran; redis-cli -h 10.77.0.9 -a open-sesame incr runs'
    volumes: ["./conf:/conf"]
    networks: [back]
    depends_on: [redis]
volumes:
  data: {name: their-data}
networks:
  back: {ipam: {config: [{subnet: 10.77.0.0/24}]}}
"""
THEIR_CONF = """
bind 10.77.0.9
dir /data
appendonly yes
appendfsync always
requirepass open-sesame
"""

CLUSTER_LOCK = """
import redis, redquake

def new_lock(env):
    cluster = redis.RedisCluster.from_url(env.url, socket_timeout=1)
    return cluster.lock("lock", timeout=2, blocking=False)

lock = redquake.lock_scenario(new_lock, lease_s=2)
"""


@pytest.fixture(autouse=True)
def _images(engine, monkeypatch):
    for name in ("REDIS_IMAGE", "HAPROXY_IMAGE"):
        monkeypatch.setenv(name, os.environ["REDQUAKE_BASE_IMAGE"])


@pytest.fixture
def redquake(tmp_path):
    """With more patience than usual."""

    def run(*words):
        options = {"capture_output": True, "text": True, "timeout": PATIENCE_S}
        return subprocess.run([*REDQUAKE, *words], cwd=tmp_path, check=False, **options)

    return run


def wait_until(condition):
    deadline_s = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.2)


def gateway_of(network):
    return str(ipaddress.ip_network(network.attrs["IPAM"]["Config"][0]["Subnet"])[1])


def reaches_the_host(container, gateway):
    """Where the user's project publishes its ports."""
    with socket.create_server((gateway, 0)) as listener:
        port = listener.getsockname()[1]
        container.exec_run(f"timeout 2 redis-cli -h {gateway} -p {port} ping")
        return bool(select.select([listener], [], [], 0)[0])


def results_of(run):
    return json.loads(run.stdout)["results"]


def test_the_sentinel_stack_loses_writes_and_the_safer_one_fewer(redquake, tmp_path):
    stack = ["--compose", STACKS / "sentinel.yml", "--entry", "haproxy:6379"]
    run = redquake("chaos", "txn-failover", *stack, "--json", "--seed", "1")
    assert run.returncode == 1, run.stderr  # though that scenario is known to break
    [result] = results_of(run)
    assert result["findings"]
    assert result["stack"]["settings"]["sentinel-1"]["down-after-milliseconds"] == "3000"
    cut, *others = result["stack"]["faults"]
    assert 3000 <= cut["failover_ms"] < cut["duration_ms"]
    assert [each["kind"] for each in others] == ["crash", "crash", "pause", "crash"]
    assert others[1]["unavailable_ms"] >= 3000
    assert cut["title"] in (tmp_path / "redquake-report" / "index.html").read_text()

    files = os.pathsep.join(str(STACKS / name) for name in ("sentinel.yml", "sentinel-safer.yml"))
    safer = open_world(WorldOptions(compose=files, entry="haproxy:6379"))
    system = safer.stack.system
    cost = cost_of(next(planned_faults(system, "primary", 1)), safer, system, lambda: False)
    assert cost.failover_ms is not None
    assert cost.writes_lost < cut["writes_lost"]


def test_a_users_client_follows_the_addresses_that_a_cluster_announces(redquake, tmp_path):
    (tmp_path / "own.py").write_text(CLUSTER_LOCK)
    steps = [{"step": "operation", "client": 0, "do": do} for do in ("acquire", "release")]
    story = {"format": 1, "kind": "chaos", "scenario": "own.py::lock", "seed": 1, "steps": steps}
    (tmp_path / "story.json").write_text(json.dumps(story))
    stack = ["--compose", STACKS / "cluster.yml", "--entry", "node:6379"]
    run = redquake("replay", "story.json", "--code", "own.py", *stack, "--json")
    [result] = results_of(run)
    assert "3 primaries, 3 replicas" in result["system"], run.stderr
    assert result["operations_ok"] == result["operations"] >= 2


def test_a_run_that_is_refused_leaves_no_copy_and_no_built_image(redquake, engine, tmp_path):
    base = os.environ["REDQUAKE_BASE_IMAGE"]
    (tmp_path / "Dockerfile").write_text(f"FROM {base}\nCMD redis-server --protected-mode no\n")
    (tmp_path / "compose.yml").write_text("services: {redis: {build: ., image: theirs}}")
    engine.api.tag(base, "redquake-stack", "redquake-0123456789-0")  # as a killed run leaves it
    things = things_on(engine)
    run = redquake("chaos", "redlock-restart", "--compose", "compose.yml", "--entry", "redis:6379")
    assert (run.returncode, "cannot run on" in run.stderr) == (2, True), run.stderr
    assert things_on(engine) == things, run.stderr
    assert engine.api.images("redquake-stack") == engine.api.images("theirs") == []


def test_a_durable_server_loses_nothing_and_its_project_is_untouched(redquake, engine, tmp_path):
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf" / "redis.conf").write_text(THEIR_CONF)
    (tmp_path / "compose.yml").write_text(THEIR_STACK)
    by_hand = [*Compose.find().program, "-f", tmp_path / "compose.yml"]
    words = ["txn-single", "lock-token", "--compose", "compose.yml", "--entry", "redis:6379"]

    def ask(command):
        said = theirs.exec_run(f"redis-cli -h 10.77.0.9 --no-auth-warning -a open-sesame {command}")
        return said.output

    def state():
        theirs.reload()
        files = {each.name: each.read_bytes() for each in (tmp_path / "conf").iterdir()}
        data = theirs.exec_run("find /data -type f -exec md5sum {} +").output
        return theirs.attrs["State"], files, data, ask("MGET precious runs"), ask("DBSIZE")

    try:
        subprocess.run([*by_hand, "up", "-d"], check=True)
        theirs = engine.containers.get("their-redis")
        wait_until(lambda: ask("SET precious yes") == b"OK\n")
        wait_until(lambda: len(engine.api.containers()) == 1)  # the app has run
        before, things = state(), things_on(engine)

        with subprocess.Popen([*REDQUAKE, "chaos", *words], cwd=tmp_path) as killed:
            try:
                is_copy = {"name": r"\.redis$", "status": "running"}
                wait_until(lambda: engine.api.containers(filters=is_copy))
                [copy] = engine.containers.list(filters=is_copy)
                [network] = engine.networks.list(filters={"label": LABEL})
                killed.send_signal(signal.SIGSTOP)  # so that this copy stays
                assert reaches_the_host(theirs, "10.77.0.1")
                assert not reaches_the_host(copy, gateway_of(network))
            finally:
                killed.kill()
        assert things_on(engine) > things
        assert state() == before

        run = redquake("chaos", *words, "--runs", "1", "--json")
        assert run.returncode == 3, run.stderr + run.stdout
        for result in results_of(run):
            assert (result["stories_judged"], result["findings"]) == (1, [])
            assert "partition" in result["reason"]  # one story has only one of the faults
            assert result["faults"]["crash"] == 1
            assert [each["writes_lost"] for each in result["stack"]["faults"]] == [0, 0]
        assert "open-sesame" not in run.stdout + run.stderr
        run = redquake("chaos", words[0], *words[2:], "--seconds", "1")
        assert run.returncode == 0, run.stderr + run.stdout
        assert things_on(engine) == things
        assert state() == before
    finally:
        subprocess.run([*by_hand, "down", "-v", "-t", "0"], check=True)
