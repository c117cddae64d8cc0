from reference.tests.free_replies import Judge


def test_fields(transcript):
    transcript("""
        HSET h a 1 b 22 a 3       -> 2
        HSET h a 1 b              -> -ERR wrong number of arguments for 'hset' command
        HMSET h c ""              -> +OK
        HSETNX h c x              -> 0
        HMGET h a c d             -> ["3" "" nil]
        HSTRLEN h b               -> 2
        HEXISTS h c               -> 1
        HKEYS h                   -> ["a" "b" "c"]
        HVALS h                   -> ["3" "22" ""]
        HDEL h a a d              -> 1
        HGETALL h                 -> ["b" "22" "c" ""]
        HDEL h b c                -> 2
        EXISTS h                  -> 0
    """)


def test_a_refused_increment_leaves_nothing(transcript):
    transcript("""
        HINCRBYFLOAT h a inf      -> -ERR value is NaN or Infinity
        HINCRBY h a 1.0           -> -ERR value is not an integer or out of range
        EXISTS h                  -> 0
        HSET h empty "" top 9223372036854775807
        HINCRBY h empty 1         -> -ERR hash value is not an integer
        HINCRBYFLOAT h empty 1    -> -ERR hash value is not a float
        HINCRBY h top 1           -> -ERR increment or decrement would overflow
        HINCRBYFLOAT h a 0.25     -> "0.25"
        HLEN h                    -> 3
    """)


def test_random_fields_and_scans_in_resp3(transcript):
    transcript("""
        HELLO 3
        HRANDFIELD h              -> nil
        HRANDFIELD h -2           -> []
        HSCAN h 0 COUNT 0         -> ["0" []]
        HSET h a 1
        HGETALL h                 -> {"a" "1"}
        HRANDFIELD h 5            -> ["a"]
        HRANDFIELD h -2 WITHVALUES -> [["a" "1"] ["a" "1"]]
        HRANDFIELD h 4611686018427387904 WITHVALUES -> -ERR value is out of range
        HSCAN h 0                 -> ["0" ["a" "1"]]
        HSCAN h 0 COUNT 0         -> -ERR syntax error
    """)


def test_random_fields_must_come_with_their_own_values():
    judge = Judge("HSET h a 1 b 2")
    assert judge.allows("HRANDFIELD h 2 WITHVALUES", "b 2 a 1")
    assert not judge.allows("HRANDFIELD h 2 WITHVALUES", "b 1 a 2")


def test_values_stay_with_their_fields_after_a_removal(call):
    call("HSET h a 1 b 2 c 3")
    call("HDEL h a")
    call("HSET h c 4 d 5")
    call("COPY h copy")
    assert call("HGETALL copy") == '["b" "2" "c" "4" "d" "5"]'
