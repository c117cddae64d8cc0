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
