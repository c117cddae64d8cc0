"""What a sentinel is told at its start, and what it keeps on disk."""

from dataclasses import dataclass

from msgspec import Struct

from redquake_reference.address import Address
from redquake_reference.engine.profiles import NEWEST, Profile


@dataclass(frozen=True, slots=True)
class Settings:
    quorum: int = 2
    down_after_ms: int = 2000
    failover_timeout_ms: int = 3000  # after a failed attempt, the next waits for twice this
    ping_period_ms: int = 1000  # or half of `down_after_ms`, if that is less
    info_period_ms: int = 5000
    hello_period_ms: int = 2000
    alert_period_ms: int = 200  # of questions to peers and replicas while something is wrong
    tilt_period_ms: int = 5000  # for which it decides nothing, after a stall or a clock jump
    password: bytes = b""  # of this sentinel and its peers
    data_password: bytes = b""  # of primaries and replicas
    profile: Profile = NEWEST
    announce: Address | None = None  # where peers reach it, if not where it listens


class Service(Struct, frozen=True):
    """A primary, and what is known around it. Replicas and sentinels left out are discovered."""

    name: str
    primary: Address
    replicas: tuple[Address, ...] = ()
    sentinels: tuple[Address, ...] = ()  # the others
    sentinel_ids: dict[Address, bytes] = {}
    epoch: int = 0  # of the election that chose this primary
    vote_epoch: int = 0
    voted_for: bytes = b"*"
    tuning: dict[str, int] = {}  # settings that a command has changed for this service


class Memory(Struct, frozen=True):
    id: bytes
    epoch: int
    services: list[Service]
