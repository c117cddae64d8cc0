"""The arithmetic of HyperLogLog, with the hash and the sizes that Redis uses."""

import math
import struct
from collections.abc import Mapping

INDEX_BITS = 14
REGISTERS = 1 << INDEX_BITS
TOP_RANK = 64 - INDEX_BITS + 1

_WORD = 2**64 - 1
_MULTIPLIER = 0xC6A4A7935BD1E995
_SEED = 0xADC83B19


def element_hash(element: bytes) -> int:
    """Austin Appleby's MurmurHash64A."""
    whole_bytes = len(element) & ~7
    state = _SEED ^ len(element) * _MULTIPLIER & _WORD
    for (block,) in struct.iter_unpack("<Q", element[:whole_bytes]):
        state = _scaled(state ^ _scaled(_folded(_scaled(block))))
    if tail := element[whole_bytes:]:
        state = _scaled(state ^ int.from_bytes(tail, "little"))
    return _folded(_scaled(_folded(state)))


def _scaled(word: int) -> int:
    return word * _MULTIPLIER & _WORD


def _folded(word: int) -> int:
    return word ^ word >> 47


def register_and_rank(hashed: int) -> tuple[int, int]:
    """The low bits pick a register. The rank is the place of the first 1 among the rest."""
    rest, register = divmod(hashed, REGISTERS)
    return register, (rest & -rest).bit_length() or TOP_RANK


def estimate(registers_by_rank: Mapping[int, int]) -> int:
    """The improved raw estimator of Otmar Ertl, arXiv:1702.01284."""
    empty, full = (registers_by_rank.get(rank, 0) / REGISTERS for rank in (0, TOP_RANK))
    if empty == 1:
        return 0
    total = REGISTERS * (_sigma(empty) + _tau(1 - full) / 2 ** (TOP_RANK - 1))
    total += sum(registers_by_rank.get(rank, 0) / 2**rank for rank in range(1, TOP_RANK))
    # Only a forged sketch has registers so high that the count would not fit a reply.
    return min(round(REGISTERS**2 / math.log(4) / total), 2**63 - 1) if total else 2**63 - 1


def _sigma(share: float) -> float:
    # With one register in use, the terms fall below a double's precision by the twentieth.
    return share + sum(math.pow(share, 1 << k) * (1 << k - 1) for k in range(1, 24))


def _tau(share: float) -> float:
    if share == 1:
        return 0
    return (1 - share - sum((1 - math.pow(share, 0.5**k)) ** 2 * 0.5**k for k in range(1, 64))) / 3
