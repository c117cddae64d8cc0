"""A HyperLogLog in Redis's string format.

The header is `HYLL`, 0 for dense or 1 for sparse, three spare bytes, and the last count in eight
bytes, little end first, whose top bit says that it is stale. A dense body is six bits for each
register, low bits first. A sparse body is runs of equal registers:

    00llllll            l + 1 empty registers
    01llllll llllllll   the same, for longer runs
    1rrrrrll            l + 1 registers of rank r + 1
"""

import base64
import re
import string
import struct
from bisect import bisect_right
from collections import Counter
from functools import cache
from itertools import accumulate, pairwise
from typing import Self

from redquake_reference.engine.cardinality import REGISTERS, TOP_RANK, estimate
from redquake_reference.wire import Error

MAGIC = b"HYLL"

_HEADER = struct.Struct("<4sB3xQ")
_STALE = 1 << 63
_DENSE_BYTES = REGISTERS * 6 // 8
_MAX_SPARSE_BYTES = 3000
_MAX_SPARSE_RANK = 32
_RUN = re.compile(rb"[\x40-\x7f].|[^\x40-\x7f]", re.DOTALL)
_CORRUPT = "INVALIDOBJ Corrupted HLL object detected"

# Base64 also packs six-bit numbers, only from the other end.
_DIGITS = (string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/").encode()
_RANK_OF_DIGIT = bytes.maketrans(_DIGITS, bytes(range(64)))
_DIGIT_OF_RANK = bytes.maketrans(bytes(range(64)), _DIGITS)


@cache
def _run_length(run: bytes) -> int:
    return (run[0] & 3 if run[0] & 0x80 else int.from_bytes(run) & 0x3FFF) + 1


@cache
def _run_rank(run: bytes) -> int:
    return (run[0] >> 2 & 31) + 1 if run[0] & 0x80 else 0


@cache
def _run(rank: int, length: int) -> bytes:
    if rank:
        return bytes([0x80 | rank - 1 << 2 | length - 1])
    return bytes([length - 1]) if length <= 64 else (0x4000 | length - 1).to_bytes(2)


class _Sparse:
    def __init__(self, body: bytes) -> None:
        if len(body) > 2 * REGISTERS:
            raise Error(_CORRUPT)
        self.runs: list[bytes] = _RUN.findall(body)
        self.edges = [0, *accumulate(map(_run_length, self.runs))]
        if self.edges[-1] != REGISTERS or sum(map(len, self.runs)) != len(body):
            raise Error(_CORRUPT)

    def raise_to(self, register: int, rank: int) -> bool:
        at = bisect_right(self.edges, register) - 1
        old_rank, (start, stop) = _run_rank(self.runs[at]), self.edges[at : at + 2]
        if rank <= old_rank:
            return False
        cuts = sorted({start, register, register + 1, stop})
        self.runs[at : at + 1] = [
            _run(rank if left == register else old_rank, right - left)
            for left, right in pairwise(cuts)
        ]
        self.edges[at : at + 2] = cuts
        return True

    def ranks(self) -> bytearray:
        return bytearray().join(bytes([_run_rank(run)]) * _run_length(run) for run in self.runs)


class HyperLogLog:
    def __init__(self, registers: _Sparse | bytearray | None = None) -> None:
        """Dense registers are one byte each."""
        self._registers = registers or _Sparse(_run(0, REGISTERS))

    @classmethod
    def decode(cls, data: bytes | bytearray) -> Self:
        body = bytes(data[_HEADER.size :])
        if _read_header(data)[0]:
            return cls(_Sparse(body))
        return cls(bytearray(base64.b64encode(body[::-1])[::-1].translate(_RANK_OF_DIGIT)))

    def encode(self) -> bytes:
        if isinstance(self._registers, _Sparse):
            sparse = _HEADER.pack(MAGIC, True, _STALE) + b"".join(self._registers.runs)
            if len(sparse) <= _MAX_SPARSE_BYTES:
                return sparse
        digits = self._dense().translate(_DIGIT_OF_RANK)
        return _HEADER.pack(MAGIC, False, _STALE) + base64.b64decode(digits[::-1])[::-1]

    def raise_to(self, register: int, rank: int) -> bool:
        """Whether the register was lower than that."""
        if (
            isinstance(self._registers, _Sparse)
            and rank <= _MAX_SPARSE_RANK
            and len(self._registers.runs) < _MAX_SPARSE_BYTES
        ):
            return self._registers.raise_to(register, rank)
        ranks = self._dense()
        was_lower = ranks[register] < rank
        if was_lower:
            ranks[register] = rank
        return was_lower

    def merge(self, other: "HyperLogLog") -> None:
        if isinstance(other._registers, _Sparse):
            for run, start in zip(other._registers.runs, other._registers.edges, strict=False):
                if rank := _run_rank(run):
                    for register in range(start, start + _run_length(run)):
                        self.raise_to(register, rank)
        else:
            self._registers = bytearray(map(max, self._dense(), other._registers))

    def count(self) -> int:
        if not isinstance(self._registers, _Sparse):
            return estimate({rank: self._registers.count(rank) for rank in range(TOP_RANK + 1)})
        registers_by_rank = Counter[int]()
        for run, times in Counter(self._registers.runs).items():
            registers_by_rank[_run_rank(run)] += _run_length(run) * times
        return estimate(registers_by_rank)

    def _dense(self) -> bytearray:
        if isinstance(self._registers, _Sparse):
            self._registers = self._registers.ranks()
        return self._registers


def cached_count(data: bytes | bytearray) -> int | None:
    _, count = _read_header(data)
    return None if count & _STALE else count


def cache_count(data: bytearray, count: int) -> None:
    _HEADER.pack_into(data, 0, MAGIC, _read_header(data)[0], count)


def _read_header(data: bytes | bytearray) -> tuple[bool, int]:
    """Whether it is sparse, and its last count."""
    if len(data) >= _HEADER.size:
        magic, encoding, count = _HEADER.unpack_from(data)
        is_dense = encoding == 0 and len(data) == _HEADER.size + _DENSE_BYTES
        if magic == MAGIC and (is_dense or encoding == 1):
            return not is_dense, count
    raise Error("WRONGTYPE Key is not a valid HyperLogLog string value.")
