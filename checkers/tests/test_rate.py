import re
from fractions import Fraction
from random import Random

import pytest

from checkers.tests.notation import anomalies
from redquake_checkers.checking import check
from redquake_core.errors import UsageError


def requests(*spans):
    """Each is (from_ms, to_ms), and perhaps a type and a cost."""
    events = []
    for process, (from_ms, to_ms, *rest) in enumerate(spans):
        type, cost = (*rest, *("ok", None)[len(rest) :])
        shared = {"process": process, "f": "request", "value": cost}
        events.append(shared | {"type": "invoke", "time": from_ms * 10**6})
        events.append(shared | {"type": type, "time": to_ms * 10**6})
    return sorted(events, key=lambda event: event["time"])


def judged(*spans, burst=2, rate=10, **terms):
    return check(requests(*spans), "rate", burst=burst, rate=rate, **terms)


@pytest.mark.parametrize(
    ("third", "expected"),
    [
        ((0, 0), "invalid"),
        ((98, 98), "invalid"),
        ((99, 99), "valid"),  # the limiter's clock may have ticked 100 times
        ((0, 99), "valid"),
        ((0, 0, "fail"), "valid"),
        ((0, 0, "info"), "valid"),
        ((150, 150, "ok", 2), "invalid"),
        ((200, 200, "ok", 2), "valid"),
        ((9000, 9000, "ok", 3), "invalid"),
    ],
)
def test_after_a_full_burst(third, expected):
    assert judged((0, 0), (0, 0), third).verdict == expected


def test_the_slack_can_be_set():
    assert judged((0, 0), (0, 0), (99, 99), slack_ms=0).verdict == "invalid"
    assert judged((0, 0), (0, 0), (100, 100), slack_ms=0).verdict == "valid"
    assert judged((0, 0), (0, 0), (50, 50), slack_ms=50).verdict == "valid"


def test_a_quiet_hour_saves_up_no_more_than_the_burst():
    judgement = judged((0, 1), *[(3_600_000 + n, 3_600_001 + n) for n in range(3)])
    assert anomalies(judgement) == ["over-limit"]
    assert judgement.findings[0].sentences == [
        "3 requests began and got through within 3 ms: #2, #4 and #6.",
        "A burst of 2 and 10 a second allow only 2 in that time.",
    ]


def test_a_slight_excess_shows_in_a_long_window():
    (found,) = judged(*[(99 * n, 99 * n) for n in range(200)]).findings
    assert (len(found.operations), len(found.all_operations)) == (9, 103)


def test_it_says_when_little_or_nothing_was_tested():
    assert judged((0, 1, "fail"), (0, 1, "info")).verdict == "unknown"
    assert judged((0, 1)).reason == "but no request was refused"
    assert judged((0, 1), (0, 1, "fail")).reason is None


@pytest.mark.parametrize(
    ("changes", "terms", "message"),
    [
        ({"time": None}, {}, "event 0: this operation and its completion each need a time"),
        ({"time": "soon"}, {}, "need a time, as a number"),
        ({"time": -1}, {}, "this operation's time is after its completion's"),
        ({"value": False}, {}, "a request that was refused must be a fail"),
        ({}, {"rate": None}, "rate needs a rate (--rate)"),
        ({}, {"rate": float("nan")}, "rate must be a number of requests a second"),
        ({}, {"burst": -1}, "burst must be a whole number, 0 or more, not -1"),
    ],
)
def test_bad_input(changes, terms, message):
    invoke, completion = requests((0, 1))
    with pytest.raises(UsageError, match=re.escape(message)):
        check(
            [invoke, completion | changes],
            "rate",
            **{"burst": 1, "rate": 1, "time_unit": "ns"} | terms,
        )


@pytest.mark.parametrize("cost", [0, -1, 1.5, "a"])
def test_a_bad_cost(cost):
    with pytest.raises(UsageError, match="cost must be nil or a whole number above 0"):
        judged((0, 1, "ok", cost))


def some_window_is_over(spans, burst, rate):
    return any(
        sum(cost for call, ret, _, cost in spans if start <= call and ret <= end)
        > burst + Fraction(str(rate)) * (end - start) / 1000
        for start, *_ in spans
        for _, end, *_ in spans
        if start <= end
    )


def test_it_agrees_with_trying_every_window_and_each_witness_holds_alone():
    random, verdicts = Random(1), []
    for _ in range(600):
        starts = [random.randrange(12) * 50 for _ in range(random.randint(1, 9))]
        spans = [
            (start, start + random.choice((0, 0, 50, 100, 400)), "ok", random.choice((1, 1, 2)))
            for start in starts
        ]
        burst, rate = random.randint(1, 4), random.choice((0, 3.3, 10, 20))
        judgement = judged(*spans, burst=burst, rate=rate, slack_ms=0)
        assert bool(judgement.findings) == some_window_is_over(spans, burst, rate), spans
        for found in judgement.findings:
            witness = [spans[each.process] for each in found.all_operations]
            assert some_window_is_over(witness, burst, rate)
        verdicts.append(judgement.verdict)
    assert min(verdicts.count("valid"), verdicts.count("invalid")) > 150


def test_a_token_bucket_is_never_blamed_however_late_its_answers():
    random, spans, tokens = Random(2), [], Fraction(5)
    for now_ms in range(1000, 30_000, 7):
        tokens = min(5, tokens + Fraction(7 * 30, 1000))
        type = "ok" if tokens >= 1 else "fail"
        tokens -= type == "ok"
        spans.append((now_ms - random.randrange(20), now_ms + random.randrange(20), type))
    assert judged(*spans, burst=5, rate=30, slack_ms=0).verdict == "valid"
    assert judged(*spans, burst=5, rate=29.9).verdict == "invalid"
