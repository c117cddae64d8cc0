"""`redquake serve locks` and the blocking client, with real processes."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from redquake import LockClient, UsageError
from redquake.locks import LockError, NotAcquired, Unavailable
from testkit.processes import wait_until
from tests.serving import KEPT_FOLDERS

FIRST_FORMAT = KEPT_FOLDERS / "locks"
PATIENT = {"timeout_s": 60, "session_ttl_s": 120}


class System:
    def __init__(self, process):
        self.process = process
        self.ports, self.pids = map(list, zip(*process.nodes.values(), strict=True))
        self.url = f"redis://127.0.0.1:{self.ports[0]}"

    def call(self, *words, node=0):
        with redis.Redis("127.0.0.1", self.ports[node], protocol=2) as client:
            return client.execute_command(*words)

    def leader(self):
        return self.ports.index(wait_until(lambda: self.call("ROLE")[2])[1])

    def is_gone(self):
        with contextlib.ExitStack() as sockets:
            return all(
                sockets.enter_context(socket.socket()).connect_ex(("127.0.0.1", port))
                for port in self.ports
            )


@pytest.fixture
def serve_locks(serve):
    return lambda *options: System(serve("locks", *options))


def test_after_kill_9_under_load_no_token_is_repeated(serve_locks, tmp_path):
    system = serve_locks("--dir", tmp_path)
    url, done, tokens = system.url, threading.Event(), [[] for _ in range(4)]

    def load(own):
        with LockClient(url, timeout_s=1, session_ttl_s=1) as locks:
            while not done.is_set():
                owner = str(time.monotonic_ns())  # so that no grant is a reentrant one
                with (
                    contextlib.suppress(LockError),
                    locks.lock(f"job {own % 2}", 1, wait_s=1, owner=owner) as grant,
                ):
                    tokens[own].append(grant.token)

    def let_all_work():
        counts = [len(each) + 10 for each in tokens]
        wait_until(lambda: all(len(tokens[own]) >= count for own, count in enumerate(counts)))

    with ThreadPoolExecutor(len(tokens)) as pool:
        loads = [pool.submit(load, own) for own in range(len(tokens))]
        try:
            for _ in range(2):
                let_all_work()
                leader = system.leader()
                os.kill(system.pids.pop(leader), signal.SIGKILL)
                let_all_work()
                for pid in system.pids:
                    os.kill(pid, signal.SIGKILL)
                system.process.wait(timeout=60)
                system = serve_locks("--dir", tmp_path)
                assert system.url == url
            let_all_work()
        finally:
            done.set()
    assert [each.result() for each in loads] == [None] * len(tokens)
    assert all(each == sorted(each) for each in tokens)
    given = [token for each in tokens for token in each]
    assert len(set(given)) == len(given) >= 200


def test_five_nodes_serve_threads_and_end_with_their_parent(serve_locks, tmp_path):
    system = serve_locks("--nodes", 5, "--dir", tmp_path)
    assert len(set(system.pids)) == 5
    with LockClient(system.url, **PATIENT) as locks, ThreadPoolExecutor(1) as other_thread:
        with locks.lock("job", 60) as outer, locks.lock("job", 60) as inner:
            assert (outer.token, inner.token, inner.depth) == (1, 1, 2)
            assert outer.deadline_s > time.monotonic()
            with pytest.raises(NotAcquired):
                other_thread.submit(locks.acquire, "job", 60, wait_s=0).result()
            waiting = other_thread.submit(locks.acquire, "job", 60)
            wait_until(lambda: locks.read("job").waiters)
        assert waiting.result().token == 2
    with pytest.raises(UsageError, match="closed"):
        locks.read("job")
    system.process.kill()
    wait_until(system.is_gone)


def test_a_folder_of_the_first_format_opens(serve_locks, tmp_path):
    """It has a snapshot, and entries of every kind after it. Never make it afresh."""
    system = serve_locks("--dir", shutil.copytree(FIRST_FORMAT, tmp_path / "data"))
    with LockClient(system.url, **PATIENT) as locks:
        held = locks.read("held")
        assert (held.token, held.depth, held.waiters) == (1, 2, 1)
        assert (locks.read("claimed").token, locks.read("expired").token) == (3, None)
        assert locks.acquire("new", 1).token == 6
    session = system.call("LOCK.READ", "held")[3]
    repeat = system.call("LOCK.ACQUIRE", session, "held", 86_400_000, "ID", 1)
    assert repeat[:4] == [b"token", 1, b"depth", 1]


def test_a_lost_node_is_rebuilt(serve_locks, tmp_path):
    folder = shutil.copytree(FIRST_FORMAT, tmp_path / "data")
    shutil.rmtree(folder / "node-1")
    system = serve_locks("--dir", folder)
    os.kill(system.pids[1], signal.SIGKILL)
    with LockClient(system.url, **PATIENT) as locks:
        assert locks.acquire("new", 1).token == 6


@pytest.mark.parametrize(
    ("harm", "options", "message"),
    [
        ("damage", (), "node-1: locks.redquake is damaged at byte 24; nothing was changed"),
        (None, ("--nodes", 4), "3 or 5"),
        (None, ("--nodes", 5), "belongs to node 1 of 3, not to node 1 of 5"),
    ],
)
def test_what_cannot_be_trusted_is_refused(redquake, tmp_path, harm, options, message):
    log = shutil.copytree(FIRST_FORMAT, tmp_path / "data") / "node-1" / "locks.redquake"
    content = bytearray(log.read_bytes())
    if harm:
        content[100] ^= 1
        log.write_bytes(content)
    result = redquake("serve", "locks", "--port", 0, "--dir", "data", *options)
    assert result.returncode == 2
    assert message in result.stderr
    assert log.read_bytes() == content


def test_redis_cli_is_enough(serve_locks, need, tmp_path):
    system = serve_locks("--dir", tmp_path)
    system.leader()

    def cli(*words):
        command = [need("redis-cli"), "-p", str(system.ports[0]), *words]
        return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout.split()

    (session,) = cli("SESSION.OPEN", "600000")
    assert cli("LOCK.ACQUIRE", session, "job", "600000")[:2] == ["token", "1"]
    assert cli("-3", "LOCK.READ", "job")[:2] == ["token", "1"]
    assert cli("LOCK.RELEASE", session, "job", "1") == ["0"]
    assert "LOCK.EXTEND" in cli("LOCK.HELP")


def test_the_client_says_what_is_wrong_with_an_address(start_bundled, free_port):
    not_ours = pytest.raises(UsageError, match="is not a lock service")
    with LockClient(f"127.0.0.1:{start_bundled()}") as locks, not_ours:
        locks.acquire("job", 1)
    with LockClient(f"127.0.0.1:{free_port}", timeout_s=0.2) as locks, pytest.raises(Unavailable):
        locks.acquire("job", 1)
