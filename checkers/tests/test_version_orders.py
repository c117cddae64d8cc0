"""The search over version orders: against brute force where it matters, and on longer histories."""

import itertools
from collections import Counter
from random import Random

import pytest

from benchmarks.register_histories import flaw, simulate
from checkers.tests.notation import anomalies
from checkers.tests.test_isolation import in_turn, together
from checkers.tests.twins import meets_level, record, run_transaction
from redquake_checkers.checking import check
from redquake_checkers.elle import analysis, rw_register
from redquake_checkers.elle.levels import ALIASES

SEARCHED = [
    "snapshot-isolation",
    "serializable",
    "strong-session-serializable",
    "strict-serializable",
]


def draw(verb, random):
    """Mostly blind writes, and each read from a state of its own. Few have a plain anomaly."""
    values = itertools.count(1)
    keys = "wxyz"[: random.randint(2, 4)]
    torn = random.choice([0, 0.3])
    states = [{}]

    def invoke():
        chosen = random.sample(keys, random.randint(2, min(3, len(keys))))
        return "txn", [
            ["r", key, None] if random.random() < 0.45 else [verb, key, next(values)]
            for key in chosen
        ]

    def apply(f, steps):
        view = dict(random.choice(states[-3:]))
        view |= {key: random.choice(states).get(key) for key in keys if random.random() < torn}
        view = {key: value for key, value in view.items() if value is not None}
        done, state = run_transaction(states[-1], steps, view)
        states.append(state)
        return "ok", done

    return record(random, invoke, apply, most=6, crash=0.08)


def only(events, finding):
    """The finding's transactions alone, without their reads of what others wrote."""
    kept = {i for op in finding.operations for i in (op.index, op.completion_index)}
    events = [event for index, event in enumerate(events) if index in kept]
    values = {None} | {s[2] for event in events for s in event["value"] if s[0] == "w"}
    steps = [[step for step in event["value"] if step[2] in values] for event in events]
    running = {}
    for event, value in reversed(list(zip(events, steps, strict=True))):
        if event["type"] == "invoke":
            yield {**event, "value": running.pop(event["process"], value)}
        else:
            running[event["process"]] = value
            yield {**event, "value": value}


@pytest.mark.parametrize(("model", "verb"), [("rw-register", "w"), ("list-append", "append")])
def test_each_level_agrees_with_brute_force_in_both_directions(model, verb):
    seen = Counter()
    for seed in range(2000):
        events = draw(verb, Random(seed))
        judgement = check(events, model)
        if judgement.verdict == "unknown":
            continue
        holds = False
        for level in reversed(SEARCHED):  # an order that meets one level meets those below
            holds = holds or meets_level(events, level)
            assert holds == (level not in judgement.ruled_out), (seed, level)
            seen[level, holds] += 1
        for found in judgement.findings:
            if found.anomaly.startswith("no-version-order"):
                seen["searched"] += 1
                if verb == "w":
                    alone = list(only(events, found))[::-1]
                    assert not meets_level(alone, judgement.ruled_out[0]), seed
    assert all(seen[level, holds] > 50 for level in SEARCHED for holds in (True, False))
    assert seen["searched"]


def blind_writers(random, count=6):
    """All at once. Each reads one of the last two writes of keys that it does not write."""
    writes = [random.sample("wxyz", random.randint(1, 2)) for _ in range(count)]
    transactions = []
    for number, keys in enumerate(writes):
        steps = [f"w {key} {number}" for key in keys]
        for key in random.sample("wxyz", 2):
            earlier = [n for n in range(number) if key in writes[n]][-2:]
            if earlier and key not in keys:
                steps.append(f"r {key} {random.choice(earlier)}")
        transactions.append(",".join(steps))
    random.shuffle(transactions)
    return together(*transactions)


def test_choices_that_depend_on_each_other_agree_with_brute_force():
    most_cases = 0
    for seed in range(200):
        events = blind_writers(Random(seed))
        judgement = check(events, "rw-register")
        for level in SEARCHED[:2]:
            assert meets_level(events, level) == (level not in judgement.ruled_out), (seed, level)
        for found in judgement.findings:
            most_cases = max(most_cases, sum(s.startswith("Suppose") for s in found.sentences))
    assert most_cases > 1


