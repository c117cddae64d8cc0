"""The search for real worlds. Here the simulation stands in for one, so that no test sleeps."""

import asyncio
import dataclasses
import json
import threading

import pytest

from chaos.tests.setups import LATE_DELETE, acquire, setup, story
from redquake_chaos.execute.fitting import cut_to, without_unseen_triggers
from redquake_chaos.execute.process_pool import ProcessPool
from redquake_chaos.execute.real_time import RealTimeExecutor
from redquake_chaos.execute.runner import Cancellation, Cancelled
from redquake_chaos.execute.setup import Setup
from redquake_chaos.explore.random_stories import priority_of
from redquake_chaos.explore.search import Failure, Search
from redquake_chaos.replay import replay
from redquake_chaos.search import search
from redquake_core.errors import UsageError
from redquake_core.steps import Burst, Crash, PowerLoss, Trigger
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
        def run(self, main):
            with _ONE_AT_A_TIME:
                return super().run(main)

        async def start(self, told, faults=()):
            before_each()
            return await super().start(system or told)

    faults = SIM.faults - {"power-loss"}
    world = dataclasses.replace(
        SIM, name="local", faults=faults, create=World, real_time=True, runs_a_core=lambda _: 8
    )
    return Setup(setup(name).scenario, world)


def run(setup, runs):
    return search(setup, ProcessPool(jobs=1), seed=1, seconds=0.01, runs=runs)


def suggest(monkeypatch, story):
    """The search of the simulation ends with this story."""
    failures = Search.failures

    def suggested(search):
        if search.executor.setup.world.real_time:
            return failures(search)
        return [Failure("two-holders", search.executor.run(story), None)]

    monkeypatch.setattr(Search, "failures", suggested)


def test_what_the_simulation_finds_is_tried_first(monkeypatch):
    suggest(monkeypatch, LATE_DELETE)
    result = run(pretend_real("lock-plain-delete"), runs=100).result
    assert result.stories == 1
    assert result.findings[0].steps == list(LATE_DELETE.steps)
    assert result.notes == ["The story showed it on 3 of 3 runs."]


def test_what_only_the_simulation_shows_is_not_reported(monkeypatch):
    assert setup("lock-token-restart").shows(FORGETS, "two-holders")
    suggest(monkeypatch, FORGETS)
    result = run(pretend_real("lock-token-restart", SINGLE_ALWAYS), runs=8).result
    assert (result.verdict, result.stories) == ("valid", 9)


def test_what_only_the_real_thing_shows_is_found_and_shrunk_there(monkeypatch):
    result = run(pretend_real("lock-token-fsync", SINGLE), runs=200).result
    (finding,) = result.findings
    assert finding.anomaly == "two-holders"
    assert len(finding.steps) <= 4
    assert result.faults_left_out == ["power-loss"]


def test_a_finding_that_never_repeats_keeps_the_history_that_showed_it(monkeypatch):
    suggest(monkeypatch, FORGETS)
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


def test_a_disturbed_run_is_run_again_and_a_broken_world_is_an_error():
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


def test_an_interrupt_cuts_a_real_dry_run_short(monkeypatch):
    monkeypatch.setattr(RealTimeExecutor, "simulation", None)
    pool = ProcessPool(jobs=1)

    class Endless(SimWorld):
        async def start(self, told, faults=()):
            pool.interrupted = True
            while True:
                await asyncio.sleep(1)

    there = pretend_real("lock-token")
    there = dataclasses.replace(there, world=dataclasses.replace(there.world, create=Endless))
    result = search(there, pool, seed=1, seconds=600).result
    assert (result.interrupted, result.stories, result.error) == (True, 0, None)


def test_a_program_that_took_no_part_is_named():
    there = pretend_real("lock-token")
    options = WorldOptions("local", server="redis-server", proxy="nutcracker")
    there = dataclasses.replace(there, world=dataclasses.replace(there.world, options=options))
    result = replay(there, story(acquire(0))).result
    assert result.notes == ["--proxy nutcracker was not tested: this scenario has no such node."]
    assert result.world_options == ["--on", "local", "--server", "redis-server"]


def test_a_hurried_story_skips_to_its_ending_and_a_stopped_one_has_none():
    there = setup("lock-plain-delete")
    history = there.record(LATE_DELETE, Cancellation(end_at_ms=0)).history
    assert [(event.f, event.type) for event in history] == [
        ("healed", "info"),
        ("acquire", "invoke"),
        ("acquire", "ok"),
    ]
    with pytest.raises(Cancelled):
        there.record(LATE_DELETE, Cancellation(stop=True))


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
    crash = Crash(host="server", gap_ms=500, duration_ms=3000, trigger=Trigger(command="FSYNC"))
    long = story(Burst(seed=1, count=100, spacing_ms=100), crash, acquire(0, 100), acquire(1, 900))
    assert cut_to(without_unseen_triggers(long, SINGLE), 1000).steps == (
        Burst(seed=1, count=100, spacing_ms=10),
        Crash(host="server", gap_ms=500, duration_ms=500),
        acquire(0, 100),
    )


def test_a_fault_on_zookeeper_waits_for_no_command_and_so_is_sure_to_strike():
    system = setup("lock-zookeeper").scenario.system
    triggered = [
        Crash(host=host, duration_ms=3000, trigger=Trigger()) for host in ("leader", "store")
    ]
    fitted = without_unseen_triggers(story(*triggered), system)
    assert [step.trigger for step in fitted.steps] == [None, Trigger()]
    assert priority_of(fitted, system) > priority_of(story(*triggered), system)
