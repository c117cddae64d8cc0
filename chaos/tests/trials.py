"""Ways to try a scenario: with a part changed, on a story written out, or on drawn ones."""

from dataclasses import replace

from chaos.tests.stages import stage, story
from redquake_chaos.drawing import draw_stories
from redquake_chaos.player import Stage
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


def first_anomalies(stage):
    """Those of the first drawn story that breaks the claim, which is not shrunk."""
    for number in range(_MAX_BATCHES):
        for drawn in draw_stories(stage, f"batch {number}", 25):
            if anomalies := stage.anomalies(stage.judge(stage.play(drawn))):
                return set(anomalies)
    return set()
