"""Plays a saved story as it stands."""

import time
from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from redquake_chaos.batches import Tally
from redquake_chaos.census import census
from redquake_chaos.outcome import Sighting, new_result
from redquake_chaos.sample import Sample
from redquake_chaos.schedule import timed, with_gaps
from redquake_chaos.stage import Stage
from redquake_chaos.sturdiness import is_sturdy
from redquake_chaos.validation import validate
from redquake_core.chaos import ChaosResult, ChaosStory
from redquake_core.errors import UsageError
from redquake_core.steps import ConnectionFault, Fault, Pause, Reshard, Step
from redquake_core.verdict import Outcome


def replay(stage: Stage, story: ChaosStory) -> Outcome[ChaosResult]:
    validate(story, stage)
    if reason := stage.world.cannot_run(stage.scenario.system):
        raise UsageError(reason)
    story, left_out = _within_reach(stage, story)
    started_s = time.monotonic()
    recording = stage.play(story)
    judgement = stage.judge(recording)
    tally = Tally()
    tally.count(recording, judgement)
    files: dict[str, bytes] = {}
    findings = []
    for anomaly in stage.anomalies(judgement):
        flimsy = not (stage.world.real_time or is_sturdy(stage, story, anomaly))
        findings.append(Sighting(anomaly, story, recording, flimsy).finding(stage, files))
    doubt = judgement.reason
    if left_out and not (findings or doubt or stage.scenario.breaks):
        doubt = f"the story may need what was left out ({', '.join(left_out)})"
    result = new_result(stage, tally, findings, doubt, left_out)
    Sample.of(stage, story, recording).add_to(result, files)
    if not findings:
        result.evidence.resharding = census(stage, story.steps)
    result.notes += _notes(stage, story, tally)
    result.seed = story.seed
    result.seconds = round(time.monotonic() - started_s, 3)
    return Outcome(result, files)


def _within_reach(stage: Stage, story: ChaosStory) -> tuple[ChaosStory, list[str]]:
    """Without the faults that the world cannot do, and their kinds."""
    world, system = stage.world, stage.scenario.system

    def is_beyond(step: Step) -> bool:
        if isinstance(step, Pause) and not world.pauses_nodes:
            return not {*system.names, *system.roles}.isdisjoint(step.hosts)
        return isinstance(step, Fault | Reshard) and step.kind not in world.faults

    faults = [step for step in story.steps if isinstance(step, Fault | Reshard)]
    left_out = sorted({fault.kind for fault in faults if is_beyond(fault)})
    if faults and all(map(is_beyond, faults)):
        kinds = ", ".join(left_out)
        raise UsageError(f"the {world.name} world can do none of its faults ({kinds})")
    kept = (each for each in timed(story.steps) if not is_beyond(each[1]))
    return replace(story, steps=with_gaps(kept)), left_out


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
