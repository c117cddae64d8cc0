"""Stories of earlier findings, run before a search so that it need not find them again."""

from collections.abc import Iterable

from redquake_conformance.oracle.difference import NotJudged
from redquake_conformance.oracle.lockstep.run import ReadBack
from redquake_conformance.story.steps import from_records
from redquake_conformance.triage.arbiter import check_sendable
from redquake_conformance.triage.reproducer import PATIENT, TRIES_ON_NEW_KEYS, Trial
from redquake_conformance.triage.triage import Triage
from redquake_core.conformance import CommandStep


def run_first(stories: Iterable[list[CommandStep]], triage: Triage) -> None:
    """What they show is a candidate like any other. They may come from another target."""
    reproducer = triage.reproducer
    for steps in map(from_records, stories):
        try:
            check_sendable(steps, reproducer.target)
        except NotJudged:
            continue
        tries = TRIES_ON_NEW_KEYS if reproducer.target.is_sharded else 2
        read_backs = (ReadBack.NONE if attempt % 2 else ReadBack.ALL for attempt in range(tries))
        runs = (
            reproducer.run(steps, Trial(each, PATIENT, expects_crash=True)) for each in read_backs
        )
        for candidate in next(filter(None, runs), []):
            triage.consider(candidate)
