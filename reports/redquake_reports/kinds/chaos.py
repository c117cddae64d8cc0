"""How a chaos result is shown."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from redquake_core.chaos import ANY_ANOMALY, ChaosFinding, ChaosResult
from redquake_core.text import counted
from redquake_core.verdict import EXIT_FINDING, Outcome
from redquake_reports.parts import Case, Line, replay_command
from redquake_reports.timeline import lay_out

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


def lines(result: ChaosResult, folder: Path | None) -> Iterable[Line]:
    if result.faults_left_out:
        yield Line(f"Left out, as {result.world} cannot: {', '.join(result.faults_left_out)}")
    yield from map(Line, result.notes)
    for finding in result.findings:
        yield from _story(result, finding, folder)


def cases(result: ChaosResult, folder: Path) -> Iterable[Case]:
    for finding in result.findings:
        unexpected = result.exit_code == EXIT_FINDING
        yield Case(
            f"{result.name}: {finding.anomaly}",
            "failure" if unexpected else "passed",
            " ".join(finding.explanation),
            tuple(line.text for line in _story(result, finding, folder)),
        )


def page_context(outcome: Outcome[ChaosResult]) -> Mapping[str, object]:
    return {"lay_out": lay_out, "timing_dependent": TIMING_DEPENDENT}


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
    if folder is not None:
        yield Line(replay_command(folder, finding.story), "faint")
