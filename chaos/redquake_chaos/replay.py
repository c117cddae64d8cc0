"""Plays a saved story as it stands."""

import time

from redquake_chaos.batches import Tally
from redquake_chaos.outcome import finding_from, new_result
from redquake_chaos.player import Stage
from redquake_chaos.validation import validate
from redquake_core.chaos import ChaosResult, ChaosStory
from redquake_core.history import encode_history
from redquake_core.verdict import Outcome, attach


def replay(stage: Stage, story: ChaosStory) -> Outcome[ChaosResult]:
    validate(story, stage)
    started_s = time.monotonic()
    recording = stage.play(story)
    judgement = stage.judge(recording)
    tally = Tally()
    tally.count(recording, judgement)
    files: dict[str, bytes] = {}
    findings = [
        finding_from(stage, story, anomaly, files) for anomaly in stage.anomalies(judgement)
    ]
    result = new_result(stage, tally, findings, judgement.reason)
    history = encode_history(recording.history)
    result.history = attach(files, "histories", f"{stage.scenario.name}.jsonl", history)
    result.seed = story.seed
    result.seconds = round(time.monotonic() - started_s, 3)
    return Outcome(result, files)
