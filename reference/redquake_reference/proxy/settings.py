"""What a proxy is told at its start."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from redquake_core.errors import UsageError
from redquake_reference.address import Address
from redquake_reference.engine.profiles import NEWEST, Profile

MAX_SHARDS = 1024

_NAME = re.compile(r"[\w.:%\[\]-]{1,300}", re.ASCII)


class Placement(StrEnum):
    SLOTS = "slots"
    KETAMA = "ketama"
    MODULO = "modulo"
    PREFIX = "prefix"
    RANDOM = "random"


class Transactions(StrEnum):
    SHARD = "shard"  # allowed within one shard
    ONE_GROUP = "one-group"  # allowed while the proxy has only one shard
    REFUSED = "refused"


@dataclass(frozen=True)
class ShardSpec:
    name: str
    address: Address
    user: bytes = b""
    password: bytes = field(default=b"", repr=False)

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name):
            raise UsageError("a shard's name is made of letters, digits and . : _ -")


@dataclass(frozen=True)
class Settings:
    placement: Placement = Placement.SLOTS
    prefixes: Mapping[bytes, str] = field(default_factory=dict)  # to the name of a shard
    transactions: Transactions = Transactions.SHARD
    timeout_ms: int = 2000  # how long a backend may be silent
    eject_after: int = 0  # failures in a row; 0 is never
    eject_ms: int = 30_000
    password: bytes = field(default=b"", repr=False)  # that clients must give
    may_move_keys: bool = True  # not if they would outlive the only record of where they went
    profile: Profile = NEWEST  # whose commands it knows

    def __post_init__(self) -> None:
        if self.eject_after and self.placement in (Placement.SLOTS, Placement.PREFIX):
            raise UsageError(
                f"{self.placement} placement ties keys to their shards, so none can be ejected: "
                "ejection needs ketama, modulo or random"
            )
        if self.prefixes and self.placement != Placement.PREFIX:
            raise UsageError(f"prefixes need prefix placement, not {self.placement}")
