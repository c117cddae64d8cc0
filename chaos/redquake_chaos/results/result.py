"""Turns what was run into a result, for a search and for a replay alike."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from redquake_chaos.execute.setup import Setup
from redquake_chaos.explore.batches import Tally
from redquake_chaos.narrate.explaining import explain
from redquake_chaos.narrate.timeline import tell
from redquake_chaos.recording import Recording
from redquake_chaos.results.census import census
from redquake_chaos.results.evidence import evidence_of
from redquake_chaos.results.idle_options import notes_on_idle_options, without_idle_options
from redquake_core.chaos import ChaosFinding, ChaosResult, ChaosStory, is_of_kind
from redquake_core.history import encode_history
from redquake_core.story import encode_story
from redquake_core.verdict import attach


@dataclass(frozen=True)
class Failure:
    """A run that showed an anomaly."""

    anomaly: str
    story: ChaosStory
    recording: Recording
    timing_dependent: bool

    def finding(self, setup: Setup, files: dict[str, bytes]) -> ChaosFinding:
        """This adds its story and its history to `files`."""
        story, recording = self.story, self.recording
        findings = setup.judge(recording).findings
        found = next(each for each in findings if is_of_kind(each.anomaly, self.anomaly))
        name, workload = setup.scenario.name, setup.scenario.workload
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
            evidence=replace(evidence_of(setup, recording), resharding=census(setup, story.steps)),
        )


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
        notes=[*tally.notes, *notes_on_idle_options(setup.world.options, setup.scenario.system)],
        system=scenario.system.description,
        workload=scenario.workload.description,
        claim=scenario.claim.text,
        expected_anomaly=weakness.anomaly if weakness else None,
        why_it_breaks=weakness.why if weakness else None,
        faults={fault: tally.faults[fault] for fault in (*setup.faults, *sorted(tally.faults))},
        elections=tally.elections if scenario.system.elected_roles else None,
        keys_moved=tally.keys_moved if "reshard" in setup.faults else None,
        faults_left_out=left_out,
        findings=sorted(findings, key=lambda finding: finding.timing_dependent),
    )
