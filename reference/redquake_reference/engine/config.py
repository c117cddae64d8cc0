"""The settings that a user can change, and how their values are written."""

import re
from dataclasses import dataclass
from enum import StrEnum

from redquake_reference.engine.arguments import INT64_MAX

REDIS_VERSION = "7.0.15"

_MEMORY = re.compile(r"([0-9]{1,19})([kmg]?)(b?)", re.IGNORECASE | re.ASCII)
_POWERS = {"": 0, "k": 1, "m": 2, "g": 3}


class Policy(StrEnum):
    NOEVICTION = "noeviction"
    ALLKEYS_LRU = "allkeys-lru"
    ALLKEYS_RANDOM = "allkeys-random"
    VOLATILE_LRU = "volatile-lru"
    VOLATILE_RANDOM = "volatile-random"
    VOLATILE_TTL = "volatile-ttl"


@dataclass(frozen=True, slots=True)
class Config:
    maxmemory_bytes: int = 0  # 0 is no limit
    policy: Policy = Policy.NOEVICTION
    samples: int = 16
    password: bytes = b""


def parse_memory_bytes(text: str) -> int:
    """As Redis reads it: 1k is 1000, and 1kb is 1024."""
    if match := _MEMORY.fullmatch(text):
        amount: int = int(match[1]) * (1024 if match[3] else 1000) ** _POWERS[match[2].lower()]
        if amount <= INT64_MAX:
            return amount
    raise ValueError("argument must be a memory value")
