import itertools

import pytest

from checkers.tests.notation import history, judged, verdict, witness
from redquake_checkers.checking import check
from redquake_core.errors import UsageError

DIFFERENT = ["1", "true", "1.0", '"1"', "[1]", "[true]", "{1 1}", "{1 true}", "#{1}", "0", "false"]


@pytest.mark.parametrize(
    ("model", "put", "get"),
    [("cas-register", "write", "read"), ("kv", "put", "get"), ("queue", "enqueue", "dequeue")],
)
def test_a_value_equals_only_itself(model, put, get):
    for written, read in itertools.product(DIFFERENT, repeat=2):
        text = f"0 does {put} {written}\n0 does {get} {read}"
        assert verdict(model, text) == ("valid" if written == read else "invalid")


def test_a_stale_read_is_shown_with_the_two_writes():
    judgement = judged(
        "cas-register",
        """
        0 does write 1
        1 does read 1
        0 does write 2
        1 does read 2
        1 does read 1
        """,
    )
    assert witness(judgement) == ["write 1", "write 2", "read 2", "read 1"]
    assert judgement.findings[0].culprit == 8
    assert judgement.findings[0].states == ["2 or something later"]


def test_the_search_cuts_its_witness_down():
    noise = "0 does write 1\n1 does read 1\n0 does write 2\n1 does read 2\n" * 50
    judgement = judged("cas-register", noise + "2 invoke cas [3 1]\n1 does read 1")
    assert (judgement.method, witness(judgement)) == ("search", ["read 2", "read 1"])
    assert judgement.findings[0].states == ["2"]


@pytest.mark.parametrize("end", ["0 info write 1", "3 does read nil"])
def test_a_crashed_write_may_take_effect_at_any_later_time_but_once(end):
    start = f"0 invoke write 1\n{end}\n1 does write 2\n1 does read 2\n1 does read 1\n"
    assert verdict("cas-register", start) == "valid"
    assert verdict("cas-register", start + "1 does write 2\n1 does read 1") == "invalid"


def test_a_failed_write_had_no_effect():
    judgement = judged("cas-register", "0 invoke write 1\n0 fail write 1\n1 does read 1")
    assert judgement.findings[0].sentences[-1] == "#0 (write 1, failed) had no effect."


def test_registers_start_at_nil_unless_told():
    assert verdict("cas-register", "0 does read 0") == "invalid"
    assert verdict("cas-register", "0 does read 0", initial=0) == "valid"
    assert verdict("cas-register", "0 does read nil", initial=0) == "invalid"
    reads = "0 does txn [[:r :x 1] [:r 7 2]]"
    assert verdict("multi-register", reads, initial={"x": 1, "7": 2}) == "valid"
    assert verdict("multi-register", reads, initial=1) == "invalid"


def test_compare_and_sets_cannot_vouch_for_each_other():
    text = "0 invoke cas [1 2]\n1 invoke cas [2 1]\n0 ok cas [1 2]\n1 ok cas [2 1]"
    assert witness(judged("cas-register", text)) == ["cas [1 2]", "cas [2 1]"]


@pytest.mark.parametrize("text", ["", "0 invoke write 1\n0 fail write 1\n0 invoke read"])
def test_a_history_in_which_nothing_succeeded_is_unknown(text):
    assert verdict("cas-register", text) == "unknown"


def test_writes_alone_test_nothing():
    judgement = judged("cas-register", "0 does write 1")
    assert (judgement.verdict, judgement.reason) == (
        "unknown",
        "nothing was read back",
    )


KEYED = """
0 does write [:a 1]
0 does write [:b 2]
0 does cas [:a [1 3]]
0 invoke read [:b nil]
0 ok read [:b %s]
"""


def test_pairs_split_the_history_by_key():
    assert verdict("cas-register", KEYED % 2) == "valid"
    judgement = judged("cas-register", KEYED % 3)
    assert [(op.key, op.value) for op in judgement.findings[0].operations] == [("b", 3)]


def test_a_key_field_splits_the_history():
    events = history("0 does acquire\n1 does acquire")
    keyed = [{**event, "key": [1, True][event["process"]]} for event in events]
    assert check(keyed, "mutex").verdict == "valid"
    assert check(keyed, "mutex", independent=False).verdict == "invalid"
    with pytest.raises(UsageError, match="event 2: this operation has no key"):
        check(keyed[:2] + events[2:], "mutex")


def test_a_list_of_two_is_a_value_where_reads_name_no_key():
    writes = "0 does write [1 2]\n0 does write [3 4]\n"
    assert verdict("cas-register", writes + "0 does read [1 2]") == "invalid"
    assert verdict("cas-register", writes + "0 does cas [[3 4] [5 6]]") == "valid"
    assert verdict("cas-register", writes + "0 does cas [[1 2] [5 6]]") == "invalid"
    assert verdict("cas-register", writes + "0 does cas [1 [2 6]]") == "valid"


def test_plain_compare_and_sets_are_not_pairs():
    assert verdict("cas-register", "0 does cas [0 1]\n0 does cas [1 2]", initial=0) == "valid"
    assert verdict("cas-register", "0 does cas [0 1]\n0 does cas [0 2]", initial=0) == "invalid"


