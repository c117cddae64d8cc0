"""Plays a saved story as it stands."""

import time
from collections import Counter
from collections.abc import Iterator

from redquake_chaos.batches import Tally
from redquake_chaos.census import census
from redquake_chaos.outcome import finding_from, new_result
from redquake_chaos.player import Stage
from redquake_chaos.sample import Sample
from redquake_chaos.validation import validate
from redquake_core.chaos import ChaosResult, ChaosStory
from redquake_core.steps import ConnectionFault, Fault, Reshard
from redquake_core.verdict import Outcome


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
    Sample.of(stage, story, recording).add_to(result, files)
    if not findings:
        result.evidence.resharding = census(stage, story.steps)
    result.notes += _notes(stage, story, tally)
    result.seed = story.seed
    result.seconds = round(time.monotonic() - started_s, 3)
    return Outcome(result, files)


def _notes(stage: Stage, story: ChaosStory, tally: Tally) -> Iterator[str]:
    """An edited story may do less than it says, or more than its scenario allows."""
    planned: Counter[str] = Counter()
    for step in story.steps:
        if isinstance(step, Fault | Reshard):
            planned[step.kind] += len(step.hosts) if isinstance(step, ConnectionFault) else 1
    for kind, count in planned.items():
        struck = tally.faults[kind]
        if struck < count:
            which = f"{count - struck} of the {count} {kind} faults" if count > 1 else f"The {kind}"
            why = "a cue did not come, or a host was gone"
            if kind == "reshard":
                why = "there was nothing that it could change, or the nodes were in no state for it"
            yield f"{which} never struck: {why}."
        if struck and kind not in stage.scenario.faults:
            yield f"The story has a {kind}, which {stage.scenario.name} makes no claim to survive."
