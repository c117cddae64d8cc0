from reference.tests.free_replies import Judge

TENTHS = ("ZADD x 0.1 a", "ZADD y 0.2 a", "ZADD z 0.3 a 0.6 b")


def test_weights_and_aggregates(transcript):
    transcript("""
        ZADD z 2 a 3 b
        SADD s b c
        ZUNION 2 z s WITHSCORES   -> ["c" "1" "a" "2" "b" "4"]
        ZINTER 2 z s WEIGHTS 2 10 AGGREGATE MIN WITHSCORES -> ["b" "6"]
        ZDIFF 2 s z WITHSCORES    -> ["c" "1"]
        ZDIFF 2 s z WEIGHTS 1 1   -> -ERR syntax error
        ZUNION 2 z s WEIGHTS 1 x  -> -ERR weight value is not a float
        ZUNIONSTORE d 0 z         -> -ERR at least 1 input key is needed for 'zunionstore' command
        ZINTERCARD 2 z z LIMIT 1  -> 1
        ZINTERSTORE s 2 z s       -> 1
        TYPE s                    -> +zset
        ZDIFFSTORE s 2 s z        -> 0
        EXISTS s                  -> 0
    """)


def test_nan_becomes_zero(transcript):
    transcript("""
        ZADD up inf a
        ZADD down -inf a
        ZUNION 2 up down WITHSCORES -> ["a" "0"]
        ZINTER 1 up WEIGHTS 0 WITHSCORES -> ["a" "0"]
    """)


def test_a_rounded_sum_may_be_taken_in_any_order():
    judge = Judge(*TENTHS)
    assert judge.allows("ZUNION 3 x y z WITHSCORES", "a 0.6 b 0.6")
    assert judge.allows("ZUNION 3 x y z WITHSCORES", "b 0.6 a 0.6000000000000001")
    assert not judge.allows("ZUNION 3 x y z WITHSCORES", "b 0.6 a 0.6")
    assert not judge.allows("ZUNION 3 x y z WITHSCORES", "b 0.6 a 0.600000000001")
    assert judge.allows("ZUNION 3 x y z", "a b")
    assert judge.allows("ZUNION 3 x y z", "b a")
    assert not judge.allows("ZUNION 3 x y z", "a a")


def test_an_exact_sum_has_no_margin():
    judge = Judge("ZADD z 1.5 a")
    assert judge.allows("ZUNION 3 z z z WITHSCORES", "a 4.5")
    assert not judge.allows("ZUNION 3 z z z WITHSCORES", "a 4.500000000000001")


def test_a_stored_sum_is_settled_by_reading_it_whole():
    judge = Judge(*TENTHS, "ZUNIONSTORE sum 3 x y z", "COPY sum copy")
    assert not judge.predicts("ZCOUNT copy 0 0.6")
    assert judge.allows("ZRANGE copy 0 -1 WITHSCORES", "a 0.6 b 0.6")
    assert judge.allows("ZCOUNT copy 0 0.6", 2)
