"""How a chaos result is shown."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

import msgspec

from redquake_core.chaos import ANY_ANOMALY, ChaosFinding, ChaosResult, Evidence, SweepCoverage
from redquake_core.check import WitnessOperation
from redquake_core.text import counted
from redquake_core.verdict import EXIT_FINDING, Outcome
from redquake_reports.copies.offers import chaos_offers
from redquake_reports.drawings import coverage, lateness, sample
from redquake_reports.drawings.activity import Activity, read_activity
from redquake_reports.drawings.chart import lane_name
from redquake_reports.drawings.costs import draw_costs
from redquake_reports.drawings.cycle import CycleGraph, draw_cycle
from redquake_reports.drawings.jobs import draw_jobs
from redquake_reports.drawings.plots import draw_plots
from redquake_reports.drawings.story import draw_story, kind_of_moment
from redquake_reports.drawings.sweep import draw_sweep
from redquake_reports.kinds import stack
from redquake_reports.kinds.evidence import evidence_lines
from redquake_reports.parts import Case, Gist, Line
from redquake_reports.shell import replay_command

TIMING_DEPENDENT = (
    "Timing-dependent: it does not fail under every other seed, latency and pace tried."
)


def summary(result: ChaosResult) -> str:
    effort = (
        f"{counted(result.stories, 'story', 'stories')}, "
        f"{counted(result.operations, 'operation')} ({result.operations_ok:,} succeeded), "
        f"{counted(sum(result.faults.values()), 'fault')}"
    )
    if result.elections is not None:
        effort += f", {counted(result.elections, 'election')}"
    if result.keys_moved is not None:
        effort += f", {counted(result.keys_moved, 'key')} moved"
    if result.verdict == "unknown":
        return f"no verdict after {effort}"
    shown = (f"{each.anomaly} in {counted(len(each.steps), 'step')}" for each in result.findings)
    what = f"breaks with {' and '.join(shown)}" if result.findings else f"holds through {effort}"
    if result.expected_anomaly is not None and result.exit_code == EXIT_FINDING:
        if any(result.expects(each.anomaly) for each in result.findings):
            return f"{what}, which is more than it is known for"
        wanted = "an anomaly" if result.expected_anomaly == ANY_ANOMALY else result.expected_anomaly
        return f"{what}, but should have shown {wanted}"
    return what


def sweep_sentence(sweep: SweepCoverage) -> str:
    """A share of pairs is known only once every single fault has been tried."""
    known = counted(sweep.singles_known, "single fault")
    if sweep.is_complete:
        singles = f"all {known}" if sweep.singles_known > 1 else "the only single fault"
    else:
        singles = (
            f"{sweep.singles_tried:,} of {'' if sweep.all_singles_known else 'at least '}{known}"
        )
    if not sweep.pairs_tried:
        pairs = "no pairs"
    elif sweep.is_complete and (percent := 100 * sweep.pairs_tried // sweep.pairs_known):
        pairs = f"{percent}% of pairs"
    else:
        pairs = counted(sweep.pairs_tried, "pair")
    return f"The sweep tried {singles}, and {pairs}."


def lines(result: ChaosResult, folder: Path | None) -> Iterable[Line]:
    if result.sweep and not result.findings:
        yield Line(sweep_sentence(result.sweep))
    if result.faults_left_out:
        yield Line(
            f"Faults that the {result.world} world left out: {', '.join(result.faults_left_out)}"
        )
    yield from map(Line, result.notes)
    if result.coverage and not result.findings:
        yield Line(coverage.in_words(result.coverage), "faint")
    for finding in result.findings:
        yield from _story(result, finding, folder)
    if result.stack:
        yield from stack.lines(result.stack)
    yield from evidence_lines(_beyond_findings(result))


def cases(result: ChaosResult, folder: Path) -> Iterable[Case]:
    for finding in result.findings:
        unexpected = result.exit_code == EXIT_FINDING
        yield Case(
            f"{result.name}: {finding.anomaly}",
            "failure" if unexpected else "passed",
            " ".join(finding.explanation),
            tuple(line.text for line in _story(result, finding, folder)),
        )


def gists(result: ChaosResult) -> list[Gist]:
    """Anomalies that a known weakness stands for are one finding, whichever of them shows."""
    return [
        Gist(
            "as listed" if result.expects(each.anomaly) else each.anomaly,
            each.anomaly,
            " ".join(each.explanation),
        )
        for each in result.findings
    ]


def page_context(outcome: Outcome[ChaosResult], folder: Path) -> Mapping[str, object]:
    return {
        "timing_dependent": TIMING_DEPENDENT,
        "sweep_sentence": sweep_sentence,
        "offers_for": partial(chaos_offers, outcome, folder),
        "activity_in": partial(_activity, outcome.files),
        "beyond_findings": _beyond_findings(outcome.result),
        "offending_in": _offending,
        "kind_of_moment": kind_of_moment,
        "cycle_of": _cycle,
        "draw_story": draw_story,
        "draw_plots": draw_plots,
        "draw_costs": draw_costs,
        "draw_jobs": draw_jobs,
        "draw_sweep": draw_sweep,
        "sample": sample,
        "lateness": lateness,
        "coverage": coverage,
        "stack": stack,
    }


def _beyond_findings(result: ChaosResult) -> Evidence:
    """The result's own evidence, less what its findings show."""
    if not result.findings:
        return result.evidence
    resharding = result.evidence.resharding
    is_shown = any(finding.evidence.resharding == resharding for finding in result.findings)
    return Evidence(resharding=None if is_shown else resharding)


def _activity(files: Mapping[str, bytes], history: str, evidence: Evidence) -> Activity | str:
    """What there is to plot, or else why there is nothing."""
    if history not in files:
        return f"{history} is missing"
    try:
        return read_activity(files[history], evidence) or "the history has no operation"
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        return f"{history} is damaged: {error}"


def _offending(finding: ChaosFinding) -> set[int]:
    return {each.index for each in finding.witness.operations} if finding.witness else set()


def _cycle(finding: ChaosFinding) -> CycleGraph | None:
    told = {
        moment.operation: f"{lane_name(moment.lane)}, line {number}"
        for number, moment in enumerate(finding.timeline.moments, 1)
    }

    def heading(operation: WitnessOperation) -> str:
        return told.get(operation.index, f"#{operation.index}, earlier")

    return draw_cycle(finding.witness, heading) if finding.witness else None


def _story(result: ChaosResult, finding: ChaosFinding, folder: Path | None) -> Iterator[Line]:
    timeline = finding.timeline
    if timeline.moments_left_out:
        yield Line(f"({counted(timeline.moments_left_out, 'earlier moment')} left out)", "faint")
    for number, moment in enumerate(timeline.moments, 1):
        yield Line(f"{number:2}. {moment.sentence}")
    yield Line(f"{finding.anomaly}: {' '.join(finding.explanation)}", "strong")
    if result.why_it_breaks and result.expects(finding.anomaly):
        yield Line(f"Why: {result.why_it_breaks}")
    if finding.timing_dependent:
        yield Line(TIMING_DEPENDENT)
    yield from evidence_lines(finding.evidence, finding.timeline)
    if folder is not None:
        yield Line(replay_command(folder, finding.story, *result.world_options), "faint")
