"""Ways to try a scenario: with a part changed, on a story written out, or on drawn ones."""

from dataclasses import replace

from chaos.tests.stages import stage, story
from redquake_chaos.crew import Crew
from redquake_chaos.drawing import draw_stories
from redquake_chaos.search import search
from redquake_chaos.stage import Stage
from redquake_core.chaos import Settings
from redquake_core.steps import Operation

_MAX_BATCHES = 20


def changed(name, recipe=None, **parts):
    original = stage(name)
    workload = original.scenario.workload
    workload = replace(workload, recipe=recipe or workload.recipe)
    scenario = replace(original.scenario, workload=workload, breaks=None, **parts)
    return Stage(scenario, original.world)


def do(client, operation, gap_ms=0):
    return Operation(client=client, do=operation, gap_ms=gap_ms)


def played(stage, *steps, **settings):
    return story(*steps, scenario=stage.scenario.name, settings=Settings(**settings))


def run(stage, runs):
    return search(stage, Crew(jobs=1), seed=1, seconds=1, runs=runs).result


def first_failure(stage):
    """The first drawn story that breaks the claim, which is not shrunk, and its anomalies."""
    for number in range(_MAX_BATCHES):
        for drawn in draw_stories(stage, f"batch {number}", 25):
            if anomalies := stage.anomalies(stage.judge(stage.play(drawn))):
                return drawn, set(anomalies)
    return None, set()


def first_anomalies(stage):
    return first_failure(stage)[1]
