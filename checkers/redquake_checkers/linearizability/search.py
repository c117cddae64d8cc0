"""The search for a legal order, for any model.

It moves from return to return, and places steps only when a return forces it to. These rules
keep it small, and none of them loses an order:

1. A read is placed as soon as it is legal.
2. Of open steps with equal actions, only the one that returns first is tried. Crashed ones come
   after all others.
3. An overwrite hides every open step that is always legal: that step may have come just before.
   So it is no longer owed, though it may still be placed.
4. Hence an overwrite is placed early only if some open step could use its result, and nothing is
   placed early to reach a dead end.
5. A position is dropped if an earlier one had the same state, owed no more, had no fewer steps
   left to place, and had used no other crashed steps.

The furthest position goes first, but using a crashed step counts as a setback, so that they are
kept for when nothing nearby will do. So does a change that the model thinks will spoil things.
"""

from collections.abc import Iterable, Iterator
from heapq import heappop, heappush

from redquake_checkers.limits import Limits
from redquake_checkers.linearizability.machine import Action, Effect, Machine, State, Step
from redquake_checkers.linearizability.schedule import Stop, group_crashed, lay_out_stops
from redquake_checkers.operations import NEVER

# The stop, the state, then bits: the steps owed, the changes not yet placed, crashed steps used.
Position = tuple[int, State, int, int, int]

_SETBACK_STOPS_PER_OPEN_STEP = 2
_MOVES_BETWEEN_CHECKS = 64


class Stalled(Exception):
    """The search has made `patience` moves without getting any further."""


