"""The same scenarios on real Redis, where each client is a process."""

import json
import subprocess
import sys
from pathlib import Path
from runpy import run_path

import pytest

import redquake

EXAMPLES = Path(__file__).parent
TRIES = 5  # on a busy machine, a real play can miss a story's timing


@pytest.mark.parametrize("story", sorted(EXAMPLES.glob("stories/*.json")), ids=lambda s: s.stem)
@pytest.mark.slow
def test_the_story_that_a_search_found_breaks_real_redis_too(need, tmp_path, story):
    """Each was saved from the report of the example that it names."""
    code = EXAMPLES.parent / json.loads(story.read_text())["scenario"].partition("::")[0]
    world = ["--on", "local", "--server", need("redis-server")]
    replay = ["redquake", "replay", story, "--code", code, *world, "--out", tmp_path]

    # The scenario says how it breaks, so a replay exits with 0 only if it breaks so.
    assert any(subprocess.call([sys.executable, "-m", *replay]) == 0 for _ in range(TRIES))


@pytest.mark.slow
def test_the_default_client_applies_an_increment_twice(need):
    result = redquake.verify(
        "retry-increment", on="local", server=need("redis-server"), seed=1, seconds=120
    )

    assert result.target.startswith("Redis")


@pytest.mark.slow
def test_a_sound_lock_raises_no_alarm(need):
    scenario = run_path(str(EXAMPLES / "test_redis_py_lock.py"))["plain"]

    redquake.verify(scenario, on="local", server=need("redis-server"), seed=1, runs=6)
