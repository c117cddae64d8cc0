import pytest

from redquake_conformance.oracle.compare import compare
from redquake_conformance.replies import describe
from redquake_reference.wire import (
    NULL_ARRAY,
    Error,
    Fields,
    Loose,
    Map,
    Members,
    Pairs,
    Status,
    Unordered,
)

NEAR_TEN = Loose(10, lambda seen: abs(seen - 10) <= 1)


@pytest.mark.parametrize(
    ("expected", "actual", "protocol"),
    [
        (0.1, b"0.10000000000000001", 2),
        (1e17, b"100000000000000000", 2),
        (NULL_ARRAY, None, 3),
        (Members([b"a", b"b"]), [b"b", b"a"], 2),
        (Map([b"a", b"1", b"b", b"2"]), Map([b"b", b"2", b"a", b"1"]), 3),
        (Pairs([[b"a", 1.0]]), [b"a", b"1"], 2),
        (Pairs([[b"a", 1.0]]), [[b"a", 1.0]], 3),
        (Unordered([[b"a", NEAR_TEN], [b"b", 2]]), [[b"b", 2], [b"a", 11]], 2),
        (Error("ERR syntax error"), Error("ERR what?"), 2),
        (Fields([b"length", 1]), [b"newer", 0, b"length", 1], 2),
    ],
)
def test_what_redis_could_have_said_matches(expected, actual, protocol):
    assert compare(expected, actual, protocol) is None


@pytest.mark.parametrize(
    ("expected", "actual", "protocol", "severity"),
    [
        (b"a", Status(b"a"), 2, "type"),
        ([b"a"], [Status(b"a")], 2, "type"),
        (1, b"1", 2, "type"),
        (1, True, 3, "type"),
        (NULL_ARRAY, None, 2, "type"),
        (1.5, b"1.5", 3, "type"),
        (Members([b"a"]), [b"a"], 3, "type"),
        (Pairs([[b"a", 1.0]]), [b"a", 1.0], 3, "type"),
        (NEAR_TEN, 12, 2, "value"),
        (NEAR_TEN, None, 2, "value"),
        (b"", None, 2, "value"),
        (Fields([b"length", 1]), [b"newer", 1], 2, "value"),
        (Map([b"a", b"1"]), [b"a", b"1", b"b", b"2"], 2, "value"),
        (b"1", b"1.0", 2, "value"),
        ([b"a", b"b"], [b"b", b"a"], 2, "value"),
        (Members([b"a", b"b"]), [b"a", b"a"], 2, "value"),
        (Map([b"a", b"1", b"b", b"2"]), [b"a", b"2", b"b", b"1"], 2, "value"),
        ([Status(b"a"), 1], [b"a", 2], 2, "value"),
        (Loose(1, lambda seen: True), Error("ERR no"), 2, "error"),
        (Error("WRONGTYPE no"), Error("ERR WRONGTYPE no"), 2, "error"),
        (Error("ERR syntax error"), 0, 2, "error"),
        (0, Error("ERR syntax error"), 2, "error"),
    ],
)
def test_a_difference_is_ranked(expected, actual, protocol, severity):
    assert compare(expected, actual, protocol).severity == severity


def test_a_long_reply_is_shown_where_it_differs():
    right = [b"%d" % number for number in range(500)]
    wrong = [*right[:300], b"oops", *right[301:]]
    assert '"299", "oops", "301"' in describe(wrong, other=right)
    assert describe(wrong, other=right).endswith("of 500)")
