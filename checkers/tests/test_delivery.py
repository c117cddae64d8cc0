import re
from itertools import permutations
from random import Random

import pytest

from checkers.tests.notation import anomalies, history, judged, witness
from redquake_checkers.checking import check
from redquake_core.errors import UsageError

PROMISES = ("at-most-once", "at-least-once", "exactly-once")


def delivery(text, promise="exactly-once", **terms):
    return judged("delivery", text.replace("; ", "\n"), promise=promise, **terms)


def outcome(text, promise="exactly-once", **terms):
    judgement = delivery(text, promise, **terms)
    return " ".join(anomalies(judgement)) or judgement.verdict


@pytest.mark.parametrize(
    ("then", "by_promise"),
    [
        ("1 does receive 2; 1 does ack 2; 2 does drain []", "valid valid valid"),
        ("2 does drain [2]", "valid valid valid"),
        ("2 does drain []", "valid lost lost"),
        ("1 invoke receive; 1 info receive; 2 does drain []", "valid lost lost"),
        ("1 invoke receive; 2 does drain []; 1 ok receive 2", "valid valid valid"),
        ("1 does receive nil", "valid unknown unknown"),
        ("2 invoke drain; 2 info drain", "valid unknown unknown"),
        ("1 does receive 2; 2 does drain [2]", "duplicate valid duplicate"),
        ("2 does drain [2 2]", "duplicate valid duplicate"),
        ("0 does send 2; 2 does drain [2 2]", "valid valid valid"),
        ("0 does send 2; 2 does drain [2]", "valid lost lost"),
        ("2 does drain [2 2]; 0 does send 2", "duplicate valid duplicate"),
        ("2 does drain [2 3]", "never-sent never-sent never-sent"),
        ("2 does drain [2 3 3]", "never-sent never-sent never-sent"),
        ("0 invoke send 3; 0 fail send 3; 2 does drain [2 3]", "never-sent never-sent never-sent"),
        ("2 does drain [2 3]; 0 does send 3", "never-sent never-sent never-sent"),
        ("0 invoke send 3; 0 info send 3; 2 does drain [2 3]", "valid valid valid"),
        ("0 invoke send 3; 0 info send 3; 2 does drain [2]", "valid valid valid"),
    ],
)
def test_each_promise(then, by_promise):
    text = f"0 does send 1; 1 does receive 1; 0 does send 2; {then}"
    assert [outcome(text, promise) for promise in PROMISES] == by_promise.split()


@pytest.mark.parametrize(
    ("then", "expected"),
    [
        ("1 does receive 1; 1 does receive 2", "valid"),
        ("1 does receive 2; 1 does receive 1", "out-of-order"),
        ("1 invoke receive; 2 does receive 2; 1 ok receive 1", "valid"),
        ("1 does receive 1; 1 does receive 2; 1 does receive 1", "valid"),
        ("1 does drain [2 1]", "out-of-order"),
        ("1 does drain [1 2 1]", "valid"),
        ("2 invoke receive; 1 does drain [2 1]; 2 ok receive 1", "valid"),
    ],
)
def test_order(then, expected):
    text = f"0 does send 1; 0 does send 2; {then}"
    assert outcome(text, "at-least-once", ordered=True) == expected
    assert outcome(text, "at-least-once") == "valid"


def test_sends_that_overlap_or_crash_may_arrive_in_any_order():
    for first in ("1 does send 2; 0 ok send 1", "0 info send 1; 1 does send 2"):
        assert outcome(f"0 invoke send 1; {first}; 2 does drain [2 1]", ordered=True) == "valid"


def test_a_loss_is_explained_by_its_own_operations():
    judgement = delivery(
        "0 does send 1; 1 does receive 1; 0 does send 2; 1 invoke receive; 1 info receive; "
        "0 does send 3; 2 does drain []"
    )
    assert witness(judgement) == ["send 2", "receive", "drain []"]
    assert judgement.findings[0].sentences == [
        "The queue accepted message 2 from #4 (send 2).",
        "#10 began later and left the queue empty, yet message 2 never came.",
        "#6 may have taken it, but got no answer.",
        "1 other message went missing too.",
    ]


@pytest.mark.parametrize("text", ["1 does receive nil; 1 does drain []", "0 does send 1"])
def test_without_a_delivery_nothing_was_tested(text):
    assert {outcome(text, promise) for promise in PROMISES} == {"unknown"}


def test_a_message_sent_during_the_drain_is_not_lost():
    judgement = delivery("0 does send 1; 1 invoke drain; 0 does send 2; 1 ok drain [1]")
    assert (judgement.verdict, judgement.reason) == (
        "valid",
        "but the last drain began too soon for 1 message",
    )


def test_jepsens_words_and_maps_with_an_id():
    assert outcome("0 does enqueue {:id 1, :delay 5}; 1 does dequeue 1") == "valid"
    assert outcome("0 does send {:job 1}; 1 does drain [{:job 2}]") == "never-sent lost"
    nameless = "0 does send {:id nil, :job 1}; 1 does drain [{:id nil, :job 2}]"
    assert outcome(nameless) == "never-sent lost"


