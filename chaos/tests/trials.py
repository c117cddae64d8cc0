"""Ways to try a scenario: with a part changed, on a story written out, or on drawn ones."""

from dataclasses import replace

from chaos.tests.setups import setup, story
from redquake_chaos.execute.process_pool import ProcessPool
from redquake_chaos.execute.setup import Setup
from redquake_chaos.explore.random_stories import draw_stories
from redquake_chaos.search import search
from redquake_core.chaos import Settings
from redquake_core.steps import Operation

_MAX_BATCHES = 20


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


def first_failure(setup):
    """The first drawn story that breaks the claim, which is not shrunk, and its anomalies."""
    for number in range(_MAX_BATCHES):
        for drawn in draw_stories(setup, f"batch {number}", 25):
            if anomalies := setup.anomalies(setup.judge(setup.record(drawn))):
                return drawn, set(anomalies)
    return None, set()


def first_anomalies(setup):
    return first_failure(setup)[1]
