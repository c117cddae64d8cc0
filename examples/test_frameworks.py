"""What docs/frameworks.md says of each framework, from its example and its saved stories."""

import re
from pathlib import Path

import pytest

from redquake_chaos.execute.setup import Setup
from redquake_chaos.scenarios.user.sources import scenario_at
from redquake_core.chaos import ChaosStory, Settings
from redquake_core.history import encode_history
from redquake_core.steps import GracefulStop, Operation
from redquake_core.story import read_story
from redquake_worlds.options import WorldOptions
from redquake_worlds.registry import open_world
from redquake_worlds.sim.world import SIM
from testkit.frameworks import skip_without

ROOT = Path(__file__).parents[1]
STORIES = sorted(ROOT.glob("examples/stories/frameworks/*.json"))  # EXAMPLE-FAULT-ANOMALY
FRAMEWORKS = ["arq", "celery", "dramatiq", "huey", "rq", "taskiq"]
JOB = Operation(client=0, do="enqueue")


def setup_of(example, world=SIM):
    skip_without(example)
    return Setup(scenario_at(f"{ROOT}/examples/test_{example}.py::jobs"), world)


def story(*steps):
    return ChaosStory(scenario="jobs", seed=1, settings=Settings(clients=1), steps=steps)


def test_the_page_links_every_saved_story():
    linked = re.findall(r"frameworks/([\w-]+)\.json", (ROOT / "docs/frameworks.md").read_text())
    assert set(linked) == {path.stem for path in STORIES}


@pytest.mark.slow
@pytest.mark.parametrize("path", STORIES, ids=lambda path: path.stem)
def test_a_saved_story_breaks_its_promise(path):
    example, *_, anomaly = path.stem.split("-")
    skip_without(example)
    saved = read_story(path)
    assert Setup(scenario_at(f"{ROOT}/{saved.scenario}"), SIM).run(saved).shows(anomaly)


@pytest.mark.parametrize("example", FRAMEWORKS)
def test_it_replays_exactly(example):
    setup, deploy = setup_of(example), story(JOB, GracefulStop(host="worker-0", gap_ms=2000), JOB)
    first, second = (setup.record(deploy) for _ in range(2))
    assert encode_history(first.history) == encode_history(second.history)
    assert first.command_details == second.command_details
    assert first.faults == ["graceful-stop"]


@pytest.mark.slow
@pytest.mark.parametrize("example", FRAMEWORKS)
def test_it_does_its_jobs_on_real_redis(need, example):
    world = open_world(WorldOptions(on="local", server=need("redis-server")))
    assert setup_of(example, world).run(story(JOB, JOB)).judgement.verdict == "valid"
