"""The settings, switches and counters that other people's tests rely on."""

from testkit.versions import versions


def test_active_expiry_can_be_turned_off(engine, call):
    call("DEBUG SET-ACTIVE-EXPIRE 0", now_ms=1)
    call("SET k v PX 1", now_ms=1)
    engine.expire_due(10, most=10)
    assert engine.expired_keys == 0
    call("DEBUG SET-ACTIVE-EXPIRE 1", now_ms=10)
    assert engine.next_deadline_ms <= 10
    engine.expire_due(11, most=10)
    assert engine.expired_keys == 1


def test_an_empty_server_can_be_out_of_memory(transcript):
    transcript("""
        CONFIG SET maxmemory 1
        SET k v                   -> -OOM ...
    """)


def test_a_lower_memory_limit_evicts_at_once(engine, call):
    call("SET k v")
    call("CONFIG SET maxmemory-policy allkeys-lru maxmemory 1")
    assert engine.evicted_keys == 1


def test_the_limit_of_tracked_keys(dialogue):
    dialogue("""
        A: HELLO 3                -> {...}
        A: CLIENT TRACKING ON     -> +OK
        A: MGET a b               -> [nil nil]
        B: INFO stats             -> "...tracking_total_keys:2..."
        B: CONFIG SET tracking-table-max-keys 1 -> +OK
        A:                        -> ["invalidate" [...]]
    """)


@versions("redis 7.4")
def test_info_counts_waiters_and_watchers(dialogue):
    dialogue("""
        A: BLPOP a b 0
        B: WATCH w                -> +OK
        B: INFO clients           -> "...watching_clients:1...total_blocking_keys:2..."
    """)
