"""A search that could not judge a claim is no pass, however many of its stories held."""

import time

import pytest

import redquake
from chaos.tests.wrong_locks import LEASE_S, SetnxThenExpire
from redquake_chaos.execute.process_pool import ProcessPool
from redquake_chaos.execute.setup import Setup
from redquake_chaos.search import search
from redquake_worlds.options import WorldOptions
from redquake_worlds.registry import open_world
from redquake_worlds.sim.world import SIM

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
