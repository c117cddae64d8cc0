"""Users' code in a real world, where each client is a process."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pottery
import pytest
import redis
import redis.asyncio
import redis_lock

import redquake
from redquake_chaos.execute.setup import Setup
from redquake_core.chaos import ChaosStory, Settings
from redquake_core.steps import ClientCrash, DropReply, Operation, Pause, Trigger
from redquake_worlds.options import WorldOptions
from redquake_worlds.registry import open_world
from testkit.processes import wait_until

WORK = Operation(client=0, do="work")


def run(work, *steps, factory=lambda env: None, on="local", system="none", **options):
    """By default client 0 does `work` once. `patience_s` is how long that may take."""
    patience_s = options.pop("patience_s", 60)
    scenario = redquake.scenario(
        factory, {"work": work}, invariant=lambda: True, system=system, **options
    )
    code = replace(scenario.workload.code, patience_s=patience_s)
    scenario = replace(scenario, workload=replace(scenario.workload, code=code))
    story = ChaosStory(scenario="", seed=1, settings=Settings(clients=2), steps=steps or (WORK,))
    return Setup(scenario, open_world(WorldOptions(on)), to_the_end=False).record(story)


def endings(recording):
    ended = (each for each in recording.history if each.f == "work" and each.type != "invoke")
    return [(each.type, each.error or each.value) for each in ended]


def events(recording, f):
    return [each for each in recording.history if each.f == f]


def effects(recording):
    return [each.value["value"] for each in events(recording, "effect")]


def connect(env):
    return redis.Redis.from_url(env.url)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_each_client_is_a_process_with_the_closures_and_environment_of_the_test(monkeypatch):
    unpicklable = threading.Lock()
    monkeypatch.setenv("SETTING", "patched")

    def work(env):
        return [os.getpid(), env.run, unpicklable.locked(), os.environ["SETTING"]]

    steps = WORK, Operation(client=1, do="work")
    (_, first), (_, second) = endings(run(work, *steps))
    [(_, of_another_run)] = endings(run(work))

    assert len({first[0], second[0], os.getpid()}) == 3
    assert first[1:] == second[1:] == [first[1], False, "patched"]
    assert of_another_run[1] != first[1]
    assert not any(Path(f"/proc/{each[0]}").exists() for each in (first, second))


def test_async_code_is_built_awaited_and_goes_on_between_calls():
    async def start_ticking(env):
        async def tick():
            await asyncio.sleep(0.01)
            env.record("tick", 1)

        return asyncio.create_task(tick())

    async def work(ticking):
        return ticking.done()

    recording = run(work, WORK, Operation(client=0, do="work", gap_ms=700), factory=start_ticking)

    assert endings(recording)[-1] == ("ok", True)
    assert effects(recording) == [1]


class Flaky(Exception):
    pass


@pytest.mark.parametrize("on", ["sim", "local"])
@pytest.mark.parametrize(
    ("error", "ending", "is_a_finding"),
    [
        (redis.ConnectionError("gone"), ("info", "ConnectionError: gone"), False),
        (Flaky("listed"), ("info", "Flaky: listed"), False),
        (redquake.Refused("no"), ("fail", "no"), False),
        (KeyError("typo"), ("info", "KeyError: 'typo'"), True),
        (SystemExit(3), ("info", "SystemExit: 3"), True),
    ],
    ids=lambda each: type(each).__name__ if isinstance(each, BaseException) else "",
)
def test_errors_follow_the_same_rules_in_both_worlds(on, error, ending, is_a_finding):
    def work():
        raise error.with_traceback(None)

    recording = run(work, on=on, system="single" if on == "sim" else "none", errors=[Flaky])

    assert endings(recording) == [ending]
    assert bool(events(recording, "client-error")) == is_a_finding
    if is_a_finding:
        assert recording.traceback.count('  File "') == 1
        assert "raise error" in recording.traceback


def test_an_error_in_a_background_thread_is_a_finding():
    def work():
        thread = threading.Thread(target=lambda: 1 / 0)
        thread.start()
        thread.join()

    [failure] = events(run(work), "client-error")

    assert failure.error.startswith("ZeroDivisionError")


@pytest.mark.parametrize("is_awaited", [False, True])
def test_an_error_in_a_task_is_a_finding_unless_something_awaits_it(is_awaited):
    async def fail():
        raise KeyError("in a task")

    async def work(tasks):
        tasks.append(asyncio.create_task(fail()))
        await asyncio.sleep(0.1)
        if is_awaited:
            await asyncio.gather(*tasks, return_exceptions=True)

    recording = run(work, factory=lambda env: [])

    assert bool(events(recording, "client-error")) != is_awaited


def test_a_process_that_ends_by_itself_is_a_finding_and_its_records_stay():
    def work(env):
        env.record("charge", 7)
        print("last words")
        os._exit(5)

    recording = run(work, WORK, WORK)

    assert effects(recording) == [7]
    assert "exit status 5" in events(recording, "client-error")[0].error
    assert "last words" in recording.traceback


async def wait_async():
    await asyncio.Event().wait()


def wait_plain():
    threading.Event().wait()


@pytest.mark.parametrize("work", [wait_plain, wait_async])
def test_a_stuck_call_shows_where_it_waits(work):
    recording = run(work, patience_s=1)

    assert events(recording, "client-stuck")
    assert f"in {work.__name__}" in recording.traceback
    assert "pytest" not in recording.traceback


def test_wrong_use_ends_the_run():
    with pytest.raises(redquake.UsageError, match='system="none"'):
        run(lambda env: env.url)


def test_a_crash_strikes_between_two_commands():
    def work(client, env):
        if env.client == 1:
            return client.mget("first", "second")
        client.set("first", 1)
        env.record("charge", 1)
        client.incr("second")
        return env.record("charge", 2)

    crash = ClientCrash(host="client-0", trigger=Trigger(command="INCRBY"))
    read = Operation(client=1, do="work", gap_ms=1500)
    recording = run(work, crash, WORK, read, factory=connect, system="single")

    assert endings(recording) == [("info", "crashed"), ("ok", ["1", None])]
    assert effects(recording) == [1]
    assert not events(recording, "client-error")


def test_a_pause_stops_every_thread():
    def work(client):
        ticks = [time.monotonic()]

        def tick():
            while ticks[-1] - ticks[0] < 0.7:
                time.sleep(0.005)
                ticks.append(time.monotonic())

        client.ping()
        ticks[0] = time.monotonic()
        (ticker := threading.Thread(target=tick)).start()
        client.get("key")
        ticker.join()
        return max(later - earlier for earlier, later in pairwise(ticks))

    pause = Pause(host="client-0", trigger=Trigger(command="GET"), duration_ms=700)
    [(_, longest_gap_s)] = endings(run(work, pause, WORK, factory=connect, system="single"))

    assert longest_gap_s > 0.6


def test_keepalive_ends_a_wait_on_a_silent_connection(monkeypatch):
    monkeypatch.setattr("redquake_worlds.net.network._KEEPALIVE_S", 0.2)

    def patient(env):
        return redis.Redis.from_url(env.url, socket_timeout=None)

    drop = DropReply(host="client-0", trigger=Trigger(command="GET"))
    recording = run(lambda r: r.get("key"), drop, WORK, factory=patient, system="single")

    assert endings(recording)[0][1].startswith("ConnectionError")


def test_code_that_cannot_be_simulated_is_searched_all_the_same():
    with socket.create_server(("127.0.0.1", 0), backlog=1000) as listener:
        address = listener.getsockname()

        def dial():
            socket.create_connection(address).close()

        scenario = redquake.scenario(lambda env: None, [dial], invariant=lambda: True, faults=[])
        result = redquake.verify(scenario, on="local", seed=1, runs=1, seconds=1)

    assert "could not be searched first" in result.notes[0]


def run_on_target(url, scenario, *operations):
    steps = tuple(Operation(client=0, do=each) for each in operations)
    setup = Setup(scenario, open_world(WorldOptions(target=url)), to_the_end=False)
    return setup.record(ChaosStory(scenario="", seed=1, steps=steps)).history


@pytest.fixture
def target(start_redis):
    """The URL of a server that holds data, which must be as it was when the test ends."""
    url = f"redis://:secret@127.0.0.1:{start_redis('--requirepass', 'secret')}/3"
    with redis.Redis.from_url(url) as owner:
        data = dict.fromkeys([b"job", b"lock:job", b"redlock:job"], b"the owner's")
        owner.mset(data)
        yield url
        assert {key: owner.get(key) for key in owner.scan_iter()} == data


@pytest.mark.parametrize(
    "make_lock",
    [
        lambda env: connect(env).lock("job", timeout=60),
        lambda env: redis.asyncio.Redis.from_url(env.url).lock("job", timeout=60),
        lambda env: redis_lock.Lock(connect(env), "job", expire=60),
        lambda env: pottery.Redlock(key="job", masters={connect(env)}, auto_release_time=60),
    ],
    ids=["redis-py", "asyncio", "python-redis-lock", "pottery"],
)
def test_on_a_target_a_librarys_lock_lives_under_the_prefix(target, make_lock):
    scenario = redquake.lock_scenario(make_lock, lease_s=60)

    history = run_on_target(target, scenario, "acquire", "extend", "release", "acquire")

    assert [each.type for each in history if each.process != "nemesis"] == ["invoke", "ok"] * 4


@pytest.mark.parametrize(
    "work",
    [lambda r: r.flushall(), lambda r: r.eval("return redis.call('DEL', 'job')", 0)],
    ids=["flushall", "script"],
)
def test_on_a_target_what_would_leave_the_prefix_is_refused(target, work):
    scenario = redquake.scenario(connect, {"work": work}, invariant=lambda: True)

    with pytest.raises(redquake.UsageError):
        run_on_target(target, scenario, "work")


KILLED = """
import os, subprocess, sys, redquake

def start(env):
    helper = subprocess.Popen(["sleep", "600"])
    with open(sys.argv[1], "a") as pids:
        print(os.getppid(), os.getpid(), helper.pid, file=pids)

scenario = redquake.scenario(start, {"work": lambda: 1}, invariant=lambda: True, system="none")
redquake.verify(scenario, on="local")
"""


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_no_process_is_left_however_the_search_ends(tmp_path, ending):
    pids = tmp_path / "pids"
    with subprocess.Popen([sys.executable, "-c", KILLED, pids], cwd=tmp_path) as search:
        try:
            wait_until(lambda: pids.exists() and pids.read_text().endswith("\n"))
            search.send_signal(ending)
            search.wait(30)
        finally:
            search.kill()

    wait_until(lambda: not any(map(is_running, pids.read_text().split())))
