def test_waiters_wake_in_order(dialogue):
    dialogue("""
        A: BLPOP l 0
        B: BLMPOP 0 2 other l RIGHT COUNT 5
        C: BLPOP l 0
        D: RPUSH l x y z          -> 3
        A:                        -> ["l" "x"]
        B:                        -> ["l" ["z" "y"]]
        D: RPUSH l w              -> 1
        C:                        -> ["l" "w"]
    """)


def test_one_wake_up_causes_the_next(dialogue):
    dialogue("""
        A: BLPOP second 0
        B: BLMOVE first second LEFT LEFT 0
        B: PING
        C: RPUSH source x         -> 1
        C: RENAME source first    -> +OK
        B:                        -> "x"
        B:                        -> +PONG
        A:                        -> ["second" "x"]
    """)


def test_waiters_see_only_the_end_of_a_transaction(dialogue):
    dialogue("""
        A: BLPOP a b c 0
        B: MULTI                  -> +OK
        B: RPUSH a gone           -> +QUEUED
        B: BLPOP a 0              -> +QUEUED
        B: BLPOP a 0              -> +QUEUED
        B: RPUSH c first          -> +QUEUED
        B: RPUSH b second         -> +QUEUED
        B: EXEC                   -> [1 ["a" "gone"] nil-array 1 1]
        A:                        -> ["c" "first"]
    """)


def test_waits_end_by_timeout_or_by_unblock(dialogue):
    dialogue("""
        A: BLPOP l -1             -> -ERR timeout is negative
        A: BLPOP l 0.01           -> nil-array
        A: WAIT 1 10              -> 0
        B: CLIENT UNBLOCK $A      -> 0
        A: BLPOP l 0
        B: CLIENT UNBLOCK $A      -> 1
        A:                        -> nil-array
        A: BRPOP l 100
        B: CLIENT UNBLOCK $A ERROR -> 1
        A:                        -> -UNBLOCKED client unblocked via CLIENT UNBLOCK
    """)


def test_swapdb_wakes(dialogue):
    dialogue("""
        A: BLPOP l 0
        B: SELECT 1               -> +OK
        B: RPUSH l x              -> 1
        B: SWAPDB 0 1             -> +OK
        A:                        -> ["l" "x"]
    """)
