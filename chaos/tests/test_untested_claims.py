"""A search that could not judge a claim is no pass, however many of its stories held."""

import time
from dataclasses import replace

import pytest

import redquake
from chaos.tests.setups import setup
from chaos.tests.wrong_locks import LEASE_S, SetnxThenExpire
from redquake_chaos.execute.process_pool import ProcessPool
from redquake_chaos.execute.setup import Setup
from redquake_chaos.search import search
from redquake_core.budget import Budget
from redquake_worlds.options import WorldOptions
from redquake_worlds.registry import open_world
from redquake_worlds.sim.world import SIM, SimWorld
from testkit.searching import explored

NEVER_DIALS = ["sh", "-c", """while read -r line; do echo 'redquake {"ok": true}'; done"""]


class SlowToRefuse(SetnxThenExpire):
    def acquire(self, blocking):
        return super().acquire(blocking) or bool(time.sleep(LEASE_S))


def result_of(scenario, world, runs):
    return search(Setup(scenario, world), ProcessPool(jobs=1), seed=1, seconds=1, runs=runs).result


def test_slow_refusals_do_not_hide_a_lock_that_is_never_freed():
    scenario = redquake.lock_scenario(SlowToRefuse, LEASE_S, faults=["client-crash"], clients=2)
    result = result_of(scenario, SIM, 8)
    assert result.verdict == "unknown"
    assert "may be slow or never freed" in result.reason


@pytest.mark.slow
def test_a_program_that_never_dials_the_server_does_not_pass():
    program = redquake.program(NEVER_DIALS)
    scenario = redquake.scenario(program, ["poke"], invariant=True, faults=[], clients=1)
    result = result_of(scenario, open_world(WorldOptions("local")), 1)
    assert result.verdict == "unknown"
    assert "must dial REDIS_URL" in result.reason


@pytest.mark.parametrize("name", ["lock-token", "redlock", "queue-ack", "reshard-cluster"])
def test_each_kind_of_fault_strikes_in_the_first_story(name):
    for seed in range(3):
        result = search(setup(name), ProcessPool(jobs=1), seed=seed, seconds=1, runs=1).result
        assert all(result.faults.values())


def deaf_to(kind, stories):
    """A world in which that kind of fault misses, in the first so many stories that have one."""
    missed = []

    class World(SimWorld):
        def inject(self, fault, step=None):
            if fault.kind == kind and self not in missed and len(missed) < stories:
                missed.append(self)
            if fault.kind != kind or self not in missed:
                super().inject(fault, step)

    return Setup(setup("lock-token").scenario, replace(SIM, create=World))


def test_a_kind_of_fault_that_never_struck_is_named():
    result = search(deaf_to("delay", 99), ProcessPool(jobs=1), seed=1, seconds=1, runs=12).result
    assert (result.verdict, result.stories) == ("unknown", 12)
    assert result.reason.startswith("no delay ever struck")


@pytest.mark.parametrize(("misses", "has_struck", "stories"), [(2, True, 3), (99, False, 4)])
def test_a_timed_search_goes_on_until_each_kind_has_had_its_chance(misses, has_struck, stories):
    tally = explored(deaf_to("delay", misses), Budget(1e-6)).tally
    assert ("delay" in tally.faults, tally.stories) == (has_struck, stories)
