"""Looks for an order of a round's operations in which the engine gives every reply.

1. A client's operations keep their order, and one that was answered before another was sent comes
   first. The reads of the final state are operations like any other.
2. A read that fits is taken at once: it changes nothing, so no order is lost. A read of inexact
   scores would change them, so a round that stores any is not judged.
3. A command that blocks is taken when it begins to wait, and ends when the engine wakes it. One
   that got no reply must still wait at the end.
4. The engine's clock stands still, so a round in which anything could expire is not judged. Nor is
   one that some order leaves unspecified, or that outlasts the budget.
5. Any error matches any other, and the types of replies are ignored: other checks compare those.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from redquake_conformance.execute.bursts import Call, History
from redquake_conformance.execute.session import note_stand_in
from redquake_conformance.oracle.difference import NotJudged
from redquake_conformance.oracle.engine.judge import Judge
from redquake_conformance.oracle.engine.model import Model, Prediction
from redquake_conformance.story.rounds import only_reads
from redquake_conformance.story.steps import filled_in
from redquake_conformance.tally import Tally
from redquake_conformance.target.target import Target
from redquake_reference.engine import Wait
from redquake_reference.redirects import ROUTING_CODES
from redquake_reference.wire import Error, Reply

MAX_TRIED_OPERATIONS = 3000
_CLOCK_MARGIN_MS = 5

_Progress = tuple[int, ...]  # how many calls of each client have ended


class Misfit(NamedTuple):
    """Where the order that got furthest fails."""

    call: Call
    expected: Reply | Wait


def misfit_in(history: History, target: Target) -> Misfit | None:
    """None if some order fits. Raises NotJudged."""
    if _OrderSearch(history, target).fits_in_likeliest_order():
        return None
    return _OrderSearch(history, target).run()


class _OrderSearch:
    def __init__(self, history: History, target: Target) -> None:
        self._history, self._target = history, target
        took_ms = history.ended_ms - history.began_ms
        self._slack_ms = 2 * took_ms + int(target.clock.round_trip_ms) + _CLOCK_MARGIN_MS
        by_client = defaultdict(list)
        for call in (*history.burst, *history.read_back):
            by_client[call.client].append(call)
        self._queues = list(by_client.values())
        self._first = Model(target.address.database, target.profile)
        for call in (*history.setup, *history.burst, *history.read_back):
            self._first.client(call.client)
        self._judge = Judge(self._first, Tally(), history.prefix, target)
        self._stand_ins: dict[bytes, bytes] = {}
        self._dead_ends: defaultdict[_Progress, set[Hashable]] = defaultdict(set)
        self._tries_left = MAX_TRIED_OPERATIONS + len(history.setup)
        self._misfit: Misfit | None = None
        self._last_expected: Reply | Wait = None
        self._furthest = -1

    def fits_in_likeliest_order(self) -> bool:
        """Most rounds do. As this never goes back, it needs no copy of the model."""
        model, ended = self._first, [0] * len(self._queues)
        if not self._set_up():
            return False
        while not self._ends_with_reads(model, ended):
            writes = self._ready_writes(model, ended)
            if not (writes and self._take_a_write(model, ended, *writes[0])):
                return False
        return True

    def run(self) -> Misfit | None:
        if self._set_up() and self._can_finish(self._first, [0] * len(self._queues)):
            return None
        if self._misfit is None:
            raise NotJudged
        return self._misfit

    def _set_up(self) -> bool:
        for call in self._history.setup:
            if not self._take(self._first, call, 0):
                return False
            assert not isinstance(self._last_expected, Wait)
            note_stand_in(self._stand_ins, call.commands[0], self._last_expected)
        return True

    def _can_finish(self, model: Model, ended: list[int]) -> bool:
        if self._ends_with_reads(model, ended):
            return True
        dead_ends = self._dead_ends[tuple(ended)]
        if dead_ends and model.digest() in dead_ends:
            return False
        for queue, call in self._ready_writes(model, ended):
            twin, after = model.copy(), list(ended)
            if self._take_a_write(twin, after, queue, call) and self._can_finish(twin, after):
                return True
        for _, call in self._heads(ended):
            if call.replies and (wait := model.client(call.client).wait):
                self._note_misfit(call, wait, sum(ended))
        dead_ends.add(model.digest())
        return False

    def _heads(self, ended: list[int]) -> Iterator[tuple[int, Call]]:
        for queue, calls in enumerate(self._queues):
            if ended[queue] < len(calls):
                yield queue, calls[ended[queue]]

    def _ready(self, model: Model, ended: list[int]) -> list[tuple[int, Call]]:
        """Those that may come next, the likeliest first."""
        heads = sorted(self._heads(ended), key=lambda head: head[1].replied_ns)
        first_reply_ns = heads[0][1].replied_ns if heads else math.inf
        return [
            (queue, call)
            for queue, call in heads
            if call.sent_ns <= first_reply_ns and model.client(call.client).wait is None
        ]

    def _ready_writes(self, model: Model, ended: list[int]) -> list[tuple[int, Call]]:
        return [head for head in self._ready(model, ended) if not only_reads(head[1].commands[0])]

    def _ends_with_reads(self, model: Model, ended: list[int]) -> bool:
        """Takes the reads that fit. Whether that leaves only calls that rightly still wait."""
        while self._take_a_read(model, ended):
            pass
        heads = self._heads(ended)
        return all(model.client(call.client).wait and not call.replies for _, call in heads)

    def _take_a_write(self, model: Model, ended: list[int], queue: int, call: Call) -> bool:
        if not self._take(model, call, sum(ended)):
            return False
        ended[queue] += model.client(call.client).wait is None
        return self._wake(model, ended)

    def _take_a_read(self, model: Model, ended: list[int]) -> bool:
        for queue, call in self._ready(model, ended):
            if only_reads(call.commands[0]) and self._take(model, call, sum(ended)):
                ended[queue] += 1
                return True
        return False

    def _take(self, model: Model, call: Call, depth: int) -> bool:
        """Whether the engine now gives the call's replies, or begins to wait."""
        self._tries_left -= 1
        if self._tries_left < 0:
            raise NotJudged
        now_ms = self._history.began_ms
        horizon_ms = self._history.ended_ms + self._slack_ms
        for at, command in enumerate(call.commands):
            seen = call.replies[at] if at < len(call.replies) else None
            sent = filled_in(command, self._stand_ins)
            prediction = model.predict(call.client, sent, now_ms, self._slack_ms, seen)
            self._last_expected = expected = prediction.reply
            may_change = not only_reads(command) and (
                model.has_inexact_scores or any(ms <= horizon_ms for ms in model.deadlines_ms)
            )
            if prediction.lost_track or may_change:
                raise NotJudged
            if isinstance(expected, Wait):
                if prediction.free_parts or 0 < expected.timeout_ms <= horizon_ms - now_ms:
                    raise NotJudged
                self._is_same(None, seen)  # raises if the reply is an excuse
                return True
            if at >= len(call.replies) or not self._fits(prediction, seen, len(call.commands) > 1):
                self._note_misfit(call, expected, depth)
                return False
        return True

    def _wake(self, model: Model, ended: list[int]) -> bool:
        """Whether each client that the engine has just woken got that reply."""
        for queue, call in list(self._heads(ended)):
            for expected in model.deliveries.pop(call.client, ()):
                if not (call.replies and self._is_same(expected, call.replies[0])):
                    self._note_misfit(call, expected, sum(ended))
                    return False
                ended[queue] += 1
        return True

    def _fits(self, prediction: Prediction, seen: Reply, in_transaction: bool) -> bool:
        expected, free = prediction.reply, prediction.free_parts
        assert not isinstance(expected, Wait)
        if None in free:
            return True
        if in_transaction and isinstance(expected, list) and isinstance(seen, list):
            return len(expected) == len(seen) and all(
                at in free or self._is_same(part, seen[at]) for at, part in enumerate(expected)
            )
        return self._is_same(expected, seen)

    def _is_same(self, expected: Reply, seen: Reply) -> bool:
        mismatch = self._judge.compare(0, expected, seen)
        if mismatch is None or mismatch.severity == "type":
            return True
        if not isinstance(seen, Error):
            return False
        target = self._target
        if seen.code in ROUTING_CODES or (target.is_sharded and target.sharding.is_refusal(seen)):
            raise NotJudged
        return isinstance(expected, Error)

    def _note_misfit(self, call: Call, expected: Reply | Wait, depth: int) -> None:
        if depth > self._furthest:
            self._furthest, self._misfit = depth, Misfit(call, expected)
