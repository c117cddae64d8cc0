"""The isolation levels against brute force over their operational definitions."""

import itertools
from collections import Counter
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from checkers.tests.twins import meets_level, record, run_transaction
from redquake_checkers.checking import check
from redquake_checkers.elle.levels import LEVELS

VERBS = {"list-append": "append", "rw-register": "w"}


def draw(model, random, most=6):
    """From a database whose reads may be stale, torn or dirty."""
    values = itertools.count(1)
    stale, torn, dirty = (random.choice([0, 0, rate]) for rate in (0.7, 0.4, 0.2))
    keys = "xyz"[: random.randint(1, 3)]
    states, asked = [{}], []

    def invoke():
        verbs = [random.choice(["r", VERBS[model]]) for _ in range(random.randint(1, 3))]
        asked.append([[v, random.choice(keys), None if v == "r" else next(values)] for v in verbs])
        return "txn", asked[-1]

    def apply(f, steps):
        view = random.choice(states) if random.random() < stale else states[-1]
        if random.random() < dirty:
            other = random.choice(asked)
            view = run_transaction(view, other[: random.randint(1, len(other))])[1]
        done, state = run_transaction(states[-1], steps, view)
        for number in range(len(steps)):
            if random.random() < torn:
                done[number] = run_transaction(random.choice(states), steps)[0][number]
        states.append(state)
        return "ok", done

    return record(random, invoke, apply, most=most, crash=0.1)


def compare(model, events):
    """No level is ruled out falsely, and from snapshot isolation up none is missed."""
    judgement = check(events, model)
    if judgement.verdict == "unknown":
        assert not any(e["type"] == "ok" and any(s[0] == "r" for s in e["value"]) for e in events)
        return judgement
    assert (judgement.verdict == "invalid") == bool(judgement.ruled_out)
    for level in LEVELS[1:]:
        if level in judgement.ruled_out:
            assert not meets_level(events, level), level
        elif level != "read-committed":
            assert meets_level(events, level), level
    for finding in judgement.findings:
        edges = finding.cycle
        assert [edge.after for edge in edges] == [edge.before for edge in edges[1:] + edges[:1]]
        assert len({edge.before for edge in edges}) == len(edges)
    return judgement


@pytest.mark.parametrize("model", VERBS)
@settings(max_examples=150)
@given(random=st.randoms(use_true_random=False))
def test_agrees_with_brute_force(model, random):
    compare(model, draw(model, random))


@pytest.mark.parametrize("model", VERBS)
def test_every_level_is_told_from_its_neighbours_on_many_more_histories(model):
    judgements = [compare(model, draw(model, Random(seed))) for seed in range(1500)]
    first_broken = Counter(next(iter(judgement.ruled_out), None) for judgement in judgements)
    assert set(first_broken) == {None, *LEVELS} - {"serializable"}


@pytest.mark.parametrize("model", VERBS)
def test_the_verdict_at_a_level_is_whether_that_level_is_ruled_out(model):
    for seed in range(150):
        events = draw(model, Random(seed))
        ruled_out = check(events, model).ruled_out
        for level in LEVELS:
            judgement = check(events, model, consistency=level)
            assert judgement.ruled_out == ruled_out
            assert (judgement.verdict == "invalid") == (level in ruled_out)
