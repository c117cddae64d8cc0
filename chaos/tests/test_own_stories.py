"""How a story over a user's code reads, and the tools that people use on a replay."""

import asyncio
import os
import subprocess
import sys
import threading
import time

import pytest
import redis.asyncio

import redquake
from chaos.tests.actors import connect, run, run_calls
from chaos.tests.trials import do
from redquake_chaos.narrate.timeline import tell
from redquake_core.chaos import ChaosStory
from redquake_core.story import encode_story


def sentences(function, *steps, factory=connect, **options):
    scenario = redquake.scenario(factory, {"call": function}, invariant=lambda: True, **options)
    recording, anomalies = run(scenario, *(steps or [do(0, "call")]))
    assert anomalies == [], recording.traceback
    return [moment.sentence for moment in tell(recording, scenario.workload, None).moments]


def in_a_thread(r):
    thread = threading.Thread(target=r.incr, args=["beats"])
    thread.start()
    thread.join()
    r.get("k")


def in_a_child(r):
    if not (child := os.fork()):
        r.incr("beats")
        os._exit(0)
    os.waitpid(child, 0)
    r.get("k")


@pytest.mark.parametrize(
    ("call", "who"), [(in_a_thread, "background thread"), (in_a_child, "child process")]
)
def test_background_commands_are_not_the_callers(call, who):
    assert f"(it sends GET; a {who} sends INCRBY)" in sentences(call)[0]


def test_a_task_is_the_callers_only_until_that_call_ends():
    async def call(client):
        async def beat():
            await asyncio.sleep(0.5)
            await r.incr("beats")

        r, tasks = client
        tasks.append(asyncio.create_task(beat()))
        await asyncio.gather(r.get("k"), asyncio.sleep(0.3))

    def factory(env):
        return redis.asyncio.Redis.from_url(env.url), []

    told = " ".join(sentences(call, do(0, "call"), do(0, "call"), factory=factory))
    assert "(it sends GET)" in told
    assert "(it sends GET; a background task sends INCRBY)" in told


def test_polling_is_folded():
    def poll(env):
        for _ in range(100):
            env.shared.get("flag")
            time.sleep(1)

    told = sentences(poll, do(0, "call"), do(1, "call"), shared=dict)
    polls = [each for each in told if "client 1 calls shared.get('flag')" in each]
    assert len(polls) == 2
    assert polls[-1].endswith("That is the last of 100 times.")


CODE = """
import redis, redquake

def connect(env): return redis.Redis.from_url(env.url)
def work(r):
    count = r.incr("k")
    print("counted", count)
    breakpoint()
    print("went on")

def never_called(r):
    return r.get("k")

scenario = redquake.scenario(connect, [work], invariant=lambda: True)
"""


def test_print_breakpoint_and_coverage_work_on_a_replay(tmp_path):
    coverage = pytest.importorskip("coverage")
    (tmp_path / "mine.py").write_text(CODE)
    story = ChaosStory(scenario="mine.py::scenario", seed=1, steps=(do(0, "work"),))
    (tmp_path / "story.json").write_bytes(encode_story(story))
    replay = "-m coverage run --include mine.py -m redquake replay story.json --code mine.py"
    ran = subprocess.run(
        [sys.executable, *replay.split()],
        cwd=tmp_path,
        input="p count + 41\nc\n",
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert ran.returncode == 0, ran.stderr
    assert "counted 1" in ran.stderr
    assert "went on" in ran.stderr
    assert "(Pdb) 42" in ran.stdout
    data = coverage.CoverageData(str(tmp_path / ".coverage"))
    data.read()
    lines = set(data.lines(str(tmp_path / "mine.py")))
    assert lines >= {6, 7, 8}
    assert 12 not in lines


def test_a_long_log_keeps_both_its_ends():
    def chatter():
        for number in range(1000):
            print("line", number)
        for _ in range(500):
            print("idle")

    lines = run_calls(chatter)[0].logs["client-0"].splitlines()
    assert (len(lines), lines[0], lines[100]) == (201, "[0 ms] line 0", "… (802 left out)")
    assert lines[-2:] == ["[0 ms] idle", "[0 ms] idle (the last of 500 times)"]


def test_a_worker_that_ends_over_and_over_is_folded():
    def work(env):
        env.record("woke")
        if job := connect(env).lpop("jobs"):
            env.record("done", int(job))

    def enqueue(env, job):
        connect(env).rpush("jobs", job)

    scenario = redquake.worker_scenario(
        enqueue, work, workers=1, promise="at-most-once", recovers_within_s=10
    )
    recording, _ = run(scenario, do(0, "enqueue"))
    told = [moment.sentence for moment in tell(recording, scenario.workload, None).moments]
    assert 2 <= sum("restarts" in each for each in told) <= 3
    assert any("records done 1" in each for each in told)
