from collections import deque

import pytest

from checkers.tests.notation import judged, verdict
from redquake_checkers.linearizability.custom import Model
from redquake_core.errors import UsageError

PUSHES = "0 invoke push 1\n1 invoke push 2\n0 ok push 1\n1 ok push 2\n"


def pop(value):
    return f"0 invoke pop\n0 ok pop {value}\n"


class Stack:
    def __init__(self):
        self.items = deque()


def stack_step(stack, call):
    if call.f == "push":
        stack.items.append(call.input)
        yield stack
    elif stack.items and (stack.items.pop() == call.output or call.crashed):
        yield stack


def test_a_step_may_change_any_object_in_place():
    model = Model(Stack(), stack_step)
    assert verdict(model, PUSHES + pop(1) + pop(2)) == "valid"
    assert verdict(model, PUSHES + pop(2) + pop(1)) == "valid"
    assert verdict(model, PUSHES + pop(2) + pop(2)) == "invalid"
    assert not model.initial.items


def test_states_that_differ_only_in_order_or_type_stay_apart():
    def step(state, call):
        if call.f == "push":
            return [{**state, call.input: None}]
        return [state] if next(iter(state)) == call.output else []

    assert verdict(Model({}, step), PUSHES + pop(2)) == "valid"

    def either(state, call):
        return [1, True] if call.f == "push" else [state] * (state is call.output)

    assert verdict(Model(0, either), PUSHES + pop("true")) == "valid"


def test_a_step_may_tell_processes_apart():
    def owned_lock(owner, call):
        if call.f == "acquire":
            return [call.process] if owner is None else []
        return [None] if owner == call.process else []

    crashed = "0 invoke acquire\n1 invoke acquire\n1 info acquire\n"
    assert verdict(Model(None, owned_lock), crashed + "1 does release") == "valid"
    judgement = judged(Model(None, owned_lock), crashed + "2 does release")
    assert judgement.findings[0].states == ["0", "1", "nil"]


def test_pairs_are_keys_only_when_asked():
    model = Model(0, lambda count, call: [1] * (count == 0))
    assert verdict(model, "0 does once [1 1]\n0 does once [2 1]") == "invalid"
    assert verdict(model, "0 does once [1 1]\n0 does once [2 1]", independent=True) == "valid"


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Model(0, lambda state, call: 1 / 0), r"ZeroDivisionError.*test_own_model.py, line \d+"),
        (Model(0, lambda state, call: (False, state)), "must give a list of next states"),
        (Model(0, lambda state, call: [1], reads=["push"]), "but it changed the state"),
        (
            Model(0, lambda state, call: [1], operations=["pop"]),
            'does not know the operation "push"',
        ),
    ],
)
def test_a_broken_model_is_an_error_and_no_verdict(model, message):
    with pytest.raises(UsageError, match=f"event 0: .*{message}"):
        judged(model, PUSHES)
