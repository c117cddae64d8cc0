from redquake_reference.engine.quirks.bugs import BugQuirk
from reference.tests.free_replies import Judge


def test_by_rank(transcript):
    transcript("""
        ZADD z 1 a 2 b 3 c
        ZRANGE z -100 1           -> ["a" "b"]
        ZRANGE z 0 -4             -> []
        ZRANGE z 0 0 REV WITHSCORES -> ["c" "3"]
        ZRANGE z 0 0 LIMIT 5 -1   -> ["a"]
        ZRANGE z 0 0 LIMIT 0 1    -> -ERR syntax error, LIMIT is only supported...
        ZREVRANGE z 0 0 REV       -> -ERR syntax error
        ZREMRANGEBYRANK z -2 9    -> 2
    """)


def test_by_score(transcript):
    transcript("""
        ZADD z -inf low 0 a 1 b 1 c inf high
        ZRANGEBYSCORE z (-inf (inf -> ["a" "b" "c"]
        ZRANGE z 1 "" BYSCORE REV LIMIT 1 -1 -> ["b" "a"]
        ZRANGEBYSCORE z 0 1 LIMIT -1 1 -> []
        ZCOUNT z ( 1e999          -> 3
        ZCOUNT z " 1" 1           -> 2
        ZCOUNT z (1 1             -> 0
        ZCOUNT none nan 1         -> -ERR min or max is not a float
        ZRANGESTORE z z 1 inf BYSCORE -> 3
        ZREMRANGEBYSCORE z 1 1    -> 2
        ZRANGESTORE z none 0 -1   -> 0
        EXISTS z                  -> 0
    """)


def test_by_name(transcript):
    transcript("""
        ZADD z 0 "" 0 a 0 b 0 c
        ZRANGEBYLEX z ( [b        -> ["a" "b"]
        ZREVRANGEBYLEX z + - LIMIT 1 2 -> ["b" "a"]
        ZLEXCOUNT z + -           -> 0
        ZLEXCOUNT z a +           -> -ERR min or max not valid string range item
        ZRANGE z - + BYLEX WITHSCORES -> -ERR syntax error, WITHSCORES not supported...
        ZREMRANGEBYLEX z - (b     -> 2
    """)


def test_names_have_no_order_among_mixed_scores():
    assert Judge("ZADD z 1 a 1 b").predicts("ZLEXCOUNT z [a [b")
    assert not Judge("ZADD z 2 a 1 b").predicts("ZLEXCOUNT z [a [b")


def test_valkey_may_count_a_negative_offset_back():
    line = "ZRANGEBYSCORE z 1 3 LIMIT -2 1"
    valkey = Judge("ZADD z 1 a 2 b 3 c", quirks={BugQuirk.NEGATIVE_OFFSET_COUNTS_BACK})
    assert [valkey.allows(line, seen) for seen in ("", "b", "a")] == [True, True, False]
    assert not Judge("ZADD z 1 a 2 b 3 c").allows(line, "b")
