"""The search for real worlds. Here the simulation stands in for one, so that no test sleeps."""

import asyncio
import dataclasses
import json
import threading

import pytest

from chaos.tests.stages import LATE_DELETE, acquire, stage, story
from redquake_chaos.crew import Crew
from redquake_chaos.prompter import Prompter, Stopped
from redquake_chaos.real_time import hunt
from redquake_chaos.real_time.fitting import cut_to, promise_of, without_idle_cues
from redquake_chaos.replay import replay
from redquake_chaos.search import search
from redquake_chaos.slowing import slow_enough
from redquake_chaos.stage import Stage
from redquake_chaos.sturdiness import is_sturdy
from redquake_core.chaos import ChaosStory, Settings
from redquake_core.errors import UsageError
from redquake_core.steps import Await, Burst, Crash, Cue, Partition, PowerLoss
from redquake_worlds.options import WorldOptions
from redquake_worlds.sim.world import SIM, SimWorld
from redquake_worlds.systems import SINGLE
from redquake_worlds.systems.redis import SINGLE_ALWAYS
from redquake_worlds.world import Disturbed, WorldError

FORGETS = story(acquire(0), Crash(host="server", gap_ms=50, duration_ms=10), acquire(1, 100))

_ONE_AT_A_TIME = threading.Lock()


def pretend_real(name, system=None, before_each=lambda: None):
    """A real world whose nodes behave as `system`, whatever they are told."""

    class World(SimWorld):
        def run(self, director):
            with _ONE_AT_A_TIME:
                return super().run(director)

        async def start(self, told, faults=()):
            before_each()
            return await super().start(system or told)

    faults = SIM.faults - {"power-loss"}
    world = dataclasses.replace(
        SIM, name="local", faults=faults, create=World, real_time=True, plays_a_core=lambda _: 8
    )
    return Stage(stage(name).scenario, world)


def run(stage, runs):
    return search(stage, Crew(jobs=1), seed=1, seconds=0.01, runs=runs)


def test_what_the_simulation_finds_is_tried_first(monkeypatch):
    monkeypatch.setattr(hunt, "scout", lambda *_: [LATE_DELETE])
    result = run(pretend_real("lock-plain-delete"), runs=100).result
    assert result.stories == 3
    assert result.findings[0].steps == list(LATE_DELETE.steps)
    assert result.notes == ["The story showed it on 3 of 3 plays."]


def test_what_only_the_simulation_shows_is_not_reported(monkeypatch):
    assert stage("lock-token-restart").shows(FORGETS, "two-holders")
    monkeypatch.setattr(hunt, "scout", lambda *_: [FORGETS])
    result = run(pretend_real("lock-token-restart", SINGLE_ALWAYS), runs=8).result
    assert (result.verdict, result.stories) == ("valid", 8)


def test_what_only_the_real_thing_shows_is_found_and_shrunk_there(monkeypatch):
    monkeypatch.setattr(hunt, "SHRINK_SECONDS", 600)
    result = run(pretend_real("lock-token-fsync", SINGLE), runs=200).result
    (finding,) = result.findings
    assert finding.anomaly == "two-holders"
    assert len(finding.steps) <= 4
    assert result.faults_left_out == ["power-loss"]


def test_a_finding_that_never_repeats_keeps_the_history_that_showed_it(monkeypatch):
    monkeypatch.setattr(hunt, "scout", lambda *_: [FORGETS])
    systems = iter([SINGLE])

    class Flaky:
        def __getattr__(self, name):
            return getattr(self.system, name)

    flaky = Flaky()
    there = pretend_real(
        "lock-token-fsync", flaky, lambda: setattr(flaky, "system", next(systems, SINGLE_ALWAYS))
    )
    outcome = run(there, runs=3)
    (finding,) = outcome.result.findings
    history = map(json.loads, outcome.files[finding.history].splitlines())
    assert {0, 1} <= {event["process"] for event in history if event["type"] == "ok"}
    assert finding.timing_dependent


def test_a_disturbed_play_is_played_again_and_a_broken_world_is_an_error():
    def fail_with(*errors):
        errors = list(errors)

        def fail():
            if errors:
                raise errors.pop()

        return fail

    twice = fail_with(Disturbed("port"), Disturbed("port"))
    assert pretend_real("lock-plain-delete", None, twice).shows(LATE_DELETE, "two-holders")
    result = run(pretend_real("lock-token", None, fail_with(WorldError("no way"))), runs=1).result
    assert (result.error, result.exit_code) == ("no way", 2)


