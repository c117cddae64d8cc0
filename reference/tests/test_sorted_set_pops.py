def test_pops(transcript):
    transcript("""
        ZADD z 1 a 2 b 3 c 4 d 5 e
        ZPOPMIN z 0               -> []
        ZPOPMIN z                 -> ["a" "1"]
        ZPOPMAX z -1              -> -ERR value is out of range, must be positive
        ZMPOP 2 none z MAX COUNT 2 -> ["z" [["e" "5"] ["d" "4"]]]
        BZPOPMIN none z 0         -> ["z" "b" "2"]
        BZMPOP 0 1 z MIN COUNT 9  -> ["z" [["c" "3"]]]
        ZMPOP 1 z MIN             -> nil-array
        MULTI
        BZPOPMAX z 0
        EXEC                      -> [nil-array]
    """)


def test_only_a_count_nests_pairs_in_resp3(transcript):
    transcript("""
        HELLO 3
        ZADD z 1 a 2 b
        ZPOPMAX z                 -> ["b" 2.0]
        ZPOPMAX z 1               -> [["a" 1.0]]
    """)


def test_waiters_wake_in_order(engine, call):
    woken = []
    for line in (b"BZPOPMAX other z 0", b"BZMPOP 0 1 z MIN COUNT 2", b"BZPOPMIN z 0"):
        engine.execute(engine.connect(woken.append), line.split(), 0)
    assert call("ZADD z 1 a 2 b 3 c") == "3"
    assert woken == [[b"z", b"c", 3.0], [b"z", [[b"a", 1.0], [b"b", 2.0]]]]
