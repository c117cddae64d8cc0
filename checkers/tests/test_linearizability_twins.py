"""Every fast method, and the search with all its reductions, against brute force."""

import itertools
from collections import Counter
from dataclasses import dataclass
from random import Random
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from checkers.tests.twins import is_linearizable, record, run_transaction
from redquake_checkers.checking import check
from redquake_checkers.linearizability import decide, fifo, priority, register
from redquake_checkers.linearizability.custom import Model


def observes(event):
    if event["type"] == "ok" and event["f"] == "txn":
        return any(step[0] in ("r", "read") for step in event["value"])
    return event["type"] == "ok" and event["f"] not in ("write", "put", "append", "enqueue")


def register_outcomes(state, f, value):
    if f == "cas":
        return [(value, value[1])] if state == value[0] else []
    return [(state, state)] if f == "read" else [(value, value)]


def kv_outcomes(state, f, value):
    return [(state, state)] if f == "get" else [(value, value if f == "put" else state + value)]


def mutex_outcomes(state, f, value):
    return [(None, not state)] if state == (f == "release") else []


def multi_register_outcomes(state, f, steps):
    done, state = run_transaction(dict(state), steps)
    return [(done, tuple(sorted(state.items())))]


def fifo_outcomes(state, f, value):
    if f == "enqueue":
        return [(value, (*state, value))]
    return [(state[0], state[1:])] if state else [(None, ())]


def priority_outcomes(state, f, value):
    if f == "enqueue":
        return [(value, tuple(sorted((*state, value))))]
    least = [n for n, item in enumerate(state) if item[0] == state[0][0]]
    return [(state[n], state[:n] + state[n + 1 :]) for n in least] or [(None, ())]


def lossy_outcomes(state, f, value):
    """A counter whose adds may count twice."""
    return [(state, state)] if f == "read" else [(value, state + 1), (value, state + 2)]


def lossy_step(state, call):
    outcomes = lossy_outcomes(state, call.f, call.input)
    return [after for result, after in outcomes if call.crashed or result == call.output]


def register_call(random, fresh, recent):
    f = random.choice(["read", "read", "write", "cas"])
    old = random.choice(recent)
    return f, {"read": None, "write": fresh, "cas": [old, fresh]}[f]


def kv_call(random, fresh, recent):
    f = random.choice(["get", "get", "put", "append", "append"])
    return f, None if f == "get" else "abcdefghijklmnopqrstuvwxyz"[fresh] * random.randint(1, 2)


def transaction_call(random, fresh, recent):
    verbs = [random.choice("rw") for _ in range(random.randint(1, 3))]
    return "txn", [[verb, random.choice("xy"), fresh if verb == "w" else None] for verb in verbs]


def queue_call(random, fresh, recent):
    return random.choice([("enqueue", fresh), ("dequeue", None)])


def priority_call(random, fresh, recent):
    return random.choice([("enqueue", (fresh * 7 % 5, fresh)), ("dequeue", None)])


def mutex_call(random, fresh, recent):
    return random.choice(["acquire", "release"]), None


def lossy_call(random, fresh, recent):
    return random.choice(["add", "read"]), None


@dataclass
class Case:
    model: Any
    initial: Any
    outcomes: Any
    call: Any

    def draw(self, random, most=9):
        """From an object that now and then slips back to an old state, or to a strange one."""
        values = random.choice([itertools.count(1), (random.randint(1, 3) for _ in range(99))])
        slips = random.choice([0, 0.3, 0.6])
        states, recent = [self.initial], [None]

        def invoke():
            recent.append(next(values))
            return self.call(random, recent[-1], [states[-1], *recent[-3:]])

        def apply(f, value):
            state = states[-1]
            if random.random() < slips:
                state = random.choice(states)
                for _ in range(random.randint(0, 1)):
                    other = self.call(random, random.choice(recent[1:]), recent)
                    state = next((after for _, after in self.outcomes(state, *other)), state)
            if not (outcomes := self.outcomes(state, f, value)):
                return "fail", value
            result, after = random.choice(outcomes)
            states.append(after)
            return "ok", result

        return record(random, invoke, apply, most=most)

    def compare(self, events):
        judgement = check(events, self.model, independent=False)
        if not any(event["type"] == "ok" for event in events):
            assert judgement.verdict == "unknown"
        elif is_linearizable(events, self.initial, self.outcomes):
            assert judgement.verdict == ("valid" if any(map(observes, events)) else "unknown")
        else:
            assert judgement.verdict == "invalid"
            (finding,) = judgement.findings
            assert finding.culprit in [operation.index for operation in finding.operations]
            assert finding.states
            kept = {n for op in finding.all_operations for n in (op.index, op.completion_index)}
            alone = [event for number, event in enumerate(events) if number in kept]
            assert not is_linearizable(alone, self.initial, self.outcomes)
        return judgement


