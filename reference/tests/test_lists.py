def test_push_and_pop(transcript):
    transcript("""
        LPUSHX l a                -> 0
        LPOP l                    -> nil
        LPOP l 1                  -> nil-array
        LPUSH l b a               -> 2
        RPUSH l c d e             -> 5
        LPOP l 0                  -> []
        LPOP l -1                 -> -ERR value is out of range, must be positive
        RPOP l 2                  -> ["e" "d"]
        LMPOP 2 none l LEFT COUNT 9 -> ["l" ["a" "b" "c"]]
        EXISTS l                  -> 0
        LMPOP 0 l LEFT            -> -ERR numkeys should be greater than 0
    """)


def test_indexes(transcript):
    transcript("""
        RPUSH l a b c d e
        LRANGE l -100 1           -> ["a" "b"]
        LRANGE l -2 100           -> ["d" "e"]
        LRANGE l 0 -100           -> []
        LINDEX l -5               -> "a"
        LINDEX l 5                -> nil
        LSET l 5 x                -> -ERR index out of range
        LSET none 0 x             -> -ERR no such key
        LTRIM l 1 -2              -> +OK
        LINSERT l AFTER d x       -> 4
        LINSERT l BEFORE none x   -> -1
        LRANGE l 0 -1             -> ["b" "c" "d" "x"]
        LTRIM l 2 1
        EXISTS l                  -> 0
    """)


def test_searches(transcript):
    transcript("""
        RPUSH l a b a c a
        LPOS l a RANK -1          -> 4
        LPOS l a RANK 2 COUNT 0   -> [2 4]
        LPOS l a COUNT 0 MAXLEN 3 -> [0 2]
        LPOS l a RANK 0           -> -ERR RANK can't be zero...
        LREM l -2 a               -> 2
        LRANGE l 0 -1             -> ["a" "b" "c"]
    """)


def test_moves(transcript):
    transcript("""
        RPUSH l a
        EXPIRE l 100
        RPOPLPUSH l l             -> "a"
        TTL l                     -> 100
        SET s v
        LMOVE l s LEFT LEFT       -> -WRONGTYPE ...
        LMOVE l m LEFT UP         -> -ERR syntax error
        LMOVE l m LEFT RIGHT      -> "a"
        EXISTS l                  -> 0
    """)
