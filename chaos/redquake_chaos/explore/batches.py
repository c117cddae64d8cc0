"""The unit of a search's work. What a batch finds depends on the seed and its number alone."""

from collections import Counter
from dataclasses import dataclass, field

from redquake_chaos.execute.determinism import check_it_repeats
from redquake_chaos.execute.setup import Setup
from redquake_chaos.explore.random_stories import draw_stories
from redquake_chaos.recording import Recording
from redquake_chaos.results.sample import Sample, effort_of
from redquake_checkers.judgement import Judgement
from redquake_core.chaos import ChaosStory

_STORIES_A_REPEAT = 10


@dataclass
class Tally:
    """How hard a claim was tried."""

    stories: int = 0
    stories_judged: int = 0
    operations: int = 0
    succeeded: Counter[str] = field(default_factory=Counter)
    faults: Counter[str] = field(default_factory=Counter)
    elections: int = 0
    keys_moved: int = 0  # under load
    unknown_because: str | None = None
    target: str = ""  # what the real nodes said they were
    notes: list[str] = field(default_factory=list)

    @property
    def progress(self) -> str:
        return f"{self.stories:,} stories, {self.faults.total():,} faults"

    def count(self, recording: Recording, judgement: Judgement) -> None:
        self.stories += 1
        self.stories_judged += judgement.verdict != "unknown"
        self.operations += sum(event.type == "invoke" for event in recording.history)
        self.succeeded.update(event.f for event in recording.history if event.type == "ok")
        self.faults.update(recording.faults)
        self.elections += len(recording.later_elections)
        self.keys_moved += recording.keys_moved_under_load
        self.unknown_because = self.unknown_because or judgement.reason
        self.target = self.target or recording.target

    def add(self, other: "Tally") -> None:
        self.stories += other.stories
        self.stories_judged += other.stories_judged
        self.operations += other.operations
        self.succeeded += other.succeeded
        self.faults += other.faults
        self.elections += other.elections
        self.keys_moved += other.keys_moved
        self.unknown_because = self.unknown_because or other.unknown_because


@dataclass
class Batch:
    tally: Tally = field(default_factory=Tally)
    failures: list[tuple[str, ChaosStory]] = field(default_factory=list)  # with their anomalies
    sample: Sample | None = None  # the busiest story that held

    def count(
        self, setup: Setup, story: ChaosStory, recording: Recording, judgement: Judgement
    ) -> None:
        self.tally.count(recording, judgement)
        held = judgement.verdict == "valid"
        if held and (self.sample is None or effort_of(recording) > self.sample.effort):
            self.sample = Sample.of(setup, story, recording)


def batch_stories(setup: Setup) -> int:
    """So many that a batch takes under a second."""
    return 10 if setup.is_costly else 50


def run_batch(setup: Setup, seed: int, number: int, stories: int) -> Batch:
    """Play the first `stories` of the batch."""
    batch = Batch()
    name = setup.scenario.name.rpartition("/")[2]  # whichever folder a user's file is seen from
    drawn = draw_stories(setup, f"{seed} {name} {number}", batch_stories(setup))
    for position, story in enumerate(drawn[:stories]):
        recording = setup.record(story)
        judgement = setup.judge(recording)
        if position % _STORIES_A_REPEAT == 0 or judgement.findings:
            check_it_repeats(setup, story, recording)
        batch.count(setup, story, recording, judgement)
        batch.failures += [(anomaly, story) for anomaly in setup.anomalies(judgement)]
    return batch
