"""What a search sent, and how it went."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Tally:
    sent: Counter[str] = field(default_factory=Counter)
    succeeded: Counter[str] = field(default_factory=Counter)
    unsent_options: dict[str, set[bytes]] = field(default_factory=dict)  # of those we look for
    read_backs: int = 0
    concurrent_operations: int = 0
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
