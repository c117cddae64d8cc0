"""A story's steps on one clock, with bursts opened into the operations that they stand for."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from operator import itemgetter
from random import Random

from msgspec.structs import replace

from redquake_core.steps import Await, Burst, Fault, Operation, Reshard, Step

Opened = Operation | Await | Fault | Reshard
Timed = tuple[int, Step]  # milliseconds since the story began; the step's own gap is ignored


def timed(steps: Sequence[Step]) -> list[Timed]:
    return list(zip(accumulate(step.gap_ms for step in steps), steps, strict=True))


def with_gaps(steps: Iterable[Timed]) -> tuple[Step, ...]:
    """The reverse of `timed`."""
    gapped = []
    before_ms = 0
    for at_ms, step in sorted(steps, key=itemgetter(0)):
        gapped.append(replace(step, gap_ms=at_ms - before_ms))
        before_ms = at_ms
    return tuple(gapped)


def open_burst(
    at_ms: int, burst: Burst, clients: int, operations: Sequence[str]
) -> Iterator[tuple[int, Operation]]:
    """Saved stories depend on this, so it uses only `random()`, which Python keeps the same."""
    random = Random(burst.seed).random
    menu = [Operation(client=client, do=do) for client in range(clients) for do in operations]
    for _ in range(burst.count):
        yield at_ms, menu[int(random() * len(menu))]
        at_ms += int(random() * (2 * burst.spacing_ms + 1))


def schedule(
    steps: Sequence[Step], clients: int, operations: Sequence[str]
) -> list[tuple[int, Opened]]:
    """A burst runs on alongside the steps that follow it."""
    opened: list[tuple[int, Opened]] = []
    for at_ms, step in timed(steps):
        if isinstance(step, Burst):
            opened += open_burst(at_ms, step, clients, operations)
        else:
            opened.append((at_ms, step))
    return sorted(opened, key=itemgetter(0))
