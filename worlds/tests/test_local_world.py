"""Faults on real processes. Each test asserts an order or a least time, so load cannot fail it."""

import asyncio
import os
import signal
import socket
import sys
import tempfile
from pathlib import Path

import pytest

from redquake_core.steps import (
    ClientCrash,
    ClockJump,
    Crash,
    Delay,
    DropReply,
    Partition,
    Pause,
    Reset,
    Trigger,
)
from redquake_reference.link import Link
from redquake_worlds.local import faketime
from redquake_worlds.options import WorldOptions
from redquake_worlds.process.workspace import LABEL, Workspace, clear_leftovers
from redquake_worlds.registry import open_world
from redquake_worlds.systems import SINGLE
from redquake_worlds.systems.redis import FAILOVER, REPLICATED, SINGLE_ALWAYS
from redquake_worlds.systems.sharded import PROXY_RING
from redquake_worlds.world import Disturbed, WorldError
from testkit.processes import wait_until
from worlds.tests import real_rig
from worlds.tests.processes import is_stopped, parent_of, processes_in

LONG_MS = 600_000


@pytest.fixture(autouse=True)
def nothing_is_left(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    yield
    assert not list(tmp_path.glob(f"{LABEL}*"))


class Rig(real_rig.Rig):
    def __init__(self, server, proxy=None):
        super().__init__(open_world(WorldOptions("local", server, proxy)))

    async def pid_of(self, node):
        info = await self.ask(node, "INFO", "server")
        return int(info.partition(b"process_id:")[2].split()[0])


@pytest.fixture
def rig(need):
    return Rig(need("redis-server"))


@pytest.fixture
def wrapper(tmp_path, need):
    """wrapper("shell code") is a program, in which $REDIS is the real server."""

    def write(code):
        path = tmp_path / "my-server"
        path.write_text(f"#!/bin/sh\nREDIS={need('redis-server')}\n{code}\n")
        path.chmod(0o755)
        return str(path)

    return write


@pytest.mark.parametrize(("system", "kept"), [(SINGLE, None), (SINGLE_ALWAYS, b"v")])
def test_a_crashed_server_refuses_and_then_has_what_it_wrote(rig, system, kept):
    async def script():
        await rig.ask("server", "SET", "k", "v")
        rig.world.inject(Crash(host="server", duration_ms=1))
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(rig.addresses["server"])
        await rig.world.heal()
        return await rig.ask("server", "GET", "k")

    assert rig.run(system, script) == kept
    assert rig.target.startswith("Redis 7.")
    assert rig.logs["server"].count("Ready to accept connections") == 2
    assert not rig.deaths


def test_the_world_says_that_it_is_restarting_until_the_process_answers(rig):
    async def script():
        seen = []
        rig.fault_ended = lambda strike: asyncio.get_running_loop().call_soon(
            lambda: seen.append(rig.world.is_restarting)
        )
        rig.world.inject(Crash(host="server", duration_ms=1))
        seen.append(rig.world.is_restarting)
        await rig.world.heal()
        return [*seen, rig.world.is_restarting]

    assert rig.run(SINGLE, script) == [False, True, False]


def test_a_pause_stops_the_process_and_the_end_of_the_run_ends_it(rig):
    async def script():
        pid = await rig.pid_of("server")
        rig.world.inject(Pause(host="server", duration_ms=LONG_MS))
        await rig.until(lambda: is_stopped(pid))
        return pid

    assert not Path(f"/proc/{rig.run(SINGLE, script)}").exists()


@pytest.mark.parametrize("then", ["silence", "reset"])
def test_a_dropped_reply_is_that_of_the_chosen_command_which_still_runs(rig, then):
    async def script():
        rig.world.inject(
            DropReply(host="server", trigger=Trigger(command="INCR", skip=1), then=then)
        )
        link = await Link.open(rig.addresses["server"])
        assert await link.call(b"INCR", b"n") == 1
        lost = link.call(b"INCR", b"n")
        await rig.until(lambda: rig.struck)
        await rig.world.heal()
        with pytest.raises(ConnectionError):
            await lost
        return await rig.ask("server", "GET", "n")

    assert rig.run(SINGLE, script) == b"2"


def test_healing_waits_until_a_late_command_has_run(rig):
    async def script():
        rig.world.inject(
            Delay(host="server", trigger=Trigger(command="SET"), duration_ms=100, split_at=5)
        )
        link = await Link.open(rig.addresses["server"])
        link.send(b"SET", b"k", b"v")
        link.close()
        await rig.world.heal()
        return rig.world.now_ns() / 1e6, await rig.has("server", "k")

    healed_ms, has_run = rig.run(SINGLE, script)
    assert healed_ms >= 100
    assert has_run


@pytest.mark.parametrize("server", ["redis-server", "valkey-server", None])
def test_one_link_between_nodes_is_cut_one_way(need, server):
    rig = Rig(server and need(server))

    async def script():
        await rig.ask("primary", "SET", "before", "v")
        await rig.until(lambda: rig.has("replica-1", "before"))
        cut = Partition(
            host="primary", peers=("replica-1",), direction="outbound", duration_ms=LONG_MS
        )
        rig.world.inject(cut)
        rig.commands.clear()
        await rig.ask("primary", "SET", "k", "v")
        await rig.until(lambda: rig.has("replica-2", "k"))
        await rig.until(lambda: ("replica-1", "primary", "REPLCONF") in rig.commands)
        return await rig.has("replica-1", "k")

    assert not rig.run(REPLICATED, script)


def test_the_links_of_a_wrapped_server_are_its_own(wrapper):
    rig = Rig(wrapper('$REDIS "$@"; exit 3'))
    rig.run(REPLICATED, lambda: asyncio.sleep(0))
    assert ("replica-2", "primary", "PSYNC") in rig.commands
    assert rig.target.startswith("my-server (as Redis 7.")


def test_sentinels_replace_a_primary_that_is_cut_off(rig):
    async def script():
        rig.world.inject(Partition(host="primary", peers=("nodes",), duration_ms=LONG_MS))
        await rig.until(lambda: len(rig.leaders) > 1)
        return await rig.ask(rig.leaders[0], "ROLE")

    assert rig.run(FAILOVER, script)[0] == b"master"  # nobody could tell it
    assert rig.leaders[0] != rig.leaders[1]


def test_twemproxy_is_restarted_over_other_shards(need):
    rig = Rig(need("redis-server"), need("nutcracker"))

    async def script():
        await rig.world.restart_proxy(["shard-4"])
        await rig.ask("proxy", "SET", "k", "v")
        return await rig.has("shard-4", "k")

    assert rig.run(PROXY_RING, script)
    assert ("proxy", "shard-4", "SET") in rig.commands
    assert "nutcracker-" in rig.logs["proxy"]
    assert not rig.deaths


def test_a_clock_jump_expires_keys_and_outlasts_a_crash(rig, need):
    need("faketime")

    async def script():
        await rig.ask("server", "SET", "k", "v", "PX", 300_000)
        pid = await rig.pid_of("server")
        rig.world.inject(ClockJump(host="server", by_ms=400_000))
        assert not await rig.has("server", "k")
        rig.world.inject(Crash(host="server", duration_ms=1))
        await rig.world.heal()  # which checks the clock
        return pid

    pid = rig.run(SINGLE, script, faults={"clock-jump"})
    assert not list(Path("/dev/shm").glob(f"*faketime_*_{pid}"))


def test_a_clock_that_does_not_jump_is_an_error(wrapper, need):
    need("faketime")
    rig = Rig(wrapper('exec env -u LD_PRELOAD $REDIS "$@"'))

    async def script():
        rig.world.inject(ClockJump(host="server", by_ms=400_000))
        await rig.world.heal()

    with pytest.raises(WorldError, match="did not jump"):
        rig.run(SINGLE, script, faults={"clock-jump"})


def test_without_libfaketime_there_are_no_clock_jumps(monkeypatch):
    monkeypatch.setattr(faketime, "library", lambda: None)
    assert {"clock-jump", "power-loss"}.isdisjoint(open_world(WorldOptions("local")).faults)


def test_a_node_that_dies_by_itself_is_reported_with_its_log(rig):
    async def script():
        os.kill(await rig.pid_of("server"), signal.SIGSEGV)
        await rig.until(lambda: rig.deaths)

    rig.run(SINGLE, script)
    assert rig.deaths == [("server", "signal 11 (Segmentation fault)")]
    assert "REDIS BUG REPORT END" in rig.logs["server"]


@pytest.mark.parametrize(
    ("code", "error", "words"),
    [
        ("echo unknown option $5; exit 2", WorldError, "exit status 2.*unknown option --save"),
        ('exec $REDIS "$@" --appendonly no', WorldError, "ignored the setting `appendonly yes`"),
        ("echo bind: Address already in use; exit 1", Disturbed, "found its port taken"),
        ('setsid $REDIS "$@" & wait', WorldError, "no pause or crash would reach it"),
        ('exec $REDIS "$@" --daemonize yes', WorldError, "foreground"),
    ],
)
def test_a_program_that_will_not_start_as_told_is_no_finding(wrapper, code, error, words):
    rig = Rig(wrapper(code))
    with pytest.raises(error, match=words):
        rig.run(SINGLE_ALWAYS, lambda: asyncio.sleep(0))
    assert not rig.deaths


def test_a_daemon_that_a_child_left_ends_with_the_run():
    workspace = Workspace()
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            daemon = "echo >&0; exec sleep 600 >/dev/null 2>&1"
            workspace.launch("node", ["setsid", "-f", "sh", "-c", daemon], stdin=theirs.fileno())
        ours.settimeout(60)
        assert ours.recv(1) == b"\n"
        workspace.close()
        assert ours.recv(1) == b""


def test_a_bundled_node_restarts_as_a_fork_and_its_death_is_seen(tmp_path):
    rig = Rig(None)

    async def script():
        await rig.ask("server", "SET", "k", "v")
        [first] = processes_in(next(tmp_path.glob("*/server.log")))
        parent = parent_of(first)
        rig.world.inject(Crash(host="server", duration_ms=1))
        await rig.world.heal()
        [second] = processes_in(next(tmp_path.glob("*/server.log")))
        assert second != first
        assert parent_of(second) == parent != os.getpid()
        assert await rig.has("server", "k")
        os.kill(second, signal.SIGKILL)
        await rig.until(lambda: rig.deaths)

    rig.run(SINGLE_ALWAYS, script)
    assert rig.deaths == [("server", "signal 9 (Killed)")]


def test_a_server_without_info_or_config_that_hangs_up_after_errors_will_do(wrapper):
    code = "import fakeredis, sys; address = '127.0.0.1', int(sys.argv[2]); "
    code += "fakeredis.TcpFakeServer(address).serve_forever()"
    rig = Rig(wrapper(f'exec {sys.executable} -c "{code}" "$@"'))
    assert rig.run(SINGLE_ALWAYS, lambda: rig.ask("server", "INCR", "n")) == 1
    assert rig.target == "my-server"


CHILD = """
import socket, sys, time
line = socket.create_connection((sys.argv[1], int(sys.argv[2])))
line.sendall(b"*1\\r\\n$4\\r\\nPING\\r\\n")
try:
    while line.recv(99): pass
except ConnectionResetError:
    print("reset", flush=True)
time.sleep(600)
"""


def test_faults_on_a_client_strike_its_child_process_and_that_ones_sockets(rig):
    async def script():
        host = rig.world.add_client("client-0")
        command = [sys.executable, "-IS", "-c", CHILD, *map(str, rig.addresses["server"])]
        host.loop.adopt(child := host.workspace.launch("client-0", command))
        await rig.until(lambda: ("client-0", "server", "PING") in rig.commands)
        rig.world.inject(Reset(host="client-0"))
        await rig.until(lambda: host.workspace.log("client-0") == "reset\n")
        rig.world.inject(Pause(host="client-0", duration_ms=LONG_MS))
        await rig.until(lambda: is_stopped(child.group))
        rig.world.inject(ClientCrash(host="client-0"))
        await rig.until(child.ending)
        return child.ending()

    assert rig.run(SINGLE, script) == "signal 9 (Killed)"


def test_a_stranger_gets_nowhere_through_a_relay(rig):
    async def script():
        with socket.create_connection(rig.addresses["server"]) as stranger:
            stranger.sendall(b"SET k v\r\n")
            await rig.world.heal()
            return await rig.has("server", "k")

    assert not rig.run(SINGLE, script)


def test_leftovers_are_cleared_unless_they_are_in_use(tmp_path):
    workspace = Workspace()
    child = workspace.launch("node", ["sh", "-c", "echo; exec sleep 600"])
    wait_until(lambda: workspace.log("node"))
    home = workspace.home("node")
    (users := tmp_path / f"{LABEL}notes").mkdir()
    try:
        clear_leftovers()
        assert home.exists()
        assert child.ending() is None
        (lock := home.parent / "in-use").unlink()
        lock.touch()  # as if its owner had died
        clear_leftovers()
        assert not home.exists()
        assert os.waitid(os.P_PID, child.group, os.WEXITED | os.WNOWAIT).si_status == signal.SIGKILL
    finally:
        workspace.close()
    users.rmdir()
