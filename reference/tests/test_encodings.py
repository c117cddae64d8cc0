"""What follows from Redis's encodings and their settings."""

from testkit.versions import versions


def test_strings(transcript):
    transcript(f"""
        OBJECT ENCODING none      -> nil
        MSET a -7 b 007 c {"x" * 44} d {"x" * 45}
        OBJECT ENCODING a         -> "int"
        OBJECT ENCODING b         -> "embstr"
        OBJECT ENCODING c         -> "embstr"
        OBJECT ENCODING d         -> "raw"
        APPEND a 1
        OBJECT ENCODING a         -> "raw"
    """)


@versions("1.0")
def test_collections_outgrow_their_limits(transcript, profile):
    is_newer = profile.is_among("7.2")
    transcript(f"""
        CONFIG SET hash-max-ziplist-entries 1 zset-max-listpack-value 3 list-max-listpack-size 2
        CONFIG GET hash-max-listpack-entries -> ["hash-max-listpack-entries" "1"]
        CONFIG SET zset-max-listpack-entries -1 -> -ERR CONFIG SET failed ...
        HSET h a 1
        OBJECT ENCODING h         -> "listpack"
        HSET h b 2
        OBJECT ENCODING h         -> "hashtable"
        ZADD z 1 abc
        OBJECT ENCODING z         -> "listpack"
        ZADD z 1 abcd
        OBJECT ENCODING z         -> "skiplist"
        SADD s 1 -2
        OBJECT ENCODING s         -> "intset"
        SADD s x
        OBJECT ENCODING s         -> "{"listpack" if is_newer else "hashtable"}"
        RPUSH l a b
        OBJECT ENCODING l         -> "{"listpack" if is_newer else "quicklist"}"
        RPUSH l c
        OBJECT ENCODING l         -> "quicklist"
    """)


@versions("redis 7.4")
def test_a_hash_with_deadlines(transcript):
    transcript("""
        HSET h a 1
        HEXPIRE h 100 FIELDS 1 a
        OBJECT ENCODING h         -> "listpackex"
        INFO keyspace             -> "...subexpiry=1..."
    """)


def test_rough_trims_take_whole_nodes(transcript):
    transcript("""
        CONFIG SET stream-node-max-entries 2
        EVAL "for i = 1, 7 do redis.call('XADD', 's', i, 'f', 'v') end" 0
        XTRIM s MAXLEN ~ 4        -> 2
        XADD s MAXLEN ~ 3 8 f v
        XLEN s                    -> 4
    """)


def test_the_effects_of_rough_trims_are_exact(engine, call):
    call("CONFIG SET stream-node-max-entries 2")
    for _ in range(7):
        call("XADD s * f v")
    engine.keep_effects()
    call("XTRIM s MAXLEN ~ 4")
    call("XADD s MAXLEN ~ 3 LIMIT 9 * f v")
    effects = [b" ".join(effect.command) for effect in engine.effects]
    assert effects == [b"XTRIM s MAXLEN 5", b"XADD s MAXLEN 4 * f v"]


def test_memory_usage(transcript, call):
    transcript("""
        MEMORY USAGE none         -> nil
        MEMORY USAGE none SAMPLES -1 -> -ERR syntax error
    """)
    call("SETRANGE k 999 x")
    assert 1000 < int(call("MEMORY USAGE k SAMPLES 0")) < 1200
