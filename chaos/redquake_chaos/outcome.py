"""Turns what was played into a result, for a search and for a replay alike."""

from msgspec.structs import replace

from redquake_chaos.batches import Tally
from redquake_chaos.census import census
from redquake_chaos.evidence import evidence_of
from redquake_chaos.explaining import explain
from redquake_chaos.player import Stage
from redquake_chaos.sturdiness import is_sturdy
from redquake_chaos.telling import tell
from redquake_core.chaos import ChaosFinding, ChaosResult, ChaosStory, is_of_kind
from redquake_core.history import encode_history
from redquake_core.story import encode_story
from redquake_core.verdict import attach


def finding_from(
    stage: Stage, story: ChaosStory, anomaly: str, files: dict[str, bytes]
) -> ChaosFinding:
    """Play a story that shows `anomaly`, and add it and its history to `files`."""
    recording = stage.play(story)
    findings = stage.judge(recording).findings
    found = next(each for each in findings if is_of_kind(each.anomaly, anomaly))
    name, workload = stage.scenario.name, stage.scenario.workload
    timeline = tell(recording, workload, found)
    return ChaosFinding(
        anomaly=found.anomaly,
        explanation=explain(recording, workload, found, timeline),
        steps=list(story.steps),
        timing_dependent=not is_sturdy(stage, story, anomaly),
        story=attach(files, "stories", f"{name}.json", encode_story(story)),
        history=attach(files, "histories", f"{name}.jsonl", encode_history(recording.history)),
        timeline=timeline,
        witness=replace(found, more_operations=[], around=[]),
        evidence=replace(evidence_of(stage, recording), resharding=census(stage, story.steps)),
    )


def new_result(
    stage: Stage, tally: Tally, findings: list[ChaosFinding], doubt: str | None
) -> ChaosResult:
    scenario, weakness = stage.scenario, stage.scenario.breaks
    return ChaosResult(
        name=scenario.name,
        verdict="invalid" if findings else "unknown" if doubt else "valid",
        reason=doubt,
        operations=tally.operations,
        operations_ok=tally.succeeded.total(),
        stories=tally.stories,
        stories_judged=tally.stories_judged,
        world=stage.world.name,
        system=scenario.system.description,
        workload=scenario.workload.description,
        claim=scenario.claim.text,
        expected_anomaly=weakness.anomaly if weakness else None,
        why_it_breaks=weakness.why if weakness else None,
        faults={fault: tally.faults[fault] for fault in (*stage.faults, *sorted(tally.faults))},
        elections=tally.elections if scenario.system.offices else None,
        keys_moved=tally.keys_moved if "reshard" in stage.faults else None,
        faults_left_out=[fault for fault in scenario.faults if fault not in stage.faults],
        findings=sorted(findings, key=lambda finding: finding.timing_dependent),
    )
