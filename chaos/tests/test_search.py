import dataclasses

import pytest

from chaos.tests.setups import LATE_DELETE, setup
from redquake_chaos.execute.process_pool import ProcessPool
from redquake_chaos.execute.setup import Setup
from redquake_chaos.execute.virtual_time import VirtualTimeExecutor
from redquake_chaos.scenarios.recipes.lock_token import Token
from redquake_chaos.scenarios.scenario import Weakness
from redquake_chaos.scenarios.workloads.locks import LockWorkload
from redquake_chaos.search import search
from redquake_core.errors import UsageError
from redquake_worlds.sim.world import SIM
from testkit.searching import random_stories


def run(setup, runs=3000, seed=1):
    return search(setup, ProcessPool(jobs=1), seed=seed, seconds=1, runs=runs).result


@pytest.fixture
def _ends_at_a_failure(monkeypatch):
    """For a test that does not ask for the shortest story."""
    monkeypatch.setattr(VirtualTimeExecutor, "work_after_failure", 0)


def altered(name, **changes):
    return Setup(dataclasses.replace(setup(name).scenario, **changes), SIM)


@pytest.mark.parametrize(
    ("name", "anomaly", "steps"),
    [
        ("lock-setnx-expire", "never-freed", 2),
        ("lock-plain-delete", "two-holders", 5),
        ("lock-get-then-delete", "two-holders", 5),
    ],
)
def test_each_broken_lock_is_found_and_shrunk_to_its_minimum(name, anomaly, steps):
    result = run(setup(name))
    (finding,) = result.findings
    assert (finding.anomaly, len(finding.steps), finding.timing_dependent) == (
        anomaly,
        steps,
        False,
    )
    assert (result.verdict, result.exit_code) == ("invalid", 0)


def test_the_token_lock_holds_under_every_fault():
    result = run(setup("lock-token"), runs=220)
    assert (result.verdict, result.exit_code, result.stories) == ("valid", 0, 220)
    assert list(result.faults) == ["pause", "client-crash", "partition", "delay", "drop-reply"]
    assert min(result.faults.values()) > 20


def test_a_broken_lock_holds_without_faults_and_that_is_not_as_expected():
    result = run(altered("lock-plain-delete", faults=()), runs=100)
    assert (result.verdict, result.exit_code, result.faults) == ("valid", 1, {})


@pytest.mark.usefixtures("_ends_at_a_failure")
def test_breaking_in_another_way_is_not_as_expected():
    result = run(altered("lock-setnx-expire", breaks=Weakness("two-holders", "")), runs=100)
    assert ([each.anomaly for each in result.findings], result.exit_code) == (["never-freed"], 1)


@pytest.mark.usefixtures("_ends_at_a_failure")
def test_a_story_whose_shrinking_was_interrupted_says_so():
    pool = ProcessPool(jobs=1)

    def interrupt(share_done, note):
        pool.interrupted = note == "shrinking"

    found = search(setup("lock-setnx-expire"), pool, seed=1, seconds=600, progress=interrupt).result
    assert found.verdict == "invalid"
    assert found.notes == ["It was interrupted, so a story may be longer than it need be."]


class SharedToken(Token):
    def new_token(self):
        return b"the same for all"


class NeverGrants(Token):
    async def acquire(self):
        await self.redis("NO-SUCH-COMMAND")


class NeverReleases(Token):
    async def release(self):
        await self.redis("NO-SUCH-COMMAND")


@pytest.mark.usefixtures("_ends_at_a_failure")
def test_a_bug_planted_in_the_sound_lock_is_a_finding():
    result = run(altered("lock-token", workload=LockWorkload(SharedToken, "")))
    assert (result.findings[0].anomaly, result.exit_code) == ("two-holders", 1)


@pytest.mark.parametrize(
    ("recipe", "reason"),
    [(NeverGrants, "no client asked for a lock while"), (NeverReleases, "no release ever")],
)
def test_a_run_that_tested_nothing_is_unknown(recipe, reason):
    result = run(altered("lock-token", workload=LockWorkload(recipe, "")), runs=20)
    assert (result.verdict, result.exit_code) == ("unknown", 3)
    assert reason in result.reason


def test_faults_that_a_world_cannot_do_are_named():
    gentle = dataclasses.replace(SIM, faults=frozenset({"delay"}))
    result = run(Setup(setup("lock-get-then-delete").scenario, gentle), runs=10)
    assert (list(result.faults), result.faults_left_out) == (["delay"], ["pause"])
    with pytest.raises(UsageError, match="can do none"):
        run(Setup(setup("lock-plain-delete").scenario, gentle))


def test_one_seed_draws_the_same_stories():
    before = random_stories(setup("lock-token"), "seed", 20)
    assert random_stories(setup("lock-token"), "seed", 20) == before
    assert random_stories(setup("lock-token"), "another", 20) != before


def test_events_name_the_step_that_caused_them():
    recording = setup("lock-plain-delete").record(LATE_DELETE)
    caused = {step: recording.history[index].f for index, step in recording.steps.items()}
    assert caused == {0: "acquire", 1: "pause", 2: "release", 3: "acquire", 4: "acquire"}


@pytest.mark.usefixtures("_ends_at_a_failure")
def test_the_search_is_not_told_how_a_scenario_breaks():
    told, untold = run(setup("lock-plain-delete")), run(altered("lock-plain-delete", breaks=None))
    assert (told.stories, told.findings) == (untold.stories, untold.findings)
    assert (told.exit_code, untold.exit_code) == (0, 1)
