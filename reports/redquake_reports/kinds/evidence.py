"""What is short enough for the terminal, of the evidence that a story left."""

from collections.abc import Iterator

from redquake_core.chaos import Evidence, Timeline
from redquake_reports.drawings.lateness import lateness_in_words
from redquake_reports.parts import Line

_TRACEBACK_LINES = 20
_LOG_LINES = 5


def evidence_lines(evidence: Evidence, timeline: Timeline | None = None) -> Iterator[Line]:
    if resharding := evidence.resharding:
        yield Line(
            f"Resharding {resharding.change}: {share(resharding.share_moved)} of the keys moved, "
            f"and {share(resharding.share_lost)} were lost."
        )
        for when, keys in (("before", resharding.keys_before), ("after", resharding.keys_after)):
            counts = ", ".join(f"{shard}: {count:,}" for shard, count in keys.items())
            yield Line(f"  keys {when:6}  {counts}", "faint")
    if evidence.messages:
        yield Line(lateness_in_words(evidence.messages))
    if evidence.traceback:
        yield from map(Line, evidence.traceback.splitlines()[-_TRACEBACK_LINES:])
    for moment in timeline.moments if timeline else ():
        if moment.kind == "culprit" and (log := evidence.logs.get(moment.lane)):
            yield Line(f"The end of {moment.lane}'s log:")
            yield from (Line(f"  {text}", "faint") for text in log.splitlines()[-_LOG_LINES:])


def share(fraction: float) -> str:
    """One lost key must not be rounded to none."""
    return "under 1%" if 0 < fraction < 0.01 else f"{fraction:.0%}"
