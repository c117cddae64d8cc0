"""Plays a saved story as it stands."""

import time
from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from redquake_chaos.execute.robustness import is_robust
from redquake_chaos.execute.schedule import timed, with_gaps
from redquake_chaos.execute.setup import Setup
from redquake_chaos.execute.validation import validate
from redquake_chaos.explore.batches import Tally
from redquake_chaos.results.census import census
from redquake_chaos.results.result import Failure, new_result
from redquake_chaos.results.sample import Sample
from redquake_core.chaos import ChaosResult, ChaosStory
from redquake_core.errors import UsageError
from redquake_core.steps import ConnectionFault, Fault, Pause, Reshard, Step
from redquake_core.verdict import Outcome


def replay(setup: Setup, story: ChaosStory) -> Outcome[ChaosResult]:
    validate(story, setup)
    if reason := setup.world.cannot_run(setup.scenario.system):
        raise UsageError(reason)
    story, left_out = _within_reach(setup, story)
    started_s = time.monotonic()
    recording = setup.record(story)
    judgement = setup.judge(recording)
    tally = Tally()
    tally.count(recording, judgement)
    files: dict[str, bytes] = {}
    findings = []
    for anomaly in setup.anomalies(judgement):
        fragile = not (setup.world.real_time or is_robust(setup, story, anomaly))
        findings.append(Failure(anomaly, story, recording, fragile).finding(setup, files))
    doubt = judgement.reason
    if left_out and not (findings or doubt or setup.scenario.breaks):
        doubt = f"the story may need what was left out ({', '.join(left_out)})"
    result = new_result(setup, tally, findings, doubt, left_out)
    Sample.of(setup, story, recording).add_to(result, files)
    if not findings:
        result.evidence.resharding = census(setup, story.steps)
    result.notes += _notes(setup, story, tally)
    result.seed = story.seed
    result.seconds = round(time.monotonic() - started_s, 3)
    return Outcome(result, files)


def _within_reach(setup: Setup, story: ChaosStory) -> tuple[ChaosStory, list[str]]:
    """Without the faults that the world cannot do, and their kinds."""
    world, system = setup.world, setup.scenario.system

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


def _notes(setup: Setup, story: ChaosStory, tally: Tally) -> Iterator[str]:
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
        if struck and kind not in setup.scenario.faults:
            yield f"The story has a {kind}, which {setup.scenario.name} makes no claim to survive."
