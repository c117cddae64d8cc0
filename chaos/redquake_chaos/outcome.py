"""Turns what was played into a result, for a search and for a replay alike."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from redquake_chaos.batches import Tally
from redquake_chaos.census import census
from redquake_chaos.evidence import evidence_of
from redquake_chaos.explaining import explain
from redquake_chaos.real_time.idle_options import notes_on_idle_options, without_idle_options
from redquake_chaos.recorder import Recording
from redquake_chaos.stage import Stage
from redquake_chaos.telling import tell
from redquake_core.chaos import ChaosFinding, ChaosResult, ChaosStory, is_of_kind
from redquake_core.history import encode_history
from redquake_core.story import encode_story
from redquake_core.verdict import attach


@dataclass(frozen=True)
class Sighting:
    """A play that showed an anomaly."""

    anomaly: str
    story: ChaosStory
    recording: Recording
    timing_dependent: bool

    def finding(self, stage: Stage, files: dict[str, bytes]) -> ChaosFinding:
        """This adds its story and its history to `files`."""
        story, recording = self.story, self.recording
        findings = stage.judge(recording).findings
        found = next(each for each in findings if is_of_kind(each.anomaly, self.anomaly))
        name, workload = stage.scenario.name, stage.scenario.workload
        timeline = tell(recording, workload, found)
        return ChaosFinding(
            anomaly=found.anomaly,
            explanation=explain(recording, workload, found, timeline),
            steps=list(story.steps),
            timing_dependent=self.timing_dependent,
            story=attach(files, "stories", f"{name}.json", encode_story(story)),
            history=attach(files, "histories", f"{name}.jsonl", encode_history(recording.history)),
            timeline=timeline,
            witness=replace(found, more_operations=[], around=[]),
            evidence=replace(evidence_of(stage, recording), resharding=census(stage, story.steps)),
        )


def new_result(
    stage: Stage,
    tally: Tally,
    findings: list[ChaosFinding],
    doubt: str | None,
    left_out: Sequence[str] = (),
) -> ChaosResult:
    """`left_out` are kinds of fault, beyond those that the world cannot do at all."""
    scenario, weakness = stage.scenario, stage.scenario.breaks
    beyond_it = (fault for fault in scenario.faults if fault not in stage.faults)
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
        world=stage.world.name,
        target=tally.target,
        world_options=without_idle_options(stage.world.options, scenario.system).words,
        notes=[*tally.notes, *notes_on_idle_options(stage.world.options, stage.scenario.system)],
        system=scenario.system.description,
        workload=scenario.workload.description,
        claim=scenario.claim.text,
        expected_anomaly=weakness.anomaly if weakness else None,
        why_it_breaks=weakness.why if weakness else None,
        faults={fault: tally.faults[fault] for fault in (*stage.faults, *sorted(tally.faults))},
        elections=tally.elections if scenario.system.offices else None,
        keys_moved=tally.keys_moved if "reshard" in stage.faults else None,
        faults_left_out=left_out,
        findings=sorted(findings, key=lambda finding: finding.timing_dependent),
    )
