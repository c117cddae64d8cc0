"""Counts the stories, operations and faults of a search."""

from collections import Counter
from dataclasses import dataclass, field

from redquake_chaos.execute.setup import Run
from redquake_core.text import counted


@dataclass
class Tally:
    stories: int = 0
    stories_judged: int = 0
    operations: int = 0
    commands: int = 0  # that reached a node
    succeeded: Counter[str] = field(default_factory=Counter)
    faults: Counter[str] = field(default_factory=Counter)
    elections: int = 0
    keys_moved: int = 0  # under load
    unknown_because: str | None = None
    open_doubt: str | None = None  # about one story, which no other story can clear
    target: str = ""  # what the real nodes said they were
    busiest: Run | None = None  # of those that held, for the report to show
    kinds_read: set[str] = field(default_factory=set)  # of records, by an invariant
    kinds_recorded: set[str] = field(default_factory=set)
    _most_effort: tuple[int, int] = (-1, -1)

    @property
    def progress(self) -> str:
        return (
            f"{counted(self.stories, 'story', 'stories')}, {counted(self.faults.total(), 'fault')}"
        )

    @property
    def unrecorded(self) -> str | None:
        """A misspelt kind reads as empty, which would make any verdict meaningless."""
        if not (missing := sorted(self.kinds_read - self.kinds_recorded)):
            return None
        recorded = ", ".join(map(repr, sorted(self.kinds_recorded))) or "nothing"
        return (
            f"the invariant read records[{missing[0]!r}], a kind that no story recorded "
            f"(they recorded {recorded})"
        )

    @property
    def seems_misspelt(self) -> bool:
        """Or is it only a rare kind, in a few stories? Then all that was recorded was also read."""
        return bool(self.unrecorded) and not self.kinds_recorded < self.kinds_read

    def count(self, run: Run) -> None:
        recording, judgement = run.recording, run.judgement
        succeeded = [event.f for event in recording.history if event.type == "ok"]
        faults = recording.faults
        self.stories += 1
        self.stories_judged += judgement.verdict != "unknown"
        self.operations += sum(event.type == "invoke" for event in recording.history)
        self.commands += len(recording.commands)
        self.succeeded.update(succeeded)
        self.faults.update(faults)
        self.elections += len(recording.later_elections)
        self.keys_moved += recording.keys_moved_under_load
        self.unknown_because = self.unknown_because or judgement.reason
        self.target = self.target or recording.target
        self.kinds_read |= recording.kinds_read
        self.kinds_recorded |= recording.kinds_recorded
        effort = len(set(faults)), len(succeeded)
        if judgement.verdict == "valid" and effort > self._most_effort:
            self.busiest, self._most_effort = run, effort
