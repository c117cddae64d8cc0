"""A scenario that is known to break fails if it also breaks in another way."""

import pytest

import redquake
from chaos.tests.wrong_locks import LEASE_S, TwiceWrong
from redquake.plugin.retrying import failures_in
from redquake_chaos.execute.process_pool import ProcessPool
from redquake_chaos.execute.setup import Setup
from redquake_chaos.replay import replay
from redquake_chaos.search import search
from redquake_core.chaos import ChaosStory
from redquake_core.steps import ClientCrash, Operation, Trigger
from redquake_reports.kinds.chaos import summary
from redquake_worlds.sim.world import SIM

pytestmark = pytest.mark.usefixtures("unshrunk")  # it has no say in the exit code


def scenario(breaks):
    return redquake.lock_scenario(TwiceWrong, LEASE_S, faults=["client-crash"], breaks=breaks)


def replayed(breaks):
    steps = (
        Operation(client=0, do="acquire"),
        Operation(client=1, do="acquire"),
        ClientCrash(host="client-2", trigger=Trigger(command="EXPIRE"), gap_ms=3000),
        Operation(client=2, do="acquire"),
    )
    setup = Setup(scenario(breaks), SIM)
    return replay(setup, ChaosStory(scenario=setup.scenario.name, seed=1, steps=steps)).result


def test_a_history_with_both_anomalies_fails():
    result = replayed("two-holders")
    assert result.exit_code == 1
    assert [each.anomaly for each in failures_in(result)] == ["never-freed"]
    assert summary(result).endswith("more than it is known for")


@pytest.mark.parametrize("breaks", [["never-freed", "two-holders"], "any"])
def test_both_may_be_listed(breaks):
    assert replayed(breaks).exit_code == 0


@pytest.mark.parametrize("listed", ["two-holders", "never-freed"])
def test_the_search_goes_on_past_the_listed_anomaly(listed):
    setup = Setup(scenario(listed), SIM)
    result = search(setup, ProcessPool(jobs=1), seed=1, seconds=1, runs=100).result
    assert {each.anomaly for each in result.findings} - {listed}
    assert result.exit_code == 1


def test_a_pass_of_a_users_scenario_takes_the_whole_budget():
    setup = Setup(scenario("any"), SIM)
    result = search(setup, ProcessPool(jobs=1), seed=1, seconds=1, runs=20).result
    assert (result.stories, result.exit_code, len(result.findings)) == (20, 0, 1)