def test_an_interrupt_cuts_a_real_rehearsal_short(monkeypatch):
    monkeypatch.setattr(hunt, "simulated", lambda stage: None)
    crew = Crew(jobs=1)

    class Endless(SimWorld):
        async def start(self, told, faults=()):
            crew.interrupted = True
            while True:
                await asyncio.sleep(1)

    there = pretend_real("lock-token")
    there = dataclasses.replace(there, world=dataclasses.replace(there.world, create=Endless))
    result = search(there, crew, seed=1, seconds=600).result
    assert (result.interrupted, result.stories, result.error) == (True, 0, None)


def test_a_program_that_took_no_part_is_named():
    there = pretend_real("lock-token")
    options = WorldOptions("local", server="redis-server", proxy="nutcracker")
    there = dataclasses.replace(there, world=dataclasses.replace(there.world, options=options))
    result = replay(there, story(acquire(0))).result
    assert result.notes == ["--proxy nutcracker was not tested: this scenario has no such node."]
    assert result.world_options == ["--on", "local", "--server", "redis-server"]


def test_a_hurried_story_skips_to_its_ending_and_a_stopped_one_has_none():
    there = stage("lock-plain-delete")
    history = there.play(LATE_DELETE, Prompter(hurry=True)).history
    assert [(event.f, event.type) for event in history] == [
        ("healed", "info"),
        ("acquire", "invoke"),
        ("acquire", "ok"),
    ]
    with pytest.raises(Stopped):
        there.play(LATE_DELETE, Prompter(stop=True))


def test_a_replay_leaves_out_and_names_what_the_world_cannot_do():
    there = pretend_real("lock-token-restart")
    power_loss = PowerLoss(host="server", gap_ms=10, duration_ms=10)
    crash = Crash(host="server", gap_ms=10, duration_ms=10)
    result = replay(there, story(acquire(0), power_loss, crash, acquire(1, 100))).result
    assert result.faults_left_out == ["power-loss"]
    assert result.faults == {"crash": 1}
    with pytest.raises(UsageError, match=r"can do none of its faults \(power-loss\)"):
        replay(there, story(acquire(0), power_loss))


def test_a_replay_that_lacks_some_of_its_faults_does_not_pass():
    there = pretend_real("lock-token")
    power_loss = PowerLoss(host="server", gap_ms=10, duration_ms=10)
    crash = Crash(host="server", gap_ms=10, duration_ms=10)
    turns = [acquire(0, 200), acquire(1, 100)]
    assert replay(there, story(crash, *turns)).result.verdict == "valid"
    result = replay(there, story(power_loss, crash, *turns)).result
    assert (result.verdict, "power-loss" in result.reason) == ("unknown", True)


def test_fitting_keeps_the_times_of_what_stays():
    crash = Crash(host="server", gap_ms=500, duration_ms=3000, cue=Cue(command="FSYNC"))
    long = story(Burst(seed=1, count=100, spacing_ms=100), crash, acquire(0, 100), acquire(1, 900))
    assert cut_to(without_idle_cues(long, SINGLE), 1000).steps == (
        Burst(seed=1, count=100, spacing_ms=10),
        Crash(host="server", gap_ms=500, duration_ms=500),
        acquire(0, 100),
    )


def test_a_fault_on_zookeeper_waits_for_no_command_and_so_is_sure_to_strike():
    system = stage("lock-zookeeper").scenario.system
    cued = [Crash(host=host, duration_ms=3000, cue=Cue()) for host in ("leader", "store")]
    fitted = without_idle_cues(story(*cued), system)
    assert [step.cue for step in fitted.steps] == [None, Cue()]
    assert promise_of(fitted, system) > promise_of(story(*cued), system)


def test_a_story_that_outruns_the_news_of_an_election_is_not_sturdy():
    cut_off = Partition(host="primary", duration_ms=4000)
    last_to_hear = Partition(
        host="sentinel-1",
        also=("sentinel-2",),
        peers=("replica-1", "sentinel-3"),
        gap_ms=200,
        duration_ms=3000,
    )
    steps = (cut_off, last_to_hear, Await(limit_ms=6000), acquire(1), acquire(2))
    race = ChaosStory(scenario="", seed=810599109, settings=Settings(lease_ms=4000), steps=steps)
    assert stage("lock-token-failover").shows(race, "two-holders")
    assert not is_sturdy(stage("lock-token-failover"), race, "two-holders")


def test_a_story_that_hangs_on_a_quick_election_is_slowed_and_no_other_is():
    isolate = Partition(host="primary", peers=("nodes",), duration_ms=2000)
    quick = story(isolate, acquire(0), Await(), acquire(1, 100))
    slowed = slow_enough(stage("lock-token-failover"), quick, "two-holders")
    assert slowed.settings.lease_ms == 4000
    assert [step.gap_ms for step in slowed.steps] == [0, 0, 0, 200]
    assert slow_enough(stage("lock-token-failover"), slowed, "two-holders") == slowed
    assert slow_enough(stage("lock-token-restart"), FORGETS, "two-holders") == FORGETS
