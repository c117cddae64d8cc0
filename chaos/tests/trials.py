"""Ways to try a scenario: with a part changed, on a story written out, or on drawn ones."""

from dataclasses import replace

from chaos.tests.setups import setup, story
from redquake_chaos.execute.process_pool import ProcessPool
from redquake_chaos.execute.setup import Setup
from redquake_chaos.search import search
from redquake_core.chaos import Settings
from redquake_core.steps import Operation
from testkit.searching import first_failure


def changed(name, recipe=None, **parts):
    original = setup(name)
    workload = original.scenario.workload
    workload = replace(workload, recipe=recipe or workload.recipe)
    scenario = replace(original.scenario, workload=workload, breaks=None, **parts)
    return Setup(scenario, original.world)


def do(client, operation, gap_ms=0):
    return Operation(client=client, do=operation, gap_ms=gap_ms)


def story_for(setup, *steps, **settings):
    return story(*steps, scenario=setup.scenario.name, settings=Settings(**settings))


def run(setup, runs):
    return search(setup, ProcessPool(jobs=1), seed=1, seconds=1, runs=runs).result


def first_anomalies(setup):
    failure = first_failure(setup)
    return set(failure.anomalies if failure else ())