class Search:
    def __init__(
        self, machine: Machine, steps: list[Step], start: State, limits: Limits, *, reuse: bool
    ) -> None:
        """With `reuse`, a crashed step may take effect many times: then only failure is proof."""
        self._machine = machine
        self._step = machine.step
        self._limits = limits
        self._reuse = reuse
        self._stops = lay_out_stops(steps, limits)
        self._crashed = group_crashed(steps)
        self._first_crashed_use: dict[State, int] = {}
        self._seen: dict[tuple[int, State, int], list[tuple[int, int, int]]] = {}
        self._furthest = -1
        self._passed_over: dict[State, None] = {}  # at the furthest stop, by rule 4
        self._placed: set[Action] = set()
        self._order = 0
        self.moves = 0
        first = iter([self._advance(-1, start, 0, 0, 0)])
        # A heap of: rank, tie-break, setbacks so far, a state, and the moves from it still to try.
        self._agenda: list[tuple[int, int, int, State, Iterator[Position]]]
        self._agenda = [(0, 0, 0, start, first)]

    @property
    def obstacle(self) -> Step:
        """The first step whose return no order has got past."""
        return self._stops[self._furthest].step

    @property
    def has_failed(self) -> bool:
        return not self._agenda

    def run(self, patience: int) -> bool:
        """Whether there is a legal order. After `Stalled`, it can be run on."""
        agenda = self._agenda
        last_progress = self.moves
        while agenda:
            moves = self.moves = self.moves + 1
            if moves % _MOVES_BETWEEN_CHECKS == 0:
                self._limits.check()
                if moves - last_progress > patience:
                    raise Stalled
            _, _, setback, before, options = agenda[0]
            position = next(options, None)
            if position is None:
                heappop(agenda)
                continue
            at = position[0]
            if at == len(self._stops):
                return True
            if at > self._furthest:
                self._furthest, last_progress = at, moves
                self._passed_over.clear()
            if self._is_new(*position):
                self._plan(position, before, setback)
        return False

    def _plan(self, position: Position, before: State, setback: int) -> None:
        at, state, owed, _, _ = position
        stop = self._stops[at]
        penalty = _SETBACK_STOPS_PER_OPEN_STEP * (len(stop.reads) + len(stop.changes))
        if self._machine.spoils(before, state, stop.step.ret, stop.actions(owed)):
            setback += penalty
        self._order -= 1
        heappush(self._agenda, (setback - at, self._order, setback, state, self._moves(*position)))
        if self._crashed:
            setback += penalty
            options = self._crashed_moves(*position)
            heappush(self._agenda, (setback - at, self._order, setback, state, options))

    def states_met(self) -> list[State]:
        """After a failure: the states that the obstacle could have met."""
        step = self.obstacle
        since = step.call if step.effect is Effect.READ else step.ret
        states = [state for at, state, _ in self._seen if self._stops[at].step.ret >= since]
        return [
            state
            for state in dict.fromkeys([*states, *self._passed_over])
            if not self._step(state, step.action)
        ]

    def could_matter(self, step: Step) -> bool:
        """False for a crashed step that was never found to be legal."""
        return step.ret != NEVER or step.action in self._placed

    def _is_new(self, at: int, state: State, owed: int, left: int, used: int) -> bool:
        rivals = self._seen.setdefault((at, state, owed & self._stops[at].firm), [])
        for their_owed, their_left, their_used in rivals:
            if not (their_owed & ~owed or left & ~their_left or their_used & ~used):
                return False
        rivals.append((owed, left, used))
        return True

    def _advance(self, at: int, state: State, owed: int, left: int, used: int) -> Position:
        """Go on to the first stop whose step is not yet dealt with."""
        stops, step = self._stops, self._step
        while at < 0 or not (owed | left) & stops[at].bit:
            at += 1
            if at == len(stops):
                break
            stop = stops[at]
            owed |= stop.new_owed
            left |= stop.new_changes
            for bit, action in stop.new_reads:
                if not step(state, action):
                    owed |= bit
        return at, state, owed, left, used

    def _moves(self, at: int, state: State, owed: int, left: int, used: int) -> Iterator[Position]:
        stop = self._stops[at]
        if not owed & stop.bit:
            yield self._advance(at, state, owed, left & ~stop.bit, used)
        tried = set()
        for _, bit, action, effect in stop.changes:
            if not left & bit:
                continue
            twin = action, effect is Effect.OVERWRITE or not owed & bit
            if twin not in tried:
                tried.add(twin)
                after = owed & ~bit, left & ~bit, used
                yield from self._place(at, state, action, effect, *after, due=bit == stop.bit)

    def _crashed_moves(
        self, at: int, state: State, owed: int, left: int, used: int
    ) -> Iterator[Position]:
        stop = self._stops[at]
        live = {action for _, bit, action, _ in stop.changes if left & bit}
        for group in self._limits.paced(self._crashed):
            if group.action not in live and (bit := group.next_bit(used, stop.step.ret)):
                after = owed, left, used if self._reuse else used | bit
                yield from self._place(at, state, group.action, group.effect, *after, due=False)

    def _place(
        self,
        at: int,
        state: State,
        action: Action,
        effect: Effect,
        owed: int,
        left: int,
        used: int,
        *,
        due: bool,
    ) -> Iterable[Position]:
        stop, step = self._stops[at], self._step
        if effect is Effect.OVERWRITE:
            owed &= ~stop.hideable
        positions = []
        for after in step(state, action):
            self._placed.add(action)
            still_owed = owed
            for bit, read in stop.reads:
                if owed & bit and step(after, read):
                    still_owed ^= bit
            if due or still_owed != owed or self._is_worth_it(stop, after, effect, left):
                positions.append(self._advance(at, after, still_owed, left, used))
            elif at == self._furthest:
                self._passed_over[after] = None
        return positions

    def _is_worth_it(self, stop: Stop, state: State, effect: Effect, left: int) -> bool:
        """Rule 4, for a step that is not due and lets no read through."""
        if effect is Effect.CHANGE:
            return True
        if self._machine.is_dead_end(state):
            return False
        if effect is Effect.UPDATE:
            return True
        for _, bit, action, other in stop.changes:
            if left & bit and other is not Effect.OVERWRITE and self._step(state, action):
                return True
        if state not in self._first_crashed_use:
            users = (group for group in self._crashed if group.effect is not Effect.OVERWRITE)
            calls = (group.calls[0] for group in users if self._step(state, group.action))
            self._first_crashed_use[state] = min(calls, default=NEVER)
        return self._first_crashed_use[state] < stop.step.ret
