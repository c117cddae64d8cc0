import random

from redquake_core.reducer import reduce


def test_deletes_all_that_is_not_needed():
    assert reduce(range(500), lambda steps: {3, 250, 499} <= set(steps)) == [3, 250, 499]


def test_deletes_steps_that_only_go_together():
    def fails(steps):
        return "x" in steps and steps.count("(") == steps.count(")")

    assert reduce("(x)", fails) == ["x"]


def test_opens_a_burst_and_keeps_only_its_culprit():
    def opened(step):
        return [step] if isinstance(step, range) else []

    def fails(steps):
        return any(step == 41 or (isinstance(step, range) and 41 in step) for step in steps)

    assert reduce([range(10), range(30, 90)], fails, simpler=opened) == [41]


def test_simplifies_and_sorts():
    def smaller(step):
        return ([number] for number in range(step))

    def fails(steps):
        return len(steps) > 1 and max(steps) >= 5

    assert reduce([90, 70], fails, simpler=smaller, order=int) == [0, 5]


def test_rewrites_span_steps():
    def lowered(steps):
        return [[step - 1 for step in steps]] if min(steps) else []

    assert reduce([7, 9], lambda steps: steps[-1] - steps[0] == 2, rewrites=lowered) == [0, 2]


def test_a_flaky_world_never_costs_the_finding():
    rng = random.Random(1)
    shrunk = reduce(range(100), lambda steps: 42 in steps and rng.random() < 0.5)
    assert 42 in shrunk
    assert len(shrunk) < 10


def test_tries_nothing_once_time_is_up():
    assert reduce([1, 2, 3], lambda steps: True, seconds=-1) == [1, 2, 3]
