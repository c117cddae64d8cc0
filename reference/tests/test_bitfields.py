def test_fields_straddle_bytes(transcript):
    transcript(r"""
        BITFIELD k GET u8 0                         -> [0]
        EXISTS k                                    -> 0
        BITFIELD k SET i5 6 -1 GET u8 #1 GET i64 6  -> [0 224 -576460752303423488]
        GET k                                       -> "\x03\xe0"
        BITFIELD_RO k GET i2 6                      -> [-1]
        BITFIELD_RO k SET i2 6 0                    -> -ERR BITFIELD_RO only supports the GET...
        BITFIELD k SET u8 0 1 GET u64 0             -> -ERR Invalid bitfield type...
        BITFIELD k GET u8 #536870912                -> -ERR bit offset is not an integer...
        GET k                                       -> "\x03\xe0"
    """)


def test_overflow(transcript):
    transcript("""
        BITFIELD k INCRBY i4 0 9 OVERFLOW SAT INCRBY i4 0 -9 INCRBY i4 0 99 -> [-7 -8 7]
        BITFIELD k OVERFLOW FAIL INCRBY i4 0 1 INCRBY i4 0 -1       -> [nil 6]
        BITFIELD k OVERFLOW SAT SET u4 0 -1 GET u4 0                -> [6 15]
        BITFIELD k OVERFLOW SAT SET i4 0 -9223372036854775808 GET i4 0 -> [-1 7]
        BITFIELD new OVERFLOW FAIL SET u1 15 2                      -> [nil]
        STRLEN new                                                  -> 2
        BITFIELD k OVERFLOW NEVER                   -> -ERR Invalid OVERFLOW type specified
    """)
