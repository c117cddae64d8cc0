"""`shared=`, and the records that an invariant reads."""

import asyncio
import threading
import time
import uuid

import pytest

import redquake
from chaos.tests.actors import connect, result, results, run, run_calls
from chaos.tests.own_claims import charging
from chaos.tests.trials import do
from chaos.tests.trials import run as searched
from redquake_chaos.execute.setup import Setup
from redquake_chaos.explore.sweep.points import points_of
from redquake_core.chaos import ChaosStory
from redquake_core.errors import UsageError
from redquake_core.steps import ClientCrash, Pause, Trigger
from redquake_worlds.options import WorldOptions
from redquake_worlds.registry import open_world
from redquake_worlds.sim.world import SIM

MADE = []


class Conflict(Exception):
    def __init__(self, key, version):
        super().__init__(f"{key} is at {version}")
        self.version = version


class Database:
    def __init__(self):
        MADE.append(self)
        self.count = 0

    def add(self, wait_s=0):
        before = self.count
        time.sleep(wait_s)
        self.count = before + 1
        return self.count

    async def add_later(self):
        before = self.count
        await asyncio.sleep(1)
        self.count = before + 1
        return self.count

    def update(self):
        raise Conflict("row", 7)

    def about(self):
        return len(MADE), time.time(), uuid.uuid4().hex


def test_calls_are_atomic_even_if_they_wait():
    async def add_twice(env):
        return await asyncio.gather(env.shared.add_later(), env.shared.add_later())

    assert results(lambda env: env.shared.add(1), clients=3, shared=Database) == [1, 2, 3]
    counts = results(add_twice, clients=2, shared=Database)
    assert sorted(counts[0] + counts[1]) == [1, 2, 3, 4]


def test_each_story_has_a_new_object_with_virtual_time_and_chance():
    first, second = (result(lambda env: env.shared.about(), shared=Database) for _ in range(2))
    assert first == second
    assert first[0] == 1


def test_its_exception_reaches_the_caller():
    def update(env):
        try:
            env.shared.update()
        except Conflict as conflict:
            return str(conflict), conflict.version

    assert result(update, shared=Database) == ["row is at 7", 7]
    recording, anomalies = run_calls(lambda env: env.shared.update(), shared=Database)
    assert anomalies == ["client-error"]
    assert 'raise Conflict("row", 7)' in recording.traceback


def test_other_threads_go_on_during_a_call():
    def call(env):
        ticks = []
        threading.Timer(0.5, ticks.append, ["tick"]).start()
        env.shared.add(1)
        return ticks

    assert result(call, shared=Database) == ["tick"]


@pytest.mark.parametrize(("when", "count"), [("before", 2), ("after", 1)])
def test_a_pause_strikes_on_either_side_of_a_call(when, count):
    def add(env):
        began = time.time()
        time.sleep(env.client)
        return env.shared.add(), round(time.time() - began)

    pause = Pause(
        host="client-0", duration_ms=3000, trigger=Trigger(when=when, command="shared.add")
    )
    assert results(add, pause, clients=2, shared=Database)[-1] == [count, 3]


@pytest.mark.parametrize("world", ["sim", "local"])
@pytest.mark.parametrize(("with_key", "anomalies"), [(False, ["invariant"]), (True, [])])
def test_a_crash_after_a_call_leaves_its_effect(world, with_key, anomalies):
    crash = ClientCrash(host="client-0", trigger=Trigger(when="after", command="shared.charge"))
    story = ChaosStory(scenario="", seed=1, steps=(crash, do(0, "order"), do(0, "work")))
    ran = Setup(charging(with_key), open_world(WorldOptions(world))).run(story)
    assert (ran.recording.faults, ran.anomalies) == (["client-crash"], anomalies)


def test_the_sweep_knows_each_call_as_a_point():
    setup = Setup(charging(True), SIM)
    ran = setup.run(ChaosStory(scenario="", seed=1, steps=(do(0, "order"), do(0, "work", 50))))
    assert "client calls shared.charge in work" in [each.name for each in points_of(setup, ran)]


@pytest.mark.parametrize(
    ("use", "options", "cause"),
    [
        (lambda env: env.shared.add(), {}, "needs the option shared="),
        (lambda env: env.shared.count, {"shared": Database}, "only methods"),
        (lambda env: env.shared.add(threading.Lock()), {"shared": Database}, "fit to pickle"),
        (lambda env: env.shared.add(), {"shared": Conflict}, "could not make its object"),
        (lambda env: None, {"shared": {}}, "takes a class"),
    ],
)
def test_wrong_use_is_refused(use, options, cause):
    with pytest.raises(UsageError, match=cause):
        run_calls(use, **options)


def note(env):
    time.sleep(env.client)
    env.record("note", env.client + 10)


def test_an_invariant_sees_records_as_they_are_when_it_reads_them():
    def invariant(env, records):
        assert records["note"] == [10, 11] and dict(records) == {"note": [10, 11]}
        assert [(each.client, round(each.time_s)) for each in records.entries("note")] == [
            (0, 0),
            (1, 1),
        ]
        assert records.get("late") is None and "late" not in records
        threading.Timer(1, env.record, ["late", 5]).start()
        time.sleep(2)
        records["note"].sort(reverse=True)
        env.record("note", 12)
        assert False, repr(records)  # noqa: B011

    scenario = redquake.scenario(connect, [note], invariant=invariant)
    recording, _ = run(scenario, do(0, "note"), do(1, "note"))
    assert recording.history[-1].value.startswith("{'note': [11, 10, 12], 'late': [5]}")


@pytest.mark.parametrize(
    ("invariant", "verdict"),
    [
        (lambda records: not records["notes"], "unknown"),
        (lambda records: not records.get("notes"), "unknown"),
        (lambda records: records["notes"], "unknown"),
        (lambda records: "refund" not in records, "valid"),
        (lambda records: len(records["note"]) < len(records["refund"]), "invalid"),
    ],
)
@pytest.mark.usefixtures("unshrunk")
def test_a_kind_that_no_story_recorded_gives_no_verdict(invariant, verdict):
    scenario = redquake.scenario(connect, [note], invariant=invariant, faults=[], clients=1)
    found = searched(Setup(scenario, SIM), runs=2)
    assert found.verdict == verdict
    assert verdict != "unknown" or "records['notes']" in found.reason
