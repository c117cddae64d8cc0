"""What clients do: in the stories that list the points, and while and after a fault strikes.

It knows a workload's operations only by name, and in the order given.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from random import Random
from typing import Literal

from msgspec.structs import replace

from redquake_chaos.execute.move_methods import usable_methods
from redquake_chaos.execute.schedule import Timed, open_burst
from redquake_chaos.execute.setup import Setup
from redquake_chaos.explore.sweep.points import Point
from redquake_core.chaos import Settings
from redquake_core.steps import Burst, Fault, LastingFault, Operation, Reshard, client_name

# What clients do around a fault. Each pattern can hide what another shows, as a later write can
# mend what a crash left half done.
#   rounds     every client does every operation: early in the fault, just before its end, and after
#   repeats    the same, but during the fault only the operation that it struck
#   late       rounds without the early one, so that leases run out undisturbed
#   meanwhile  the others start the struck operation at that very moment
#   random     a burst of random operations
#   unchanged  the story that listed the point goes on
#   nothing    no more operations
LoadPattern = Literal["rounds", "repeats", "late", "meanwhile", "random", "unchanged", "nothing"]

_LONGEST_LEASE_MS = 120_000  # or stories would pass the limit of an hour
_TURNS_A_LEASE = 40
_FEW_OPERATIONS = 6
_OPERATIONS_A_ROUND = 4
_RANDOM_OPERATIONS = 24
_STAGE_MS = 30
_MOVES = 4
_MOVE_MS = 5 * _STAGE_MS
_OPERATIONS_A_STAGE = 4


class Load:
    def __init__(self, setup: Setup, settings: Settings, random: Random) -> None:
        self._scenario = scenario = setup.scenario
        self._world = setup.world
        self._random = random
        self._clients = settings.clients
        self._menu = scenario.workload.operations
        self._operations = list(dict.fromkeys(self._menu))
        self._lease_ms = min(scenario.lease_ms or settings.lease_ms, _LONGEST_LEASE_MS)
        self._turn_ms = max(self._lease_ms // _TURNS_A_LEASE, 1)

    @property
    def may_renew(self) -> bool:
        """Whether the code has a lease of its own, on something that clients take and give up."""
        return self._scenario.lease_ms is not None and len(self._operations) > 1

    def in_turns(self) -> list[Timed]:
        """Two clients take turns at each operation. Any others are yet to connect.

        The second round has another order, as a client skips what it cannot do just then, such as
        to extend a lock that it has released.
        """
        first, *rest = self._operations
        rounds = [((0, 1), [first, *rest]), ((1, 0), [first, *reversed(rest)])]
        is_few = len(self._operations) <= _FEW_OPERATIONS
        turns = [
            Operation(client=client % self._clients, do=do)
            for clients, operations in (rounds if is_few else [((0,), self._operations)])
            for do in operations
            for client in clients
        ]
        gap_ms = self._turn_ms if is_few else max(self._turn_ms // 4, 1)
        return [(turn * gap_ms, step) for turn, step in enumerate(turns, 1)]

    def all_at_once(self) -> list[Timed]:
        """Every client starts the same operation at the same instant."""
        return [
            (turn * self._turn_ms, Operation(client=client, do=do))
            for turn, do in enumerate(self._some_operations(None) * 3, 1)
            for client in range(self._clients)
        ]

    def over_leases(self) -> list[Timed]:
        """Slowly enough for leases to run out, and for timers to fire.

        Where a lease may be renewed, a client first keeps what it took for longer than that.
        """
        if not self.may_renew:
            return self._at_random(1, self._lease_ms * 2, _RANDOM_OPERATIONS)
        past_ms, first = self._lease_ms * 3 // 2, self._operations[0]
        return [
            (1, Operation(client=0, do=first)),
            (past_ms, Operation(client=1 % self._clients, do=first)),
            *self._at_random(past_ms + self._turn_ms, self._lease_ms * 2, _RANDOM_OPERATIONS),
        ]

    def reshards(self) -> Iterator[list[Timed]]:
        """Each change that is allowed, after each operation has been done, and under load."""
        if (policy := self._scenario.reshard_policy) is None:
            return
        first = self.in_turns()
        at_ms = first[-1][0] + self._turn_ms
        for change, method in product(policy.changes, usable_methods(self._scenario, self._world)):
            step = Reshard(change=change, stage_ms=_STAGE_MS)
            steps = [step]
            if change == "move-slots":  # and on, or back again
                steps = [Reshard(change=change, keys=policy.keys[:1], stage_ms=_STAGE_MS)] * _MOVES
            elif change == "rebalance" and "add-shard" in policy.changes:
                steps = [Reshard(change="move-slots", keys=policy.keys, width=2000), step]
            if any(each.change not in policy.changes for each in steps):
                steps = [step]
            lasts_ms = _MOVES * _MOVE_MS
            load = self._at_random(at_ms, lasts_ms, lasts_ms // _STAGE_MS * _OPERATIONS_A_STAGE)
            yield [*first, *((at_ms, replace(each, method=method)) for each in steps), *load]

    def beside(
        self, fault: Fault, point: Point, pattern: LoadPattern, before: Sequence[Timed]
    ) -> list[Timed]:
        """The steps `before` as far as the point, and then what is to go on from there."""
        start_ms = point.at_ms
        end_ms = start_ms + (fault.duration_ms if isinstance(fault, LastingFault) else 0)
        kept = [
            (at_ms, step)
            for at_ms, step in before
            if at_ms <= start_ms or pattern == "unchanged" or not isinstance(step, Operation)
        ]
        if pattern == "nothing":
            return kept
        if pattern == "random":
            lasts_ms = end_ms - start_ms + self._lease_ms // 2
            return kept + self._at_random(start_ms + 1, lasts_ms, _RANDOM_OPERATIONS)
        clients = list(range(self._clients))
        struck = [each for each in clients if client_name(each) in fault.hosts]
        clients.sort(key=lambda each: client_name(each) != point.site.sender)
        operations = self._some_operations(point.operation)
        if pattern == "meanwhile":
            others = enumerate(clients[1:], max(start_ms - 1, 0))  # one may have to connect first
            do = point.operation or operations[0]
            kept += [(at_ms, Operation(client=each, do=do)) for at_ms, each in others]
            return kept + self._round(end_ms + self._turn_ms, operations, clients)
        if pattern == "unchanged":
            return kept + self._round(max(end_ms, kept[-1][0]) + 1, operations, clients)
        # The last round before the end mirrors the first after it, so one operation spans the end.
        during = [point.operation or operations[0]] if pattern == "repeats" else operations[::-1]
        after = during + operations if pattern == "repeats" else operations
        others_first = [each for each in reversed(clients) if each not in struck] + struck
        margin_ms = 2 * self._turn_ms
        if pattern != "late" and end_ms - start_ms > 2 * margin_ms:
            # One client stays away at first, since a newcomer may find another node.
            early = clients[:-1] if len(clients) > 2 else clients
            kept += self._round(start_ms + self._turn_ms, during, early)
        if end_ms > start_ms:
            kept += self._round(max(end_ms - margin_ms, start_ms + 1), during, clients)
        kept += self._round(end_ms + self._turn_ms // 2 + 1, after, others_first)
        kept += self._round(end_ms + self._lease_ms // 2, operations, clients)
        if pattern == "rounds" and end_ms == start_ms:  # what a crash left behind has run out
            kept += self._round(end_ms + self._lease_ms * 5 // 4, operations, others_first)
        return kept

    def _some_operations(self, first_choice: str | None) -> list[str]:
        if len(self._operations) <= _OPERATIONS_A_ROUND:
            return self._operations
        chosen = {first_choice} if first_choice else set()
        while len(chosen) < _OPERATIONS_A_ROUND:
            chosen.add(self._random.choice(self._menu))
        return [do for do in self._operations if do in chosen]

    def _round(self, at_ms: int, operations: Sequence[str], clients: Sequence[int]) -> list[Timed]:
        steps = [Operation(client=client, do=do) for do in operations for client in clients]
        return [(at_ms + turn * self._turn_ms // len(steps), s) for turn, s in enumerate(steps)]

    def _at_random(self, at_ms: int, lasts_ms: int, count: int) -> list[Timed]:
        burst = Burst(seed=self._random.getrandbits(32), count=count, spacing_ms=lasts_ms // count)
        return list(open_burst(at_ms, burst, self._clients, self._menu))
