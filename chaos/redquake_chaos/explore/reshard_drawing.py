"""What is drawn beside a `reshard` step. A move is soon over, so little would meet it by chance."""

from collections.abc import Sequence
from dataclasses import replace as replace_field

from msgspec.structs import replace

from redquake_chaos.explore.random_faults import FAULTS, FaultChooser
from redquake_core.steps import Burst, Delay, Reshard, Step

_MORE_MOVES = (0, 3, 7)
_OPERATIONS_IN_A_MOVE = 15
_FAULTS_IN_A_MOVE = (0, 1, 2)
_ON_ONE_COMMAND = frozenset({"delay", "drop-reply"})
_DELAYS_IN_STAGES = range(1, 13)
_SHORTEST_STAGE_MS = 3  # what its own commands take


def company_for(reshard: Reshard, choose: FaultChooser, faults: Sequence[str]) -> list[Step]:
    """Load on every stage, more moves of the same slots, and `faults` that are aimed at those."""
    pick, targets = choose.pick, choose.targets
    stage_ms = reshard.stage_ms + _SHORTEST_STAGE_MS
    more = [replace(reshard, gap_ms=0, shard=None)] * (pick(_MORE_MOVES) if reshard.keys else 0)
    moves = 1 + len(more)
    load = Burst(seed=0, count=_OPERATIONS_IN_A_MOVE * moves, spacing_ms=stage_ms // 3)
    kinds = [fault for fault in faults if fault != reshard.kind]
    aimed = replace_field(choose, targets=pick((targets.in_a_move or targets, targets)))

    def fault() -> Step:
        step = FAULTS[pick(kinds)](aimed)
        if isinstance(step, Delay):  # so that what it holds up arrives at another stage
            duration_ms = aimed.duration_ms([stage_ms * stages for stages in _DELAYS_IN_STAGES])
            return replace(step, duration_ms=duration_ms)
        return step

    count = pick(_FAULTS_IN_A_MOVE) if kinds else 0
    if _ON_ONE_COMMAND.issuperset(kinds):  # many of any other kind would leave nothing running
        count *= moves
    return [load, *more, *(fault() for _ in range(count))]
