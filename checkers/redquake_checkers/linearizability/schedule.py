"""Lays steps out for the search: who is open at each return, and the crashed ones by kind."""

from bisect import insort
from collections import defaultdict
from collections.abc import Iterator
from operator import itemgetter

import msgspec

from redquake_checkers.limits import Limits
from redquake_checkers.linearizability.machine import Action, Effect, Step
from redquake_checkers.operations import NEVER


class Stop(msgspec.Struct, gc=False):
    """The moment before a step returns. Each open step has a bit, which is reused afterwards."""

    step: Step
    bit: int
    new_changes: int  # those invoked since the last stop
    new_owed: int  # and not optional
    new_reads: list[tuple[int, Action]]
    reads: tuple[tuple[int, Action], ...]  # all that are open
    changes: tuple[tuple[int, int, Action, Effect], ...]  # (ret, bit, ...), the most urgent first
    firm: int  # the open changes that an overwrite cannot hide
    hideable: int  # and those that it can

    def actions(self, bits: int) -> Iterator[Action]:
        yield from (action for bit, action in self.reads if bit & bits)
        yield from (action for _, bit, action, _ in self.changes if bit & bits)


class Crashed(msgspec.Struct, gc=False):
    """Crashed steps with one action. They are used in order, and own a run of bits."""

    action: Action
    effect: Effect
    calls: list[int]
    first_bit: int

    def next_bit(self, used: int, now: int) -> int:
        """The bit of the first one that is unused, if it was invoked by now; otherwise 0."""
        count = (used >> self.first_bit & (1 << len(self.calls)) - 1).bit_length()
        if count < len(self.calls) and self.calls[count] < now:
            return 1 << self.first_bit + count
        return 0


def lay_out_stops(steps: list[Step], limits: Limits) -> list[Stop]:
    """`steps` are in order of invocation."""
    live = [step for step in steps if step.ret != NEVER]
    stops = []
    bits: dict[int, int] = {}
    reads: dict[int, Action] = {}
    changes: list[tuple[int, int, Action, Effect]] = []
    taken = firm = hideable = invoked = 0
    for returning in limits.paced(sorted(live, key=lambda step: step.ret)):
        new_changes = new_owed = 0
        new_reads = []
        while invoked < len(live) and (step := live[invoked]).call <= returning.ret:
            invoked += 1
            bit = bits[step.ret] = ~taken & taken + 1
            taken |= bit
            if step.effect is Effect.READ:
                reads[bit] = step.action
                new_reads.append((bit, step.action))
                continue
            insort(changes, (step.ret, bit, step.action, step.effect), key=itemgetter(0))
            new_changes |= bit
            new_owed |= 0 if step.optional else bit
            if step.effect is Effect.CHANGE:
                firm |= bit
            else:
                hideable |= bit
        bit = bits.pop(returning.ret)
        still_open = tuple(reads.items()), tuple(changes), firm, hideable
        stops.append(Stop(returning, bit, new_changes, new_owed, new_reads, *still_open))
        taken, firm, hideable = taken & ~bit, firm & ~bit, hideable & ~bit
        if returning.effect is Effect.READ:
            del reads[bit]
        else:
            del changes[0]
    return stops


def group_crashed(steps: list[Step]) -> list[Crashed]:
    calls: defaultdict[tuple[Action, Effect], list[int]] = defaultdict(list)
    for step in steps:
        if step.ret == NEVER and step.effect is not Effect.READ:
            calls[step.action, step.effect].append(step.call)
    groups = []
    first_bit = 0
    for (action, effect), times in calls.items():
        groups.append(Crashed(action, effect, times, first_bit))
        first_bit += len(times)
    return groups
