"""The sweep tries every single fault, and says truly how far it came."""

import dataclasses
import threading
import time
from itertools import islice

import pytest
import redis
from msgspec.structs import replace

import redquake
from chaos.tests.actors import connect
from chaos.tests.setups import setup
from redquake_chaos.execute import virtual_time
from redquake_chaos.execute.process_pool import ProcessPool
from redquake_chaos.execute.setup import Setup
from redquake_chaos.explore.sweep.places import Sent, places_in_background, places_of
from redquake_chaos.explore.sweep.strategy import Sweep
from redquake_chaos.search import search
from redquake_core.history import NS_PER_MS
from redquake_core.steps import Fault
from redquake_worlds.options import WorldOptions
from redquake_worlds.registry import open_world
from redquake_worlds.sim.world import SIM
from testkit.searching import first_failure, runs_of


def under(name, *faults):
    return Setup(dataclasses.replace(setup(name).scenario, faults=faults, breaks=None), SIM)


def own(operation, invariant=lambda: True, factory=connect):
    scenario = redquake.scenario(
        factory, {"work": operation}, invariant=invariant, faults=["client-crash"], clients=2
    )
    return Setup(scenario, SIM)


def swept(setup, runs=None, **options):
    sweep = Sweep(setup, "1", **{"with_pairs": False} | options)
    list(islice(runs_of(sweep, setup), runs))
    return sweep.coverage


def counters(count, tied):
    """Only a crash just before the counter `tied` breaks it."""

    def work(client):
        for number in range(1, count + 1):
            client.incr(f"counter-{number}")

    def agree(client):
        return client.get(f"counter-{tied - 1}") == client.get(f"counter-{tied}")

    return own(work, agree)


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "tied"), [(0, 2), (1, 37)])
def test_a_search_finds_one_crash_among_sixty_commands(seed, tied):
    assert first_failure(counters(60, tied), runs=150, seed=seed)


def test_it_says_at_which_points_the_claim_broke():
    coverage = swept(counters(4, tied=4))
    assert coverage.is_complete
    assert [each.point for each in coverage.points if each.anomalies] == [
        "client sends INCRBY to server in work (#3)",  # after it
        "client sends INCRBY to server in work (#4)",
    ]


def test_a_polling_loop_counts_once():
    def polling(turns):
        def work(client):
            for _ in range(turns):
                client.get("ready")
                time.sleep(0.02)

        return swept(own(work), runs=1).singles_known

    assert polling(1) == polling(5) == polling(40) < polling(3)


def test_it_strikes_inside_a_worker_that_no_step_calls():
    def with_worker(env):
        def serve(client):
            while client.blpop("jobs"):
                for number in range(3):
                    client.incr(f"counter-{number}")

        if env.client == 0:
            threading.Thread(target=serve, args=(connect(env),), daemon=True).start()
        return connect(env)

    def agree(client):
        return client.get("counter-1") == client.get("counter-2")

    worker = own(lambda client: client.rpush("jobs", 1), agree, with_worker)
    sweep = Sweep(worker, "1", with_pairs=False)
    broke = (
        [each.point for each in sweep.coverage.points if each.anomalies]
        for run in runs_of(sweep, worker)
        if run.anomalies
    )
    assert any("client sends INCRBY to server (#3)" in points for points in broke)


def sent(*commands, gap_ms=1):
    return [
        Sent(position, position * gap_ms * NS_PER_MS, "server", command, key)
        for position, (command, key) in enumerate(commands)
    ]


def test_a_loop_with_no_wait_counts_once_too():
    assert list(places_of(sent(*[("SET", 1)] * 500, ("DEL", 1)))) == [0, 500]


def test_a_command_to_every_node_counts_once():
    copies = [Sent(node, 0, f"server-{node}", "SET", 1) for node in range(5)]
    assert list(places_of(copies)) == [0]


def test_the_turns_of_a_worker_share_their_places():
    places = places_in_background(sent(*[("LPOP", 1)] * 50, gap_ms=100))
    assert len(set(places.values())) == 1


@pytest.mark.parametrize(
    ("name", "fault", "anomaly"),
    [
        ("lock-token-wait", "partition", "two-holders"),
        ("lock-reentrant-fixed-owner", "delay", "two-holders"),
        ("lock-get-then-delete", "pause", "two-holders"),
        ("lock-token-everysec", "power-loss", "two-holders"),
        ("lock-paused-holder", "clock-jump", "lost-update"),
        ("queue-list", "reset", "lost"),
    ],
)
def test_it_finds_what_one_fault_breaks(name, fault, anomaly):
    alone = under(name, fault)
    runs = runs_of(Sweep(alone, "0", with_pairs=False), alone)
    assert any(run.shows(anomaly) for run in runs)


def test_pairs_strike_what_only_a_first_fault_brings_about():
    def work(client):
        try:
            client.set("state", "done")
        except redis.ConnectionError:
            client.incr("undone")
            client.incr("logged")

    def agree(client):
        return client.get("undone") == client.get("logged")

    faults = ["reset", "client-crash"]
    both = Setup(redquake.scenario(connect, [work], invariant=agree, faults=faults, clients=1), SIM)
    assert not any(each.anomalies for each in swept(both).points)
    failure = next(run for run in runs_of(Sweep(both, "1"), both) if run.anomalies)
    assert sum(isinstance(step, Fault) for step in failure.story.steps) == 2


def test_a_sweep_that_was_cut_short_is_not_complete():
    alone = under("lock-token", "drop-reply")
    early, whole = swept(alone, runs=6), swept(alone)
    assert 0 < early.singles_tried < early.singles_known
    assert (early.is_complete, whole.is_complete) == (False, True)


def test_a_fault_counts_only_in_a_story_that_tested_the_claim():
    alone = under("lock-token", "drop-reply")
    claim = alone.scenario.claim
    idle = dataclasses.replace(claim, check=lambda history: claim.check([]))
    coverage = swept(Setup(dataclasses.replace(alone.scenario, claim=idle), SIM))
    assert coverage.singles_tried == 0 < coverage.singles_known


def test_a_fault_that_misses_its_point_is_still_to_be_tried():
    def missing(step):
        if not isinstance(step, Fault):
            return step
        return replace(step, trigger=replace(step.trigger, skip=1000))

    alone = under("lock-get-then-delete", "drop-reply")
    sweep = Sweep(alone, "1", with_pairs=False)
    while story := sweep.propose():
        missed = replace(story, steps=tuple(map(missing, story.steps)))
        sweep.learn(dataclasses.replace(alone.run(missed), story=story), story)
    assert sweep.coverage.singles_tried < sweep.coverage.singles_known == swept(alone).singles_known


def test_one_seed_gives_one_sweep_whatever_the_jobs(monkeypatch):
    monkeypatch.setattr(virtual_time, "_IN_PROCESS_S", 0)

    def result(jobs):
        with ProcessPool(jobs=jobs) as pool:
            found = search(under("lock-token", "drop-reply"), pool, seed=3, seconds=1, runs=50)
        return found.result.sweep, found.result.operations

    alone = result(1)
    assert alone[0].pairs_tried
    assert alone == result(2)


def test_it_strikes_at_its_points_on_real_redis(need):
    world = open_world(WorldOptions(on="local", server=need("redis-server")))
    real = Setup(under("retry-increment", "drop-reply").scenario, world)
    sweep = Sweep(real, "1", with_pairs=False)
    assert any(run.shows("applied-twice") for run in islice(runs_of(sweep, real), 12))
    assert any("applied-twice" in each.anomalies for each in sweep.coverage.points)
