"""Brute-force twins of the checkers, and the histories to compare them on.

They share no code with the checkers, and try every order.
"""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import Any


@dataclass(eq=False)
class Op:
    process: int
    f: str
    input: Any
    call: int
    output: Any = None
    type: str = "info"
    ret: float = math.inf


def operations(events):
    running, found = {}, []
    for position, event in enumerate(events):
        if event["type"] == "invoke":
            found.append(Op(event["process"], event["f"], event["value"], position))
            running[event["process"]] = found[-1]
            continue
        op = running.pop(event["process"])
        op.type = event["type"]
        if op.type == "ok":
            op.output, op.ret = event["value"], position
    return found


def record(random, invoke, apply, *, most=8, crash=0.2):
    """Clients run against `apply(f, value)`, which gives (type, value) and may well be wrong."""
    clients = dict.fromkeys(range(random.randint(1, 4)))
    fresh = itertools.count(len(clients))
    crash = random.choice([0, crash, 2 * crash])
    events, left = [], random.randint(2, most)
    while busy := [process for process, op in clients.items() if op or left]:
        process = random.choice(busy)
        op = clients[process]
        if op is None:
            left -= 1
            f, value = invoke()
            clients[process] = {"process": process, "f": f, "value": value}
            events.append({**clients[process], "type": "invoke"})
        elif "type" in op:
            events.append(op)
            clients[process] = None
        elif random.random() < crash:
            if random.random() < 0.6:
                apply(op["f"], op["value"])
            if random.random() < 0.7:
                events.append({**op, "type": "info"})
            del clients[process]
            clients[next(fresh)] = None
        elif random.random() < 0.05:
            op["type"] = "fail"
        else:
            op["type"], op["value"] = apply(op["f"], op["value"])
    return events


def is_linearizable(events, initial, outcomes):
    """`outcomes(state, f, input)` lists the (result, next state) pairs that are possible."""

    @functools.cache
    def can_finish(state, waiting):
        if all(op.type != "ok" for op in waiting):
            return True
        first_return = min(op.ret for op in waiting)
        return any(
            can_finish(following, waiting - {op})
            for op in waiting
            if op.call < first_return
            for result, following in outcomes(state, op.f, op.input)
            if op.type != "ok" or result == op.output
        )

    return can_finish(initial, frozenset(op for op in operations(events) if op.type != "fail"))


def run_transaction(state, steps, view=None):
    """The steps with their reads filled in from `view`, and the state with their writes."""
    view, state = dict(state if view is None else view), dict(state)
    done = []
    for verb, key, value in steps:
        if verb == "r":
            done.append([verb, key, view.get(key)])
            continue
        done.append([verb, key, value])
        for target in (view, state):
            target[key] = value if verb == "w" else [*target.get(key, []), value]
    return done, state


def meets_level(events, level):
    """Whether some order of commits explains every read under the level's own definition."""
    transactions = [op for op in operations(events) if op.type != "fail"]

    def must_precede(first, second):
        in_session = level == "strong-session-serializable" and first.process == second.process
        return first.ret < second.call and (in_session or level == "strict-serializable")

    def is_explained(op, states, commits):
        if op.type != "ok" and level != "snapshot-isolation":
            return True
        if level == "read-committed":
            # A read sees any committed state; but after its own write, the version that it made.
            return all(
                any(
                    run_transaction(state, op.input)[0][n] == step
                    for state in (states[-1:] if step[1] in _written(op.input[:n]) else states)
                )
                for n, step in enumerate(op.output)
            )
        starts = range(len(states)) if level == "snapshot-isolation" else [len(states) - 1]
        return any(
            (op.type != "ok" or run_transaction(states[start], op.input)[0] == op.output)
            and not any(_written(op.input) & _written(rival.input) for rival in commits[start:])
            for start in starts
        )

    def can_finish(states, commits):
        waiting = [op for op in transactions if op not in commits]
        return all(op.type != "ok" for op in waiting) or any(
            can_finish([*states, run_transaction(states[-1], op.input)[1]], [*commits, op])
            for op in waiting
            if not any(must_precede(other, op) for other in waiting)
            and is_explained(op, states, commits)
        )

    return can_finish([{}], [])


def _written(steps):
    return {key for verb, key, _ in steps if verb != "r"}
