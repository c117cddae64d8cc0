"""What the search needs to know of a history, whether of registers or of lists."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from redquake_checkers.operations import Operation

INITIAL = -1  # stands for the writer of a key's initial value


@dataclass(slots=True)
class Accesses:
    """No two transactions may have found the same version of a key and then written that key."""

    transactions: list[Operation]
    found: list[dict[Hashable, int]]  # for each transaction and key: whose write it saw
    written: Sequence[Collection[Hashable]]
    witnesses: dict[Hashable, Operation] = field(default_factory=dict)  # each list's longest read

    def among(self, nodes: Iterable[int]) -> "Accesses":
        """Only these, without their reads from others. An anomaly here is one of the whole."""
        numbers = {node: number for number, node in enumerate(sorted(nodes))}
        writers = numbers | {INITIAL: INITIAL}
        return Accesses(
            [self.transactions[node] for node in numbers],
            [
                {key: writers[by] for key, by in self.found[node].items() if by in writers}
                for node in numbers
            ],
            [self.written[node] for node in numbers],
            self.witnesses,
        )
