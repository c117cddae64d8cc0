"""Holds a search's cases against the differences that the user already knows."""

from collections.abc import Sequence

from redquake_conformance.playing.difference import CRASH
from redquake_conformance.playing.run import ReadBack
from redquake_conformance.safety import refusal
from redquake_conformance.steps import Step, from_records, name_of
from redquake_conformance.triage.causes import ANY_COMMAND, Case, Cause
from redquake_conformance.triage.known import KnownDifference
from redquake_conformance.triage.lab import PATIENT, TRIES_ON_NEW_KEYS, Trial
from redquake_conformance.triage.triage import Triage


class Acceptance:
    def __init__(self, known: Sequence[KnownDifference]) -> None:
        self._known = known
        self._gone: list[str] = []

    def accepts(self, case: Case) -> bool:
        return any(case.cause.is_listed_as(entry.cause) for entry in self._known)

    def fixed(self, cases: Sequence[Case]) -> list[str]:
        """Those whose own story passes, and that the search has not met in another."""
        return [text for text in self._gone if not any(c.cause.is_listed_as(text) for c in cases)]

    def retry(self, triage: Triage) -> None:
        """Play each one's story, which also spares the search from shrinking it again."""
        target = triage.lab.target
        for entry in self._known:
            steps = from_records(entry.steps or [])
            if entry.cause.endswith(CRASH.detail) and target.process is None:
                for step in steps[-1:]:
                    target.left_out[name_of(step.command)] = "they are known to crash the server"
            elif (
                steps
                and all(
                    target.can_send(name_of(step.command)) and not refusal(step.command, target)
                    for step in steps
                )
                and not any(_shows(entry, steps, triage) for _ in range(TRIES_ON_NEW_KEYS))
            ):
                self._gone.append(entry.cause)


def _shows(entry: KnownDifference, steps: list[Step], triage: Triage) -> bool:
    crashes = entry.cause.endswith(CRASH.detail)
    patience = PATIENT._replace(reply_s=triage.lab.hasty.reply_s * 4)
    for read_back in (ReadBack.ALL, ReadBack.NONE):
        for found in triage.lab.play(steps, Trial(read_back, patience, expects_crash=crashes)):
            cause = Cause.of(found)
            if cause.is_listed_as(entry.cause):
                triage.record(found, cause=cause.family if entry.cause[0] == ANY_COMMAND else cause)
                return True
    return False
