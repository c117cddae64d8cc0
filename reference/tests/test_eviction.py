import pytest

from redquake_reference.engine import eviction

VALUE = "v" * 1000
OOM = "-OOM command not allowed when used memory > 'maxmemory'."


def test_without_eviction_only_growth_is_refused(transcript):
    transcript(f"""
        MSET a 1 b 1 c 1
        CONFIG SET maxmemory 1    -> +OK
        SET k v                   -> {OOM}
        GET a                     -> "1"
        DEL a                     -> 1
        MULTI                     -> +OK
        GET b                     -> {OOM}
        EXEC                      -> -EXECABORT ...
        EVAL "return redis.pcall('SET', 'k', 1)" 0 -> {OOM}
        EVAL "redis.call('DEL', 'b') return redis.call('SET', 'k', 1)" 0 -> +OK
        EVAL "#!lua\\nreturn 1" 0 -> -OOM ...
        EVAL "#!lua flags=allow-oom\\nreturn redis.call('SET', 'k', 1)" 0 -> +OK
        EVAL "#!lua flags=no-writes\\nreturn 1" 0 -> 1
    """)


def test_exec_is_refused_if_memory_ran_out_meanwhile(dialogue):
    dialogue("""
        A: SET k v                -> +OK
        A: MULTI                  -> +OK
        A: APPEND k v             -> +QUEUED
        B: CONFIG SET maxmemory 1 -> +OK
        A: EXEC                   -> -EXECABORT Transaction discarded because of: OOM ...
    """)


def test_lru_keeps_what_is_used(engine, call):
    call("CONFIG SET maxmemory 100kb maxmemory-policy allkeys-lru")
    for step in range(1000):
        assert call(f"SET cold{step} {VALUE}", now_ms=step) == "+OK"
        call(f"SETNX hot{step % 10} {VALUE}" if step < 10 else f"GET hot{step % 10}", now_ms=step)
    assert call("EXISTS " + " ".join(f"hot{n}" for n in range(10))) == "10"
    assert 95_000 < eviction.used_bytes(engine) <= 100 * 1024


@pytest.mark.parametrize(
    ("policy", "survivor"), [("volatile-lru", "soon"), ("volatile-ttl", "late")]
)
def test_volatile_policies_spare_other_keys(call, policy, survivor):
    call(f"SET lasting {VALUE}", now_ms=0)
    call(f"SET late {VALUE} PXAT 9000", now_ms=1)
    call(f"SET soon {VALUE} PXAT 5000", now_ms=2)
    call(f"CONFIG SET maxmemory 2500 maxmemory-policy {policy}", now_ms=3)
    assert call("KEYS *", now_ms=4) == f'["lasting" "{survivor}"]'
    call("CONFIG SET maxmemory 1", now_ms=5)
    assert call("SET k v", now_ms=6) == OOM
    assert call("KEYS *", now_ms=7) == '["lasting"]'


def test_memory_is_counted_through_every_change(engine, call):
    call("CONFIG SET maxmemory 1gb")
    for line in (f"RPUSH l {VALUE}", f"APPEND l2 {VALUE}", "RENAME l2 s", "MOVE s 1", "SWAPDB 0 1"):
        call(line)
    assert 2000 < eviction.used_bytes(engine) < 2500
    call("FLUSHDB")
    call("SELECT 1")
    call("LPOP l")
    assert [each.census.total_bytes for each in engine.databases[:2]] == [0, 0]
