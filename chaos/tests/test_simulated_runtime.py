"""Unmodified Python, in a simulated client."""

import _thread
import asyncio
import contextlib
import ctypes
import dataclasses
import datetime
import functools
import logging
import multiprocessing
import os
import queue
import random
import secrets
import select
import signal
import socket
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from pathlib import Path
from time import monotonic, sleep

import pytest
import redis
import redis.asyncio
import redis.connection

import redquake
from chaos.tests.actors import connect, endings, result, results, run_calls
from redquake_core.errors import UsageError
from redquake_core.steps import ClientCrash, DropReply, Partition, Pause, Trigger
from redquake_worlds.sim import kernel

MODULES_LOCK = threading.Lock()
MODULES_LOCAL = threading.local()


@dataclasses.dataclass
class Stamped:
    at_s: float = dataclasses.field(default_factory=time.time)
    clock = time.monotonic

    def read(self, clock=time.perf_counter, *, other=time.time):
        return [Stamped().at_s, self.clock(), clock(), other()]


def test_every_clock_runs_on_virtual_time():
    def readings():
        return [
            time.time(),
            time.time_ns() / 1e9,
            monotonic(),
            time.clock_gettime(time.CLOCK_MONOTONIC),
            datetime.datetime.now(datetime.UTC).timestamp(),
            datetime.datetime.today().timestamp(),
            time.mktime(time.localtime()),
            *Stamped().read(),
        ]

    def sleep_a_minute():
        before = readings()
        sleep(60)
        return [after - then for then, after in zip(before, readings(), strict=True)]

    assert result(sleep_a_minute) == pytest.approx([60] * 11, abs=0.001)


def test_a_clients_wall_clock_is_the_servers():
    def difference_s(r):
        seconds, microseconds = r.time()
        return time.time() - seconds - microseconds / 1e6

    assert 0 < result(difference_s) < 0.003


def test_a_busy_wait_on_the_clock_ends():
    def wait(r):
        r.set("key", 1, px=5)
        deadline_s = time.monotonic() + 0.01
        while time.monotonic() < deadline_s:
            pass
        return r.get("key")

    assert result(wait) is None


def test_randomness_follows_the_seed_and_differs_between_clients():
    def draws():
        sources = [random.random, random.Random().random, uuid.uuid1, uuid.uuid4, os.getpid]
        sources += [secrets.token_hex, time.time_ns]
        return [str(source()) for source in sources]

    first, second = results(draws, clients=2)
    assert results(draws, clients=2) == [first, second]
    assert set(first).isdisjoint([*second, *result(draws, seed=2)])


def test_threads_wait_for_each_other_in_virtual_time():
    def run():
        began_s, told, done = monotonic(), queue.Queue(), threading.Event()
        lock = threading.RLock()

        def work(name, delay_s):
            sleep(delay_s)
            with lock, lock:
                sleep(10)
                told.put((name, round(monotonic() - began_s)))

        threads = [threading.Thread(target=work, args=each) for each in (("a", 2), ("b", 1))]
        for thread in [*threads, threading.Timer(30, done.set)]:
            thread.start()
        threads[0].join(timeout=1)
        early = [threads[0].is_alive(), done.wait(5)]
        return [*early, told.get(), told.get(), done.wait(), round(monotonic() - began_s)]

    assert result(run) == [True, False, ["b", 11], ["a", 21], True, 30]


def test_pools_and_sets_of_clients_keep_their_order():
    def scatter(env):
        clients = {connect(env): number for number in range(8)}
        with ThreadPoolExecutor() as pool:
            futures = {pool.submit(each.incr, "n"): clients[each] for each in set(clients)}
            return [(futures[each], each.result()) for each in as_completed(set(futures))]

    assert result(scatter) == result(scatter) == result(scatter)


def test_async_code_has_tasks_threads_and_timeouts():
    async def run(r):
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.sleep(100), 1)
        await asyncio.to_thread(sleep, 2)
        counts = [await each for each in asyncio.as_completed([r.incr("n") for _ in range(4)])]
        return sorted(counts), round(asyncio.get_running_loop().time()) - 1000

    async def connect_async(env):
        return await redis.asyncio.Redis.from_url(env.url)

    assert result(run, factory=connect_async) == [[1, 2, 3, 4], 3]


def test_plain_code_may_run_a_coroutine():
    assert result(lambda: asyncio.run(asyncio.sleep(50, "slept"))) == "slept"


