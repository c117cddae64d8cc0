"""One story that held, kept so that the report can show how hard a claim was tried."""

from dataclasses import dataclass

from redquake_chaos.execute.setup import Setup
from redquake_chaos.recording import Recording
from redquake_chaos.results.evidence import evidence_of
from redquake_core.chaos import ChaosResult, ChaosStory, Evidence
from redquake_core.history import encode_history
from redquake_core.story import encode_story
from redquake_core.verdict import attach

Effort = tuple[int, int]


def effort_of(recording: Recording) -> Effort:
    """The kinds of fault that struck, and then the operations that succeeded."""
    return len(set(recording.faults)), sum(event.type == "ok" for event in recording.history)


@dataclass(frozen=True)
class Sample:
    effort: Effort
    story: ChaosStory
    history: bytes
    evidence: Evidence

    @classmethod
    def of(cls, setup: Setup, story: ChaosStory, recording: Recording) -> "Sample":
        history = encode_history(recording.history)
        return cls(effort_of(recording), story, history, evidence_of(setup, recording))

    def add_to(self, result: ChaosResult, files: dict[str, bytes]) -> None:
        result.story = attach(files, "stories", f"{result.name}.json", encode_story(self.story))
        result.history = attach(files, "histories", f"{result.name}.jsonl", self.history)
        result.evidence = self.evidence