def test_the_proof_goes_through_both_orders_of_two_writes():
    events = together("w x 1, r y nil", "w z 1", "w x 2, w y 3", "r y 3, r x 1", "r z 1")
    (found,) = check(events, "rw-register", consistency="serializable").findings
    assert found.anomaly == "no-version-order"
    assert [operation.index for operation in found.operations] == [0, 2, 3]
    assert found.sentences[1:] == [
        'Suppose that #2 wrote "x" before #0 did.',
        "Then #2 comes before #0 (#2's write to \"x\" came before #0's) and #0 comes before #2 "
        '(#0 saw the initial value of "y", and #2 wrote "y" later).',
        'That is a cycle, so #0 wrote "x" before #2 did.',
        '#2 comes before #3: #3 saw #2\'s write to "y".',
        '#3 comes before #2: #3 saw #0\'s write to "x", and #2 wrote "x" later.',
        "So #2 would come before itself.",
    ]


def test_write_skew_is_no_snapshot_isolation_if_both_append_to_a_list_that_nobody_reads():
    events = together("r x [], a y 1, a z 1", "r y [], a x 1, a z 2")
    judgement = check(events, "list-append", consistency="snapshot-isolation")
    assert anomalies(judgement) == ["no-version-order"]


@pytest.mark.parametrize("snapshots", [False, True])
def test_a_store_keeps_its_level_and_a_planted_anomaly_is_cut_out(snapshots, monkeypatch):
    monkeypatch.setattr(rw_register, "_MAX_INFERRED_WHOLE", 0)
    level = "snapshot-isolation" if snapshots else "strict-serializable"
    events = list(simulate(Random(1), 500, 8, 20, 0.05, snapshots))
    assert check(events, "rw-register", consistency=level).verdict == "valid"
    events[800:800] = flaw(0, 20)
    found = check(events, "rw-register", consistency="snapshot-isolation").findings[0]
    assert [operation.index for operation in found.operations] == [800, 801, 802]


@pytest.mark.parametrize("level", SEARCHED)
def test_the_level_asked_for_is_searched_to_its_end(level, monkeypatch):
    monkeypatch.setattr(analysis, "_FIRST_STEPS", 0)
    events = list(simulate(Random(1), 500, 5, 20, 0.05, False))
    assert check(events, "rw-register", consistency=level).verdict == "valid"
    events += flaw(20, 21)
    assert check(events, "rw-register", consistency=level).verdict == "invalid"


def test_late_reads_leave_a_long_history_serializable():
    events = list(simulate(Random(1), 2000, 20, 100, 0, False))
    times, calls = list(range(len(events))), {}
    for index, event in enumerate(events):
        call = calls[event["process"]] = (
            index if event["type"] == "invoke" else calls[event["process"]]
        )
        if event["type"] == "ok" and all(step[0] == "r" for step in event["value"]):
            for moved in (call, index):
                times[moved] += 100.5
                events[moved]["process"] = -index
    events = [events[index] for index in sorted(range(len(events)), key=times.__getitem__)]
    judgement = check(events, "rw-register", consistency="serializable")
    assert (judgement.verdict, judgement.ruled_out) == ("valid", ["strict-serializable"])


def test_a_search_that_runs_out_of_time_is_unknown(monkeypatch):
    def expire(search, steps, until=-1):
        search._limits._deadline_s = 0
        run(search, steps, until)

    run = analysis.Search.run
    monkeypatch.setattr(analysis.Search, "run", expire)
    judgement = check(together("w x 1", "w x 2", "r x 1"), "rw-register")
    assert judgement.verdict == "unknown"
    assert "time limit" in judgement.reason


@pytest.mark.parametrize("name", ALIASES)
def test_elles_other_names_are_the_same_levels(name):
    for events in (in_turn("w x 1", "r x nil"), together("r x nil, w y 1", "r y nil, w x 1")):
        ours = check(events, "rw-register", consistency=ALIASES[name])
        assert check(events, "rw-register", consistency=name) == ours