def test_each_key_is_a_queue_of_its_own():
    events = history("0 does send 1\n0 does send 2\n1 does receive 2\n1 does receive 1")
    keyed = [event | {"key": key} for event, key in zip(events, "aabbbbaa", strict=True)]
    assert check(keyed, "delivery", promise="exactly-once", ordered=True).verdict == "valid"


@pytest.mark.parametrize(
    ("second_key", "verdict", "reason"),
    [
        ("0 does send 2", "unknown", "there is doubt about 1 of the 2 keys; on the first, 1 mess"),
        ("0 does receive nil", "valid", "but nothing was tested on 1 of the 2 keys"),
        ("0 does send 2; 0 does drain [2]; 0 does send 3", "valid", "but on at least one key, the"),
    ],
)
def test_a_sound_key_hides_nothing_about_another(second_key, verdict, reason):
    texts = ("0 does send 1; 0 does receive 1", second_key)
    events = [e | {"key": text} for text in texts for e in history(text.replace("; ", "\n"))]
    judgement = check(events, "delivery", promise="at-least-once")
    assert judgement.verdict == verdict
    assert judgement.reason.startswith(reason)


@pytest.mark.parametrize(
    ("text", "terms", "message"),
    [
        ("0 does send nil", {}, "event 1: the value of send must be a message"),
        ("0 does drain 3", {}, "event 1: the value of drain must be a list of messages (nil"),
        ("0 does drain [3 4 nil]", {}, "a list of messages (nil is none), not [3 4 nil]"),
        ("0 does push 3", {}, 'does not know the operation "push"'),
        ("0 does send 1", {"promise": None}, "delivery needs a promise (--promise): at-most-once"),
        ("0 does send 1", {"promise": "twice"}, 'or exactly-once, not "twice"'),
        ("0 does send 1", {"burst": 3}, "delivery takes no burst; it takes promise and ordered"),
    ],
)
def test_bad_input(text, terms, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        delivery(text, **terms)


def random_operations(random):
    """Each is (call, return, type, f, value), and has a process of its own."""
    count = random.randint(2, 7)
    places = [2 * n + random.choice((0, 0, 0, 3)) + random.random() for n in range(2 * count)]
    indexes = [sorted(places).index(place) for place in places]
    operations = []
    for number in range(count):
        f = "send" if number < count / 2 else random.choice(("receive", "receive", "drain"))
        value = number if f == "send" and random.random() < 0.9 else random.randrange(count // 2)
        if f == "drain":
            value = random.choices(range(count // 2 + 1), k=random.randint(0, 3))
        type = random.choice(["ok"] * 6 + ["info", "fail"])
        operations.append((*sorted(indexes[2 * number : 2 * number + 2]), type, f, value))
    return operations


def as_events(operations):
    events = []
    for call, ret, type, f, value in operations:
        shared = {"process": call, "f": f, "value": value}
        events += [
            shared | {"index": call, "type": "invoke"},
            shared | {"index": ret, "type": type},
        ]
    return sorted(events, key=lambda event: event["index"])


def by_brute_force(operations):
    sends, arrivals = {}, {}
    for call, ret, type, f, value in operations:
        if f == "send" and type != "fail":
            sends.setdefault(value, []).append((call, ret if type == "ok" else 99))
        elif f != "send" and type == "ok":
            for place, message in enumerate(value if f == "drain" else [value]):
                arrivals.setdefault(message, []).append((call, ret, place))
    found = set()
    for message, came in arrivals.items():
        sent = sends.get(message, [])
        if not all(any(call < ret for call, _ in sent) for _, ret, _ in came):
            found.add("never-sent")
        elif not any(
            all(send[0] < arrival[1] for send, arrival in zip(chosen, came, strict=True))
            for chosen in permutations(sent, len(came))
        ):
            found.add("duplicate")
    for drain_call, _, type, f, _ in operations:
        for message, sent in sends.items():
            owed = sum(ret < drain_call for _, ret in sent)
            if (f, type) == ("drain", "ok") and owed > len(arrivals.get(message, [])):
                found.add("lost")
    sent_once = [message for message in arrivals if len(sends.get(message, [])) == 1]
    for older, newer in permutations(sent_once, 2):
        if sends[older][0][1] < sends[newer][0][0] and any(
            all(b[1] < a[0] or (a[0] == b[0] and b[2] < a[2]) for a in arrivals[older])
            for b in arrivals[newer]
        ):
            found.add("out-of-order")
    return found


def test_it_agrees_with_brute_force_and_each_witness_holds_alone():
    random, seen = Random(1), set()
    for _ in range(2000):
        operations = random_operations(random)
        judgement = check(as_events(operations), "delivery", promise="exactly-once", ordered=True)
        assert set(anomalies(judgement)) == by_brute_force(operations), operations
        for found in judgement.findings:
            calls = {each.index for each in found.all_operations}
            assert found.anomaly in by_brute_force([op for op in operations if op[0] in calls])
        seen |= {judgement.verdict, *anomalies(judgement)}
    assert seen >= {"valid", "lost", "duplicate", "never-sent", "out-of-order"}
