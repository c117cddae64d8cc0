from testkit.versions import versions


@versions("7.2")
def test_a_woken_client_looks_at_all_its_keys(dialogue):
    dialogue("""
        A: BLPOP a b 0
        B: EVAL "redis.call('RPUSH', 'b', 'first') redis.call('RPUSH', 'a', 'second')" 0 -> nil
        A:                        -> ["a" "second"]
    """)


@versions("valkey 8.0 to 8.0.2")
def test_stricter_commands(dialogue):
    dialogue("""
        A: UNSUBSCRIBE            -> -NOSUB ...
        A: SCAN 0 TYPE x          -> -ERR unknown type name 'x'
        A: LREM l -9223372036854775808 x -> -ERR value is out of range...
        A: HELLO 2 SETNAME me x   -> -ERR Syntax error in HELLO option 'x'
        A: CLIENT GETNAME         -> nil
        A: MULTI                  -> +OK
        A: WATCH k                -> -ERR ...
        A: EXEC                   -> -EXECABORT ...
    """)


@versions("valkey 8.0")
def test_a_set_in_the_past_changes_nothing(dialogue):
    dialogue("""
        A: WATCH k                -> +OK
        B: SET k v PXAT 1         -> +OK
        A: MULTI                  -> +OK
        A: EXEC                   -> []
    """)


@versions("valkey 8.0")
def test_scripts(dialogue):
    dialogue("""
        A: EVAL "return server.call('BLPOP', 'l', 0)" 0 -> nil
        A: EVAL "return redis.call('ECHO', 0.1)" 0 -> "0.1"
        A: EVAL "return redis.call('ECHO', 1e18)" 0 -> "1000000000000000000"
        A: EVAL "return redis.call('ECHO', 1e-7)" 0 -> "1e-7"
        A: EVAL "return redis.call('ECHO', 1e30)" 0 -> "1e+30"
    """)


@versions("1.0")
def test_the_digits_of_a_score(dialogue, profile):
    score = "1.1" if profile.is_among("7.2") else "1.1000000000000001"
    dialogue(f"""
        A: ZADD z 1.1 a -inf b    -> 2
        A: ZSCORE z a             -> "{score}"
        A: ZRANGE z 0 1 WITHSCORES -> ["b" "-inf" "a" "{score}"]
        A: ZSCAN z 0 MATCH a      -> ["0" ["a" "{score}"]]
        A: EVAL "return redis.call('ZSCORE', 'z', 'a')" 0 -> "{score}"
    """)


@versions("7.2")
def test_a_woken_client_gets_its_reply_before_its_own_invalidation(dialogue):
    dialogue("""
        A: HELLO 3                -> {...}
        A: CLIENT TRACKING ON     -> +OK
        A: LLEN to                -> 0
        A: BLMOVE from to LEFT LEFT 0
        B: RPUSH from x           -> 1
        A:                        -> "x"
        A:                        -> ["invalidate" ["to"]]
    """)


@versions("redis 7.4")
def test_waitaof_answers_at_once_in_a_script(transcript):
    transcript("""EVAL "return redis.call('WAITAOF', 0, 1, 0)" 0 -> [0 0]""")
