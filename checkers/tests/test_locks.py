import random

import pytest

from redquake_checkers.locks import REFUSED, check_locks
from redquake_checkers.stalls import check_stalls
from redquake_core.history import NEMESIS, NS_PER_MS, Event

LEASE_MS = 100


def history(text):
    """Lines such as "0-5 a acquire ok lease_ms=50", with times in ms; or "20 healed"."""
    events = []
    for process, line in enumerate(
        filter(None, map(str.strip, text.replace(";", "\n").split("\n")))
    ):
        times, *words = line.split()
        if len(words) == 1:
            events.append((int(times), NEMESIS, "info", words[0], None, None))
            continue
        owner, f, outcome, *options = words
        start, end = times.split("-")
        value = {"owner": owner, "lease_ms": LEASE_MS}
        value |= {name: int(number) for name, number in (each.split("=") for each in options)}
        granted = dict(value)
        if "deadline" in value:
            granted["deadline_ns"] = value["deadline"] * NS_PER_MS
        events.append((int(start), process, "invoke", f, value, None))
        if outcome == "refused":
            events.append((int(end), process, "fail", f, value, REFUSED))
        elif outcome != "pending":
            events.append((int(end), process, outcome, f, granted, None))
    events.sort(key=lambda event: event[0])
    return [Event(index, at * NS_PER_MS, *rest) for index, (at, *rest) in enumerate(events)]


def anomalies(text):
    return [finding.anomaly for finding in check_locks(history(text)).findings]


def test_a_yes_that_comes_after_another_took_the_lock_is_the_culprit():
    events = history("0-1 a acquire ok; 120-121 b acquire ok; 150-151 a extend ok")
    (finding,) = check_locks(events).findings
    assert events[finding.culprit].f == "extend"
    assert finding.sentences == [
        "Client b got the lock at 121 ms, when client a's lease had run out.",
        "Yet at 151 ms client a was told that it still held the lock, until 250 ms.",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "0-1 a acquire ok; 98-99 b acquire ok",
        "0-1 a acquire ok; 10-11 b acquire ok; 20-21 a release ok",
        "0-50 a acquire ok; 10-11 b acquire ok",
        "0-1 a acquire ok; 90-91 a extend ok; 150-151 b acquire ok",
        "0-1 a acquire ok; 90-160 a extend ok; 120-121 b acquire ok",
        "0-1 a acquire ok; 2-3 a acquire ok; 4-5 a release ok; 6-7 b acquire ok",
        "0-1 a acquire ok; 90-91 a acquire ok; 150-151 b acquire ok",
        "0-500 a acquire ok deadline=600; 550-551 b acquire ok",
        "0-1 a acquire ok; 5-6 b release ok; 7-8 b acquire ok",
        "0-1 a acquire ok; 5-6 a extend fail lease_ms=1; 20-21 b acquire ok",
    ],
)
def test_two_holders(text):
    assert anomalies(text) == ["two-holders"]


@pytest.mark.parametrize(
    "text",
    [
        "0-1 a acquire ok; 10-90 a release ok; 11-12 b acquire ok",
        "0-1 a acquire ok; 10-90 a release info; 11-12 b acquire ok",
        "0-1 a acquire ok; 10-10 a release ok; 10-10 b acquire ok",
        "0-1 a acquire ok; 99-100 b acquire ok",
        "0-60 a acquire ok; 100-101 b acquire ok",
        "0-150 a acquire ok; 120-121 b acquire ok",
        "0-1 a acquire info; 2-3 b acquire ok",
        "0-1 a acquire ok; 90-91 a extend fail; 150-151 b acquire ok",
        "0-1 a acquire ok; 90-91 a extend info; 150-151 b acquire ok",
        "0-1 a acquire ok; 50-99 a extend ok; 150-151 b acquire ok",
        "0-1 a acquire ok; 10-11 a extend ok lease_ms=5; 20-21 b acquire ok",
        "0-1 a acquire ok; 10-11 a extend info lease_ms=5; 20-21 b acquire ok",
        "0-1 a acquire ok; 10-11 a extend info lease_ms=9; 12-13 a extend ok; 30-31 b acquire ok",
        "0-1 a acquire ok; 10-30 a extend ok; 20-21 a release ok; 40-41 b acquire ok",
        "0-1 a acquire ok; 2-3 a acquire ok; 4-5 a release ok; 6-7 a release ok; 8-9 b acquire ok",
        "0-1 a acquire ok; 200-201 a acquire ok; 202-203 a release ok; 204-205 b acquire ok",
        "0-500 a acquire ok deadline=600; 600-601 b acquire ok",
        "0-1 a acquire ok lock=1; 2-3 b acquire ok lock=2",
    ],
)
def test_one_holder(text):
    assert anomalies(text) == []


@pytest.mark.parametrize(
    "text",
    [
        "0-1 a acquire info; 10 healed; 115-116 b acquire refused",
        "0-1 a acquire ok; 10 healed; 115-265 b acquire refused waits=1",
        "0-1 a acquire ok; 10 healed; 50-51 b acquire refused; 115-116 b acquire refused",
        "0-1 a acquire ok; 10 healed; 90-91 a extend ok; 200-201 b acquire refused",
    ],
)
def test_never_freed(text):
    assert anomalies(text) == ["never-freed"]


