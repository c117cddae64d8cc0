"""Hash modulo and the ketama ring, which place keys as twemproxy does with named servers.

twemproxy hashes bytes above 127 differently on x86 and on Arm Linux. We do as it would on the same
machine, and a data folder remembers which that was.
"""

import platform
import struct
import sys
from bisect import bisect_left
from collections.abc import Iterable
from hashlib import md5

from redquake_reference.slots import hashed_part

# twemproxy hashes C's `char`, so where a key that is not ASCII goes depends on the processor.
CHAR_IS_SIGNED = platform.machine() == "x86_64" or sys.platform == "darwin"

_FNV_OFFSET, _FNV_PRIME = 0x84222325, 0x1B3  # the low halves of 64-bit FNV's
_DIGESTS_PER_SHARD = 40


def _key_hash(key: bytes, signed: bool) -> int:
    """twemproxy's `fnv1a_64`, which keeps only 32 bits."""
    value = _FNV_OFFSET if key else 0
    for byte in memoryview(hashed_part(key)).cast("b" if signed else "B"):
        value = (value ^ byte) * _FNV_PRIME & 0xFFFFFFFF
    return value


class Modulo:
    def __init__(self, names: Iterable[str], signed: bool = CHAR_IS_SIGNED) -> None:
        self._signed = signed
        self._names = sorted(names, key=lambda name: (len(name), name))

    def __call__(self, key: bytes) -> str:
        return self._names[_key_hash(key, self._signed) % len(self._names)]


class Ring:
    def __init__(self, names: Iterable[str], signed: bool = CHAR_IS_SIGNED) -> None:
        self._signed = signed
        names = list(names)
        self._owners = {
            point: name
            for name in sorted(names)
            for number in range(_digests_per_shard(len(names)))
            for point in struct.unpack("<4I", md5(f"{name}-{number}".encode()).digest())
        }
        self._points = sorted(self._owners)

    def __call__(self, key: bytes) -> str:
        following = bisect_left(self._points, _key_hash(key, self._signed)) % len(self._points)
        return self._owners[self._points[following]]


def _digests_per_shard(shards: int) -> int:
    """twemproxy weighs shards in single precision, so that some counts, such as 25, lose one."""
    return int(_single(_single(_single(1 / shards) * _DIGESTS_PER_SHARD) * shards))


def _single(number: float) -> float:
    return float(struct.unpack("f", struct.pack("f", number))[0])
