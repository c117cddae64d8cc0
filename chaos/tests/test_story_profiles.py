"""The simulation plays the newest Redis, and a saved story keeps the version that it ran on."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from chaos.tests.setups import LATE_DELETE, setup, story
from redquake_chaos.replay import replay
from redquake_core.errors import UsageError
from redquake_core.story import read_story
from redquake_reference.engine import Engine
from redquake_reference.engine.profiles import NEWEST, OLDEST

RELEASED_STORY = Path(__file__).parents[2] / "tests/stored/format-1/chaos-story.json"


@pytest.fixture
def releases(monkeypatch):
    """Those of all the engines that start."""
    seen, start = set(), Engine.__init__

    def watched(engine, *arguments, **options):
        start(engine, *arguments, **options)
        seen.add(engine.profile.release.name)

    monkeypatch.setattr(Engine, "__init__", watched)
    return seen


@pytest.mark.parametrize(
    ("given", "played"), [("", NEWEST.release.name), ("valkey-8.0.1", "valkey-8.0.1")]
)
def test_a_story_is_saved_with_the_version_that_it_ran_on(given, played, releases, tmp_path):
    outcome = replay(setup(LATE_DELETE.scenario), replace(LATE_DELETE, profile=given))
    (tmp_path / "story").write_bytes(outcome.files[outcome.result.story])
    assert (releases, read_story(tmp_path / "story").profile) == ({played}, played)


def test_a_story_from_before_profiles_plays_redis_7_0(releases):
    old = read_story(RELEASED_STORY)
    assert replay(setup(old.scenario), old).result.findings
    assert releases == {OLDEST.release.name}


@pytest.mark.parametrize("scenario", ["lock-token-failover", "reshard-cluster", "txn-proxy"])
def test_every_kind_of_node_plays_the_version_of_its_story(scenario, releases):
    setup(scenario).record(story(scenario=scenario, profile="redis-7.2.6"))
    assert releases == {"redis-7.2.6"}


def test_an_unknown_version_is_refused():
    with pytest.raises(UsageError, match="no profile is called 'redis-5"):
        replay(setup(LATE_DELETE.scenario), replace(LATE_DELETE, profile="redis-5.0"))
