"""The same scenarios on real Redis, where each client is a process."""

import subprocess
import sys
from pathlib import Path
from runpy import run_path

import pytest

import redquake

TRIES = 5  # on a busy machine, a real play can miss a story's timing


def example(file, variable):
    return run_path(str(Path(__file__).with_name(file)))[variable]


@pytest.mark.parametrize(
    ("file", "variable"),
    [
        ("test_redis_py_lock.py", "resending"),
        ("test_pottery_redlock.py", "late_replies"),
        ("test_python_redis_lock.py", "renewing_through_a_reset"),
    ],
)
def test_the_story_that_the_search_finds_breaks_real_redis_too(need, tmp_path, file, variable):
    world = ["--on", "local", "--server", need("redis-server")]
    [found] = redquake.verify(example(file, variable), seed=1, runs=1000, out=tmp_path).findings
    replay = ["redquake", "replay", tmp_path / found.story, *world, "--out", tmp_path]

    # The scenario says how it breaks, so a replay exits with 0 only if it breaks so.
    assert any(subprocess.call([sys.executable, "-m", *replay]) == 0 for _ in range(TRIES))


def test_the_default_client_applies_an_increment_twice(need):
    result = redquake.verify(
        "retry-increment", on="local", server=need("redis-server"), seed=1, seconds=120
    )

    assert result.target.startswith("Redis")


def test_a_sound_lock_raises_no_alarm(need):
    scenario = example("test_redis_py_lock.py", "plain")

    redquake.verify(scenario, on="local", server=need("redis-server"), seed=1, runs=6)
