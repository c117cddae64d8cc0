import pytest

from checkers.tests.notation import anomalies, history
from redquake_checkers.checking import check
from redquake_checkers.elle.levels import LEVELS
from redquake_core.errors import UsageError


def steps(text):
    """ "a x 1, r x [1]" as EDN."""
    return "[" + " ".join(f"[{step}]" for step in text.split(",")).replace("a ", "append ") + "]"


def together(*transactions):
    """All at once, so that neither process nor real-time order says anything."""
    kinds = ["fail" if text.startswith("!") else "ok" for text in transactions]
    values = [steps(text.removeprefix("!")) for text in transactions]
    lines = [f"{n} invoke txn {value}" for n, value in enumerate(values)]
    lines += [f"{n} {kinds[n]} txn {value}" for n, value in enumerate(values)]
    return history("\n".join(lines))


def in_turn(*transactions, processes=100):
    lines = (f"{n % processes} does txn {steps(text)}" for n, text in enumerate(transactions))
    return history("\n".join(lines))


@pytest.mark.parametrize(
    ("anomaly", "first_level", "transactions"),
    [
        ("G0", "read-uncommitted", ["a x 1, a y 1", "a x 2, a y 2", "r x [1 2], r y [2 1]"]),
        ("garbage-read", "read-uncommitted", ["a x 1", "r x [true]"]),
        ("duplicate-elements", "read-uncommitted", ["a x 1", "r x [1 1]"]),
        ("incompatible-order", "read-uncommitted", ["a x 1", "a x 2", "r x [1 2]", "r x [2 1]"]),
        ("incompatible-order", "read-uncommitted", ["a x 1, a x 2", "r x [2]"]),
        ("internal", "read-uncommitted", ["r x [1], a x 1"]),
        ("G1a", "read-committed", ["!a x 1", "r x [1]"]),
        ("G1b", "read-committed", ["a x 1, a x 2", "r x [1]"]),
        ("G1c", "read-committed", ["a x 1, r y [1]", "a y 1, r x [1]"]),
        ("internal", "read-committed", ["a x 1, r x []"]),
        ("internal", "snapshot-isolation", ["a x 1", "r x [], r x [1]"]),
        ("lost-update", "snapshot-isolation", ["r x [], a x 1", "r x [], a x 2"]),
        ("G-single", "snapshot-isolation", ["a x 1, a y 1", "r x [], r y [1]"]),
        (
            "G-nonadjacent",
            "snapshot-isolation",
            ["a x 1", "a y 1", "r x [1], r y []", "r x [], r y [1]"],
        ),
        ("G2-item", "repeatable-read", ["r x [], a y 1", "r y [], a x 1"]),
    ],
)
def test_list_anomalies(anomaly, first_level, transactions):
    judgement = check(together(*transactions), "list-append")
    assert anomalies(judgement)[0] == anomaly
    assert judgement.ruled_out == list(LEVELS[LEVELS.index(first_level) :])


@pytest.mark.parametrize(
    ("anomaly", "first_level", "transactions"),
    [
        ("garbage-read", "read-uncommitted", ["w x 1", "r x 1.0"]),
        ("G0", "read-uncommitted", ["w x 1, r y 2, w y 1", "r x 1, w x 2, w y 2"]),
        ("G1a", "read-committed", ["!w x 1", "r x 1"]),
        ("G1b", "read-committed", ["w x 1, w x 2", "r x 1"]),
        ("G1c", "read-committed", ["w x 1, r y 1", "w y 1, r x 1"]),
        ("internal", "read-committed", ["w x 1, r x nil"]),
        ("lost-update", "snapshot-isolation", ["w x 1", "r x 1, w x 2", "r x 1, w x 3"]),
        ("G-single", "snapshot-isolation", ["w x 1, w y 1", "r x nil, r y 1"]),
        ("G-single", "snapshot-isolation", ["w x 1, w y 1", "w x 2, w y 2", "r x 1, r y 2"]),
        ("G-single", "snapshot-isolation", ["w x 1, w y 1", "r x nil, w x 2", "r x 2, r y 1"]),
        ("G2-item", "repeatable-read", ["r x nil, w y 1", "r y nil, w x 1"]),
    ],
)
def test_register_anomalies(anomaly, first_level, transactions):
    judgement = check(together(*transactions), "rw-register")
    assert anomalies(judgement)[0] == anomaly
    assert judgement.ruled_out[0] == first_level