def test_each_client_has_its_own_of_a_modules_locks_and_locals():
    def run(r, env):
        MODULES_LOCAL.client = env.client
        with MODULES_LOCK:
            sleep(1)
        return MODULES_LOCAL.client, round(monotonic()) - 1000

    assert sorted(results(run, clients=2)) == [[0, 1], [1, 1]]
    assert not hasattr(MODULES_LOCAL, "client")


@pytest.mark.parametrize("parser", ["_HiredisParser", "_RESP2Parser"])
def test_redis_py_blocks_times_out_and_subscribes(parser):
    def run(env):
        options = {"parser_class": getattr(redis.connection, parser), "protocol": 2}
        r = redis.Redis.from_url(env.url, socket_timeout=3, **options)
        listener = r.pubsub(ignore_subscribe_messages=True)
        listener.subscribe("news")
        listener.get_message(timeout=1)
        threading.Timer(1, r.publish, ["news", "hello"]).start()
        heard = listener.get_message(timeout=2)["data"]
        with pytest.raises(redis.TimeoutError):
            r.blpop("empty", 10)
        return heard, r.pipeline().incr("n").incr("n").execute(), round(monotonic()) - 1000

    assert result(run) == ["hello", [1, 2], 4]


def test_sentinel_clients_find_the_primary():
    def run(env):
        primary = redis.Sentinel(env.sentinels).master_for(env.service)
        return primary.incr("n"), primary.role()[0]

    async def run_async(env):
        return await redis.asyncio.Sentinel(env.sentinels).master_for(env.service).incr("n")

    assert result(run, system="sentinel") == [1, "master"]
    assert result(run_async, system="sentinel") == 1


def test_cluster_clients_reach_every_shard():
    def run(env):
        r = redis.RedisCluster.from_url(env.url)
        return [r.incr(key) for key in "abc"], len({r.get_node_from_key(k).name for k in "abc"})

    async def run_async(env):
        r = redis.asyncio.RedisCluster.from_url(env.url)
        return [await r.incr(key) for key in "abc"]

    assert result(run, system="cluster") == [[1, 1, 1], 3]
    assert result(run_async, system="cluster") == [1, 1, 1]


def test_a_plain_socket_works():
    def run(env):
        with socket.create_connection((env.host, env.port)) as plain:
            idle = select.select([plain], [], [], 1)[0]
            plain.sendall(b"PING\r\n")
            return idle, plain.makefile("rb").readline()

    assert result(run) == [[], "+PONG\r\n"]


def test_a_connection_that_times_out_leaves_the_next_sleep_whole():
    def run(env):
        with pytest.raises(TimeoutError):
            socket.create_connection((env.host, env.port), timeout=1)
        sleep(10)
        return round(monotonic()) - 1000

    assert result(run, Partition(host="client-0", duration_ms=5000)) == 11


def test_a_pause_stops_every_thread():
    def run(r):
        woke = []
        threading.Timer(1, lambda: woke.append(round(monotonic()) - 1000)).start()
        r.get("key")
        sleep(1)
        return woke

    assert result(
        run, Pause(host="client-0", trigger=Trigger(command="GET"), duration_ms=5000)
    ) == [5]


def test_a_crashed_client_runs_no_clean_up_that_counts():
    def run(r, env):
        try:
            env.record("before")
            r.get("key")
        finally:
            env.record("after")
            r.delete("key")

    recording, _ = run_calls(run, ClientCrash(host="client-0", trigger=Trigger(command="GET")))
    assert [event.value["kind"] for event in recording.history if event.f == "effect"] == ["before"]
    assert "DEL" not in [command[-1] for command in recording.commands]


def test_a_silent_connection_ends_even_without_a_timeout():
    recording, anomalies = run_calls(
        lambda r: r.get("key"),
        DropReply(host="client-0", trigger=Trigger(command="GET"), then="silence"),
        factory=lambda env: redis.Redis.from_url(env.url, socket_timeout=None),
    )
    assert (endings(recording)[0].type, anomalies) == ("info", [])


def test_clocks_in_a_closure_are_virtual_too():
    from time import monotonic, sleep

    class Timer:
        now = staticmethod(monotonic)

        def __init__(self):
            self.naps = {"short": functools.partial(sleep, 1), "any": sleep}

    timer = Timer()

    def nap():
        started_s = timer.now()
        sleep(1)
        timer.naps["short"]()
        timer.naps["any"](1)
        return monotonic() - started_s

    assert result(nap) == pytest.approx(3, abs=0.001)


