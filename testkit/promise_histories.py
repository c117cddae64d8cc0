"""Long histories of queues, sales and rate limiters that keep their promise, or just fail to.

    python testkit/promise_histories.py MODEL --ops N [--flawed] > history.jsonl

Each is a run of operations that take effect `_STEP_NS` apart, and overlap their neighbours.
"""

import argparse
import heapq
import sys
from collections import deque
from collections.abc import Callable, Iterator
from itertools import count
from random import Random
from typing import Any, NamedTuple

from redquake_core.history import NS_PER_MS, Event, EventType, encode_history

BURST = 100
RATE = 8750  # a second, against 10,000 that ask

_STEP_NS = 100_000
_MAX_LATENCY_NS = 25 * _STEP_NS
_SHARE_CRASHED = 0.01
_DELAYS_MS = (10, 100, 1000)
_PERIOD_MS = 200


class _Effect(NamedTuple):
    f: str
    asked: Any
    type: EventType
    answer: Any


class Subject(NamedTuple):
    effects: Callable[[int, bool, Random], Iterator[_Effect]]
    terms: Callable[[int], str]  # the options of `redquake check`, for so many operations


def history(model: str, operations: int, flawed: bool) -> Iterator[Event]:
    random, indexes = Random(1), count()
    due: list[tuple[int, int, EventType, str, Any]] = []

    def until(now_ns: float) -> Iterator[Event]:
        while due and due[0][0] < now_ns:
            yield Event(next(indexes), *heapq.heappop(due))

    for process, effect in enumerate(SUBJECTS[model].effects(operations, flawed, random)):
        at_ns = _MAX_LATENCY_NS + process * _STEP_NS
        if effect.f in ("drain", "read"):  # once all the others are over
            at_ns += 2 * _MAX_LATENCY_NS
        before_ns, after_ns = (random.randrange(1, _MAX_LATENCY_NS) for _ in range(2))
        heapq.heappush(due, (at_ns - before_ns, process, "invoke", effect.f, effect.asked))
        heapq.heappush(due, (at_ns + after_ns, process, effect.type, effect.f, effect.answer))
        yield from until(process * _STEP_NS)
    yield from until(float("inf"))


def _success(random: Random) -> EventType:
    return "info" if random.random() < _SHARE_CRASHED else "ok"


def _queue(operations: int, flawed: bool, random: Random) -> Iterator[_Effect]:
    waiting: deque[int] = deque()
    for message in range(operations - 2):
        if random.random() < 0.5:
            waiting.append(message)
            yield _Effect("send", message, _success(random), message)
        else:
            yield _Effect("receive", None, "ok", waiting.popleft() if waiting else None)
    yield _Effect("send", operations, "ok", operations)
    yield _Effect("drain", None, "ok", [*waiting] if flawed else [*waiting, operations])


def _delay_queue(operations: int, flawed: bool, random: Random) -> Iterator[_Effect]:
    """One message in ten has three turns. If it is flawed, the first is held up until the end."""
    waiting: list[tuple[float, int, int]] = []  # due, id, and turn if it recurs
    for id in range(operations - 1):
        now_ms = id * _STEP_NS / NS_PER_MS
        if waiting and waiting[0][0] <= now_ms:
            _, due_id, turn = heapq.heappop(waiting)
            yield _Effect("receive", None, "ok", {"id": due_id, "turn": turn} if turn else due_id)
        elif id and random.random() < 0.2:
            yield _Effect("receive", None, "ok", None)
        else:
            delay_ms, recurs = random.choice(_DELAYS_MS) if id else 0, id % 10 == 9
            message = {"id": id, "delay_ms": delay_ms}
            message |= {"period_ms": _PERIOD_MS, "repeat": 2} if recurs else {}
            for turn in (1, 2, 3) if recurs else (0,) if id or not flawed else ():
                due_ms = now_ms + delay_ms + max(0, turn - 1) * _PERIOD_MS
                heapq.heappush(waiting, (due_ms, id, turn))
            yield _Effect("send", message, _success(random) if id else "ok", message)
    yield _Effect("receive", None, "ok", 0 if flawed else None)


def _sale(operations: int, flawed: bool, random: Random) -> Iterator[_Effect]:
    stock = operations * 9 // 10
    for order in range(operations - 1):
        outcome = _success(random) if order < stock else "fail"
        yield _Effect("buy", {"order": order}, outcome, {"order": order})
    yield _Effect("read", None, "ok", {"left": 0, "orders": list(range(flawed, stock))})


def _limiter(operations: int, flawed: bool, random: Random) -> Iterator[_Effect]:
    tokens = float(BURST)
    for number in range(operations):
        tokens = min(BURST, tokens + RATE * _STEP_NS / 10**9)
        if flawed and number == operations - 10 * BURST:
            tokens = BURST
        if tokens < 1:
            yield _Effect("request", None, "fail", None)
        else:
            tokens -= 1
            yield _Effect("request", None, "ok", None)


SUBJECTS = {
    "delivery": Subject(_queue, lambda operations: "--promise exactly-once --ordered"),
    "delay": Subject(
        _delay_queue, lambda operations: "--promise exactly-once --ordered --bound-ms 500"
    ),
    "stock": Subject(_sale, lambda operations: f"--stock {operations * 9 // 10}"),
    "rate": Subject(_limiter, lambda operations: f"--burst {BURST} --rate {RATE}"),
}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=SUBJECTS)
    parser.add_argument("--ops", type=int, required=True)
    parser.add_argument("--flawed", action="store_true")
    given = parser.parse_args()
    sys.stdout.buffer.write(encode_history(history(given.model, given.ops, given.flawed)))
