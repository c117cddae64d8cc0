import pytest

from checkers.tests.notation import anomalies, judged, verdict, witness


@pytest.mark.parametrize(
    ("last_read", "expected"),
    [
        ("{0 3, 1 7}", []),
        ("{0 3, 1 8}", ["wrong-total"]),
        ("{0 -1, 1 11}", ["negative-balance"]),
        ("{0 nil, 1 10}", ["nil-balance"]),
        ("{0 3}", ["wrong-total"]),
        ("[9.9 0.1]", []),
    ],
)
def test_bank(last_read, expected):
    start = "0 does read {0 10, 1 0}\n0 does transfer {:from 0, :to 1, :amount 7}\n"
    assert anomalies(judged("bank", f"{start}0 does read {last_read}")) == expected


def test_a_bank_blames_the_odd_read_unless_it_knows_the_total():
    reads = "0 does read {0 9}\n0 does read {0 10}\n0 does read {0 10}"
    assert judged("bank", reads).findings[0].culprit == 0
    assert judged("bank", reads, initial=9).findings[0].culprit == 2
    assert verdict("bank", "0 does read {0 9}", initial={0: 4, 1: 6}) == "invalid"


@pytest.mark.parametrize(
    ("read", "expected"), [(2, ["read-too-low"]), (3, []), (15, []), (16, ["read-too-high"])]
)
def test_a_counter_has_bounds(read, expected):
    text = f"""
    0 does add 5
    1 invoke add 100
    1 fail add 100
    2 invoke add -2
    0 invoke read
    3 does add 10
    0 ok read {read}
    0 does add 1000
    """
    assert anomalies(judged("counter", text)) == expected


def test_a_counter_sums_exactly():
    assert (
        verdict("counter", "0 does add 0.1\n0 does add 0.2\n0 does read 1.3", initial=1) == "valid"
    )


@pytest.mark.parametrize(
    ("reads", "expected"),
    [
        (["[1]"], []),
        (["[]", "#{1 3}"], []),
        (["[3]"], ["lost"]),
        (["[1 3]", "[1]"], ["lost"]),
        (["[true]"], ["unexpected", "lost"]),
        (["[1 2]"], ["unexpected"]),
        (["[1 4]", "[1]"], ["unexpected"]),
        (["[1 1]"], ["duplicate"]),
    ],
)
def test_set(reads, expected):
    start = "0 does add 1\n1 invoke add 2\n1 fail add 2\n2 invoke add 3\n"
    text = start + "".join(f"0 does read {read}\n" for read in reads) + "0 does add 4"
    assert anomalies(judged("set", text)) == expected


def test_a_lost_element_is_shown_with_its_add():
    assert witness(judged("set", "0 does add 1\n0 does add 2\n0 does read [2]")) == [
        "add 1",
        "read [2]",
    ]


@pytest.mark.parametrize(
    ("model", "text"),
    [
        ("bank", "0 does transfer {}"),
        ("counter", "0 does add 1\n0 invoke read\n0 fail read"),
        ("set", "0 does add 1"),
        ("set", "0 does read []\n0 does add 1"),
    ],
)
def test_without_a_telling_read_nothing_was_tested(model, text):
    assert verdict(model, text) == "unknown"


def test_a_bank_whose_reads_found_no_account_tested_nothing():
    assert judged("bank", "0 does read {}").verdict == "unknown"
    assert judged("bank", "0 does read {}", initial=10).verdict == "invalid"