CASES = {
    "cas-register": Case("cas-register", None, register_outcomes, register_call),
    "kv": Case("kv", "", kv_outcomes, kv_call),
    "mutex": Case("mutex", False, mutex_outcomes, mutex_call),
    "multi-register": Case("multi-register", (), multi_register_outcomes, transaction_call),
    "queue": Case("queue", (), fifo_outcomes, queue_call),
    "priority-queue": Case("priority-queue", (), priority_outcomes, priority_call),
    "own": Case(Model(0, lossy_step), 0, lossy_outcomes, lossy_call),
    "own-with-reads": Case(Model(0, lossy_step, reads=["read"]), 0, lossy_outcomes, lossy_call),
}


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=100)
@given(random=st.randoms(use_true_random=False))
def test_agrees_with_brute_force(name, random):
    CASES[name].compare(CASES[name].draw(random))


@pytest.mark.parametrize(
    ("name", "methods"),
    [
        ("cas-register", ["zones", "search"]),
        ("kv", ["zones", "search"]),
        ("mutex", ["search"]),
        ("multi-register", ["search"]),
        ("queue", ["intervals", "search"]),
        ("priority-queue", ["intervals", "search"]),
    ],
)
def test_each_method_gives_both_verdicts_on_many_more_histories(name, methods, monkeypatch):
    monkeypatch.setattr(register, "refute_by_stale_read", lambda *_: None)  # it never says valid
    case = CASES[name]
    judgements = [case.compare(case.draw(Random(seed), most=11)) for seed in range(1200)]
    seen = Counter((judgement.method, judgement.verdict) for judgement in judgements)
    assert all(seen[method, verdict] >= 3 for method in methods for verdict in ("valid", "invalid"))


def scattered_items(random):
    """Unique items at random times, many of them lost, among many crashed dequeues."""
    spans = []
    for number in range(random.randint(4, 9)):
        start, item = random.uniform(0, 10), (random.randrange(6), number)
        if random.random() < 0.5:
            spans.append((start, "dequeue", None, random.choice(["info", "info", "ok"])))
            continue
        spans.append((start, "enqueue", item, "ok"))
        if random.random() < 0.5:
            spans.append((start + random.uniform(0, 4), "dequeue", item, "ok"))
    timed = {}
    for process, (start, f, item, outcome) in enumerate(spans):
        entry = {"process": process, "f": f, "value": item}
        timed[start] = {**entry, "type": "invoke", "value": item if f == "enqueue" else None}
        timed[start + random.choice([0.1, 1, 8]) * random.random()] = {**entry, "type": outcome}
    return [timed[time] for time in sorted(timed)]


@pytest.mark.parametrize("name", ["queue", "priority-queue"])
def test_crashed_dequeues_take_the_right_lost_items(name):
    histories = [scattered_items(Random(seed)) for seed in range(1000)]
    expected = [is_linearizable(events, (), CASES[name].outcomes) for events in histories]
    assert [check(events, name).verdict != "invalid" for events in histories] == expected
    assert 200 < sum(expected) < 800


def search_only(monkeypatch):
    monkeypatch.setattr(register, "judge_by_zones", lambda *_: None)
    monkeypatch.setattr(register, "refute_by_stale_read", lambda *_: None)
    for module in (fifo, priority):

        def as_if_repeated(*arguments, follow_items=module.follow_items):
            traffic = follow_items(*arguments)
            traffic.is_unique, traffic.impossible = False, None
            return traffic

        monkeypatch.setattr(module, "follow_items", as_if_repeated)


@pytest.mark.parametrize("name", ["cas-register", "queue", "priority-queue"])
def test_the_search_agrees_where_a_fast_method_would_do(name, monkeypatch):
    search_only(monkeypatch)
    for seed in range(600):
        assert CASES[name].compare(CASES[name].draw(Random(seed))).method in ("search", None)


def test_a_read_is_called_stale_only_in_a_history_that_is_invalid(monkeypatch):
    monkeypatch.setattr(register, "judge_by_zones", lambda *_: None)
    case = CASES["cas-register"]
    judgements = [case.compare(case.draw(Random(seed), most=11)) for seed in range(800)]
    assert sum(judgement.method == "stale read" for judgement in judgements) > 50


def refute_early(monkeypatch):
    """The search stalls at once, so every verdict of invalid is first sought in an excerpt."""
    run = decide.Search.run

    class Impatient(decide.Search):
        def run(self, patience):
            return run(self, -1 if patience < 100 * decide._FIRST_PATIENCE else patience)

    monkeypatch.setattr("redquake_checkers.linearizability.search._MOVES_BETWEEN_CHECKS", 3)
    monkeypatch.setattr(decide, "Search", Impatient)


@pytest.mark.parametrize("name", ["cas-register", "kv", "mutex", "multi-register"])
def test_an_excerpt_fails_only_if_the_whole_history_does(name, monkeypatch):
    search_only(monkeypatch)
    refute_early(monkeypatch)
    for seed in range(400):
        CASES[name].compare(CASES[name].draw(Random(seed), most=11))
