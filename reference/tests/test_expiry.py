from redquake_reference.engine.engine import NEVER_MS


def test_conditions(transcript):
    transcript("""
        EXPIRE k 100              -> 0
        SET k v
        EXPIRE k 100 XX           -> 0
        EXPIRE k 100 GT           -> 0
        EXPIRE k 500 LT           -> 1
        EXPIRE k 100 NX           -> 0
        EXPIRE k 900 LT           -> 0
        EXPIRE k 900 GT XX        -> 1
        EXPIRE k 1 NX GT          -> -ERR NX and XX, GT or LT options at the same time ...
        EXPIRE k 1 SOON           -> -ERR Unsupported option SOON
        PERSIST k                 -> 1
        PERSIST k                 -> 0
    """)


def test_edges(transcript):
    transcript("""
        SET k v
        EXPIRE k 9223372036854775807 -> -ERR invalid expire time in 'expire' command
        PEXPIREAT k 4000000000500 -> 1
        PEXPIRETIME k             -> 4000000000500
        EXPIRETIME k              -> 4000000001
        EXPIRE k -1               -> 1
        TTL k                     -> -2
    """)


def test_a_key_lives_through_its_last_millisecond(call):
    call("SET k v PX 10", now_ms=0)
    assert call("GET k", now_ms=10) == '"v"'
    assert call("GET k", now_ms=11) == "nil"


def test_keys_that_nobody_reads_expire(engine, call):
    call("SET early v PX 10", now_ms=0)
    call("SET late v PX 10", now_ms=0)
    call("PEXPIRE late 50", now_ms=0)
    call("SET kept v PX 10", now_ms=0)
    call("PERSIST kept", now_ms=0)
    call("SWAPDB 0 1", now_ms=0)
    assert engine.next_deadline_ms == 10
    engine.expire_due(20, most=100)
    assert list(engine.databases[1].values) == [b"late", b"kept"]
    assert engine.next_deadline_ms == 50
    engine.expire_due(60, most=100)
    assert list(engine.databases[1].values) == [b"kept"]
    assert engine.next_deadline_ms == NEVER_MS


def test_a_deadline_that_is_often_moved_leaves_little_behind(engine, call):
    for now_ms in range(1000):
        call("SET k v PX 5000", now_ms=now_ms)
    engine.expire_due(10_000, most=100)
    assert engine.next_deadline_ms == NEVER_MS
    assert not engine.databases[0].values
