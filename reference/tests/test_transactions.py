import pytest

from redquake_reference.engine import admission
from redquake_reference.engine.commands import transactions


def test_an_error_while_running_stops_nothing(transcript):
    transcript("""
        EXEC                      -> -ERR EXEC without MULTI
        MULTI                     -> +OK
        MULTI                     -> -ERR MULTI calls can not be nested
        WATCH k                   -> -ERR WATCH inside MULTI is not allowed
        SET k v                   -> +QUEUED
        INCR k                    -> +QUEUED
        GET k                     -> +QUEUED
        EXEC                      -> [+OK -ERR value is not an integer or out of range "v"]
    """)


def test_an_error_while_queuing_aborts(transcript):
    transcript("""
        MULTI
        SET k v
        GET                       -> -ERR wrong number of arguments for 'get' command
        SET k w                   -> +QUEUED
        EXEC                      -> -EXECABORT Transaction discarded because of previous errors.
        MULTI
        EXEC now                  -> -EXECABORT Transaction discarded because of: wrong number ...
        DISCARD                   -> -ERR DISCARD without MULTI
        EXISTS k                  -> 0
    """)


@pytest.mark.parametrize(
    ("command", "outcome"),
    [
        ("SET k v", "nil-array"),
        ("EXPIRE k 100", "nil-array"),
        ("FLUSHALL", "nil-array"),
        ("SWAPDB 0 1", "nil-array"),
        ("SETNX k w", "[]"),
        ("PERSIST k", "[]"),
        ("DEL missing", "[]"),
        ("SWAPDB 1 2", "[]"),
    ],
)
def test_what_breaks_a_watch(dialogue, command, outcome):
    dialogue(f"""
        A: SET k v                -> +OK
        A: WATCH k missing        -> +OK
        B: {command}              -> ...
        A: MULTI                  -> +OK
        A: EXEC                   -> {outcome}
        A: MULTI                  -> +OK
        A: EXEC                   -> []
    """)


@pytest.mark.parametrize(("watched_at_ms", "outcome"), [(5, "nil-array"), (15, "[]")])
def test_expiry_breaks_only_an_earlier_watch(call, watched_at_ms, outcome):
    call("SET k v PX 10", now_ms=0)
    call("WATCH k", now_ms=watched_at_ms)
    call("MULTI", now_ms=20)
    assert call("EXEC", now_ms=20) == outcome


def test_a_transaction_cannot_grow_for_ever(call, monkeypatch):
    monkeypatch.setattr(admission, "MAX_TRANSACTION_BYTES", 1000)
    call("MULTI")
    assert any(call("INCR k").startswith("-OOM") for _ in range(10))
    assert call("EXEC").startswith("-EXECABORT")
    assert call("GET k") == "nil"


def test_replies_past_the_limit_are_left_out_but_their_commands_run(call, monkeypatch):
    monkeypatch.setattr(transactions, "MAX_REPLIES_BYTES", 20)
    for line in ("RPUSH l a b", "MULTI", "LRANGE l 0 -1", "LPOP l"):
        call(line)
    assert call("EXEC").startswith('[["a" "b"] -OOM the command ran')
    assert call("LLEN l") == "1"
