"""Runs a saved story as it stands."""

import time
from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from redquake_chaos.execute.executor import Repeats
from redquake_chaos.execute.opening import executor_for
from redquake_chaos.execute.process_pool import ProcessPool
from redquake_chaos.execute.schedule import timed, with_gaps
from redquake_chaos.execute.setup import Setup
from redquake_chaos.execute.validation import validate
from redquake_chaos.explore.search import Failure
from redquake_chaos.explore.tally import Tally
from redquake_chaos.results.key_movement import measure_resharding
from redquake_chaos.results.result import add_sample, new_finding, new_result, worth_telling
from redquake_core.chaos import ChaosResult, ChaosStory
from redquake_core.errors import UsageError
from redquake_core.steps import ConnectionFault, Fault, Pause, Reshard, Step
from redquake_core.verdict import Outcome


def replay(setup: Setup, story: ChaosStory) -> Outcome[ChaosResult]:
    validate(story, setup)
    if reason := setup.why_it_cannot_start:
        raise UsageError(reason)
    story, left_out = _without_unsupported_faults(setup, story)
    started_s = time.monotonic()
    executor = executor_for(setup, ProcessPool(jobs=1))
    run = executor.run_showing_output(story)
    # Not `repeats`, as more real runs would cost more real seconds than were asked for.
    failures = [
        Failure(each, run, Repeats(executor.is_robust(story, each))) for each in run.anomalies
    ]
    tally = Tally()
    tally.count(run)
    files: dict[str, bytes] = {}
    findings = [new_finding(setup, each, files) for each in worth_telling(setup.scenario, failures)]
    doubt = run.judgement.reason
    if tally.seems_misspelt and not findings:
        doubt = doubt or tally.unrecorded
    if left_out and not (findings or doubt or setup.scenario.breaks):
        doubt = f"the story may need what was left out ({', '.join(left_out)})"
    result = new_result(setup, tally, findings, doubt, left_out)
    add_sample(result, setup, run, files)
    if not findings:
        result.evidence.resharding = measure_resharding(setup, story.steps)
    result.notes += _notes(setup, story, tally)
    if setup.scenario.is_users_code and not findings:
        result.notes.append("After a fix, a story may test little. Search again to test the fix.")
    result.seed = story.seed
    result.seconds = round(time.monotonic() - started_s, 3)
    return Outcome(result, files)


def _without_unsupported_faults(setup: Setup, story: ChaosStory) -> tuple[ChaosStory, list[str]]:
    """With the kinds of fault that were left out."""
    world, system = setup.world, setup.scenario.system

    def is_unsupported(step: Step) -> bool:
        if isinstance(step, Pause) and not world.pauses_nodes:
            return not {*system.names, *system.roles}.isdisjoint(step.hosts)
        return isinstance(step, Fault | Reshard) and step.kind not in world.faults

    faults = [step for step in story.steps if isinstance(step, Fault | Reshard)]
    left_out = sorted({fault.kind for fault in faults if is_unsupported(fault)})
    if faults and all(map(is_unsupported, faults)):
        kinds = ", ".join(left_out)
        raise UsageError(f"the {world.name} world can do none of its faults ({kinds})")
    kept = (each for each in timed(story.steps) if not is_unsupported(each[1]))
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
            why = "a trigger did not come, or a host was gone"
            if kind == "reshard":
                why = "there was nothing that it could change, or the nodes were in no state for it"
            yield f"{which} never struck: {why}."
        if struck and kind not in setup.scenario.faults:
            yield f"The story has a {kind}, which {setup.scenario.name} makes no claim to survive."
