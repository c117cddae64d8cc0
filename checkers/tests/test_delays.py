import re
from random import Random

import pytest

from checkers.tests.notation import anomalies
from redquake_checkers.checking import check
from redquake_core.errors import UsageError

HOUR = 3_600_000
NOON = 1_700_049_600_000  # of some day, in UTC


def operation(f, value, from_ms, to_ms=None, type="ok"):
    asked = value if f == "send" else None
    return [
        {"type": "invoke", "f": f, "value": asked, "time": round(from_ms * 10**6)},
        {"type": type, "f": f, "value": value, "time": round((to_ms or from_ms) * 10**6)},
    ]


def send(id, from_ms=0, to_ms=None, type="ok", **schedule):
    return operation("send", {"id": id, **schedule}, from_ms, to_ms, type)


def got(id, from_ms, to_ms=None, **turn):
    return operation("receive", {"id": id, **turn} if turn else id, from_ms, to_ms)


def polls(from_ms, to_ms, every_ms=100):
    return [e for at in range(from_ms, to_ms, every_ms) for e in operation("receive", None, at)]


def drain(at_ms, *ids):
    return operation("drain", list(ids), at_ms)


def nemesis(f, at_ms, phase=None):
    value = phase and {"phase": phase}
    return [{"process": "nemesis", "type": "info", "f": f, "value": value, "time": at_ms * 10**6}]


def judged(*parts, promise="at-least-once", bound_ms=1000, **terms):
    events = [{"process": process, **e} for process, part in enumerate(parts) for e in part]
    events.sort(key=lambda event: event["time"] or 0)
    return check(events, "delay", promise=promise, bound_ms=bound_ms, time_unit="ns", **terms)


def outcome(*parts, **terms):
    judgement = judged(*parts, **terms)
    return " ".join(anomalies(judgement)) or judgement.verdict


@pytest.mark.parametrize(
    ("sent", "received", "expected"),
    [
        ((0, 0), (500, 500), "valid"),
        ((0, 0), (499, 499), "valid"),  # the queue's clock ticks in milliseconds
        ((0, 0), (498, 498.9), "early"),
        ((0, 0), (10, 500), "valid"),  # it may have been handed over at the last moment
        ((0, 400), (500, 500), "valid"),  # and taken in at the first
        ((100, 400), (500, 500), "early"),
        ((100, 400, "info"), (500, 500), "early"),
        ((0, 0, "fail"), (500, 500), "never-sent"),
        ((600, 600), (500, 500), "never-sent"),
    ],
)
def test_never_early(sent, received, expected):
    assert outcome(send(1, *sent, delay_ms=500), got(1, *received)) == expected


def test_a_redelivery_or_a_drain_can_be_early_and_the_slack_can_be_set():
    assert outcome(send(1, delay_ms=HOUR), drain(50, 1)) == "early"
    assert outcome(send(1, delay_ms=500), got(1, 499), slack_ms=0) == "early"
    assert outcome(send(1, delay_ms=500), got(1, 450), slack_ms=50) == "valid"


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ([polls(0, 1500), got(1, 1500)], "valid"),
        ([polls(0, 1500), got(1, 1501)], "late"),
        ([got(1, 0, 1501)], "late"),  # a blocking receive
        ([got(1, HOUR)], "valid"),  # nobody asked
        ([polls(0, 600), got(1, HOUR)], "valid"),
        ([got(1, HOUR, HOUR + 1001)], "late"),
        ([polls(0, HOUR, 60_000), got(1, HOUR)], "late"),
        ([operation("receive", None, 0, 4000, "info"), got(1, 5000)], "valid"),
        ([polls(0, 1400), operation("drain", [1], 1400, 9000)], "valid"),
        ([polls(0, 5000), drain(5000, 1)], "late"),
    ],
)
def test_late_only_while_a_consumer_asks(parts, expected):
    assert outcome(send(1, delay_ms=500), *parts) == expected


def test_a_slow_send_is_due_from_its_end_and_one_with_no_answer_is_owed_nothing():
    assert outcome(send(1, 0, 4000, delay_ms=500), polls(0, 5000), got(1, 5000)) == "valid"
    assert outcome(send(1, type="info", delay_ms=500), polls(0, 5000), got(1, 5000)) == "valid"


