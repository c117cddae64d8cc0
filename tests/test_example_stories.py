"""The stories in `examples/stories` show what their names say."""

from pathlib import Path

import pytest

from redquake_chaos.execute.setup import Setup
from redquake_chaos.scenarios.user.sources import scenario_at
from redquake_core.story import read_story
from redquake_worlds.sim.world import SIM

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "name",
    [
        "pottery-extends-too-late",
        "python-redis-lock-stops-renewing",
        "redis-py-refuses-what-it-took",
    ],
)
def test_a_librarys_story_shows_what_it_is_known_for(name):
    story = read_story(ROOT / "examples" / "stories" / f"{name}.json")
    scenario = scenario_at(str(ROOT / story.scenario))
    assert Setup(scenario, SIM).run(story).anomalies == [scenario.breaks.anomaly]
