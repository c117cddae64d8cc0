"""Commands and options on data that came after Redis 7.0."""

from testkit.versions import versions


@versions("redis 8.4, valkey 8.1")
def test_set_if_equal(transcript):
    transcript("""
        SET k b IFEQ a          -> nil
        SET k a
        SET k b IFEQ x GET      -> "a"
        SET k b IFEQ a EX 100   -> +OK
        TTL k                   -> 100
        SET k b NX IFEQ a       -> -ERR syntax error
        HSET h f v
        SET h b IFEQ a          -> -WRONGTYPE ...
    """)


@versions("redis 8.4")
def test_digests_and_inequality(transcript):
    transcript("""
        SET k v IFNE x                     -> +OK
        DIGEST k                           -> "f7042be43fb80714"
        SET k w IFDNE f7042be43fb80714     -> nil
        SET k w IFDEQ f7                   -> -ERR must be exactly 16 hexadecimal characters
        DELEX k IFNE v                     -> 0
        DELEX k IF v                       -> -ERR Invalid condition...
        DELEX k IFDEQ F7042BE43FB80714     -> 1
        HSET h f v
        DELEX h IFEQ v                     -> -ERR Key should be of string type...
        DELEX h                            -> 1
    """)


@versions("valkey 9.0")
def test_delifeq(transcript):
    transcript("""
        SET k v
        DELIFEQ k w     -> 0
        DELIFEQ k v     -> 1
    """)


@versions("redis 8.4, valkey 9.1")
def test_msetex(transcript):
    transcript("""
        MSETEX 2 a 1 b 2 NX EX 100      -> 1
        MSETEX 2 a 3 c 3 XX             -> 0
        MSETEX 2 a 4 c 4 KEEPTTL        -> 1
        MGET a b c                      -> ["4" "2" "4"]
        TTL a                           -> 100
        TTL c                           -> -1
        MSETEX 0 a 1                    -> -ERR invalid numkeys value...
    """)


@versions("redis 8.2")
def test_newer_bit_operators(transcript):
    transcript(r"""
        MSET x "\x0f\x01" y "\x33" z "\x55"
        BITOP DIFF d x y z      -> 2
        GET d                   -> "\b\x01"
        BITOP DIFF1 d x y z
        GET d                   -> "p\x00"
        BITOP ANDOR d x y z
        GET d                   -> "\a\x00"
        BITOP ONE d x y z
        GET d                   -> "h\x01"
        BITOP DIFF d x          -> -ERR BITOP DIFF must be called with at least two source keys.
    """)


@versions("7.2")
def test_rank_with_score(transcript):
    transcript("""
        ZADD z 1.5 a 2 b
        ZREVRANK z a WITHSCORE  -> [1 "1.5"]
        ZRANK z q WITHSCORE     -> nil-array
        ZRANK z a WITHSCORES    -> -ERR syntax error
    """)


@versions("valkey 8.0")
def test_scans_of_names_alone(transcript):
    transcript("""
        HSET h a 1
        ZADD z 1 a
        HSCAN h 0 NOVALUES      -> ["0" ["a"]]
        ZSCAN z 0 NOSCORES      -> ["0" ["a"]]
        ZSCAN z 0 NOVALUES      -> -ERR NOVALUES option can only be used in HSCAN
    """)


@versions("valkey 9.0")
def test_search_in_a_polygon(transcript):
    transcript("""
        GEOADD g 1 1 a 2 2 b 0.5 3 c
        GEOSEARCH g BYPOLYGON 3 0 0 4 0 2 4 ASC WITHDIST -> [["b" "74117.4003"] ["a" "117231.4063"]]
        GEOSEARCH g BYPOLYGON 4 0 0 4 0 2 4              -> -ERR ... at least 3 vertices
        GEOSEARCH g FROMMEMBER a BYPOLYGON 3 0 0 4 0 2 4 -> -ERR syntax error
    """)
