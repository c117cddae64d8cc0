"""The examples of locks and of the order worker, on written stories and with no search."""

from pathlib import Path

import pytest

from chaos.tests.setups import acquire, release
from redquake_chaos.execute.setup import Setup
from redquake_chaos.scenarios.user.sources import scenario_at
from redquake_core.chaos import ChaosStory, Settings
from redquake_core.steps import ClientCrash, Operation, Trigger
from redquake_core.story import read_story
from redquake_worlds.sim.world import SIM

ROOT = Path(__file__).parents[1]


def setup_of(source):
    return Setup(scenario_at(f"{ROOT}/{source}"), SIM)


def run(source, *steps):
    story = ChaosStory(scenario="", seed=1, settings=Settings(clients=2), steps=steps)
    return setup_of(f"examples/{source}").run(story)


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/stories/*.json")), ids=lambda p: p.stem)
def test_a_saved_story_breaks_its_lock_as_the_example_says(path):
    story = read_story(path)
    setup = setup_of(story.scenario)
    (anomaly,) = setup.run(story).anomalies
    assert setup.scenario.expects(anomaly)


@pytest.mark.parametrize(
    ("source", "gap_ms"),
    [
        ("test_pottery_redlock.py::on_five_servers", 300),
        ("test_python_redis_lock.py::renewing", 2500),  # longer than its lease
        ("test_redis_py_lock.py::plain", 300),
        ("test_redis_py_lock.py::with_asyncio", 300),
    ],
)
def test_a_sound_lock_changes_hands(source, gap_ms):
    rival = [acquire(1, gap_ms=300), acquire(1, gap_ms=gap_ms)]
    ran = run(source, acquire(0), *rival, release(0, gap_ms=300), acquire(1, gap_ms=300))
    acquires = [e.type for e in ran.recording.history if e.f == "acquire" and e.type != "invoke"]
    assert (ran.judgement.verdict, acquires[:4]) == ("valid", ["ok", "fail", "fail", "ok"])


@pytest.mark.parametrize(("worker", "verdict"), [("careless", "invalid"), ("careful", "valid")])
def test_a_crash_after_the_charge(worker, verdict):
    ran = run(
        f"test_order_worker.py::{worker}",
        Operation(client=0, do="order"),
        ClientCrash(host="client-1", trigger=Trigger(command="LREM")),
        Operation(client=1, do="work", gap_ms=100),
    )
    assert (ran.recording.faults, ran.judgement.verdict) == (["client-crash"], verdict)
