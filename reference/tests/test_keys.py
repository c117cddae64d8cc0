from collections import Counter


def test_rename_and_copy_carry_the_deadline(transcript):
    transcript("""
        RENAME a b                -> -ERR no such key
        SET a 1 EX 100
        SET b 2 EX 500
        RENAMENX a b              -> 0
        RENAME a a                -> +OK
        RENAME a b                -> +OK
        TTL b                     -> 100
        COPY b c                  -> 1
        COPY b c                  -> 0
        TTL c                     -> 100
        COPY b b                  -> -ERR source and destination objects are the same
        EXISTS a b b c            -> 3
        DEL a b b c               -> 2
    """)


def test_a_copy_shares_nothing(transcript):
    transcript("""
        RPUSH a x
        COPY a b
        RPUSH b y
        LRANGE a 0 -1             -> ["x"]
        APPEND s ab
        COPY s t
        SETRANGE t 0 z
        GET s                     -> "ab"
    """)


def test_databases(transcript):
    transcript("""
        SET a 1 EX 100
        MOVE a 16                 -> -ERR DB index is out of range
        MOVE a 1                  -> 1
        DBSIZE                    -> 0
        SWAPDB 0 x                -> -ERR invalid second DB index
        SWAPDB 0 1                -> +OK
        TTL a                     -> 100
        RANDOMKEY                 -> "a"
        COPY a a DB 2             -> 1
        FLUSHDB x                 -> -ERR syntax error
        FLUSHDB ASYNC             -> +OK
        RANDOMKEY                 -> nil
        SELECT 2
        KEYS *                    -> ["a"]
        FLUSHALL                  -> +OK
        DBSIZE                    -> 0
    """)


def test_scan_and_object(transcript):
    transcript("""
        SET s 1
        RPUSH l x
        SCAN 0 TYPE LIST          -> ["0" ["l"]]
        SCAN 0 MATCH s*           -> ["0" ["s"]]
        SCAN x                    -> -ERR invalid cursor
        SCAN 0 COUNT 0            -> -ERR syntax error
        OBJECT REFCOUNT l         -> 1
        OBJECT FREQ l             -> -ERR An LFU maxmemory policy is not selected...
        OBJECT HELP               -> [+OBJECT ...]
    """)


def test_idle_time_counts_from_the_last_use(call):
    call("SET k v", now_ms=1000)
    call("GET k", now_ms=3000)
    call("EXISTS k", now_ms=5000)
    assert call("OBJECT IDLETIME k", now_ms=9000) == "6"


def test_randomkey_follows_the_keyspace(call):
    call("MSET a 1 b 1 c 1", now_ms=0)
    call("RANDOMKEY", now_ms=0)
    call("DEL a", now_ms=0)
    call("RPUSH d x", now_ms=0)
    call("PEXPIRE b 5", now_ms=0)
    drawn = Counter(call("RANDOMKEY", now_ms=10) for _ in range(100))
    assert drawn.keys() == {'"c"', '"d"'}
    assert min(drawn.values()) > 30