@pytest.mark.parametrize(("processes", "form"), [(1, "process"), (100, "realtime")])
@pytest.mark.parametrize(
    ("model", "anomaly", "transactions"),
    [
        ("list-append", "G0", ["a x 1", "a x 2", "r x [2 1]"]),
        ("list-append", "G1c", ["r x [1]", "a x 1"]),
        ("list-append", "G-single", ["a x 1", "r x []"]),
        ("rw-register", "G0", ["r x 2, w x 1", "w x 2"]),
        ("rw-register", "G1c", ["r x 1", "w x 1"]),
        ("rw-register", "G-single", ["w x 1", "w x 2", "r x 1"]),
    ],
)
def test_process_and_real_time_forms(model, anomaly, transactions, processes, form):
    events = in_turn(*transactions, processes=processes)
    assert anomalies(check(events, model)) == [f"{anomaly}-{form}"]
    weaker = check(events, model, consistency="serializable")
    assert weaker.verdict == "valid"
    assert weaker.ruled_out == list(LEVELS[-2 if form == "process" else -1 :])


def test_the_search_finds_what_no_cycle_among_blind_writes_shows():
    """The second write fits neither before the first, nor after it and before the read."""
    events = history("""
        0 invoke txn [[w x 1] [r y nil]]
        1 invoke txn [[w x 2] [w y 2]]
        0 ok txn [[w x 1] [r y nil]]
        1 ok txn [[w x 2] [w y 2]]
        2 does txn [[r x 1]]
    """)
    strict = check(events, "rw-register")
    assert (strict.verdict, anomalies(strict)) == ("invalid", ["no-version-order-realtime"])
    weaker = check(events, "rw-register", consistency="serializable")
    assert (weaker.verdict, weaker.ruled_out) == ("valid", ["strict-serializable"])


def test_a_cycle_is_the_shortest_and_gives_a_reason_for_each_edge():
    long_way = ["a p 1, r s [1]", "r p [1], a q 1", "r q [1], a s 1"]
    judgement = check(together(*long_way, "a x 1, r y [2]", "a y 2, r x [1]"), "list-append")
    assert judgement.findings[0].sentences == [
        '#3 comes before #4: #3 appended 1 to "x", and #4 read it.',
        '#4 comes before #3: #4 appended 2 to "y", and #3 read it.',
        "So #3 would come before itself.",
    ]


def test_a_crashed_transaction_may_commit_late_or_never():
    start = "0 invoke txn [[append x 1]]\n0 info txn nil\n0 does txn [[r x []]]\n"
    assert check(history(start), "list-append").verdict == "valid"
    assert check(history(start + "0 does txn [[r x [1]]]"), "list-append").verdict == "valid"


def test_registers_may_start_elsewhere():
    assert check(in_turn("r x 0"), "rw-register", initial=0).verdict == "valid"
    assert anomalies(check(in_turn("r x nil"), "rw-register", initial=0)) == ["garbage-read"]


def test_a_failed_write_may_be_tried_again():
    assert check(together("!a x 1", "a x 1", "r x [1]"), "list-append").verdict == "valid"


def test_without_a_read_nothing_was_tested():
    assert check(in_turn("a x 1", "a x 2"), "list-append").verdict == "unknown"


@pytest.mark.parametrize(
    ("model", "transactions", "message"),
    [
        ("list-append", ["a x 1", "a x 1"], "event 2: 1 is written to .* twice"),
        ("list-append", ["w x 1"], 'does not know the step "w"'),
        ("list-append", ["r x 1"], "a read must return a list"),
        ("rw-register", ["w x"], r"a step must be \[verb key value\]"),
        ("rw-register", ["w x nil"], "also the initial value"),
    ],
)
def test_histories_that_do_not_fit_are_refused(model, transactions, message):
    with pytest.raises(UsageError, match=message):
        check(in_turn(*transactions), model)
