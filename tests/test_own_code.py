"""A user's file of scenarios, through `redquake chaos`, `verify` and `redquake replay`."""

import functools
import itertools
import json
import re
import shlex
import subprocess
import sys
from types import SimpleNamespace

import pytest
import redis

from redquake import lock_scenario, scenario, verify
from redquake_chaos.scenarios.user.sources import scenarios_at
from redquake_core import budget
from redquake_core.errors import UsageError

LOCK = """
import redis, redquake

class Lock:
    def __init__(self, env):
        self.redis = redis.Redis.from_url(env.url)
        print("connected")

    def acquire(self, blocking):
        return self.redis.set("lock", 1, ex=2)  # without nx=True

    def release(self):
        self.redis.delete("lock")

def new_scenario():
    return redquake.lock_scenario(lambda env: Lock(env), lease_s=2, faults=[], clients=2)
"""
# The search runs in the process that loads the file. Shrinking would take most of its time.
UNSHRUNK = "from redquake_chaos.explore import search; search.SHRINK_SECONDS = 0"
SEARCH = ("--seed", 1, "--runs", 2, "--jobs", 1, "--json")


@pytest.fixture(autouse=True)
def nothing_is_trusted_yet(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def results_of(run):
    return json.loads(run.stdout)["results"]


def test_a_files_scenarios_are_searched_and_replay_only_where_trusted(
    in_process, redquake, unshrunk, monkeypatch, tmp_path
):
    monkeypatch.setattr(sys, "path", list(sys.path))
    away = "redquake.lock_scenario(lambda env: redis.Redis('127.0.0.1', 1).lock('x'), 2)"
    (tmp_path / "mine.py").write_text(f"{LOCK}\naway = {away}\nlock = new_scenario()\n")
    run = in_process("chaos", "mine.py", *SEARCH)
    unjudged, broken = results_of(run)
    assert run.returncode == 2
    assert "tried to reach 127.0.0.1" in unjudged["error"]
    (finding,) = broken["findings"]
    assert (broken["name"], finding["anomaly"]) == ("mine.py::lock", "two-holders")

    story = f"redquake-report/{finding['story']}"
    (again,) = results_of(redquake("replay", story, "--json"))
    assert again["findings"][0]["history"] == finding["history"]

    (tmp_path / "mine.py").rename(tmp_path / "moved.py")
    (tmp_path / "mine.py").write_text("open('ran', 'w')")
    refused = redquake("replay", story, env={"XDG_CACHE_HOME": str(tmp_path / "another")})
    assert (refused.returncode, (tmp_path / "ran").exists()) == (2, False)
    assert "--code mine.py" in refused.stderr
    assert in_process("replay", story, "--code", "moved.py").returncode == 1


def test_worker_processes_load_the_file_themselves(in_process, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("redquake_chaos.execute.virtual_time._IN_PROCESS_S", 0)
    lock = "redis.Redis.from_url(env.url).lock('x', timeout=2)"
    (tmp_path / "mine.py").write_text(
        f"{LOCK}\nall = [redquake.lock_scenario(lambda env: {lock}, 2, clients=2)]"
    )
    (result,) = results_of(in_process("chaos", "mine.py::all.0", *SEARCH, "--runs", 8, "--jobs", 2))
    assert (result["verdict"], result["stories"]) == ("valid", 8)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "runner"),
    [
        ("def test_it():\n    redquake.verify(new_scenario(), seed=1, runs=2)", ["-m", "pytest"]),
        ("redquake.verify(new_scenario(), seed=1, runs=2)", []),
    ],
)
def test_verify_prints_the_story_and_a_command_that_replays_it(redquake, tmp_path, ending, runner):
    (tmp_path / "test_mine.py").write_text(f"{LOCK}\n{UNSHRUNK}\n{ending}\n")
    command = [sys.executable, *runner, "test_mine.py"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    said = run.stdout + run.stderr
    assert run.returncode == 1
    assert re.search(r"\d\. At .*, client \d (takes|gets) the lock", said)
    replayed = redquake(*shlex.split(re.search(r"redquake (replay .*)", said)[1]))
    assert (replayed.returncode, "two-holders" in replayed.stdout) == (1, True)


IDLE = scenario(id, {"idle": lambda: None}, invariant=lambda: True, faults=[])


def stop_clock_at(monkeypatch, seconds):
    readings_s = itertools.chain([0], itertools.repeat(seconds))
    monkeypatch.setattr(budget, "time", SimpleNamespace(monotonic=lambda: next(readings_s)))


@pytest.mark.parametrize(("given", "stories"), [({}, 4), ({"seconds": 5}, 2)])
def test_the_time_stretches_on_a_slow_machine(monkeypatch, given, stories):
    monkeypatch.setattr("redquake.harness._LEAST_STORIES", 4)
    monkeypatch.setattr("redquake_chaos.search._FEWEST_STORIES", 2)
    stop_clock_at(monkeypatch, 6)
    assert verify(IDLE, seed=1, **given).stories == stories


def test_a_handful_of_stories_is_no_pass(monkeypatch):
    stop_clock_at(monkeypatch, 61)
    with pytest.raises(AssertionError, match="only 1 of the usual 10 stories"):
        verify(IDLE, seed=1, seconds=5)


def test_a_pass_with_fewer_than_the_usual_stories_warns(monkeypatch):
    monkeypatch.setattr("redquake_chaos.search._FEWEST_STORIES", 1)
    stop_clock_at(monkeypatch, 61)
    with pytest.warns(UserWarning, match="passed in only 1 story"):
        verify(IDLE, seed=1)


def test_an_acquire_that_cannot_be_told_not_to_wait_is_wrong_use():
    lock = lock_scenario(lambda env: SimpleNamespace(acquire=lambda: True, release=id), lease_s=2)
    with pytest.raises(UsageError, match="acquire must take blocking=False"):
        verify(lock, seed=1, runs=1)


def test_a_decorator_may_supply_the_arguments_of_acquire():
    def make_lock(env):
        lock = redis.Redis.from_url(env.url).lock("job", timeout=2)

        def acquire(lock, blocking):
            return lock.acquire(blocking=blocking)

        @functools.wraps(acquire)
        def decorated(**options):
            return acquire(lock, **options)

        return SimpleNamespace(acquire=decorated, release=lock.release)

    scenario = lock_scenario(make_lock, lease_s=2, faults=[], clients=2)
    assert verify(scenario, seed=1, runs=2).verdict == "valid"


@pytest.mark.parametrize(
    ("text", "name", "cause"),
    [
        ("", "absent.py", "absent.py: no such file"),
        ("", "mine.py", "defines no scenario"),
        ("def (", "mine.py", "mine.py, line 1"),
        ("import sys; sys.exit()", "mine.py", "it raised SystemExit"),
        ("import redquake\nredquake.lock_scenario(print, 0)", "mine.py", "mine.py, line 2"),
        (f"{LOCK}\nlock = new_scenario()", "mine.py::lokc", "it has lock"),
    ],
)
def test_a_wrong_file_is_a_clear_error(tmp_path, monkeypatch, text, name, cause):
    (tmp_path / "mine.py").write_text(text)
    monkeypatch.setattr(sys, "path", list(sys.path))
    with pytest.raises(UsageError, match=re.escape(cause)):
        scenarios_at(str(tmp_path / name))


def test_a_file_saved_on_windows_loads(tmp_path, monkeypatch):
    path = tmp_path / "mine.py"
    path.write_text(f"{LOCK}\nlock = new_scenario()", encoding="utf-8-sig", newline="\r\n")
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert [each.name for each in scenarios_at(str(path))] == [f"{path}::lock"]
