"""Atomic slot migration, which the nodes carry out by themselves, as each server words it.

The stages are subcommands of SYNCSLOTS, and each can be a fault's trigger. In order, they are:
- Redis: CONF, SYNC, RDBCHANNEL, SNAPSHOT-EOF, ACK, STREAM-EOF.
- Valkey: ESTABLISH, ACK, SNAPSHOT-EOF, REQUEST-PAUSE, PAUSED, REQUEST-FAILOVER, FAILOVER-GRANTED.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

_Words = tuple[bytes, ...]


@dataclass(frozen=True)
class Migration:
    """One node's account of one."""

    id: bytes
    state: str
    error: str
    will_retry: bool  # Redis tries a failed import again until it is cancelled

    @property
    def is_running(self) -> bool:
        if self.state == "failed":
            return self.will_retry
        return not self.has_succeeded and self.state not in ("cancelled", "canceled")

    @property
    def has_succeeded(self) -> bool:
        return self.state in ("success", "completed")


@dataclass(frozen=True)
class Dialect:
    name: str
    starts_at_target: bool
    start: Callable[[Sequence[bytes], bytes], _Words]  # from the ends of ranges, and a target's id
    status: _Words
    cancel: _Words

    @property
    def probe(self) -> _Words:
        return b"COMMAND", b"INFO", self.name.replace(" ", "|").encode()


REDIS = Dialect(
    "CLUSTER MIGRATION",
    starts_at_target=True,
    start=lambda ends, _: (b"CLUSTER", b"MIGRATION", b"IMPORT", *ends),
    status=(b"CLUSTER", b"MIGRATION", b"STATUS", b"ALL"),
    cancel=(b"CLUSTER", b"MIGRATION", b"CANCEL", b"ALL"),
)
VALKEY = Dialect(
    "CLUSTER MIGRATESLOTS",
    starts_at_target=False,
    start=lambda ends, id: (b"CLUSTER", b"MIGRATESLOTS", b"SLOTSRANGE", *ends, b"NODE", id),
    status=(b"CLUSTER", b"GETSLOTMIGRATIONS"),
    cancel=(b"CLUSTER", b"CANCELSLOTMIGRATIONS"),
)
DIALECTS = (REDIS, VALKEY)


def is_known(probed: object) -> bool:
    """From the reply to a dialect's `probe`."""
    return isinstance(probed, list) and any(probed)


def migrations_in(status: Any) -> list[Migration]:
    """From the reply to a dialect's `status`, in RESP2."""
    entries = (dict(zip(each[::2], each[1::2], strict=True)) for each in status)
    return [
        Migration(
            each.get(b"id") or each[b"name"],
            each[b"state"].decode("latin-1"),
            (each.get(b"last_error") or each.get(b"message") or b"").decode("latin-1"),
            will_retry=each.get(b"operation") == b"import" and each.get(b"end_time") == -1,
        )
        for each in entries
    ]