@pytest.mark.parametrize(
    "text",
    [
        "0-1 a acquire info; 500-501 b acquire refused",
        "0-1 a acquire info; 10 healed; 20 pause; 500-501 b acquire refused",
        "0-1 a acquire info; 10 healed; 110-111 b acquire refused",
        "0-1 a acquire info; 10 healed; 100-500 b acquire refused",
        "0-1 a acquire info lease_ms=900; 10 healed; 500-501 b acquire refused",
        "0-1 a acquire ok deadline=900; 10 healed; 500-501 b acquire refused",
        "0-1 a acquire info; 10 healed; 500-501 b acquire fail",
        "0-1 a acquire pending; 10 healed; 500-501 b acquire refused",
        "10 healed; 20-21 a acquire info; 500-501 b acquire refused",
        "10 healed; 20-450 a acquire ok; 500-501 b acquire refused",
        "0-1 a acquire ok; 10 healed; 90-91 a extend ok; 180-181 b acquire refused",
        "10 healed; 499-502 a acquire refused; 500-501 b acquire refused",
        "10 healed; 500-501 b acquire refused; 600-601 b acquire ok",
    ],
)
def test_a_refusal_that_has_an_excuse(text):
    assert anomalies(text) == []


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("", "unknown"),
        ("0-1 a acquire ok; 2-3 a release ok; 4-5 b acquire ok", "unknown"),
        ("0-1 a acquire ok; 2-3 b acquire info; 4-5 b acquire fail", "unknown"),
        ("0-1 a acquire refused; 2-3 b acquire refused", "unknown"),
        ("0-1 a acquire ok; 2-3 a acquire refused", "unknown"),
        ("0-1 a acquire ok; 2-3 b acquire refused", "valid"),
        ("0-1 a acquire ok; 2-50 b acquire ok; 40-41 a release ok", "valid"),
    ],
)
def test_only_a_contended_lock_can_be_valid(text, verdict):
    assert check_locks(history(text)).verdict == verdict


@pytest.mark.parametrize(("refused_at", "verdict"), [(589, "invalid"), (590, "unknown")])
def test_a_refusal_that_used_up_its_lease_is_no_finding_and_no_pass(refused_at, verdict):
    text = f"0-1 a acquire ok; 2-3 b acquire refused; 10 healed; 500-{refused_at} b acquire refused"
    assert check_locks(history(text)).verdict == verdict


def test_the_finding_names_both_grants():
    text = "0-1 a acquire ok; 5-6 c acquire refused; 30-40 b acquire ok"
    (finding,) = check_locks(history(text)).findings
    assert [operation.value["owner"] for operation in finding.operations] == ["a", "b"]
    assert finding.culprit == finding.operations[1].index
    assert finding.sentences[1] == "Both could count on holding it for 60 ms."


def holders_by_brute_force(calls, at):
    """Who holds just after `at`? Each owner's calls follow one another, and it works them out
    afresh, millisecond by millisecond."""
    holders = set()
    for owner in {call[0] for call in calls}:
        held, depth, since, until = set(), 0, 0, 0
        for _, f, outcome, start, end, lease in (call for call in calls if call[0] == owner):
            if f == "release" and depth:
                depth -= 1
                if not depth:
                    held |= set(range(since, min(start, until)))
            elif f == "acquire" and outcome == "ok":
                if depth and end >= until:
                    held |= set(range(since, until))
                    depth = 0
                since = since if depth else end
                depth, until = depth + 1, start + lease
            elif f == "extend" and outcome == "ok" and depth:
                until = start + lease
        if at in held or (depth and since <= at < until):
            holders.add(owner)
    return holders


def random_calls(rng):
    calls = []
    for owner in "abc":
        # No two events share a millisecond, so that their order is plain.
        times = sorted(3 * tick + "abc".index(owner) for tick in rng.sample(range(100), 8))
        for start, end in zip(times[::2], times[1::2], strict=True):
            f = rng.choice(["acquire", "acquire", "extend", "release"])
            outcome = rng.choice(["ok", "ok", "fail"])
            calls.append((owner, f, outcome, start, end, rng.choice([10, 40, 90])))
    return calls


def test_agrees_with_a_brute_force_twin():
    rng = random.Random(1)
    verdicts = []
    for _ in range(300):
        calls = random_calls(rng)
        text = ";".join(f"{s}-{e} {o} {f} {out} lease_ms={ms}" for o, f, out, s, e, ms in calls)
        overlap = any(len(holders_by_brute_force(calls, at)) > 1 for at in range(400))
        assert anomalies(text) == ["two-holders"] * overlap, text
        verdicts.append(overlap)
    assert 50 < sum(verdicts) < 250


@pytest.mark.parametrize(
    ("text", "stalled"),
    [
        ("0-2 a acquire refused; 50-52 b acquire refused", True),
        ("0-2 a acquire refused; 49-52 b acquire refused", False),
        ("0-2 a acquire refused; 60-65 b acquire refused; 61-66 c acquire refused", False),
        ("0-1 c acquire ok; 2-3 a acquire refused; 90-92 b acquire refused", False),
        (
            "0-1 c acquire ok; 5-6 c release ok; 7-8 a acquire refused; 90-92 b acquire refused",
            True,
        ),
        ("0-1 c acquire info; 2-3 a acquire refused; 90-92 b acquire refused", False),
        (
            "0-2 a acquire refused; 9-10 c acquire ok; 11-12 c release ok; 55-56 b acquire refused",
            False,
        ),
    ],
)
def test_a_stall_is_half_a_lease_of_failures_that_nothing_explains(text, stalled):
    findings = check_stalls(history(text)).findings
    assert [finding.anomaly for finding in findings] == ["stalled"] * stalled
