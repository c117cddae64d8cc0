"""The settings that a user can change, and how their values are written."""

import re
from dataclasses import dataclass
from enum import StrEnum

from redquake_reference.address import Address
from redquake_reference.engine.arguments import INT64_MAX
from redquake_reference.engine.profiles import NEWEST, Profile

DATA_FORMAT = 2  # of snapshots and logs, on disk and between servers
STREAM_NODE_ENTRIES = 100

_MEMORY = re.compile(r"([0-9]{1,19})([kmg]?)(b?)", re.IGNORECASE | re.ASCII)
_POWERS = {"": 0, "k": 1, "m": 2, "g": 3}


class Policy(StrEnum):
    NOEVICTION = "noeviction"
    ALLKEYS_LRU = "allkeys-lru"
    ALLKEYS_RANDOM = "allkeys-random"
    VOLATILE_LRU = "volatile-lru"
    VOLATILE_RANDOM = "volatile-random"
    VOLATILE_TTL = "volatile-ttl"


class Fsync(StrEnum):
    ALWAYS = "always"
    EVERYSEC = "everysec"
    NO = "no"


@dataclass(frozen=True, slots=True)
class Config:
    profile: Profile = NEWEST

    maxmemory_bytes: int = 0  # 0 is no limit
    policy: Policy = Policy.NOEVICTION
    samples: int = 16
    password: bytes = b""
    event_classes: str = ""  # the letters of notify-keyspace-events, with A spelt out
    most_tracked_keys: int = 1_000_000  # 0 is no limit

    # The limits of Redis's compact encodings.
    hash_entries: int = 512
    hash_value_bytes: int = 64
    intset_entries: int = 512
    set_entries: int = 128
    set_value_bytes: int = 64
    zset_entries: int = 128
    zset_value_bytes: int = 64
    list_node_size: int = -2  # items, or if negative a class of sizes
    stream_node_entries: int = STREAM_NODE_ENTRIES  # `~` trims whole nodes; 0 is no limit
    # Of Redis's internals: kept for CONFIG GET, and they change nothing.
    list_compress_depth: int = 0
    stream_node_bytes: int = 4096
    sanitizes_payloads: str = "no"
    frees_lazily: bool = False
    log_has_preamble: bool = True

    appendonly: bool = True  # where there is a disk; without it only snapshots are written
    appendfsync: Fsync = Fsync.ALWAYS
    rewrite_min_bytes: int = 64 * 1024 * 1024
    rewrite_percentage: int = 100  # growth since the last rewrite; 0 is never

    replica_of: Address | None = None
    primary_password: bytes = b""
    replica_priority: int = 100  # the lowest is promoted first, but 0 never
    announce_ip: str = ""
    announce_port: int = 0
    backlog_bytes: int = 1024 * 1024
    replication_timeout_s: int = 60
    min_replicas_to_write: int = 0
    min_replicas_max_lag_s: int = 10
    source_address: str = ""  # of links to its primary and on a cluster's bus

    cluster_enabled: bool = False  # a cluster's engine sets this
    cluster_port: int = 0  # of the bus; 0 is the clients' port plus 10,000
    node_timeout_ms: int = 15_000
    require_full_coverage: bool = True
    replica_validity_factor: int = 10  # node timeouts out of touch that bar it from election
    replica_no_failover: bool = False
    allow_replica_migration: bool = True
    cluster_announce_ip: str = ""
    cluster_announce_port: int = 0
    cluster_announce_bus_port: int = 0

    @property
    def needs_replicas(self) -> bool:
        return self.min_replicas_to_write > 0 and self.min_replicas_max_lag_s > 0


def parse_memory_bytes(text: str) -> int:
    """As Redis reads it: 1k is 1000, and 1kb is 1024."""
    if match := _MEMORY.fullmatch(text):
        amount: int = int(match[1]) * (1024 if match[3] else 1000) ** _POWERS[match[2].lower()]
        if amount <= INT64_MAX:
            return amount
    raise ValueError("argument must be a memory value")
