from reference.tests.free_replies import Judge


def test_zadd_flags(transcript):
    transcript("""
        ZADD z XX 1 a             -> 0
        EXISTS z                  -> 0
        ZADD z 1 a 2 b 3 a        -> 2
        ZADD z GT CH 1 a 5 b 0 c  -> 2
        ZADD z LT INCR 0 a        -> nil
        ZADD z INCR 0 a           -> "3"
        ZADD z NX INCR 1 a        -> nil
        ZADD z NX XX 1 a          -> -ERR XX and NX options at the same time are not compatible
        ZADD z NX GT 1 a          -> -ERR GT, LT, and/or NX options at the same time are not...
        ZADD z INCR 1 a 2 b       -> -ERR INCR option supports a single increment-element pair
        ZADD z 9 a nan b          -> -ERR value is not a valid float
        ZMSCORE z a b c d         -> ["3" "5" "0" nil]
        ZRANK z a                 -> 1
        ZREVRANK z c              -> 2
        ZREM z a b c              -> 3
        EXISTS z                  -> 0
    """)


def test_edge_scores(transcript):
    transcript("""
        ZADD z -0 b 0 a inf c
        ZSCORE z b                -> "0"
        ZRANGE z 0 -1             -> ["a" "b" "c"]
        ZINCRBY z -inf c          -> -ERR resulting score is not a number (NaN)
        ZINCRBY z nx c            -> -ERR syntax error
        ZSCORE z c                -> "inf"
    """)


def test_scores_in_resp3(transcript):
    transcript("""
        HELLO 3
        ZINCRBY z 1.5 a           -> 1.5
        ZRANDMEMBER z -2 WITHSCORES -> [["a" 1.5] ["a" 1.5]]
        ZSCAN z 0                 -> ["0" ["a" "1.5"]]
    """)


def test_zscan_compares_scores_as_numbers():
    judge = Judge("ZADD z 0.1 a")
    assert judge.allows("ZSCAN z 0", [b"0", [b"a", b"0.1"]])
    assert not judge.allows("ZSCAN z 0", [b"0", [b"a", b"0.10000000000000002"]])