@pytest.mark.parametrize(
    ("faults", "expected"),
    [
        ([("crash", 600, "start"), ("crash", 4000, "end")], "valid"),
        ([("crash", 600, "start"), ("crash", 3900, "end")], "late"),
        ([("crash", 1600, "start"), ("crash", 4900, "end")], "late"),
        ([("crash", 600, "start"), ("healed", 2000)], "late"),
        ([("pause", 0, "start"), ("pause", 1, "start"), ("pause", 2, "end")], "valid"),
        ([("reset", at_ms, "start") for at_ms in (1400, 2300, 3200, 4100)], "valid"),
        ([("reset", at_ms, "start") for at_ms in (1400, 3200, 4100)], "late"),
        ([("effect", at_ms) for at_ms in (1400, 2300, 3200, 4100)], "late"),
        ([("start", 600), ("start", 610), ("stop", 4000), ("stop", 4010)], "valid"),
        ([("start-partition", 600), ("stop-partition", 2000)], "late"),
        ([("kill", 600), ("kill", 610), ("start", 4000), ("start", 4010)], "valid"),
        ([("kill", 600), ("kill", 610), ("start", 2000), ("start", 2010)], "late"),
        ([("partition", 600), ("heal", 4000)], "valid"),
        ([("partition", 600), ("heal", 2000)], "late"),
        ([("start-partition", 600), ("heal", 2000)], "late"),
        ([("cut-cable", 600)], "valid"),
        ([("crash", 600), ("crash", 610), ("restart", 2000), ("restart", 2010)], "late"),
        ([("elected", 600)], "late"),
    ],
)
def test_late_only_in_time_that_is_free_of_faults(faults, expected):
    struck = [nemesis(*fault) for fault in faults]
    assert outcome(send(1, delay_ms=500), polls(0, 5000), got(1, 5000), *struck) == expected


def test_it_says_when_lateness_was_excused():
    assert judged(send(1, delay_ms=500), got(1, HOUR)).reason == (
        "but 1 message came past the bound, which faults or absent consumers may explain"
    )
    assert judged(send(1, delay_ms=500), got(1, 1500)).reason is None


def test_late_agrees_with_counting_millisecond_by_millisecond():
    random, seen = Random(1), set()
    for _ in range(300):
        asks = [(at := random.randrange(99), at + random.randrange(8)) for _ in range(12)]
        faults = [(at := random.randrange(99), at + random.randrange(1, 9)) for _ in range(4)]
        due, came = random.randrange(40), random.randrange(50, 110)
        waited = longest = 0
        for now in range(due, came):
            if any(start <= now < end for start, end in faults):
                waited = 0
            else:
                waited += any(start <= now < end + 10 for start, end in asks)
            longest = max(longest, waited)
        parts = [operation("receive", None, *ask) for ask in asks]
        parts += [nemesis("crash", a, "start") + nemesis("crash", b, "end") for a, b in faults]
        found = outcome(send(1, delay_ms=due), got(1, came), *parts, bound_ms=20)
        assert found == ("late" if longest > 20 else "valid")
        seen.add(found)
    assert len(seen) == 2


@pytest.mark.parametrize(
    ("parts", "promise", "expected"),
    [
        ([drain(5000)], "at-least-once", "lost"),
        ([polls(0, 5000), drain(5000)], "exactly-once", "lost"),
        ([polls(0, 5000), drain(5000)], "at-most-once", "valid"),
        ([polls(0, 5000)], "at-least-once", "late"),
        ([polls(0, 5000), send(3, delay_ms=HOUR), drain(5000)], "at-least-once", "late"),
        ([drain(600)], "at-least-once", "valid"),
        ([polls(4900, 5000)], "at-least-once", "unknown"),
        ([got(1, 500), got(1, 600)], "at-least-once", "valid"),
        ([got(1, 500), got(1, 600)], "exactly-once", "duplicate"),
        ([got(1, 500), drain(600, 1)], "at-most-once", "duplicate"),
    ],
)
def test_lost_and_duplicate_as_promised(parts, promise, expected):
    another = [send(2, delay_ms=0), got(2, 1)]
    assert outcome(send(1, delay_ms=500), *another, *parts, promise=promise) == expected


def test_order_holds_only_within_a_delay():
    swapped = [got(2, 700), got(1, 800)]
    assert (
        outcome(send(1, delay_ms=500), send(2, 5, delay_ms=100), *swapped, ordered=True) == "valid"
    )
    alike = [send(1, delay_ms=500), send(2, 5, delay_ms=500)]
    assert outcome(*alike, *swapped) == "valid"
    assert outcome(*alike, *swapped, ordered=True) == "out-of-order"


@pytest.mark.parametrize(
    ("came", "at_least_once", "exactly_once"),
    [
        ("100 2100 4100", "valid", "valid"),
        ("100 2100", "lost", "lost"),
        ("100 2100 5200", "late", "late"),
        ("100 200 4100", "valid", "early"),  # the second may be the first again
        ("100 2100 4100 6100", "valid", "too-often"),
        ("100:1 2100:2 4100:3", "valid", "valid"),
        ("100:1 200:2 4100:3", "early", "early"),
        ("100:1 200:1 2100:2 4100:3", "valid", "duplicate"),
        ("100:1 200:1 4100:3", "lost", "duplicate lost"),
        ("100:1 2100:2 4100:3 6100:4", "too-often", "too-often"),
    ],
)
def test_a_repeat_of_two_is_three_turns(came, at_least_once, exactly_once):
    parts = [send(1, delay_ms=100, period_ms=2000, repeat=2), polls(0, 9000), drain(9000)]
    for at_ms, *turn in (map(int, each.split(":")) for each in came.split()):
        parts.append(got(1, at_ms, turn=turn[0]) if turn else got(1, at_ms))
    assert outcome(*parts) == at_least_once
    assert outcome(*parts, promise="exactly-once") == exactly_once


