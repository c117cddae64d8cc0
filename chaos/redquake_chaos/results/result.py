"""Turns what was run into a result, for a search and for a replay alike."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from redquake_chaos.execute.setup import Run, Setup
from redquake_chaos.explore.search import Failure
from redquake_chaos.explore.tally import Tally
from redquake_chaos.narrate.explaining import explain
from redquake_chaos.narrate.timeline import tell
from redquake_chaos.recording import Recording
from redquake_chaos.results.idle_options import notes_on_idle_options, without_idle_options
from redquake_chaos.results.key_movement import measure_resharding
from redquake_chaos.scenarios.delay_sends import trace_messages
from redquake_chaos.scenarios.scenario import Scenario
from redquake_core.chaos import ChaosFinding, ChaosResult, Evidence
from redquake_core.history import encode_history
from redquake_core.story import encode_story
from redquake_core.verdict import attach
from redquake_reference.engine.profiles import NEWEST, nearest_profile, release_named_in

_MAX_FINDINGS = 3


def worth_telling(scenario: Scenario, failures: Sequence[Failure]) -> list[Failure]:
    """One cause can show as many anomalies. Of those that are expected, the best story will do."""
    best = sorted(
        failures, key=lambda each: (not each.repeats.is_robust, len(each.run.story.steps))
    )
    expected = [each for each in best if scenario.expects(each.anomaly)]
    return [
        *[each for each in best if not scenario.expects(each.anomaly)][:_MAX_FINDINGS],
        *expected[:1],
    ]


def new_finding(setup: Setup, failure: Failure, files: dict[str, bytes]) -> ChaosFinding:
    """This adds its story and its history to `files`."""
    story, recording = failure.run.story, failure.run.recording
    found, workload = failure.run.finding(failure.anomaly), setup.scenario.workload
    timeline = tell(recording, workload, found)
    story_path, history_path = _attach(setup, failure.run, files)
    return ChaosFinding(
        anomaly=found.anomaly,
        explanation=explain(recording, workload, found, timeline),
        steps=list(story.steps),
        timing_dependent=not failure.repeats.is_robust,
        story=story_path,
        history=history_path,
        timeline=timeline,
        witness=replace(found, more_operations=[], around=[]),
        evidence=replace(
            evidence_of(setup, recording), resharding=measure_resharding(setup, story.steps)
        ),
    )


def add_sample(result: ChaosResult, setup: Setup, run: Run, files: dict[str, bytes]) -> None:
    """The one story that the report shows of a result."""
    result.story, result.history = _attach(setup, run, files)
    result.evidence = evidence_of(setup, run.recording)


def _attach(setup: Setup, run: Run, files: dict[str, bytes]) -> tuple[str, str]:
    name, story = setup.scenario.name, replace(run.story, profile=_profile_of(run))
    return (
        attach(files, "stories", f"{name}.json", encode_story(story)),
        attach(files, "histories", f"{name}.jsonl", encode_history(run.recording.history)),
    )


def _profile_of(run: Run) -> str:
    """A saved story keeps the version that it ran on, whichever is the newest later."""
    real = release_named_in(run.recording.target)
    return run.story.profile or (nearest_profile(real) if real else NEWEST).release.name


def new_result(
    setup: Setup,
    tally: Tally,
    findings: list[ChaosFinding],
    doubt: str | None,
    left_out: Sequence[str] = (),
) -> ChaosResult:
    """`left_out` are kinds of fault, beyond those that the world cannot do at all."""
    scenario, weakness = setup.scenario, setup.scenario.breaks
    beyond_it = (fault for fault in scenario.faults if fault not in setup.faults)
    left_out = list(dict.fromkeys([*beyond_it, *left_out]))
    if weakness and left_out and not (findings or doubt):
        doubt = f"it is known to break, but may need what was left out ({', '.join(left_out)})"
    return ChaosResult(
        name=scenario.name,
        verdict="invalid" if findings else "unknown" if doubt else "valid",
        reason=doubt,
        operations=tally.operations,
        operations_ok=tally.succeeded.total(),
        stories=tally.stories,
        stories_judged=tally.stories_judged,
        world=setup.world.name,
        target=tally.target,
        world_options=without_idle_options(setup.world.options, scenario.system).words,
        notes=[*notes_on_idle_options(setup.world.options, setup.scenario.system)],
        system=scenario.system.description,
        workload=scenario.workload.description,
        claim=scenario.claim.text,
        expected_anomaly=weakness.anomaly if weakness else None,
        why_it_breaks=weakness.why if weakness else None,
        faults={fault: tally.faults[fault] for fault in (*setup.faults, *sorted(tally.faults))},
        elections=tally.elections if scenario.system.elected_roles else None,
        keys_moved=tally.keys_moved if "reshard" in setup.faults else None,
        stack=setup.world.stack.figures if setup.world.stack else None,
        faults_left_out=left_out,
        findings=sorted(findings, key=lambda finding: finding.timing_dependent),
    )


def evidence_of(setup: Setup, recording: Recording) -> Evidence:
    processes = defaultdict(list)
    for process, host in recording.lanes.items():
        processes[host].append(process)
    elected_roles = setup.scenario.system.elected_roles
    return Evidence(
        processes=dict(processes),
        elected_role=elected_roles[0].title if elected_roles else None,
        candidates=[list(elected_role.candidates) for elected_role in elected_roles],
        logs=recording.logs,
        messages=trace_messages(recording),
        traceback=recording.traceback,
    )
