"""What our commands cost a server in memory. The sizes are measured, and rounded up."""

import re
from collections.abc import Sequence
from typing import NamedTuple

# Redis 7.0 and later make a latency histogram at a command's first use, and never free it.
HISTOGRAM_BYTES = 25_000
CONNECTION_BYTES = 40_000
SCRIPT_BYTES = 400  # beside its text
ITEM_BYTES = 100  # for a key, a member or an argument, beside its text
GROWTH = 3  # a string that grows gets twice its length, which the allocator rounds up

# What we send beside the commands under test.
HOUSEKEEPING = frozenset(
    {
        *("AUTH", "SELECT", "PING", "INFO", "TIME", "DBSIZE", "SET", "DEL", "EXISTS", "EVAL"),
        *("SUNION", "PEXPIREAT", "PTTL", "PUBSUB NUMPAT", "ASKING"),
        *("CLUSTER SLOTS", "CLUSTER INFO", "CLUSTER NODES"),
    }
)

_OFFSET = re.compile(rb"#?\d{1,10}")


class Footprint(NamedTuple):
    """The most that a run adds to one node."""

    commands: frozenset[str]  # by their names in the command table
    other_bytes: int


def request_bytes(command: Sequence[bytes]) -> int:
    """What a command can store, as far as its own words tell."""
    match command[0].upper():
        case b"SETRANGE":
            offsets, bits_each = command[2:3], 8
        case b"SETBIT":
            offsets, bits_each = command[2:3], 1
        case b"BITFIELD":
            after = zip(command[2:], command[4:], strict=False)
            offsets, bits_each = [b for a, b in after if a.upper() in (b"SET", b"INCRBY")], 1
        case _:
            offsets, bits_each = (), 0
    ends_bits = (
        int(word[1:]) * 64 if word.startswith(b"#") else int(word) * bits_each
        for word in offsets
        if _OFFSET.fullmatch(word)
    )
    return GROWTH * (sum(map(len, command)) + max(ends_bits, default=0) // 8) + (
        ITEM_BYTES * len(command)
    )
