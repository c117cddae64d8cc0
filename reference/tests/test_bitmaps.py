from redquake_reference.engine.quirks.data import DataQuirk
from reference.tests.rivals import ClockedJudge


def test_single_bits(transcript):
    transcript(r"""
        SETBIT k 9 0              -> 0
        GET k                     -> "\x00\x00"
        SETBIT k 1 1              -> 0
        SETBIT k 1 1              -> 1
        GET k                     -> "@\x00"
        GETBIT k 4294967295       -> 0
        SETBIT k 4294967296 1     -> -ERR bit offset is not an integer or out of range
        SETBIT k 0 2              -> -ERR bit is not an integer or out of range
        WATCH k
        SETBIT k 1 1
        MULTI
        EXEC                      -> []
    """)


def test_counting_and_finding(transcript):
    transcript(r"""
        BITCOUNT k nonsense       -> 0
        BITPOS k 0                -> 0
        SET k "\xff\xf0\xff"
        BITCOUNT k                -> 20
        BITCOUNT k 1 -1           -> 12
        BITCOUNT k 5 13 BIT       -> 7
        BITCOUNT k 0 -100         -> 8
        BITCOUNT k -50 -100       -> 0
        BITCOUNT k 1              -> -ERR syntax error
        BITPOS k 0                -> 12
        BITPOS k 1 12 -1 BIT      -> 16
        BITPOS k 1 12 15 BIT      -> -1
        BITPOS k 0 2              -> 24
        BITPOS k 0 2 -1           -> -1
        BITPOS k 0 3              -> -1
    """)


def test_counting_a_string_of_several_chunks(transcript):
    transcript(r"""
        SETRANGE k 1048575 "\xff\xff"
        SETBIT k 20000000 1
        BITCOUNT k 3 -1 BIT       -> 17
        BITPOS k 1 1048577        -> 20000000
    """)


def test_bitop_pads_with_zeros_and_replaces_the_destination(transcript):
    transcript(r"""
        MSET a "\x0f\x01" b "\x1c"
        SET d old EX 100
        BITOP AND d a b           -> 2
        GET d                     -> "\x0c\x00"
        TTL d                     -> -1
        BITOP XOR a a b none      -> 2
        GET a                     -> "\x13\x01"
        BITOP NOT d b             -> 1
        GET d                     -> "\xe3"
        BITOP NOT d a b           -> -ERR BITOP NOT must be called with a single source key.
        BITOP OR d none           -> 0
        EXISTS d                  -> 0
    """)


def test_later_versions_read_ranges_differently():
    judge = ClockedJudge(
        quirks={DataQuirk.BITCOUNT_END_IS_OPTIONAL, DataQuirk.BIT_RANGES_ARE_CHECKED_FIRST}
    )
    assert judge.run("BITCOUNT k nonsense").code == judge.run("BITPOS k 0 nonsense").code == "ERR"
    assert judge.run_all("SET k 13", "BITCOUNT k 1") == 4