def test_a_simple_queue_serves_each_item_once_and_then_times_out():
    def share_out():
        items = queue.SimpleQueue()
        with ThreadPoolExecutor() as pool:
            takers = [pool.submit(items.get, timeout=5) for _ in range(3)]
            sleep(1)
            items.put("a")
            items.put("b")
        taken = [repr(each.exception() or each.result()) for each in takers]
        return sorted(taken), items.empty(), round(monotonic()) - 1000

    assert result(share_out) == [["'a'", "'b'", "Empty()"], True, 5]


def test_each_thread_has_its_own_attributes_of_a_local():
    def in_two_threads():
        local = threading.local()
        local.name = "main"
        with ThreadPoolExecutor() as pool:
            is_seen = pool.submit(hasattr, local, "name").result()
            pool.submit(setattr, local, "name", "other").result()
        return is_seen, local.name

    assert result(in_two_threads) == [False, "main"]


def test_a_threads_locals_are_finalized_before_it_has_ended():
    def run():
        local, finalized = threading.local(), []

        class Connection:
            def __del__(self):
                sleep(1)
                finalized.append(round(monotonic()) - 1000)

        thread = threading.Thread(target=lambda: setattr(local, "connection", Connection()))
        thread.start()
        thread.join()
        return list(finalized)

    assert result(run) == [1]


