"""The two texts that a sentinel reads, both as Redis writes them: INFO, and a peer's hello."""

import re
from functools import lru_cache
from typing import NamedTuple, Self

from redquake_reference.address import Address, parse_address

HELLO_CHANNEL = b"__sentinel__:hello"
MAX_EPOCH = 2**62

_FIELD = re.compile(r"^(\w+):(.*)\r$", re.MULTILINE)
_REPLICA = re.compile(r"^slave\d+:ip=([^,]+),port=(\d+),", re.MULTILINE)


class Report(NamedTuple):
    run_id: str
    offset: int
    priority: int
    follows: Address | None
    unlinked_s: int  # 0 while the link to its primary is up; -1 if it never was
    is_linked: bool
    replicas: list[Address]

    @classmethod
    def parse(cls, info: bytes) -> Self:
        """Raises ValueError or KeyError."""
        text = info.decode("latin-1")
        fields = dict(_FIELD.findall(text))
        is_replica = fields["role"] == "slave"
        return cls(
            fields["run_id"],
            int(fields.get("slave_repl_offset", 0)),
            int(fields.get("slave_priority", 100)),
            (fields["master_host"], int(fields["master_port"])) if is_replica else None,
            int(fields.get("master_link_down_since_seconds", 0)),
            fields.get("master_link_status") == "up",
            [parse_address(host, port) for host, port in _REPLICA.findall(text)],
        )


class Hello(NamedTuple):
    address: Address
    sentinel_id: bytes
    epoch: int
    service: str
    primary: Address
    service_epoch: int

    @classmethod
    @lru_cache(maxsize=256)  # the same few come again and again
    def parse(cls, message: bytes) -> Self:
        """Raises ValueError."""
        host, port, sentinel_id, epoch, service, *rest = message.decode("latin-1").split(",")
        primary_host, primary_port, service_epoch = rest
        return cls(
            parse_address(host, port),
            sentinel_id.encode("latin-1"),
            _epoch(epoch),
            service,
            parse_address(primary_host, primary_port),
            _epoch(service_epoch),
        )

    def __bytes__(self) -> bytes:
        sender = (*self.address, self.sentinel_id.decode("latin-1"), self.epoch)
        parts = (*sender, self.service, *self.primary, self.service_epoch)
        return ",".join(map(str, parts)).encode("latin-1")


def _epoch(text: str) -> int:
    if not 0 <= int(text) <= MAX_EPOCH:
        raise ValueError("an epoch is out of range")
    return int(text)
