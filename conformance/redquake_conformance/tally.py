"""What a search sent, and how it went."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Tally:
    sent: Counter[str] = field(default_factory=Counter)
    succeeded: Counter[str] = field(default_factory=Counter)
    unsent_options: dict[str, set[bytes]] = field(default_factory=dict)  # of those we look for
    documented: dict[str, str] = field(default_factory=dict)  # drawn from docs, with their groups
    read_backs: int = 0
    by_check: Counter[str] = field(default_factory=Counter)  # how much each has compared
    concurrent_operations: int = 0
    cases_planned: int = 0  # of the systematic pass
    cases_tried: int = 0
    cases_compared: int = 0
    replica_reads: int = 0
    events: int = 0
    invalidations: int = 0
    wording: dict[str, str] = field(default_factory=dict)  # by Redis's words
    set_aside: Counter[str] = field(default_factory=Counter)  # runs, by the target's excuse
    outgrown_runs: int = 0  # cut short, as the target had no room for their next step
    disturbed_runs: int = 0  # by somebody else's resharding
    slot_moves: int = 0
    slot_move_steps: Counter[str] = field(default_factory=Counter)
    redirects: Counter[str] = field(default_factory=Counter)
    refused_across_shards: int = 0

    @property
    def compared(self) -> int:
        return self.sent.total() + self.read_backs

    def add(self, other: "Tally") -> None:
        """Take in another job's counts."""
        for name, count in vars(other).items():
            if isinstance(count, int | Counter):
                setattr(self, name, getattr(self, name) + count)
        self.wording = other.wording | self.wording
        for name, unsent in other.unsent_options.items():
            self.unsent_options[name] &= unsent