@pytest.fixture
def real_server():
    """It fails the test if anything connects."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener
        assert select.select([listener], [], [], 0)[0] == []


def test_no_real_host_is_reached_though_the_error_is_swallowed(real_server):
    address = real_server.getsockname()

    def plain():
        with contextlib.suppress(BaseException):
            redis.Redis(*address).ping()

    async def with_asyncio():
        with contextlib.suppress(Exception):
            await redis.asyncio.Redis(host=address[0], port=address[1]).ping()

    def past_the_shim():
        with contextlib.suppress(Exception), contextlib.closing(socket.SocketType()) as raw:
            raw.connect(address)

    for function in (plain, with_asyncio, past_the_shim):
        with pytest.raises(
            UsageError, match=r"client-0 tried to .*test_simulated_runtime.py, line \d+"
        ):
            run_calls(function)


def test_a_connection_from_before_is_refused():
    ours, theirs = socket.socketpair()
    with ours, theirs, pytest.raises(UsageError, match="cannot pickle 'socket' object"):
        run_calls(lambda: ours.sendall(b"PING\r\n"))


@pytest.mark.parametrize(
    ("function", "call"),
    [
        (lambda: subprocess.run([sys.executable, "-V"]), "called subprocess.Popen"),
        (lambda: os.system("true"), "called os.system"),
        (lambda: socket.create_server(("127.0.0.1", 0)), "called bind"),
    ],
)
def test_what_is_not_simulated_is_refused_with_its_line(function, call):
    with pytest.raises(UsageError, match=rf"{call}.*runtime.py, line \d+.*--on local"):
        run_calls(function)


def test_a_command_that_the_server_lacks_is_refused():
    with pytest.raises(UsageError, match=r"'JSON\.GET', which the simulated server lacks"):
        run_calls(lambda r: r.execute_command("JSON.GET", "key"))


@pytest.mark.parametrize("command", ["DELIFEQ key value", "SCRIPT SHOW 0"])
def test_a_command_of_another_version_gets_the_error_that_real_redis_gives(command):
    def probe(r):
        try:
            return r.execute_command(*command.split())
        except redis.ResponseError as error:
            return str(error)

    assert result(probe).startswith("unknown ")


def test_a_script_that_calls_what_the_server_lacks_is_refused():
    with pytest.raises(UsageError, match="from a script, which the simulated server lacks"):
        run_calls(lambda r: r.eval("return redis.call('JSON.GET', 'key')", 0))


@pytest.mark.parametrize("cause", ["Name or service not known", "timed out"])
def test_a_native_client_is_sent_to_a_real_world(cause):
    def resolve_in_c(env):
        raise RuntimeError(f"error for address `{env.host}:{env.port}`: {cause}")

    with pytest.raises(UsageError, match=r"uses a native client.*--on local"):
        run_calls(resolve_in_c)


def test_async_code_may_block_its_loop():
    async def run():
        ticker = asyncio.create_task(asyncio.sleep(1))
        sleep(5)
        return ticker.done(), round(monotonic()) - 1000

    assert result(run) == [False, 5]


def test_asyncio_has_signals_and_cancels_what_is_left():
    async def main(seen):
        async def linger():
            try:
                await asyncio.sleep(1000)
            finally:
                seen.append("cancelled")

        stop = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGALRM, stop.set)
        signal.alarm(7)
        seen.append(asyncio.create_task(linger()).done())
        await stop.wait()

    def run():
        asyncio.run(main(seen := []))
        return seen, round(monotonic()) - 1000

    assert result(run) == [[False, "cancelled"], 7]


def test_an_alarm_breaks_off_a_wait():
    def run(r):
        signal.signal(signal.SIGALRM, lambda number, frame: 1 / 0)
        signal.setitimer(signal.ITIMER_REAL, 2)
        with pytest.raises(ZeroDivisionError):
            r.blpop("empty", 4)
        return round(monotonic()) - 1000

    assert result(run) == 2


def test_interrupt_main_stays_in_the_client():
    def run():
        threading.Timer(1, _thread.interrupt_main).start()
        with pytest.raises(KeyboardInterrupt):
            sleep(10)
        return round(monotonic()) - 1000

    assert result(run) == 1


def test_forks_have_pipes_signals_and_exit_codes():
    def run(r):
        reader, writer = os.pipe()
        if not (first := os.fork()):
            sleep(3)
            os.write(writer, str(r.incr("n")).encode() * 100_000)
            sys.exit(7)
        os.close(writer)
        if not (second := os.fork()):
            signal.pause()
        with os.fdopen(reader) as pipe:
            heard = pipe.read()
        os.kill(second, signal.SIGTERM)
        codes = [os.waitstatus_to_exitcode(os.waitpid(each, 0)[1]) for each in (first, second)]
        return heard == "1" * 100_000, codes, round(monotonic()) - 1000

    assert result(run) == [True, [7, -signal.SIGTERM], 3]


def test_a_wrong_call_fails_and_does_not_wait():
    def run():
        reader, writer = os.pipe()
        for call in (lambda: os.read(writer, 1), lambda: os.write(reader, b"x")):
            with pytest.raises(OSError, match="Bad file descriptor"):
                call()
        with pytest.raises(ValueError, match="non-blocking"):
            signal.set_wakeup_fd(writer)
        return round(monotonic()) - 1000

    assert result(run) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="it has no /proc")
def test_a_process_finds_itself_in_proc():
    assert "VmRSS" in result(lambda: Path(f"/proc/{os.getpid()}/status").read_text())


def test_a_pool_of_processes_works_on_virtual_time():
    def run():
        with multiprocessing.Pool(4) as pool:
            pool.map(time.sleep, [10] * 8, chunksize=1)
        with ProcessPoolExecutor() as executor:
            return executor.submit(abs, -3).result(), round(monotonic()) - 1000

    assert result(run) == [3, 20]


@pytest.mark.parametrize(
    ("fault", "times"),
    [
        (functools.partial(Pause, duration_ms=5000), [5]),
        (ClientCrash, []),
    ],
)
def test_a_child_pauses_and_dies_with_its_client(fault, times):
    def run(r):
        if not os.fork():
            os.setsid()
            sleep(1)
            redquake.record("woke", round(monotonic()) - 1000)
            os._exit(0)
        r.get("key")
        os.wait()

    recording, _ = run_calls(run, fault(host="client-0", trigger=Trigger(command="GET")))
    assert [each.value["value"] for each in recording.history if each.f == "effect"] == times


def test_a_set_of_objects_has_the_same_order_in_every_run():
    def run(size):
        padding = [object() for _ in range(size)]  # which moves every later address

        class Thing:
            pass

        @dataclasses.dataclass(frozen=True)
        class Point:
            x: int

        things = {Thing(): number for number in range(50)}
        del padding[::2]
        return [things[each] for each in set(things)], len({Point(1), Point(1)})

    first, second = (result(functools.partial(run, size)) for size in (10, 999))
    assert first == second
    assert first[1] == 1


def test_what_a_client_prints_is_in_the_recording():
    def run():
        sleep(2)
        print("hello")
        logging.getLogger("app").warning("careful")

    assert run_calls(run)[0].logs["client-0"] == "[2 s] hello\n[2 s] careful\n"


def spin():
    while True:
        with contextlib.suppress(BaseException):
            sum(range(100))


async def spin_async():
    while True:
        pass


def block():
    ctypes.CDLL(None).sigsuspend(bytes([255]) * 128)


@pytest.mark.parametrize("function", [spin, spin_async, block])
def test_code_that_spins_or_blocks_is_stopped(function, monkeypatch):
    monkeypatch.setattr(kernel, "PATIENCE_S", 0.5)
    with pytest.raises(UsageError, match="spins, or blocks on something outside the simulation"):
        run_calls(function, factory=lambda env: None)
