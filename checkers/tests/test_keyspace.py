import pytest

from redquake_checkers.keyspace import LIFETIME_S, NO_EXPIRY, NO_KEY, WRONG_REPLY, check_keyspace
from redquake_core.history import Event


def history(*operations):
    """Each is a name, a value and perhaps an error, and ends before the next begins."""
    events = []
    for process, (f, value, *error) in enumerate(operations):
        asked = [value[0], None] if f in ("read", "ttl") else value
        events.append(Event(len(events), 0, process, "invoke", f, asked))
        events.append(Event(len(events), 0, process, "info" if error else "ok", f, value, *error))
    return events


WRITE, DELETE = ("write", ["a", 1]), ("delete", ["a", None])
APPEND = ("txn", [["append", "x", 2]])


def test_each_key_is_judged_by_itself():
    reads = ("read", ["b", None]), ("read", ["a", 1]), ("txn", [["r", "x", [2]]])
    ending = ("ttl", ["a", LIFETIME_S - 9]), DELETE, ("read", ["a", None]), ("ttl", ["a", NO_KEY])
    assert check_keyspace(history(WRITE, APPEND, *reads, *ending)).verdict == "valid"


@pytest.mark.parametrize(
    ("operations", "anomaly"),
    [
        ([("read", ["a", None])], "not-linearizable"),
        ([DELETE, ("read", ["a", 1])], "not-linearizable"),
        ([("read", ["b", 1])], "not-linearizable"),
        ([APPEND, ("txn", [["r", "x", []]]), ("txn", [["r", "x", [2]]])], "G-single-realtime"),
        ([("ttl", ["a", NO_EXPIRY])], "wrong-expiry"),
        ([("ttl", ["a", LIFETIME_S // 1000])], "wrong-expiry"),
        ([("read", ["a", None], f"{WRONG_REPLY}: OK")], "wrong-reply"),
    ],
)
def test_what_follows_a_write(operations, anomaly):
    assert [each.anomaly for each in check_keyspace(history(WRITE, *operations)).findings] == [
        anomaly
    ]


def test_a_history_in_which_nothing_succeeded_has_no_verdict():
    assert check_keyspace(history((*WRITE, "timed out"))).verdict == "unknown"
