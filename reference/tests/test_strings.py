def test_set_options(transcript):
    transcript("""
        SET k a XX                -> nil
        SET k a NX EX 100         -> +OK
        SET k b NX GET            -> "a"
        SET k c KEEPTTL GET       -> "a"
        TTL k                     -> 100
        SET k d                   -> +OK
        TTL k                     -> -1
        SET k a NX XX             -> -ERR syntax error
        SET k a EX 1 PX 1         -> -ERR syntax error
        SET k a EX 0              -> -ERR invalid expire time in 'set' command
        SETEX k 9223372036854775807 a -> -ERR invalid expire time in 'setex' command
        SET k a PXAT 1            -> +OK
        EXISTS k                  -> 0
    """)


def test_writes_in_place_keep_the_deadline(transcript):
    transcript("""
        SET k 1 EX 100
        APPEND k 0                -> 2
        INCRBY k 5                -> 15
        INCRBYFLOAT k 0.5         -> "15.5"
        SETRANGE k 6 x            -> 7
        TTL k                     -> 100
        GETEX k PERSIST           -> "15.5\\x00\\x00x"
        TTL k                     -> -1
    """)


def test_numbers_are_read_strictly(transcript):
    transcript("""
        INCRBY k +1               -> -ERR value is not an integer or out of range
        INCRBY k 1_0              -> -ERR value is not an integer or out of range
        INCRBY k 9223372036854775807
        INCR k                    -> -ERR increment or decrement would overflow
        INCRBYFLOAT f " 1"        -> -ERR value is not a valid float
        INCRBYFLOAT f 1e5000      -> -ERR value is not a valid float
        INCRBYFLOAT f inf         -> -ERR increment would produce NaN or Infinity
        INCRBYFLOAT f 0.1         -> "0.1"
        INCRBYFLOAT f 0.2         -> "0.3"
        INCRBYFLOAT g 0x1.8p1     -> "3"
    """)


def test_ranges(transcript):
    transcript("""
        SET k hello
        GETRANGE k 1 -2           -> "ell"
        GETRANGE k 0 -100         -> "h"
        GETRANGE k -1 -2          -> ""
        SETRANGE none 5 ""        -> 0
        EXISTS none               -> 0
        SETRANGE k 536870912 a    -> -ERR string exceeds maximum allowed size...
    """)


def test_lcs(transcript):
    transcript("""
        MSET a redquake b earthquakes
        LCS a b                   -> "equake"
        LCS a b LEN               -> 6
        LCS a b IDX MINMATCHLEN 2 WITHMATCHLEN -> ["matches" [[[3 7] [5 9] 5]] "len" 6]
    """)