def test_half_keyed_histories_are_refused():
    with pytest.raises(UsageError, match=r"event 8: expected a \[key value\] pair, not 5"):
        judged("cas-register", KEYED % 2 + "0 does write 5")
    with pytest.raises(UsageError, match=r'expected a \["b" value\] pair, not \["a" 3\]'):
        judged("cas-register", KEYED.replace("[:b %s]", "[:a 3]"))


def test_keyed_updates_with_reads_that_name_no_key_are_refused():
    with pytest.raises(UsageError, match=r"event 4: expected a \[key value\] pair, not nil"):
        judged("cas-register", "0 does write [:a 1]\n0 does cas [:a [1 2]]\n0 does read [:a 2]")


def test_what_a_lock_carries_is_no_key():
    assert verdict("mutex", "0 does acquire [:a nil]\n1 does acquire [:b nil]") == "valid"
    assert verdict("mutex", "0 does acquire [:a 1]\n1 does acquire [:b 2]") == "invalid"


def test_keyed_transactions():
    text = "0 does txn [1 [[:w :x 1]]]\n0 does txn [2 [[:r :x %s]]]"
    assert verdict("multi-register", text % "nil") == "valid"
    assert verdict("multi-register", text % "1") == "invalid"


def test_a_missing_key_reads_as_nil_or_as_empty():
    text = '0 does get nil\n0 does get ""\n0 does append "a"\n0 does append "b"\n0 does get "%s"'
    assert verdict("kv", text % "ab") == "valid"
    assert judged("kv", text % "ba").verdict == "invalid"


def test_a_mutex_says_when_the_counts_are_wrong():
    (finding,) = judged(
        "mutex", "0 does acquire\n0 does release\n" + "0 does acquire\n" * 2
    ).findings
    assert finding.states == ["a held lock"]
    assert "3 acquires had succeeded, against 1 release" in finding.sentences[-1]


@pytest.mark.parametrize("model", ["queue", "priority-queue"])
@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("1 does dequeue 1\n1 does dequeue 2\n1 does dequeue nil", "valid"),
        ("1 does dequeue 2", "invalid"),
        ("1 does dequeue nil", "invalid"),
        ("1 invoke dequeue\n1 fail dequeue", "unknown"),
        ("1 invoke dequeue\n1 fail dequeue\n1 does dequeue 1", "valid"),
        ("1 does dequeue 1\n1 does dequeue 1", "invalid"),
        ("1 does dequeue 1\n1 does dequeue 2\n0 does enqueue 1\n1 does dequeue 1", "valid"),
        ("2 invoke dequeue\n1 does dequeue 2", "valid"),
        ("1 does dequeue 2\n2 invoke dequeue", "invalid"),
        ("2 invoke dequeue\n1 does dequeue nil", "invalid"),
        ("2 invoke dequeue\n3 invoke dequeue\n1 does dequeue nil", "valid"),
        ("2 invoke enqueue 3\n1 does dequeue 1\n1 does dequeue 2\n1 does dequeue nil", "valid"),
    ],
)
def test_queues(model, rest, expected):
    assert verdict(model, "0 does enqueue 1\n0 does enqueue 2\n" + rest) == expected


def test_equal_priorities_leave_in_any_order():
    start = "0 does enqueue [2 :a]\n0 does enqueue [1.5 :b]\n0 does enqueue [1.5 :c]\n"
    assert verdict("priority-queue", start + "0 does dequeue [1.5 :c]") == "valid"
    assert verdict("priority-queue", start + "0 does dequeue [2 :a]") == "invalid"


def test_an_empty_dequeue_is_refuted_by_items_that_overlap():
    judgement = judged(
        "queue",
        """
        0 does enqueue 1
        1 invoke dequeue
        0 does enqueue 2
        0 does dequeue 1
        1 ok dequeue nil
        0 does dequeue 2
        """,
    )
    assert judgement.findings[0].states == ["a queue holding 1", "a queue holding 2"]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("register", {}, "unknown model .*choose from cas-register"),
        ("kv", {"consistency": "serializable"}, "kv takes no consistency level"),
        ("list-append", {"consistency": "causal"}, "unknown level"),
        ("queue", {"initial": 1}, "queue takes no initial value"),
        ("counter", {"initial": "x"}, "must be a number"),
    ],
)
def test_options_that_do_not_suit_are_refused(model, options, message):
    with pytest.raises(UsageError, match=message):
        check([], model, **options)


def test_a_stale_read_among_repeated_values_is_proved_by_three_operations():
    in_flight = "".join(f"{10 + n} invoke write {3 + n % 4}\n" for n in range(40))
    judgement = judged(
        "cas-register", in_flight + "0 does write 1\n" * 2 + "0 does write 2\n1 does read 1"
    )
    assert witness(judgement) == ["write 1", "write 2", "read 1"]
    assert judgement.findings[0].states == ["2", "3", "4", "5", "6"]


def test_transactions_that_only_write_test_nothing():
    writes = "0 does txn [[w x 1] [w y 1]]\n"
    assert judged("multi-register", writes).verdict == "unknown"
    assert judged("multi-register", writes + "0 does txn [[r x 1]]").reason is None


def test_keys_on_which_nothing_succeeded_are_counted():
    judgement = judged(
        "cas-register", "0 invoke read [a nil]\n0 ok read [a nil]\n0 invoke write [b 1]"
    )
    assert judgement.verdict == "valid"
    assert judgement.reason == "but nothing was tested on 1 of the 2 keys"