def test_a_schedule_with_no_end_is_owed_for_as_long_as_the_history_lasts():
    parts = [send(1, delay_ms=0, period_ms=2000), got(1, 1), got(1, 2000)]
    assert judged(*parts, polls(0, 4900)).reason == "but it ended too soon for 2 messages"
    assert outcome(*parts, polls(0, 5200)) == "late"
    assert outcome(*parts, got(1, 2001), got(1, 2002), promise="at-most-once") == "early"


@pytest.mark.parametrize(
    ("sent", "came_ms", "expected"),
    [
        ((0, 1), 10_000, "valid"),
        ((0, 1), 9900, "early"),
        ((0, 1), 11_100, "late"),
        ((0, 10_500), 10_600, "valid"),  # taken in before noon, or after it
        ((0, 10_500), HOUR + 10_000, "valid"),
    ],
)
def test_cron_goes_by_the_wall_clock(sent, came_ms, expected):
    hourly = send(1, *sent, cron="0 * * * *", repeat=0, clock_ms=NOON - 10_000)
    assert outcome(hourly, polls(0, 15_000), got(1, came_ms)) == expected


def test_nothing_tested_is_unknown():
    judgement = judged(send(1, delay_ms=HOUR), polls(0, 500), drain(500))
    assert (judgement.verdict, judgement.reason) == ("unknown", "no message was delivered")


def test_it_explains_itself_with_a_small_witness():
    (early,) = judged(send(1, delay_ms=2 * HOUR), got(1, 90_000)).findings
    assert early.sentences == [
        "At 0 ms, #0 asked for a delivery after 2 h.",
        "So message 1 was not due before 2 h.",
        "Yet #2 had it at 90 s, 1 h 58 min 30 s too soon.",
    ]
    (late,) = judged(send(1, delay_ms=500), got(1, 0, 4000), nemesis("reset", 900)).findings
    assert late.sentences[1:] == [
        "So message 1 was due by 500 ms, yet #2 got it only at 4 s, 3.5 s late.",
        "From 900 ms to 4 s there was no fault, and consumers were asking for 3.1 s of that time. "
        "The bound is 1 s.",
    ]
    assert len(late.all_operations) == 2


def test_unix_times_are_told_from_the_first_operation():
    (early,) = judged(send(1, NOON, delay_ms=500), got(1, NOON + 100)).findings
    assert early.sentences == [
        "At 0 ms (counting from #0), #0 asked for a delivery after 500 ms.",
        "So message 1 was not due before 500 ms.",
        "Yet #2 had it at 100 ms, 400 ms too soon.",
    ]


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ([send(1, delay=5)], "must be a map with an id, and a delay_ms or a cron"),
        ([operation("send", 1, 0)], "must be a map with an id"),
        ([send(1, delay_ms=-1)], "not a schedule: Expected `int` >= 0 - at `$.delay_ms`"),
        ([send(1, delay_ms="5s")], "not a schedule"),
        ([send(1, delay_ms=1, repeat=2)], "needs a period_ms above 0, or a cron"),
        ([send(1, cron="* * * * *")], "needs a clock_ms"),
        ([send(1, cron="* * * * *", period_ms=5, clock_ms=NOON)], "no period_ms"),
        ([send(1, cron="daily", clock_ms=NOON)], 'the cron line "daily" cannot be used'),
        ([send(1, cron="0 0 31 2 *", clock_ms=NOON)], "cannot be used"),
        ([send(1, cron="0 30 * * * *", clock_ms=NOON)], "it must have 5 fields"),
        ([send(None, delay_ms=1)], "must be a map with an id"),
        ([send(1, delay_ms=1), send(1, delay_ms=1)], "message 1 is sent again"),
        ([send(1, delay_ms=1, period_ms=5), got(1, 5, turn=0)], "a turn must be a whole number"),
        ([[{**each, "time": None} for each in send(1, delay_ms=1)]], "each need a time"),
        ([send(1, delay_ms=1), [nemesis("kill", 1)[0] | {"time": None}]], "nemesis needs a time"),
    ],
)
def test_a_malformed_history_is_refused(parts, cause):
    with pytest.raises(UsageError, match=rf"event \d+: .*{re.escape(cause)}"):
        judged(*parts)


def test_the_bound_must_be_given():
    with pytest.raises(UsageError, match=r"delay needs a bound_ms \(--bound-ms\)"):
        judged(bound_ms=None)
